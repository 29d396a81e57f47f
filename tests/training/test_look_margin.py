import numpy as np
import pytest
import torch

from napari_slide2pixel.models.card import Pooling
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.progress import no_progress
from napari_slide2pixel.training import first_look
from napari_slide2pixel.training.first_look import Pairs, with_first_look


@pytest.mark.parametrize(
    ("window", "variance"), [(9, 1 - 0.75 / 8), (17, 1 / 4 - (1 / 4 - 1 / 9) / 8), (35, 1 / 16)]
)
def test_the_margin_is_three_deviations_of_the_error_in_the_models_own_window(
    window, variance, monkeypatch
):
    """Each block is off by a deviation of 1, so a square of n blocks has a variance of 1 / n."""
    rng, slides = np.random.default_rng(0), []
    for part in range(5):
        exact = rng.uniform(-20, 20, (1000, 1)).repeat(16, axis=1)
        rough = exact + rng.normal(size=exact.shape)
        slides.append((part, *(np.hstack([np.ones_like(own), own]) for own in (rough, exact))))
    pooling = Pooling(cells=32, window=window, healthy_logit=-15)
    monkeypatch.setattr(first_look, "FEWEST_LESSONS", np.inf)
    head = CellHead(torch.ones(1, 1), torch.zeros(1), pooling)
    head = with_first_look(head, Pairs(slides), None, no_progress)
    assert head.pooling.look_margin == pytest.approx(3 * variance**0.5, rel=0.05)
    assert head.look.tolist() == pytest.approx([1, 0], abs=0.03)


def test_the_distilled_network_learns_what_a_line_cannot_and_the_margin_holds(monkeypatch):
    """The logit rises with how far one channel lies from 5, on either side. Another is noise."""
    rng = np.random.default_rng(0)
    level = rng.normal(5.5, 1, (6, 100, 1, 1, 1)) + rng.normal(0, 0.2, (6, 100, 1, 4, 4))
    seen = np.concatenate([level, rng.normal(50, 20, level.shape)], axis=2).astype(np.float32)
    exact, ones = -15 + 10 * np.abs(level[:, :, 0] - 5), np.ones((100, 16))
    slides = [
        (
            n,
            np.hstack([ones, seen[n].transpose(0, 2, 3, 1).reshape(100, -1)]),
            np.hstack([ones, exact[n].reshape(100, -1)]),
        )
        for n in range(5)
    ]
    head = CellHead(torch.ones(1, 1), torch.zeros(1), Pooling(cells=8, window=5, healthy_logit=-15))

    def look_again(slide, rows):
        return seen[slide, rows].astype(np.float16), np.ones((len(rows), 8, 8), bool)

    errors = []
    for fewest in (np.inf, 200):
        monkeypatch.setattr(first_look, "FEWEST_LESSONS", fewest)
        taught = with_first_look(head, Pairs(slides), look_again, no_progress)
        errors.append(exact[5] - taught.estimates(torch.from_numpy(seen[5])).numpy())
    assert errors[1].std() < 0.7 * errors[0].std()
    assert abs(errors[1].mean()) < 1
    assert (
        errors[1].mean(axis=(1, 2))[exact[5].mean(axis=(1, 2)) > -7].max()
        < taught.pooling.look_margin
    )
