"""The manifest: which slides there are, and what is known of each."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import StrPath, unguarded
from napari_slide2pixel.files.tables import TABLE_SUFFIXES, read_table
from napari_slide2pixel.files.text import comparable, words
from napari_slide2pixel.slides.formats import SLIDE_SUFFIXES, is_zarr, slide_name, slides_under
from napari_slide2pixel.slides.pixel_size import parse_mpp
from napari_slide2pixel.slides.slide import Slide, open_slide
from napari_slide2pixel.slides.suffixes import known_suffix

OPTIONAL_COLUMNS = (
    *("label", "study", "dose", "annotations", "mpp"),
    *("animal", "sex", "timepoint", "cropped"),
)
_OTHER_NAMES = {
    "slide": (
        "(slide|image|wsi|scan) ?(file|path|file ?name|file ?path)|file ?(name|path)",
        "(slide|image|wsi|scan) ?(id|name)|image|wsi",
        "slide ?(no|nr|number)",
    ),
    "study": ("study ?(id|no|nr|number|name)",),
    "animal": ("animal ?(id|no|nr|number)", "(case|patient|subject) ?(id|no|nr|number)"),
    "dose": ("dose ?(level|[mu\N{GREEK SMALL LETTER MU}]?g kg.*|ppm)",),
    "sex": ("gender",),
    "organ": ("organ",),
    "timepoint": ("sacrifice ?(period|day|time)",),
    "experiment": ("experiment|exp(eriment)? ?(id|no|nr|number)",),
    "regimen": ("regimen|single repeat type",),
    "cropped": ("(qupath ?|is ?)?cropped( (in|by) qupath|( this)? slide)?",),
}

NOT_AVAILABLE = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n")
# As a label or a dose, "none" and "-" can mean no lesion or no compound.
_NOTHING = (*NOT_AVAILABLE, "none", "-", "\N{EN DASH}", "\N{EM DASH}", ".", "?")
_EMPTY_WORDS = {
    **dict.fromkeys(
        ("label", "dose", "animal", "sex", "timepoint", "experiment", "organ"), NOT_AVAILABLE
    ),
    **dict.fromkeys(("annotations", "cropped"), _NOTHING),
}
_YES_OR_NO = {
    **dict.fromkeys(("yes", "y", "true", "t", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0", "0.0", "0,0"), False),
}
_TOTAL = re.compile(r"((grand |sub-?)?totals?( slides)?|sum|summe|gesamt|合計) ?([:=(].*)?")
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")

_MICRONS_IN = {
    "nm|nanomet(?:er|re)s?": 1e-3,
    "[u\N{GREEK SMALL LETTER MU}]m|microns?|micromet(?:er|re)s?": 1.0,
    "mm|millimet(?:er|re)s?": 1e3,
}
_UNIT, _PIXEL = f"(?P<unit>{'|'.join(_MICRONS_IN)})", "(?:px|pix|pixels?)"
_MPP_CELL = re.compile(rf"(?P<number>[\d.,e+-]+) ?(?:{_UNIT}(?: ?(?:/|per) ?{_PIXEL})?|mpp)?")
_MPP_HEADING = re.compile(  # on a heading's letters, with no spaces
    "(?:scan|scanner|slide|level0|openslide|aperio)?"
    rf"(?:(?P<name>mpp|{_PIXEL}(?:size|width|spacing))|(?P<vague>resolution))?x?"
    rf"(?:(?:in)?{_UNIT}(?P<per_pixel>(?:per)?{_PIXEL})?x?)?"
)


@dataclass(frozen=True)
class SlideEntry:
    """One slide that a user has listed: its path, and what the manifest says of it."""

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
        """Open the slide, with the row's pixel size, or else `mpp`, or else the file's."""
        if _is_of_windows_only(str(self.path)):
            raise Slide2PixelError(
                f"{self.path} does not exist: it is a Windows path. Write the slide's path on this "
                "computer, or relative to the manifest."
            )
        mpp = mpp if self.mpp is None else self.mpp
        return open_slide(self.path, mpp=mpp, cropped=self.cropped is not False)


def read_manifest(path: StrPath) -> list[SlideEntry]:
    """Return an entry for each slide that a manifest lists, in its order."""
    path = _absolute(path)
    rows = read_table(path, ["slide"], OPTIONAL_COLUMNS, other_names=_OTHER_NAMES)
    mpp_units = _mpp_columns(next(iter(rows.values()), {}))
    finder = _SlideFinder(path)
    spellings: dict[str, str] = {}
    entries: list[SlideEntry] = []
    for number, cells in rows.items():
        where = f"row {number} of {path.name}"
        _clean(cells)
        slide = finder.find(cells["slide"], where) if cells["slide"] else None
        if _is_total(cells) and not (slide and os.path.exists(slide)):  # noqa: PTH110
            continue
        if slide is None:
            raise Slide2PixelError(f"There is no slide in {where}. Name one, or delete the row.")
        del cells["slide"]
        mpp = _mpp(cells, mpp_units, where)
        if mpp_units:  # results keep the cells, and read the pixel size from this one
            cells["mpp"] = "" if mpp is None else f"{mpp:.15g}"
        annotations, study = cells.get("annotations"), cells.get("study", "")
        entries.append(
            SlideEntry(
                slide,
                where,
                mpp,
                _beside(path, annotations) if annotations else None,
                # S01 and s01 are one study, or it would reach both training and test.
                spellings.setdefault(comparable(study), " ".join(study.split())),
                cells,
                cropped=_cropped(cells.get("cropped", ""), where),
                manifest=path,
            )
        )
    if not entries:
        raise Slide2PixelError(f"{path} lists no slides.")
    return entries


def collect_slides(sources: StrPath | Iterable[StrPath]) -> list[SlideEntry]:
    """Return the slides that files, folders (searched in depth) and manifests name."""
    entries = []
    for source in map(_absolute, [sources] if isinstance(sources, str | os.PathLike) else sources):
        if source.is_dir():
            if not (found := [SlideEntry(path) for path in slides_under(source)]):
                raise Slide2PixelError(f"{source} holds no slide ({', '.join(SLIDE_SUFFIXES)}).")
            entries += found
        elif source.suffix.lower() in TABLE_SUFFIXES:
            entries += read_manifest(source)
        else:
            entries.append(SlideEntry(source))
    return entries


def missing_slides(entries: Sequence[SlideEntry]) -> list[str]:
    return [
        f"{entry.path} does not exist" + (f" ({entry.where})." if entry.where else ".")
        for entry in entries
        if not os.path.exists(entry.path)  # noqa: PTH110, as Path.exists raises on odd names
    ]


def missing_annotations(entries: Sequence[SlideEntry]) -> list[str]:
    return missing_slides([SlideEntry(e.annotations, e.where) for e in entries if e.annotations])


def doubled_slides(entries: Sequence[SlideEntry]) -> list[str]:
    mentions = defaultdict(list)
    for entry in entries:
        mentions[os.path.normcase(os.path.realpath(entry.path))].append(entry)
    return [
        f"{same[0].path} is listed {len(same)} times "
        f"({'; '.join(entry.where or 'given directly' for entry in same)})."
        for same in mentions.values()
        if len(same) > 1
    ]


def held_studies(entries: Sequence[SlideEntry], hold_out: str | Collection[str]) -> set[str]:
    """Return the named studies as the manifest spells them."""
    names = [hold_out] if isinstance(hold_out, str) else hold_out
    studies = {comparable(entry.study): entry.study for entry in entries if entry.study}
    if unknown := [name for name in names if comparable(name) not in studies]:
        raise Slide2PixelError(
            f"There is no study {unknown[0]!r} to hold out. The manifest has: "
            f"{', '.join(studies.values()) or 'none'}."
        )
    return {studies[comparable(name)] for name in names}


def _clean(cells: dict[str, str]) -> None:
    """Take off the quotes that guard against formulas, and empty the cells that say NA."""
    for column, cell in cells.items():
        is_empty = column in _EMPTY_WORDS and comparable(cell) in _EMPTY_WORDS[column]
        cells[column] = "" if is_empty else unguarded(cell)


def _is_total(cells: dict[str, str]) -> bool:
    """Tell a row that sums others: it says Total in place of the slide, or before a count."""
    slide = cells["slide"]
    heading = next(filter(None, cells.values()), "") if not slide or slide.isdecimal() else slide
    return bool(_TOTAL.fullmatch(comparable(heading)))


def _cropped(text: str, where: str) -> bool | None:
    if text and comparable(text) not in _YES_OR_NO:
        raise Slide2PixelError(
            f"{text!r} in {where} does not say whether QuPath cropped the slide. Write yes or no "
            "under cropped, or leave it empty."
        )
    return _YES_OR_NO.get(comparable(text))


def _mpp_columns(headings: Collection[str]) -> dict[str, str]:
    """Return the columns that give the pixel size, each with the unit that its heading names."""
    units = {}
    for heading in ["mpp"] if "mpp" in headings else headings:
        found = _MPP_HEADING.fullmatch(words(heading).replace(" ", ""))
        # "Resolution" or "µm" alone could be anything.
        if found and (found["name"] or found["per_pixel"] or (found["vague"] and found["unit"])):
            units[heading] = found["unit"] or "um"
    return units


def _mpp(cells: dict[str, str], units: dict[str, str], where: str) -> float | None:
    """Return a row's pixel size in µm. A unit in the cell goes before the heading's."""
    sizes = {}
    for column, unit in units.items():
        text = comparable(cells[column])
        if not text or text in _NOTHING:
            continue
        found = _MPP_CELL.fullmatch(text)
        number = parse_mpp(found["number"] if found else cells[column], where)
        named = (found and found["unit"]) or unit
        factor = next(by for names, by in _MICRONS_IN.items() if re.fullmatch(names, named))
        sizes[column] = number and float(f"{number * factor:.15g}")
    if len(set(sizes.values())) > 1:
        raise Slide2PixelError(
            f"The columns {' and '.join(map(repr, sizes))} give different pixel sizes in {where}. "
            "Keep one."
        )
    return next(iter(sizes.values()), None)


class _SlideFinder:
    """Finds the files that a manifest names, with or without their extension."""

    def __init__(self, manifest: Path) -> None:
        self._manifest = manifest
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def find(self, cell: str, where: str) -> Path:
        """Return the slide's path, or the path as it stands if no slide fits."""
        path = _beside(self._manifest, cell)
        if "\N{NO-BREAK SPACE}" in cell and not os.path.exists(path):  # noqa: PTH110
            return self.find(cell.replace("\N{NO-BREAK SPACE}", " "), where)  # pasted from a page
        if known_suffix(path) or not path.is_absolute():
            return path
        fitting = self._slides_in(path.parent).get(comparable(path.name), [])
        # A folder of the same name is not the slide: MRXS keeps its data in one.
        if not fitting or path.is_file() or is_zarr(path):
            return path
        fitting = [each for each in fitting if slide_name(each) == path.name] or fitting
        if len(fitting) > 1:
            raise Slide2PixelError(
                f"{cell!r} in {where} could be {' or '.join(each.name for each in fitting)}. "
                "Write the name with its extension."
            )
        return fitting[0]

    def _slides_in(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._folders:
            slides = self._folders[folder] = defaultdict(list)
            with suppress(OSError):  # its slides are reported as missing
                for path in sorted(folder.iterdir()):
                    if known_suffix(path):
                        for name in {comparable(slide_name(path)), comparable(path.stem)}:
                            slides[name].append(path)
        return self._folders[folder]


def _absolute(path: StrPath) -> Path:
    path = Path(path).absolute()
    return path.parent.resolve() / path.name if path.name != ".." else path.resolve()


def _is_of_windows_only(path: str) -> bool:
    """Tell a path on a drive or a network share that leads nowhere on this system."""
    return os.name != "nt" and bool(_WINDOWS_PATH.match(path))


def _beside(manifest: Path, cell: str) -> Path:
    cell = cell.replace("\0", "")
    if _is_of_windows_only(cell):
        return Path(cell)  # so that messages show it as it was typed
    return _absolute(manifest.parent / cell.replace("\\", "/"))
