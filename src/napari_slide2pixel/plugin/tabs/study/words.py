"""What the Study tab says of a study, and of its chosen slide."""

from collections import Counter
from collections.abc import Sequence

from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.results.amounts import area_text
from napari_slide2pixel.results.calls import other_call_text
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.review.verdicts import ReviewedSlide
from napari_slide2pixel.statistics.controls import control_warnings

_MOST_WARNINGS = 3


def study_warnings(slides: Sequence[ReviewedSlide], *, may_see_calls: bool) -> list[str]:
    records = [slide.record for slide in slides]
    called = records if may_see_calls else []
    counts = {
        "not scored": sum(not slide.rank for slide in slides),
        "not refreshed": sum(bool(record.not_refreshed) for record in records),
        "not counted": sum(bool(record.uncounted) for record in records),
        "unlike the training slides": sum(record.is_unfamiliar for record in records),
        "to check by eye": sum(record.call == "check" for record in called),
        "disputed": sum(slide.is_disputed for slide in slides),
    }
    notes = [f"{n} of {len(slides)} slides: {what}." for what, n in counts.items() if n]
    others = Counter(
        each.lesion
        for record in called
        for each in record.other_lesions
        if each.call == "suspected"
    )
    notes += [f"The model also suspects {lesion} on {n} slides." for lesion, n in others.items()]
    return notes + control_warnings(called)[:_MOST_WARNINGS]


def facts_text(record: SlideRecord, *, hidden: bool) -> str:
    """Return a slide's animal, sex and organ. Its number would tell a blind reader its dose."""
    animal = f"animal {record.cell('animal')}" if record.cell("animal") and not hidden else ""
    return ", ".join(filter(None, (animal, record.cell("sex"), record.cell("organ"))))


def call_line(record: SlideRecord, state: SlideState | None) -> str:
    """Return the chosen slide's call, beside its controls, and the patch that has been gone to."""
    sentences = [f"Call: {record.call_text}."]
    if record.controls:
        sentences.append(f"Its controls: {record.controls}.")
    if state and state.result:
        others = state.result.others
        sentences += [f"Also: {other_call_text(o.card.lesion, o.call[0])}." for o in others]
    if state and state.result and (patches := state.result.patches):
        if patch := state.patch:
            place = f"{patches.index(patch) + 1} of {len(patches)}"
            sentences.append(f"Patch {place} is {patch.reason}: {area_text(patch.mm2)} mm².")
        else:
            sentences.append("Press U to go to what was not examined.")
    return " ".join(sentences)
