"""Scores or lesion areas by dose group, and the test of whether they rise with the dose."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from napari_slide2pixel.files.text import comparable, words
from napari_slide2pixel.results.calls import CUT_OFF_LOGIT
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.statistics.dose_tests import DoseTest, rank_tests, trend_p
from napari_slide2pixel.statistics.doses import dose_levels, is_control

_SEXES = {"m": "male", "f": "female"}
_REGIMEN = re.compile(r"(single|repeat)(ed)?( dos(e|es|ing))?")
_TGGATES_ANIMAL = re.compile(r"(\d{4,})-\d{2,}-\d+")  # experiment, group, individual

Unit = list[SlideRecord]
"""An animal's slides, or one slide where animals are not named."""


@dataclass(frozen=True)
class Cohort:
    """The slides whose doses are compared.

    They are of one study, experiment, regimen, sex, time point and organ.
    """

    study: str
    sex: str
    timepoint: str
    records: list[SlideRecord]
    experiment: str = ""
    regimen: str = ""
    """`single` or `repeated` dosing, where the manifest says so."""
    organ: str = ""
    uncounted: int = 0
    """The slides left out as second copies of a scan, or as no longer in their manifest."""

    @property
    def title(self) -> str:
        experiment = f"experiment {self.experiment}" if self.experiment else ""
        regimen = f"{self.regimen} dosing" if self.regimen else ""
        parts = (self.study, experiment, regimen, self.sex, self.timepoint, self.organ)
        return ", ".join(filter(None, parts)) or "All slides"

    @cached_property
    def unit(self) -> str:
        return "animal" if any(record.cell("animal") for record in self.records) else "slide"

    @cached_property
    def groups(self) -> dict[str, list[Unit]]:
        """The animals, or else the slides, by dose: lowest first, if the order is known."""
        units: dict[float | str, dict[object, Unit]] = defaultdict(lambda: defaultdict(list))
        for record in self.records:
            dose, animal = record.cell("dose"), comparable(record.cell("animal"))
            level = self._levels.get(dose, "") if self._levels else comparable(dose)
            units[level][animal or (record.name,)].append(record)
        groups = {}
        for level in sorted(units, key=lambda level: (level == "", level)):
            members = list(units[level].values())
            spellings = {
                comparable(r.cell("dose")): r.cell("dose") for unit in members for r in unit
            }
            groups[" / ".join(sorted(spellings.values()))] = members
        return groups

    @cached_property
    def logits(self) -> dict[str, list[float]]:
        """For each dose, the highest slide of each unit that has a score."""
        return self._highest(lambda record: record.logit)

    @cached_property
    def shares(self) -> dict[str, list[float]] | None:
        """The same for the outlined share of the tissue. None unless a cell model gave them."""
        shares = self._highest(lambda record: record.lesion_share)
        return shares if any(shares.values()) else None

    @cached_property
    def design_obstacle(self) -> str | None:
        """Why nothing can be tested against the dose, or None."""
        animals = [
            comparable(unit[0].cell("animal"))
            for d, units in self.groups.items()
            if d
            for unit in units
        ]
        named = list(filter(None, animals))
        if not self.logits:
            return "no doses are given"
        if self._levels is None:
            return "the order of the doses is unknown"
        if len(set(named)) < len(named):
            return "an animal is listed under two doses"
        return None

    @property
    def obstacle(self) -> str | None:
        """Why the model's figures cannot be tested, or None if they can."""
        has_few = sum(map(bool, self.logits.values())) < 2
        return self.design_obstacle or ("fewer than two doses have scores" if has_few else None)

    @cached_property
    def p_value(self) -> float | None:
        """The p-value of the trend in the lesion's area, or in the scores where there is none."""
        return None if self.obstacle else trend_p(list(self._measured.values()))

    @cached_property
    def tests(self) -> list[DoseTest]:
        """That trend, and each dose against the controls."""
        return [] if self.obstacle else rank_tests(self._measured, self.control)

    @property
    def control(self) -> str | None:
        """The name of the control group, if there is one."""
        first = {dose: units[0][0].cell("dose") for dose, units in self.groups.items()}
        return next((dose for dose, written in first.items() if is_control(written)), None)

    @property
    def _measured(self) -> dict[str, list[float]]:
        """The areas, or the scores. Those below the cut-off tie, as their order is only noise."""
        floored = {d: [max(each, CUT_OFF_LOGIT) for each in own] for d, own in self.logits.items()}
        return self.shares or floored

    def summary(self) -> str:
        if self.p_value is None:
            text = f"No trend test: {self.obstacle}."
        else:
            rise, no_rise = "Scores rise with dose", "No rise with dose shown"
            if self.shares:
                rise, no_rise = (
                    "Lesion area rises with dose",
                    "No rise of lesion area with dose shown",
                )
            outcome = rise if self.p_value < 0.05 else no_rise
            count = sum(map(len, self.logits.values()))
            text = f"{outcome}: {p_text(self.p_value)}, one-sided, {count} {self.unit}s."
        if left := sum(r.logit is None or not r.cell("dose") for r in self.records):
            text += f" Left out, with no score or no dose: {_slides(left)}."
        if self.uncounted:
            text += f" Left out, as a copy or no longer listed: {_slides(self.uncounted)}."
        return text

    def _highest(self, figure: Callable[[SlideRecord], float | None]) -> dict[str, list[float]]:
        return {
            dose: [
                max(known)
                for unit in units
                if (known := [value for value in map(figure, unit) if value is not None])
            ]
            for dose, units in self.groups.items()
            if dose
        }

    @cached_property
    def _levels(self) -> dict[str, float] | None:
        return dose_levels({record.cell("dose") for record in self.records} - {""})


