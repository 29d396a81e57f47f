"""Scoring many slides into a results folder."""

import operator
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from napari_slide2pixel.annotations.read import read_annotations
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.cache import holding_cache
from napari_slide2pixel.files.storage import StrPath, digest, file_digest, write_record
from napari_slide2pixel.manifests.manifest import (
    SlideEntry,
    collect_slides,
    doubled_slides,
    missing_annotations,
    missing_slides,
)
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.models.model import Model, shared_model
from napari_slide2pixel.progress import Notify, Progress, no_notice, no_progress
from napari_slide2pixel.results.earlier import set_scores_aside
from napari_slide2pixel.results.folder import CARD_COPY_FILE, RUN_FILE, ResultsFolder
from napari_slide2pixel.results.records import Run, SlideRecord
from napari_slide2pixel.review.verdicts import Review
from napari_slide2pixel.runs.estimate import announce_cost
from napari_slide2pixel.runs.listing import Listing
from napari_slide2pixel.runs.slide_task import ModelScorer, SlideTask, failed
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.scoring.cache import RECIPE
from napari_slide2pixel.slides.formats import slide_name
from napari_slide2pixel.tissue.mask import RULE

_RANK_EVERY_SECONDS = 20
_CALLING = 2  # raise it when the same features give other outlines, coverage or calls


@holding_cache()
def score_study(
    sources: StrPath | Iterable[StrPath],
    model: Model,
    out: StrPath,
    *,
    mpp: float | None = None,
    exact: bool = False,
    region: StrPath | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    notify: Notify = no_notice,
    on_change: Callable[[ResultsFolder], None] = lambda results: None,
) -> pd.DataFrame:
    """Score many slides into a results folder, and rank them.

    A slide that cannot be scored is listed as such, and the run goes on. A slide that the folder
    already holds unchanged is not scored again, even under a new name, so the same call resumes
    after an interruption. An earlier score is kept if this run fails on its slide.

    Args:
        sources: One or more slide files, folders (searched in depth) or manifests.
        model: The model to score them with, for all of its lesions.
        out: The results folder, new or from an earlier run with the same model. A model that
            corrections have improved can take over the old one's folder: the readers' work stays,
            and the old scores go into `earlier`.
        mpp: The pixel size in µm, in place of the files' own. A manifest's `mpp` column goes before
            it.
        exact: Whether to compute every tile at full precision, with no screening. A slide that
            `out` holds exact scores of keeps them in any case.
        region: An annotation file that limits a single slide to the tiles that its shapes touch.
        scheduler: The address of a dask scheduler, which gets one task for each slide. By default
            the work is done in this process.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.
        notify: Called with each sentence that the user should read during the run.
        on_change: Called with the open results folder at the start, and after each slide.

    Returns:
        The table in `ranking.csv`, with a row for each slide and lesion.

    Raises:
        Slide2PixelError: No slide exists or one is listed twice, the folder holds another model's
            scores or another run is writing to it, or the disk lacks the room.
    """
    entries = checked_entries(sources, Path(out), notify)
    if region and len(entries) > 1:
        raise Slide2PixelError(f"{region} can limit one slide, but {len(entries)} were given.")
    outlines = read_annotations(region, entries[0].open(mpp)) if region else None
    card, region_hash = model.card, file_digest(Path(region)) if region else None
    load = partial(shared_model, model.folder, card) if scheduler else lambda: model
    scorers = {each: ModelScorer(load, each, outlines) for each in (False, True)}
    settings = {
        each: digest(card.model_dump(mode="json"), each, region_hash, RULE, RECIPE, _CALLING)
        for each in (False, True)
    }

    def tasks(listing: Listing, workers: Workers) -> list[SlideTask]:
        current = (settings[exact], settings[True])
        new = [entry for entry, saved in listing.items if saved.settings_hash not in current]
        announce_cost(new, partial(scorers[exact].plan, mpp), Path(out).absolute(), workers, notify)
        # Exact scores never give way to screened ones.
        ways = (exact or saved.settings_hash == settings[True] for _, saved in listing.items)
        return [SlideTask(scorers[way], mpp, settings[way]) for way in ways]

    run = run_of(card, str(model.folder), exact=exact)
    return fill_results(
        entries, Path(out), run, card, tasks, scheduler, progress, notify, on_change
    )


