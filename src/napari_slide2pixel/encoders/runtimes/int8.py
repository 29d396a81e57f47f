"""The encoder in 8-bit integers, for screening."""

import os
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from napari_slide2pixel.encoders.card import Calibration
from napari_slide2pixel.encoders.runtimes.engine import available_cores
from napari_slide2pixel.encoders.runtimes.onnx_engine import INPUT, open_session, sums_in_32_bits
from napari_slide2pixel.geometry import Pixels

INT8_VARIABLE = "SLIDE2PIXEL_INT8"
_QUANTISED = ["Conv", "Add", "Relu", "MaxPool"]
_AT_THE_ENDS = ["Cast", "Sub", "Div", "Transpose", "Reshape", "ReduceMean", "Gemm", "AveragePool"]


def is_allowed() -> bool:
    """Tell whether the user has left 8-bit arithmetic switched on."""
    return os.environ.get(INT8_VARIABLE, "").strip().lower() not in ("0", "no", "off", "false")


def calibrate(graph: Path, tiles: Iterable[Pixels]) -> Calibration | None:
    """Return the range of each activation over some tiles; None where 8 bits would not pay."""
    model = onnx.load(graph)
    if not all(map(_is_plain, model.graph.node)):
        return None
    tensors = _activations(model)
    del model.graph.output[:]
    reducers = defaultdict(list)
    for role, name in tensors.items():
        for end in ("Min", "Max"):
            output = f"{role} {end}"
            reducers[name].append(helper.make_node(f"Reduce{end}", [name], [output], keepdims=0))
            model.graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, ()))
    # Each right after its tensor is made, or all activations would be held to the end.
    nodes = [each for node in model.graph.node for each in (node, *reducers[node.output[0]])]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    session = open_session(model.SerializeToString(), in_order=True)
    with ThreadPoolExecutor(min(4, available_cores())) as pool:
        runs = pool.map(lambda tile: session.run(None, {INPUT: tile[None]}), tiles)
        ends = np.array(list(runs), float)
    ranges = zip(ends[:, ::2].min(axis=0).tolist(), ends[:, 1::2].max(axis=0).tolist(), strict=True)
    return dict(zip(tensors, ranges, strict=True))


def quantised(graph: Path, calibration: Calibration) -> bytes:
    """Return the graph in int8. Raises KeyError if the calibration is of another graph."""
    from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType, TensorsData

    model = onnx.load(graph)
    tensors = _activations(model)
    if tensors.keys() != calibration.keys():
        raise KeyError("the calibration is of another graph")
    ranges = {
        name: tuple(np.array(calibration[role], np.float32)) for role, name in tensors.items()
    }
    ranges |= {n.input[0]: ranges[n.output[0]] for n in model.graph.node if n.op_type == "Relu"}
    quantiser = QDQQuantizer(
        model,
        per_channel=True,
        reduce_range=not sums_in_32_bits(),
        weight_qType=QuantType.QInt8,
        activation_qType=QuantType.QUInt8,
        tensors_range=TensorsData(CalibrationMethod.MinMax, ranges),
        nodes_to_quantize=[],
        nodes_to_exclude=[],
        op_types_to_quantize=_QUANTISED,
        extra_options={},
    )
    serialised: bytes = quantiser.quantize_model().SerializeToString()
    return serialised


def _is_plain(node: onnx.NodeProto) -> bool:
    """Tell whether a node of the graph is one that suits int8.

    Other activations, and depthwise convolutions, are no faster in 8 bits and far less exact.
    """
    is_grouped = any(each.name == "group" and each.i > 1 for each in node.attribute)
    return node.op_type in _QUANTISED + _AT_THE_ENDS and not is_grouped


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
