"""The network of the first look: a cell model's encoder, cut shorter, on tiles of half the side."""

import numpy as np
from PIL import Image
from torch import nn

from napari_slide2pixel.encoders.backbones import empty_network
from napari_slide2pixel.encoders.card import CELL_PIXELS, EncoderCard
from napari_slide2pixel.encoders.cells import find_cells
from napari_slide2pixel.encoders.encoder import Encoder, encoder_for
from napari_slide2pixel.geometry import Pixels

SHRINK = 2


def first_look_card(encoder: Encoder) -> EncoderCard | None:
    """Return the card of an encoder's first look, or None for a transformer or a tile model's."""
    card = encoder.card
    if card.transformer or not card.cut_before:
        return None
    network = empty_network(card.architecture).eval()
    name, *_ = find_cells(network, 4 * CELL_PIXELS, CELL_PIXELS // 2)
    stage = network.get_submodule(name)
    # Only a stage of like blocks gives the same channels part of the way.
    if isinstance(stage, nn.Sequential) and len(stage) > 1 and len(set(map(type, stage))) == 1:
        # Its first block foretells the exact logits as well as all of them.
        _, (second, _), *_ = stage.named_children()
        cut = f"{name}.{second}"
        return card.model_copy(update={"cut_before": cut, "layers": None})
    return card


def first_look_encoder(card: EncoderCard, encoder: Encoder) -> Encoder:
    assert encoder.weights
    return encoder_for(card, encoder.weights, encoder.side // SHRINK)


def shrunk(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).reduce(SHRINK))
