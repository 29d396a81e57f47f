"""Training a model from a manifest's slide labels."""

import hashlib
import shutil
import statistics
from collections.abc import Callable, Collection, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from napari_slide2pixel.encoders.pretrained import pretrained_encoder
from napari_slide2pixel.encoders.weights import DEFAULT_ENCODER
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import (
    REPORT_FILE,
    StrPath,
    cache_folder,
    digest,
    require_model_place,
    write_record,
    write_table,
)
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.models.card import ModelCard, Performance
from napari_slide2pixel.models.familiarity import FamiliarTiles
from napari_slide2pixel.models.head import head_bytes
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.models.sources import MODEL_FILES
from napari_slide2pixel.progress import Notify, Progress, no_notice, no_progress
from napari_slide2pixel.results.calls import are_suspected
from napari_slide2pixel.runs.training_set import build_training_set, select_labelled
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.tissue.plan import TILE_SIZE
from napari_slide2pixel.training.figures import (
    auc_within,
    operating_point,
    ranks_above_chance,
    slide_figures,
)
from napari_slide2pixel.training.fit import (
    HeadChoice,
    fit_with_restarts,
    nothing_learned,
    require_head_choice,
)
from napari_slide2pixel.training.records import METRICS_FILE, PREDICTIONS_FILE, TrainingMetrics
from napari_slide2pixel.training.splits import split_slides
from napari_slide2pixel.training.validation import cross_validate, fit_record, validation_logits

_MODEL_FILES = {*MODEL_FILES, METRICS_FILE, PREDICTIONS_FILE, REPORT_FILE}


def train_model(
    manifest: StrPath,
    out: StrPath,
    *,
    lesion: str = "lesion",
    hold_out: str | Collection[str] = (),
    positive: str | None = None,
    head: HeadChoice = "auto",
    seed: int = 0,
    mpp: float | None = None,
    encoder: StrPath = DEFAULT_ENCODER,
    layers: Sequence[str] = (),
    tile_size: int = TILE_SIZE,
    synthetic: bool = False,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    notify: Notify = no_notice,
    add_files: Callable[[Path], object] = lambda folder: None,
) -> TrainingMetrics:
    """Train a model from slide labels alone, cross-validate it, and save it.

    After an interruption, the same call resumes from the tiles and folds that were finished.

    Args:
        manifest: The table of slides, with `slide`, `label` and preferably `study`.
        out: The folder for the model.
        lesion: The name of what the labels mark, such as `necrosis`.
        hold_out: One or more studies that take no part, so that they can serve `evaluate`.
        positive: The label that means the lesion, where the labels are not 1/0, yes/no or the like.
        head: `mlp` for the paper's head, `linear` for the linear scorer, or `auto` to choose by the
            validation loss.
        seed: Fixes the folds and the training.
        mpp: The pixel size in µm, in place of the files' own. A manifest's `mpp` column goes before
            it.
        encoder: A timm CNN by its Hugging Face hub name or its folder, or a `.safetensors` file of
            ResNet50 weights.
        layers: The names of the layers to explain. By default about ten convolutions, spread
            evenly.
        tile_size: The side of a tile, in pixels.
        synthetic: Whether the slides are synthetic. The model's caption then says so.
        overwrite: Whether to replace a model in `out`.
        scheduler: The address of a dask scheduler, which gets one task for each slide. By default
            the work is done in this process.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.
        notify: Called with each sentence that the user should read during the run.
        add_files: Called with the finished model's folder just before it is moved to `out`, for
            example to add a report.

    Returns:
        The cross-validated figures, as saved in `metrics.json`.

    Raises:
        Slide2PixelError: The manifest has a fault or too few slides of a class, `out` is in use, or
            the model did no better than chance.
    """
    out = Path(out).absolute()
    require_head_choice(head)
    require_model_place(out, _MODEL_FILES, overwrite)
    entries = read_manifest(manifest)
    labelled = select_labelled(entries, hold_out, positive)
    progress("Preparing the network", 0, 0)
    frozen = pretrained_encoder(encoder, tile_size, layers)
    frozen.exact  # noqa: B018, so that bad weights are not blamed on each slide in turn
    with Workers.at(scheduler, progress) as workers:
        data = build_training_set(labelled, frozen, mpp, workers, progress, notify)
    studies = [slide.study for slide in data.slides]
    split = split_slides(data.bags.labels, studies, data.animals, seed)

    inputs = digest(
        data.key, [part.tolist() for part in split.parts], seed, head, version("napari-slide2pixel")
    )
    finished = cache_folder() / "folds" / inputs[:40]
    folds, tested, validated = cross_validate(
        data.bags, studies, split, seed, head, finished, progress
    )
    labels, logits = data.bags.labels[tested.index], tested["logit"].to_numpy()
    aucs = [fold.auc for fold in folds]
    if not ranks_above_chance(labels, logits):
        raise nothing_learned(
            f"a cross-validated AUC of {statistics.mean(aucs):.2f} on {len(labels)} test slides "
            "could be chance"
        )
    final = fit_with_restarts(data.bags, split.parts[::-1], seed, head, progress, signal_shown=True)
    # The final model's own few slides would give too high a cut-off. It goes before the folds'.
    validation = pd.concat([validation_logits(final, data.bags, progress), *validated])
    validation = validation[~validation.index.duplicated()]
    familiar = FamiliarTiles.of(data.bags.items, split.parts, progress)

    notes = split.notes + data.notes
    if unlabelled := sum(not entry.columns["label"] for entry in entries):
        notes.append(f"{unlabelled} slides have no label and took no part.")
    metrics = TrainingMetrics(
        auc_mean=statistics.mean(aucs),
        auc_std=statistics.pstdev(aucs),
        pooled=slide_figures(labels, logits),
        auc_within_studies=auc_within(labels, logits, [studies[n] for n in tested.index]),
        operating_point=operating_point(
            data.bags.labels[validation.index], np.asarray(validation, float)
        ),
        split_by=split.by,
        notes=notes,
        left_out=data.left_out,
        folds=folds,
        final=fit_record(final, studies),
    )
    card = ModelCard(
        lesion=lesion.strip() or "lesion",
        positive_label=positive,
        synthetic=synthetic,
        encoder=frozen.card,
        head=final.kind,
        head_sha256=hashlib.sha256(head_bytes(final.head)).hexdigest(),
        tile_size=tile_size,
        mpp=data.mpp,
        seed=seed,
        performance=Performance(
            auc=metrics.auc_mean,
            lesion_slides=int(labels.sum()),
            lesion_slides_found=int(are_suspected(logits[labels == 1]).sum()),
        ),
        studies=sorted(set(studies) - {""}),
        slides=data.slides,
        calibration=frozen.calibrate(data.calibration_tiles) if data.calibration_tiles else None,
        familiar_sha256=hashlib.sha256(familiar.to_bytes()).hexdigest(),
    )
    predictions = tested.assign(
        slide=[data.slides[index].name for index in tested.index],
        study=[studies[index] for index in tested.index],
        label=labels,
        score=expit(logits),
    )
    require_model_place(out, _MODEL_FILES, overwrite)
    with atomic(out) as draft:
        Model(out, card, frozen, final.head, familiar).write_into(draft)
        write_record(draft / METRICS_FILE, metrics)
        columns = ["slide", "study", "fold", "label", "score", "logit"]
        write_table(draft / PREDICTIONS_FILE, predictions[columns])
        add_files(draft)
    shutil.rmtree(finished, ignore_errors=True)
    return metrics
