"""Scoring many slides into a results folder."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.manifest import Entry, collect_slides, doubled_slides, missing_slides
from napari_slide2pixel.networks.model import Model
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.folder import ResultsFolder, Run, SlideRecord, package_versions
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.scoring.score import score_slide
from napari_slide2pixel.slides.slide import open_slide
from napari_slide2pixel.storage import StrPath


def score_study(
    sources: StrPath | Iterable[StrPath],
    model: Model,
    out: StrPath,
    *,
    mpp: float | None = None,
    exact: bool = False,
    progress: Progress = no_progress,
    notify: Callable[[str], None] = lambda message: None,
) -> pd.DataFrame:
    """Score slides, folders of slides or manifests into `out`, and return the ranking.

    A slide that cannot be scored is listed as such, and the run goes on. `mpp` overrides the
    files' pixel size, but not a manifest's.
    """
    entries = collect_slides([sources] if isinstance(sources, str | os.PathLike) else sources)
    missing, doubled = missing_slides(entries), doubled_slides(entries)
    if doubled or len(missing) == len(entries):
        raise Slide2PixelError("\n".join(missing + doubled) or "No slides were given.")
    if missing:
        notify("\n".join(missing))

    run = Run(
        model=str(model.folder),
        model_sha256=model.card.head_sha256,
        lesion=model.card.lesion,
        caption=model.card.caption(),
        settings={"exact": exact},
        versions=package_versions(),
    )
    results = ResultsFolder.start(Path(out), run)
    names = results.names_for(entry.path for entry in entries)
    try:
        for done, entry in enumerate(entries):
            progress("Slides", done, len(entries))
            results.save(*_score_entry(entry, names[entry.path], model, mpp, exact, progress))
        progress("Slides", len(entries), len(entries))
    finally:
        ranking = results.write_ranking()
    return ranking


def _score_entry(
    entry: Entry, name: str, model: Model, mpp: float | None, exact: bool, progress: Progress
) -> tuple[SlideRecord, Scores | None]:
    record = SlideRecord(
        name=name,
        path=str(entry.path),
        status="not scored",
        annotations=str(entry.annotations) if entry.annotations else None,
        columns=entry.columns,
    )
    try:
        slide = open_slide(entry.path, mpp=mpp if entry.mpp is None else entry.mpp)
        scores = score_slide(slide, model, exact=exact, progress=progress)
    except Slide2PixelError as error:
        return record.model_copy(update={"message": str(error)}), None
    outcome = {
        "status": "scored",
        "logit": scores.slide_logit,
        "tiles": len(scores.grid),
        "mpp": slide.mpp,
        "content_hash": slide.content_hash,
    }
    return record.model_copy(update=outcome), scores
