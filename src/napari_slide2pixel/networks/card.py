"""model.json: what a model finds, what it needs, and what it learned from. Imports no torch."""

from typing import Literal

from pydantic import BaseModel, Field, PositiveFloat

from napari_slide2pixel.slides.pixel_size import LARGEST_MPP, SMALLEST_MPP, tile_size_on_slide
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.storage import digest
from napari_slide2pixel.tissue.grid import MIN_TISSUE
from napari_slide2pixel.tissue.mask import RULE

CARD_FILE = "model.json"

Calibration = dict[str, tuple[float, float]]
"""The range of each of the encoder's activations, for running it in 8 bits."""


Channels = tuple[float, float, float]
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class EncoderCard(BaseModel, frozen=True):
    architecture: str = "resnet50"
    source: str
    """The weights' name on the Hugging Face hub, or the name of a local file."""
    sha256: str
    mean: Channels = IMAGENET_MEAN
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET_DEVIATION
    resize: Literal["lanczos", "bilinear"] = "lanczos"
    features: int | None = 2048
    layers: tuple[str, ...] | None = None
    """Those to explain, where the user named them."""

    @property
    def key(self) -> str:
        """Of all that the features depend on."""
        return digest(self.architecture, self.sha256, self.mean, self.deviation, self.resize)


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

    def tile_size_on(self, slide: Slide) -> int:
        """Return the side of this model's tiles in the slide's level-0 pixels."""
        mpp = slide.require_mpp()
        size = tile_size_on_slide(str(slide.path), mpp, self.mpp, self.patch_size or self.tile_size)
        return round(self.patch_size * self.mpp / mpp) if self.patch_size else size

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

    def verdict(self, score: float) -> str:
        return f"{self.lesion} suspected" if score >= 0.5 else f"no {self.lesion} found"