def run_of(card: ModelCard, model: str, *, exact: bool) -> Run:
    return Run(
        model=model,
        model_sha256=card.head_sha256,
        lesions=card.lesion_names,
        caption="\n".join(card.for_lesion(name).caption() for name in card.lesion_names),
        settings={"exact": exact},
        is_improved=bool(card.improves),
    )


def fill_results(
    entries: Sequence[SlideEntry],
    out: Path,
    run: Run,
    card: ModelCard,
    tasks: Callable[[Listing, Workers], Sequence[SlideTask]],
    scheduler: str | None,
    progress: Progress,
    notify: Notify,
    on_change: Callable[[ResultsFolder], None],
) -> pd.DataFrame:
    """List slides in a results folder, do the task that `tasks` gives each, and rank them."""

    def make_way(old: ResultsFolder) -> bool:
        if is_improved := old.run.model_sha256 in card.improves:
            notify(f"The old model's scores are kept in {set_scores_aside(old)}.")
        return is_improved

    writing = ResultsFolder.writing(out, run, make_way)
    with Workers.at(scheduler, progress) as workers, writing as results:
        write_record(results.path / CARD_COPY_FILE, card)
        listing = Listing(entries, results)
        if others := listing.others:
            notify(_others_notice(results.path, others))
        on_change(results)
        try:
            _score_all(tasks(listing, workers), listing, results, workers, on_change)
        except BaseException:
            with suppress(RunError):
                Review(results).write_ranking()
            raise
        return Review(results).write_ranking()


def checked_entries(
    sources: StrPath | Iterable[StrPath], out: Path, notify: Notify
) -> list[SlideEntry]:
    """Return a run's slides. Missing ones are only named, unless the whole list is wrong."""
    entries = collect_slides(sources)
    recorded = _recorded_paths(out) if missing_slides(entries) else {}
    # Offline, a slide that is listed with no extension is known only by its record.
    entries = [
        replace(entry, path=recorded.get(entry.path, entry.path))
        if missing_slides([entry])
        else entry
        for entry in entries
    ]
    missing, doubled = missing_slides(entries), doubled_slides(entries)
    faults = "\n".join(missing + missing_annotations(entries) + doubled)
    is_mistyped = len(missing) == len(entries) and not any(e.path in recorded for e in entries)
    if doubled or is_mistyped:
        raise Slide2PixelError(faults or "No slides were given.")
    if faults:
        notify(faults)
    return entries


def _recorded_paths(out: Path) -> dict[Path, Path]:
    """Return the paths of a results folder's slides, each also under its name with no extension."""
    records = ResultsFolder(out).records.values() if (out / RUN_FILE).is_file() else ()
    paths = [Path(record.path) for record in records if record.path]
    return {path.parent / slide_name(path): path for path in paths} | {path: path for path in paths}


def _others_notice(out: Path, others: Sequence[SlideRecord]) -> str:
    notice = f"{out} also holds {len(others)} slides of earlier runs. They stay in its ranking."
    if unlisted := sum(record.unlisted for record in others):
        notice += f" Statistics leave out the {unlisted} that the manifest no longer lists."
    return notice


def _score_all(
    tasks: Sequence[SlideTask],
    listing: Listing,
    results: ResultsFolder,
    workers: Workers,
    on_change: Callable[[ResultsFolder], None],
) -> None:
    due, jobs = 0.0, [partial(task, item) for task, item in zip(tasks, listing.items, strict=True)]
    for index, outcome in workers.map(operator.call, jobs):
        entry, saved = listing.items[index]
        if isinstance(outcome, Slide2PixelError):
            outcome = failed(saved, outcome, {}), (), None
        listing.store(entry, *outcome)
        on_change(results)
        if time.monotonic() >= due:
            with suppress(RunError):  # a spreadsheet may have it open for now
                Review(results).write_ranking()
            due = time.monotonic() + _RANK_EVERY_SECONDS
