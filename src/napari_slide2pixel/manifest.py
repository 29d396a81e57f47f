"""The manifest: which slides there are, and what is known of each."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_slide2pixel.annotations.read import read_regions
from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.formats import SLIDE_SUFFIXES, slides_under
from napari_slide2pixel.slides.pixel_size import parse_mpp
from napari_slide2pixel.slides.slide import Slide, open_slide
from napari_slide2pixel.storage import StrPath, unguarded
from napari_slide2pixel.tables import TABLE_SUFFIXES, folded, read_table, words

OPTIONAL_COLUMNS = ("label", "study", "dose", "annotations", "mpp", "animal", "sex", "timepoint")
_OTHER_NAMES = {
    "study": "study ?(id|no|nr|number|name)",
    "animal": "animal ?(id|no|nr|number)",
    "dose": "dose ?(level|[mu]?g kg.*|ppm)",
    "sex": "gender",
    "timepoint": "sacrifice ?(period|day|time)",
}
_LABELS = {
    **dict.fromkeys(("1", "1.0", "1,0", "1.00", "1,00", "yes", "true", "positive"), 1),
    **dict.fromkeys(("0", "0.0", "0,0", "0.00", "0,00", "no", "false", "negative"), 0),
}


@dataclass(frozen=True)
class Entry:
    path: Path
    where: str = ""
    """The row that lists the slide, for messages."""
    mpp: float | None = None
    annotations: Path | None = None
    study: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    """All cells but the slide's path, as text."""
    cropped: bool | None = None
    """Whether QuPath crops the slide to its scanned part; None where the manifest does not say."""
    manifest: Path | None = None
    """The absolute path of the manifest that lists the slide."""

    def open(self, mpp: float | None = None) -> Slide:
        """The row's pixel size goes before `mpp`, and that before the file's."""
        mpp = mpp if self.mpp is None else self.mpp
        return open_slide(self.path, mpp=mpp, cropped=self.cropped is not False)


def read_manifest(path: StrPath) -> list[Entry]:
    path = _absolute(path)
    spellings: dict[str, str] = {}
    entries: list[Entry] = []
    for number, cells in read_table(path, ["slide"], OPTIONAL_COLUMNS).items():
        where = f"row {number} of {path.name}"
        cells = {column: unguarded(cell) for column, cell in cells.items()}
        if not entries:
            aliases = _aliases(cells)
        cells |= {name: cells[column] for name, column in aliases.items()}
        if not (slide := cells.pop("slide")):
            raise Slide2PixelError(f"There is no slide in {where}. Name one, or delete the row.")
        annotations, study = cells.get("annotations"), cells.get("study", "")
        entries.append(
            Entry(
                _beside(path, slide),
                where,
                parse_mpp(folded(cells.get("mpp", "")), where),
                _beside(path, annotations) if annotations else None,
                # S01 and s01 are one study, or it would reach both training and test.
                spellings.setdefault(folded(study), " ".join(study.split())),
                cells,
                manifest=path,
            )
        )
    if not entries:
        raise Slide2PixelError(f"{path} lists no slides.")
    return entries


def collect_slides(sources: StrPath | Iterable[StrPath]) -> list[Entry]:
    """Return the slides that files, folders (searched in depth) and manifests name."""
    entries = []
    for source in map(_absolute, [sources] if isinstance(sources, str | os.PathLike) else sources):
        if source.is_dir():
            if not (found := [Entry(path) for path in slides_under(source)]):
                raise Slide2PixelError(f"{source} holds no slide ({', '.join(SLIDE_SUFFIXES)}).")
            entries += found
        elif source.suffix.lower() in TABLE_SUFFIXES:
            entries += read_manifest(source)
        else:
            entries.append(Entry(source))
    return entries


def missing_slides(entries: Sequence[Entry]) -> list[str]:
    return [
        f"{entry.path} does not exist" + (f" ({entry.where})." if entry.where else ".")
        for entry in entries
        if not os.path.exists(entry.path)  # noqa: PTH110, as Path.exists raises on odd names
    ]


