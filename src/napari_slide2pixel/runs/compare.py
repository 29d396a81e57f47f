"""Comparing a study's slides with its own controls, into an ordinary results folder."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import pandas as pd

from napari_slide2pixel.encoders.encoder import Encoder, encoder_for
from napari_slide2pixel.encoders.pretrained import pretrained_encoder
from napari_slide2pixel.encoders.weights import DEFAULT_ENCODER, Weights
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.cache import holding_cache, note_use
from napari_slide2pixel.files.storage import (
    DAMAGED_ARRAYS,
    StrPath,
    cache_folder,
    digest,
    read_record,
)
from napari_slide2pixel.manifests.manifest import SlideEntry
from napari_slide2pixel.models.card import Lesion, ModelCard
from napari_slide2pixel.progress import CONTROLS_STAGE, Notify, Progress, no_notice, no_progress
from napari_slide2pixel.results.calls import UNLIKE_CONTROLS
from napari_slide2pixel.results.folder import CARD_COPY_FILE, ResultsFolder
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.runs.estimate import Work, announce_cost
from napari_slide2pixel.runs.listing import Listing
from napari_slide2pixel.runs.score import checked_entries, fill_results, run_of
from napari_slide2pixel.runs.slide_task import SlideTask
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.scoring import cache, comparison
from napari_slide2pixel.scoring.comparison import Reference, SlideSquares, compare_slide
from napari_slide2pixel.scoring.features import Watcher
from napari_slide2pixel.scoring.readouts import block_features
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.statistics.controls import FEWEST_CONTROLS, controls_of
from napari_slide2pixel.statistics.trend import Cohort, cohorts_of
from napari_slide2pixel.tissue.mask import RULE
from napari_slide2pixel.tissue.plan import SlidePlan, plan_slide

Controls = dict[str, SlideEntry]
"""A cohort's control slides, under their content hashes."""

_HOW_TO_MARK = "A control has Control, vehicle or 0 in the manifest's dose column."


@holding_cache()
def compare_study(
    manifest: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    mpp: float | None = None,
    encoder: StrPath | None = None,
    tile_size: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    notify: Notify = no_notice,
    on_change: Callable[[ResultsFolder], None] = lambda results: None,
) -> pd.DataFrame:
    """Outline what differs from each cohort's controls, and rank the slides. No model is needed.

    The results folder is like that of `score_study`, with `unlike controls` for the lesion, and the
    same call resumes. A cohort with fewer than three controls is listed as not scored.

    Args:
        manifest: One or more tables with `slide` and `dose`. Labels are not used.
        out: The results folder, new or from an earlier comparison.
        mpp: The pixel size in µm, in place of the files' own. A manifest's `mpp` column goes before
            it.
        encoder: The network, as for `train_model`.
        tile_size: The side of a tile in pixels. By default 512, or a transformer's own.
        scheduler: The address of a dask scheduler, whose workers share the cache. By default the
            work is done in this process.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.
        notify: Called with each sentence that the user should read during the run.
        on_change: Called with the open results folder at the start, and after each slide.

    Returns:
        The table in `ranking.csv`, with a row for each slide.

    Raises:
        Slide2PixelError: No cohort has three controls, no slide exists or one is listed twice, the
            folder holds a model's scores or another run is writing to it, or the disk lacks the
            room.
    """
    entries, out = checked_entries(manifest, Path(out), notify), Path(out).absolute()
    cohorts = cohorts_of(
        SlideRecord(name=str(n), path="", columns=entry.columns) for n, entry in enumerate(entries)
    )
    fullest = max(cohorts, key=lambda cohort: len(controls_of(cohort)))
    if len(controls_of(fullest)) < FEWEST_CONTROLS:
        raise Slide2PixelError(f"{_too_few(fullest, len(controls_of(fullest)))} {_HOW_TO_MARK}")
    listed = [[entries[int(each.name)] for each in controls_of(cohort)] for cohort in cohorts]
    common_mpp = _earlier_mpp(out) or _usual_mpp([e for own in listed for e in own], mpp)

    progress("Preparing the network", 0, 0)
    frozen = pretrained_encoder(encoder or DEFAULT_ENCODER, tile_size, cells=True)
    assert frozen.weights
    assert frozen.cells
    tile_size, pooling = frozen.side, comparison.pooling_for(frozen.cells)
    card = ModelCard(
        lesions=(Lesion(name=UNLIKE_CONTROLS, pooling=pooling),),
        encoder=frozen.card,
        head="controls",
        head_sha256=digest(UNLIKE_CONTROLS, frozen.card.key, tile_size),
        tile_size=tile_size,
        mpp=common_mpp,
    )
    comparer = _Comparer(card, frozen.weights, mpp)

    def tasks(listing: Listing, workers: Workers) -> list[SlideTask]:
        new = [entry for entry, saved in listing.items if saved.logit is None]
        announce_cost(new, comparer.work, out, workers, notify)
        controls = _encode_controls(listed, comparer, workers)
        enough = [own for own in controls if len(own) >= FEWEST_CONTROLS]
        faults = dict(workers.map(comparer.measure, enough, "Measuring the controls"))
        if fault := next(filter(None, faults.values()), None):
            raise fault
        by_row: dict[int, SlideTask] = {}
        for cohort, own in zip(cohorts, controls, strict=True):
            score = partial(comparer.compare, comparer.key(own))
            if len(own) < FEWEST_CONTROLS:
                score = partial(_refuse, _too_few(cohort, len(own)))
            task = SlideTask(score, mpp, comparer.key(own))
            by_row |= {int(record.name): task for record in cohort.records}
        return [by_row[row] for row in range(len(entries))]

    run = run_of(card, "a comparison with controls", exact=True)
    try:
        return fill_results(entries, out, run, card, tasks, scheduler, progress, notify, on_change)
    finally:
        frozen.rest()


