"""A CUDA GPU's results beside the processor's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import napari_slide2pixel as s2p
from napari_slide2pixel.explaining.explain import explain_tiles
from tests import making
from tests.encoders.test_device import precision_flags
from tests.making import TILE

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")

CORNERS = [(x * TILE, y * TILE) for x in range(4) for y in range(3)]


@pytest.fixture
def on(model_folder, monkeypatch, tmp_path):
    """Return the model on a device, with a feature cache that no other device has filled."""

    def load(name, folder=model_folder):
        monkeypatch.setenv("SLIDE2PIXEL_DEVICE", name)
        monkeypatch.setenv("SLIDE2PIXEL_CACHE", str(tmp_path / name))
        model = s2p.load_model(folder)
        assert model.encoder.device.type == name
        model.encoder.rest()
        return model

    return load


@pytest.fixture
def _tf32_wanted_by_others(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)


@pytest.mark.usefixtures("_tf32_wanted_by_others")
def test_exact_features_and_scores_are_the_processors(on, slide):
    tiles = [slide.read(x, y, TILE, TILE) for x, y in CORNERS]
    model = on("cpu")
    features, scores = model.encoder.exact.features(tiles), s2p.score_slide(slide, model)
    model = on("cuda")
    assert model.encoder.exact.features(tiles) == pytest.approx(features, abs=1e-4)
    assert s2p.score_slide(slide, model).logits == pytest.approx(scores.logits, abs=1e-3)


def test_screening_in_half_precision_keeps_the_promise(on, tmp_path):
    pixels = making.liver(14 * TILE, 14 * TILE, [making.FOCUS])
    slide, model = s2p.open_slide(making.write_slide(tmp_path / "s.tif", pixels)), on("cuda")
    screened, exact = (s2p.score_slide(slide, model, exact=each) for each in (False, True))
    assert screened.exact.mean() < 0.5
    assert screened.top(10) == exact.top(10)
    assert (screened.tiles["score"] - exact.tiles["score"]).abs().max() < 0.05
    assert np.array_equal(screened.logits >= 0, exact.logits >= 0)


@pytest.mark.usefixtures("_tf32_wanted_by_others")
def test_all_maps_are_the_processors(on, slide):
    expected, found = (
        list(explain_tiles(slide, on(name), CORNERS, steady=True)) for name in ("cpu", "cuda")
    )
    for theirs, ours in zip(expected, found, strict=True):
        assert ours.score == pytest.approx(theirs.score, abs=1e-4)
        for kind in ("abs", "mean", "var", "evidence", "steady"):
            assert np.abs(ours.ranks(kind) - theirs.ranks(kind)).max() < 0.02, kind


def test_scoring_and_explaining_at_once_change_neither_results_nor_flags(on, slide):
    model, flags = on("cuda"), precision_flags()
    tiles = [slide.read(x, y, TILE, TILE) for x, y in CORNERS]
    jobs = [
        lambda: model.encoder.exact.features(tiles),
        lambda: model.encoder.half.features(tiles),
        lambda: s2p.explain_tile(slide, model, 3 * TILE, TILE).ranks(),
    ]
    alone = [job() for job in jobs]
    with ThreadPoolExecutor(len(jobs)) as pool:
        together = list(pool.map(lambda job: job(), jobs * 20))
    assert all(map(np.array_equal, together, alone * 20))
    assert precision_flags() == flags


def test_a_cell_models_foci_and_maps_are_the_processors(on, cell_model_folder, slide):
    found = []
    for name in ("cpu", "cuda"):
        scores = s2p.score_slide(slide, model := on(name, cell_model_folder))
        found.append((scores, s2p.explain_tile(slide, model, *scores.top(1)[0][:2])))
    (expected, theirs), (scores, ours) = found
    assert scores.logits == pytest.approx(expected.logits, abs=1e-3)
    assert scores.lesion_mm2 == pytest.approx(expected.lesion_mm2, rel=1e-3)
    assert np.abs(ours.ranks() - theirs.ranks()).max() < 0.02
