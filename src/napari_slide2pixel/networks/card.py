"""model.json: what a model finds, what it needs, and what it learned from. Imports no torch."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.pixel_size import LARGEST_MPP, SMALLEST_MPP, tile_size_on_slide
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.storage import read_record

CARD_FILE = "model.json"

Calibration = dict[str, tuple[float, float]]
"""The range of each of the encoder's activations, for running it in 8 bits."""


class EncoderCard(BaseModel, frozen=True):
    architecture: Literal["resnet50"] = "resnet50"
    source: str
    """The weights' name on the Hugging Face hub, or the name of a local file."""
    sha256: str


class TissueRule(BaseModel, frozen=True):
    mask: str
    min_tissue: float = Field(gt=0, le=1)


class TrainingSlide(BaseModel, frozen=True):
    name: str
    study: str
    label: int
    content_hash: str


class Performance(BaseModel, frozen=True):
    """Over the test slides of cross-validation, at a score of 0.5."""

    auc: float
    lesion_slides: int = Field(gt=0)
    lesion_slides_found: int


class ModelCard(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    lesion: str
    synthetic: bool = False
    encoder: EncoderCard
    head: Literal["mlp", "linear"]
    head_sha256: str
    tile_size: int = Field(ge=32, le=4096)
    mpp: float = Field(ge=SMALLEST_MPP, le=LARGEST_MPP)
    tissue_rule: TissueRule
    seed: int
    performance: Performance
    studies: list[str]
    slides: list[TrainingSlide]
    calibration: Calibration | None = None
    familiar_sha256: str | None = None

    def tile_size_on(self, slide: Slide) -> int:
        """Return the side of this model's tiles in the slide's level-0 pixels."""
        return tile_size_on_slide(str(slide.path), slide.require_mpp(), self.mpp, self.tile_size)

    def caption(self) -> str:
        """Return what must stand beside every score of this model."""
        found, slides = self.performance.lesion_slides_found, self.performance.lesion_slides
        text = (
            f"This model looks for {self.lesion} only. In cross-validation it found {found} of "
            f"{slides} slides with {self.lesion} (sensitivity {found / slides:.0%})."
        )
        if self.synthetic:
            text += " It was trained on SYNTHETIC slides: its scores say nothing about real tissue."
        return text

    def verdict(self, score: float) -> str:
        return f"{self.lesion} suspected" if score >= 0.5 else f"no {self.lesion} found"


def read_card(folder: Path) -> ModelCard:
    if not (folder / CARD_FILE).is_file():
        fault = f"it has no {CARD_FILE}" if folder.exists() else "it does not exist"
        raise Slide2PixelError(
            f"{folder} is not a model: {fault}. Choose a folder that `slide2pixel train` wrote."
        )
    return read_record(folder / CARD_FILE, ModelCard)
