import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import napari_slide2pixel as s2p
from napari_slide2pixel.models.familiarity import SAMPLE_TILES
from napari_slide2pixel.scoring import screening
from tests import making
from tests.making import TILE


def assert_promise(logits, is_exact, truth):
    top = np.argsort(-truth)[:10]
    assert np.argsort(-logits)[:10].tolist() == top.tolist()
    assert is_exact[top].all()
    assert logits[is_exact] == pytest.approx(truth[is_exact], abs=1e-3)
    assert np.abs(expit(logits) - expit(truth)).max() <= 0.05
    assert np.array_equal(logits >= 0, truth >= 0)


def confirm(rough, truth):
    return screening.screen_and_confirm(len(truth), rough.__getitem__, truth.__getitem__)


@given(st.integers(0, 999), st.sampled_from([0.01, 1, 30]), st.floats(-8, 2), st.floats(-1, 1))
def test_the_promise_holds_for_any_scale_of_head(seed, gain, centre, bias):
    rng = np.random.default_rng(seed)
    truth = gain * rng.normal(centre, 2, 1000)
    assert_promise(*confirm(truth + gain * rng.normal(bias, 0.2, 1000), truth), truth)


def test_a_mostly_healthy_slide_needs_few_exact_tiles():
    rng = np.random.default_rng(0)
    truth = np.append(rng.normal(-7, 2, 2999), 5)
    logits, is_exact = confirm(truth + rng.normal(0, 0.2, 3000), truth)
    assert_promise(logits, is_exact, truth)
    assert is_exact.mean() < 0.1


@pytest.mark.parametrize("spoilt", [slice(None), slice(None, None, 50)])
@pytest.mark.parametrize("value", [np.nan, -np.inf, np.inf])
def test_a_rough_engine_that_overflows_is_not_believed(spoilt, value):
    truth = np.random.default_rng(0).normal(-5, 3, 500)
    rough = truth.copy()
    rough[spoilt] = value
    assert_promise(*confirm(rough, truth), truth)


def test_a_rough_engine_that_is_far_off_is_given_up_after_the_sample():
    rng, asked = np.random.default_rng(0), []
    truth = rng.normal(-5, 3, 500)

    def rough(rows):
        asked.extend(rows)
        return rng.normal(-5, 3, len(rows))

    assert screening.screen_and_confirm(500, rough, truth.__getitem__)[1].all()
    assert len(asked) == SAMPLE_TILES


@pytest.mark.parametrize("calibrated", [True, False])
def test_int8_keeps_the_promise_and_leaves_no_trace_in_exact_scores(
    tmp_path, model, monkeypatch, calibrated
):
    monkeypatch.setattr(screening, "FEWEST_TILES", 1)
    monkeypatch.setattr(screening, "MOST_CONFIRMED", 1)
    assert model.card.calibration
    if not calibrated:
        model = dataclasses.replace(model, card=model.card.model_copy(update={"calibration": None}))
    pixels = making.liver(9 * TILE, 8 * TILE, [making.FOCUS], seed=int(calibrated))
    slide = s2p.open_slide(making.write_slide(tmp_path / "a.tif", pixels))
    screened = s2p.score_slide(slide, model)
    assert not screened.exact.all()
    assert s2p.score_slide(slide, model).tiles.equals(screened.tiles)
    exact = s2p.score_slide(slide, model, exact=True)
    assert exact.exact.all()
    assert (exact.logits != screened.logits)[~screened.exact].all()
    assert_promise(screened.logits, screened.exact, exact.logits)
