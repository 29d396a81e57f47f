"""Other people's tile classifiers, as an encoder and a head."""

import copy
from contextlib import suppress

import torch
from torch import nn

from napari_slide2pixel.encoders.layers import anatomy_of, probe_batch
from napari_slide2pixel.errors import Slide2PixelError

_RESHAPING = ("View", "Reshape", "Squeeze", "Select", "Slice", "Mean")


class OneAgainstTheRest(nn.Module):
    """A head that reduces a classifier's outputs to two logits: the rest, and one class.

    Their softmax is that class's own probability, or the sigmoid of a lone output.
    """

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        own = outputs[..., self.index]
        rest = torch.cat([outputs[..., : self.index], outputs[..., self.index + 1 :]], -1)
        return torch.stack(
            [rest.logsumexp(-1) if rest.shape[-1] else torch.zeros_like(own), own], -1
        )


def split_classifier(
    classifier: nn.Module, side: int, index: int | None
) -> tuple[nn.Module, nn.Module]:
    """Return a frozen copy up to its last linear layer, if it ends in one, and the rest."""
    network = copy.deepcopy(classifier).cpu().float().eval().requires_grad_(False)
    classes = anatomy_of(network, side).outputs
    if index is None:
        if classes > 2:
            raise Slide2PixelError(
                f"The network has {classes} outputs. Say which is the lesion with class_index, "
                f"from 0 to {classes - 1}."
            )
        index = -1
    if not -classes <= index < classes:
        raise Slide2PixelError(f"There is no class {index}: the network has {classes} outputs.")
    choice, batch = OneAgainstTheRest(index % classes), probe_batch(side)
    outputs = _logits(network, batch)
    for name, layer in reversed(list(network.named_modules())):
        if isinstance(layer, nn.Linear) and layer.out_features == classes:
            network.set_submodule(name, nn.Identity())
            with suppress(RuntimeError, IndexError):
                if torch.allclose(layer(network(batch)).ravel(), outputs):
                    return network, nn.Sequential(layer, choice)
            network.set_submodule(name, layer)
    return network, choice


def _logits(network: nn.Module, batch: torch.Tensor) -> torch.Tensor:
    """Return the outputs, after checking that they are logits which can be explained."""
    with torch.enable_grad():
        outputs: torch.Tensor = network(batch.clone().requires_grad_().clone())
    if (step := outputs.grad_fn) is None:
        raise Slide2PixelError("No gradient passes through the network. Remove no_grad or detach.")
    while step.name().startswith(_RESHAPING) and (earlier := step.next_functions[0][0]):
        step = earlier
    if step.name().startswith(("Softmax", "Sigmoid")):
        raise Slide2PixelError("The network gives probabilities. Take its softmax or sigmoid off.")
    if not torch.allclose(network(batch), outputs, atol=1e-5):
        raise Slide2PixelError("The network gives other outputs each time. Is a dropout left on?")
    return outputs.detach().ravel()
