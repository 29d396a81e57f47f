"""The frozen ResNet50 that turns a tile into features."""

import ctypes
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.networks.weights import Weights

FEATURES = 2048
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)

Features = NDArray[np.float32]
"""Of shape (tiles, features)."""


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def normalised(tiles: Sequence[Pixels], device: torch.device) -> torch.Tensor:
    """Return tiles as a channels-last batch on ImageNet's scale."""
    batch = torch.from_numpy(np.stack(tiles)).to(device)
    mean, deviation = torch.tensor((IMAGENET_MEAN, IMAGENET_DEVIATION), device=device)
    return torch.permute((batch / 255 - mean) / deviation, (0, 3, 1, 2))


class Encoder:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.device = best_device()
        self.network = _resnet50(weights.path).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.batch_size = 1 if self.device.type == "cpu" else 16

    def features(self, tiles: Sequence[Pixels]) -> Features:
        with torch.inference_mode():
            return np.asarray(self.network(normalised(tiles, self.device)).cpu())


def _keep_triton_out() -> None:
    """torchvision imports triton, whose LLVM kills a process that holds Mesa's, as a viewer may."""
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]


def _resnet50(path: Path) -> nn.Module:
    _keep_triton_out()
    import torchvision

    with torch.device("meta"):  # so that no weight can stay untrained
        network: nn.Module = torchvision.models.resnet50()
    network.fc = nn.Identity()
    try:
        state = {key: value for key, value in load_file(path).items() if not key.startswith("fc.")}
        network.load_state_dict(state, assign=True)
    except (SafetensorError, RuntimeError) as error:
        raise Slide2PixelError(
            f"{path} is damaged, or is not a ResNet50 in safetensors format. Download it again."
        ) from error
    return network.float().eval().requires_grad_(False)
