"""The demo from start to finish. Each step is skipped where its result is there already."""

import pandas as pd

from napari_slide2pixel.annotations.read import read_annotations
from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.demo.study import LESION, Demo, draw_study
from napari_slide2pixel.explaining.explain import explain_tile
from napari_slide2pixel.networks.model import Model, load_model
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.reports.explained_slide import save_explained_slide
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.slides.slide import open_slide
from napari_slide2pixel.study.score import score_study
from napari_slide2pixel.study.train import train_model


def prepare_demo(demo: Demo, progress: Progress) -> tuple[Model, pd.DataFrame]:
    """Return the model trained on the synthetic study, and its ranking of the unseen slides."""
    draw_study(demo, progress)
    if not demo.model.exists():
        train_model(demo.manifest, demo.model, lesion=LESION, synthetic=True, progress=progress)
    model = load_model(demo.model)
    return model, score_study(demo.unseen_manifest, model, demo.results, progress=progress)


def save_demo_picture(demo: Demo, model: Model) -> None:
    results = ResultsFolder(demo.results)
    record = results.ranked()[0]
    slide, scores = open_slide(record.path), results.scores(record.name)
    (top,) = scores.top(1)
    explanation = explain_tile(slide, model, top.x, top.y)
    outlines = (
        read_annotations(record.annotations, slide) if record.annotations else Annotations([])
    )
    save_explained_slide(demo.picture, slide, model.card, scores, explanation, outlines)
