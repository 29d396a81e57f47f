"""A model, whether trained here, from the WSInfer zoo, or any torch classifier."""

import hashlib
import shutil
import threading
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors.torch import save
from torch import nn

from napari_slide2pixel.encoders.backbones import load_network
from napari_slide2pixel.encoders.card import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    Channels,
    EncoderCard,
)
from napari_slide2pixel.encoders.encoder import Encoder, encoder_for
from napari_slide2pixel.encoders.layers import anatomy_of, probe_batch, require_convolutional
from napari_slide2pixel.encoders.weights import (
    PICKLED_SUFFIX,
    WEIGHTS_FILE,
    hub_weights,
    local_weights,
)
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.storage import StrPath, digest, intact, write_record
from napari_slide2pixel.models.card import CARD_FILE, Lesion, ModelCard
from napari_slide2pixel.models.cell_head import load_cell_head
from napari_slide2pixel.models.classifiers import split_classifier
from napari_slide2pixel.models.familiarity import FamiliarTiles, familiar_bytes
from napari_slide2pixel.models.head import head_bytes, load_head
from napari_slide2pixel.models.sources import (
    ENCODER_FILE,
    FAMILIAR_FILE,
    HEAD_FILE,
    PICKLED_ENCODER_FILE,
    is_zoo_model,
    model_folder,
    read_card,
)
from napari_slide2pixel.models.wsinfer import read_zoo_config

_loading = threading.Lock()


@dataclass(frozen=True, eq=False)
class Model:
    """A tile classifier that can be scored and explained. See `load_model` and `wrap_model`.

    Attributes:
        folder: Where it was loaded from. For a wrapped model this is only a name.
        card: What it looks for, what input it needs, and what it was trained on.
        encoder: The frozen network that turns a tile into features.
        head: The torch module from (tiles, features) to (tiles, 2) logits, lesion-free first. A
            cell model's head sees only the tile's own cells.
        familiar: Features of some training tiles, by which unfamiliar slides are told. None for a
            model that was not trained here.
        others: The head and the familiar tiles of each of its other lesions, by name. `head` and
            `familiar` are those of `card.lesion`.
    """

    folder: Path
    card: ModelCard
    encoder: Encoder
    head: nn.Module
    familiar: FamiliarTiles | None = None
    others: Mapping[str, tuple[nn.Module, FamiliarTiles | None]] = field(default_factory=dict)

    def for_lesion(self, lesion: str) -> "Model":
        """Return the model with another of its lesions chosen, to be scored or explained.

        Args:
            lesion: Its name, in any letter case.
        """
        if (card := self.card.for_lesion(lesion)).lesion == self.card.lesion:
            return self
        parts = {**self.others, self.card.lesion: (self.head, self.familiar)}
        head, familiar = parts.pop(card.lesion)
        return replace(self, card=card, head=head, familiar=familiar, others=parts)

    def by_lesion(self) -> list["Model"]:
        """Return the model with each of its lesions chosen in turn."""
        return [self.for_lesion(name) for name in self.card.lesion_names]

    def write_into(self, folder: Path, *, with_encoder: bool = False) -> None:
        """Write the model's files into a folder.

        Args:
            folder: The folder, which is made if need be.
            with_encoder: Whether to copy the encoder's weights even if they came from the Hugging
                Face hub. Weights from a local file are always copied.
        """
        folder.mkdir(exist_ok=True)
        write_record(folder / CARD_FILE, self.card)
        (folder / HEAD_FILE).write_bytes(head_bytes([each.head for each in self.by_lesion()]))
        if familiar := [each.familiar for each in self.by_lesion() if each.familiar]:
            (folder / FAMILIAR_FILE).write_bytes(familiar_bytes(familiar))
        if (weights := self.encoder.weights) and (with_encoder or not weights.from_hub):
            is_pickled = weights.path.suffix.lower() == PICKLED_SUFFIX
            name = PICKLED_ENCODER_FILE if is_pickled else ENCODER_FILE
            shutil.copyfile(weights.path, folder / name)


