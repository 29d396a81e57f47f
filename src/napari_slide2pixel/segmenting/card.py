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
    """None where undefined."""

    dice: float | None = None
    precision: float | None = None
    recall: float | None = None
    auc: float | None = None


class PartFigures(BaseModel, frozen=True):
    """For each class, over the tiles of some studies that hold an annotation."""

    studies: list[str]
    tiles: int
    all_pixels: dict[str, PixelFigures]
    annotated_pixels: dict[str, PixelFigures]


class SegmenterCard(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    classes: list[str] = Field(min_length=2, max_length=255)
    """Healthy tissue first."""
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
            f"{folder} is not a segmenter: it has no {SEGMENTER_FILE}. Choose a folder that "
            "`slide2pixel train-segmenter` wrote."
        )
    return read_record(folder / SEGMENTER_FILE, SegmenterCard)
