"""Each slide beside the control slides of its own cohort."""

from collections.abc import Iterable, Sequence

from napari_slide2pixel.results.calls import Controls, are_suspected
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.statistics.doses import is_control
from napari_slide2pixel.statistics.trend import Cohort, cohorts_of

FEWEST_CONTROLS = 3


def controls_of(cohort: Cohort) -> list[SlideRecord]:
    return [record for record in cohort.records if is_control(record.cell("dose"))]


def beside_controls(records: Iterable[SlideRecord]) -> list[SlideRecord]:
    """Return the records, each with its controls' range where its cohort has enough of them."""
    by_name = {record.name: record for record in records}
    for cohort in cohorts_of(list(by_name.values())):
        controls = {each.name: each for each in controls_of(cohort) if each.logit is not None}
        if len(controls) < FEWEST_CONTROLS:
            continue
        logits, areas = (
            sorted(
                value for each in controls.values() if (value := getattr(each, name)) is not None
            )
            for name in ("logit", "lesion_mm2")
        )
        mostly_suspected = bool(are_suspected(logits).mean() > 0.5)
        for record in (each for each in cohort.records if each.logit is not None):
            is_own = record.name in controls
            by_name[record.name] = record.beside(
                Controls(
                    len(controls) - is_own,
                    _range(logits, record.logit if is_own else None),
                    _range(areas, record.lesion_mm2 if is_own else None)
                    if len(areas) == len(logits)
                    else None,
                    mostly_suspected,
                )
            )
    return list(by_name.values())


def _range(ordered: Sequence[float], left_out: float | None) -> tuple[float, float]:
    return ordered[ordered[0] == left_out], ordered[-1 - (ordered[-1] == left_out)]


def control_warnings(records: Iterable[SlideRecord]) -> list[str]:
    """Return a sentence for each cohort in which most controls are suspected."""
    warnings = []
    for cohort in cohorts_of(
        each for each in records if each.controls and each.controls.mostly_suspected
    ):
        suspected = are_suspected([each.logit or 0 for each in controls_of(cohort)])
        warnings.append(
            f"{cohort.title}: {suspected.sum()} of {len(suspected)} controls are suspected too, so "
            "the model may not suit these slides. Those that score no higher are called check."
        )
    return warnings
