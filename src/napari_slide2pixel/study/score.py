"""Scoring many slides into a results folder."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from napari_slide2pixel.annotations.read import read_annotations
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.manifest import (
    Entry,
    collect_slides,
    doubled_slides,
    missing_annotations,
    missing_slides,
)
from napari_slide2pixel.networks.model import Model, shared_model
from napari_slide2pixel.progress import Notify, Progress, no_notice, no_progress
from napari_slide2pixel.results.folder import CARD_COPY_FILE, ResultsFolder
from napari_slide2pixel.results.names import unique_names
from napari_slide2pixel.results.places import annotations_beside, parts_of
from napari_slide2pixel.results.records import WAITING, Run, SlideRecord
from napari_slide2pixel.scoring.cache import RECIPE
from napari_slide2pixel.slides.pixel_size import parse_mpp
from napari_slide2pixel.storage import StrPath, digest, file_digest, write_record
from napari_slide2pixel.study.estimate import announce_cost
from napari_slide2pixel.study.slide_task import SlideTask, unscored
from napari_slide2pixel.study.workers import Workers
from napari_slide2pixel.tables import folded
from napari_slide2pixel.tissue.mask import RULE

_RANK_EVERY_SECONDS = 20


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
    """Score slides, folders of slides or manifests into `out`, and return the ranking.

    A slide that cannot be scored is listed as such, and the run goes on. One that `out` holds
    already, unchanged, is not scored again. `mpp` overrides the files' pixel size, but not a
    manifest's. `region` is an annotation file that limits the scoring of a single slide.
    """
    entries = _checked_entries(sources, notify)
    if region and len(entries) > 1:
        raise Slide2PixelError(f"{region} can limit one slide, but {len(entries)} were given.")
    outlines = read_annotations(region, entries[0].open(mpp)) if region else None
    card, region_hash = model.card, file_digest(Path(region)) if region else None
    task = SlideTask(
        partial(shared_model, model.folder, card) if scheduler else lambda: model,
        mpp,
        exact,
        outlines,
        digest(card.model_dump(mode="json"), exact, region_hash, RULE, RECIPE),
    )
    run = Run(
        model=str(model.folder),
        model_sha256=card.head_sha256,
        lesion=card.lesion,
        caption=card.caption(),
        settings={"exact": exact},
    )
    with (
        Workers.at(scheduler, progress) as workers,
        ResultsFolder.writing(Path(out), run) as results,
    ):
        write_record(results.path / CARD_COPY_FILE, card)
        names = _names(entries, results)
        entries = [_with_saved_row(e, results.records.get(names[e.path])) for e in entries]
        if others := len(results.records.keys() - {names[entry.path] for entry in entries}):
            notify(f"{out} also holds {others} slides of earlier runs. They stay in its ranking.")
        items = [(entry, _starting_record(entry, names[entry.path], results)) for entry in entries]
        on_change(results)
        try:
            new = [entry for entry, saved in items if saved.settings_hash != task.settings_hash]
            announce_cost(new, task.plan, results.path, workers, notify)
            _score_all(task, items, results, workers, on_change)
        except BaseException:
            with suppress(RunError):
                results.write_ranking()
            raise
        return results.write_ranking()


def _checked_entries(sources: StrPath | Iterable[StrPath], notify: Notify) -> list[Entry]:
    entries = collect_slides(sources)
    missing, doubled = missing_slides(entries), doubled_slides(entries)
    faults = "\n".join(missing + missing_annotations(entries) + doubled)
    if doubled or len(missing) == len(entries):
        raise Slide2PixelError(faults or "No slides were given.")
    if faults:
        notify(faults)
    return entries


def _names(entries: Sequence[Entry], results: ResultsFolder) -> dict[Path, str]:
    """A slide keeps its name, and so its verdicts, even after it has been moved."""
    taken, lost, listed = {}, defaultdict(list), {entry.path for entry in entries}
    for record in results.records.values():
        if record.path:  # a damaged record leaves its name free
            taken[Path(record.path)] = record.name
            if Path(record.path) not in listed:
                lost[parts_of(record.path)[-1]].append(record)
    for entry in (entry for entry in entries if entry.path not in taken):
        for record in (alike := lost[entry.path.name]):
            is_unknown = record.content_hash is None and not Path(record.path).exists()
            is_same = is_unknown and len(alike) == 1
            with suppress(Slide2PixelError):
                is_same = is_same or record.content_hash == entry.open().content_hash
            if is_same:
                taken[entry.path] = taken.pop(Path(record.path))
                alike.remove(record)
                break
    return unique_names((entry.path for entry in entries), taken)


def _with_saved_row(entry: Entry, saved: SlideRecord | None) -> Entry:
    """A slide that is named by itself keeps what a manifest once said of it."""
    if entry.where or not saved:
        return entry
    mpp = parse_mpp(folded(saved.cell("mpp")), f"the record of {saved.name}")
    return replace(
        entry, mpp=mpp, annotations=annotations_beside(entry.path, saved), columns=saved.columns
    )


def _starting_record(entry: Entry, name: str, results: ResultsFolder) -> SlideRecord:
    """Return the saved record if it is sound. A new slide is listed at once, as not scored."""
    if (saved := results.records.get(name)) and saved.logit is not None:
        with suppress(Slide2PixelError):
            results.scores(name)
            return saved
    known = {"content_hash": saved.content_hash if saved else None}
    if (waiting := unscored(entry, name, WAITING).model_copy(update=known)) != saved:
        results.save(waiting)
    return waiting


def _score_all(
    task: SlideTask,
    items: Sequence[tuple[Entry, SlideRecord]],
    results: ResultsFolder,
    workers: Workers,
    on_change: Callable[[ResultsFolder], None],
) -> None:
    due = 0.0
    for index, outcome in workers.map(task, items):
        entry, saved = items[index]
        if isinstance(outcome, Slide2PixelError):
            # An absent slide keeps its hash, so that no other can take over its name and verdicts.
            known = None if os.path.exists(entry.path) else saved.content_hash  # noqa: PTH110
            failed = unscored(entry, saved.name, str(outcome))
            results.save(failed.model_copy(update={"content_hash": known}))
        elif outcome[1] or outcome[0] != saved:
            results.save(*outcome)
        on_change(results)
        if time.monotonic() >= due:
            with suppress(RunError):  # a spreadsheet may have it open for now
                results.write_ranking()
            due = time.monotonic() + _RANK_EVERY_SECONDS
