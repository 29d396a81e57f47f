"""Explaining only the part of a tile that a window can see."""

import numpy as np
import pytest
import timm
import torch
from captum.attr import LayerAttribution, LayerGradientXActivation

from napari_slide2pixel.encoders.cells import CellNetwork
from napari_slide2pixel.encoders.pretrained import pretrained_encoder
from napari_slide2pixel.explaining.attribution import Attributor
from napari_slide2pixel.explaining.reach import reach_of, seen_by
from napari_slide2pixel.models.card import Pooling
from napari_slide2pixel.models.cell_head import CellHead
from tests import making


@pytest.mark.parametrize(("name", "reach"), [("resnet18", (7, 6)), ("seresnet18", (24, 24))])
def test_the_reach_is_half_the_receptive_field_or_with_global_pooling_the_tile(name, reach):
    """ResNet18's third stage sees 211 px: 105 to either side of a cell's first pixel."""
    torch.manual_seed(0)
    network = CellNetwork(timm.create_model(name, zero_init_last=False), "layer4").eval()
    assert reach_of(network, 384, 256) == reach


def test_the_maps_of_a_part_are_captums_of_the_whole_tile():
    encoder, pixels = (
        pretrained_encoder(making.SMALL_ENCODER, 384, cells=True),
        making.liver(384, 384),
    )
    weight = torch.randn(1, 256, generator=torch.Generator().manual_seed(0))
    head = CellHead(weight, torch.zeros(1), Pooling(cells=24, window=3, healthy_logit=-9))
    window = np.zeros((24, 24), np.float32)
    window[21:, 8:11] = 1 / 9
    assert seen_by(window[None], (7, 6)) == (1, 14, 16, 10)
    method = LayerGradientXActivation(
        lambda batch: (head.cells(encoder.network(batch))[:, 0] * torch.tensor(window)).sum((1, 2)),
        [encoder.network.get_submodule(name) for name in encoder.anatomy.contextual],
    )
    layers = method.attribute(encoder.normalise(torch.tensor(pixels[None])).requires_grad_())
    expected = sum(
        LayerAttribution.interpolate(each.abs().mean(1, keepdim=True), (384, 384), "bilinear")
        for each in layers
    )[0, 0].detach()
    _, ((found, *_),) = Attributor(encoder).attribute(head, [pixels], cell_weights=[window])
    assert np.abs(found - expected.numpy()).max() < 1e-3 * expected.max()
