"""Which layers of a network are explained."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from napari_slide2pixel.errors import Slide2PixelError

EXPLAINED_LAYERS = 10


@dataclass(frozen=True)
class Anatomy:
    """The layers of a network that the maps are taken from, and its number of outputs."""

    contextual: list[str]
    last_stage: str
    """The last layer whose output is still a map of the tile."""
    outputs: int
    patches: int = 0
    """In a transformer, the patches along a tile's side."""

    def as_map(self, output: torch.Tensor) -> torch.Tensor:
        """Return a layer's output as (tiles, channels, rows, columns): of tokens, the patches'."""
        if not self.patches:
            return output
        tokens = output[:, -(self.patches**2) :].transpose(1, 2)
        return torch.unflatten(tokens, 2, (self.patches, -1))


def evenly(layers: Sequence[str]) -> list[str]:
    """Return about ten of the layers, evenly spread."""
    step = max(1, round(len(layers) / EXPLAINED_LAYERS))
    return list(layers[step - 1 :: step])


def probe_batch(side: int) -> torch.Tensor:
    return torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))


def require_convolutional(network: nn.Module, name: str) -> None:
    layers = list(network.modules())
    attends = any(hasattr(layer, "num_heads") for layer in layers)
    if attends or sum(isinstance(layer, nn.Conv2d) for layer in layers) < 2:
        raise Slide2PixelError(
            f"{name} is not a convolutional network. The maps come from convolutions at all "
            "depths, and a vision transformer has none in its deep layers. Choose a CNN, or train "
            "a model on one of timm's plain vision transformers."
        )


def anatomy_of(network: nn.Module, side: int, named: Sequence[str] | None = None) -> Anatomy:
    """Choose about ten convolutions, evenly: every fifth in ResNet50, as in the paper."""
    maps: list[str] = []

    def note(name: str, layer: nn.Module, inputs: object, output: object) -> None:
        shape = output.shape if isinstance(output, torch.Tensor) else ()
        if len(shape) == 4 and shape[2] == shape[3] > 1:  # not with its channels last
            maps.append(name)

    probed = copy.deepcopy(network)  # the original may be at work in another thread
    layers = dict(probed.named_modules())
    for name, layer in layers.items():
        layer.register_forward_hook(partial(note, name))
    try:
        with torch.no_grad():
            outputs = probed(probe_batch(side))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise Slide2PixelError(f"The network cannot take tiles of {side} px: {error}") from error
    uses = Counter(maps)
    convolutions = [
        n for n, layer in layers.items() if isinstance(layer, nn.Conv2d) and uses[n] == 1
    ]
    if not (convolutions and isinstance(outputs, torch.Tensor) and outputs.ndim <= 2):
        raise Slide2PixelError("The network must turn a tile's maps into one row of numbers.")
    usual = evenly(convolutions)
    if unknown := [name for name in named or () if uses[name] != 1]:
        raise Slide2PixelError(
            f"{unknown[0]!r} is not a layer that gives one map of the tile. Such layers are "
            f"{', '.join(usual)} and others like them."
        )
    return Anatomy(list(dict.fromkeys(named or usual)), maps[-1], outputs.numel())
