"""Activation times gradient, at about ten convolutions or blocks, and at the last stage."""

import copy
import threading
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from napari_slide2pixel.encoders.backbones import normalised
from napari_slide2pixel.encoders.card import CELL_PIXELS
from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.runtimes.device import memory_format, using
from napari_slide2pixel.encoders.runtimes.fusing import SHIFT
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.reach import reach_of, seen_by
from napari_slide2pixel.geometry import Box, Pixels
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.head import lesion_logit


class Attributor:
    """Computes tiles' attribution maps from a network's activations and gradients.

    It works on its own copy of the network, so that its hooks never see a tile being scored. No
    weight has a gradient, and the backward pass ends at the first chosen layer.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._device, self._lock = encoder.device, threading.Lock()
        self.batch_size = 1 if self._device.type == "cpu" else 8
        self._network, card = encoder.fused(), encoder.card
        self._normalise = partial(normalised, mean=card.mean, deviation=card.deviation)
        self._reach = None
        if encoder.cells and not card.transformer and self._device.type == "cpu":
            with torch.inference_mode(False), torch.enable_grad():
                self._reach = reach_of(self._network, encoder.side, encoder.features)
        self._as_map = encoder.anatomy.as_map
        self._contextual: dict[torch.Size, torch.Tensor] = {}
        self._evidence = torch.empty(0)
        self._last_stage = self._channel_weights = torch.empty(0)
        for name in encoder.anatomy.contextual:
            self._network.get_submodule(name).register_forward_hook(self._watch_layer)
        last_stage = self._network.get_submodule(encoder.anatomy.last_stage)
        last_stage.register_forward_hook(self._watch_last_stage)

    def attribute(
        self,
        head: nn.Module,
        tiles: Sequence[Pixels],
        surroundings: Sequence[Pixels] = (),
        cell_weights: Sequence[NDArray[np.float32]] = (),
    ) -> tuple[list[float], NDArray[np.float32]]:
        """Return each tile's lesion logit, and its maps (abs, mean, var, evidence) at its size.

        With each tile's surroundings, the steady map comes last. For a cell model,
        `cell_weights` say what each cell counts for in the logit, of which the part outside the
        tile is left out.
        """
        with self._lock, torch.inference_mode(False), torch.enable_grad(), using(self._device):
            self._contextual.clear()
            if self._device.type != "cpu":
                head = copy.deepcopy(head).to(self._device)
            batch = self._normalise(torch.from_numpy(np.stack(tiles)).to(self._device))
            side, part = len(tiles[0]), Box(0, 0, *batch.shape[2:])
            if isinstance(head, CellHead):
                logits, part = self._window_logits(head, batch, np.stack(cell_weights))
            else:
                logits = lesion_logit(head(self._network(batch).reshape(len(tiles), -1)))
            logits.sum().backward()
            *contextual, evidence = (
                _enlarged(maps, part, side) for maps in (*self._contextual.values(), self._evidence)
            )
            maps = [torch.stack(contextual).sum(0), evidence]
            if surroundings:
                maps.append(self._steady(surroundings, side))
            return logits.tolist(), torch.cat(maps, 1).cpu().numpy()

    def _window_logits(
        self, head: CellHead, batch: torch.Tensor, weights: NDArray[np.float32]
    ) -> tuple[torch.Tensor, Box]:
        """Return the weighted sum of each tile's cells, and the pixels that were needed for it."""
        part = Box(0, 0, *batch.shape[2:])
        if self._reach:
            x, y, width, height = cells = seen_by(weights, self._reach)
            weights = weights[:, y : y + height, x : x + width]
            x, y, width, height = part = Box(*(CELL_PIXELS * each for each in cells))
            batch = batch[..., y : y + height, x : x + width]
            batch = batch.contiguous(memory_format=memory_format(self._device))
        logits = head.cells(self._network(batch), weights.shape[1:])[:, 0]
        return (logits * torch.tensor(weights, device=self._device)).sum((1, 2)), part

    @torch.no_grad()
    def _steady(self, surroundings: Sequence[Pixels], side: int) -> torch.Tensor:
        """Return the steady map: the last stage of a wider view, summed over four rotations.

        Its channels are weighted by the tile's own gradient.
        """
        batch = self._normalise(torch.from_numpy(np.stack(surroundings)).to(self._device))
        total = torch.zeros_like(batch[:, :1])
        for turns in range(4):
            turned = batch.rot90(turns, (2, 3)).contiguous(
                memory_format=memory_format(self._device)
            )
            try:
                self._network(turned)
            except (RuntimeError, AssertionError) as error:
                raise Slide2PixelError(
                    "The steady map needs a network that takes any size."
                ) from error
            cells = (self._last_stage * self._channel_weights).sum(1, keepdim=True)
            total += nn.functional.interpolate(cells, total.shape[2:], mode="bilinear").rot90(
                -turns, (2, 3)
            )
        margin = (total.shape[2] - side) // 2
        return total[..., margin : margin + side, margin : margin + side]

    def _watch_layer(self, layer: nn.Module, _: object, output: torch.Tensor) -> torch.Tensor:
        if not torch.is_grad_enabled():
            return output
        # Fusing added batch norm's shift. Its scale cancels between activation and gradient.
        activation = self._as_map(output.detach()) - getattr(layer, SHIFT, 0)

        def reduce(gradient: torch.Tensor) -> None:
            product = activation.mul_(self._as_map(gradient))
            mean = product.mean(1)
            absolute = product.abs_().mean(1)
            variance = product.square_().mean(1) - mean**2
            maps = torch.stack([absolute, mean, variance], 1)
            # Enlarging is linear, so layers of one size are added first.
            self._contextual[maps.shape] = maps + self._contextual.get(maps.shape, 0)

        if not output.requires_grad:  # the copy is for a next layer that works in place
            output = output.requires_grad_().clone()
        output.register_hook(reduce)
        return output

    def _watch_last_stage(self, layer: nn.Module, _: object, output: torch.Tensor) -> None:
        self._last_stage = activation = self._as_map(output.detach()).clone()

        def reduce(gradient: torch.Tensor) -> None:
            if activation is self._last_stage:  # the layer may have served earlier too
                gradient = self._as_map(gradient)
                self._evidence = (activation * gradient).sum(1, keepdim=True)
                self._channel_weights = gradient.mean((2, 3), keepdim=True)

        if output.requires_grad:
            output.register_hook(reduce)


def _enlarged(maps: torch.Tensor, part: Box, side: int) -> torch.Tensor:
    """Return maps of a part of a tile at the whole tile's size, with 0 around that part."""
    around = (part.x, side - part.x - part.width, part.y, side - part.y - part.height)
    padded = nn.functional.pad(maps, [each * maps.shape[-1] // part.width for each in around])
    return nn.functional.interpolate(padded, (side, side), mode="bilinear")
