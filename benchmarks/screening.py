"""How often screening breaks its promise, in half precision on a CUDA GPU, or else in int8.

python benchmarks/screening.py MODEL SLIDE...

MODEL scores whole tiles. The slides' tiles are taken together as one slide. Every tile is computed
both ways, once for all that have the same pixels, and then screened in 100 orders, each with its
own sample. The head is also scaled up, to large weights, and down, so that all scores lie near 0.5.
On a processor int8 is forced, even where it is slow.
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import typer
from scipy.special import expit

import napari_slide2pixel as s2p
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.head import tile_logits
from napari_slide2pixel.scoring.screening import TOLERANCE, TOP_TILES, Logits, screen_and_confirm
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.plan import plan_slide

ORDERS = 100


def both_ways(model_folder: Path, paths: list[Path]) -> Logits:
    """Return (2, tiles): the rough and the exact logits."""
    model = s2p.load_model(model_folder)
    if model.encoder.device.type == "cuda":
        engines = model.encoder.half, model.encoder.exact
    else:
        engines = model.encoder.quantised(model.card.calibration, keep=True), model.encoder.exact
    known: dict[bytes, Logits] = {}

    def logits(slide: Slide, tile: Tile) -> Logits:
        pixels = slide.read_tile(tile, model.card.tile_size)
        if (key := hashlib.sha256(pixels.tobytes()).digest()) not in known:
            known[key] = tile_logits(model.head, np.vstack([e.features([pixels]) for e in engines]))
        return known[key]

    with ThreadPoolExecutor(engines[1].workers) as pool:
        jobs = [
            pool.submit(logits, slide, tile)
            for slide in map(s2p.open_slide, paths)
            for tile in plan_slide(slide, model.card.tiling).grid
        ]
    return np.array([job.result() for job in jobs]).T


def report(pairs: Logits) -> None:
    for gain in (1, 20, 0.01):
        misses, worst, shares = 0, 0.0, []
        for seed in range(ORDERS):
            rough, truth = gain * np.random.default_rng(seed).permutation(pairs, axis=1)
            logits, is_exact = screen_and_confirm(len(truth), rough.__getitem__, truth.__getitem__)
            error = np.abs(expit(logits) - expit(truth)).max()
            same_top = np.array_equal(np.sort(logits)[-TOP_TILES:], np.sort(truth)[-TOP_TILES:])
            misses += error > TOLERANCE or not same_top or ((logits >= 0) != (truth >= 0)).any()
            worst = max(worst, error)
            shares.append(is_exact.mean())
        print(
            f"head x {gain}: {misses} of {ORDERS} missed, largest error {worst:.3f}, "
            f"{np.median(shares):.0%} of {len(truth)} tiles exact"
        )


def main(model_folder: Path, slides: list[Path]) -> None:
    report(both_ways(model_folder, slides))


if __name__ == "__main__":
    typer.run(main)
