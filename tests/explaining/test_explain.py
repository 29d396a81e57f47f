import copy
import dataclasses

import numpy as np
import pytest
import torch
import torchvision
from captum.attr import LayerAttribution, LayerGradientXActivation
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from safetensors.torch import load_file
from scipy.stats import rankdata
from torchvision.transforms.functional import normalize, to_tensor

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.backbones import normalised
from napari_slide2pixel.explaining.attribution import Attributor
from napari_slide2pixel.explaining.explanation import percentile_ranks
from tests import making
from tests.making import TILE

LAYERS = [
    "layer1.0.downsample.0",
    "layer1.2.conv2",
    "layer2.0.downsample.0",
    "layer2.2.conv2",
    "layer3.0.conv1",
    "layer3.1.conv2",
    "layer3.3.conv1",
    "layer3.4.conv3",
    "layer4.0.conv2",
    "layer4.1.conv3",
]


def captum_ranks(model, pixels, layers=(*LAYERS, "layer4"), logit=None):
    """Use nothing of ours but the weights."""
    network = torchvision.models.resnet50().eval()
    network.load_state_dict(load_file(model.encoder.weights.path))
    network.fc = copy.deepcopy(model.head)
    image = normalize(to_tensor(pixels.copy()), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    method = LayerGradientXActivation(
        (lambda batch: logit(network, batch)) if logit else lambda b: network(b).diff(dim=1)[:, 0],
        [network.get_submodule(name) for name in layers],
    )
    *layers, last = (each.detach() for each in method.attribute(image[None]))

    def ranked(maps):
        size = pixels.shape[:2]
        total = sum(LayerAttribution.interpolate(each[None], size, "bilinear") for each in maps)
        return (rankdata(total, "min").reshape(size) - 1) / total.numel()

    return {
        "abs": ranked(each.abs().mean(1) for each in layers),
        "mean": ranked(each.mean(1) for each in layers),
        "var": ranked(each.var(1, correction=0) for each in layers),
        "evidence": ranked([last.sum(1)]),
    }


@pytest.mark.parametrize(("column", "gain"), [(0, 1), (3, 1), (3, 300)])
def test_ranks_agree_with_captum(slide, model, column, gain):
    head = copy.deepcopy(model.head)
    for parameter in head[-1].parameters():
        parameter.mul_(gain)
    model = dataclasses.replace(model, head=head)
    explanation = s2p.explain_tile(slide, model, column * TILE, TILE)
    assert gain == 1 or explanation.score == 1
    for kind, expected in captum_ranks(model, slide.read(column * TILE, TILE, TILE, TILE)).items():
        assert np.abs(explanation.ranks(kind) - expected).max() < 0.02, kind


def test_the_explained_score_is_the_tiles_score(slide, model):
    top = s2p.score_slide(slide, model).tiles.nlargest(2, "score").iloc[-1]
    assert s2p.explain_tile(slide, model, top.x, top.y).score == pytest.approx(top.score, abs=1e-4)


def test_a_batch_gives_each_tiles_own_maps(slide, model):
    attributor = Attributor(model.encoder)
    tiles = [slide.read(x, TILE, TILE, TILE) for x in (0, 3 * TILE)]
    _, together = attributor.attribute(model.head, tiles)
    for tile, maps in zip(tiles, together, strict=True):
        for own, batched in zip(attributor.attribute(model.head, [tile])[1][0], maps, strict=True):
            assert np.abs(percentile_ranks(own) - percentile_ranks(batched)).max() < 0.02


def test_the_mask_is_the_top_share_of_pixels(slide, model):
    explanation = s2p.explain_tile(slide, model, 3 * TILE, TILE)
    assert explanation.mask(0.9, "abs").mean() == pytest.approx(0.1, abs=1e-3)
    with pytest.raises(s2p.Slide2PixelError, match="abs, mean, var, evidence"):
        explanation.ranks("max")


def test_a_tile_off_the_slide_is_an_error(slide, model):
    with pytest.raises(s2p.Slide2PixelError, match="outside"):
        s2p.explain_tile(slide, model, slide.width, 0)


@given(arrays(np.float32, (4, 4), elements=st.integers(-3, 3)))
def test_a_rank_is_the_share_strictly_smaller(values):
    expected = (values.ravel() < values[..., None]).mean(axis=-1)
    assert np.array_equal(percentile_ranks(values), expected)


def test_the_steady_map_is_the_turned_evidence_of_a_wider_view(slide, model):
    stages = torch.nn.Sequential(*list(model.encoder.network.children())[:8])

    def last_stage(pixels):
        return stages(normalised(torch.tensor(pixels.copy()[None])))[0]

    pooled = last_stage(slide.read(3 * TILE, TILE, TILE, TILE)).mean((1, 2)).requires_grad_()
    (weights,) = torch.autograd.grad(model.head(pooled).diff(), pooled)
    wide = slide.read(3 * TILE - 32, TILE - 32, TILE + 64, TILE + 64)
    cells = sum(
        np.rot90(np.tensordot(weights.numpy(), last_stage(np.rot90(wide, n)).numpy(), 1), -n)
        for n in range(4)
    )
    enlarged = np.asarray(Image.fromarray(cells).resize((TILE + 64,) * 2, Image.BILINEAR))
    explanation = s2p.explain_tile(slide, model, 3 * TILE, TILE, steady=True)
    assert (
        np.abs(explanation.ranks("steady") - percentile_ranks(enlarged[32:-32, 32:-32])).max()
        < 0.02
    )
    assert np.array_equal(
        explanation.ranks(), s2p.explain_tile(slide, model, 3 * TILE, TILE).ranks()
    )


def test_a_cell_models_ranks_agree_with_captum_on_its_best_window(cell_model, tmp_path):
    pixels = making.unseen_pixels()[TILE : 2 * TILE, 3 * TILE : 4 * TILE]
    slide = s2p.open_slide(making.write_slide(tmp_path / "one.tif", pixels))

    def best_window(network, batch):
        cells = torch.nn.Sequential(*list(network.children())[:7])(batch)
        return cell_model.head(cells.flatten(1)).diff(dim=1)[:, 0]

    layers = [name.removeprefix("kept.") for name in cell_model.encoder.anatomy.contextual]
    expected = captum_ranks(cell_model, pixels, (*layers, "layer3"), best_window)
    explanation = s2p.explain_tile(slide, cell_model, 0, 0)
    for kind in ("abs", "mean", "var"):
        assert np.abs(explanation.ranks(kind) - expected[kind]).max() < 0.02, kind


def test_the_cell_map_keeps_its_sign_and_the_tile_its_score(slide, cell_model):
    scores = s2p.score_slide(slide, cell_model)
    best, *_, least = s2p.explain_tiles(slide, cell_model, scores.top(12)[::11])
    assert best.score == pytest.approx(scores.slide_score, abs=1e-4)
    assert least.score == pytest.approx(scores.tiles["score"].min(), abs=1e-4)
    assert best.cells[3:5, 3:5].min() > 0 > np.nanmedian(least.cells)
