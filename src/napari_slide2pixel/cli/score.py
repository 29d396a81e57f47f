import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_slide2pixel.cli.options import (
    REMEDIES,
    Cache,
    Leading,
    ModelSource,
    Mpp,
    Results,
    Scheduler,
    require_model,
    require_present,
)
from napari_slide2pixel.cli.terminal import (
    SOME_SLIDES_FAILED,
    print_ranking,
    progress_bars,
    say,
    tell,
    warn,
)

if TYPE_CHECKING:
    import pandas as pd


def score(
    slides: Annotated[list[Path], typer.Argument(help="Slides, folders of slides, or a manifest.")],
    model: ModelSource,
    out: Results,
    class_name: Annotated[
        str | None, typer.Option("--class", help="Which of a WSInfer model's classes.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Compute every tile exactly.")] = False,
    region: Annotated[
        Path | None, typer.Option(help="An annotation file: score only the tiles that it touches.")
    ] = None,
    leading: Leading = 5,
    mpp: Mpp = None,
    scheduler: Scheduler = None,
    cache: Cache = None,
) -> None:
    """Score slides, outline their foci and rank them. After a stop, the same command resumes."""
    require_model(model)
    require_present(region)
    # Slides that are offline keep their scores in an earlier run's folder.
    if not (any(map(os.path.exists, slides)) or (out / "run.json").exists()):
        require_present(*slides)
    from napari_slide2pixel.models.model import load_model
    from napari_slide2pixel.runs.score import score_study

    loaded = load_model(model, class_name=class_name)
    with progress_bars() as progress:
        ranking = score_study(
            slides,
            loaded,
            out,
            mpp=mpp,
            exact=exact,
            region=region,
            scheduler=scheduler,
            progress=progress,
            notify=tell,
        )
    loaded.encoder.rest()
    finish(out, ranking, leading)


def finish(out: Path, ranking: "pd.DataFrame", leading: int) -> None:
    """Write a run's report, print its ranking, and end with its exit status."""
    from napari_slide2pixel.reports.study import report_study
    from napari_slide2pixel.results.folder import RANKING_FILE
    from napari_slide2pixel.runs.saved import SavedStudy
    from napari_slide2pixel.statistics.controls import control_warnings

    study = SavedStudy(out)
    with progress_bars() as progress:
        report = report_study(study, leading=leading, progress=progress)
    for own in study.by_lesion():
        if study.results.run.lesions[1:]:
            say(f"\n== {own.results.lesion} ==")
        print_ranking(ranking[ranking["lesion"] == own.results.lesion])
        records = [slide.record for slide in own.review.slides()]
        for warning in control_warnings(records):
            warn(warning)
    say(f"\n{study.results.run.caption}\nThe ranking is in {out / RANKING_FILE} and {report}")
    if failed := [record for record in records if record.has_failed]:
        for setting in REMEDIES.keys() & {record.setting for record in failed}:
            tell(REMEDIES[setting])
        raise typer.Exit(SOME_SLIDES_FAILED)