def load_model(source: StrPath, *, class_name: str | None = None) -> Model:
    """Load a trained model, a packed model or a WSInfer zoo model.

    Weights that are on the Hugging Face hub and not yet on disk are downloaded.

    Args:
        source: A model's folder, a `.s2p` file, or a zoo model's hub name as `OWNER/NAME`.
        class_name: The lesion to choose, where there are several; by default the first. A zoo
            model needs it if it has more than two classes, or if its last one means no lesion.

    Returns:
        The model.

    Raises:
        Slide2PixelError: The source is no model or is damaged, its weights cannot be found, or a
            class must be chosen.
    """
    folder = model_folder(source)
    card = read_card(folder, class_name)
    if is_zoo_model(folder):
        return _zoo_model(folder, card)
    heads = intact(folder / HEAD_FILE, card.head_sha256)
    seen = intact(folder / FAMILIAR_FILE, card.familiar_sha256) if card.familiar_sha256 else None
    parts = {
        own.name: (
            load_cell_head(heads, own.pooling, place) if own.pooling else load_head(heads, place),
            FamiliarTiles.load(seen, place) if seen else None,
        )
        for place, own in enumerate(card.lesions)
    }
    pickled = folder / PICKLED_ENCODER_FILE
    own_weights = pickled if pickled.exists() else folder / ENCODER_FILE
    if own_weights.exists() or "/" not in card.encoder.source:
        weights = local_weights(own_weights)
    else:
        weights = hub_weights(
            card.encoder.source, f"save it as {own_weights} (a .bin file as {pickled.name})"
        )
    if weights.sha256 != card.encoder.sha256:
        raise Slide2PixelError(
            f"{weights.path} does not hold the encoder weights that the model {folder} was trained "
            f"with ({card.encoder.source}). Save the original file as {own_weights}."
        )
    encoder = encoder_for(card.encoder, weights, card.tile_size)
    return Model(folder, card, encoder, *parts.pop(card.lesion), parts)


def shared_model(folder: Path, card: ModelCard) -> Model:
    """Return the model that a card describes, loaded once for all threads of this process."""
    if card.head == "controls":
        raise RunError(
            "These slides were compared with their controls: there is no model to explain."
        )
    with _loading:
        return _loaded(folder, card.model_dump_json()).for_lesion(card.lesion)


@lru_cache(maxsize=2)
def _loaded(folder: Path, card_json: str) -> Model:
    try:
        lesion = ModelCard.model_validate_json(card_json).lesion
        model = load_model(folder, class_name=lesion if is_zoo_model(folder) else None)
    except Slide2PixelError as error:
        raise RunError(str(error)) from error
    if model.card.model_dump_json() != card_json:
        raise RunError(f"{folder} is not, or is no longer, the model that gave these scores.")
    return model


def wrap_model(
    classifier: nn.Module,
    *,
    mpp: float,
    tile_size: int,
    lesion: str = "lesion",
    class_index: int | None = None,
    mean: Channels = IMAGENET_MEAN,
    deviation: Channels = IMAGENET_DEVIATION,
    layers: Sequence[str] = (),
) -> Model:
    """Make a model of any torch CNN that classifies tiles, so that it can be scored and explained.

    Args:
        classifier: A module from normalised tiles, (n, 3, tile_size, tile_size), to logits, (n,
            classes). It is copied, and never changed.
        mpp: The pixel size that it expects, in µm.
        tile_size: The side of its input, in pixels.
        lesion: The name of what it looks for.
        class_index: Which output is the lesion's. With one or two outputs it is by default the
            last.
        mean: The mean of red, green and blue for normalising, on a scale from 0 to 1. By default
            ImageNet's.
        deviation: Their standard deviation, on the same scale. By default ImageNet's.
        layers: The layers to explain, as `named_modules` names them. By default about ten
            convolutions, spread evenly.

    Returns:
        The model. It exists only in this process, so it cannot be packed.

    Raises:
        Slide2PixelError: The module is TorchScript, is not convolutional or gives no logits, or a
            setting is out of range.
    """
    name = type(classifier).__name__
    if not isinstance(classifier, nn.Module) or isinstance(classifier, torch.jit.ScriptModule):
        raise Slide2PixelError(f"Give a plain torch module. A {name} has no layers to look into.")
    require_convolutional(classifier, name)
    network, head = split_classifier(classifier, tile_size, class_index)
    index = -1 if class_index is None else class_index
    state = {
        key: value.cpu().clone().contiguous() for key, value in classifier.state_dict().items()
    }
    with torch.no_grad():  # the same weights may serve another forward pass
        behaviour = network(probe_batch(tile_size)).numpy().tobytes()
    sha256 = hashlib.sha256(save(state) + behaviour).hexdigest()
    try:
        encoder = EncoderCard(
            architecture=name,
            source=name,
            sha256=sha256,
            mean=mean,
            deviation=deviation,
            features=anatomy_of(network, tile_size, layers).outputs,
            layers=tuple(layers) or None,
        )
        card = ModelCard(
            lesions=(Lesion(name=lesion),),
            encoder=encoder,
            head="its own",
            head_sha256=digest(encoder.key, index, tile_size, mpp),
            tile_size=tile_size,
            mpp=mpp,
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise Slide2PixelError(f"{fault['loc'][0]}: {fault['msg']}.") from error
    return Model(
        Path(f"{name}, wrapped in Python"),
        card,
        Encoder(encoder, tile_size, partial(deepcopy, network)),
        head,
    )


def _zoo_model(folder: Path, card: ModelCard) -> Model:
    config = read_zoo_config(folder)
    classifier = load_network(config.architecture, folder / WEIGHTS_FILE, config.num_classes)
    require_convolutional(classifier, config.architecture)
    network, head = split_classifier(
        classifier, card.tile_size, config.class_names.index(card.lesion)
    )
    return Model(
        folder, card, Encoder(card.encoder, card.tile_size, partial(deepcopy, network)), head
    )