def p_text(p_value: float) -> str:
    """Return a p-value as text. Smaller ones than 0.001 are past the test's resolution."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def cohorts_of(records: Iterable[SlideRecord]) -> list[Cohort]:
    """Sort the slides that count into cohorts, within which doses can be compared."""
    found: dict[tuple[str, ...], list[SlideRecord]] = defaultdict(list)
    for record in records:
        study, timepoint = comparable(record.cell("study")), comparable(record.cell("timepoint"))
        experiment = re.sub(
            r"^0+(?=\d+$)", "", comparable(_experiment(record))
        )  # as Excel saves it
        organ, timepoint = comparable(record.cell("organ")), timepoint.replace(" ", "")
        key: tuple[str, ...] = (study, experiment, _regimen(record), _sex(record), timepoint, organ)
        found[key].append(record)
    cohorts = []
    for key in sorted(found):
        if counted := [record for record in found[key] if record.is_counted]:
            first = counted[0]
            cohorts.append(
                Cohort(
                    study=first.cell("study"),
                    sex=_sex(first),
                    timepoint=first.cell("timepoint"),
                    records=counted,
                    experiment=_experiment(first),
                    regimen=_regimen(first),
                    organ=first.cell("organ"),
                    uncounted=len(found[key]) - len(counted),
                )
            )
    return cohorts


def _sex(record: SlideRecord) -> str:
    sex = comparable(record.cell("sex"))
    return _SEXES.get(sex, sex)


def _experiment(record: SlideRecord) -> str:
    """Return the manifest's experiment. A TG-GATEs manifest also has it in the animal's number."""
    if "experiment" not in record.columns and "regimen" in record.columns:
        found = _TGGATES_ANIMAL.fullmatch(record.cell("animal"))
        if found and "findings" in record.columns:
            return found[1]
    return record.cell("experiment")


def _regimen(record: SlideRecord) -> str:
    """Return `single` or `repeated`. Other text, such as "10 mg daily", may differ by dose."""
    if found := _REGIMEN.fullmatch(words(record.cell("regimen"))):
        return "single" if found[1] == "single" else "repeated"
    return ""


def _slides(count: int) -> str:
    return "1 slide" if count == 1 else f"{count} slides"
