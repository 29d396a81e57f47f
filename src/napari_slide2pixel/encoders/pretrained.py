"""The encoder that a user asks to train on: any of timm's convolutional networks."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from napari_slide2pixel.encoders.backbones import empty_network
from napari_slide2pixel.encoders.card import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    Channels,
    EncoderCard,
)
from napari_slide2pixel.encoders.cells import find_cells
from napari_slide2pixel.encoders.encoder import Encoder, encoder_for
from napari_slide2pixel.encoders.layers import anatomy_of, require_convolutional
from napari_slide2pixel.encoders.weights import (
    CONFIG_FILE,
    DEFAULT_ENCODER,
    hub_file,
    is_hub_name,
    weights_from,
)
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import StrPath, read_record

_ADVICE = "give its folder as the encoder"


class _Scale(BaseModel):
    mean: Channels = IMAGENET_MEAN
    std: Channels = IMAGENET_DEVIATION


class _TimmConfig(_Scale):
    """A timm model's config.json. Older files have the normalisation at the top level."""

    architecture: str | None = None
    pretrained_cfg: _Scale | None = None
    model_args: dict[str, object] = {}


def pretrained_encoder(
    source: StrPath, side: int, layers: Sequence[str] = (), *, cells: bool = False
) -> Encoder:
    """Return the encoder for a hub name, a timm folder, or a file of ResNet50 weights.

    With `cells` it gives features for each cell, and not pooled over the tile.
    """
    path, name, on_hub = Path(source), Path(source).as_posix(), is_hub_name(source)
    if name == DEFAULT_ENCODER or path.is_file():
        config = _TimmConfig(architecture="resnet50")
    else:
        config = read_record(
            hub_file(name, CONFIG_FILE, _ADVICE) if on_hub else path / CONFIG_FILE, _TimmConfig
        )
    if not config.architecture:
        raise Slide2PixelError(
            f"{name} is not in timm's format. The encoder must be one of timm's convolutional "
            "networks: the method does not fit a vision transformer."
        )
    # All refusals come before the weights are fetched.
    network = empty_network(config.architecture).eval()
    require_convolutional(network, name)
    if changes := config.model_args.keys() - {"num_classes"}:
        raise Slide2PixelError(
            f"{name} changes its architecture ({min(changes)}), which is not supported."
        )
    anatomy, scale = anatomy_of(network, side, layers), config.pretrained_cfg or config
    features, cut_before = anatomy.outputs, None
    if cells:
        cut_before, features, earlier = find_cells(network, side)
        if late := [name for name in layers if name not in earlier]:
            raise Slide2PixelError(f"A cell model ends before {cut_before}, so has no {late[0]}.")
        layers = [name for name in anatomy.contextual if name in earlier]
    weights = weights_from(source, _ADVICE)
    card = EncoderCard(
        architecture=config.architecture,
        source=name if on_hub else path.absolute().name,
        sha256=weights.sha256,
        mean=scale.mean,
        deviation=scale.std,
        features=features,
        cut_before=cut_before,
        layers=tuple(layers) or None,
    )
    return encoder_for(card, weights, side)
