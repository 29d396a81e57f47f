"""Scoring many slides into a results folder."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from napari_slide2pixel.annotations.read import read_annotations
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.manifest import (
    Entry,
    collect_slides,
    doubled_slides,
    missing_annotations,
    missing_slides,
)
from napari_slide2pixel.networks.model import Model
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.folder import ResultsFolder, Run, SlideRecord, package_versions
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.scoring.score import score_slide
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.storage import StrPath


def score_study(
    sources: StrPath | Iterable[StrPath],
    model: Model,
    out: StrPath,
    *,
    mpp: float | None = None,
    exact: bool = False,
    region: StrPath | None = None,
    progress: Progress = no_progress,
    notify: Callable[[str], None] = lambda message: None,
) -> pd.DataFrame:
    """Score slides, folders of slides or manifests into `out`, and return the ranking.

    A slide that cannot be scored is listed as such, and the run goes on. `mpp` overrides the
    files' pixel size, but not a manifest's. `region` is an annotation file that limits the
    scoring of a single slide.
    """
    entries = collect_slides([sources] if isinstance(sources, str | os.PathLike) else sources)
    missing, doubled = missing_slides(entries), doubled_slides(entries)
    faults = "\n".join(missing + missing_annotations(entries) + doubled)
    if doubled or len(missing) == len(entries):
        raise Slide2PixelError(faults or "No slides were given.")
    if faults:
        notify(faults)
    if region and len(entries) > 1:
        raise Slide2PixelError(f"{region} can limit one slide, but {len(entries)} were given.")
    outlines = read_annotations(region, entries[0].open(mpp)) if region else None

    def score(slide: Slide) -> Scores:
        return score_slide(slide, model, exact=exact, region=outlines, progress=progress)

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
            results.save(*_score_entry(entry, names[entry.path], mpp, score))
        progress("Slides", len(entries), len(entries))
    finally:
        ranking = results.write_ranking()
    return ranking


def _score_entry(
    entry: Entry, name: str, mpp: float | None, score: Callable[[Slide], Scores]
) -> tuple[SlideRecord, Scores | None]:
    record = SlideRecord(
        name=name,
        path=str(entry.path),
        status="not scored",
        annotations=str(entry.annotations) if entry.annotations else None,
        columns=entry.columns,
    )
    try:
        slide = entry.open(mpp)
        scores = score(slide)
    except Slide2PixelError as error:
        return record.model_copy(update={"message": str(error)}), None
    outcome = {
        "status": "partial" if scores.coverage.partial else "scored",
        "message": "Only the region was scored." if scores.coverage.partial else "",
        "scored_share": scores.coverage.share,
        "logit": scores.slide_logit,
        "tiles": len(scores.grid),
        "mpp": slide.mpp,
        "content_hash": slide.content_hash,
    }
    return record.model_copy(update=outcome), scores
