import copy
import dataclasses

import numpy as np
import pytest
import shapely
import torch
import torchvision
from safetensors.torch import load_file
from scipy.ndimage import uniform_filter
from torchvision.transforms.functional import normalize, to_tensor

import napari_slide2pixel as s2p
from napari_slide2pixel.demo.liver import blob
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.runs import feature_task
from napari_slide2pixel.scoring import screening
from tests import making
from tests.making import GLASS, TILE


@pytest.fixture(scope="module")
def cell_model(tmp_path_factory):
    """One that has seen lesions anywhere on a tile. The shared study has them in the middle."""
    folder, rng, lines = (
        tmp_path_factory.mktemp("anywhere"),
        np.random.default_rng(0),
        ["slide,label"],
    )
    for n in range(20):
        foci = [blob(rng, *rng.uniform(70, 4 * TILE - 70, 2), rng.uniform(40, 70))] * (n % 2)
        making.write_slide(
            folder / f"{n}.tif", making.liver(4 * TILE, 4 * TILE, foci, seed=100 + n)
        )
        lines.append(f"{n}.tif,{n % 2}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    s2p.train_model(folder / "manifest.csv", folder / "model", tile_size=TILE)
    return s2p.load_model(folder / "model")


def scored(pixels, model, tmp_path, name="a"):
    path = making.write_slide(tmp_path / f"{name}.tif", pixels)
    return s2p.score_slide(s2p.open_slide(path), model)


def test_a_tiles_score_is_its_best_window_of_torchvisions_third_stage(cell_model, tmp_path):
    pixels = making.unseen_pixels()[: 3 * TILE, 2 * TILE : 4 * TILE]
    pixels = np.hstack([pixels, pixels[:, ::-1]])
    network = torchvision.models.resnet50().eval()
    network.load_state_dict(load_file(cell_model.encoder.weights.path))
    image = normalize(to_tensor(pixels), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    tiles = image.unfold(1, TILE, TILE).unfold(2, TILE, TILE).flatten(1, 2).swapaxes(0, 1)
    with torch.no_grad():
        cells = torch.nn.Sequential(*list(network.children())[:7])(tiles).movedim(1, -1)
    logits = (cells @ cell_model.head.weight[0] + cell_model.head.bias).numpy()
    stitched = logits.reshape(3, 4, 8, 8).swapaxes(1, 2).reshape(24, 32)
    expected = uniform_filter(stitched, cell_model.card.pooling.window)[8:16, 8:24]
    scores = scored(pixels, cell_model, tmp_path)
    found = scores.logits[5:7] + scores.allowance
    assert found == pytest.approx([expected[:, :8].max(), expected[:, 8:].max()], abs=2e-3)


def hard_slide(kind, with_lesion):
    focus = blob(np.random.default_rng(1), 2 * TILE, 2 * TILE, 48)
    pixels = making.liver(4 * TILE, 4 * TILE, [focus] if with_lesion else [], seed=5).copy()
    if kind in ("edge", "core"):
        pixels[:, 2 * TILE + 70 :] = GLASS
    if kind == "core":
        pixels[:, : 2 * TILE - 70] = GLASS
    if kind == "pen":
        pixels[:, 2 * TILE + 90 :] = pixels[:, 2 * TILE + 90 :] * (0.2, 0.65, 0.55)
    return pixels, focus


@pytest.mark.parametrize("kind", ["corner", "edge", "core", "pen"])
def test_a_lesion_is_outlined_wherever_it_lies_and_its_twin_is_not(cell_model, tmp_path, kind):
    pixels, focus = hard_slide(kind, with_lesion=True)
    scores = scored(pixels, cell_model, tmp_path)
    outline = shapely.union_all([each.outline for each in scores.foci.found])
    assert scores.call == "suspected"
    assert 2 * (outline & focus).area / (outline.area + focus.area) > 0.7
    assert scores.lesion_mm2 == pytest.approx(outline.area * 0.0005**2)
    assert kind == "pen" or scores.coverage.share == 1
    twin = scored(hard_slide(kind, with_lesion=False)[0], cell_model, tmp_path, "twin")
    assert (twin.call == "suspected", twin.lesion_mm2) == (False, 0)


def test_moving_the_grid_hardly_changes_the_result(cell_model, tmp_path):
    focus = blob(np.random.default_rng(1), 2 * TILE, 2 * TILE, 80)
    pixels = making.liver(4 * TILE, 4 * TILE, [focus], seed=5)
    moved = [scored(pixels[by:, by:], cell_model, tmp_path, by) for by in (0, 37, TILE // 2)]
    assert [each.call for each in moved] == ["suspected"] * 3
    for by, scores in zip((0, 37, TILE // 2), moved, strict=True):
        outline = shapely.affinity.translate(scores.foci.found[0].outline, by, by)
        assert 2 * (outline & focus).area / (outline.area + focus.area) > 0.7


@pytest.fixture
def screening_forced(monkeypatch):
    monkeypatch.setattr(screening, "FEWEST_TILES", 1)
    monkeypatch.setattr(screening, "MOST_CONFIRMED", 1)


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


@pytest.mark.usefixtures("screening_forced")
@pytest.mark.parametrize("way", ["first look", "first look in float32", "int8"])
def test_screening_gives_the_exact_foci(cell_model, tmp_path, monkeypatch, way):
    assert cell_model.card.first_look
    if way == "int8":
        card = cell_model.card.model_copy(update={"first_look": None})
        cell_model = dataclasses.replace(cell_model, card=card)
    monkeypatch.setenv("SLIDE2PIXEL_INT8", str(int("float32" not in way)))
    rng = np.random.default_rng(len(way))
    on_a_corner, of_50_microns = blob(rng, 7 * TILE, 7 * TILE, 70), blob(rng, 100, 9 * TILE, 50)
    pixels = making.liver(11 * TILE, 10 * TILE, [on_a_corner, of_50_microns], seed=len(way))
    slide = s2p.open_slide(making.write_slide(tmp_path / "a.tif", pixels))
    screened, exact = (s2p.score_slide(slide, cell_model, exact=each) for each in (False, True))
    assert not screened.exact.all()
    assert (len(exact.foci.found), screened.score_at_most) == (2, None)
    assert_same_findings(screened, exact)


@pytest.mark.usefixtures("screening_forced")
def test_a_healthy_slides_approximate_score_is_marked_and_bounded(cell_model, tmp_path):
    path = making.write_slide(tmp_path / "a.tif", making.liver(10 * TILE, 9 * TILE, seed=7))
    (row,) = s2p.score_study(path, cell_model, tmp_path / "out").to_dict("records")
    saved = ResultsFolder(tmp_path / "out")
    assert row["approximate"]
    assert saved.records["a"].score_text.startswith("≈")
    assert saved.scores("a").score_at_most == row["score_at_most"]
    exact = s2p.score_slide(s2p.open_slide(path), cell_model, exact=True)
    assert_same_findings(saved.scores("a"), exact)


def test_a_first_look_that_is_far_off_on_a_slide_is_not_believed(cell_model, tmp_path, monkeypatch):
    monkeypatch.setattr(screening, "FEWEST_TILES", 1)
    monkeypatch.setenv("SLIDE2PIXEL_INT8", "0")
    head = copy.deepcopy(cell_model.head)
    head.look = 30 * torch.randn(head.look.shape, generator=torch.Generator().manual_seed(0))
    pixels = making.liver(7 * TILE, 7 * TILE, [making.FOCUS], seed=8)
    scores = scored(pixels, dataclasses.replace(cell_model, head=head), tmp_path)
    assert (scores.call, scores.exact.all()) == ("suspected", True)


def test_large_slides_are_learned_from_their_nominated_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_task, "WHOLE_UP_TO", 8)
    computed, lines, rng = [], ["slide,label"], np.random.default_rng(0)
    encode = feature_task.FeatureTask.encode
    monkeypatch.setattr(
        feature_task.FeatureTask,
        "encode",
        lambda task, order, progress: computed.append(order.rows) or encode(task, order, progress),
    )
    places = rng.integers(25, size=14)
    for n, place in enumerate(places):
        y, x = (np.array(divmod(place, 5)) + 0.5) * TILE
        pixels = making.liver(5 * TILE, 5 * TILE, [blob(rng, x, y, 50)] * (n % 2), seed=300 + n)
        lines.append(f"{making.write_slide(tmp_path / f'{n}.tif', pixels).name},{n % 2}")
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    metrics = s2p.train_model(tmp_path / "manifest.csv", tmp_path / "model", tile_size=TILE)
    assert max(map(len, computed)) <= 10
    assert all(place in rows for place, rows in zip(places[1::2], computed[1::2], strict=True))
    assert metrics.pooled.auc == 1
