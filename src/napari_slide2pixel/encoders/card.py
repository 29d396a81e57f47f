"""What a model records of its encoder. Imports no torch."""

from typing import Literal

from pydantic import BaseModel, PositiveFloat

from napari_slide2pixel.files.storage import digest

Calibration = dict[str, tuple[float, float]]
"""The range of each of the encoder's activations, for running it in 8 bits."""


Channels = tuple[float, float, float]
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class EncoderCard(BaseModel, frozen=True):
    """An encoder's architecture, the source and hash of its weights, and how tiles are prepared."""

    architecture: str = "resnet50"
    source: str
    """The weights' name on the Hugging Face hub, or the name of a local file."""
    sha256: str
    mean: Channels = IMAGENET_MEAN
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET_DEVIATION
    resize: Literal["lanczos", "bilinear"] = "lanczos"
    features: int | None = 2048
    layers: tuple[str, ...] | None = None
    """Those to explain, where they are not the usual ones."""
    cut_before: str | None = None
    """For a cell model, the first layer that is not run. Each cell then has `features` values."""

    @property
    def key(self) -> str:
        """A hash of all the settings that the features depend on, for use in cache keys."""
        preparation = (self.mean, self.deviation, self.resize)
        # Stored results name a wrapped model by this key, so an uncut network's must not change.
        cut = [self.cut_before] if self.cut_before else []
        return digest(self.architecture, self.sha256, *preparation, *cut)
