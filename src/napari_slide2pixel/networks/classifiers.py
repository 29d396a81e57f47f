"""Other people's tile classifiers, as an encoder and a head."""

import copy

import torch
from torch import nn

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.networks.layers import anatomy_of, probe_batch


class OneAgainstTheRest(nn.Module):
    """Gives two logits whose softmax is one class's own score, or a lone output's sigmoid."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        own = outputs[..., self.index]
        rest = torch.cat([outputs[..., : self.index], outputs[..., self.index + 1 :]], -1)
        return torch.stack(
            [rest.logsumexp(-1) if rest.shape[-1] else torch.zeros_like(own), own], -1
        )


def split_classifier(classifier: nn.Module, side: int, index: int) -> tuple[nn.Module, nn.Module]:
    """Return a frozen copy up to its last linear layer, if it ends in one, and the rest."""
    network = copy.deepcopy(classifier).cpu().float().eval().requires_grad_(False)
    classes = anatomy_of(network, side).outputs
    if not -classes <= index < classes:
        raise Slide2PixelError(f"There is no class {index}: the network has {classes} outputs.")
    choice, seen = OneAgainstTheRest(index % classes), list[tuple[nn.Module, torch.Tensor]]()
    hooks = [
        layer.register_forward_hook(lambda layer, _, output: seen.append((layer, output.clone())))
        for layer in network.modules()
        if isinstance(layer, nn.Linear | nn.Conv2d) and len(layer.weight) == classes
    ]
    outputs = network(probe_batch(side)).ravel()
    for hook in hooks:
        hook.remove()
    if not seen or seen[-1][1].numel() != classes:
        return network, choice
    last, logits = seen[-1][0], seen[-1][1].ravel()
    if any(torch.allclose(outputs, squashed) for squashed in (logits.softmax(0), logits.sigmoid())):
        raise Slide2PixelError("The network gives probabilities. Take its softmax or sigmoid off.")
    if not (isinstance(last, nn.Linear) and torch.equal(outputs, logits)):
        return network, choice
    network.set_submodule(
        next(n for n, layer in network.named_modules() if layer is last), nn.Identity()
    )
    return network, nn.Sequential(last, choice)
