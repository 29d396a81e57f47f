"""A linear tile scorer from slide labels: the warm start that keeps max-pooling from collapsing.

Every tile of a lesion-free slide is known to be healthy, so healthy tissue's mean and covariance
can be measured directly. The scorer is the matched filter for the lesion against that background.
Its target, the mean lesion tile, is found by letting each lesion slide nominate its best tile.
"""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.training.bags import Bags
from napari_slide2pixel.training.figures import Logits, SlideLabels, cross_entropy

SHRINKAGE = 0.3  # added to each variance, as a share of the mean variance
BACKGROUND_TILES = 20_000
NOMINATION_ROUNDS = 3
UNUSUAL_TILES = 4


@dataclass(frozen=True)
class LinearScorer:
    """A linear function from a tile's features to its logit, with what was found in fitting it."""

    centre: torch.Tensor
    weight: torch.Tensor
    bias: float
    validation_logits: Logits
    unusual_tiles: list[list[int]]
    """For each training slide, the tiles that lie farthest from healthy tissue."""

    def logits(self, bag: torch.Tensor) -> torch.Tensor:
        return bag @ self.weight - self.centre @ self.weight + self.bias


def fit_linear(training: Bags, validation: Bags, seed: int, progress: Progress) -> LinearScorer:
    centre, whitening = _background(training.with_label(0), seed, progress)
    guesses, unusual = _first_guesses(training, centre, whitening, progress)

    # Filters are (guesses, features). Each lesion slide has its own, blind to its own nominee.
    lesion_bags = training.with_label(1)
    filters = guesses @ whitening @ whitening.T
    own_filters = filters.expand(len(lesion_bags), -1, -1)
    for _ in range(NOMINATION_ROUNDS):
        bags = lesion_bags.stream("Looking for the lesion", progress)
        nominees = torch.stack(
            [bag[(bag @ own.T).argmax(0)] for bag, own in zip(bags, own_filters, strict=True)]
        )
        each = (nominees - centre) @ whitening @ whitening.T
        filters = each.mean(0)
        own_filters = (each.sum(0) - each) / (len(each) - 1) if len(each) > 1 else each

    def top(bag: torch.Tensor, used: torch.Tensor) -> list[float]:
        return ((bag @ used.T).amax(0) - used @ centre).tolist()

    remaining = iter(own_filters)
    bags = training.stream("Comparing first guesses", progress)
    tops = [
        top(bag, next(remaining) if label else filters)
        for bag, label in zip(bags, training.labels, strict=True)
    ]
    fits = [_calibrate(column, training.labels) for column in np.array(tops).T]
    best = int(np.argmin([cross_entropy(training.labels, logits) for _, _, logits in fits]))
    slope, bias, _ = fits[best]
    # The validation slides judge a scorer in which they had no say. Only then do they help to scale
    # it: healthy slides respond more when they are new.
    unseen = [top(bag, filters)[best] for bag in validation.stream("Validating", progress)]
    judged, labels = slope * np.array(unseen) + bias, np.r_[training.labels, validation.labels]
    # They count double.
    responses = np.r_[np.array(tops)[:, best], unseen, unseen]
    slope, bias, _ = _calibrate(responses, np.r_[labels, validation.labels])
    return LinearScorer(centre, slope * filters[best], bias, judged, unusual)


def _background(healthy: Bags, seed: int, progress: Progress) -> tuple[torch.Tensor, torch.Tensor]:
    """Return healthy tiles' mean, and the matrix that gives them unit covariance."""
    generator = torch.Generator().manual_seed(seed)
    per_bag = ceil_div(BACKGROUND_TILES, len(healthy))
    count, total, products = 0, torch.zeros(()), torch.zeros(())
    for bag in healthy.stream("Measuring healthy tissue", progress):
        sample = bag[torch.randperm(len(bag), generator=generator)[:per_bag]].double()
        if not count:
            total, products = sample.new_zeros(bag.shape[1]), sample.new_zeros(bag.shape[1:] * 2)
        count += len(sample)
        total += sample.sum(0)
        products.addmm_(sample.T, sample)
    mean = total / count
    covariance = products.div_(count).addr_(mean, mean, alpha=-1)
    covariance.diagonal().add_(SHRINKAGE * covariance.diagonal().mean() + 1e-10)
    root = torch.linalg.cholesky(covariance, upper=True).float()
    whitening = torch.linalg.solve_triangular(root, torch.eye(len(root)), upper=True)
    return mean.float(), whitening


def _first_guesses(
    training: Bags, centre: torch.Tensor, whitening: torch.Tensor, progress: Progress
) -> tuple[torch.Tensor, list[list[int]]]:
    """Return three ways in which lesion slides differ from the others, and the unusual tiles.

    The oddest tile finds a small lesion, the features' maxima one that is less odd than folds and
    dust, and the mean a diffuse one.
    """
    sums = torch.zeros(2, 3, len(centre))
    unusual = []
    bags = training.stream("Finding unusual tiles", progress)
    for bag, label in zip(bags, training.labels, strict=True):
        distances = torch.cat(
            [((part - centre) @ whitening).norm(dim=1) for part in bag.split(512)]
        )
        oddest = distances.topk(min(UNUSUAL_TILES, len(bag))).indices
        unusual.append(oddest.tolist())
        sums[label] += torch.stack([bag[oddest[0]], bag.amax(0), bag.mean(0)])
    healthy, lesion = np.bincount(training.labels).tolist()
    return sums[1] / lesion - sums[0] / healthy, unusual


def _calibrate(tops: Logits, labels: SlideLabels) -> tuple[float, float, Logits]:
    """Return the slope and bias that turn slides' top responses into logits, and the logits."""
    spread = tops.std() or 1.0
    line = LogisticRegression(C=10).fit(tops[:, None] / spread, labels)  # a mild penalty
    # A falling line would turn the maximum into a minimum.
    slope = max(float(line.coef_[0, 0]), 1e-3) / spread
    bias = float(line.intercept_[0] + (line.coef_[0, 0] / spread - slope) * tops.mean())
    return float(slope), bias, slope * tops + bias
