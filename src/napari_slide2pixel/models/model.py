"""A model, whether trained here, from the WSInfer zoo, or any torch classifier."""

import hashlib
import shutil
import threading
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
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
from napari_slide2pixel.encoders.weights import WEIGHTS_FILE, hub_weights, local_weights
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.storage import StrPath, digest, intact, write_record
from napari_slide2pixel.models.card import CARD_FILE, ModelCard
from napari_slide2pixel.models.classifiers import split_classifier
from napari_slide2pixel.models.familiarity import FamiliarTiles
from napari_slide2pixel.models.head import head_bytes, load_head
from napari_slide2pixel.models.sources import (
    ENCODER_FILE,
    FAMILIAR_FILE,
    HEAD_FILE,
    is_zoo_model,
    model_folder,
    read_card,
)
from napari_slide2pixel.models.wsinfer import read_zoo_config

_loading = threading.Lock()


@dataclass(frozen=True, eq=False)
class Model:
    folder: Path
    card: ModelCard
    encoder: Encoder
    head: nn.Module
    familiar: FamiliarTiles | None = None

    def write_into(self, folder: Path, *, with_encoder: bool = False) -> None:
        """Weights from a local file are always copied, as nobody else could find them."""
        folder.mkdir(exist_ok=True)
        write_record(folder / CARD_FILE, self.card)
        (folder / HEAD_FILE).write_bytes(head_bytes(self.head))
        if self.familiar:
            (folder / FAMILIAR_FILE).write_bytes(self.familiar.to_bytes())
        if (weights := self.encoder.weights) and (with_encoder or not weights.from_hub):
            shutil.copyfile(weights.path, folder / ENCODER_FILE)


def load_model(source: StrPath, *, class_name: str | None = None) -> Model:
    """Load a trained model's folder, a packed model, or a WSInfer model by folder or hub name.

    `class_name` chooses among a WSInfer model's classes. It is needed where there are more than
    two, or where the last means no lesion.
    """
    folder = model_folder(source)
    card = read_card(folder, class_name)
    if is_zoo_model(folder):
        return _zoo_model(folder, card)
    head, familiar = load_head(intact(folder / HEAD_FILE, card.head_sha256)), None
    if card.familiar_sha256:
        familiar = FamiliarTiles.load(intact(folder / FAMILIAR_FILE, card.familiar_sha256))
    own_weights = folder / ENCODER_FILE
    if own_weights.exists() or "/" not in card.encoder.source:
        weights = local_weights(own_weights)
    else:
        weights = hub_weights(card.encoder.source, f"save it as {own_weights}")
    if weights.sha256 != card.encoder.sha256:
        raise Slide2PixelError(
            f"{weights.path} does not hold the encoder weights that the model {folder} was trained "
            f"with ({card.encoder.source}). Save the original file as {own_weights}."
        )
    return Model(folder, card, encoder_for(card.encoder, weights, card.tile_size), head, familiar)


def shared_model(folder: Path, card: ModelCard) -> Model:
    """Return the model that a card describes, loaded once for all threads of this process."""
    with _loading:
        return _loaded(folder, card.model_dump_json())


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
    """Return a model from a CNN that takes normalised tiles and gives logits. The CNN is copied.

    `class_index` is the lesion's output. Of one or two outputs it is by default the last.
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
            lesion=lesion,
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
