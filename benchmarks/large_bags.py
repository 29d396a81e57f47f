"""Whether training survives slides of real size, with one to three lesion tiles among thousands.

python benchmarks/large_bags.py MANIFEST MODEL

Bags are drawn from a small annotated study's features. The model only says which studies train
(its own) and which test (the rest).
"""

import resource
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

import napari_slide2pixel as s2p
from napari_slide2pixel.manifest import read_manifest
from napari_slide2pixel.networks.encoder import Features
from napari_slide2pixel.progress import no_progress
from napari_slide2pixel.scoring.features import slide_features
from napari_slide2pixel.training.fit import slide_logits

SPREAD = 0.35


@dataclass(frozen=True)
class Bag:
    """Drawn anew from its seed at each use, as a slide's features are read from the cache."""

    healthy: Features
    lesion: Features | None
    tiles: int
    seed: tuple[int, ...]

    def __array__(self, dtype: object = None, copy: object = None) -> Features:
        rng = np.random.default_rng(self.seed)
        bag, plus, minus = self.healthy[rng.integers(len(self.healthy), size=(3, self.tiles))]
        if self.lesion is not None:
            count = rng.integers(1, 4)
            bag[:count] = self.lesion[rng.integers(len(self.lesion), size=count)]
        return bag + SPREAD * (plus - minus)


def tile_pools(manifest: Path, model_folder: Path) -> list[tuple[Features, Features]]:
    """Return (healthy, lesion) tiles for the training studies, and for the others."""
    model = s2p.load_model(model_folder)
    pools: list[tuple[list[Features], list[Features]]] = [([], []), ([], [])]
    for entry in read_manifest(manifest):
        slide = s2p.open_slide(entry.path)
        grid = s2p.score_slide(slide, model, exact=True).grid
        features = slide_features(slide, grid, model.card.tile_size, model.encoder, no_progress)
        healthy, lesion = pools[entry.study not in model.card.studies]
        if entry.annotations:
            annotations = s2p.read_annotations(entry.annotations, slide)
            lesion.append(features[[annotations.mask(*tile.box).any() for tile in grid]])
        else:
            healthy.append(features)
    return [(np.concatenate(healthy), np.concatenate(lesion)) for healthy, lesion in pools]


def main(manifest: Path, model_folder: Path, tiles: int = 500, bags: int = 160) -> None:
    pools, labels = tile_pools(manifest, model_folder), np.arange(bags) % 5 == 0
    for seed in range(3):
        training, test = (
            [
                Bag(healthy, lesion if label else None, tiles, (seed, part, number))
                for number, label in enumerate(labels)
            ]
            for part, (healthy, lesion) in enumerate(pools)
        )
        began = time.monotonic()
        head = s2p.fit_head(training, labels, seed)
        seconds, logits = time.monotonic() - began, slide_logits(head, test)
        print(
            f"seed {seed}: AUC {roc_auc_score(labels, logits):.3f}, "
            f"sensitivity {(logits[labels] >= 0).mean():.2f}, "
            f"specificity {(logits[~labels] < 0).mean():.2f}, {len(head)} layers, {seconds:.0f} s"
        )
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    typer.run(main)
