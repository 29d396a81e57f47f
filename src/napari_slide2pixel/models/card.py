"""model.json: what a model finds, what it needs, and what it learned from. Imports no torch."""

from typing import Literal

from pydantic import BaseModel, Field

from napari_slide2pixel.encoders.card import Calibration, EncoderCard
from napari_slide2pixel.results.calls import call_text
from napari_slide2pixel.slides.pixel_size import LARGEST_MPP, SMALLEST_MPP
from napari_slide2pixel.tissue.mask import RULE
from napari_slide2pixel.tissue.plan import MIN_TISSUE, Tiling

CARD_FILE = "model.json"


class TissueRule(BaseModel, frozen=True):
    mask: str = RULE
    min_tissue: float = Field(default=MIN_TISSUE, gt=0, le=1)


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
    positive_label: str | None = None
    synthetic: bool = False
    encoder: EncoderCard
    head: Literal["mlp", "linear", "its own"]
    head_sha256: str
    tile_size: int = Field(ge=32, le=4096)
    mpp: float = Field(ge=SMALLEST_MPP, le=LARGEST_MPP)
    patch_size: int | None = None
    """For a WSInfer model: the pixels, at `mpp`, that are resized to `tile_size`."""
    tissue_rule: TissueRule = TissueRule()
    seed: int = 0
    performance: Performance | None = None
    studies: list[str] = []
    slides: list[TrainingSlide] = []
    calibration: Calibration | None = None
    familiar_sha256: str | None = None

    @property
    def tiling(self) -> Tiling:
        """How this model cuts slides into tiles."""
        side, least = self.patch_size or self.tile_size, self.tissue_rule.min_tissue
        return Tiling(side, self.mpp, least, always_resampled=bool(self.patch_size))

    def caption(self) -> str:
        """Return what must stand beside every score of this model."""
        if not self.performance:
            return f"This model looks for {self.lesion} only. Its sensitivity is not known here."
        found, slides = self.performance.lesion_slides_found, self.performance.lesion_slides
        text = (
            f"This model looks for {self.lesion} only. In cross-validation it found {found} of "
            f"{slides} slides with {self.lesion} (sensitivity {found / slides:.0%})."
        )
        if self.synthetic:
            text += " It was trained on SYNTHETIC slides: its scores say nothing about real tissue."
        return text

    def call(self, score: float) -> str:
        """Return what a score from 0 to 1 means, such as "necrosis suspected"."""
        return call_text(self.lesion, score)
