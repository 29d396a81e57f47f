"""model.json: what a model finds, what it needs, and what it learned from. Imports no torch."""

import math
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, model_validator

from napari_slide2pixel.encoders.card import Calibration, EncoderCard
from napari_slide2pixel.results.calls import call_text
from napari_slide2pixel.results.lesions import MOST_LESIONS, place_of
from napari_slide2pixel.slides.pixel_size import LARGEST_MPP, SMALLEST_MPP
from napari_slide2pixel.tissue.mask import RULE
from napari_slide2pixel.tissue.plan import MIN_TISSUE, Tiling

CARD_FILE = "model.json"
EDGE = 0.52


class TissueRule(BaseModel, frozen=True):
    """The method by which tissue is found, and the share of a tile that it must fill."""

    mask: str = RULE
    min_tissue: float = Field(default=MIN_TISSUE, gt=0, le=1)


class TrainingSlide(BaseModel, frozen=True):
    """One slide that a model was trained on.

    Attributes:
        name: The slide's name.
        study: Its study, or "" if that is unknown.
        label: 1 with a lesion, 0 without.
        content_hash: Its `Slide.content_hash`, by which it is known under any name.
    """

    name: str
    study: str
    label: int
    content_hash: str


class Performance(BaseModel, frozen=True):
    """How a model did on the test slides of cross-validation.

    Attributes:
        auc: The mean of the folds' ROC AUC.
        lesion_slides: The number of test slides with the lesion.
        lesion_slides_found: How many of those reached the cut-off of 0.5.
        healthy_slides: The number of test slides without it. Format version 1 did not record it.
        healthy_slides_cleared: How many of those stayed below the cut-off.
    """

    auc: float
    lesion_slides: int = Field(gt=0)
    lesion_slides_found: int
    healthy_slides: int | None = None
    healthy_slides_cleared: int | None = None


class Growth(BaseModel, frozen=True):
    """How a healthy slide's highest logit grows with its area, by chance alone.

    Attributes:
        from_tiles: The area, in full tiles, up to which the cut-off holds as it is.
        per_doubling: The logits by which it rises each time that the area doubles.
    """

    from_tiles: PositiveFloat
    per_doubling: PositiveFloat

    def allowance(self, tiles: float) -> float:
        """Return what is taken off every logit of a slide.

        Args:
            tiles: The area of its tissue, in full tiles.
        """
        return self.per_doubling * math.log2(max(1, tiles / self.from_tiles))


class Pooling(BaseModel, frozen=True):
    """How a cell model's cells are pooled.

    Attributes:
        cells: The cells along a tile's side.
        window: The cells along the side of the square window over which logits are averaged.
        healthy_logit: The mean logit of healthy cells.
        growth: What is allowed for a slide's size.
        look_margin: How far below the exact logit the first look may be near the cut-off, by
            cross-validation. None if there is no first look.
        edge: Where a focus ends, as a share of its peak's height above healthy tissue.
    """

    cells: int = Field(ge=4)
    window: int = Field(ge=1)
    healthy_logit: float = Field(lt=0)
    growth: Growth | None = None
    look_margin: float | None = None
    edge: float = Field(default=EDGE, gt=0, lt=1)


class FirstLookCard(BaseModel, frozen=True):
    """The cheaper network by which a cell model passes over plainly healthy tissue.

    Attributes:
        encoder: The model's own network, cut shorter. It sees tiles at half their side.
        calibration: The range of each of its activations, for running it in int8.
    """

    encoder: EncoderCard
    calibration: Calibration | None = None


class Lesion(BaseModel, frozen=True):
    """One lesion that a model looks for.

    Attributes:
        name: Its name, such as `necrosis`.
        positive_label: The label that meant it in training, where the user named one.
        performance: The cross-validated figures, where the model was trained here.
        pooling: How its cells are pooled. None unless the model is a cell model.
    """

    name: str
    positive_label: str | None = None
    performance: Performance | None = None
    pooling: Pooling | None = None


