"""The demo from start to finish. Each step is skipped where its result is there already."""

import pandas as pd

from napari_slide2pixel.demo.study import LESION, Demo, draw_study
from napari_slide2pixel.models.model import Model, load_model
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.reports.study import report_study
from napari_slide2pixel.reports.training import report_training
from napari_slide2pixel.runs.score import score_study
from napari_slide2pixel.runs.train import train_model


def prepare_demo(demo: Demo, progress: Progress) -> tuple[Model, pd.DataFrame]:
    """Return the model trained on the synthetic study, and its ranking of the unseen slides."""
    draw_study(demo, progress)
    if not demo.model.exists():
        train_model(demo.manifest, demo.model, lesion=LESION, synthetic=True, progress=progress)
        report_training(demo.model)
    model = load_model(demo.model)
    ranking = score_study(demo.unseen_manifest, model, demo.results, progress=progress)
    report_study(demo.results, leading=3, progress=progress)
    return model, ranking
