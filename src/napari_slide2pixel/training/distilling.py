"""A small network that learns a cell model's logits from the first look's maps.

A regression on the same maps finds chance peaks in healthy tissue, each of which costs a closer
look. This network, which also sees a cell's neighbours, finds far fewer.
"""

from dataclasses import dataclass

import torch
from torch import nn

from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.models.cell_head import distilled_network
from napari_slide2pixel.models.windows import BLOCKS
from napari_slide2pixel.progress import Progress

_EPOCHS, _BATCH, _RATE, _DECAY = 10, 8, 3e-3, 0.1


@dataclass(frozen=True)
class Lessons:
    """Tiles to learn from.

    Attributes:
        seen: The first look's maps, as (tiles, channels, rows, columns) in half precision.
        examined: Which of the encoder's own cells are examined, as (tiles, rows, columns).
        logits: The exact logits of the blocks, as (tiles, rows, columns).
        weights: What each of those counts for.
        parts: Each tile's part of the split.
    """

    seen: torch.Tensor
    examined: torch.Tensor
    logits: torch.Tensor
    weights: torch.Tensor
    parts: torch.Tensor


def distil(
    lessons: Lessons, healthy: float, progress: Progress
) -> tuple[nn.Sequential, torch.Tensor]:
    """Return a network, and each block's estimate by one that did not see its part.

    `healthy` is healthy tissue's logit. The lessons' maps are standardised in place.
    """
    seen, parts = lessons.seen, lessons.parts.unique().tolist()
    spread, mean = torch.std_mean(seen[:: ceil_div(len(seen), 64)].float(), (0, 2, 3), keepdim=True)
    spread += 0.05 * spread.mean() + 1e-6
    for some in seen.split(_BATCH):
        some.copy_((some - mean) / spread)
    # The network learns a height: 0 where healthy, and 1 at the cut-off.
    heights, unseen = 1 - lessons.logits / healthy, torch.empty(lessons.logits.shape)
    for done, part in enumerate([*parts, -1]):  # the last leaves nothing out
        progress("Teaching the first look", done, len(parts) + 1)
        network = _trained(lessons, heights, torch.argwhere(lessons.parts != part)[:, 0])
        if (own := torch.argwhere(lessons.parts == part)[:, 0]).numel():
            unseen[own] = torch.cat([_blocks(network, lessons, some) for some in own.split(_BATCH)])
    first, first_bias, *_, last, last_bias = network.parameters()
    first_bias.sub_((first.div_(spread) * mean).sum((1, 2, 3)))
    last.mul_(-healthy)
    last_bias.copy_(healthy * (1 - last_bias))
    return network, healthy * (1 - unseen)


@torch.enable_grad()
def _trained(lessons: Lessons, heights: torch.Tensor, tiles: torch.Tensor) -> nn.Sequential:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = distilled_network(lessons.seen.shape[1])
        order = torch.cat([tiles[torch.randperm(len(tiles))] for _ in range(_EPOCHS)])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY, fused=True)
    batches = order.split(_BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, len(batches))
    for batch in batches:
        errors = _blocks(network, lessons, batch) - heights[batch]
        optimiser.zero_grad()
        (lessons.weights[batch] * errors**2).mean().backward()
        optimiser.step()
        schedule.step()
    return network.requires_grad_(False)


def _blocks(network: nn.Module, lessons: Lessons, tiles: torch.Tensor) -> torch.Tensor:
    """Return the mean of a network's output over the examined cells of each block."""
    examined = lessons.examined[tiles, None].float()
    cells = nn.functional.interpolate(network(lessons.seen[tiles].float()), examined.shape[2:])
    sums, shares = (
        nn.functional.adaptive_avg_pool2d(each, BLOCKS) for each in (cells * examined, examined)
    )
    return (sums / shares.clamp(min=1e-3))[:, 0]
