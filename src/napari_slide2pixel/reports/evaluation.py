"""report.html for an evaluation."""

from pathlib import Path

from matplotlib.figure import Figure

from napari_slide2pixel.annotations.truth import class_note
from napari_slide2pixel.evaluating.folder import read_slide_rows, slide_folder
from napari_slide2pixel.evaluating.illustrations import (
    PAIR_FILE,
    TILE_FILE,
    PairIllustration,
    TileIllustration,
    load_illustrations,
)
from napari_slide2pixel.evaluating.stability import THRESHOLDS
from napari_slide2pixel.evaluating.summary import Mean, Summary
from napari_slide2pixel.explaining.explanation import DEFAULT_THRESHOLD
from napari_slide2pixel.files.storage import REPORT_FILE
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.reports.evaluation_outlines import (
    areas_figure,
    outlines_figure,
    slide_cells,
)
from napari_slide2pixel.reports.evaluation_pictures import (
    maps_figure,
    pairs_figure,
    thresholds_figure,
)
from napari_slide2pixel.reports.evaluation_plots import Panel, panels_figure
from napari_slide2pixel.reports.evaluation_words import bare_text, mean_text, whole_slide_words
from napari_slide2pixel.reports.page import embedded, write_page

# A name, then the view, the metric, and where on the view's axis.
_HEADLINES = [
    ("Intersection", "agreement", "intersection", None),
    ("Precision", "agreement", "precision", None),
    ("Intersection, all tiles", "agreement_all_tiles", "intersection", None),
    ("Precision, all tiles", "agreement_all_tiles", "precision", None),
    ("IoU, all overlaps", "stability", "iou", None),
    ("IoU at 3/4 overlap", "stability_by_overlap", "iou", 0.75),
    ("Logit lost to a blurred tenth", "blurring", "logit_drop", 0.1),
    ("IoU with a random head's mask", "randomising", "iou", None),
    ("Rank correlation with that map", "randomising", "correlation", None),
]


def headlines(summary: Summary, *, intervals: bool) -> list[list[str]]:
    """Return rows of a name, a count, and a cell for each map, at the default threshold."""

    def means(view: str, metric: str, at: float | None) -> list[Mean | None]:
        found = (summary.find(view, metric, kind) for kind in summary.maps)
        return [
            next((e for e in own if e.at == at and e.threshold in (None, DEFAULT_THRESHOLD)), None)
            for own in found
        ]

    rows = []
    for name, view, metric, at in _HEADLINES:
        own, chances = means(view, metric, at), means(view, f"{metric}_chance", at)
        if first := own[0]:
            count = f"{first.count} on {first.slides} slides" if intervals else str(first.count)
            rows.append([name, count, *map(mean_text if intervals else bare_text, own)])
            if any(chances):
                rows.append(["  by chance", "", *map(bare_text, chances)])
    return rows


def report_evaluation(out: Path, summary: Summary, card: ModelCard) -> Path:
    names = {slide_folder(out, name): name for name in summary.slides}
    tiles = {
        names[at]: each
        for at, each in load_illustrations(names, TILE_FILE, TileIllustration, 4).items()
    }
    pairs = {
        names[at]: each
        for at, each in load_illustrations(names, PAIR_FILE, PairIllustration, 8).items()
    }
    pictures = {
        "maps": maps_figure(tiles, summary.maps, predicted=bool(summary.truth)),
        "thresholds": thresholds_figure(dict(list(tiles.items())[:2])),
        "pairs": pairs_figure(pairs),
    }
    plots, slides = _plots(summary), []
    if summary.whole_slides:
        table = read_slide_rows(out).assign(slide=summary.slides)
        pictures["outlines"], plots["areas"] = outlines_figure(out, table), areas_figure(table)
        slides = slide_cells(table)
    figures = {name: each and embedded(each, "jpeg") for name, each in pictures.items()}
    figures |= {name: each and embedded(each) for name, each in plots.items()}
    return write_page(
        out / REPORT_FILE,
        "evaluation.html",
        card=card,
        summary=summary,
        class_note=class_note(card.lesion, summary.lesion_class),
        words=whole_slide_words(summary, card.lesion),
        slides=slides,
        mean_text=mean_text,
        kinds=summary.maps,
        headlines=headlines(summary, intervals=True),
        tile_auc=mean_text(summary.tile_auc),
        figures=figures,
    )


def _plots(summary: Summary) -> dict[str, Figure | None]:
    both = ("intersection", "precision")
    scopes = {"agreement": "Tiles with the lesion", "agreement_all_tiles": "All tiles"}
    binned = {"agreement_by_score": "tile score", "agreement_by_area": "lesion's share of the tile"}
    paired = {
        "stability_by_overlap": "overlap, as a share of a tile",
        "stability_by_score_difference": "difference in score",
        "stability_by_masked_area": "masked share of the overlap",
    }
    layouts = {
        "by_threshold": [
            [Panel(view, m, "threshold", title=title) for m in both]
            for view, title in scopes.items()
        ],
        "by_tile": [
            [Panel(view, m, across, DEFAULT_THRESHOLD) for m in both]
            for view, across in binned.items()
        ],
        "stability": [
            [Panel(view, "iou", across, t, f"t = {t}") for view, across in paired.items()]
            for t in THRESHOLDS
        ],
        "blurring": [
            [Panel("blurring", m, "share blurred") for m in ("score_after", "logit_drop")]
        ],
    }
    return {name: panels_figure(summary, rows) for name, rows in layouts.items()}
