"""The encoder on the processor: one single-threaded run of ONNX Runtime for each core."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.networks.engine import Features, available_cores
from napari_slide2pixel.storage import atomic, cache_folder, digest, file_digest

INPUT = "tile"


def open_session(graph: Path | bytes, *, widen_int8: bool = False) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.x64quantprecision", str(int(widen_int8)))
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxEngine:
    batch_size = 1

    def __init__(self, graph: Path | bytes) -> None:
        # The setting slows only processors whose 8-bit products would otherwise saturate.
        self._session, self.workers = open_session(graph, widen_int8=True), available_cores()

    def features(self, tiles: Sequence[Pixels]) -> Features:
        return np.concatenate([self._session.run(None, {INPUT: tile[None]})[0] for tile in tiles])


def cached_graph(key: object, build: Callable[[], bytes]) -> Path:
    """Return a graph's file, building it if need be. Two processes may do so at once.

    The file is named by its hash, so a damaged one is never used.
    """
    folder = cache_folder() / "graphs" / digest(key, onnxruntime.__version__)[:24]
    for path in sorted(folder.glob("[!.]*.onnx")):
        if file_digest(path).startswith(path.stem):
            return path
    graph = build()
    path = folder / f"{hashlib.sha256(graph).hexdigest()[:24]}.onnx"
    with atomic(path) as draft:
        draft.write_bytes(graph)
    return path
