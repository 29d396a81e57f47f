"""From a training set to a head for each lesion, with its cross-validated figures."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.storage import digest
from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.models.card import Lesion, Performance
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.windows import LEAST_OF_A_BLOCK, TileIndices
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.calls import are_suspected
from napari_slide2pixel.runs.training_set import TrainingSet, known_for
from napari_slide2pixel.scoring.readouts import split_blocks
from napari_slide2pixel.training.blocks import MARKED_HEALTHY
from napari_slide2pixel.training.cells import CellFit, fit_cells
from napari_slide2pixel.training.figures import auc_within, slide_figures
from napari_slide2pixel.training.first_look import Pairs, with_first_look
from napari_slide2pixel.training.fit import HeadChoice
from napari_slide2pixel.training.heads import TrainedHead, judge_cell_head, train_tile_head
from napari_slide2pixel.training.marks import Marks
from napari_slide2pixel.training.records import CellChoice, TrainingMetrics
from napari_slide2pixel.training.splits import FOLDS, PARTS, balancing, split_slides

_RIVAL_TILES, _MOST_FOR_RIVALS = 4, 0.4


@dataclass(frozen=True)
class Settings:
    """How heads are trained. With no `tile_head` they are cell heads, of `cells` a side."""

    tile_head: HeadChoice | None
    cells: int
    sensitivity: float
    seed: int
    finished: Path
    """Keeps the folds of a stopped run."""
    before: Mapping[str, Sequence[CellChoice]]
    """For each lesion of the model that is being improved, its folds' choices and last its own."""


