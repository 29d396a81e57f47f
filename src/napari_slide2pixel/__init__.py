"""See why a weakly supervised pathology model flags a slide.

The public names load on first use, so that importing the package imports no torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_slide2pixel.annotations.read import read_annotations
    from napari_slide2pixel.errors import Slide2PixelError
    from napari_slide2pixel.explaining.agreement import compare_with_annotations
    from napari_slide2pixel.explaining.explain import explain_tile, explain_tiles
    from napari_slide2pixel.exports.models import export_wsinfer, pack_model
    from napari_slide2pixel.exports.results import export_results
    from napari_slide2pixel.exports.segmentations import segment_slides
    from napari_slide2pixel.networks.model import load_model, wrap_model
    from napari_slide2pixel.reports.study import report_study
    from napari_slide2pixel.scoring.score import score_slide
    from napari_slide2pixel.segmenting.segmentation import Segmentation
    from napari_slide2pixel.segmenting.unet import load_segmenter
    from napari_slide2pixel.slides.slide import open_slide
    from napari_slide2pixel.study.evaluate import evaluate
    from napari_slide2pixel.study.saved import explain_study
    from napari_slide2pixel.study.score import score_study
    from napari_slide2pixel.study.train import train_model
    from napari_slide2pixel.study.train_segmenter import train_segmenter
    from napari_slide2pixel.training.fit import fit_head

# Before anything imports them: onnxruntime's own switch can come too late.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "Segmentation",
    "Slide2PixelError",
    "compare_with_annotations",
    "evaluate",
    "explain_study",
    "explain_tile",
    "explain_tiles",
    "export_results",
    "export_wsinfer",
    "fit_head",
    "load_model",
    "load_segmenter",
    "open_slide",
    "pack_model",
    "read_annotations",
    "report_study",
    "score_slide",
    "score_study",
    "segment_slides",
    "train_model",
    "train_segmenter",
    "wrap_model",
]

_HOMES = {
    "export_wsinfer": "exports.models",
    "pack_model": "exports.models",
    "wrap_model": "networks.model",
    "segment_slides": "exports.segmentations",
    "Segmentation": "segmenting.segmentation",
    "load_segmenter": "segmenting.unet",
    "train_segmenter": "study.train_segmenter",
    "evaluate": "study.evaluate",
    "report_study": "reports.study",
    "export_results": "exports.results",
    "explain_study": "study.saved",
    "Slide2PixelError": "errors",
    "compare_with_annotations": "explaining.agreement",
    "explain_tile": "explaining.explain",
    "explain_tiles": "explaining.explain",
    "fit_head": "training.fit",
    "load_model": "networks.model",
    "open_slide": "slides.slide",
    "read_annotations": "annotations.read",
    "score_slide": "scoring.score",
    "score_study": "study.score",
    "train_model": "study.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
