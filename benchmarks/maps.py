"""What each part of the steady map adds: precision, and IoU at 3/4 overlap, at t = 0.9.

python benchmarks/maps.py MANIFEST MODEL STUDY...

MODEL scores whole tiles with a ResNet.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.backbones import normalised
from napari_slide2pixel.evaluating.overlap import precision
from napari_slide2pixel.evaluating.stability import LEAST_SCORE, pair_figures, shifted
from napari_slide2pixel.explaining.explanation import percentile_ranks
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.slides.slide import Slide

THRESHOLD, MARGIN = 0.9, 128


class Variants:
    def __init__(self, model: Model) -> None:
        self._model = model
        network = model.encoder.fused()
        self._stages = torch.nn.Sequential(*list(network.children())[:8])

    def of(self, slide: Slide, tile: Tile) -> dict[str, np.ndarray]:
        pixels, wide = slide.read(*tile.box), tile.size + 2 * MARGIN
        around = slide.read(tile.x - MARGIN, tile.y - MARGIN, wide, wide)
        own = self._activations(pixels)
        pooled = own.mean((1, 2)).requires_grad_()
        (weights,) = torch.autograd.grad(self._model.head(pooled).diff(), pooled)

        def enlarged(activations: torch.Tensor) -> np.ndarray:
            cells = torch.einsum("c,chw->hw", weights, activations)[None, None]
            return torch.nn.functional.interpolate(cells, scale_factor=32, mode="bilinear")[
                0, 0
            ].numpy()

        def turned(picture: np.ndarray, turns: int) -> np.ndarray:
            return np.rot90(enlarged(self._activations(np.rot90(picture, turns))), -turns)

        plain, inner = enlarged(own), np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
        wider = [turned(around, turns)[inner] for turns in range(4)]
        maps = {
            "nothing added": plain,
            "two rotations": plain + turned(pixels, 2),
            "a margin": wider[0],
            "a margin and four rotations": sum(wider),
        }
        return {name: percentile_ranks(each) >= THRESHOLD for name, each in maps.items()}

    def _activations(self, pixels: np.ndarray) -> torch.Tensor:
        return self._stages(normalised(torch.tensor(pixels[None].copy())))[0]


def main(manifest: Path, model_folder: Path, studies: list[str]) -> None:
    model, rows = s2p.load_model(model_folder), []
    variants = Variants(model)
    for entry in read_manifest(manifest):
        if entry.study not in studies or not entry.annotations:
            continue
        slide = entry.open()
        annotations, scores = (
            s2p.read_annotations(entry.annotations, slide),
            s2p.score_slide(slide, model, exact=True),
        )
        for tile, score in zip(scores.grid, scores.tiles["score"], strict=True):
            if not (annotated := annotations.mask(*tile.box)).any():
                continue
            masks, other = variants.of(slide, tile), shifted(tile)[0]
            rows += [(n, "precision", precision(m, annotated, THRESHOLD)) for n, m in masks.items()]
            if score > LEAST_SCORE and Tile(tile.x + tile.size, tile.y, tile.size) in scores.grid:
                for name, mask in variants.of(slide, other).items():
                    rows.append(
                        (name, "iou", pair_figures(tile, other, (masks[name], mask))["iou"])
                    )
    table = pd.DataFrame(rows, columns=["map", "metric", "value"])
    print(table.pivot_table("value", "map", "metric", ["mean", "count"]).round(2).to_string())


if __name__ == "__main__":
    typer.run(main)
