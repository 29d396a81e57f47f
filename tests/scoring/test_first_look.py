import copy
import dataclasses

import numpy as np
import pytest
import torch

import napari_slide2pixel as s2p
from napari_slide2pixel.demo.liver import blob
from napari_slide2pixel.files.cache import make_room
from napari_slide2pixel.models.card import Growth
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.runs import feature_task, slide_task
from napari_slide2pixel.scoring import cell_screening, screening
from napari_slide2pixel.tissue.mask import find_tissue
from napari_slide2pixel.training import first_look
from tests import making
from tests.making import TILE


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model of slides that count as large; each one's lesion tile, and those computed of it."""
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    places, computed, lines = rng.integers(25, size=14), [], ["slide,label"]
    for n, place in enumerate(places):
        y, x = (np.array(divmod(place, 5)) + 0.5) * TILE
        pixels = slide_with(5, 5, [blob(rng, x, y, 50)] * (n % 2), seed=300 + n)
        lines.append(f"{making.write_slide(folder / f'{n}.tif', pixels).name},{n % 2}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    encode = feature_task.FeatureTask.encode
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feature_task, "WHOLE_UP_TO", 8)
        patch.setattr(first_look, "FEWEST_LESSONS", 50)
        patch.setattr(
            feature_task.FeatureTask,
            "encode",
            lambda task, order, *rest: computed.append(order.rows) or encode(task, order, *rest),
        )
        options = {"tile_size": TILE, "encoder": making.SMALL_ENCODER}
        s2p.train_model(folder / "manifest.csv", folder / "model", **options)
    return s2p.load_model(folder / "model"), places, computed


@pytest.fixture
def cell_model(trained):
    """The model with only the margins that are measured on the slide, so that it does screen."""
    model, lesion = trained[0], trained[0].card.lesions[0]
    assert lesion.pooling.look_margin > 0
    lesion = lesion.model_copy(
        update={"pooling": lesion.pooling.model_copy(update={"look_margin": 0})}
    )
    return dataclasses.replace(model, card=model.card.model_copy(update={"lesions": (lesion,)}))


def slide_with(columns, rows, foci, seed):
    """Return liver with some foci. It repeats after five tiles."""
    healthy = np.tile(making.liver(5 * TILE, 5 * TILE, seed=seed), (3, 3, 1))
    return making.with_infiltrate(healthy[: rows * TILE, : columns * TILE], *foci)


def test_large_slides_are_learned_from_their_nominated_tiles(trained):
    model, places, computed = trained
    assert max(map(len, computed)) <= 10
    assert all(place in rows for place, rows in zip(places[1::2], computed[1::2], strict=True))
    assert model.card.lesions[0].performance.auc == 1
    assert model.head.distilled


def assert_same_findings(screened, exact):
    assert screened.call == exact.call
    assert screened.logits[screened.exact] == pytest.approx(exact.logits[screened.exact], abs=1e-3)
    assert np.array_equal(screened.coverage.unexamined, exact.coverage.unexamined)
    for own, true in zip(screened.foci.found, exact.foci.found, strict=True):
        assert (own.peak, own.mm2) == (true.peak, pytest.approx(true.mm2, rel=1e-3))
    if screened.score_at_most is None:
        assert screened.slide_logit == pytest.approx(exact.slide_logit, abs=1e-3)
    else:
        assert exact.slide_score <= screened.score_at_most < 0.5


@pytest.mark.parametrize("way", ["first look", "first look in float32", "int8"])
def test_screening_gives_the_exact_foci(cell_model, tmp_path, monkeypatch, way):
    assert cell_model.card.first_look
    if way == "int8":
        card = cell_model.card.model_copy(update={"first_look": None})
        cell_model = dataclasses.replace(cell_model, card=card)
    monkeypatch.setenv("SLIDE2PIXEL_INT8", str(int("float32" not in way)))
    rng = np.random.default_rng(len(way))
    on_a_corner, of_50_microns = blob(rng, 7 * TILE, 7 * TILE, 70), blob(rng, 100, 9 * TILE, 50)
    pixels = slide_with(11, 10, [on_a_corner, of_50_microns], seed=300)
    slide = s2p.open_slide(making.write_slide(tmp_path / "a.tif", pixels))
    screened, exact = (s2p.score_slide(slide, cell_model, exact=each) for each in (False, True))
    assert not screened.exact.all()
    assert_same_findings(screened, exact)
    for lesion in (on_a_corner, of_50_microns):
        assert any(focus.outline.intersects(lesion) for focus in screened.foci.found)
    assert screened.score_at_most is None


