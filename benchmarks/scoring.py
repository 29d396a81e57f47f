"""Scoring time and memory beside a baseline: OpenSlide reads and eager float32 torch.

python benchmarks/scoring.py SLIDE MODEL [--way default] [--way float32] [--way exact]

Each way is a first run of `slide2pixel score` with an empty cache, so it includes starting Python,
exporting the networks, hashing the slide and writing the report. `float32` has int8 switched off.
The baseline runs the whole encoder on the paper's grid, and nothing else. It is a rate, so it runs
on a sample of the tiles.
"""

import dataclasses
import tempfile
import time
from pathlib import Path

import numpy as np
import openslide
import psutil
import torch
import typer
from commands import timed

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.backbones import load_network, normalised
from napari_slide2pixel.files.storage import cache_at
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.tissue.plan import plan_slide

BASELINE_TILES = 32


def baseline(slide: Path, model_folder: Path) -> float:
    """Return the seconds for the slide, at the best batch size."""
    model = s2p.load_model(model_folder)
    grid = plan_slide(
        s2p.open_slide(slide), dataclasses.replace(model.card.tiling, cells=None)
    ).grid
    rates, side = {}, model.card.tile_size
    network = load_network(model.card.encoder.architecture, model.encoder.weights.path)
    with openslide.OpenSlide(slide) as reader, torch.inference_mode():
        for size in (1, 1, 4):  # the first warms up
            began, tiles = time.monotonic(), grid[:BASELINE_TILES]
            for start in range(0, len(tiles), size):
                regions = [
                    reader.read_region(tile[:2], 0, (tile.size,) * 2)
                    .convert("RGB")
                    .resize((side, side))
                    for tile in tiles[start : start + size]
                ]
                network(normalised(torch.from_numpy(np.stack(regions))).contiguous())
            rates[size] = len(tiles) / (time.monotonic() - began)
    seconds = len(grid) / max(rates.values())
    print(f"baseline: {len(grid)} tiles at {max(rates.values()):.2f} a second, {seconds:.0f} s")
    return seconds


def resumed(slide: Path, model_folder: Path, out: Path) -> None:
    model, process = s2p.load_model(model_folder), psutil.Process()
    s2p.score_study(slide, model, out)  # so that no import is counted
    began, before = time.monotonic(), process.io_counters().read_chars
    s2p.score_study(slide, model, out)
    share = (process.io_counters().read_chars - before) / slide.stat().st_size
    print(f"resuming: {time.monotonic() - began:.1f} s, reading {share:.2%} of the slide's size")


def main(slide: Path, model_folder: Path, way: list[str] = ["default", "float32"]) -> None:  # noqa: B006
    base = baseline(slide, model_folder)
    for name in way:
        with tempfile.TemporaryDirectory() as folder:
            out, cache = Path(folder, "results"), Path(folder, "cache")
            command = ["score", slide, "--model", model_folder, "-o", out]
            command += ["--exact"] if name == "exact" else []
            int8 = int(name != "float32")
            seconds, peak = timed(*command, SLIDE2PIXEL_CACHE=cache, SLIDE2PIXEL_INT8=int8)
            results = ResultsFolder(out)
            (scores,) = map(results.scores, results.records)
            print(
                f"{name}: {seconds:.0f} s, {base / seconds:.1f} times as fast, {peak} MB; "
                f"{len(scores.grid)} tiles; logit "
                f"{scores.slide_logit:.4f}, {scores.lesion_mm2} mm²",
                flush=True,
            )
            if name == "default":
                with cache_at(cache):
                    resumed(slide, model_folder, out)
    gone = slide.with_name("no such file.csv")
    for command in (["train"], ["score", "--model", model_folder], ["evaluate", "--model", "."]):
        print(f"{command[0]}, a missing file: {timed(*command, gone, '-o', 'unused')[0]:.2f} s")


if __name__ == "__main__":
    typer.run(main)
