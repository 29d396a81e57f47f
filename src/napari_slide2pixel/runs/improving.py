"""The model that a reader has corrected: what a new one takes from it, and how they compare."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import StrPath, read_record
from napari_slide2pixel.files.text import words
from napari_slide2pixel.models.sources import read_card
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.training.records import (
    METRICS_FILE,
    CellChoice,
    Recipe,
    TrainingMetrics,
    read_predictions,
)


class Forerunner:
    """A corrected study, with what is known of how its model was trained.

    Attributes:
        card: The old model's, if that was trained here.
        metrics: Its training's record, which a packed model lacks.
    """

    def __init__(self, results: StrPath | SavedStudy) -> None:
        self.study = results if isinstance(results, SavedStudy) else SavedStudy(results)
        card, self.metrics = self.study.card, None
        self.card = card if card.head in ("cells", "mlp", "linear") else None
        with suppress(Slide2PixelError):
            if self.card and read_card(self.study.model_folder).head_sha256 == card.head_sha256:
                self.metrics = read_record(self.study.model_folder / METRICS_FILE, TrainingMetrics)

    @property
    def recipe(self) -> Recipe | None:
        return self.metrics.recipe if self.metrics else None

    @property
    def manifest(self) -> Path | None:
        """The manifest that the old model was trained from, if that is still there."""
        path = Path(self.recipe.manifest) if self.recipe else None
        return path if path and path.is_file() else None

    @property
    def choices(self) -> dict[str, list[CellChoice]]:
        """For each lesion of a cell model, what its folds chose, and last the model itself."""
        return {
            own.lesion: [fit.choice for fit in (*own.folds, own.final) if fit.choice]
            for own in (self.metrics.by_lesion() if self.metrics else ())
        }

    def place_for_new(self) -> Path:
        """Return an unused folder beside the old model, or beside the results if that is packed."""
        old = self.study.model_folder
        folder, name = (old if self.metrics else self.study.results.path).parent, old.name
        stem = name.partition("-improved")[0] + "-improved"
        places = (folder / (f"{stem}-{n}" if n > 1 else stem) for n in range(1, 10_000))
        return next(place for place in places if not place.exists())

    def tested(self, lesion: str) -> "pd.Series[float]":
        """Return the old model's logit on each of its test slides, under the content hash."""
        if not (self.card and self.metrics and words(lesion) in map(words, self.card.lesion_names)):
            return pd.Series(dtype=float)
        table = read_predictions(self.study.model_folder, lesion)
        content = {slide.name: slide.content_hash for slide in self.card.slides}
        return table.set_index(table["slide"].map(content))["logit"]