@pytest.mark.parametrize("has_first_look", [True, False])
def test_with_a_third_in_doubt_a_first_look_pays_and_int8_does_not(
    cell_model, tmp_path, monkeypatch, has_first_look
):
    measure = cell_screening.Tier.__init__

    def doubt_a_third(tier, *arguments):
        measure(tier, *arguments)
        tier.doubtful_share = 1 / 3

    monkeypatch.setattr(cell_screening.Tier, "__init__", doubt_a_third)
    if not has_first_look:
        card = cell_model.card.model_copy(update={"first_look": None})
        cell_model = dataclasses.replace(cell_model, card=card)
    path = making.write_slide(tmp_path / "a.tif", slide_with(10, 10, [], seed=303 + has_first_look))
    assert s2p.score_slide(s2p.open_slide(path), cell_model).exact.all() != has_first_look


def test_a_healthy_slides_approximate_score_is_marked_and_bounded(cell_model, tmp_path):
    path = making.write_slide(tmp_path / "a.tif", slide_with(10, 10, [], seed=302))
    (row,) = s2p.score_study(path, cell_model, tmp_path / "out").to_dict("records")
    saved = ResultsFolder(tmp_path / "out")
    assert row["approximate"]
    microns = cell_model.card.pooling.window * 16 * cell_model.card.mpp
    assert f"squares of {microns:.0f} µm, and can miss a smaller lesion" in saved.caption
    assert saved.records["a"].score_text.startswith("≈")
    assert saved.scores("a").score_at_most == row["score_at_most"]
    exact = s2p.score_slide(s2p.open_slide(path), cell_model, exact=True)
    assert_same_findings(saved.scores("a"), exact)


def test_a_large_slide_gets_the_exact_call_after_its_focus_is_dismissed(
    cell_model, tmp_path, monkeypatch
):
    """Its margin reaches the bar for `check`, and not the cut-off, which its size has raised."""
    monkeypatch.setattr(screening, "MOST_CONFIRMED", 2)
    lesion = cell_model.card.lesions[0]
    depth = -lesion.pooling.healthy_logit
    growth = Growth(from_tiles=50, per_doubling=depth)
    pooling = lesion.pooling.model_copy(update={"growth": growth, "look_margin": depth})
    lesions = (lesion.model_copy(update={"pooling": pooling}),)
    model = dataclasses.replace(
        cell_model, card=cell_model.card.model_copy(update={"lesions": lesions})
    )
    pixels = slide_with(10, 10, [making.FOCUS], seed=302)
    slide = s2p.open_slide(making.write_slide(tmp_path / "a.tif", pixels))
    for exact in (False, True):
        scores = s2p.score_slide(slide, model, exact=exact)
        rest = scores.without([focus.peak for focus in scores.foci.found])
        assert (scores.call, rest.call) == ("suspected", "not found")


def test_exact_scores_stay_when_a_run_resumes_with_screening(cell_model, tmp_path, monkeypatch):
    path = making.write_slide(tmp_path / "a.tif", slide_with(2, 2, [], seed=302))
    exact = s2p.score_study(path, cell_model, tmp_path / "out", exact=True)
    monkeypatch.delattr(slide_task, "score_lesions")
    assert s2p.score_study(path, cell_model, tmp_path / "out").equals(exact)


@pytest.mark.usefixtures("empty_cache")
def test_a_corrected_tissue_mask_gives_the_same_with_features_cached_before(cell_model, tmp_path):
    slide = s2p.open_slide(making.write_slide(tmp_path / "a.tif", slide_with(2, 2, [], seed=302)))
    found = find_tissue(slide)
    cells = found.cells.copy()
    cells[::2] = False
    fresh = s2p.score_slide(slide, cell_model, tissue=found.corrected(cells, found.ink))
    make_room(0)
    whole = s2p.score_slide(slide, cell_model)
    again = s2p.score_slide(slide, cell_model, tissue=found.corrected(cells, found.ink))
    assert again.strangeness == fresh.strangeness != whole.strangeness


def test_a_first_look_that_is_far_off_on_a_slide_is_not_believed(cell_model, tmp_path, monkeypatch):
    monkeypatch.setattr(screening, "FEWEST_TILES", 1)
    monkeypatch.setenv("SLIDE2PIXEL_INT8", "0")
    head = copy.deepcopy(cell_model.head)
    head.look = 30 * torch.randn(head.look.shape, generator=torch.Generator().manual_seed(0))
    pixels = slide_with(7, 7, [making.FOCUS], seed=8)
    slide = s2p.open_slide(making.write_slide(tmp_path / "a.tif", pixels))
    scores = s2p.score_slide(slide, dataclasses.replace(cell_model, head=head))
    assert (scores.call, scores.exact.all()) == ("suspected", True)
