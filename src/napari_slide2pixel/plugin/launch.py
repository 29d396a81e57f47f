"""Opening napari from the command line."""

from collections.abc import Callable
from pathlib import Path

import napari
from napari.layers import Layer
from qtpy.QtCore import QTimer

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.networks.card import read_card
from napari_slide2pixel.plugin.session import Session
from napari_slide2pixel.plugin.slide_layer import slide_layer_data
from napari_slide2pixel.plugin.slide_view import Result
from napari_slide2pixel.plugin.workbench import Workbench
from napari_slide2pixel.results.folder import RUN_FILE, ResultsFolder
from napari_slide2pixel.slides.slide import open_slide


def run_viewer(
    target: Path | None,
    *,
    model: Path | None = None,
    annotations: Path | None = None,
    mpp: float | None = None,
) -> None:
    open_viewer(target, model=model, annotations=annotations, mpp=mpp)
    napari.run()


def open_viewer(
    target: Path | None,
    *,
    model: Path | None = None,
    annotations: Path | None = None,
    mpp: float | None = None,
    make_viewer: Callable[[], napari.Viewer] = napari.Viewer,
) -> Workbench:
    """Show a slide, or a results folder's top slide with its top tile explained.

    Faults in the input are raised before any window opens.
    """
    slide = result = None
    if target and (target / RUN_FILE).exists():
        result, listed = _top_result(ResultsFolder(target), model)
        slide, model, annotations = result.slide, result.model_folder, annotations or listed
    elif target:
        slide = open_slide(target, mpp=mpp)
    elif annotations:
        raise Slide2PixelError(f"Name the slide that {annotations} belongs to.")
    if model:
        read_card(model)

    viewer = make_viewer()
    workbench: Workbench = viewer.window.add_plugin_dock_widget("napari-slide2pixel", "All steps")[
        1
    ]
    session = Session.of(viewer)
    if model:
        workbench.score.model_edit.value = model.absolute()
    if slide:
        viewer.add_layer(Layer.create(*slide_layer_data(slide)))
    if annotations:
        workbench.metrics.open(annotations)
    if result and session.current:
        session.set_result(session.current, result)
        QTimer.singleShot(0, workbench.explain.explain_selected)  # once the canvas has its size
    return workbench


def _top_result(results: ResultsFolder, model: Path | None) -> tuple[Result, Path | None]:
    record = next((each for each in results.ranked() if each.logit is not None), None)
    if record is None:
        raise Slide2PixelError(f"No slide in {results.path} was scored.")
    folder = (model or Path(results.run.model)).absolute()
    card, slide = read_card(folder), open_slide(record.path, mpp=record.mpp)
    if card.head_sha256 != results.run.model_sha256:
        raise Slide2PixelError(f"{folder} is not the model that scored {results.path}.")
    if slide.content_hash != record.content_hash:
        raise Slide2PixelError(f"{slide.path} has changed since it was scored. Score it again.")
    result = Result(slide, folder, card, results.scores(record.name))
    return result, Path(record.annotations) if record.annotations else None
