"""The encoder that a user asks to train on: one of timm's CNNs or vision transformers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from torch import nn

from napari_slide2pixel.encoders import pathology
from napari_slide2pixel.encoders.backbones import empty_network
from napari_slide2pixel.encoders.card import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    Channels,
    EncoderCard,
    TransformerArguments,
)
from napari_slide2pixel.encoders.cells import find_cells
from napari_slide2pixel.encoders.encoder import Encoder, encoder_for
from napari_slide2pixel.encoders.hub_names import is_hub_name
from napari_slide2pixel.encoders.layers import anatomy_of, require_convolutional
from napari_slide2pixel.encoders.transformers import (
    describe_transformer,
    empty_transformer,
    is_transformer,
)
from napari_slide2pixel.encoders.weights import (
    CONFIG_FILE,
    DEFAULT_ENCODER,
    hub_file,
    weights_from,
)
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import StrPath, read_record
from napari_slide2pixel.tissue.plan import TILE_SIZE

_ADVICE = "give its folder as the encoder"
_HARMLESS = {"num_classes", "dynamic_img_size", "drop_rate", "drop_path_rate"}


class _Input(BaseModel):
    mean: Channels = IMAGENET_MEAN
    std: Channels = IMAGENET_DEVIATION
    input_size: tuple[int, int, int] | None = None
    license: str | None = None


class _TimmConfig(_Input):
    """A timm model's config.json. Older files have the input's settings at the top level."""

    architecture: str | None = None
    pretrained_cfg: _Input | None = None
    model_args: dict[str, object] = {}


def pretrained_encoder(
    source: StrPath, side: int | None = None, layers: Sequence[str] = (), *, cells: bool = False
) -> Encoder:
    """Return the encoder for a short name, a hub name, a timm folder, or ResNet50's weights.

    With `cells` it gives features for each cell, and not pooled over the tile. With no `side`, a
    transformer takes its own input size. All refusals come before the weights are fetched.
    """
    path = Path(source)
    known = None if path.is_file() else pathology.pathology_model(_name_of(source))
    if known and not path.is_dir():
        source = known.hub_name
    config = _config_of_known(known) if known else _read_config(source)
    if not (architecture := config.architecture):
        raise Slide2PixelError(f"{source} is not in timm's format, which an encoder must be.")
    given = config.pretrained_cfg or config
    changes = {key: value for key, value in config.model_args.items() if key not in _HARMLESS}
    if is_transformer(architecture):
        if given.input_size:
            changes.setdefault("img_size", given.input_size[-1])
        arguments = _arguments(source, changes)
        network = empty_transformer(architecture, arguments)
        side = side or (pathology.SIDE if known else network.patch_embed.img_size[0])
        shape = describe_transformer(network, side, layers, cells=cells)
        shape["transformer"] = arguments
    else:
        require_convolutional(network := empty_network(architecture).eval(), str(source))
        if changes:
            raise _unsupported(source, min(changes))
        side = side or TILE_SIZE
        shape = _describe_convolutional(network, side, layers, cells=cells)
    weights = weights_from(source, _ADVICE)
    card = EncoderCard(
        architecture=architecture,
        source=_name_of(source),
        sha256=weights.sha256,
        mean=given.mean,
        deviation=given.std,
        licence=given.license,
        **shape,
    )
    return encoder_for(card, weights, side)


def _name_of(source: StrPath) -> str:
    return Path(source).as_posix() if is_hub_name(source) else Path(source).absolute().name


def _read_config(source: StrPath) -> _TimmConfig:
    path = Path(source)
    if path.as_posix() == DEFAULT_ENCODER or path.is_file():
        return _TimmConfig(architecture="resnet50")
    if is_hub_name(source):
        return read_record(hub_file(path.as_posix(), CONFIG_FILE, advice=_ADVICE), _TimmConfig)
    if not path.exists():
        raise Slide2PixelError(
            f"There is no encoder {source}. Give a folder, a hub name as OWNER/NAME, or one of "
            f"{', '.join(pathology.MODELS)}."
        )
    return read_record(path / CONFIG_FILE, _TimmConfig)


def _config_of_known(model: pathology.PathologyModel) -> _TimmConfig:
    return _TimmConfig(
        architecture=model.architecture,
        model_args=model.arguments.model_dump(exclude_defaults=True),
        mean=model.scale[0],
        std=model.scale[1],
        license=model.licence,
    )


def _arguments(source: StrPath, changes: dict[str, object]) -> TransformerArguments:
    if changes.get("global_pool") == "":  # it would give all tokens for a tile
        del changes["global_pool"]
    try:
        return TransformerArguments.model_validate(changes)
    except ValidationError as error:
        raise _unsupported(source, str(error.errors()[0]["loc"][0])) from error


def _unsupported(source: StrPath, argument: str) -> Slide2PixelError:
    return Slide2PixelError(
        f"{source} changes its architecture ({argument}), which is not supported."
    )


def _describe_convolutional(
    network: nn.Module, side: int, layers: Sequence[str], *, cells: bool
) -> dict[str, Any]:
    """Return the fields of a CNN's card that follow from its shape."""
    anatomy = anatomy_of(network, side, layers)
    if not cells:
        return {"features": anatomy.outputs, "layers": tuple(layers) or None}
    cut_before, features, earlier = find_cells(network, side)
    if late := [name for name in layers if name not in earlier]:
        raise Slide2PixelError(f"A cell model ends before {cut_before}, so has no {late[0]}.")
    explained = tuple(name for name in anatomy.contextual if name in earlier)
    return {"features": features, "cut_before": cut_before, "layers": explained or None}
