"""The frozen network that turns a tile into features, and the engines that can run it."""

import logging
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import nn

from napari_slide2pixel.encoders.backbones import load_network, normalised
from napari_slide2pixel.encoders.card import Calibration, EncoderCard
from napari_slide2pixel.encoders.cells import KEPT_PART, CellNetwork
from napari_slide2pixel.encoders.layers import Anatomy, anatomy_of
from napari_slide2pixel.encoders.runtimes import int8
from napari_slide2pixel.encoders.runtimes.device import best_device, using
from napari_slide2pixel.encoders.runtimes.engine import Engine, give_memory_back
from napari_slide2pixel.encoders.runtimes.fusing import fused_copy
from napari_slide2pixel.encoders.runtimes.onnx_engine import (
    OnnxEngine,
    cached_graph,
    sums_in_32_bits,
)
from napari_slide2pixel.encoders.runtimes.onnx_export import exported
from napari_slide2pixel.encoders.runtimes.torch_engine import TorchEngine
from napari_slide2pixel.encoders.transformers import load_transformer, transformer_anatomy
from napari_slide2pixel.encoders.weights import Weights
from napari_slide2pixel.errors import CancelledError, Slide2PixelError
from napari_slide2pixel.files.cache import note_use
from napari_slide2pixel.geometry import Pixels, Tile
from napari_slide2pixel.slides.slide import Slide

CALIBRATION_TILES = 16
_GRAPH_RECIPE = 3  # raise it when exporting or quantising gives another graph

Made = TypeVar("Made")


class Encoder:
    """The frozen, pretrained network that turns a tile, or each of its cells, into features.

    It reads tiles at the network's size, knows which layers to explain, and makes the engines that
    run it. The network is loaded on first use, so scoring from cached features needs none.

    Args:
        card: The architecture, weights and normalisation.
        side: The side of the network's input, in pixels.
        build: Returns a new copy of the network each time it is called.
        weights: The weights' file, where there is one.
        device: Where to run. By default the best that is available.
    """

    def __init__(
        self,
        card: EncoderCard,
        side: int,
        build: Callable[[], nn.Module],
        weights: Weights | None = None,
        device: torch.device | None = None,
    ) -> None:
        self.card, self.side, self.weights = card, side, weights
        self.device = device or best_device()
        self._build = build
        self._screen: tuple[Calibration, Engine] | None = None
        self._file: Path | None = None
        self._is_exported = False

    @cached_property
    def network(self) -> nn.Module:
        return self._build()

    @cached_property
    def anatomy(self) -> Anatomy:
        if self.card.transformer:
            return transformer_anatomy(self.network, self.card, self.side)
        named = self.card.layers
        if named and self.card.cut_before:
            named = tuple(f"{KEPT_PART}.{name}" for name in named)
        return anatomy_of(self.network, self.side, named)

    @property
    def features(self) -> int:
        return self.card.features or self.anatomy.outputs

    @property
    def cells(self) -> int | None:
        """The cells along a tile's side. None if the features are pooled over the tile."""
        return self.side // self.card.cell_pixels if self.card.cut_before else None

    def read(self, slide: Slide, tile: Tile, margin: int = 0) -> Pixels:
        """Return a tile as the network sees it, widened by `margin` of its pixels on each side."""
        side, wider = self.side + 2 * margin, round(margin * tile.size / self.side)
        tile = Tile(tile.x - wider, tile.y - wider, tile.size + 2 * wider)
        if self.card.resize == "lanczos":
            return slide.read_tile(tile, side)
        picture = Image.fromarray(slide.read(*tile.box))
        return np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))

    def normalise(self, tiles: torch.Tensor) -> torch.Tensor:
        return normalised(tiles, self.card.mean, self.card.deviation)

    def fused(self) -> nn.Module:
        """Return a copy of the network on the device, which no other caller has."""
        if not self.card.transformer:
            return fused_copy(self.network, self.side, self.device)
        with using(self.device):  # it has nothing to fuse, and may be too large to keep twice
            return self._build().to(self.device)

    @cached_property
    def exact(self) -> Engine:
        """The full-precision engine: ONNX Runtime on the CPU where possible, else torch."""
        if graph := self._graph:
            return OnnxEngine(graph)
        return TorchEngine(self.fused(), self.normalise, self.device)

    @property
    def can_screen(self) -> bool:
        """Whether this machine has a low-precision engine much faster than the exact one."""
        if self.device.type == "cpu":
            return int8.is_allowed() and self._graph is not None
        return self.device.type == "cuda"

    def fastest(self, calibration: Calibration | None) -> tuple[str, Engine]:
        """Return the int8 engine where that can be had, or else the exact one, with its name."""
        is_possible = self.device.type == "cpu" and self.can_screen
        if calibration and is_possible and (engine := self.quantised(calibration, keep=True)):
            return "int8", engine
        return "float32", self.exact

    @cached_property
    def half(self) -> Engine:
        """The float16 engine, for screening on a CUDA GPU."""
        return TorchEngine(self.fused(), self.normalise, self.device, torch.float16)

    def rest(self) -> None:
        """Free the engines' memory. They are made again when needed."""
        vars(self).pop("exact", None)
        vars(self).pop("half", None)
        self._screen = None
        give_memory_back()

    def calibrate(self, tiles: Iterable[Pixels]) -> Calibration | None:
        """Return the activations' ranges on some tiles, or None where int8 is not used."""
        return int8.calibrate(graph, tiles) if (graph := self._graph) else None

    def quantised(self, calibration: Calibration, *, keep: bool) -> Engine | None:
        """Return the int8 engine, or None if the calibration does not fit the network.

        `keep` caches its graph on disk.
        """
        if self._screen and self._screen[0] == calibration:
            return self._screen[1]
        if not (graph := self._graph):
            return None

        def build() -> bytes:
            return int8.quantised(graph, calibration)

        key = (_GRAPH_RECIPE, graph.stem, calibration, sums_in_32_bits())
        engine = _or_none(lambda: OnnxEngine(cached_graph(key, build) if keep else build()))
        self._screen = (calibration, engine) if engine else None
        return engine

    @property
    def _graph(self) -> Path | None:
        if not self._is_exported or (self._file and not self._file.exists()):  # it was evicted
            self._file, self._is_exported = self._export(), True
        if self._file:
            note_use(self._file.parent)
        return self._file

    def _export(self) -> Path | None:
        # A transformer is no faster in ONNX Runtime, and a large one is past a graph's 2 GB.
        if self.device.type != "cpu" or self.card.transformer:
            return None
        key = (_GRAPH_RECIPE, self.card.key, self.side)
        return _or_none(
            lambda: cached_graph(key, lambda: exported(self._build(), self.normalise, self.side))
        )


def encoder_for(card: EncoderCard, weights: Weights, side: int) -> Encoder:
    """Return the encoder for a card. Models that differ only in their heads share one."""
    return _shared_encoder(card, weights, side, best_device())


@lru_cache(maxsize=3)
def _shared_encoder(
    card: EncoderCard, weights: Weights, side: int, device: torch.device
) -> Encoder:
    def build() -> nn.Module:
        if card.transformer:
            return load_transformer(card, weights.path, side)
        network = load_network(card.architecture, weights.path)
        return CellNetwork(network, card.cut_before).eval() if card.cut_before else network

    return Encoder(card, side, build, weights, device)


def _or_none(make: Callable[[], Made]) -> Made | None:
    try:
        return make()
    except (Slide2PixelError, CancelledError):
        raise
    except Exception as error:  # the exporter and the runtime have no one base class
        logging.getLogger(__name__).warning("Using a slower engine, after this: %r", error)
        return None
