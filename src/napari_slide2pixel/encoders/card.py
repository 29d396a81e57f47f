"""What a model records of its encoder. Imports no torch."""

from typing import Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from napari_slide2pixel.files.storage import digest

Calibration = dict[str, tuple[float, float]]
"""The range of each of the encoder's activations, for running it in 8 bits."""


Channels = tuple[float, float, float]
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


CELL_PIXELS = 16
"""The side of a convolutional network's cells."""


class TransformerArguments(BaseModel, frozen=True, extra="forbid"):
    """The arguments that timm builds a vision transformer with. Each is a plain value, never code.

    `swiglu` stands for timm's packed SwiGLU layers with SiLU.
    """

    img_size: int | tuple[int, int] | None = None
    patch_size: PositiveInt | None = None
    embed_dim: int | None = Field(default=None, gt=0, le=8192)
    depth: int | None = Field(default=None, gt=1, le=128)
    num_heads: PositiveInt | None = None
    mlp_ratio: float | None = Field(default=None, gt=0, le=16)
    init_values: float | None = None
    reg_tokens: int | None = Field(default=None, ge=0, le=64)
    class_token: bool | None = None
    no_embed_class: bool | None = None
    qkv_bias: bool | None = None
    qk_norm: bool | None = None
    pre_norm: bool | None = None
    fc_norm: bool | None = None
    global_pool: Literal["token", "avg", "map"] | None = None
    swiglu: bool = False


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
    transformer: TransformerArguments | None = None
    """None for a convolutional network."""
    cell_pixels: PositiveInt = CELL_PIXELS
    """The side of a cell. In a transformer that is a patch."""
    licence: str | None = None
    """That of the weights, where their source states one."""

    @property
    def key(self) -> str:
        """A hash of all the settings that the features depend on, for use in cache keys."""
        preparation = (self.mean, self.deviation, self.resize)
        # Stored results name a wrapped model by this key, so an uncut network's must not change.
        cut = [self.cut_before] if self.cut_before else []
        built = [self.transformer.model_dump(exclude_defaults=True)] if self.transformer else []
        return digest(self.architecture, self.sha256, *preparation, *cut, *built)
