"""A faster copy of a frozen network."""

import copy
from itertools import pairwise

import torch
from torch import nn

from napari_slide2pixel.encoders.layers import probe_batch
from napari_slide2pixel.encoders.runtimes.device import memory_format, using

SHIFT = "fused_shift"
"""The buffer in which a fused convolution keeps what batch norm added to its output."""


def fused_copy(network: nn.Module, side: int, device: torch.device) -> nn.Module:
    """Return a faster copy on a device, with batch norms fused in if that is harmless."""
    fused = copy.deepcopy(network)
    for parent in list(fused.modules()):
        for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
            if type(layer) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
                continue
            if norm.running_mean is not None and layer.out_channels == norm.num_features:
                both = nn.utils.fuse_conv_bn_eval(layer, norm)
                both.register_buffer(SHIFT, norm(torch.zeros(1, norm.num_features, 1, 1)).detach())
                setattr(parent, name, both)
                setattr(parent, next_name, nn.Identity())
    with torch.no_grad():
        expected = network(batch := probe_batch(side))
        # Neighbours in a module's list need not be neighbours in its forward pass.
        if not torch.allclose(fused(batch), expected, atol=1e-4 * expected.abs().max().item()):
            fused = copy.deepcopy(network)
        try:
            fused.to(memory_format=memory_format(device))(batch)
        except RuntimeError:  # it flattens its maps with view()
            fused.to(memory_format=torch.contiguous_format)
            fused.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    with using(device):
        return fused.requires_grad_(False).to(device)
