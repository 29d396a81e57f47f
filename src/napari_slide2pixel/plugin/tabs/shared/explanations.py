"""The maps' names, and explaining tiles of a result."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.explanation import STEADY, Explanation
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.plugin.state.session import CELL_MAP
from napari_slide2pixel.progress import Progress

MAP_NAMES = {
    CELL_MAP: "Cell map",
    "abs": "Contextual (abs)",
    "mean": "Contextual (mean)",
    "var": "Contextual (var)",
    "evidence": "Evidence",
    STEADY: "Steady evidence (slower)",
}


def explanations_of(
    result: Result, tiles: Sequence[Tile], kind: str, chosen_model: Path | None, progress: Progress
) -> Iterator[Explanation]:
    """Yield the tiles' explanations. This imports torch: call it off the GUI thread.

    `chosen_model` stands in for the result's own model, if that has moved.
    """
    if not tiles:
        return
    folder = result.model_folder if result.model_folder.exists() else chosen_model
    if not (folder and folder.exists()):
        raise Slide2PixelError(f"{result.model_folder} has moved. Choose it under Score.")
    progress("Loading the model", 0, 0)
    from napari_slide2pixel.explaining.explain import explain_tiles
    from napari_slide2pixel.models.model import shared_model

    model = shared_model(folder, result.card)
    progress("Explaining", 0, len(tiles))
    explanations = explain_tiles(
        result.slide, model, tiles, steady=kind == STEADY, tissue=result.tissue
    )
    for done, explanation in enumerate(explanations, 1):
        yield explanation
        progress("Explaining", done, len(tiles))
