"""A slide's result in words."""

from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.results.amounts import area_text, share_text
from napari_slide2pixel.results.calls import is_suspected
from napari_slide2pixel.tissue.plan import Coverage


def headline(result: Result) -> str:
    """Return the score and the call. A lesion is only ever not found in what was examined."""
    scores = result.standing if result.has_cells else result.scores
    what = "PART of the slide, score" if scores.coverage.partial else "Slide score"
    text = f"{what} {scores.slide_score:.2f}: {result.card.call(scores.slide_score)}"
    if not is_suspected(scores.slide_score):
        text += f" in {examined_share(scores.coverage)} of the tissue"
    if result.dismissed and not result.has_cells:
        text += f"\n{result.standing.slide_score:.2f} without the dismissed tiles"
    return text


def lesion_text(result: Result) -> str:
    """Return how much a cell model has outlined, and what the reader has dismissed of it."""
    sentences, scores = [], result.standing
    if count := len(result.standing_foci):
        area, share = area_text(scores.lesion_mm2 or 0), share_text(scores.lesion_share or 0)
        sentences.append(f"{_foci(count)}, {area} mm²: {share} of the examined tissue.")
    if gone := len(result.foci) - count:
        own = result.scores.slide_score
        sentences.append(f"{_foci(gone)} dismissed. The model's own score is {own:.2f}.")
    return "\n".join(sentences)


def coverage_text(result: Result) -> str:
    coverage, foci = result.scores.coverage, result.scores.foci
    area = f" ({area_text(foci.examined_mm2)} mm²)" if foci else ""
    if not coverage.unexamined.any():
        return f"All of the tissue was examined{area}."
    return f"{examined_share(coverage)} of the tissue was examined{area}. The rest is greyed out."


def examined_share(coverage: Coverage) -> str:
    """Return a percentage that is 100% only if nothing was left out."""
    return f"{min(coverage.share, 0.99):.0%}" if coverage.unexamined.any() else "100%"


def _foci(count: int) -> str:
    return "1 focus" if count == 1 else f"{count} foci"