@dataclass(frozen=True)
class _Comparer:
    """The steps of a comparison, in a form that can be sent to a dask worker."""

    card: ModelCard
    weights: Weights
    mpp: float | None

    def key(self, controls: Controls) -> str:
        recipes = (RULE, cache.RECIPE, comparison.RECIPE)
        scans = sorted((content, entry.mpp or self.mpp) for content, entry in controls.items())
        return digest(self.card.head_sha256, self.card.mpp, recipes, scans)

    def work(self, entry: SlideEntry, progress: Progress) -> Work:
        plan = self._plan(entry.open(self.mpp), progress)
        return Work(plan.slide, plan.grid, self._encoder, block_features(plan, self._encoder))

    def encode(self, entry: SlideEntry, progress: Progress) -> str:
        """Put a slide's features in the cache, and return its content hash."""
        self._squares(slide := entry.open(self.mpp), progress)
        return slide.content_hash

    def measure(self, controls: Controls, progress: Progress) -> None:
        """Put the reference of a cohort's controls in the cache, unless it is there."""
        with suppress(RunError):
            _reference(_reference_file(self.key(controls)))
            return
        readers = {
            content: partial(self._squares, entry.open(self.mpp), progress)
            for content, entry in sorted(controls.items())
        }
        Reference.of(readers).save(_reference_file(self.key(controls)))

    def compare(self, key: str, slide: Slide, progress: Progress) -> list[Scores]:
        reference = _reference(_reference_file(key))
        return [compare_slide(self._plan(slide, progress), self._encoder, reference, progress)]

    @property
    def _encoder(self) -> Encoder:
        return encoder_for(self.card.encoder, self.weights, self.card.tile_size)

    def _plan(self, slide: Slide, progress: Progress) -> SlidePlan:
        return plan_slide(slide, self.card.tiling, progress=progress)

    def _squares(self, slide: Slide, progress: Progress) -> SlideSquares:
        return SlideSquares(self._plan(slide, progress), self._encoder, Watcher(progress))


def _encode_controls(
    listed: Sequence[Sequence[SlideEntry]], comparer: _Comparer, workers: Workers
) -> list[Controls]:
    """Return each cohort's controls that can be read. Two files of one scan count once."""
    wanted = [(cohort, entry) for cohort, own in enumerate(listed) for entry in own]
    found = dict(workers.map(comparer.encode, [entry for _, entry in wanted], CONTROLS_STAGE))
    controls: list[Controls] = [{} for _ in listed]
    for index, (cohort, entry) in enumerate(wanted):
        if isinstance(content := found[index], str):
            controls[cohort].setdefault(content, entry)
    return controls


def _reference_file(key: str) -> Path:
    return cache_folder() / "controls" / f"{key[:40]}.npz"


def _reference(path: Path) -> Reference:
    note_use(path)
    try:
        return _loaded(path, path.stat().st_ino)
    except DAMAGED_ARRAYS as error:
        raise RunError(
            f"{path} is missing. Run again; on a cluster, with a cache that all machines share.",
            "cache",
        ) from error


@lru_cache(maxsize=2)
def _loaded(path: Path, version: int) -> Reference:
    return Reference.load(path)


def _earlier_mpp(out: Path) -> float | None:
    """Return the pixel size of a comparison that is being resumed, whose slides may be offline."""
    with suppress(Slide2PixelError):
        return read_record(out / CARD_COPY_FILE, ModelCard).mpp
    return None


def _usual_mpp(controls: Sequence[SlideEntry], mpp: float | None) -> float:
    sizes, faults = [], []
    for entry in controls:
        try:
            sizes.append(entry.open(mpp).require_mpp())
        except Slide2PixelError as error:
            faults.append(error)
    if not sizes:
        raise faults[0]
    return statistics.median_low(sizes)


def _too_few(cohort: Cohort, count: int) -> str:
    return (
        f"Comparing needs at least {FEWEST_CONTROLS} different control slides that can be read, "
        f"of the same study, sex, time point and organ. {cohort.title}: {count}."
    )


def _refuse(reason: str, slide: Slide, progress: Progress) -> list[Scores]:
    raise Slide2PixelError(reason)
