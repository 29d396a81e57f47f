"""The outlines that readers draw or edit, kept by the slide's content and the reader's name.

Each is `outlines/<content hash>/<reader>/<id>.geojson`, in level-0 pixels of the whole scan. A
`.json` file beside it says whose it is.
"""

import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.annotations.read import read_regions
from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.storage import digest, read_record, write_record
from napari_slide2pixel.review.sightings import reader_key


class Label(BaseModel, frozen=True):
    """The reader that a saved set of outlines belongs to, and the set's name."""

    reader: str = ""
    name: str = "outlines"
    origin: str = ""
    """The name of the annotation file that it is an edited copy of, if any."""
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12], pattern=r"^\w+$")


@dataclass(frozen=True)
class Drawing:
    """One saved layer of outlines."""

    path: Path
    label: Label

    def is_by(self, reader: str) -> bool:
        return self.path.parent.name == reader_key(reader)

    def regions(self) -> list[Region]:
        """Return the outlines, in level-0 pixels of the whole scan."""
        return read_regions(self.path)[0]


class Drawings:
    """The outlines under `root`: a results folder, or the user's data folder."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "outlines"

    def save(self, slide: str, label: Label, regions: Iterable[Region]) -> Drawing:
        """Save outlines for the slide with this hash, over that reader's of the same id."""
        path = self._folder / slide / reader_key(label.reader) / f"{label.id}.geojson"
        write_record(path.with_suffix(".json"), label)
        write_geojson(path, regions)
        return Drawing(path, label)

    def of(self, slide: str) -> list[Drawing]:
        """Return all readers' outlines on the slide with this hash."""
        return [_drawing(path) for path in sorted((self._folder / slide).glob("*/[!.]*.geojson"))]

    def claim(self, reader: str) -> None:
        """Put a name to all that this computer's user drew before typing one."""
        if reader_key(reader) != reader_key(""):
            for path in list(self._folder.glob(f"*/{reader_key('')}/[!.]*.geojson")):
                label = _drawing(path).label.model_copy(update={"reader": reader})
                _move(path, path.parents[1] / reader_key(reader), label)

    def take_in(self, other: "Drawings", slide: str, reader: str) -> None:
        """Copy here the outlines that a reader drew on a slide elsewhere, if they are new."""
        known = {each.label.id for each in self.of(slide)}
        for each in other.of(slide):
            if each.is_by(reader) and each.label.id not in known:
                self.save(slide, each.label, each.regions())

    def rekey(self, provisional: str, slide: str) -> None:
        """Move what was saved before a slide's hash was known to that hash."""
        for each in self.of(provisional):
            _move(each.path, self._folder / slide / each.path.parent.name, each.label)


def provisional_key(slide: Path) -> str:
    """Return a stand-in for a slide's hash that takes no reading, and outlasts a renaming."""
    status = slide.stat()
    return f"unhashed-{digest(status.st_ino, status.st_size, status.st_mtime_ns)[:16]}"


def outlines_by_reader(results: Path, content_hash: str) -> dict[str, list[Region]]:
    """Return each reader's outlines on a slide, in level-0 pixels. "" is a reader with no name."""
    names, regions = dict[Path, str](), dict[str, list[Region]]()
    for drawing in Drawings(results).of(content_hash):
        reader = names.setdefault(drawing.path.parent, drawing.label.reader)
        regions.setdefault(reader, []).extend(drawing.regions())
    return regions


def _drawing(path: Path) -> Drawing:
    with suppress(Slide2PixelError):  # the outlines are worth having without their label
        return Drawing(path, read_record(path.with_suffix(".json"), Label))
    return Drawing(path, Label(reader=path.parent.name))


def _move(path: Path, folder: Path, label: Label) -> None:
    write_record((folder / path.name).with_suffix(".json"), label)
    try:
        path.replace(folder / path.name)
        path.with_suffix(".json").unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"Cannot move {path}: {error.strerror}.") from error
