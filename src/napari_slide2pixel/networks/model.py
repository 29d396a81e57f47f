"""The MIL model, and its folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.networks.card import CARD_FILE, ModelCard, read_card
from napari_slide2pixel.networks.encoder import Encoder, encoder_for
from napari_slide2pixel.networks.head import head_bytes, load_head
from napari_slide2pixel.networks.weights import hub_weights, local_weights
from napari_slide2pixel.storage import StrPath, file_digest, write_record

HEAD_FILE = "head.safetensors"
ENCODER_FILE = "encoder.safetensors"


@dataclass(frozen=True, eq=False)
class Model:
    folder: Path
    card: ModelCard
    encoder: Encoder
    head: nn.Module

    def write_into(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        write_record(folder / CARD_FILE, self.card)
        (folder / HEAD_FILE).write_bytes(head_bytes(self.head))
        if not self.encoder.weights.from_hub:  # nobody else could find them
            shutil.copyfile(self.encoder.weights.path, folder / ENCODER_FILE)


def load_model(folder: StrPath) -> Model:
    """Load a model folder, checking the head and the encoder against their recorded hashes."""
    folder = Path(folder).absolute()
    card = read_card(folder)
    head_path, own_weights = folder / HEAD_FILE, folder / ENCODER_FILE
    if not head_path.is_file() or file_digest(head_path) != card.head_sha256:
        raise Slide2PixelError(
            f"The model {folder} is damaged: {HEAD_FILE} is missing or has changed since training. "
            "Copy the whole folder again."
        )
    if own_weights.exists() or "/" not in card.encoder.source:
        weights = local_weights(own_weights)
    else:
        weights = hub_weights(card.encoder.source, f"save it as {own_weights}")
    if weights.sha256 != card.encoder.sha256:
        raise Slide2PixelError(
            f"{weights.path} does not hold the encoder weights that the model {folder} was trained "
            f"with ({card.encoder.source}). Save the original file as {own_weights}."
        )
    return Model(folder, card, encoder_for(weights, card.tile_size), load_head(head_path))