class ModelCard(BaseModel, frozen=True):
    """What a model looks for, what input it needs, and what it was trained on: its `model.json`.

    Attributes:
        format_version: The version of the file's format.
        lesions: What it looks for.
        synthetic: Whether it was trained on synthetic slides.
        encoder: The encoder's architecture, weights and normalisation.
        head: `cells`, `mlp` for the paper's head, `linear`, `its own` for a zoo or wrapped one, or
            `controls` where slides were compared with their controls, and there is no model.
        head_sha256: The hash that identifies the head.
        tile_size: The side of the encoder's input, in pixels.
        mpp: The pixel size that it expects, in µm.
        patch_size: For a WSInfer model, the side in pixels at `mpp` that is resized to `tile_size`.
        tissue_rule: How tissue is found, and how much of a tile it must fill.
        seed: The seed of its training.
        studies: The studies that it was trained on.
        slides: The slides that it was trained on.
        calibration: The range of each of the encoder's activations, for screening in int8.
        familiar_sha256: The hash of `familiar.safetensors`, where it has one.
        first_look: A cell model's cheaper network, where its encoder suits one.
        improves: The `head_sha256` of each model that it was made from by readers' corrections.
        chosen: Which of `lesions` its `lesion`, `pooling` and `caption` are of. It is not stored.
    """

    format_version: Literal[2] = 2
    lesions: tuple[Lesion, ...] = Field(min_length=1, max_length=MOST_LESIONS)
    synthetic: bool = False
    encoder: EncoderCard
    head: Literal["cells", "mlp", "linear", "its own", "controls"]
    head_sha256: str
    tile_size: int = Field(ge=32, le=4096)
    mpp: float = Field(ge=SMALLEST_MPP, le=LARGEST_MPP)
    patch_size: int | None = None
    tissue_rule: TissueRule = TissueRule()
    seed: int = 0
    studies: list[str] = []
    slides: list[TrainingSlide] = []
    calibration: Calibration | None = None
    familiar_sha256: str | None = None
    first_look: FirstLookCard | None = None
    improves: tuple[str, ...] = ()
    chosen: int = Field(default=0, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, stored: Any) -> Any:
        if not (isinstance(stored, dict) and stored.get("format_version") == 1):
            return stored
        lesion = {key: stored.get(key) for key in ("positive_label", "performance")}
        return stored | {"format_version": 2, "lesions": [lesion | {"name": stored.get("lesion")}]}

    @property
    def lesion(self) -> str:
        """The name of the chosen lesion."""
        return self.lesions[self.chosen].name

    @property
    def lesion_names(self) -> tuple[str, ...]:
        """The names of all that it looks for."""
        return tuple(lesion.name for lesion in self.lesions)

    def for_lesion(self, lesion: str) -> "ModelCard":
        """Return the card with another of its lesions chosen.

        Args:
            lesion: Its name, in any letter case.
        """
        return self.model_copy(update={"chosen": place_of(lesion, self.lesion_names)})

    @property
    def pooling(self) -> Pooling | None:
        """How its cells are pooled. None for a model that scores whole tiles."""
        return self.lesions[self.chosen].pooling

    @property
    def tiling(self) -> Tiling:
        """How this model cuts slides into tiles."""
        side, least = self.patch_size or self.tile_size, self.tissue_rule.min_tissue
        cells = self.pooling.cells if self.pooling else None
        return Tiling(side, self.mpp, least, always_resampled=bool(self.patch_size), cells=cells)

    @property
    def window_microns(self) -> float | None:
        """The side of the squares that a cell model scores, in µm. None for any other model."""
        pooling = self.pooling
        return pooling.window * self.tile_size / pooling.cells * self.mpp if pooling else None

    def caption(self) -> str:
        """Return the text to show beside its scores: what it looks for, and how well."""
        if self.head == "controls":
            return (
                "No model was used. What is outlined differs from the controls, which is no "
                "diagnosis: a fold or another part of the organ differs too."
            )
        *others, last = self.lesion_names
        sought = f"{', '.join(others)} and {last}" if others else last
        if not (tested := self.lesions[self.chosen].performance):
            return f"This model looks for {sought} only. Its sensitivity is not known here."
        found, slides = tested.lesion_slides_found, tested.lesion_slides
        text = (
            f"This model looks for {sought} only. In cross-validation it found {found} of "
            f"{slides} slides with {self.lesion} (sensitivity {found / slides:.0%})"
        )
        if (healthy := tested.healthy_slides) and tested.healthy_slides_cleared is not None:
            cleared = tested.healthy_slides_cleared
            text += f", and cleared {cleared} of {healthy} without"
            text += f" (specificity {cleared / healthy:.0%})"
        else:
            text += "; its specificity was not recorded"
        text += "."
        if microns := self.window_microns:
            text += f" It judges squares of {microns:.0f} µm, and can miss a smaller lesion."
        if self.synthetic:
            text += " It was trained on SYNTHETIC slides: its scores say nothing about real tissue."
        return text

    def call(self, score: float) -> str:
        """Return a tile's score in words, such as "necrosis suspected" or "no necrosis found".

        Args:
            score: The score, from 0 to 1.
        """
        return call_text(self.lesion, score)
