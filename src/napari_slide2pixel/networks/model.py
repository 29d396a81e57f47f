"""The MIL model, and its folder."""

import shutil
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from torch import nn

from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.networks.card import CARD_FILE, ModelCard, read_card
from napari_slide2pixel.networks.encoder import Encoder, encoder_for
from napari_slide2pixel.networks.familiarity import FamiliarTiles
from napari_slide2pixel.networks.head import head_bytes, load_head
from napari_slide2pixel.networks.weights import hub_weights, local_weights
from napari_slide2pixel.storage import StrPath, file_digest, write_record

HEAD_FILE = "head.safetensors"
ENCODER_FILE = "encoder.safetensors"
FAMILIAR_FILE = "familiar.safetensors"
_loading = threading.Lock()


@dataclass(frozen=True, eq=False)
class Model:
    folder: Path
    card: ModelCard
    encoder: Encoder
    head: nn.Module
    familiar: FamiliarTiles | None = None

    def write_into(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        write_record(folder / CARD_FILE, self.card)
        (folder / HEAD_FILE).write_bytes(head_bytes(self.head))
        if self.familiar:
            (folder / FAMILIAR_FILE).write_bytes(self.familiar.to_bytes())
        if not self.encoder.weights.from_hub:  # nobody else could find them
            shutil.copyfile(self.encoder.weights.path, folder / ENCODER_FILE)


def load_model(folder: StrPath) -> Model:
    """Load a model folder, checking the head and the encoder against their recorded hashes."""
    folder = Path(folder).absolute()
    card = read_card(folder)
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
    return Model(folder, card, encoder_for(weights, card.tile_size), head, familiar)


def shared_model(folder: Path, card: ModelCard) -> Model:
    """Return the model that a card describes, loaded once for all threads of this process."""
    with _loading:
        return _loaded(folder, card.model_dump_json())


@lru_cache(maxsize=2)
def _loaded(folder: Path, card_json: str) -> Model:
    try:
        model = load_model(folder)
    except Slide2PixelError as error:
        raise RunError(str(error)) from error
    if model.card.model_dump_json() != card_json:
        raise RunError(f"{folder} is not, or is no longer, the model that gave these scores.")
    return model


def intact(path: Path, sha256: str) -> Path:
    if not path.is_file() or file_digest(path) != sha256:
        raise Slide2PixelError(
            f"The model {path.parent} is damaged: {path.name} is missing or has changed since "
            "training. Copy the whole folder again."
        )
    return path
