"""Putting a study's doses in order, as people write them."""

import re
from collections.abc import Collection
from functools import cache

from napari_slide2pixel.files.text import comparable, words

_WORDS = {
    **dict.fromkeys(("control", "controls", "ctrl", "vehicle", "placebo", "untreated"), 0),
    **dict.fromkeys(("vehicle control", "untreated control", "negative control"), 0),
    "low": 1,
    **dict.fromkeys(("middle", "mid", "medium", "intermediate"), 2),
    "high": 3,
}
_GRAMS = {"ng": 1e-9, "\u03bcg": 1e-6, "ug": 1e-6, "mcg": 1e-6, "mg": 1e-3, "g": 1.0}
_AMOUNT = re.compile(
    r"(?:[^\d(]*\(\s*)?(\d[\d., ]*(?:e[+-]?\d\d?)?|[.,]\d+)([^\d()]*)\)?(?:\s*\(\D*\))?"
)
_OFF_THE_SCALE = re.compile(r"positive|\bpos\b|(?<!\de)\+|reference|recovery|satellite")
_THOUSANDS = r"[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def dose_levels(doses: Collection[str]) -> dict[str, float] | None:
    """Return a number for each dose that orders it, or None where the order is unknown."""
    if any(_OFF_THE_SCALE.search(comparable(dose)) for dose in doses):
        return None
    given = (re.findall(r"\((.*)\)", comparable(dose)) for dose in doses if _word_level(dose) == 0)
    if len({each for own in given for each in own}) > 1:
        return None  # of Control (saline) and Control (CCl4), either may be a positive one
    return _by_amount(doses) or _by_word(doses)


@cache
def is_control(dose: str) -> bool:
    """Tell whether a dose is none at all, such as `Control`, `vehicle` or `0 mg/kg`."""
    return dose_levels([dose]) == {dose: 0}


def _word_level(dose: str) -> int | None:
    name = words(re.sub(r"\(.*\)", "", dose))
    return _WORDS.get(re.sub(r"\b(dose|group)\b", "", name).strip())


def _by_word(doses: Collection[str]) -> dict[str, float] | None:
    levels = {dose: float(level) for dose in doses if (level := _word_level(dose)) is not None}
    return levels if len(levels) == len(doses) else None


def _by_amount(doses: Collection[str]) -> dict[str, float] | None:
    levels = {dose: 0.0 for dose in doses if _word_level(dose) == 0}
    found = {dose: _AMOUNT.fullmatch(comparable(dose)) for dose in doses if dose not in levels}
    amounts = {dose: m.group(1).replace(" ", "") for dose, m in found.items() if m}
    units = set()
    for dose, match in found.items():
        if not match or (amount := _number(amounts[dose], amounts.values())) is None:
            return None
        mass, slash, per = match.group(2).replace(" ", "").partition("/")
        levels[dose] = float(f"{amount * _GRAMS.get(mass, 1):.9g}")
        if amount:
            units.add(("g" if mass in _GRAMS else mass) + slash + per)
    return levels if len(units) <= 1 else None


def _number(text: str, beside: Collection[str]) -> float | None:
    """Parse a dose's number, unless it is ambiguous, as 1.250 is.

    1,000 is a thousand unless the other doses have decimal commas.
    """
    for mark in ",.":
        grouped = _THOUSANDS.format(re.escape(mark))
        is_decimal = any(mark in other and not re.fullmatch(grouped, other) for other in beside)
        if re.fullmatch(grouped, text) and not is_decimal:
            return float(text.replace(mark, "")) if mark == "," else None
    is_number = re.fullmatch(r"\d*[.,]?\d+(e[+-]?\d+)?", text)
    return float(text.replace(",", ".")) if is_number else None
