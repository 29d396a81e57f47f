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
