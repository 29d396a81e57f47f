"""An evaluation's figures as text, for the terminal and the report."""

from napari_slide2pixel.evaluating.summary import Mean, Summary, WholeSlides
from napari_slide2pixel.reports.page import figure_text


def whole_slide_words(summary: Summary, lesion: str) -> list[str]:
    """Return a cell model's figures for whole slides in plain words. A tile model has none."""
    if not (whole := summary.whole_slides):
        return []
    words = [*_calls(whole, lesion), *_outlines(whole)]
    if unknown := len(summary.slides) - whole.compared:
        words.append(
            f"Left out of the figures on outlines: {_slides(unknown)} with no annotation of "
            f"{lesion} and no label of 0."
        )
    if summary.truth:
        words.append("These figures are against the annotations and labels, not the segmenter.")
    return words


def mean_text(mean: Mean | None) -> str:
    if mean is None or mean.low is None:
        return bare_text(mean)
    return f"{mean.mean:.2f} ({mean.low:.2f} to {mean.high:.2f})"


def bare_text(mean: Mean | None) -> str:
    return figure_text(mean.mean if mean else None)


def _calls(whole: WholeSlides, lesion: str) -> list[str]:
    shares = [
        (f"suspected {lesion} on", "with it", "sensitivity", whole.sensitivity),
        ("raised no suspicion on", f"without {lesion}", "specificity", whole.specificity),
    ]
    words = [
        f"The model {call} {round(share.mean * share.count)} of {_slides(share.count)} {truth}: "
        f"a {name} of {mean_text(share)}."
        for call, truth, name, share in shares
        if share.mean is not None
    ]
    if whole.auc.mean is not None:
        words.append(
            f"The slides' ROC AUC is {mean_text(whole.auc)}: how often a slide with {lesion} "
            "scores above one without."
        )
    return words


def _outlines(whole: WholeSlides) -> list[str]:
    if not whole.compared:
        return []
    words = [
        f"Outlines were compared on {_slides(whole.compared)}, taken together. "
        "Healthy ones count too.",
        *whole.total.sentences(),
    ]
    if whole.area_ratio.mean is not None:
        words.append(f"The outlined area is {mean_text(whole.area_ratio)} times the annotated.")
    if whole.area_correlation is not None:
        words.append(
            f"From slide to slide, the two areas correlate at {whole.area_correlation:.2f}."
        )
    return words


def _slides(count: int) -> str:
    return "1 slide" if count == 1 else f"{count} slides"
