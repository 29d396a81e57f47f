"""Activation times gradient, at every fifth convolution and at the last residual stage."""

import copy
import threading

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.networks.encoder import Encoder, normalised
from napari_slide2pixel.networks.head import lesion_logit

LAYER_STEP = 5


def contextual_layers(network: nn.Module) -> list[str]:
    names = [name for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d)]
    return names[LAYER_STEP - 1 :: LAYER_STEP]


class Attributor:
    """Works on its own copy of the networks, so that its hooks never see a tile being scored."""

    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        self._device = encoder.device
        network = copy.deepcopy(encoder.network)
        self._classifier = nn.Sequential(network, copy.deepcopy(head)).to(self._device)
        self._outputs: list[torch.Tensor] = []
        self._lock = threading.Lock()
        for name in contextual_layers(network):
            network.get_submodule(name).register_forward_hook(self._record)
        network.get_submodule("layer4").register_forward_hook(self._record)

    def _record(self, layer: nn.Module, inputs: object, output: torch.Tensor) -> None:
        self._outputs.append(output.requires_grad_())

    def attribute(self, pixels: Pixels) -> tuple[float, dict[str, NDArray[np.float32]]]:
        """Return the tile's lesion logit, and each kind of map at the tile's size."""
        with self._lock, torch.inference_mode(False), torch.enable_grad():
            try:
                logit = lesion_logit(self._classifier(normalised([pixels], self._device)))
                outputs = self._outputs
            finally:
                self._outputs = []
            gradients = torch.autograd.grad(logit.sum(), outputs)

        def enlarged(maps: torch.Tensor) -> torch.Tensor:
            return nn.functional.interpolate(maps[None], pixels.shape[:2], mode="bilinear")[0]

        *layers, last = ((a.detach() * g)[0] for a, g in zip(outputs, gradients, strict=True))
        contextual = torch.zeros((3, *pixels.shape[:2]), device=self._device)
        for product in layers:
            contextual += enlarged(
                torch.stack([product.abs().mean(0), product.mean(0), product.var(0, correction=0)])
            )
        maps = torch.cat([contextual, enlarged(last.sum(0, keepdim=True))]).cpu().numpy()
        return logit.item(), dict(zip(("abs", "mean", "var", "evidence"), maps, strict=True))
