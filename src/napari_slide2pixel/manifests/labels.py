"""A manifest's labels: which slides have a lesion."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.text import comparable, words
from napari_slide2pixel.manifests.manifest import NOT_AVAILABLE, OPTIONAL_COLUMNS, SlideEntry

_LABELS = {"yes": 1, "true": 1, "positive": 1, "no": 0, "false": 0, "negative": 0}
_GRADE = re.compile(r"(?:grade ?)?0?([0-5])(?:[.,]0+)?")


def label_column(entries: Sequence[SlideEntry], lesion: str, *, is_alone: bool = True) -> str:
    """Return the column named like a lesion. Where there is only one lesion, `label` serves too."""
    named = [column for column in entries[0].columns if words(column) == words(lesion)]
    if named[1:]:
        raise Slide2PixelError(f"The columns {' and '.join(map(repr, named))} both name {lesion}.")
    # With a column `lesion` and no lesion named, that column is likelier to be free text.
    if named and not (words(lesion) == "lesion" and "label" in entries[0].columns):
        return named[0]
    if not is_alone:
        raise Slide2PixelError(
            f"The manifest has no column named {lesion}, and each lesion needs its own. It has: "
            f"{', '.join(entries[0].columns)}."
        )
    return "label"


def columns_of_labels(entries: Sequence[SlideEntry]) -> list[str]:
    """Return the columns beside `label` that hold the usual labels, of both classes."""
    found = []
    for column in entries[0].columns.keys() - {*OPTIONAL_COLUMNS}:
        with suppress(Slide2PixelError):
            if {0, 1} <= {*labels_of(entries, None, column)}:
                found.append(column)
    return [column for column in entries[0].columns if column in found]


def healthy_slides(
    entries: Sequence[SlideEntry], positive: str | None, column: str = "label"
) -> set[Path]:
    """Return those labelled as free of the lesion, by `positive` or else by the usual words."""
    for meaning in (positive, None):
        with suppress(Slide2PixelError):
            labels = labels_of(entries, meaning, column)
            return {entry.path for entry, label in zip(entries, labels, strict=True) if label == 0}
    return set()


def labels_of(
    entries: Sequence[SlideEntry], positive: str | None = None, column: str = "label"
) -> list[int | None]:
    """Return 1 for a slide with the lesion, 0 for one without, and None for an empty label.

    Labels are 1/0, yes/no and the like, or grades from 0 (no lesion) to 5. For any other pair,
    `positive` names the one that means the lesion.
    """
    if column not in entries[0].columns:
        raise Slide2PixelError(f"The manifest has no column named {column}, which training needs.")
    texts = [label_text(entry, column) for entry in entries]
    first_uses: dict[int | str, str] = {}
    for entry, text in zip(entries, texts, strict=True):
        if text:
            first_uses.setdefault(_meaning(text), f"{text!r} in {entry.where}")
    found = "; ".join(list(first_uses.values())[:7])
    if column != "label":
        found += f", under {column}"
    are_grades = all(_GRADE.fullmatch(comparable(text)) for text in texts if text)
    if len(first_uses) > 2 and not are_grades:
        raise Slide2PixelError(
            f"There are over two kinds of label: {found}. Use two, or whole grades from 0 to 5, "
            "and leave an unknown label empty."
        )
    if positive is not None:
        if len(first_uses) > 2:
            raise Slide2PixelError(
                f"The labels ({found}) are grades, and every grade above 0 means the lesion. Do "
                "not name the lesion's label.",
                "positive",
            )
        if _meaning(positive) not in first_uses:
            raise Slide2PixelError(f"No slide has the label {positive!r}. There are: {found}.")
        return [int(_meaning(text) == _meaning(positive)) if text else None for text in texts]
    remedy = "Say which one means the lesion."
    if first_uses.keys() == {1, 2}:
        raise Slide2PixelError(
            f"The labels ({found}) could be two grades, or codes for with and without. {remedy}",
            "positive",
        )
    if not (are_grades or first_uses.keys() <= {0, 1}):
        raise Slide2PixelError(
            f"The labels ({found}) are not 1/0, yes/no, true/false, positive/negative or grades "
            f"from 0 to 5. {remedy}",
            "positive",
        )
    return [int(_meaning(text) != 0) if text else None for text in texts]


def label_text(entry: SlideEntry, column: str) -> str:
    """Return a slide's label as it is written, or "" if it is unknown."""
    text = entry.columns.get(column, "")
    return "" if comparable(text) in NOT_AVAILABLE else text


def _meaning(label: str) -> int | str:
    """Return a label's grade, 1 or 0 for yes or no, and else its text as it is compared."""
    text = comparable(label)
    grade = _GRADE.fullmatch(text)
    return int(grade[1]) if grade else _LABELS.get(text, text)
