import json

import numpy as np
import pytest
import shapely
import torch
from sklearn import metrics

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.segmenting.fit import pixel_figures
from napari_slide2pixel.segmenting.macenko import find_stains, normalise_stains
from napari_slide2pixel.segmenting.training_tiles import UNANNOTATED, labels_in
from napari_slide2pixel.segmenting.unet import dice_loss
from tests import making

STAINS = np.array([(0.9, 1.1, 0.45), (0.2, 0.9, 0.3)])
AMOUNTS = np.random.default_rng(0).uniform(0.8, 1, (64, 64, 1)) * np.eye(2)[np.tri(64, dtype=int)]


def stained(stains):
    return np.rint(256 * np.exp(-AMOUNTS @ stains) - 1).astype(np.uint8)


def test_macenko_recovers_the_stains_and_undoes_a_change_of_them():
    assert find_stains(stained(STAINS)) == pytest.approx(STAINS, abs=0.05)
    other = stained(np.array([(0.7, 0.7, 0.5), (0.25, 1.2, 0.5)]))
    assert np.abs(normalise_stains(other, STAINS) - stained(STAINS).astype(int)).mean() < 3


@pytest.mark.parametrize(
    "tile",
    [np.full((64, 64, 3), level, np.uint8) for level in (0, 128, 244, 255)]
    + [stained(STAINS[[1, 1]])],
    ids=["black", "grey", "glass", "white", "one stain"],
)
def test_a_tile_without_two_stains_stays_as_it_is(tile):
    assert np.array_equal(normalise_stains(tile, STAINS), tile)


def test_dice_loss_on_paper():
    lesion = torch.tensor([[[1.0, 0.5], [0.0, 0.0]]])
    labels = torch.tensor([[[1, 1], [0, 0]]])
    by_class = (1 - 2 * 2 / (2.25 + 2), 1 - 2 * 1.5 / (1.25 + 2))
    assert dice_loss(torch.stack([1 - lesion, lesion], 1), labels).item() == pytest.approx(
        np.mean(by_class)
    )


def test_pixel_figures_are_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=500)
    level = np.clip(rng.integers(7, size=500) + 3 * truth, 0, 9)
    counts, predicted = np.zeros((2, 2, 10)), (level > 4).astype(int)
    np.add.at(counts, (truth, predicted, level), 1)
    scorers = (metrics.f1_score, metrics.precision_score, metrics.recall_score)
    expected = [
        *(score(truth, predicted) for score in scorers),
        metrics.roc_auc_score(truth, level),
    ]
    assert list(pixel_figures(counts).model_dump().values()) == pytest.approx(expected)


def test_a_small_area_shows_inside_a_large_one_and_parenchyma_is_healthy():
    areas = {"Mitosis": (1, 1, 2, 2), "Parenchyma": (0, 0, 3, 3), "NECROSIS": (3, 0, 4, 2)}
    annotations = Annotations(Region(shapely.box(*box), name) for name, box in areas.items())
    labels = labels_in(annotations, Tile(0, 0, 4), 4, ["healthy", "Mitosis", "Necrosis"])
    assert labels[1:3].tolist() == [[0, 1, 0, 2], [0, 0, 0, UNANNOTATED]]


def test_a_trained_segmenter_outlines_an_unseen_lesion(run, segmenter_folder, slide, tmp_path):
    card = json.loads((segmenter_folder / "segmenter.json").read_text())
    assert (card["studies"], card["test"]["studies"]) == (["S0", "S1", "S2"], ["S3"])
    assert card["test"]["all_pixels"]["Necrosis"]["dice"] > 0.7
    assert card["test"]["annotated_pixels"]["Necrosis"]["dice"] is None

    assert run("segment", slide.path, "--model", segmenter_folder, "-o", tmp_path)[0] == 0
    whole = (0, 0, slide.width, slide.height)
    saved = s2p.read_annotations(tmp_path / "unseen.predicted.geojson", slide).mask(*whole)
    predicted = s2p.Segmentation(slide, s2p.load_segmenter(segmenter_folder)).mask(*whole)
    truth = Annotations([Region(making.FOCUS)]).mask(*whole)
    assert metrics.f1_score(predicted.ravel(), saved.ravel()) > 0.97
    assert metrics.f1_score(truth.ravel(), predicted.ravel()) > 0.6


def test_the_core_of_a_lesion_inside_a_healthy_outline_is_lesion():
    areas = [
        Region(shapely.box(0, 0, 9, 9), "Necrosis"),
        Region(shapely.box(0, 0, 99, 99), "Normal"),
    ]
    assert labels_in(Annotations(areas), Tile(4, 4, 4), 4, ["healthy", "Necrosis"]).all()


def test_folds_and_frames_are_not_learned_as_lesions(tmp_path):
    making.write_slide(tmp_path / "a.tif", making.noise(256, 256))
    areas = [(shapely.box(0, 0, 99, 99), name) for name in ("Fold", "ROI", "Benign")]
    making.write_geojson(tmp_path / "a.geojson", *areas)
    (tmp_path / "m.csv").write_text("slide,annotations\na.tif,a.geojson")
    with pytest.raises(s2p.Slide2PixelError, match=r"has a lesion.*Benign, Fold, ROI"):
        s2p.train_segmenter(tmp_path / "m.csv", tmp_path / "out")
