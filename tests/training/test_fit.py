import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import napari_slide2pixel as s2p
from napari_slide2pixel.training.figures import slide_figures
from napari_slide2pixel.training.fit import slide_logits

LESION = np.linspace(-2, 2, 24)


def bags_of(count, tiles, seed):
    """Return bags of all-different tiles far from the origin. One in five has a lesion tile."""
    rng = np.random.default_rng(seed)
    bags = 5 + rng.standard_normal((count, tiles, len(LESION)), np.float32)
    labels = (np.arange(count) % 5 == 0).astype(int)
    bags[labels == 1, rng.integers(tiles)] += LESION
    return list(bags), labels


@pytest.mark.parametrize(("head", "layers"), [("mlp", 3), ("linear", 1)])
def test_one_lesion_tile_in_a_thousand_is_learned(head, layers):
    module = s2p.fit_head(*bags_of(60, 1000, 0), head=head)
    bags, labels = bags_of(50, 1000, 1)
    logits = slide_logits(module, bags)
    assert roc_auc_score(labels, logits) > 0.95
    assert (logits[labels == 1] > 0).mean() >= 0.7
    assert module(torch.zeros(7, len(LESION))).shape == (7, 2)
    assert len(list(module.parameters())) == 2 * layers


def test_a_seed_fixes_the_head():
    first, second = (s2p.fit_head(*bags_of(30, 9, 0), seed=3, head="mlp") for _ in range(2))
    assert all(map(torch.equal, first.parameters(), second.parameters()))


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_labels_give_no_head(seed):
    bags, labels = bags_of(100, 50, seed)
    with pytest.raises(s2p.Slide2PixelError, match="Nothing was learned"):
        s2p.fit_head(bags, np.random.default_rng(seed).permutation(labels))


def test_bad_bags_get_a_message():
    bags, labels = bags_of(30, 9, 0)
    with pytest.raises(s2p.Slide2PixelError, match="one label"):
        s2p.fit_head(bags, labels[1:])
    bags[3][0, 0] = np.nan
    with pytest.raises(s2p.Slide2PixelError, match="finite"):
        s2p.fit_head(bags, labels)


def test_slide_figures_worked_out_on_paper():
    figures = slide_figures(np.array([0, 0, 0, 1, 1]), np.array([-3.0, -2, 1, -1, 2]))
    assert figures.auc == pytest.approx(5 / 6)
    assert (figures.lesion_free_precision, figures.lesion_free_recall) == (2 / 3, 2 / 3)
    assert (figures.lesion_precision, figures.lesion_recall) == (1 / 2, 1 / 2)
    assert slide_figures(np.array([0, 1]), np.array([-2.0, -1])).lesion_precision is None
