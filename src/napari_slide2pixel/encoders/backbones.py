"""A pretrained network as a frozen torch module, from its architecture's name and its weights."""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from napari_slide2pixel.encoders.card import IMAGENET_DEVIATION, IMAGENET_MEAN, Channels
from napari_slide2pixel.encoders.runtimes.device import memory_format
from napari_slide2pixel.encoders.weights import PICKLED_SUFFIX
from napari_slide2pixel.errors import Slide2PixelError


def empty_network(architecture: str, classes: int = 0, **arguments: Any) -> nn.Module:
    """Build an architecture with untrained weights. With no classes it outputs pooled features."""
    keep_triton_out()
    network: nn.Module
    if architecture == "resnet50" and not classes:
        import torchvision

        network = torchvision.models.resnet50()
        network.fc = nn.Identity()
        return network
    import timm

    # timm would take a name with a colon as something to fetch.
    if ":" in architecture or not timm.is_model(architecture):
        raise Slide2PixelError(f"timm has no architecture named {architecture!r}.")
    network = timm.create_model(architecture.partition(".")[0], num_classes=classes, **arguments)
    return network


def load_network(architecture: str, path: Path, classes: int = 0) -> nn.Module:
    """Build a frozen network from a weights file, which must hold every one of its weights."""
    return with_weights(empty_network(architecture, classes), architecture, path, classes)


def with_weights(network: nn.Module, architecture: str, path: Path, classes: int = 0) -> nn.Module:
    """Return a network, frozen, with a file's weights in the place of all of its own."""
    try:
        missing, unused = network.load_state_dict(_read_weights(path), strict=False, assign=True)
    except RuntimeError as error:
        raise Slide2PixelError(f"{path} does not hold a {architecture}: sizes differ.") from error
    # Without classes the classifier has been taken off, and its weights are left over.
    spare = () if classes else ("fc", "head", "classif", "last_linear")
    if wrong := missing + [key for key in unused if not key.startswith(spare)]:
        raise Slide2PixelError(
            f"{path} does not hold a {architecture} as timm has it: see {wrong[0]}."
        )
    return network.float().eval().requires_grad_(False)


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    if path.suffix.lower() != PICKLED_SUFFIX:
        try:
            return load_file(path)
        except SafetensorError as error:
            fault = f"{path} is damaged, or is not in safetensors format."
            raise Slide2PixelError(fault) from error
    try:
        return dict(torch.load(path, "cpu", weights_only=True))
    except Exception as error:  # unpickling has no one base class for its failures
        raise Slide2PixelError(
            f"{path} is damaged, or holds more than weights. Nothing in it was run."
        ) from error


def normalised(
    tiles: torch.Tensor, mean: Channels = IMAGENET_MEAN, deviation: Channels = IMAGENET_DEVIATION
) -> torch.Tensor:
    """Return uint8 tiles, (n, height, width, 3), on a network's scale, in the device's layout."""
    # By whole rows: ONNX Runtime is slow to broadcast along an axis of three.
    centre, spread = 255 * torch.tensor((mean, deviation), device=tiles.device).repeat(
        1, tiles.shape[2]
    )
    rows = (tiles.flatten(2).float() - centre) / spread
    batch = torch.permute(rows.reshape(tiles.shape), (0, 3, 1, 2))
    return batch if memory_format(tiles.device) == torch.channels_last else batch.contiguous()


def keep_triton_out() -> None:
    """Make triton look uninstalled, but only in a process that importing it would kill.

    triton brings its own LLVM, which crashes beside the one that Mesa loads for a Linux viewer.
    torch imports it by itself at several later points, so hiding it for one import is not enough.
    """
    has_llvm = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate")
    if has_llvm and "triton" not in sys.modules and find_spec("triton"):
        sys.modules["triton"] = None  # type: ignore[assignment]
