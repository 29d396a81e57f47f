"""The time to read a new view of a slide, beside the napari-wsi plugin's.

python benchmarks/viewing.py SLIDE
"""

import statistics
import time
from pathlib import Path

import numpy as np
import typer
from napari_wsi.reader import wsi_reader_openslide

import napari_slide2pixel as s2p
from napari_slide2pixel.tissue.plan import Tiling, plan_slide

WIDTH, HEIGHT, VIEWS = 2800, 1800, 9  # the most that a 1400 x 900 canvas reads from one level


def main(path: Path) -> None:
    slide = s2p.open_slide(path)
    grid = plan_slide(slide, Tiling()).grid
    levels = {"ours": slide.pyramid[0], "napari-wsi": wsi_reader_openslide("")(str(path))[0][0][0]}
    times: dict[str, list[float]] = {name: [] for name in levels}
    for x, y, _ in grid[:: max(1, len(grid) // VIEWS)]:
        for name, level in levels.items():
            began = time.monotonic()
            np.asarray(level[y + 99 : y + 99 + HEIGHT, x + 99 : x + 99 + WIDTH])
            times[name].append(time.monotonic() - began)
    ours, theirs = (1000 * statistics.median(each) for each in times.values())
    print(f"a new view: {ours:.0f} ms; napari-wsi: {theirs:.0f} ms; {theirs / ours:.1f} times")


if __name__ == "__main__":
    typer.run(main)
