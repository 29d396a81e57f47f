import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.metrics import roc_auc_score

from napari_slide2pixel.progress import no_progress
from napari_slide2pixel.training import cells
from napari_slide2pixel.training.bags import NO_TILES, BlockBags, PassedOver
from napari_slide2pixel.training.blocks import Filters
from napari_slide2pixel.training.cell_filters import candidate_names
from napari_slide2pixel.training.cells import fit_cells
from napari_slide2pixel.training.cut_off import choose_cut_off

CHANNELS, SLIDES = 24, 30
LABELS = (np.arange(SLIDES) % 3 == 0).astype(np.int64)
PARTS = np.array_split(np.arange(SLIDES), 5)
LESION = np.r_[np.ones(6), np.zeros(CHANNELS - 6)] / 6**0.5


def fit(tiles, lesion_blocks, strength, dust=0):
    """Train on square slides of block features, in which a square of blocks is moved."""
    rng, bags, side = np.random.default_rng(0), [], 4 * tiles
    for has_lesion in LABELS:
        blocks = rng.normal(size=(side, side, CHANNELS)) + rng.normal(0, 0.1, CHANNELS)
        blocks[*rng.integers(side, size=(2, 3)), 10:] += dust * rng.random((3, CHANNELS - 10))
        if has_lesion:
            y, x = rng.integers(side - lesion_blocks + 1, size=2)
            blocks[y : y + lesion_blocks, x : x + lesion_blocks] += strength * LESION
        rows = blocks.reshape(tiles, 4, tiles, 4, -1).swapaxes(1, 2).reshape(tiles**2, -1)
        bags.append(np.hstack([np.ones((tiles**2, 16)), rows]).astype(np.float16))
    places = np.array([(column, row) for row in range(tiles) for column in range(tiles)])
    return fit_cells(
        BlockBags(bags, LABELS, [places] * SLIDES, [[]] * SLIDES), PARTS, 32, 0.9, no_progress
    )


@pytest.mark.parametrize(
    ("tiles", "lesion_blocks", "strength", "dust"),
    [(23, 2, 7, 0), (23, 2, 7, 6), (5, 14, 1.5, 0)],
    ids=["0.05% of a slide", "0.05% and less odd than dust", "half of a slide and faint"],
)
def test_one_set_of_defaults_learns_any_size_of_lesion(tiles, lesion_blocks, strength, dust):
    trained = fit(tiles, lesion_blocks, strength, dust=dust)
    weight = trained.head.weight[0].numpy()
    assert weight @ LESION / np.linalg.norm(weight) > 0.9
    assert roc_auc_score(LABELS, trained.test_logits) > 0.97
    assert np.mean((trained.test_logits >= 0) == LABELS) >= 0.9


def test_a_small_lesion_gets_a_narrower_window_than_a_faint_wide_one():
    assert fit(5, 1, 7).choice.window < fit(5, 14, 1).choice.window


def test_test_slides_gain_nothing_from_labels_that_mean_nothing():
    assert roc_auc_score(LABELS, fit(5, 1, 0).test_logits) < 0.75


@pytest.mark.parametrize(
    ("healthy", "lesion", "cut_off"),
    [
        ([0, 1, 2], [10, 11], 4),
        ([0, 2, 4, 6], [1, 7, 8, 9], 0.25),
        ([0, 2, 4], [1, *range(5, 14)], 4.25),
    ],
    ids=["in the gap", "below all four", "below nine of ten"],
)
def test_the_cut_off_finds_nine_lesions_in_ten(healthy, lesion, cut_off):
    labels = np.r_[np.zeros(len(healthy), int), np.ones(len(lesion), int)]
    assert choose_cut_off(np.r_[healthy, lesion].astype(float), labels, 0.9) == pytest.approx(
        cut_off
    )


def test_a_healthy_slide_ten_times_larger_is_not_suspected_for_its_size():
    trained = fit(2, 2, 2.2)
    weight, pooling = trained.head.weight[0].numpy(), trained.head.pooling
    rng, blocks = np.random.default_rng(1), round(pooling.window / 8 - 3 / 8)

    def false_alarms(tiles, allowance):
        cells = rng.normal(size=(200, 4 * tiles, 4 * tiles, CHANNELS)) @ weight
        windows = sliding_window_view(cells, (blocks, blocks), (1, 2)).mean(axis=(3, 4))
        return np.mean(windows.max(axis=(1, 2)) + trained.head.bias.item() >= allowance)

    allowance = pooling.growth.allowance(7 * 7)
    assert pooling.growth.allowance(2 * 2) == 0
    assert false_alarms(7, 0) > false_alarms(2, 0) + 0.2
    assert false_alarms(7, allowance) < false_alarms(2, 0) + 0.05


def test_a_tile_that_was_passed_over_is_tissue_to_the_windows_beside_it():
    """Taken for glass, it would raise the cut-off above what scoring gives the same slides."""
    left_column = np.tile([8.0, 0, 0, 0], 4)
    rows, filters = (
        np.r_[np.ones(16), left_column][None],
        Filters(torch.ones(1, 1, 1), torch.zeros(1, 1)),
    )
    as_glass, as_tissue = (
        cells._top_windows(rows, np.array([(1, 0)]), rest, filters, 0, 32).max(axis=-1)[0]
        for rest in (NO_TILES, PassedOver(np.array([(0, 0)]), np.ones((1, 16))))
    )
    wide = cells.WINDOW_BLOCKS.index(4)
    assert as_glass[wide] == pytest.approx(8)
    assert as_tissue[wide] == pytest.approx(8 / 4)


def test_slides_that_count_again_leave_the_sensitivity_on_the_others():
    labels, scores = np.repeat([1, 1, 0], [2, 3, 5]), np.repeat([9.0, 1, 2], [2, 3, 5])
    tops = np.tile(scores[:, None, None], (1, len(candidate_names()), len(cells.WINDOW_BLOCKS)))
    slides = np.r_[np.arange(10), [0, 1] * 20]
    assert cells._choose(tops, labels, slides, 32, 0.9, None)[0].cut_off <= 1
