"""A study's reading as tables: the tests, the animals, the readers and their disagreements."""

from collections.abc import Sequence

import pandas as pd

from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.review.incidence import cohort_cells, incidences, signature
from napari_slide2pixel.review.verdicts import Review, ReviewedSlide
from napari_slide2pixel.statistics.trend import cohorts_of

TESTS_NOTE = (
    "All tests are one-sided, for a rise, and none is corrected for the number of tests. "
    "Incidence: the exact Cochran-Armitage test for the trend, and Fisher's exact test against "
    "control. Severity, area and score: the Jonckheere-Terpstra and Mann-Whitney rank tests."
)
COUNTING_NOTE = "A slide's first reader counts, unless another verdict was marked as agreed."
_TEST_COLUMNS = ["study", "finding", "measure", "test", "p_value", "method"]
_COHORT_COLUMNS = ["experiment", "regimen", "sex", "timepoint", "organ"]


def statistics_table(review: Review) -> pd.DataFrame:
    """Return a row for each test: of the readers' findings first, and then of the model's."""
    found = incidences(review.slides())
    rows: list[dict[str, object]] = [
        {**cohort_cells(each.cohort), "finding": each.finding, "measure": measure}
        | {**test._asdict(), "source": "; ".join(each.readers)}
        for each in found
        for measure, tests in each.tests.items()
        for test in tests
    ]
    rows += [
        {**cohort_cells(cohort), "finding": lesion, "measure": "area" if cohort.shares else "score"}
        | {**test._asdict(), "source": "the model"}
        for lesion in review.results.run.lesions
        for cohort in cohorts_of(slide.record for slide in review.for_lesion(lesion).slides())
        for test in cohort.tests
    ]
    table = pd.DataFrame(rows, columns=[*_TEST_COLUMNS, *_COHORT_COLUMNS, "source"])
    return table.assign(sides="one", corrected="no")


def animal_table(slides: Sequence[ReviewedSlide]) -> pd.DataFrame:
    """Return each slide's verdict on the model's lesions, and its other findings, by animal."""
    by_name, rows = {slide.record.name: slide for slide in slides}, []
    for cohort in cohorts_of(slide.record for slide in slides):
        units = (
            unit
            for own in cohort.groups.values()
            for unit in sorted(own, key=lambda u: (u[0].cell("animal"), u[0].name))
        )
        for record in (record for unit in units for record in unit):
            slide = by_name[record.name]
            for opinions in slide.opinions.values():
                verdict = opinions.counted
                if not (opinions.is_sought or (verdict and verdict.verdict != "no lesion")):
                    continue
                row = {"Cohort": cohort.title, "Dose": record.cell("dose")}
                row |= {"Animal": record.cell("animal"), "Slide": record.name}
                row |= {"Finding": opinions.finding, "Verdict": "not read"}
                if verdict:
                    old = ", on an earlier scan" if opinions.is_outdated(verdict) else ""
                    row |= {"Verdict": verdict.verdict + old, "Grade": verdict.grade}
                    row |= {"Reader": signature(verdict), "Date": verdict.time[:10]}
                    row["Blind"] = "yes" if verdict.blind else "no"
                rows.append(row)
    return pd.DataFrame(rows).fillna("")


def reader_table(slides: Sequence[ReviewedSlide]) -> pd.DataFrame:
    """Return who has read how many slides, on which days, and how many of them blind."""
    rows = [
        (
            comparable(verdict.reader),
            verdict.reader or "typed",
            slide.record.name,
            verdict.time[:10],
            verdict.blind and place == 0,
        )
        for slide in slides
        for place, opinions in enumerate(slide.opinions.values())
        for verdict in opinions.by_reader.values()
    ]
    by_reader = pd.DataFrame(rows, columns=["key", "name", "slide", "day", "blind"]).groupby("key")
    figures = {
        "Reader": ("name", "first"),
        "Slides read": ("slide", "nunique"),
        "Of them blind": ("blind", "sum"),
        "From": ("day", "min"),
        "To": ("day", "max"),
    }
    return by_reader.agg(**figures).reset_index(drop=True)


def disagreement_table(slides: Sequence[ReviewedSlide]) -> pd.DataFrame:
    """Return the findings on which readers differ, settled or not."""
    rows = [
        (slide.record.name, own.finding, str(own), "open" if own.is_disputed else "agreed")
        for slide in sorted(slides, key=lambda slide: slide.record.name)
        for own in slide.opinions.values()
        if own.is_disputed or (own.agreed and len({*map(str, own.by_reader.values())}) > 1)
    ]
    return pd.DataFrame(rows, columns=["Slide", "Finding", "Verdicts", "State"])
