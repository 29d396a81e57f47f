"""From bags and their labels to a head that has shown on validation that it learned."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score
from torch import nn

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.models.head import tile_logits
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.calls import slide_logit
from napari_slide2pixel.training.bags import Bags, Indices
from napari_slide2pixel.training.figures import (
    SIGNIFICANCE,
    Logits,
    base_rate_loss,
    cross_entropy,
    ranks_above_chance,
)
from napari_slide2pixel.training.linear import LinearScorer, fit_linear
from napari_slide2pixel.training.mlp import MlpFit, fit_mlp, linear_head
from napari_slide2pixel.training.splits import deal, require_both_classes

HeadChoice = Literal["auto", "mlp", "linear"]

ATTEMPTS = 5
CLEARLY_LOWER_LOSS = 0.02
_GOOD_AUC = 0.8


@dataclass(frozen=True)
class Fit:
    """A trained head, with the slides that trained and validated it, and whether it learned."""

    head: nn.Sequential
    mlp: MlpFit | None
    """The training record, where the head is the paper's."""
    learned: bool
    training: Indices
    validation: Indices

    @property
    def kind(self) -> Literal["mlp", "linear"]:
        return "mlp" if self.mlp else "linear"


def fit_head(
    bags: Sequence[ArrayLike],
    labels: ArrayLike,
    seed: int = 0,
    *,
    head: HeadChoice = "auto",
    progress: Progress = no_progress,
) -> nn.Module:
    """Train a head from tile features and slide labels, by multiple-instance learning.

    A fifth of the slides are set aside for validation.

    Args:
        bags: For each slide, an array of shape (tiles, features).
        labels: For each slide, 1 with the lesion or 0 without.
        seed: Fixes the split and the training.
        head: `mlp` for the paper's head, `linear` for the linear scorer, or `auto` to choose by the
            validation loss.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.

    Returns:
        A torch module from (tiles, features) to (tiles, 2) logits, lesion-free first.

    Raises:
        Slide2PixelError: The bags or labels are malformed, a class has too few slides, or the head
            did no better than chance.
    """
    labels = np.asarray(labels)
    if labels.shape != (len(bags),) or not np.isin(labels, (0, 1)).all():
        raise Slide2PixelError(f"Give one label, 0 or 1, for each of the {len(bags)} bags.")
    labelled = Bags(bags, labels.astype(np.int64))
    require_both_classes(labelled.labels)
    parts = deal(labelled.labels, np.arange(len(bags)), 5, seed)
    return fit_with_restarts(labelled, parts, seed, head, progress, signal_shown=False).head


def fit_with_restarts(
    bags: Bags,
    parts: Sequence[Indices],
    seed: int,
    choice: HeadChoice,
    progress: Progress,
    *,
    signal_shown: bool,
) -> Fit:
    """Train on all parts but one; where that does not beat the base rate, try another.

    One small part beats the base rate by luck too often. So unless cross-validation has shown a
    signal, the parts tried so far must also, together, be ranked above chance. If it has, one small
    part cannot overrule it: a single wrong label spoils such a part.
    """
    require_head_choice(choice)
    parts, held_out_logits = parts[:ATTEMPTS], []
    was_cross_validated, doubted = signal_shown, []
    for attempt, validation in enumerate(parts, 1):
        training = np.setdiff1d(np.arange(len(bags)), validation)
        scorer = fit_linear(bags.subset(training), bags.subset(validation), seed, progress)
        held_out_logits.append(scorer.validation_logits)
        signal_shown = signal_shown or ranks_above_chance(
            bags.labels[np.concatenate(parts[:attempt])],
            np.concatenate(held_out_logits),
            # Each early look is one more chance to be fooled.
            SIGNIFICANCE if attempt == len(parts) else SIGNIFICANCE / 10,
        )
        if signal_shown:
            fit = fit_from(scorer, bags, training, validation, seed, choice, progress)
            if fit.learned:
                return fit
            doubted.append((roc_auc_score(bags.labels[validation], scorer.validation_logits), fit))
    if was_cross_validated and ranks_above_chance(
        bags.labels[np.concatenate(parts)], np.concatenate(held_out_logits)
    ):
        return max(doubted, key=lambda each: each[0])[1]
    raise nothing_learned("no attempt beat the base rate on its validation slides")


def fit_from(
    scorer: LinearScorer,
    bags: Bags,
    training_slides: Indices,
    validation_slides: Indices,
    seed: int,
    choice: HeadChoice,
    progress: Progress,
) -> Fit:
    """Return the paper's head, started from the linear scorer, or that scorer if it is better."""
    training, validation = bags.subset(training_slides), bags.subset(validation_slides)
    head, mlp = linear_head(scorer), None
    loss = cross_entropy(validation.labels, scorer.validation_logits)
    base_loss = base_rate_loss(validation.labels, training.labels.mean())
    # A new study can shift all scores, which spoils the loss and leaves the ranking.
    learned = (
        loss < base_loss or roc_auc_score(validation.labels, scorer.validation_logits) > _GOOD_AUC
    )
    if choice == "mlp" or (choice == "auto" and learned):
        candidate = fit_mlp(scorer, training, validation, seed, progress)
        logits = slide_logits(candidate.head, validation.stream("Validating", progress))
        own_loss = cross_entropy(validation.labels, logits)
        if choice == "mlp" or own_loss < min(loss + CLEARLY_LOWER_LOSS, base_loss):
            # The kept epoch's loss is the lowest of many, so it is no proof of learning.
            learned |= candidate.validation_losses[-1] < base_loss
            head, mlp = candidate.head, candidate
    return Fit(head, mlp, bool(learned), training_slides, validation_slides)


def slide_logits(head: nn.Module, bags: Iterable[ArrayLike]) -> Logits:
    return np.array([slide_logit(tile_logits(head, np.asarray(bag))) for bag in bags])


def require_head_choice(choice: str) -> None:
    if choice not in get_args(HeadChoice):
        raise Slide2PixelError(f"{choice!r} is no head. Choose {', '.join(get_args(HeadChoice))}.")


def nothing_learned(reason: str) -> Slide2PixelError:
    return Slide2PixelError(
        f"Nothing was learned: {reason}, so there is no model. Check that each label belongs to "
        "its slide, or add slides, above all with the lesion."
    )
