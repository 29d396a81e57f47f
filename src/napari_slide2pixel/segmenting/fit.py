"""Training the U-Net, and measuring it."""

import copy
from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from napari_slide2pixel.encoders.runtimes.device import using
from napari_slide2pixel.geometry import Pixels, ceil_div
from napari_slide2pixel.progress import EPOCHS_STAGE, Progress
from napari_slide2pixel.segmenting.card import PartFigures, PixelFigures
from napari_slide2pixel.segmenting.training_tiles import UNANNOTATED, TrainingTile, as_trained
from napari_slide2pixel.segmenting.unet import device_of, dice_loss, predict, probabilities
from napari_slide2pixel.statistics.counts import Floats, auc_from_histograms, ratio

BATCH, LEARNING_RATE = 6, 1e-3
HEALTHY_IN_BATCH = 6
_BINS = 1024


def fit_unet(
    unet: nn.Module,
    training: Sequence[TrainingTile],
    validation: Sequence[TrainingTile],
    *,
    healthy: Sequence[TrainingTile] = (),
    epochs: int,
    crop: int,
    seed: int,
    progress: Progress,
) -> list[float]:
    """Train the U-Net, leave it at its best epoch, and return each epoch's validation loss.

    An epoch is one pass over `training`. Tiles of `healthy` join each batch, in turn.
    """
    rng, steps = np.random.default_rng(seed), ceil_div(len(training), BATCH)
    optimiser = torch.optim.AdamW(unet.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, max(epochs * steps, 10), pct_start=0.15
    )
    losses, device = list[float](), device_of(unet)
    in_turn = cycle([healthy[row] for row in rng.permutation(len(healthy))])
    for epoch in range(epochs):
        progress(EPOCHS_STAGE, epoch, epochs)
        unet.train()
        for done, rows in enumerate(np.array_split(rng.permutation(len(training)), steps)):
            progress("Training", done, steps)
            batch = [*(training[row] for row in rows), *islice(in_turn, HEALTHY_IN_BATCH)]
            tiles, labels = zip(*(_varied(each, crop, rng) for each in batch), strict=True)
            with using(device):
                predicted = probabilities(unet, np.stack(tiles))
                optimiser.zero_grad()
                dice_loss(predicted, torch.tensor(np.stack(labels), device=device)).backward()
                optimiser.step()
            schedule.step()
        losses.append(_loss(unet.eval(), validation))
        if np.argmin(losses) == epoch:
            with using(device):
                best = copy.deepcopy(unet.state_dict())
    progress(EPOCHS_STAGE, epochs, epochs)
    with using(device):
        unet.load_state_dict(best)
    return losses


def measure(
    unet: nn.Module,
    examples: Sequence[TrainingTile],
    healthy: Sequence[TrainingTile],
    classes: Sequence[str],
    studies: list[str],
) -> PartFigures:
    # (all pixels or annotated ones, class, truly of it, predicted to be, probability)
    counts = np.zeros((2, len(classes), 2, 2, _BINS))
    for example in examples:
        pixels, labels = example.read()
        predicted = predict(unet, pixels)
        bins, best = (predicted * (_BINS - 1)).round().astype(int), predicted.argmax(0)
        for label, own in enumerate(bins):
            cells = ((as_trained(labels) == label) * 2 + (best == label)) * _BINS + own
            for scope, counted in enumerate((cells.ravel(), cells[labels != UNANNOTATED])):
                counts[scope, label] += np.bincount(counted, minlength=4 * _BINS).reshape(2, 2, -1)
    everywhere, annotated = (
        dict(zip(classes, map(pixel_figures, own), strict=True)) for own in counts
    )
    return PartFigures(
        studies=studies,
        tiles=len(examples),
        all_pixels=everywhere,
        annotated_pixels=annotated,
        healthy_tiles=len(healthy),
        healthy_tiles_marked=sum(
            bool(predict(unet, each.read()[0]).argmax(0).any()) for each in healthy
        ),
    )


def pixel_figures(counts: Floats) -> PixelFigures:
    """Return a class's figures from pixel counts by (truth, prediction, probability).

    All are undefined if the truth has only one value.
    """
    (_, false), (missed, found) = table = counts.sum(-1)
    if not table.sum(1).all():
        return PixelFigures()
    return PixelFigures(
        dice=2 * found / (2 * found + false + missed),
        precision=found / (found + false) if found + false else None,
        recall=found / (found + missed),
        auc=auc_from_histograms(*counts.sum(1)).item(),
    )


def _loss(unet: nn.Module, examples: Sequence[TrainingTile]) -> float:
    """The Dice loss of all the examples as one batch, which would not fit in memory."""
    shared, squares = np.zeros(1), np.zeros(1)
    for pixels, labels in map(TrainingTile.read, examples):
        predicted = predict(unet, pixels)
        truth = as_trained(labels) == np.arange(len(predicted))[:, None, None]
        shared = shared + (predicted * truth).sum((1, 2))
        squares = squares + (predicted**2 + truth).sum((1, 2))
    return float(np.nanmean(1 - 2 * ratio(shared, squares)))


def _varied(
    example: TrainingTile, crop: int, rng: np.random.Generator
) -> tuple[Pixels, NDArray[np.int64]]:
    """Return a crop, rotated and tinted at random. Two in three hold an annotated pixel."""
    pixels, labels = example.read()
    side, annotated = len(labels), np.argwhere(labels != UNANNOTATED)
    corner = rng.integers(side - crop + 1, size=2)
    if rng.random() < 2 / 3:
        corner = np.clip(rng.choice(annotated) - rng.integers(crop, size=2), 0, side - crop)
    planes = np.dstack([pixels, labels])[corner[0] :, corner[1] :][:crop, :crop]
    planes = np.rot90(planes[:: rng.choice((1, -1))], int(rng.integers(4)))
    gamma = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.07, 3))
    return (255 * (planes[..., :3] / 255) ** gamma).astype(np.uint8), as_trained(planes[..., 3])
