"""What the readers found: incidence and severity by dose group, with their tests."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.review.opinions import GRADES, Verdict, counted_on
from napari_slide2pixel.review.verdicts import Review, ReviewedSlide
from napari_slide2pixel.statistics.dose_tests import DoseTest, incidence_tests, rank_tests
from napari_slide2pixel.statistics.trend import Cohort, cohorts_of, p_text

_FEWEST_EXAMINED = 2


@dataclass(frozen=True)
class Incidence:
    """One finding in one cohort."""

    cohort: Cohort
    finding: str
    worst: dict[str, list[Verdict | None]]
    """For each dose, the verdict on the worst slide of each animal, or on each slide."""
    readers: list[str]
    """Whose verdicts are counted."""

    @property
    def title(self) -> str:
        return f"{self.cohort.title}: {self.finding}"

    def counts(self, dose: str) -> Counter[str]:
        """Count a group by verdict, and its affected animals by grade too."""
        verdicts = self.worst[dose]
        counts = Counter[str](each.verdict if each else "not read" for each in verdicts)
        return counts + Counter(f"grade {v.grade}" for v in verdicts if v and v.verdict == "lesion")

    def table(self) -> pd.DataFrame:
        """Return the usual table: groups across; examined, affected and each grade down."""
        columns = {}
        grades = [*GRADES, *sorted(self._grades - {*GRADES})]
        for dose in self.worst:
            counts = self.counts(dose)
            columns[dose or "no dose"] = {
                "Examined": counts["lesion"] + counts["no lesion"],
                "Affected": counts["lesion"],
                **{grade or "ungraded": counts[f"grade {grade}"] for grade in grades},
                "Unsure": counts["unsure"],
                "Not read": counts["not read"],
            }
        return pd.DataFrame(columns)

    @cached_property
    def obstacle(self) -> str | None:
        """Why the incidence is not tested, or None."""
        if self.cohort.design_obstacle:
            return self.cohort.design_obstacle
        # A reader who starts at the top of the ranking has a sample that proves nothing.
        sizes = [(len(own), len(self.worst[dose])) for dose, own in self._examined.items()]
        if len(sizes) < 2 or any(read < max(_FEWEST_EXAMINED, all_ / 2) for read, all_ in sizes):
            return "too few verdicts. Two groups are needed, and half of each read, two at least"
        return None

    @cached_property
    def tests(self) -> dict[str, list[DoseTest]]:
        """The tests of `incidence`, and of `severity` if each affected animal has a grade."""
        if self.obstacle:
            return {}
        groups, control = self._examined.items(), self.cohort.control
        affected = {dose: [float(v.verdict == "lesion") for v in own] for dose, own in groups}
        tests = {"incidence": incidence_tests(affected, control)}
        if self._grades <= {*GRADES}:
            grades = {dose: [float(_grade_number(v)) for v in own] for dose, own in groups}
            tests["severity"] = rank_tests(grades, control)
        return tests

    def summary(self) -> str:
        """Return the tests in words."""
        if self.obstacle:
            return f"No test: {self.obstacle}."
        sentences = []
        for measure, (trend, *pairs) in self.tests.items():
            outcome = "rises with dose" if trend.p_value < 0.05 else "shows no rise with dose"
            against = "".join(
                f"; {each.test} against control, {p_text(each.p_value)}" for each in pairs
            )
            sentences.append(f"{measure.capitalize()} {outcome}: {p_text(trend.p_value)}{against}.")
        if "severity" not in self.tests:
            sentences.append("Severity is not tested until every affected one has a grade.")
        return " ".join(sentences)

    @property
    def _examined(self) -> dict[str, list[Verdict]]:
        return {
            dose: [each for each in verdicts if each and each.verdict != "unsure"]
            for dose, verdicts in self.worst.items()
            if dose
        }

    @property
    def _grades(self) -> set[str]:
        return {v.grade for own in self.worst.values() for v in own if v and v.verdict == "lesion"}


def findings_of(slides: Sequence[ReviewedSlide]) -> list[str]:
    """Return the terms that have been used, the model's lesion first."""
    terms: dict[str, str] = {}
    for slide in slides:
        for key, opinions in slide.opinions.items():
            terms.setdefault(key, opinions.finding)
    first, *rest = [*terms.values()] or [""]
    return [first, *sorted(rest, key=comparable)] if terms else []


def incidences(slides: Sequence[ReviewedSlide]) -> list[Incidence]:
    """Return each cohort's findings: the model's lesion, and any other that was named in it."""
    by_name, found = {slide.record.name: slide for slide in slides}, []
    for cohort in cohorts_of(slide.record for slide in slides):
        own = [by_name[record.name] for record in cohort.records]
        for finding in findings_of(own):
            counted = {each.record.name: counted_on(each.opinions, finding) for each in own}
            worst = {
                dose: [max((counted[r.name] for r in unit), key=_severity) for unit in units]
                for dose, units in cohort.groups.items()
            }
            readers = {signature(each) for each in counted.values() if each}
            found.append(Incidence(cohort, finding, worst, sorted(readers)))
    return found


def signature(verdict: Verdict) -> str:
    name = verdict.reader or "typed, with no name"
    return f"{name} (agreed)" if verdict.agreed else name


def cohort_cells(cohort: Cohort) -> dict[str, str]:
    """Return the columns that name a cohort in a table."""
    names = ("study", "experiment", "regimen", "sex", "timepoint", "organ")
    return {name: getattr(cohort, name) for name in names}


def incidence_table(review: Review) -> pd.DataFrame:
    """Count animals, or slides where none are named, in a row for each finding and dose group."""
    found = incidences(review.slides())
    given = {v.grade for each in found for own in each.worst.values() for v in own if v}
    grades = [f"grade {grade}" for grade in (*GRADES, *sorted(given - {*GRADES, ""}))]
    counted = ("lesion", "no lesion", "unsure", "not read", *grades)
    return pd.DataFrame(
        {
            **cohort_cells(each.cohort),
            "dose": dose,
            "finding": each.finding,
            "unit": each.cohort.unit,
            "total": len(verdicts),
            **{name: each.counts(dose)[name] for name in counted},
            "readers": "; ".join(each.readers),
        }
        for each in found
        for dose, verdicts in each.worst.items()
    )


def _grade_number(verdict: Verdict) -> int:
    return (
        GRADES.index(verdict.grade) + 1
        if verdict.verdict == "lesion" and verdict.grade in GRADES
        else 0
    )


def _severity(verdict: Verdict | None) -> tuple[int, int]:
    """Rank a verdict, so that an animal is lesion-free only if all its slides were read so."""
    if verdict is None:
        return 1, 0
    return {"no lesion": 0, "unsure": 2, "lesion": 3}[verdict.verdict], _grade_number(verdict)