def missing_annotations(entries: Sequence[Entry]) -> list[str]:
    return missing_slides([Entry(e.annotations, e.where) for e in entries if e.annotations])


def doubled_slides(entries: Sequence[Entry]) -> list[str]:
    mentions = defaultdict(list)
    for entry in entries:
        mentions[os.path.normcase(os.path.realpath(entry.path))].append(entry)
    return [
        f"{same[0].path} is listed {len(same)} times "
        f"({'; '.join(entry.where or 'given directly' for entry in same)})."
        for same in mentions.values()
        if len(same) > 1
    ]


def held_studies(entries: Sequence[Entry], hold_out: str | Collection[str]) -> set[str]:
    """Return the named studies as the manifest spells them."""
    names = [hold_out] if isinstance(hold_out, str) else hold_out
    studies = {folded(entry.study): entry.study for entry in entries if entry.study}
    if unknown := [name for name in names if folded(name) not in studies]:
        raise Slide2PixelError(
            f"There is no study {unknown[0]!r} to hold out. The manifest has: "
            f"{', '.join(studies.values()) or 'none'}."
        )
    return {studies[folded(name)] for name in names}


def annotated_classes(entries: Sequence[Entry]) -> list[str]:
    """Return the classes in all the annotation files, each in its first spelling."""
    names: dict[str, str] = {}
    for path in filter(None, (entry.annotations for entry in entries)):
        for name in Annotations(read_regions(path)[0]).classes:
            names.setdefault(folded(name), name)
    return sorted(names.values())


def healthy_slides(entries: Sequence[Entry], positive: str | None) -> set[Path]:
    """Return those labelled as free of the lesion, by `positive` or else by the usual words."""
    for meaning in (positive, None):
        with suppress(Slide2PixelError):
            labels = labels_of(entries, meaning)
            return {entry.path for entry, label in zip(entries, labels, strict=True) if label == 0}
    return set()


def labels_of(entries: Sequence[Entry], positive: str | None = None) -> list[int | None]:
    """Return 1 for a slide with the lesion, 0 for one without, and None for an empty label.

    `positive` names the lesion's label where the pair is not one of the usual ones.
    """
    if "label" not in entries[0].columns:
        raise Slide2PixelError("The manifest has no column named label, which training needs.")

    def meaning(text: str) -> int | str:
        return _LABELS.get(folded(text), folded(text))

    first_uses: dict[int | str, str] = {}
    for entry in entries:
        if text := entry.columns["label"]:
            first_uses.setdefault(meaning(text), f"{text!r} in {entry.where}")
    found = "; ".join(list(first_uses.values())[:6])
    if len(first_uses) > 2:
        raise Slide2PixelError(
            f"There are over two kinds of label: {found}. Leave an unknown label empty."
        )
    if positive is None and not first_uses.keys() <= {0, 1}:
        raise Slide2PixelError(
            f"The labels ({found}) are not 1/0, yes/no, true/false or positive/negative. Say with "
            "--positive, or in the Train widget, which one means the lesion."
        )
    lesion = 1 if positive is None else meaning(positive)
    if positive is not None and lesion not in first_uses:
        raise Slide2PixelError(f"No slide has the label {positive!r}. There are: {found}.")
    texts = (entry.columns["label"] for entry in entries)
    return [int(meaning(text) == lesion) if text else None for text in texts]


def _aliases(columns: Collection[str]) -> dict[str, str]:
    """Return the one column that stands for each absent one, as `Animal No.` does for `animal`."""
    alike = {
        name: [column for column in columns if re.fullmatch(pattern, words(column))]
        for name, pattern in _OTHER_NAMES.items()
    }
    return {name: own[0] for name, own in alike.items() if len(own) == 1 and name not in columns}


def _absolute(path: StrPath) -> Path:
    path = Path(path).absolute()
    return path.parent.resolve() / path.name if path.name != ".." else path.resolve()


def _beside(manifest: Path, cell: str) -> Path:
    return _absolute(manifest.parent / cell.replace("\\", "/").replace("\0", ""))
