"""segmenter.json: what a segmenter finds, what it needs, and how well it did. Imports no torch."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import read_record
from napari_slide2pixel.models.card import TrainingSlide
from napari_slide2pixel.slides.pixel_size import LARGEST_MPP, SMALLEST_MPP

SEGMENTER_FILE, UNET_FILE = "segmenter.json", "unet.safetensors"
HEALTHY = "healthy"
DEFAULT_BACKBONE, EPOCHS, CROP = "timm/resnet18.a1_in1k", 50, 256

Backbone = Literal["resnet18", "resnet34", "resnet50"]
Colour = tuple[float, float, float]


class PixelFigures(BaseModel, frozen=True):
    """How well one class's pixels were predicted. An undefined figure is None.

    Attributes:
        dice: The Dice coefficient.
        precision: The share of the predicted pixels that are annotated.
        recall: The share of the annotated pixels that are predicted.
        auc: The ROC AUC of the pixels' probabilities.
    """

    dice: float | None = None
    precision: float | None = None
    recall: float | None = None
    auc: float | None = None


class PartFigures(BaseModel, frozen=True):
    """A segmenter's figures on the tiles of some studies.

    Attributes:
        studies: The studies.
        tiles: The number of tiles that hold an annotation.
        all_pixels: Each class's figures over all pixels of those tiles.
        annotated_pixels: Each class's figures over the annotated pixels only.
        healthy_tiles: The number of tiles that were sampled from healthy slides.
        healthy_tiles_marked: How many of those have any pixel predicted as a lesion.
    """

    studies: list[str]
    tiles: int
    all_pixels: dict[str, PixelFigures]
    annotated_pixels: dict[str, PixelFigures]
    healthy_tiles: int = 0
    healthy_tiles_marked: int = 0


class SegmenterCard(BaseModel, frozen=True):
    """What a segmenter outlines, what input it needs, and how well it did: its `segmenter.json`.

    Attributes:
        format_version: The version of the file's format.
        classes: The names of its classes, healthy tissue first.
        backbone: The architecture of the U-Net's encoder.
        encoder: The name of the pretrained weights that it started from.
        unet_sha256: The hash of `unet.safetensors`.
        tile_size: The side of its input, in pixels.
        mpp: The pixel size that it expects, in µm.
        stains: The two stain vectors to which tiles are normalised.
        seed: The seed of its training.
        crop: The side of a training crop, in pixels.
        epoch: The epoch that was kept, counted from 1.
        validation_losses: Each epoch's Dice loss on the validation tiles.
        test: Its figures on the test tiles.
        notes: What the user should know of the classes, the split and the healthy slides.
        left_out: A message for each slide that could not be used.
        studies: The studies that it was trained and validated on.
        slides: The slides that it was trained and validated on.
    """

    format_version: Literal[1, 2] = 2
    classes: list[str] = Field(min_length=2, max_length=255)
    backbone: Backbone
    encoder: str
    unet_sha256: str
    tile_size: int = Field(ge=32, le=4096, multiple_of=32)
    mpp: float = Field(ge=SMALLEST_MPP, le=LARGEST_MPP)
    stains: tuple[Colour, Colour]
    seed: int
    crop: int
    epoch: int
    validation_losses: list[float]
    test: PartFigures
    notes: list[str]
    left_out: list[str]
    studies: list[str]
    slides: list[TrainingSlide]


def read_segmenter_card(folder: Path) -> SegmenterCard:
    if not (folder / SEGMENTER_FILE).is_file():
        raise Slide2PixelError(
            f"{folder} is not a segmenter: it has no {SEGMENTER_FILE}. Choose the folder of a "
            "trained segmenter."
        )
    return read_record(folder / SEGMENTER_FILE, SegmenterCard)