class LesionTraining:
    """The training of one lesion's head, on the slides that have a label for it."""

    def __init__(
        self, data: TrainingSet, place: int, name: str, settings: Settings, progress: Progress
    ) -> None:
        self._data, self._settings, self._progress = data, settings, progress
        self.place, self.name = place, name
        slides = [member.labelled for member in data.members]
        self._known, labels, self._studies, self._animals = known_for(slides, place)
        self._bags = data.bags.labelled(self._known, labels)
        most = PARTS if settings.tile_head else FOLDS
        self._split = split_slides(labels, self._studies, self._animals, settings.seed, most)
        self._part_of = {
            int(self._known[n]): number for number, own in enumerate(self._split.parts) for n in own
        }
        others = np.array([slides[n].labels for n in self._known], float)
        self._copies, self._bond = balancing(labels, np.delete(others, place, axis=1))
        # A cell head is judged only in the end: alone, it may have found another lesion.
        self._alone = None if settings.tile_head else self._fit_cells([], MARKED_HEALTHY)
        self.trained: TrainedHead
        """Set by `finish`."""

    def finish(self, others: Sequence["LesionTraining"]) -> None:
        """Train the head. Raises Slide2PixelError unless it has shown that it learned.

        A cell head is also taught what other lesions' heads find where its own lesion is absent.
        One that mostly comes with another would otherwise be taken for it.
        """
        if not (fit := self._alone):
            self.trained = self._train_on_tiles()
            return
        rivals = [
            (part, marks)
            for index, part in self._part_of.items()
            if self._label(index) == 0
            for other in others
            if other._label(index) == 1 and (marks := other._found_on(index))
        ]
        if rivals:
            fit = self._fit_cells(rivals, min(_MOST_FOR_RIVALS, MARKED_HEALTHY + self._bond / 2))
        self.trained = judge_cell_head(fit, self._bags, self._studies, self._split, self._progress)
        paired = [
            (self._data.members[index].labelled.entry, part, pair)
            for index, part in sorted(self._part_of.items())
            if (pair := self._data.members[index].pair)
        ]

        def look_again(slide: int, rows: TileIndices) -> tuple[Features, Mask]:
            self._progress("Looking again at some tiles", slide, len(paired))
            entry, _, (rough, _) = paired[slide]
            return self._data.task.look_again(entry, rough.corners[rows], no_progress)

        if paired:
            self._progress("Teaching the first look", 0, 0)
            pairs = Pairs([(part, *pair) for _, part, pair in paired])
            head = with_first_look(fit.head, pairs, look_again, self._progress)
            self.trained = replace(self.trained, head=head)

    def predictions(self) -> pd.DataFrame:
        """Return a row for each test slide. Its index is the slide's content hash."""
        tested = self.trained.tested
        slides = [self._data.members[index].slide for index in self._known[tested.index]]
        columns = {
            "slide": [slide.name for slide in slides],
            "study": [slide.study for slide in slides],
            "fold": tested["fold"].to_numpy(),
            "label": self._bags.labels[tested.index],
            "score": expit(tested["logit"].to_numpy()),
            "logit": tested["logit"].to_numpy(),
            "lesion": self.name,
        }
        return pd.DataFrame(columns, [slide.content_hash for slide in slides])

    def metrics(self) -> TrainingMetrics:
        tested, aucs = self.predictions(), [fold.auc for fold in self.trained.folds]
        labels, logits = tested["label"].to_numpy(), tested["logit"].to_numpy()
        return TrainingMetrics(
            lesion=self.name,
            auc_mean=statistics.mean(aucs),
            auc_std=statistics.pstdev(aucs),
            pooled=slide_figures(labels, logits),
            auc_within_studies=auc_within(labels, logits, tested["study"].tolist()),
            sensitivity=self._settings.sensitivity,
            split_by=self._split.by,
            notes=self._split.notes,
            left_out=[],
            folds=self.trained.folds,
            final=self.trained.final,
        )

    def lesion(self, positive: str | None) -> Lesion:
        """Return its entry in the model's card."""
        metrics, head = self.metrics(), self.trained.head
        assert metrics.pooled.found
        assert metrics.pooled.cleared
        performance = Performance(
            auc=metrics.auc_mean,
            lesion_slides=metrics.pooled.found[1],
            lesion_slides_found=metrics.pooled.found[0],
            healthy_slides=metrics.pooled.cleared[1],
            healthy_slides_cleared=metrics.pooled.cleared[0],
        )
        pooling = head.pooling if isinstance(head, CellHead) else None
        return Lesion(
            name=self.name, positive_label=positive, performance=performance, pooling=pooling
        )

    def _label(self, index: int) -> int | None:
        return self._data.members[index].labelled.labels[self.place]

    def _train_on_tiles(self) -> TrainedHead:
        own = self._settings
        assert own.tile_head
        inputs = (self._data.key, self._animals, self.place, own.seed, own.tile_head)
        finished = own.finished / digest(*inputs, version("napari-slide2pixel"))[:40]
        return train_tile_head(
            self._bags,
            self._studies,
            self._split,
            own.seed,
            own.tile_head,
            own.sensitivity,
            finished,
            self._progress,
        )

    def _fit_cells(
        self, rivals: Sequence[tuple[int | None, Marks]], most_healthy: float
    ) -> CellFit:
        members, own, progress = self._data.members, self._settings, self._progress
        # A slide with no label is tested in no fold, but the others of its study are.
        of_study = {members[index].slide.study: part for index, part in self._part_of.items()}
        by_study = of_study if self._split.by == "study" else {}
        marked = [
            (self._part_of.get(index, by_study.get(member.slide.study)), marks)
            for index, member in enumerate(members)
            if member.marks and (marks := member.marks[self.place])
        ]
        marked += rivals
        return fit_cells(
            self._bags,
            self._split.parts,
            own.cells,
            own.sensitivity,
            progress,
            marked,
            most_healthy,
            own.before.get(self.name, ()),
            self._copies.tolist(),
        )

    def _found_on(self, index: int) -> Marks | None:
        """Return a slide's suspected blocks, marked as free of any other lesion."""
        assert self._alone
        rows = np.asarray(self._data.bags.items[index])
        shares, means = split_blocks(rows)
        is_found = are_suspected(self._alone.block_logits(means)) & (shares >= LEAST_OF_A_BLOCK)
        if not is_found.any():
            return None
        top = np.argsort(-is_found.sum(axis=1), kind="stable")[:_RIVAL_TILES]
        found, places = is_found[top].astype(np.float32), self._data.bags.places[index][top]
        return Marks(rows[top], places, 0 * found, found, np.zeros(found.shape, bool))


def learn(
    data: TrainingSet, lesions: Sequence[str], settings: Settings, progress: Progress
) -> tuple[list[LesionTraining], dict[str, str]]:
    """Return the lesions that were learned, and why each of the others was not."""
    begun, learned, faults = list[LesionTraining](), [], {}

    @contextmanager
    def fault_noted(name: str) -> Iterator[None]:
        try:
            yield
        except Slide2PixelError as error:
            if isinstance(error, RunError) or not lesions[1:]:
                raise
            faults[name] = str(error)

    for place, name in enumerate(lesions):
        with fault_noted(name):
            begun.append(LesionTraining(data, place, name, settings, progress))
    for own in begun:
        with fault_noted(own.name):
            own.finish([each for each in begun if each is not own])
            learned.append(own)
    if not learned:
        raise Slide2PixelError("\n".join(f"{name}: {fault}" for name, fault in faults.items()))
    return learned, faults
