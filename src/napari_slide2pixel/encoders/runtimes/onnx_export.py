"""From the torch encoder to an ONNX graph that takes one uint8 tile."""

import numpy as np
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from napari_slide2pixel.encoders.runtimes.fusing import fused_copy
from napari_slide2pixel.encoders.runtimes.onnx_engine import INPUT, OnnxEngine
from napari_slide2pixel.encoders.runtimes.torch_engine import Normalise


class _FromPixels(nn.Module):
    def __init__(self, network: nn.Module, normalise: Normalise) -> None:
        super().__init__()
        self.network, self.normalise = network, normalise

    def forward(self, tile: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.network(self.normalise(tile).contiguous())
        return features.reshape(1, -1)


def exported(network: nn.Module, normalise: Normalise, side: int) -> bytes:
    """Export a network to ONNX. Raises ValueError unless the graph gives torch's own features."""
    fused = fused_copy(network, side, torch.device("cpu"))
    # With the channels last, pooling is traced with a step that int8 does not know.
    module = _FromPixels(fused.to(memory_format=torch.contiguous_format), normalise).eval()
    tile = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    batch = torch.from_numpy(tile[None])
    with torch.no_grad():
        # The exporter takes a third of the time for a flat trace with no batch norms.
        trace = make_fx(module)(batch).eval()
        program = torch.onnx.export(
            trace, (batch,), input_names=[INPUT], dynamo=True, verbose=False
        )
        expected = module(batch).numpy()
    assert program is not None
    graph: bytes = program.model_proto.SerializeToString()
    if not np.allclose(
        OnnxEngine(graph).features([tile]), expected, atol=1e-4 * abs(expected).max()
    ):
        raise ValueError("the exported encoder gives other features")
    return graph
