"""The cell model's slide AUC beside three other heads, on the same folds and the same encoder.

python benchmarks/heads.py MANIFEST MODEL

MODEL is a cell model that was trained on MANIFEST, with the default encoder. The others are the
paper's head, a logistic regression on tiles, and gated attention MIL. The last two are run on the
encoder's pooled output, and on the mean of a tile's cells. The slides that MODEL held out are
scored by heads that were trained on all the rest.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from torch import nn

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.pretrained import pretrained_encoder
from napari_slide2pixel.encoders.weights import DEFAULT_ENCODER
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.progress import no_notice, no_progress
from napari_slide2pixel.runs.training_set import Reading, TrainingSet, build_training_set
from napari_slide2pixel.runs.training_slides import select_labelled
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.scoring.readouts import split_blocks
from napari_slide2pixel.tissue.plan import TILE_SIZE
from napari_slide2pixel.training.bags import Bags
from napari_slide2pixel.training.fit import fit_from, slide_logits
from napari_slide2pixel.training.linear import fit_linear
from napari_slide2pixel.training.records import PREDICTIONS_FILE
from napari_slide2pixel.training.splits import deal

Learner = Callable[[Bags, Sequence[np.ndarray]], Sequence[float]]
ATTENTION_EPOCHS = 20


def logistic(training: Bags, test: Sequence[np.ndarray]) -> list[float]:
    """Every tile has its slide's label, and a slide has its highest tile's score."""
    scaler = StandardScaler().fit(tiles := np.vstack(training.items))
    labels = np.repeat(training.labels, list(map(len, training.items)))
    line = LogisticRegression(C=0.003, class_weight="balanced", max_iter=1000)
    line.fit(scaler.transform(tiles), labels)
    return [line.decision_function(scaler.transform(bag)).max() for bag in test]


class GatedAttention(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(features, 256), nn.ReLU(), nn.Dropout(0.25))
        self.value, self.gate = nn.Linear(256, 128), nn.Linear(256, 128)
        self.attend, self.classify = nn.Linear(128, 1), nn.Linear(256, 1)

    def forward(self, bag: torch.Tensor) -> torch.Tensor:
        tiles = self.embed(bag)
        attention = self.attend(self.value(tiles).tanh() * self.gate(tiles).sigmoid()).softmax(0)
        return self.classify((attention * tiles).sum(0))[0]


def attention(training: Bags, test: Sequence[np.ndarray]) -> list[float]:
    scaler = StandardScaler().fit(np.vstack(training.items))
    bags = [torch.from_numpy(scaler.transform(bag)) for bag in training.items]
    labels = torch.from_numpy(training.labels).float()
    torch.manual_seed(0)
    network = GatedAttention(bags[0].shape[1])
    optimiser = torch.optim.AdamW(network.parameters(), 2e-4, weight_decay=0.01)
    loss = nn.BCEWithLogitsLoss(pos_weight=(1 - labels.mean()) / labels.mean())
    for _ in range(ATTENTION_EPOCHS):
        for batch in torch.randperm(len(bags)).split(8):
            optimiser.zero_grad()
            loss(torch.stack([network(bags[n]) for n in batch]), labels[batch]).backward()
            optimiser.step()
    return [network.eval()(torch.from_numpy(scaler.transform(bag))).item() for bag in test]


def papers_head(training: Bags, test: Sequence[np.ndarray]) -> list[float]:
    everyone = np.arange(len(training))
    validation = deal(training.labels, everyone, 5, 0)[0]
    rest = np.setdiff1d(everyone, validation)
    scorer = fit_linear(training.subset(rest), training.subset(validation), 0, no_progress)
    fit = fit_from(scorer, training, rest, validation, 0, "mlp", no_progress)
    return slide_logits(fit.head, test).tolist()


def encoded(manifest: Path, *, cells: bool) -> TrainingSet:
    labelled = select_labelled(read_manifest(manifest), ["lesion"], (), None)
    encoder = pretrained_encoder(DEFAULT_ENCODER, TILE_SIZE, cells=cells)
    with Workers.at(None, no_progress) as workers:
        return build_training_set(
            labelled, ["lesion"], Reading(encoder), workers, no_progress, no_notice
        )


def cell_means(blocks: np.ndarray) -> np.ndarray:
    shares, means = (each.astype(np.float32) for each in split_blocks(blocks))
    return np.einsum("tb,tbc->tc", shares / shares.sum(1, keepdims=True), means)


def main(manifest: Path, model_folder: Path) -> None:
    cells, tiles = encoded(manifest, cells=True), encoded(manifest, cells=False)
    listed = [member.slide for member in cells.members]
    pairs = zip(tiles.members, tiles.bags.items, strict=True)
    pooled = {member.slide.name: np.asarray(bag) for member, bag in pairs}
    ours = pd.read_csv(model_folder / PREDICTIONS_FILE, dtype={"slide": str}).set_index("slide")
    ours, labels = ours.reindex([slide.name for slide in listed]), cells.bags.labels
    used, held = np.flatnonzero(ours["fold"].notna()), np.flatnonzero(ours["fold"].isna())
    tests = [*ours.groupby("fold").indices.values(), held]

    def tested(learner: Learner, bags: list[np.ndarray | None]) -> np.ndarray:
        """A slide with no full tile cannot be scored by the paper's rule, so it ranks last."""
        logits, has = np.full(len(bags), -1e9), [n for n, bag in enumerate(bags) if bag is not None]
        for test in filter(len, (np.intersect1d(each, has) for each in tests)):
            training = Bags(bags, labels).subset(np.intersect1d(np.setdiff1d(used, test), has))
            logits[test] = learner(training, [bags[n] for n in test])
        return logits

    own, model = ours["logit"].to_numpy(copy=True), s2p.load_model(model_folder)
    slides = {slide.content_hash: slide for slide in (e.open() for e in read_manifest(manifest))}
    for n in held:
        own[n] = s2p.score_slide(slides[listed[n].content_hash], model).slide_logit
    outputs = [pooled.get(slide.name) for slide in listed]
    means = [cell_means(np.asarray(bag)) for bag in cells.bags.items]
    found = {
        "cells": own,
        "the paper's head": tested(papers_head, outputs),
        "tile logistic": tested(logistic, outputs),
        "gated attention": tested(attention, outputs),
        "tile logistic, on cell means": tested(logistic, means),
        "gated attention, on cell means": tested(attention, means),
    }
    rows = {}
    for name, logits in found.items():
        *folds, last = (roc_auc_score(labels[n], logits[n]) if len(n) else np.nan for n in tests)
        rows[name] = np.mean(folds), np.std(folds), roc_auc_score(labels[used], logits[used]), last
    print(pd.DataFrame(rows, ["folds' mean", "deviation", "pooled", "held out"]).T.round(3))
    print(f"{len(labels) - len(pooled)} slides have no tile for the paper's rule")


if __name__ == "__main__":
    typer.run(main)
