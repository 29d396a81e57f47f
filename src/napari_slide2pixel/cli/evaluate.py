from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import (
    Cache,
    ModelClass,
    ModelSource,
    Mpp,
    Overwrite,
    Scheduler,
    Seed,
    require_model,
    require_present,
)
from napari_slide2pixel.cli.terminal import end_with_faults, print_table, progress_bars, say
from napari_slide2pixel.errors import Slide2PixelError


def evaluate(
    manifest: Annotated[Path, typer.Argument(help="A table: slide, annotations, label.")],
    model: ModelSource,
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for tables and report.")],
    lesion_class: Annotated[
        str | None, typer.Option("--class", help="The class that marks the lesion.")
    ] = None,
    model_class: ModelClass = None,
    truth: Annotated[
        Path | None, typer.Option(help="A segmenter, to take the place of the annotations.")
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(min=1, help="Per slide, so many annotated tiles and so many others."),
    ] = None,
    seed: Seed = 0,
    steady: Annotated[bool, typer.Option("--steady", help="Add the slower steady map.")] = False,
    include_trained: Annotated[
        bool, typer.Option("--include-trained", help="Keep the studies that were trained on.")
    ] = False,
    mpp: Mpp = None,
    scheduler: Scheduler = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure how accurate the outlines are, and how stable and faithful the maps."""
    require_model(model)
    require_present(manifest, truth)
    from napari_slide2pixel.models.model import load_model
    from napari_slide2pixel.reports.evaluation import headlines, report_evaluation
    from napari_slide2pixel.reports.evaluation_words import mean_text, whole_slide_words
    from napari_slide2pixel.runs.evaluate import evaluate

    loaded = load_model(model, class_name=model_class)
    if loaded.others:
        if lesion_class and not model_class:
            with suppress(Slide2PixelError):  # the class may have another name than its lesion
                loaded = loaded.for_lesion(lesion_class)
        say(f"This measures {loaded.card.lesion}. --lesion chooses {' or '.join(loaded.others)}.")
    with progress_bars() as progress:
        summary = evaluate(
            manifest,
            loaded,
            out,
            lesion_class=lesion_class,
            truth=truth,
            sample=sample,
            seed=seed,
            steady=steady,
            include_trained=include_trained,
            mpp=mpp,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
        )
    if words := whole_slide_words(summary, loaded.card.lesion):
        say("\n".join([*words, "", "The paper's figures, on the tiles that tissue fills:"]))
    print_table(["t = 0.9", "count", *summary.maps], headlines(summary, intervals=False))
    fate = "INCLUDED" if include_trained else "left out"
    say(f"\nTile ROC AUC: {mean_text(summary.tile_auc)}")
    for note in filter(None, (summary.class_note, *summary.annotation_notes)):
        say(note)
    say(f"{len(summary.slides)} slides; {len(summary.trained_on)} that were trained on are {fate}.")
    if count := len(summary.without_truth):
        say(f"{count} slides have no outline of the class and no label of 0, so no agreement.")
    say(f"The figures are in {report_evaluation(out, summary, loaded.card)}")
    end_with_faults("NOT EVALUATED", summary.faults)
