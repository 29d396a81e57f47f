"""Scoring speed and memory beside a baseline: OpenSlide reads and eager float32 torch.

python benchmarks/scoring.py SLIDE MODEL

Each path starts in a new process with an empty feature cache. The baseline runs the whole encoder,
as the paper does. It is a rate, so it runs on a sample of the tiles.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import openslide
import torch
import typer

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.backbones import load_network, normalised
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.tissue.plan import plan_slide

BASELINE_TILES = 16
RESNET50_FLOP_PER_PIXEL = 2 * 4.09e9 / 224**2


def baseline(slide: Path, model_folder: Path) -> float:
    """Return tiles a second at the best batch size, and export the encoder for the other paths."""
    model, opened = s2p.load_model(model_folder), s2p.open_slide(slide)
    began = time.monotonic()
    grid = plan_slide(opened, model.card.tiling).grid
    print(f"finding the tissue: {time.monotonic() - began:.1f} s")
    rates, side = {}, model.card.tile_size
    network = load_network(model.card.encoder.architecture, model.encoder.weights.path)
    with openslide.OpenSlide(slide) as reader, torch.inference_mode():
        for size in (1, 1, 4, 16):  # the first warms up
            began, tiles = time.monotonic(), grid[:BASELINE_TILES]
            for start in range(0, len(tiles), size):
                regions = [
                    reader.read_region(tile[:2], 0, (tile.size,) * 2)
                    .convert("RGB")
                    .resize((side, side))
                    for tile in tiles[start : start + size]
                ]
                batch = normalised(torch.from_numpy(np.stack(regions))).contiguous()
                network(batch)
            rates[size] = len(tiles) / (time.monotonic() - began)
    print(f"baseline, by batch size: { {size: round(rate, 2) for size, rate in rates.items()} }")

    square, began = torch.rand(2048, 2048), time.monotonic()
    for _ in range(10):
        square @ square
    limit = 10 * 2 * 2048**3 / (time.monotonic() - began) / (RESNET50_FLOP_PER_PIXEL * side**2)
    print(f"float32 limit from the matrix-product rate: {limit:.2f} tiles/s")
    began = time.monotonic()
    if model.encoder.can_screen and model.card.calibration:
        model.encoder.quantised(model.card.calibration, keep=True)
    engine = type(model.encoder.exact).__name__
    print(f"{engine} made once, in {time.monotonic() - began:.0f} s", flush=True)
    return max(rates.values())


def scored(slide: Path, model_folder: Path, exact: bool) -> tuple[float, Scores, int]:
    began, model = time.monotonic(), s2p.load_model(model_folder)
    scores = s2p.score_slide(s2p.open_slide(slide), model, exact=exact)
    seconds, megabytes = time.monotonic() - began, resource.getrusage(0).ru_maxrss >> 10
    return seconds, scores, megabytes


def main(slide: Path, model_folder: Path) -> None:
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        os.environ["SLIDE2PIXEL_CACHE"] = cache
        base, results = pool.submit(baseline, slide, model_folder).result(), {}
        for name in ("default", "exact"):
            if results and results["default"].exact.all():
                print("exact: as the default, which did not screen")
                break
            for kind in ("features", "tissue"):
                shutil.rmtree(Path(cache, kind), ignore_errors=True)
            seconds, scores, peak = pool.submit(
                scored, slide, model_folder, name == "exact"
            ).result()
            results[name], rate = scores, len(scores.grid) / seconds
            print(
                f"{name}: {len(scores.grid)} tiles, {scores.exact.mean():.0%} exact, {rate:.2f} "
                f"tiles/s, {rate / base:.2f} times the baseline, {peak} MB",
                flush=True,
            )
        if "exact" in results:
            own, truth = (each.tiles["score"] for each in results.values())
            same = results["default"].top(10) == results["exact"].top(10)
            print(f"same top 10: {same}; largest error: {(own - truth).abs().max():.3f}")
        seconds, *_ = pool.submit(scored, slide, model_folder, False).result()
        print(f"again, from cached features: {seconds:.1f} s")
    began = time.monotonic()
    subprocess.check_output([Path(sys.executable).with_name("slide2pixel"), "--help"])
    print(f"--help: {time.monotonic() - began:.2f} s")


if __name__ == "__main__":
    typer.run(main)
