"""The encoder on the processor: one single-threaded run of ONNX Runtime for each core."""

import functools
import hashlib
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from napari_slide2pixel.encoders.runtimes.engine import Features, available_cores, give_memory_back
from napari_slide2pixel.files.cache import note_use
from napari_slide2pixel.files.hashes import file_digests
from napari_slide2pixel.files.storage import cache_folder, digest, write_bytes
from napari_slide2pixel.geometry import Pixels

INPUT = "tile"


def open_session(graph: Path | bytes, *, in_order: bool = False) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if in_order:  # as the graph lists its nodes, which rewriting it would change
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


@functools.cache
def sums_in_32_bits() -> bool:
    """Tell whether the processor sums 8-bit products in 32 bits, as with VNNI or on Arm.

    Others saturate at 16 bits, unless the weights keep to 7.
    """
    weights = onnx.numpy_helper.from_array(np.full((64, 16), 127, np.int8), "b")
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["c"])],
        "probe",
        [helper.make_tensor_value_info("a", TensorProto.UINT8, (4, 64))],
        [helper.make_tensor_value_info("c", TensorProto.INT32, (4, 16))],
        [weights],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    (sums,) = open_session(model.SerializeToString()).run(None, {"a": np.full((4, 64), 255, "u1")})
    return bool((sums == 64 * 255 * 127).all())


class OnnxEngine:
    """An `Engine` that runs an ONNX graph on the CPU, with one tile on each core."""

    batch_size = 1

    def __init__(self, graph: Path | bytes) -> None:
        self._session = open_session(graph)
        self.workers = available_cores()
        self._cores = threading.Semaphore(self.workers)  # several slides may share the engine

    def features(self, tiles: Sequence[Pixels]) -> Features:
        with self._cores:
            return np.vstack([self._session.run(None, {INPUT: tile[None]})[0] for tile in tiles])


def cached_graph(key: object, build: Callable[[], bytes]) -> Path:
    """Return a graph's file, building it if need be. Two processes may do so at once.

    The file is named by its hash, so a damaged one is never used.
    """
    folder = cache_folder() / "graphs" / digest(key, onnxruntime.__version__)[:24]
    note_use(folder)
    for path in sorted(folder.glob("[!.]*.onnx")):
        if file_digests([path])[0].startswith(path.stem):
            return path
    graph = build()
    path = folder / f"{hashlib.sha256(graph).hexdigest()[:24]}.onnx"
    write_bytes(path, graph)
    del graph
    give_memory_back()
    return path
