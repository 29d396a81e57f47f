"""Linear scorers of cells, from slide labels alone.

A scorer is the matched filter for the lesion's mean features. Its background is the tissue's
covariance, to which is added what else should not count: how disturbed copies of tiles move, and
how slides of one label differ. The lesion's features are found by turns: from a first guess, take
the blocks that score high for their slide and as healthy tissue rarely does, average them, and
filter again.

The scorers of all folds are the columns of one matrix, so that each step reads each slide once.
"""

from collections.abc import Sequence

import torch

from napari_slide2pixel.models.windows import LEAST_OF_A_BLOCK
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.training import sharpening
from napari_slide2pixel.training.bags import BlockBags, Indices
from napari_slide2pixel.training.blocks import (
    MARKED_LESION,
    Filters,
    Known,
    SlideBlocks,
    known_for,
    pieces,
)

SHRINKAGES = (0.3, 2.0, 10.0)
"""Added to the standardised covariance. A low one finds subtle lesions, and a high one ignores what
only tells laboratories apart."""
_LESION_WEIGHTS = (0.0, 0.5, 0.75)
"""What lesion slides count for in the background, at each shrinkage. A lesion that fills much of a
slide must also be told from the tissue beside it, of which healthy slides may have little."""
STARTS = ("mean", "rarest", "maxima")
"""First guesses at the lesion: a slide's mean, its block least like health's oddities, and the
highest value of each feature."""
ROUNDS, _SHARPENING_ROUNDS = 5, 3
_LESION_ODDS = 1.5  # a score marks lesion if it is so much commoner on lesion slides
_PEAK_SHARE = 0.42  # and reaches so much of its slide's highest
_ODD_BLOCKS, _MOST_KNOWN_ODDITIES, _ODDNESS_SHRINKAGE = 32, 4096, 0.03
# How much the moves of disturbed blocks and whole tiles count, beside healthy tissue's variance. A
# window averages away what differs from block to block, but not what all blocks share.
_BLOCK_MOVES, _TILE_MOVES = 2, 10
_SLIVERS, _ENOUGH_SLIVERS = 0.1, 500
_SLIDE_DIFFERENCES = 0.2  # for each unit of shrinkage
_BINS, _BINS_PER_DEVIATION = 400, 10


def candidate_names() -> list[tuple[float, str]]:
    """Return the shrinkage and the start of each candidate. A sharpened one has no shrinkage."""
    return [(shrinkage, start) for shrinkage in (*SHRINKAGES, 0.0) for start in STARTS]


def fit_filters(
    bags: BlockBags, parts: Sequence[Indices], known: Known, progress: Progress
) -> Filters:
    """Return candidates for each fit: leaving out each part in turn, and last none."""
    slides = SlideBlocks(bags, parts, progress)
    background = _Background(slides, known)
    lesion = _first_guesses(slides, background).repeat(1, len(SHRINKAGES), 1)
    for _ in range(ROUNDS):
        filters = background.filters(lesion)
        lesion = _mean_above(slides, filters, _bars(slides, filters)) - background.centres
    matched = _nudged(background.filters(lesion), background, known)
    sharp = Filters(matched.weights[:, : len(STARTS)], matched.biases[:, : len(STARTS)])
    examples = sharpening.ExampleFinder(slides, known)
    for _ in range(_SHARPENING_ROUNDS):
        sharp = background.standardised(background.regression.weights(*examples.find(sharp)))
    return Filters(
        torch.cat([matched.weights, sharp.weights], 1), torch.cat([matched.biases, sharp.biases], 1)
    )


def _nudged(filters: Filters, background: "_Background", known: Known) -> Filters:
    """Turn each scorer a little toward the one that the marked lesion alone would give."""
    if not any(len(blocks) for _, blocks in known.lesion):
        return filters
    marked = [known_for(known.lesion, fit) for fit in range(len(filters.weights))]
    contrasts = torch.stack([weights @ blocks for blocks, weights in marked])
    trust = MARKED_LESION * torch.stack([weights.sum() for _, weights in marked])
    own = background.filters(contrasts[:, None].expand_as(filters.weights))
    return background.standardised(filters.weights + trust[:, None, None] * own.weights)


