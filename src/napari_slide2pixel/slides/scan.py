"""What a backend finds in a slide file."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from napari_slide2pixel.geometry import Box
from napari_slide2pixel.slides.level import Level

_KINDS = "(?:label|macro|macro[ _]mask|thumbnail|overview|preview|map)"
_NOT_A_SCAN = re.compile(
    rf"(?:.* - |.*\[)?{_KINDS}(?:[ _]?image)?]?|.*[ _]{_KINDS}[ _]image", re.IGNORECASE
)


@dataclass(frozen=True)
class Stage:
    """Where a Hamamatsu scan lies on its glass slide, as (x, y)."""

    centre_nanometres: tuple[float, float]
    pixel_nanometres: tuple[float, float]


@dataclass(frozen=True)
class Scan:
    """What a backend returns for a slide file: its levels, its pixel size and other metadata."""

    format: str
    levels: list[Level]
    """Finest first. Label and macro images are never among them."""
    mpp: float | None
    files: Callable[[], Iterable[Path]]
    """Lists every file that holds pixels."""
    unscorable: str | None = None
    """Why the image can only be viewed, as the end of a sentence about it."""
    bounds: Box | None = None
    stage: Stage | None = None
    plane: int = 0
    """The focal plane that is read: the middle one of a stack."""
    profile: Callable[[], bytes | None] = lambda: None
    """Reads the ICC profile of the stored colours."""
    is_half_copied: Callable[[], bool] = lambda: False
    """Looks for the zeros that an unfinished copy leaves in place of pixels."""


def names_no_scan(name: str) -> bool:
    """Tell the name of a label, macro or like image, which may follow the name of its file."""
    return _NOT_A_SCAN.fullmatch(name.strip()) is not None


def label_fault(name: str) -> str | None:
    """Return the fault of a file whose best image, which has this name, is a label or macro."""
    if names_no_scan(name) and re.search("label|macro", name, re.IGNORECASE):
        return f"holds no scan, only a picture named {name!r}"
    return None


def several_scans_fault(count: int) -> str | None:
    """Return the fault of a file with several scans: scoring one could miss another's lesion."""
    if count <= 1:
        return None
    return f"holds {count} images, of which only one is shown. Save each as a file of its own"
