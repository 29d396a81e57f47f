"""The encoder in 8-bit integers, for screening."""

import functools
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.networks.card import Calibration
from napari_slide2pixel.networks.engine import available_cores
from napari_slide2pixel.networks.onnx_engine import INPUT, open_session

_QUANTISED = ["Conv", "Add", "Relu", "MaxPool"]


@functools.cache
def has_fast_int8() -> bool:
    """Tell whether the processor sums 8-bit products in 32 bits, as with VNNI or on Arm.

    Others saturate at 16 bits, and the way around that is no faster than float32.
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


def calibrate(graph: Path, tiles: Iterable[Pixels]) -> Calibration:
    """Return the range of each activation over some tiles."""
    model = onnx.load(graph)
    tensors = _activations(model)
    del model.graph.output[:]
    for role, name in tensors.items():
        for end in ("Min", "Max"):
            output = f"{role} {end}"
            model.graph.node.append(helper.make_node(f"Reduce{end}", [name], [output], keepdims=0))
            model.graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, ()))
    session = open_session(model.SerializeToString())
    with ThreadPoolExecutor(min(4, available_cores())) as pool:
        runs = pool.map(lambda tile: session.run(None, {INPUT: tile[None]}), tiles)
        ends = np.array(list(runs), float)
    ranges = zip(ends[:, ::2].min(axis=0).tolist(), ends[:, 1::2].max(axis=0).tolist(), strict=True)
    return dict(zip(tensors, ranges, strict=True))


def quantised(graph: Path, side: int, calibration: Calibration) -> bytes:
    """Raise KeyError if the calibration is of another graph."""
    from onnxruntime import quantization

    class OneTile(quantization.CalibrationDataReader):  # type: ignore[misc]
        """The quantiser insists on data, though every range is given."""

        def __init__(self) -> None:
            self._tiles = [{INPUT: np.zeros((1, side, side, 3), np.uint8)}]

        def get_next(self) -> dict[str, Pixels] | None:
            return self._tiles.pop() if self._tiles else None

    model = onnx.load(graph)
    tensors = _activations(model)
    if tensors.keys() != calibration.keys():
        raise KeyError("the calibration is of another graph")
    ranges = {
        name: [dict(zip(("rmin", "rmax"), np.array(calibration[role], np.float32), strict=True))]
        for role, name in tensors.items()
    }
    # The exporter has done the pre-processing that the quantiser would ask for.
    model.metadata_props.add(key="onnx.quant.pre_process", value="onnxruntime.quant")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "int8.onnx")
        quantization.quantize_static(
            model,
            out,
            OneTile(),
            op_types_to_quantize=_QUANTISED,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": ranges},
        )
        return out.read_bytes()


def _activations(model: onnx.ModelProto) -> dict[str, str]:
    """Return the tensors to be quantised by their place, which outlasts an exporter's names."""
    nodes = [node for node in model.graph.node if node.op_type in _QUANTISED]
    rectified = {node.input[0] for node in nodes if node.op_type == "Relu"}
    outputs = {
        f"{place} {node.op_type}": node.output[0]
        for place, node in enumerate(nodes)
        if node.output[0] not in rectified
    }
    return {"input": nodes[0].input[0]} | outputs