class _Background:
    """What the lesion is to be told from, for each fit. Slides of one label weigh the same."""

    def __init__(self, slides: SlideBlocks, known: Known) -> None:
        slide_means, means, products = _moments(slides)
        weights = torch.tensor([(1 - own, own) for own in _LESION_WEIGHTS]).double()
        centres = torch.tensordot(weights, means, 1).swapaxes(0, 1)
        self.mean = means[0].float()
        """(fits, channels): healthy tissue's."""
        self._covariance = (products[0] - means[0, :, :, None] * means[0, :, None]).float()
        roots, whitenings, nuisances, edges = [], [], [], _edges(slides, len(self.mean[0]))
        for fit, healthy in enumerate(map(torch.Tensor.double, self._covariance)):
            spread = healthy.diagonal().clamp(min=0).sqrt()
            spread += 0.05 * spread.mean() + 1e-6  # some channels are never active
            floor, identity = spread.square().diag(), torch.eye(len(spread))
            shrunk = floor + _SLIDE_DIFFERENCES * _slide_differences(slides, fit, slide_means)
            backgrounds = torch.tensordot(weights, products[:, fit], 1)
            blocks, shares = known_for(known.healthy, fit)
            backgrounds += known.most_healthy * (blocks.T * shares) @ blocks
            backgrounds -= centres[fit, :, :, None] * centres[fit, :, None]
            nuisances.append(_moves(slides, fit, len(spread)) + edges[fit])
            backgrounds += nuisances[-1]
            backgrounds += torch.tensor(SHRINKAGES)[:, None, None] * shrunk
            roots.append(torch.linalg.cholesky(backgrounds).float())
            root = torch.linalg.cholesky(healthy + _ODDNESS_SHRINKAGE * floor, upper=True)
            whitenings.append(torch.linalg.solve_triangular(root.float(), identity, upper=True))
        self._roots, self._whitenings = roots, whitenings
        first_roots = torch.stack([own[0] for own in roots])
        variances = floor.diagonal().float()
        self.regression = sharpening.Regression(variances, torch.stack(nuisances), first_roots)
        self.centres = centres.repeat_interleave(len(STARTS), 1).float()
        """(fits, candidates, channels): the mean of each candidate's background."""

    def whitened(self, blocks: torch.Tensor, fit: int) -> torch.Tensor:
        """Return blocks in a space where distances are Mahalanobis distances."""
        return torch.matmul(blocks.float() - self.mean[fit], self._whitenings[fit])

    def oddest(self, blocks: torch.Tensor, fit: int, count: int) -> torch.Tensor:
        """Return the blocks that are farthest from healthy tissue's mean."""
        distances = torch.cat([self.whitened(own, fit).norm(dim=1) for own in pieces(blocks)])
        return blocks[distances.topk(min(count, len(blocks))).indices]

    def filters(self, lesion: torch.Tensor) -> Filters:
        """Take (fits, candidates, channels): how the lesion differs from healthy tissue."""
        solved = [
            torch.cholesky_solve(starts.T, root).T
            for own, roots in zip(lesion, self._roots, strict=True)
            for starts, root in zip(own.split(len(STARTS)), roots, strict=True)
        ]
        weights = torch.cat(solved).reshape(lesion.shape)
        return self.standardised(weights)

    def standardised(self, weights: torch.Tensor) -> Filters:
        variance = (weights @ self._covariance * weights).sum(-1, keepdim=True)
        weights /= variance.clamp(min=1e-24).sqrt()
        return Filters(weights, -(weights * self.mean[:, None]).sum(-1))


def _moments(slides: SlideBlocks) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return each slide's mean; and for (labels, fits) the blocks' mean and second moment."""
    own = sums = products = torch.zeros(0)
    for index, (label, part, blocks) in enumerate(slides.stream("Measuring the tissue")):
        if not sums.numel():
            own = torch.zeros(len(slides.bags), blocks.shape[1])
            sums = torch.zeros(2, len(slides.trains), blocks.shape[1], dtype=torch.float64)
            products = sums.new_zeros(*sums.shape, blocks.shape[1])
        own[index] = _mean(blocks)
        sums[label, part] += own[index]
        for piece in pieces(blocks):
            products[label, part] += piece.T @ piece / len(blocks)
    shares = (slides.trains.T / slides.counts[:, :, None]).double()
    second = (shares @ products.flatten(2)).unflatten(2, products.shape[2:])
    return own, shares @ sums, second


def _slide_differences(slides: SlideBlocks, fit: int, means: torch.Tensor) -> torch.Tensor:
    """Return the covariance of a fit's training slides' means, about their own label's mean."""
    labels, trains = torch.from_numpy(slides.bags.labels), slides.trains[slides.part_of, fit] > 0
    groups = [means[trains & (labels == label)].double() for label in (0, 1)]
    return _second_moment(torch.cat([own - own.mean(0) for own in groups]))


def _moves(slides: SlideBlocks, fit: int, channels: int) -> torch.Tensor:
    """Return the second moment of what disturbing did to a fit's training slides."""
    owners: list[int] = slides.trains[slides.part_of, fit].nonzero()[:, 0].tolist()
    tiles = [torch.from_numpy(each) for own in owners for each in slides.bags.disturbances[own]]
    if not tiles:
        return torch.zeros(channels, channels)
    whole = torch.stack([each.mean(0) for each in tiles])
    return _BLOCK_MOVES * _second_moment(torch.cat(tiles)) + _TILE_MOVES * _second_moment(whole)


