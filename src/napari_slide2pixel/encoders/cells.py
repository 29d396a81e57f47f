"""A network cut off where it has one vector of features for each cell of 16 x 16 px."""

import copy
from functools import partial

import torch
from torch import nn

from napari_slide2pixel.encoders.card import CELL_PIXELS
from napari_slide2pixel.encoders.layers import probe_batch
from napari_slide2pixel.errors import Slide2PixelError

KEPT_PART = "kept"
"""The name under which a `CellNetwork` holds the network's layers."""


class _CellsReachedError(Exception):
    """Carries the cells out of a forward pass, whatever else that would go on to do."""


class _Stop(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Identity()  # a place for the hooks of explanations

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        raise _CellsReachedError(self.cells(cells))


class CellNetwork(nn.Module):
    """Gives the input of one layer, flattened from (tiles, channels, rows, columns).

    It takes the network over, and drops that layer from it.
    """

    def __init__(self, network: nn.Module, cut_before: str) -> None:
        super().__init__()
        network.set_submodule(cut_before, _Stop())
        self.kept = network

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        try:
            self.kept(batch)
        except _CellsReachedError as reached:
            cells: torch.Tensor = reached.args[0]
        return cells.flatten(1)


def find_cells(network: nn.Module, side: int, cell: int = CELL_PIXELS) -> tuple[str, int, set[str]]:
    """Return the layer that halves the cells' map, its input's channels, and the layers before.

    In a ResNet that layer is the fourth stage, so the cells are the output of the third.
    """
    count, called, halving = side // cell, list[str](), set[str]()
    inputs: dict[str, tuple[int, ...]] = {}

    def before(name: str, layer: nn.Module, given: tuple[object, ...]) -> None:
        called.append(name)
        inputs[name] = getattr(given[0] if given else None, "shape", ())

    def after(name: str, layer: nn.Module, given: object, output: object) -> None:
        sizes = (*inputs[name][2:], *getattr(output, "shape", ())[2:])
        if sizes == (count, count, count // 2, count // 2):
            halving.add(name)

    probed = copy.deepcopy(network)
    for name, layer in probed.named_modules():
        layer.register_forward_pre_hook(partial(before, name))
        layer.register_forward_hook(partial(after, name))
    with torch.no_grad():
        probed(probe_batch(side))
    if side % (4 * CELL_PIXELS) or not halving:
        raise Slide2PixelError(
            f"The network has no stage with cells of {CELL_PIXELS} px on tiles of {side} px. Tiles "
            f"must be a multiple of {4 * CELL_PIXELS} px; or train the paper's model instead.",
            "head",
        )
    outermost = min(halving, key=called.index)
    return outermost, inputs[outermost][1], set(called[: called.index(outermost)])
