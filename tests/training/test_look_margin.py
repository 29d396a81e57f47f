import numpy as np
import pytest
import torch

from napari_slide2pixel.models.card import Pooling
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.training.first_look import Pairs, with_first_look


@pytest.mark.parametrize(
    ("window", "variance"), [(9, 1 - 0.75 / 8), (17, 1 / 4 - (1 / 4 - 1 / 9) / 8), (35, 1 / 16)]
)
def test_the_margin_is_three_deviations_of_the_error_in_the_models_own_window(window, variance):
    """Each block is off by a deviation of 1, so a square of n blocks has a variance of 1 / n."""
    rng, slides = np.random.default_rng(0), []
    for part in range(5):
        exact = rng.uniform(-20, 20, (1000, 1)).repeat(16, axis=1)
        rough = exact + rng.normal(size=exact.shape)
        slides.append((part, *(np.hstack([np.ones_like(own), own]) for own in (rough, exact))))
    pooling = Pooling(cells=32, window=window, healthy_logit=-15)
    head = with_first_look(CellHead(torch.ones(1, 1), torch.zeros(1), pooling), Pairs(slides))
    assert head.pooling.look_margin == pytest.approx(3 * variance**0.5, rel=0.05)
    assert head.look.tolist() == pytest.approx([1, 0], abs=0.03)
