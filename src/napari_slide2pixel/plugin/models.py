"""Models for the widgets: the one last used, and loading each only once."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.storage import atomic, cache_folder

if TYPE_CHECKING:
    from napari_slide2pixel.networks.model import Model


@lru_cache(maxsize=2)
def model_in(folder: Path, head_sha256: str) -> "Model":
    """Return the model with that head. This imports torch: call it off the GUI thread."""
    from napari_slide2pixel.networks.model import load_model

    model = load_model(folder)
    if model.card.head_sha256 != head_sha256:
        raise Slide2PixelError(f"The model in {folder} has changed. Score the slide again.")
    return model


def remembered_model() -> Path | None:
    with suppress(OSError, ValueError):
        return Path(_memory().read_text(encoding="utf-8"))
    return None


def remember_model(folder: Path) -> None:
    with suppress(Slide2PixelError), atomic(_memory()) as draft:
        draft.write_text(str(folder.absolute()), encoding="utf-8")


def _memory() -> Path:
    return cache_folder() / "last-model.txt"
