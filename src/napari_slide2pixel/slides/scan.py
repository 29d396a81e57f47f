"""What a backend finds in a slide file."""

from dataclasses import dataclass
from pathlib import Path

from napari_slide2pixel.slides.level import Level


@dataclass(frozen=True)
class Scan:
    format: str
    levels: list[Level]
    """Finest first. Label and macro images are never among them."""
    mpp: float | None
    files: list[Path]
    """Every file that holds pixels."""
