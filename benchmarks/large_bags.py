"""Whether training survives slides of real size, with one to three lesion tiles among thousands.

python benchmarks/large_bags.py MANIFEST MODEL

Bags are drawn from a small annotated study's features. MODEL scores whole tiles. It only says
which studies train (its own) and which test (the rest).
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.training.fit import slide_logits

BAGS, SPREAD = 160, 0.35


def draw_bags(
    healthy: Features, lesion: Features, labels: np.ndarray, tiles: int, rng: np.random.Generator
) -> Iterator[Features]:
    """Each tile is moved by a share of the difference of two healthy ones, so no two are alike."""
    for label in labels:
        bag, plus, minus = healthy[rng.integers(len(healthy), size=(3, tiles))]
        if label:
            count = rng.integers(1, 4)
            bag[:count] = lesion[rng.integers(len(lesion), size=count)]
        yield bag + SPREAD * (plus - minus)


def tile_pools(
    manifest: Path, model_folder: Path, least_share: float
) -> list[tuple[Features, Features]]:
    """Return (healthy, lesion) tiles for the training studies, and for the others."""
    model = s2p.load_model(model_folder)
    pools: list[tuple[list[Features], list[Features]]] = [([], []), ([], [])]
    for entry in read_manifest(manifest):
        slide = s2p.open_slide(entry.path)
        grid = s2p.score_slide(slide, model, exact=True).grid
        features = TileFeatures(slide, grid, model.encoder, Watcher()).of()
        healthy, lesion = pools[entry.study not in model.card.studies]
        if entry.annotations:
            annotations = s2p.read_annotations(entry.annotations, slide)
            shares = np.array([annotations.mask(*tile.box).mean() for tile in grid])
            lesion.append(features[shares > least_share])
        else:
            healthy.append(features)
    return [(np.concatenate(healthy), np.concatenate(lesion)) for healthy, lesion in pools]


def main(manifest: Path, model_folder: Path, tiles: int = 500, least_share: float = 0.1) -> None:
    """A lesion tile is one of which more than `least_share` is annotated."""
    training, test = tile_pools(manifest, model_folder, least_share)
    labels = np.arange(BAGS) % 5 == 0
    for seed in range(3):
        rng = np.random.default_rng(seed)
        head = s2p.fit_head(list(draw_bags(*training, labels, tiles, rng)), labels, seed)
        logits = slide_logits(head, draw_bags(*test, labels, tiles, rng))
        print(
            f"seed {seed}: AUC {roc_auc_score(labels, logits):.3f}, "
            f"sensitivity {(logits[labels] >= 0).mean():.2f}, "
            f"specificity {(logits[~labels] < 0).mean():.2f}, "
            f"{'linear' if len(head) == 1 else 'mlp'} head",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
