"""Opening napari from the command line."""

from collections.abc import Callable
from pathlib import Path

import napari

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.models.sources import model_folder, require_model
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.tabs.workbench import Workbench
from napari_slide2pixel.results.folder import RUN_FILE
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.slides.slide import open_slide


def open_viewer(
    target: Path | None,
    *,
    model: Path | None = None,
    annotations: Path | None = None,
    mpp: float | None = None,
    slides: Path | None = None,
    blind: bool = False,
    make_viewer: Callable[[], napari.Viewer] = napari.Viewer,
) -> Workbench:
    """Show a slide, or a ranked study. Faults in the input are raised before any window opens."""
    slide = study = None
    if target and (target / RUN_FILE).exists():
        study = SavedStudy(target, model=model, slides=slides)
    elif target:
        slide = open_slide(target, mpp=mpp)
    if annotations and not slide:
        raise Slide2PixelError(f"Name the slide that {annotations} belongs to.")
    if model:
        require_model(model := model_folder(model))

    viewer = make_viewer()
    workbench: Workbench
    _, workbench = viewer.window.add_plugin_dock_widget("napari-slide2pixel", "All steps")
    canvas = Canvas.of(viewer)
    session = canvas.session
    if blind:
        session.reading.change(session.reading.reader, blind=True)
    if model:
        session.choose_model(model)
    if slide:
        canvas.show_slide(slide)
    if annotations:
        workbench.metrics.open(annotations)
    if study:
        workbench.setCurrentWidget(workbench.study)
        workbench.study.show_study(study)
        workbench.study.open_leading_slide()
    return workbench


def run_event_loop() -> None:
    napari.run()
