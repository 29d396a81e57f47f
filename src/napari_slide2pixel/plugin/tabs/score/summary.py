"""A slide's result in words."""

from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.results.amounts import area_text, examined_text, score_text, share_text
from napari_slide2pixel.results.calls import (
    UNFAMILIAR,
    other_call_text,
    slide_call_text,
    unfamiliar_foci_text,
)


def headline(result: Result) -> str:
    """Return the score and the call. A lesion is only ever not found in what was examined."""
    scores = result.standing
    what = "PART of the slide, score" if scores.coverage.partial else "Slide score"
    call = slide_call_text(result.card.lesion, result.call[0], scores.coverage.share)
    text = f"{what} {score_text(scores.slide_score, scores.score_at_most)}: {call}"
    for other in result.others:  # whichever lesion is chosen, no other may go unseen
        text += f"\nAlso: {other_call_text(other.card.lesion, other.call[0])}"
    if result.dismissed and not result.has_cells:
        text += f"\n{result.scores.slide_score:.2f} with the dismissed tiles"
    return text


def warning_text(result: Result) -> str:
    """Return the reasons for the call `check`, and what is unlike the training slides."""
    scores = result.standing
    notes = [*result.call[1], UNFAMILIAR if scores.is_unfamiliar else ""]
    notes.append(unfamiliar_foci_text(len(scores.unfamiliar), are_tiles=not result.has_cells))
    return " ".join(filter(None, dict.fromkeys(notes)))


def lesion_text(result: Result) -> str:
    """Return how much a cell model has outlined, and what the reader has dismissed of it."""
    sentences, scores = [], result.standing
    if count := len(result.standing_foci):
        area, share = area_text(scores.lesion_mm2 or 0), share_text(scores.lesion_share or 0)
        sentences.append(f"{_foci(count)}, {area} mm²: {share} of the examined tissue.")
    if gone := len(result.foci) - count:
        own = result.scores.slide_score
        sentences.append(f"{_foci(gone)} dismissed. The model's own score is {own:.2f}.")
    if result.controls:
        sentences.append(f"Its controls: {result.controls}.")
    if (most := scores.score_at_most) is not None:
        sentences.append(f"This score is approximate. The exact one is at most {most:.2f}.")
    return "\n".join(sentences)


def coverage_text(result: Result) -> str:
    coverage, foci = result.scores.coverage, result.scores.foci
    area = f" ({area_text(foci.examined_mm2)} mm²)" if foci else ""
    if not coverage.unexamined.any():
        return f"All of the tissue was examined{area}."
    return (
        f"{examined_text(coverage.share)} of the tissue was examined{area}. The rest is greyed out."
    )


def _foci(count: int) -> str:
    return "1 focus" if count == 1 else f"{count} foci"
