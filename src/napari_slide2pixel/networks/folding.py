"""A faster copy of a frozen network."""

import copy
from itertools import pairwise

import torch
from torch import nn

from napari_slide2pixel.networks.device import memory_format, using
from napari_slide2pixel.networks.layers import probe_batch

SHIFT = "folded_shift"
"""The buffer in which a folded convolution keeps what batch norm added to its output."""


def folded_copy(network: nn.Module, side: int, device: torch.device) -> nn.Module:
    """Return a faster copy on a device, with batch norms folded in if that is harmless."""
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
            folded.to(memory_format=memory_format(device))(batch)
        except RuntimeError:  # it flattens its maps with view()
            folded.to(memory_format=torch.contiguous_format)
            folded.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    with using(device):
        return folded.requires_grad_(False).to(device)
