"""Which layers of a network are explained, and a faster copy of it."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from napari_slide2pixel.errors import Slide2PixelError

EXPLAINED_LAYERS = 10
SHIFT = "folded_shift"
"""The buffer in which a folded convolution keeps what batch norm added to its output."""


@dataclass(frozen=True)
class Anatomy:
    contextual: list[str]
    last_stage: str
    """The last layer whose output is still a map of the tile."""
    outputs: int


def probe_batch(side: int) -> torch.Tensor:
    return torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))


def require_convolutional(network: nn.Module, name: str) -> None:
    if sum(isinstance(layer, nn.Conv2d) for layer in network.modules()) < 2:
        raise Slide2PixelError(
            f"{name} is not a convolutional network. The method adds up maps from convolutions at "
            "all depths, and a vision transformer has none after its first layer. Choose a CNN."
        )


def anatomy_of(network: nn.Module, side: int, named: Sequence[str] | None = None) -> Anatomy:
    """Choose about ten convolutions, evenly: every fifth in ResNet50, as in the paper."""
    maps: list[str] = []

    def note(name: str, layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, torch.Tensor) and output.ndim == 4 and min(output.shape[2:]) > 1:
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
    step = max(1, round(len(convolutions) / EXPLAINED_LAYERS))
    evenly = convolutions[step - 1 :: step]
    if unknown := [name for name in named or () if uses[name] != 1]:
        raise Slide2PixelError(
            f"{unknown[0]!r} is not a layer that gives one map of the tile. Such layers are "
            f"{', '.join(evenly)} and others like them."
        )
    return Anatomy(list(dict.fromkeys(named or evenly)), maps[-1], outputs.numel())


def folded_copy(network: nn.Module, side: int, device: torch.device) -> nn.Module:
    """Return a faster copy: channels last, with batch norms folded in if that is harmless."""
    folded = copy.deepcopy(network)
    for parent in list(folded.modules()):
        for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
            if type(layer) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
                continue
            if norm.running_mean is not None and layer.out_channels == norm.num_features:
                fused = nn.utils.fuse_conv_bn_eval(layer, norm)
                fused.register_buffer(SHIFT, norm(torch.zeros(1, norm.num_features, 1, 1)).detach())
                setattr(parent, name, fused)
                setattr(parent, next_name, nn.Identity())
    with torch.no_grad():
        expected = network(batch := probe_batch(side))
        # Neighbours in a module's list need not be neighbours in its forward pass.
        if not torch.allclose(folded(batch), expected, atol=1e-4 * expected.abs().max().item()):
            folded = copy.deepcopy(network)
        try:
            folded.to(memory_format=torch.channels_last)(batch)
        except RuntimeError:  # it flattens its maps with view()
            folded.to(memory_format=torch.contiguous_format)
            folded.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    return folded.requires_grad_(False).to(device)
