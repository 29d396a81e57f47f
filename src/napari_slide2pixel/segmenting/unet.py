"""The U-Net, its loss, and a trained one from its folder."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import nn

from napari_slide2pixel.encoders.backbones import keep_triton_out, normalised
from napari_slide2pixel.encoders.runtimes.device import best_device, memory_format, using
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.storage import StrPath, intact
from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.segmenting.card import (
    UNET_FILE,
    Backbone,
    SegmenterCard,
    read_segmenter_card,
)
from napari_slide2pixel.segmenting.macenko import normalise_stains


def empty_unet(backbone: Backbone, classes: int) -> nn.Module:
    keep_triton_out()
    import segmentation_models_pytorch as smp

    unet = smp.Unet(backbone, encoder_weights=None, classes=classes)
    with using(device := best_device()):
        placed: nn.Module = unet.to(device, memory_format=memory_format(device))
    return placed


def device_of(unet: nn.Module) -> torch.device:
    return next(unet.parameters()).device


def probabilities(unet: nn.Module, tiles: NDArray[np.uint8]) -> torch.Tensor:
    """Return (tiles, classes, height, width), of tiles whose stains are normalised."""
    device = device_of(unet)
    batch = normalised(torch.tensor(tiles, device=device))
    return torch.softmax(unet(batch.contiguous(memory_format=memory_format(device))), 1)


def predict(unet: nn.Module, tile: Pixels) -> NDArray[np.float32]:
    """Return (classes, height, width): the probabilities for one tile, with no gradient."""
    with using(device_of(unet)), torch.inference_mode():
        return probabilities(unet, tile[None])[0].cpu().numpy()


def dice_loss(predicted: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return 1 - 2 Σpg / (Σp² + Σg²) over a batch's pixels, averaged over classes (eq. 10)."""
    truth = nn.functional.one_hot(labels, predicted.shape[1]).movedim(-1, 1)
    shared, squares = (predicted * truth).sum((0, 2, 3)), (predicted**2 + truth).sum((0, 2, 3))
    return torch.mean(1 - 2 * shared / squares.clamp(min=1e-6))


@dataclass(frozen=True, eq=False)
class Segmenter:
    """A trained U-Net that assigns a class to each pixel. `load_segmenter` loads one.

    Attributes:
        folder: Where it was loaded from.
        card: Its classes, the input that it needs, and its test figures.
        unet: The torch module.
    """

    folder: Path
    card: SegmenterCard
    unet: nn.Module
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def labels(self, tile: Pixels) -> NDArray[np.uint8]:
        """Normalise a tile's stains, and predict the class of each pixel.

        Args:
            tile: uint8 RGB of shape (height, width, 3), at the card's pixel size. Both sides are
                multiples of 32.

        Returns:
            Indices into `card.classes`, of shape (height, width). 0 is healthy tissue.
        """
        even = normalise_stains(tile, np.array(self.card.stains))
        with self._lock, using(device_of(self.unet)), torch.inference_mode():
            return probabilities(self.unet, even[None])[0].max(0).indices.byte().cpu().numpy()


def load_segmenter(folder: StrPath) -> Segmenter:
    """Load a trained segmenter.

    Args:
        folder: The folder that `train_segmenter` wrote.

    Returns:
        The segmenter, on the GPU if one is in use.

    Raises:
        Slide2PixelError: The folder holds no segmenter, or its files are damaged.
    """
    folder = Path(folder).absolute()
    card = read_segmenter_card(folder)
    unet = empty_unet(card.backbone, len(card.classes))
    try:
        with using(device_of(unet)):
            unet.load_state_dict(load_file(intact(folder / UNET_FILE, card.unet_sha256)))
    except RuntimeError as error:
        raise Slide2PixelError(f"The files in {folder} do not belong together.") from error
    return Segmenter(folder, card, unet.eval().requires_grad_(False))


@lru_cache(maxsize=1)
def shared_segmenter(folder: Path, unet_sha256: str) -> Segmenter:
    """Return a segmenter, loaded once in this process."""
    try:
        segmenter = load_segmenter(folder)
    except Slide2PixelError as error:
        raise RunError(str(error)) from error
    if segmenter.card.unet_sha256 != unet_sha256:
        raise RunError(f"The segmenter in {folder} has changed during the run.")
    return segmenter
