from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import Mpp, Overwrite
from napari_slide2pixel.cli.terminal import progress_bars, say
from napari_slide2pixel.errors import Slide2PixelError


def tiles(
    slide: Annotated[Path, typer.Argument(help="A slide file.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="For tiles.csv and preview.png.")],
    model: Annotated[Path | None, typer.Option(help="Tile as this model would.")] = None,
    mpp: Mpp = None,
    overwrite: Overwrite = False,
) -> None:
    """List a slide's tissue tiles, and draw them on a preview."""
    import pandas as pd

    from napari_slide2pixel.files.storage import write_table
    from napari_slide2pixel.models.sources import model_folder, model_tiling
    from napari_slide2pixel.reports.preview import save_tile_preview
    from napari_slide2pixel.slides.slide import open_slide
    from napari_slide2pixel.tissue.mask import find_tissue
    from napari_slide2pixel.tissue.plan import Tiling, plan_slide

    table, preview = out / "tiles.csv", out / "preview.png"
    opened = open_slide(slide, mpp=mpp)
    tiling = model_tiling(model_folder(model)) if model else Tiling()
    if not overwrite and (table.exists() or preview.exists()):
        raise Slide2PixelError(f"{out} holds tiles. Choose a new folder, or pass --overwrite.")
    with progress_bars(resumes=False) as progress:
        plan = plan_slide(opened, tiling, tissue=find_tissue(opened, progress=progress))
    grid = plan.grid
    write_table(table, pd.DataFrame(grid))
    save_tile_preview(preview, opened, grid)
    say(f"{len(grid)} tiles of {plan.size} px are listed in {table} and drawn in {preview}")
    say(f"They cover {plan.coverage.share:.0%} of the tissue.")
