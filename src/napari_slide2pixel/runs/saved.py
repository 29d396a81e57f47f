"""A scored study, opened again. Imports no torch until a tile must be explained."""

import copy
import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.explaining.explanation import Explanation
from napari_slide2pixel.explaining.store import load_explanations, save_explanation
from napari_slide2pixel.files.storage import StrPath, read_record
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.models.sources import model_folder
from napari_slide2pixel.progress import SLIDES_STAGE, Progress, no_progress
from napari_slide2pixel.results.calls import are_suspected
from napari_slide2pixel.results.folder import CARD_COPY_FILE, ResultsFolder
from napari_slide2pixel.results.lesions import place_of
from napari_slide2pixel.results.places import Places, parts_of
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.review.dismissals import tiles_lowered
from napari_slide2pixel.review.verdicts import Review
from napari_slide2pixel.slides.slide import Slide, open_slide


class SavedStudy:
    """A results folder opened for reading, with its review and the way to its slides and model.

    It is of one lesion, at first the model's first. `for_lesion` gives the study of another.
    """

    def __init__(
        self,
        results: StrPath | ResultsFolder,
        *,
        model: StrPath | None = None,
        slides: StrPath | None = None,
    ) -> None:
        """Open the results. `model` and `slides` say where those are now, if they have moved."""
        self.results = results if isinstance(results, ResultsFolder) else ResultsFolder(results)
        self.review, self.places = Review(self.results), Places(self.results)
        recorded = self.results.run.model
        beside = self.results.path.parent / parts_of(recorded)[-1]
        has_moved = beside.exists() and not os.path.exists(recorded)  # noqa: PTH110, of any system
        self.model_folder = (
            model_folder(model) if model else Path(beside if has_moved else recorded)
        )
        if slides:
            self.places.add(Path(slides))
        self._by_lesion = {self.results.lesion: self}

    @cached_property
    def card(self) -> ModelCard:
        card = read_record(self.results.path / CARD_COPY_FILE, ModelCard)
        return card.for_lesion(self.results.lesion)

    def for_lesion(self, lesion: str) -> "SavedStudy":
        lesions = self.results.run.lesions
        if (lesion := lesions[place_of(lesion, lesions)]) not in self._by_lesion:
            other = self._by_lesion[lesion] = copy.copy(self)
            vars(other).pop("card", None)
            other.review = self.review.for_lesion(lesion)
            other.results = other.review.results
        return self._by_lesion[lesion]

    def by_lesion(self) -> list["SavedStudy"]:
        return [self.for_lesion(lesion) for lesion in self.results.run.lesions]

    def follow(self, results: ResultsFolder) -> None:
        """Take the records that a run has added."""
        for study in self._by_lesion.copy().values():
            if study.results is not results:
                study.results.follow(results)

    def slide_files(self) -> list[Path]:
        """Return where the study's slides are now, to score them again."""
        records = (each for each in self.results.ranked() if each.path)
        return list(dict.fromkeys(next(self.places.find(r), Path(r.path)) for r in records))

    def typed_mpp(self) -> float | None:
        """Return the pixel size that was typed for the run in place of the files' own, if any."""
        records = [r for r in self.results.ranked() if r.mpp and not r.cell("mpp")]
        if not any(map(self._has_another_mpp, records)):
            return None
        if len({record.mpp for record in records}) > 1:
            raise Slide2PixelError(
                "Only some of these slides were scored with a typed pixel size. Give each one's in "
                "the column mpp of a manifest, and score that into the same folder."
            )
        return records[0].mpp

    def _has_another_mpp(self, record: SlideRecord) -> bool:
        try:
            return open_slide(self.places.open(record, for_preview=True).path).mpp != record.mpp
        except Slide2PixelError:  # it is gone or has changed, which scoring will tell
            return False

    def explain_top(
        self, record: SlideRecord, slide: Slide, count: int, progress: Progress
    ) -> list[Explanation]:
        """Return the top tiles' explanations, computing and saving those that are new."""
        top = _to_explain(self.results.scores(record.name), self.review.dismissed(record))[:count]
        folder = self.results.explanations(record)
        found = load_explanations(folder, checked=top)
        if new := [tile for tile in top if tile not in found]:
            from napari_slide2pixel.explaining.explain import explain_tiles
            from napari_slide2pixel.models.model import shared_model

            model = shared_model(self.model_folder, self.card)
            for done, explanation in enumerate(explain_tiles(slide, model, new), 1):
                save_explanation(folder, explanation)
                found[explanation.tile] = explanation
                progress("Explaining", done, len(new))
        return [found[tile] for tile in top]


def _to_explain(scores: Scores, dismissed: Collection[Tile]) -> list[Tile]:
    """Return tiles, the highest first. Of a cell model only suspected ones, foci's peaks first."""
    rest = scores.without(dismissed)
    if not rest.foci:
        return rest.top(len(rest.grid))
    at_peaks = [focus.peak_tile for focus in rest.foci.found]
    suspected, lowered = (
        rest.top(are_suspected(rest.logits).sum()),
        tiles_lowered(scores, dismissed),
    )
    return [tile for tile in dict.fromkeys(at_peaks + suspected) if tile not in lowered]


def explain_study(
    results: StrPath,
    *,
    top: int = 5,
    lesion: str | None = None,
    model: StrPath | None = None,
    slides: StrPath | None = None,
    progress: Progress = no_progress,
) -> dict[str, str]:
    """Explain each scored slide's top tiles, and save the maps in the results folder.

    With a cell model, the tile of each focus's peak comes first, and no tile is explained unless it
    is suspected. What was dismissed is passed over, and saved maps are not computed again.

    Args:
        results: The folder that `score_study` wrote.
        top: The most tiles of each slide to explain.
        lesion: The one lesion to explain. By default each of the model's.
        model: Where the model that gave the scores is now, if it has moved.
        slides: The folder that holds the slides now, if they have moved.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.

    Returns:
        The reason for each slide that could not be explained, under the slide's name.

    Raises:
        Slide2PixelError: `results` is not a results folder, or the model is missing or has changed.
    """
    study, faults = SavedStudy(results, model=model, slides=slides), dict[str, str]()
    records = [record for record in study.results.ranked() if record.logit is not None]
    faults |= {
        r.name: r.remarks for r in study.results.ranked() if r.logit is None and r.has_failed
    }
    chosen = [study.for_lesion(lesion)] if lesion else study.by_lesion()
    for done, record in enumerate(records):
        progress(SLIDES_STAGE, done, len(records))
        try:
            slide = study.places.open(record)
            for own in chosen:
                own.explain_top(record, slide, top, progress)
        except RunError:
            raise
        except Slide2PixelError as error:
            faults[record.name] = str(error)
    return faults
