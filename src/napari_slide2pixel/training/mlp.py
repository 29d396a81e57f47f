"""The paper's head, trained by max-pooling from the point that the linear scorer reached."""

import copy
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import torch
from torch import nn

from napari_slide2pixel.models.head import HIDDEN_WIDTHS, empty_head, lesion_logit
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.training.bags import Bags
from napari_slide2pixel.training.figures import cross_entropy
from napari_slide2pixel.training.linear import LinearScorer

EPOCHS = 50
SLIDES_PER_STEP = 32
LEARNING_RATE = 1e-4
SHORTLIST = 16


@dataclass(frozen=True)
class MlpFit:
    """The paper's head after training, with its losses and the epoch that was kept."""

    head: nn.Sequential
    epoch: int
    training_losses: list[float]
    validation_losses: list[float]


class Shortlists:
    """Each slide's likeliest tiles, centred, in a file: memory does not grow with the slides.

    Searching all of a real slide's tiles at every step would take hours for the same top tile.
    """

    def __init__(self, file: IO[bytes], scorer: LinearScorer) -> None:
        self._file, self._scorer = file, scorer
        self._places: list[tuple[int, int]] = []

    def add(self, bag: torch.Tensor, unusual: Sequence[int] = ()) -> None:
        logits = self._scorer.logits(bag)
        logits[list(unusual)] = torch.inf
        tiles = bag[logits.topk(min(SHORTLIST, len(bag))).indices] - self._scorer.centre
        self._places.append((self._file.seek(0, 2), len(tiles)))
        self._file.write(tiles.numpy().tobytes())

    def top_tiles(self, head: nn.Module, slides: Iterable[int]) -> torch.Tensor:
        lists = [self._read(*self._places[slide]) for slide in slides]
        with torch.no_grad():
            logits = lesion_logit(head(torch.cat(lists))).split([len(tiles) for tiles in lists])
        return torch.stack([tiles[own.argmax()] for tiles, own in zip(lists, logits, strict=True)])

    def _read(self, offset: int, count: int) -> torch.Tensor:
        self._file.seek(offset)
        data = bytearray(self._file.read(count * self._scorer.centre.nbytes))
        return torch.frombuffer(data, dtype=torch.float32).view(count, -1)


def linear_head(scorer: LinearScorer) -> nn.Sequential:
    head = empty_head([len(scorer.weight), 2]).requires_grad_(False)
    halves = torch.tensor([-0.5, 0.5])
    weight, bias = head.parameters()
    weight.copy_(halves.outer(scorer.weight))
    bias.copy_(halves * scorer.bias)
    return _with_centring(head, scorer.centre)


def fit_mlp(
    scorer: LinearScorer, training: Bags, validation: Bags, seed: int, progress: Progress
) -> MlpFit:
    generator = torch.Generator().manual_seed(seed)
    head = _warm_start(scorer, generator)
    optimiser = torch.optim.AdamW(head.parameters(), LEARNING_RATE, fused=True)
    labels = torch.from_numpy(training.labels)
    validation_slides = torch.arange(len(validation)) + len(training)
    best = copy.deepcopy(head).requires_grad_(False)
    training_losses: list[float] = []
    validation_losses: list[float] = []

    with tempfile.TemporaryFile() as file, torch.enable_grad():
        shortlists = Shortlists(file, scorer)
        bags = training.stream("Shortlisting tiles", progress)
        for bag, unusual in zip(bags, scorer.unusual_tiles, strict=True):
            shortlists.add(bag, unusual)
        for bag in validation.stream("Shortlisting tiles", progress):
            shortlists.add(bag)

        for epoch in range(EPOCHS):
            total = 0.0
            for slides in torch.randperm(len(training), generator=generator).split(SLIDES_PER_STEP):
                progress("Training the head", epoch, EPOCHS)
                outputs = head(shortlists.top_tiles(head, slides.tolist()))
                loss = nn.functional.cross_entropy(outputs, labels[slides], reduction="sum")
                optimiser.zero_grad()
                (loss / SLIDES_PER_STEP).backward()
                optimiser.step()
                total += loss.item()
            with torch.no_grad():
                logits = [
                    lesion_logit(head(shortlists.top_tiles(head, slides.tolist())))
                    for slides in validation_slides.split(SLIDES_PER_STEP)
                ]
            training_losses.append(total / len(training))
            validation_losses.append(cross_entropy(validation.labels, torch.cat(logits).numpy()))
            if np.argmin(validation_losses) == epoch:
                best.load_state_dict(head.state_dict())

    epoch = int(np.argmin(validation_losses)) + 1
    return MlpFit(_with_centring(best, scorer.centre), epoch, training_losses, validation_losses)


def _warm_start(scorer: LinearScorer, generator: torch.Generator) -> nn.Sequential:
    """Return a head that computes the linear scorer, on centred features.

    Two units in each hidden layer carry its positive and its negative part. The other units start
    at random, with no say in the output.
    """
    head = empty_head([len(scorer.weight), *HIDDEN_WIDTHS, 2]).requires_grad_(False)
    first, first_bias, second, second_bias, last, last_bias = head.parameters()
    for matrix in (first, second):
        matrix.uniform_(-1, 1, generator=generator).div_(matrix.shape[1] ** 0.5)
    for zeroed in (first_bias, second_bias, second[:2], second[:, :2], last, last_bias):
        zeroed.zero_()
    signs = torch.tensor([1.0, -1.0])
    first[:2], first_bias[:2] = signs.outer(scorer.weight), signs * scorer.bias
    second[:2, :2] = torch.eye(2)
    last[:, :2] = torch.tensor([-0.5, 0.5]).outer(signs)
    return head.requires_grad_(True)


def _with_centring(head: nn.Sequential, centre: torch.Tensor) -> nn.Sequential:
    """Fold the subtraction of the centre into the first layer."""
    weight, bias, *_ = head.parameters()
    bias.sub_(weight @ centre)
    return head.eval()
