import copy

import numpy as np
import pytest
import tifffile
import torch
import torchvision
from safetensors.torch import load_file
from torchvision.transforms.functional import normalize, to_tensor

import napari_slide2pixel as s2p
from napari_slide2pixel.errors import CancelledError
from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.slides.slide import Slide
from tests import making
from tests.making import TILE


def test_scores_are_those_of_plain_torchvision(slide, model):
    network = torchvision.models.resnet50().eval()
    network.load_state_dict(load_file(model.encoder.weights.path))
    network.fc = copy.deepcopy(model.head)
    scores, pixels = s2p.score_slide(slide, model, exact=True), making.unseen_pixels()
    batch = torch.stack([to_tensor(pixels[y : y + n, x : x + n]) for x, y, n in scores.grid])
    with torch.no_grad():
        outputs = network(normalize(batch, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    assert len(scores.tiles) == 12
    assert np.allclose(scores.tiles["score"], outputs.softmax(1)[:, 1], atol=1e-4)
    assert scores.slide_score == scores.tiles["score"].max()
    assert scores.top(1) == [Tile(3 * TILE, TILE, TILE)]


def test_a_second_run_reads_no_tile(slide, model, monkeypatch):
    first = s2p.score_slide(slide, model, exact=True)
    monkeypatch.delattr(Slide, "read_tile")
    assert s2p.score_slide(slide, model, exact=True).tiles.equals(first.tiles)


def test_a_changed_slide_is_not_answered_from_the_cache(tmp_path, model):
    def score(pixels):
        path = making.write_slide(tmp_path / "slide.tif", pixels, compression=None)
        return s2p.score_slide(s2p.open_slide(path), model).slide_score

    focus = making.blob(np.random.default_rng(0), 64, 64, 44)
    assert score(making.liver(TILE, TILE)) < 0.5 < score(making.liver(TILE, TILE, [focus]))


@pytest.mark.parametrize("content", [None, b"", b"spoilt"])
def test_a_damaged_cache_is_computed_again(slide, model, empty_cache, content):
    first = s2p.score_slide(slide, model, exact=True)
    features, sharpness = empty_cache.glob("features/*/*/c/0/0")
    for chunk in (features, sharpness):
        chunk.unlink() if content is None else chunk.write_bytes(content)
    again = s2p.score_slide(slide, model, exact=True)
    assert (again.tiles.equals(first.tiles), again.coverage.share) == (True, first.coverage.share)


def test_a_cancelled_run_goes_on_from_where_it_stopped(slide, model, empty_cache):
    def cancel(stage, done, total):
        if total == 12 and done > 3:
            raise CancelledError

    with pytest.raises(CancelledError):
        s2p.score_slide(slide, model, progress=cancel)
    totals = []
    scores = s2p.score_slide(slide, model, progress=lambda stage, done, total: totals.append(total))
    assert len(scores.grid) == 12
    assert totals[-1] <= 8


def test_tiles_in_view_come_first(slide, model, empty_cache, monkeypatch):
    monkeypatch.setattr(model.encoder.exact, "workers", 1)
    order, corner = {}, Box(3 * TILE + 9, 2 * TILE + 9, 500, 500)
    s2p.score_slide(slide, model, on_tile=order.__setitem__, in_view=lambda: corner)
    assert next(iter(order)) == Tile(3 * TILE, 2 * TILE, TILE)


@pytest.mark.parametrize("filler", [0, 255])
def test_tissue_that_only_the_overview_has_is_damage(tmp_path, model, filler):
    pixels = making.liver(4 * TILE, 4 * TILE)
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for factor in (1, 4):
            level = pixels[::factor, ::factor].copy()
            level[:64, :64] = filler if factor == 1 else level[:64, :64]
            tiff.write(level, tile=(64, 64), subfiletype=int(factor > 1), metadata=None)
    with pytest.raises(s2p.Slide2PixelError, match="pixels there are missing"):
        s2p.score_slide(s2p.open_slide(tmp_path / "a.tif", mpp=0.5), model)
