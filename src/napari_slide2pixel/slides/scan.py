"""What a backend finds in a slide file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from napari_slide2pixel.geometry import Box
from napari_slide2pixel.slides.level import Level


@dataclass(frozen=True)
class Stage:
    """Where a Hamamatsu scan lies on its glass slide, as (x, y)."""

    centre_nanometres: tuple[float, float]
    pixel_nanometres: tuple[float, float]


@dataclass(frozen=True)
class Scan:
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


def several_scans_fault(count: int) -> str | None:
    """Scoring one of them would let a lesion on another pass unseen."""
    if count <= 1:
        return None
    return f"holds {count} images, of which only one is shown. Save each as a file of its own"
