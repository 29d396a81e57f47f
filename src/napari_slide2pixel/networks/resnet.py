"""The frozen ResNet50 as a torch module."""

import copy
import ctypes
import sys
from itertools import pairwise
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from napari_slide2pixel.errors import Slide2PixelError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def load_resnet50(path: Path) -> nn.Module:
    keep_triton_out()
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


def folded_copy(network: nn.Module, device: torch.device) -> nn.Module:
    """Return a faster copy: channels last, with each batch norm folded into its convolution."""
    network = copy.deepcopy(network)
    for parent in list(network.modules()):
        for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, nn.utils.fuse_conv_bn_eval(layer, norm))
                setattr(parent, next_name, nn.Identity())
    network.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def normalised(tiles: torch.Tensor) -> torch.Tensor:
    """Return uint8 tiles, (n, height, width, 3), as a channels-last batch on ImageNet's scale."""
    mean, deviation = 255 * torch.tensor((IMAGENET_MEAN, IMAGENET_DEVIATION), device=tiles.device)
    # By whole rows: ONNX Runtime is slow to broadcast along an axis of three.
    rows = (tiles.flatten(2).float() - mean.repeat(tiles.shape[2])) / deviation.repeat(
        tiles.shape[2]
    )
    return torch.permute(rows.reshape(tiles.shape), (0, 3, 1, 2))


def keep_triton_out() -> None:
    """torchvision imports triton, whose LLVM kills a process that holds Mesa's, as a viewer may."""
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
