"""How well a model's maps agree with the annotations of studies that it never saw.

python benchmarks/localisation.py MANIFEST MODEL
"""

from pathlib import Path

import pandas as pd
import typer

import napari_slide2pixel as s2p
from napari_slide2pixel.explaining.agreement import METRICS
from napari_slide2pixel.explaining.explanation import KINDS
from napari_slide2pixel.manifest import read_manifest


def main(manifest: Path, model_folder: Path) -> None:
    model, rows = s2p.load_model(model_folder), []
    for entry in read_manifest(manifest):
        if entry.annotations and entry.study not in model.card.studies:
            slide = s2p.open_slide(entry.path)
            annotations = s2p.read_annotations(entry.annotations, slide)
            explained = [
                s2p.explain_tile(slide, model, tile.x, tile.y)
                for tile in s2p.score_slide(slide, model).grid
                if annotations.mask(*tile.box).any()
            ]
            rows += [s2p.compare_with_annotations(explained, annotations, kind=k) for k in KINDS]
    by_map = pd.concat(rows).groupby("map")
    means = by_map[METRICS].mean().assign(tiles=by_map.size())
    means["times_chance"] = means["precision"] / means["precision_chance"]
    print(means.round(2).to_string())


if __name__ == "__main__":
    typer.run(main)
