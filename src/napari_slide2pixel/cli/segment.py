from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import Mpp, Overwrite
from napari_slide2pixel.cli.terminal import end_with_faults, progress_bars, say


def segment(
    slides: Annotated[list[Path], typer.Argument(help="Slides, folders of slides, or a manifest.")],
    model: Annotated[Path, typer.Option(help="A folder that `train-segmenter` wrote.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the GeoJSON files.")],
    mpp: Mpp = None,
    overwrite: Overwrite = False,
) -> None:
    """Outline the lesions that a segmenter predicts, for QuPath or napari."""
    from napari_slide2pixel.exports.segmentations import segment_slides
    from napari_slide2pixel.segmenting.unet import load_segmenter

    segmenter = load_segmenter(model)
    with progress_bars() as progress:
        faults = segment_slides(
            slides, segmenter, out, mpp=mpp, overwrite=overwrite, progress=progress
        )
    say(f"The outlines are in {out}")
    end_with_faults("NOT SEGMENTED", faults)
