"""A cell model's head: a linear scorer of cells, pooled over a window."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from napari_slide2pixel.models.card import Pooling
from napari_slide2pixel.models.windows import fewest_cells
from napari_slide2pixel.results.lesions import part_of

_HIDDEN = 16


class CellHead(nn.Module):
    """Scores cells. Called as a module, it scores a tile by itself, as other programs need it."""

    def __init__(
        self,
        weight: torch.Tensor,
        bias: torch.Tensor,
        pooling: Pooling,
        look: torch.Tensor | None = None,
        distilled: nn.Sequential | None = None,
    ) -> None:
        """Take a weight of shape (1, channels) and a bias.

        `look` holds the weights on the first look's channels, and last their bias. What
        `distilled` makes of the same channels is added to that.
        """
        super().__init__()
        self.weight = nn.Parameter(weight, requires_grad=False)
        self.bias = nn.Parameter(bias, requires_grad=False)
        self.pooling = pooling
        self.look: torch.Tensor | None
        self.register_buffer("look", look)
        self.distilled = distilled

    def cells(self, features: torch.Tensor, shape: tuple[int, ...] = ()) -> torch.Tensor:
        """Return (tiles, lesions, rows, columns) logits, from the encoder's flat features.

        `shape` gives the rows and columns of a part of a tile.
        """
        rows, columns = shape or (self.pooling.cells,) * 2
        logits = self.weight @ features.reshape(-1, self.weight.shape[1], rows * columns)
        return (logits + self.bias[:, None]).reshape(-1, self.bias.shape[0], rows, columns)

    def estimates(self, seen: torch.Tensor) -> torch.Tensor:
        """Return (tiles, rows, columns) logits, from the first look's map of each tile."""
        assert self.look is not None
        logits = torch.einsum("c,tcyx->tyx", self.look[:-1], seen) + self.look[-1]
        return logits + self.distilled(seen)[:, 0] if self.distilled else logits

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        window, healthy = self.pooling.window, self.pooling.healthy_logit

        def summed(values: torch.Tensor) -> torch.Tensor:
            padded = nn.functional.pad(values, [window // 2] * 4)
            return nn.functional.avg_pool2d(padded, window, 1) * window**2

        excess = self.cells(features) - healthy
        counts = summed(torch.ones_like(excess)).clamp(min=fewest_cells(window))
        best = (summed(excess) / counts).amax((2, 3))[:, 0] + healthy
        return torch.stack([torch.zeros_like(best), best], -1)


def distilled_network(channels: int) -> nn.Sequential:
    """Return an untrained network from the first look's map to a logit for each of its cells."""
    return nn.Sequential(
        nn.Conv2d(channels, _HIDDEN, 1),
        nn.GELU(),
        nn.Conv2d(_HIDDEN, _HIDDEN, 3, padding=1),
        nn.GELU(),
        nn.Conv2d(_HIDDEN, 1, 1),
    )


def load_cell_head(path: Path, pooling: Pooling, place: int) -> CellHead:
    state = part_of(load_file(path), place)
    distilled = distilled_network(len(state["look"]) - 1) if "distilled.0.bias" in state else None
    head = CellHead(state["weight"], state["bias"], pooling, state.get("look"), distilled)
    head.load_state_dict(state)
    return head.eval().requires_grad_(False)
