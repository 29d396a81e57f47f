"""The time for all of a tile's maps beside Captum's for one, and for a change of threshold.

python benchmarks/explaining.py SLIDE MODEL
"""

import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import napari
import shapely
import torch
import typer
from captum.attr import LayerAttribution, LayerGradientXActivation

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.encoders.backbones import normalised
from napari_slide2pixel.explaining.explanation import percentile_ranks
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.tissue.plan import plan_slide

ROUNDS = 16


def seconds(*actions: Callable[[], object]) -> list[float]:
    """Return each action's mean time. They take turns, so that all meet the same load."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(ROUNDS):
        for action, own in zip(actions, times, strict=True):
            began = time.monotonic()
            action()
            own.append(time.monotonic() - began)
    return [statistics.mean(own[1:]) for own in times]


def main(slide_path: Path, model_folder: Path) -> None:
    slide, model = s2p.open_slide(slide_path), s2p.load_model(model_folder)
    network, side = model.encoder.network, model.card.tile_size
    grid = plan_slide(slide, model.card.tiling).grid
    tiles = [grid[row] for row in sample_rows(len(grid), ROUNDS)]
    for tile in tiles:  # as after scoring, which leaves the cells around a focus in the cache
        s2p.explain_tile(slide, model, tile.x, tile.y)
    for_them, for_us = itertools.cycle(tiles), itertools.cycle(tiles)
    method = LayerGradientXActivation(
        lambda batch: model.head(network(batch)).diff(dim=1)[:, 0],
        [network.get_submodule(name) for name in model.encoder.anatomy.contextual],
    )

    def captum() -> None:
        batch = normalised(torch.tensor(slide.read_tile(next(for_them), side)[None])).contiguous()
        maps = (each.detach().abs().mean(1, keepdim=True) for each in method.attribute(batch))
        total = sum(LayerAttribution.interpolate(each, (side, side), "bilinear") for each in maps)
        percentile_ranks(total.numpy())

    theirs, ours = seconds(captum, lambda: s2p.explain_tile(slide, model, *next(for_us)[:2]))
    print(f"Captum, one map: {theirs:.2f} s; ours, four: {ours:.2f} s; {theirs / ours:.2f} times")

    viewer = napari.Viewer()
    viewer.open(slide_path, plugin="napari-slide2pixel")
    canvas, region = (
        Canvas.of(viewer),
        Annotations([Region(shapely.box(*tile[:2], tile.x + 9, tile.y + 9))]),
    )
    result = Result(slide, model_folder, model.card, s2p.score_slide(slide, model, region=region))
    result.add_explanations([s2p.explain_tile(slide, model, tile.x, tile.y)])
    canvas.session.slides[0].set_result(result)
    canvas.navigation.fly_to(tile)

    def change(by: float) -> None:
        canvas.session.set_threshold(canvas.session.threshold - by)
        viewer.screenshot(flash=False)

    whole, drawing = seconds(lambda: change(0.03), lambda: viewer.screenshot(flash=False))
    print(f"a new threshold: {1000 * whole:.0f} ms, of which drawing {1000 * drawing:.0f} ms")
    viewer.close()


if __name__ == "__main__":
    typer.run(main)
