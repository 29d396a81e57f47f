"""A manifest from Open TG-GATEs' public tables of slides and of findings."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.tables import TableRows, read_table
from napari_slide2pixel.files.text import comparable, words
from napari_slide2pixel.slides.formats import slides_under

_ANIMAL = ("EXP_ID", "GROUP_ID", "INDIVIDUAL_ID")
_CARRIED = ("DOSE", "DOSE_UNIT", "SACRIFICE_PERIOD", "SINGLE_REPEAT_TYPE")
_ONE = ("label", "grade")
_GRADES = ("minimal", "slight", "moderate", "severe")
_NOT_READ = ("", "na", "dead")  # in place of a finding, so the lesion cannot be ruled out


@dataclass(frozen=True)
class TggatesManifest:
    """A manifest built from Open TG-GATEs, with what the user should know of its labels."""

    table: pd.DataFrame
    label_columns: list[str]
    related: list[str]
    """The findings that leave an animal unlabelled."""
    absent: int
    """Slides that the table lists but the folder lacks."""
    without_findings: int
    """Experiments with no finding in the organ at all, whose slides are all negative."""


def build_manifest(
    images: Path,
    findings: Path,
    organ: str,
    finding: str | Sequence[str],
    *,
    beside: Path,
    slides: Path | None = None,
    related: Collection[str] = (),
) -> TggatesManifest:
    """Label each slide of an organ by findings. Paths are relative to the folder `beside`.

    One finding's column is `label`. Of several, each has a column under its own name.
    """
    sought = [finding] if isinstance(finding, str) else list(finding)
    image_rows = _of_organ(images, organ, ["COMPOUND_NAME", "FILE_LOCATION"], _CARRIED)
    finding_rows = _of_organ(findings, organ, ["FINDING_TYPE"], ["GRADE_TYPE"])
    names = {words(row["FINDING_TYPE"]): row["FINDING_TYPE"] for row in finding_rows.values()}
    for name in (*sought, *related):
        if words(name) in _NOT_READ or words(name) not in names:
            known = [each for each in names.values() if _are_related(each, name)] or names.values()
            raise Slide2PixelError(
                f"{findings} has no finding named {name!r} in {organ}. It has: {_listed(known)}."
            )
    doubtful = {
        own: {*(name for name in names if _are_related(name, own)), *map(words, related)} - {own}
        for own in map(words, sought)
    }
    by_animal = defaultdict(list)
    for number, row in finding_rows.items():
        by_animal[_animal(row, number, findings)].append(row)

    on_disk = _files_by_name(slides) if slides else None
    manifest: dict[str, dict[str, str]] = {}
    absent = 0
    for number, row in image_rows.items():
        name = re.split(r"[/\\]", row["FILE_LOCATION"])[-1]
        paths = [beside / name] if on_disk is None else on_disk.get(name.casefold(), [])
        if not (name and paths):
            absent += 1
            continue
        if len(paths) > 1:
            raise Slide2PixelError(f"{paths[0]} and {paths[1]} could each be slide {name}.")
        animal = _animal(row, number, images)
        labels, grades = {}, {}
        for own, others in doubtful.items():
            column, grade = (names[own], f"{names[own]} grade") if doubtful.keys() - {own} else _ONE
            labels[column], grades[grade] = _label(by_animal[animal], own, others)
        entry = labels | _entry(row, animal, by_animal[animal], grades)
        if manifest.setdefault(_relative(paths[0], beside), entry)["animal"] != animal:
            raise Slide2PixelError(f"Row {number} of {images} gives {name} to a second animal.")
    if not manifest:
        raise Slide2PixelError(f"None of the {organ} slides of {images} is in {slides}.")
    table = pd.DataFrame([{"slide": path, **entry} for path, entry in manifest.items()])
    silent = set(table["experiment"])
    silent -= {_experiment(animal) for animal, found in by_animal.items() if found}
    unclear = sorted(names[name] for name in set[str]().union(*doubtful.values()))
    return TggatesManifest(table, list(labels), unclear, absent, len(silent))


def _label(found: list[dict[str, str]], finding: str, doubtful: set[str]) -> tuple[str, str]:
    """Return an animal's label for one finding, and its highest grade."""
    names = {words(row["FINDING_TYPE"]) for row in found}
    grades = [r.get("GRADE_TYPE", "") for r in found if words(r["FINDING_TYPE"]) == finding]
    order = {grade: place for place, grade in enumerate(_GRADES)}
    label = "1" if grades else "" if names & {*doubtful, *_NOT_READ} else "0"
    return label, max(grades, key=lambda grade: order.get(comparable(grade), -1), default="")


def _entry(
    image: dict[str, str], animal: str, found: list[dict[str, str]], grades: dict[str, str]
) -> dict[str, str]:
    dose = image.get("DOSE")
    return {
        "study": image["COMPOUND_NAME"],
        "dose": f"{dose} {image.get('DOSE_UNIT', '')}".strip() if dose else "",
        **grades,
        "animal": animal,
        "timepoint": image.get("SACRIFICE_PERIOD", ""),
        "experiment": _experiment(animal),
        "regimen": image.get("SINGLE_REPEAT_TYPE", ""),
        "findings": _listed(row["FINDING_TYPE"] for row in found),
    }


def _of_organ(path: Path, organ: str, required: list[str], optional: Collection[str]) -> TableRows:
    rows = read_table(path, [*_ANIMAL, "ORGAN", *required], optional)
    kept = {number: row for number, row in rows.items() if words(row["ORGAN"]) == words(organ)}
    if not kept:
        organs = _listed(row["ORGAN"] for row in rows.values())
        raise Slide2PixelError(f"{path} has no organ named {organ!r}. It has: {organs}.")
    return kept


def _animal(row: dict[str, str], number: int, path: Path) -> str:
    """Return a key for an animal that is the same in both tables, with or without leading zeros."""
    parts = []
    for column in _ANIMAL:
        if not (found := re.fullmatch(r"0*([0-9]+)([.,]0+)?", comparable(row[column]))):
            raise Slide2PixelError(
                f"{column} in row {number} of {path} is {row[column]!r}, not a whole number."
            )
        parts.append(found[1])
    return "{:0>4}-{:0>2}-{}".format(*parts)


def _experiment(animal: str) -> str:
    return animal.partition("-")[0]


def _are_related(first: str, second: str) -> bool:
    """Tell whether one name holds all the words of the other."""
    a, b = (set(words(name).split()) for name in (first, second))
    return bool(a and b) and (a <= b or b <= a)


def _files_by_name(folder: Path) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for path in slides_under(folder):
        files[path.name.casefold()].append(path)
    return files


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path.parent.resolve(), folder.resolve()), path.name).as_posix()
    except ValueError:  # on another Windows drive
        return str(path.absolute())


def _listed(names: Iterable[str]) -> str:
    return "; ".join(sorted(set(names) - {""}))