def _edges(slides: SlideBlocks, channels: int) -> torch.Tensor:
    """Return for each fit the second moment of how slivers at a tissue's edge differ from the rest.

    No other step sees them, and to a scorer they can look like epithelium beside a lumen.
    """
    sums, counts = (
        torch.zeros(len(slides.trains), channels, channels),
        torch.zeros(len(slides.trains)),
    )
    for index, shares, means in slides.tiles("Measuring the tissue", label=0):
        is_sliver, part = (shares > 0) & (shares < LEAST_OF_A_BLOCK), slides.part_of[index]
        if is_sliver.any() and shares.max() >= LEAST_OF_A_BLOCK:
            inner = _mean(torch.from_numpy(means[shares >= LEAST_OF_A_BLOCK]))
            moved = torch.from_numpy(means[is_sliver]).float() - inner
            sums[part] += moved.T @ moved
            counts[part] += len(moved)
    shares_of_parts = (
        slides.trains.T / (slides.trains.T @ counts).clamp(min=_ENOUGH_SLIVERS)[:, None]
    )
    return torch.mul(_SLIVERS, torch.tensordot(shares_of_parts, sums, 1))


def _second_moment(rows: torch.Tensor) -> torch.Tensor:
    return rows.T @ rows / len(rows)


def _mean(blocks: torch.Tensor) -> torch.Tensor:
    return torch.stack([piece.sum(0) for piece in pieces(blocks)]).sum(0) / len(blocks)


def _first_guesses(slides: SlideBlocks, background: _Background) -> torch.Tensor:
    """Return (fits, starts, channels): ways in which lesion slides differ from the others."""
    # A lesion stands out far more as a square of blocks than in any one block.
    fits, channels = background.mean.shape
    sums, known = torch.zeros(2, fits, len(STARTS), channels), list[torch.Tensor]()
    share = max(1, min(_ODD_BLOCKS, _MOST_KNOWN_ODDITIES // int(slides.counts[0, -1])))
    # In one piece: small arrays kept between large ones would pin the heap, slide after slide.
    oddities, filled = torch.zeros(fits, share * int(slides.counts[0, -1]), channels), [0] * fits
    for label in (0, 1):
        for _, part, blocks in slides.stream("Finding unusual tissue", label, wide=True):
            mean = _mean(blocks)
            for fit in slides.trains[part].nonzero()[:, 0].tolist():
                odd, rarest = background.oddest(blocks, fit, _ODD_BLOCKS if label else share), mean
                if label:  # dust and folds are odd too, but healthy slides have their like
                    distances = torch.cdist(background.whitened(odd, fit), known[fit])
                    rarest = odd[distances.amin(1).argmax()]
                else:
                    oddities[fit, filled[fit] : filled[fit] + len(odd)] = odd
                    filled[fit] += len(odd)
                sums[label, fit] += torch.stack([mean, rarest, blocks.amax(0)])
        if not label:
            known = [
                background.whitened(oddities[fit, :count], fit) for fit, count in enumerate(filled)
            ]
    means = sums / slides.counts[:, :, None, None]
    return means[1] - means[0]


def _bars(slides: SlideBlocks, filters: Filters) -> torch.Tensor:
    """Return (fits, candidates): the score from which a block is taken for lesion."""
    shape = filters.biases.shape
    histograms, tops = (
        torch.zeros(2, *shape, _BINS, dtype=torch.float64),
        torch.zeros(*shape, _BINS),
    )
    for label, part, blocks in slides.stream("Looking for the lesion"):
        scores = torch.cat([filters.scores(piece) for piece in pieces(blocks)]).permute(1, 2, 0)
        bins = (scores * _BINS_PER_DEVIATION + _BINS // 10).clamp(0, _BINS - 1).long()
        takes_part = slides.trains[part][:, None, None]
        weight = (takes_part / slides.counts[label][:, None, None] / len(blocks)).double()
        histograms[label].scatter_add_(2, bins, weight.expand_as(bins))
        if label:
            tops.scatter_add_(2, bins.amax(2, keepdim=True), takes_part.expand(*shape, 1))
    healthy, lesion = histograms.flip(-1).cumsum(-1).flip(-1)
    best = (lesion - _LESION_ODDS * healthy).argmax(-1)
    # Half of the lesion slides must give a block, or a few oddities could stand for the lesion.
    median_top = (tops.cumsum(-1) >= tops.sum(-1, keepdim=True) / 2).int().argmax(-1)
    return (torch.minimum(best, median_top) - _BINS // 10) / _BINS_PER_DEVIATION


def _mean_above(slides: SlideBlocks, filters: Filters, bars: torch.Tensor) -> torch.Tensor:
    """Return (fits, candidates, channels): the mean of the blocks that are taken for lesion."""
    sums, counts = torch.zeros_like(filters.weights), torch.zeros_like(filters.biases)
    for _, part, blocks in slides.stream("Looking for the lesion", label=1):
        scores = [filters.scores(piece) for piece in pieces(blocks)]
        own_bars = torch.maximum(bars, _PEAK_SHARE * torch.cat(scores).amax(0))
        for piece, own in zip(pieces(blocks), scores, strict=True):
            taken = (own >= own_bars) * slides.trains[part][:, None] / len(blocks)
            sums += torch.tensordot(taken, piece, ([0], [0]))
            counts += taken.sum(0)
    return sums / counts.clamp(min=1e-30)[..., None]
