"""Scoring and explaining on a CUDA GPU, beside eager torch on that card and beside the processor.

python benchmarks/gpu.py SLIDE MODEL

MODEL scores whole tiles. The baseline reads with OpenSlide on every core, and keeps torch's
defaults, which allow TF32. Each path is warmed up first, and ours start with an empty feature
cache.
"""

import copy
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import openslide
import torch
import typer
from captum.attr import LayerAttribution, LayerGradientXActivation
from torch import nn

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.runtimes.device import DEVICE_VARIABLE
from napari_slide2pixel.encoders.runtimes.engine import available_cores
from napari_slide2pixel.explaining.explain import explain_tiles
from napari_slide2pixel.explaining.explanation import KINDS, STEADY, percentile_ranks
from napari_slide2pixel.files.storage import CACHE_VARIABLE
from napari_slide2pixel.geometry import Pixels, Tile
from napari_slide2pixel.models.head import lesion_logit, tile_logits
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import find_tissue

REPEATS, COMPARED_TILES = 3, 16

Result = TypeVar("Result")


def timed(action: Callable[[], Result]) -> tuple[float, Result]:
    """Return the median time of the runs after the first, and the last result."""
    times = []
    for _ in range(1 + REPEATS):
        began, result = time.monotonic(), action()
        times.append(time.monotonic() - began)
    return statistics.median(times[1:]), result


def eager_network(model: Model) -> nn.Module:
    return copy.deepcopy(nn.Sequential(model.encoder.network, model.head)).cuda()


def eager_batch(model: Model, tiles: list[Pixels]) -> torch.Tensor:
    return model.encoder.normalise(torch.from_numpy(np.stack(tiles)).cuda()).contiguous()


def eager_logits(slide: Slide, model: Model, grid: list[Tile], batch_size: int) -> list[float]:
    network, side = eager_network(model), model.card.tile_size

    def read(start: int) -> list[Pixels]:
        regions = (
            reader.read_region(tile[:2], 0, (tile.size,) * 2)
            for tile in grid[start : start + batch_size]
        )
        return [np.asarray(region.convert("RGB").resize((side, side))) for region in regions]

    with openslide.OpenSlide(slide.path) as reader, ThreadPoolExecutor(available_cores()) as pool:
        batches = pool.map(read, range(0, len(grid), batch_size))
        logits = [lesion_logit(network(eager_batch(model, tiles))) for tiles in batches]
    return torch.cat(logits).tolist()


def time_scoring(slide: Slide, model: Model) -> Scores:
    tissue = find_tissue(slide)

    def score(exact: bool) -> Scores:
        with tempfile.TemporaryDirectory() as cache:
            os.environ[CACHE_VARIABLE] = cache
            return s2p.score_slide(slide, model, exact=exact, tissue=tissue)

    rough_time, rough = timed(partial(score, exact=False))
    exact_time, exact = timed(partial(score, exact=True))
    count, peak = len(exact.grid), torch.cuda.max_memory_reserved() / 1e9
    print(f"default: {count / rough_time:.0f} tiles/s, {rough.exact.mean():.0%} of {count} exact")
    print(f"exact: {count / exact_time:.0f} tiles/s; the card's peak memory: {peak:.1f} GB")
    error = (rough.tiles["score"] - exact.tiles["score"]).abs().max()
    print(f"same top 10: {rough.top(10) == exact.top(10)}; largest error: {error:.1e}")
    for size in (16, 64):
        seconds, logits = timed(partial(eager_logits, slide, model, list(exact.grid), size))
        error = np.abs(logits - exact.logits).max()
        print(f"baseline, by {size}: {count / seconds:.0f} tiles/s; logits off by {error:.1e}")
    return exact


def time_explaining(slide: Slide, model: Model, tiles: list[Tile]) -> None:
    network, side = eager_network(model), model.card.tile_size
    method = LayerGradientXActivation(
        lambda batch: lesion_logit(network(batch)),
        [network[0].get_submodule(name) for name in model.encoder.anatomy.contextual],
    )

    def captum(tile: Tile) -> np.ndarray:
        products = method.attribute(eager_batch(model, [slide.read_tile(tile, side)]))
        maps = (each.detach().abs().mean(1, keepdim=True) for each in products)
        total = sum(LayerAttribution.interpolate(each, (side, side), "bilinear") for each in maps)
        return percentile_ranks(total[0, 0].cpu().numpy())

    for name, action in {
        "Captum, one map": lambda: list(map(captum, tiles)),
        "ours, four": lambda: [s2p.explain_tile(slide, model, x, y) for x, y, _ in tiles],
        "ours, four, in batches": lambda: list(explain_tiles(slide, model, tiles)),
    }.items():
        print(f"{name}: {1000 * timed(action)[0] / len(tiles):.0f} ms a tile")


def compare(slide: Slide, models: tuple[Model, Model], tiles: list[Tile]) -> None:
    pixels = [models[0].encoder.read(slide, tile) for tile in tiles]
    features = [model.encoder.exact.features(pixels) for model in models]
    logits = [tile_logits(models[0].head, each) for each in features]
    print(f"from the processor's features: {np.ptp(features, axis=0).max():.1e}")
    print(f"from its logits: {np.ptp(logits, axis=0).max():.1e}")
    explained = [list(explain_tiles(slide, model, tiles, steady=True)) for model in models]
    for kind in (*KINDS, STEADY):
        errors = np.ptp([[each.ranks(kind) for each in own] for own in explained], axis=0)
        print(f"from its {kind} ranks: {errors.max():.4f}; {(errors > 0.02).sum()} px over 0.02")


def model_on(device: str, folder: Path) -> Model:
    os.environ[DEVICE_VARIABLE] = device
    return s2p.load_model(folder)


def main(slide_path: Path, model_folder: Path) -> None:
    print(f"{torch.cuda.get_device_name()}, {available_cores()} cores, torch {torch.__version__}")
    slide, model = s2p.open_slide(slide_path), model_on("cuda", model_folder)
    scores = time_scoring(slide, model)
    tiles = [*scores.top(COMPARED_TILES // 2), *scores.grid[: COMPARED_TILES // 2]]
    time_explaining(slide, model, tiles)
    with tempfile.TemporaryDirectory() as cache:
        os.environ[CACHE_VARIABLE] = cache
        compare(slide, (model, model_on("cpu", model_folder)), tiles)


if __name__ == "__main__":
    typer.run(main)
