"""timm's vision transformers as encoders. A patch's token is a cell; class and register tokens
are not."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from napari_slide2pixel.encoders.backbones import empty_network, keep_triton_out, with_weights
from napari_slide2pixel.encoders.card import EncoderCard, TransformerArguments
from napari_slide2pixel.encoders.cells import KEPT_PART
from napari_slide2pixel.encoders.layers import Anatomy, evenly
from napari_slide2pixel.errors import Slide2PixelError

_KEPT_DEPTH = 2 / 3
"""In the last blocks every token knows the whole tile, and so no longer where the lesion is."""


def is_transformer(architecture: str) -> bool:
    """Tell whether an architecture keeps one token for each patch through all of its blocks."""
    if architecture == "resnet50":  # the default, which does without timm's slow import
        return False
    keep_triton_out()
    from timm.models import is_model_in_modules

    return bool(is_model_in_modules(architecture, ["vision_transformer", "deit", "beit", "eva"]))


def empty_transformer(architecture: str, arguments: TransformerArguments) -> Any:
    """Build an architecture with no memory for its weights."""
    with torch.device("meta"):
        return _built(architecture, arguments)


def _built(architecture: str, arguments: TransformerArguments) -> nn.Module:
    given = arguments.model_dump(exclude_defaults=True)
    if given.pop("swiglu", False):
        from timm.layers.mlp import SwiGLUPacked

        given |= {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    try:
        return empty_network(architecture, **given)
    except (TypeError, AssertionError) as error:
        raise Slide2PixelError(f"timm cannot build {architecture} with {given}: {error}") from error


def describe_transformer(
    network: Any, side: int, layers: Sequence[str], *, cells: bool
) -> dict[str, Any]:
    """Return the fields of a transformer's card that follow from its shape."""
    patch, own = network.patch_embed.patch_size[0], network.patch_embed.img_size[0]
    if side % patch or side < 8 * patch:
        raise Slide2PixelError(
            f"This encoder needs tiles that are a multiple of its patches of {patch} px, from "
            f"{8 * patch} px. Its own size is {own} px.",
            "tile_size",
        )
    if side != own and not hasattr(network, "set_input_size"):
        raise Slide2PixelError(f"This encoder takes only tiles of {own} px.", "tile_size")
    depth = round(_KEPT_DEPTH * len(network.blocks)) if cells else len(network.blocks)
    # Where the class token is the output, the last block's patches reach no score.
    blocks = [f"blocks.{number}" for number in range(depth if cells else depth - 1)]
    if unknown := [name for name in layers if name not in blocks]:
        raise Slide2PixelError(
            f"{unknown[0]!r} is not a block that can be explained: {blocks[0]} to {blocks[-1]} are."
        )
    return {
        "features": network.num_features,
        "cut_before": f"blocks.{depth}" if cells else None,
        "layers": tuple(dict.fromkeys(layers or evenly(blocks))),
        "cell_pixels": patch,
    }


def load_transformer(card: EncoderCard, path: Path, side: int) -> nn.Module:
    """Build a frozen transformer for tiles of `side` px, from a file with all of its weights."""
    assert card.transformer
    network = empty_transformer(card.architecture, card.transformer)
    if next(network.buffers(), None) is not None:  # these are computed, and in no file
        network = _built(card.architecture, card.transformer)
    with_weights(network, card.architecture, path)
    if side != network.patch_embed.img_size[0]:
        network.set_input_size(img_size=(side, side))
    if card.cut_before:
        network.blocks = network.blocks[: int(card.cut_before.removeprefix("blocks."))]
    built: nn.Module = TokenNetwork(network) if card.cut_before else network
    return built.eval().requires_grad_(False)


class TokenNetwork(nn.Module):
    """Gives the patches' normalised tokens, flattened from (tiles, channels, rows, columns)."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.kept = network

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        tokens: torch.Tensor = self.kept.forward_features(batch)
        return tokens[:, self.kept.num_prefix_tokens :].transpose(1, 2).flatten(1)


def transformer_anatomy(network: Any, card: EncoderCard, side: int) -> Anatomy:
    """Return the blocks to explain. The last whose patches reach the score gives the evidence."""
    assert card.layers
    assert card.features
    if card.cut_before:
        blocks = [f"{KEPT_PART}.{name}" for name in card.layers]
        last = f"{KEPT_PART}.blocks.{len(network.kept.blocks) - 1}"
    else:
        blocks, last = list(card.layers), f"blocks.{len(network.blocks) - 2}"
    return Anatomy(blocks, last, card.features, patches=side // card.cell_pixels)
