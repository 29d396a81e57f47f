"""The call on one slide: `not found` only where the lesion was sought in nearly all the tissue."""

import copy
import dataclasses

import numpy as np
import pandas as pd
import pytest
import shapely
import torch

import napari_slide2pixel as s2p
from napari_slide2pixel.models.card import Growth
from napari_slide2pixel.results.calls import SIZE_DOUBT
from napari_slide2pixel.results.folder import ResultsFolder
from tests import making
from tests.making import TILE
from tests.tissue.test_flaws import blurred


def healthy():
    return making.liver(4 * TILE, 4 * TILE, seed=5).copy()


def scored(pixels, model, tmp_path):
    return s2p.score_slide(s2p.open_slide(making.write_slide(tmp_path / "a.tif", pixels)), model)


def test_blur_and_pen_make_a_slide_one_to_check_in_every_place(cell_model, tmp_path, run):
    soft, inked = healthy(), healthy()
    soft[:, : 2 * TILE] = blurred(soft, 2)[:, : 2 * TILE]
    inked[:TILE] = inked[:TILE] * (0.2, 0.65, 0.55)
    for name, pixels in {"clean": healthy(), "inked": inked, "soft": soft}.items():
        making.write_slide(tmp_path / "slides" / f"{name}.tif", pixels)
    out = tmp_path / "results"
    status, printed = run("score", tmp_path / "slides", "--model", cell_model.folder, "-o", out)
    ranking = pd.read_csv(out / "ranking.csv").set_index("slide").sort_index()
    assert (status, ranking["call"].tolist()) == (0, ["not found", "check", "check"])
    assert ranking["scored_share"].tolist() == pytest.approx([1, 0.75, 0.5], abs=0.1)
    page = (out / "report.html").read_text(encoding="utf-8")
    for name, reason in {"inked": "under pen", "soft": "out of focus"}.items():
        assert reason in (message := ranking.loc[name, "message"])
        assert message in printed
        assert message in page
        saved = ResultsFolder(out).scores(name)
        fresh = s2p.score_slide(s2p.open_slide(tmp_path / "slides" / f"{name}.tif"), cell_model)
        assert saved.figures == fresh.figures
        (patch,) = saved.coverage.patches
        assert (patch.reason, patch.outline.contains(shapely.Point(50, 50))) == (reason, True)
        assert patch.mm2 == pytest.approx(saved.coverage.unexamined.sum() * 0.008**2)
    assert "no necrosis found in 100% of the tissue" in page


def test_a_tile_model_does_not_clear_a_blurred_slide(model, tmp_path):
    scores = scored(blurred(healthy(), 3), model, tmp_path)
    assert scores.call != "not found"
    assert scores.coverage.left_out["out of focus"] > 0.9


def test_a_lesion_on_a_partly_blurred_slide_is_still_suspected(cell_model, tmp_path):
    pixels = making.liver(4 * TILE, 4 * TILE, [making.FOCUS.buffer(20)], seed=5).copy()
    pixels[2 * TILE + 40 :] = blurred(pixels, 3)[2 * TILE + 40 :]
    scores = scored(pixels, cell_model, tmp_path)
    assert (scores.call, scores.coverage.share < 0.9) == ("suspected", True)


def test_a_focus_on_foreign_tissue_is_marked_and_the_lesion_is_not(cell_model, tmp_path):
    pixels = making.liver(5 * TILE, 2 * TILE, [making.FOCUS.buffer(6)], seed=5).copy()
    stripes = np.indices((TILE, TILE)).sum(axis=0) // 6 % 2
    foreign = np.where(stripes[..., None], (240, 170, 200), (200, 110, 170)).astype(np.uint8)
    # Make the scorer fall for the stripes too.
    odd, usual = cell_model.encoder.exact.features([foreign, pixels[:TILE, :TILE]]).reshape(
        2, -1, 64
    )
    lure = torch.from_numpy(np.maximum(odd.mean(axis=1) - 3 * usual.max(axis=1), 0))
    head = copy.deepcopy(cell_model.head)
    head.weight += 60 * lure / (lure @ torch.from_numpy(odd.mean(axis=1)))
    pixels[:TILE, :TILE] = foreign
    scores = scored(pixels, dataclasses.replace(cell_model, head=head), tmp_path)
    marked = {
        focus.peak.x < 2 * TILE: focus.peak in scores.unfamiliar for focus in scores.foci.found
    }
    assert marked == {True: True, False: False}
    assert scores.without(scores.unfamiliar).figures["unfamiliar_foci"] == 0


def with_growth(model, growth):
    pooling = model.card.pooling.model_copy(update={"growth": growth})
    lesions = (model.card.lesions[0].model_copy(update={"pooling": pooling}),)
    return dataclasses.replace(model, card=model.card.model_copy(update={"lesions": lesions}))


def test_what_only_a_slides_size_keeps_from_being_suspected_is_checked(cell_model, tmp_path):
    pixels = making.liver(4 * TILE, 4 * TILE, [making.FOCUS], seed=5)
    plain = scored(pixels, with_growth(cell_model, None), tmp_path)
    step = plain.slide_logit  # 16 tiles are two doublings of 4
    model = with_growth(cell_model, Growth(from_tiles=4, per_doubling=step))
    large = scored(pixels, model, tmp_path)
    assert large.logits == pytest.approx(plain.logits - 2 * step, abs=1e-3)
    assert (plain.call, large.call, large.doubts) == ("suspected", "check", (SIZE_DOUBT,))
    explained = s2p.explain_tile(s2p.open_slide(tmp_path / "a.tif"), model, *large.top(1)[0][:2])
    assert explained.score == pytest.approx(large.slide_score, abs=1e-4)
