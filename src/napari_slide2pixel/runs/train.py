"""Training a model from a manifest's slide labels."""

import hashlib
import shutil
import statistics
from collections.abc import Callable, Collection, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Literal, get_args

from scipy.special import expit

from napari_slide2pixel.encoders.cells import CELL_PIXELS
from napari_slide2pixel.encoders.pretrained import pretrained_encoder
from napari_slide2pixel.encoders.weights import DEFAULT_ENCODER
from napari_slide2pixel.errors import Slide2PixelError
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
from napari_slide2pixel.models.card import Lesion, ModelCard, Performance
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.head import head_bytes
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.models.sources import MODEL_FILES
from napari_slide2pixel.progress import Notify, Progress, no_notice, no_progress
from napari_slide2pixel.results.calls import are_suspected
from napari_slide2pixel.runs.training_set import build_training_set, select_labelled
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.tissue.plan import TILE_SIZE
from napari_slide2pixel.training.cut_off import SENSITIVITY, require_sensitivity
from napari_slide2pixel.training.figures import (
    auc_within,
    slide_figures,
)
from napari_slide2pixel.training.heads import train_cell_head, train_tile_head
from napari_slide2pixel.training.records import METRICS_FILE, PREDICTIONS_FILE, TrainingMetrics
from napari_slide2pixel.training.splits import FOLDS, split_slides

Head = Literal["cells", "auto", "mlp", "linear"]
HEADS = get_args(Head)
_MODEL_FILES = {*MODEL_FILES, METRICS_FILE, PREDICTIONS_FILE, REPORT_FILE}


def train_model(
    manifest: StrPath,
    out: StrPath,
    *,
    lesion: str = "lesion",
    hold_out: str | Collection[str] = (),
    positive: str | None = None,
    head: Head = "cells",
    sensitivity: float = SENSITIVITY,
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
        head: `cells` for a model that examines all tissue, and outlines the lesion. To score whole
            tiles: `mlp` for the paper's head, `linear` for the linear scorer, or `auto` to choose
            between those two by the validation loss.
        sensitivity: The least share of the slides with the lesion that should reach a score of 0.5,
            in studies that the scorer did not see.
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
    if head not in HEADS:
        raise Slide2PixelError(f"{head!r} is no head. Choose {', '.join(HEADS)}.")
    require_sensitivity(sensitivity)
    require_model_place(out, _MODEL_FILES, overwrite)
    entries = read_manifest(manifest)
    labelled = select_labelled(entries, hold_out, positive)
    progress("Preparing the network", 0, 0)
    frozen = pretrained_encoder(encoder, tile_size, layers, cells=head == "cells")
    frozen.exact  # noqa: B018, so that bad weights are not blamed on each slide in turn
    with Workers.at(scheduler, progress) as workers:
        data = build_training_set(labelled, frozen, mpp, workers, progress, notify)
    studies = [slide.study for slide in data.slides]
    inputs = digest(data.key, data.animals, seed, head, version("napari-slide2pixel"))
    finished = cache_folder() / "folds" / inputs[:40]
    if head == "cells":
        split = split_slides(data.bags.labels, studies, data.animals, seed, FOLDS)
        cells = tile_size // CELL_PIXELS
        trained = train_cell_head(data.bags, studies, split, cells, sensitivity, progress)
    else:
        split = split_slides(data.bags.labels, studies, data.animals, seed)
        trained = train_tile_head(
            data.bags, studies, split, seed, head, sensitivity, finished, progress
        )
    tested, familiar = trained.tested, trained.familiar
    labels, logits = data.bags.labels[tested.index], tested["logit"].to_numpy()
    aucs, flagged = [fold.auc for fold in trained.folds], are_suspected(logits)

    notes = split.notes + data.notes
    if unlabelled := sum(not entry.columns["label"] for entry in entries):
        notes.append(f"{unlabelled} slides have no label and took no part.")
    metrics = TrainingMetrics(
        auc_mean=statistics.mean(aucs),
        auc_std=statistics.pstdev(aucs),
        pooled=slide_figures(labels, logits),
        auc_within_studies=auc_within(labels, logits, [studies[n] for n in tested.index]),
        sensitivity=sensitivity,
        split_by=split.by,
        notes=notes,
        left_out=data.left_out,
        folds=trained.folds,
        final=trained.final,
    )
    looked_for = Lesion(
        name=lesion.strip() or "lesion",
        positive_label=positive,
        performance=Performance(
            auc=metrics.auc_mean,
            lesion_slides=int(labels.sum()),
            lesion_slides_found=int(flagged[labels == 1].sum()),
            healthy_slides=int((labels == 0).sum()),
            healthy_slides_cleared=int((~flagged[labels == 0]).sum()),
        ),
        pooling=trained.head.pooling if isinstance(trained.head, CellHead) else None,
    )
    card = ModelCard(
        lesions=(looked_for,),
        synthetic=synthetic,
        encoder=frozen.card,
        head=trained.final.head,
        head_sha256=hashlib.sha256(head_bytes(trained.head)).hexdigest(),
        tile_size=tile_size,
        mpp=data.mpp,
        seed=seed,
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
        Model(out, card, frozen, trained.head, familiar).write_into(draft)
        write_record(draft / METRICS_FILE, metrics)
        columns = ["slide", "study", "fold", "label", "score", "logit"]
        write_table(draft / PREDICTIONS_FILE, predictions[columns])
        add_files(draft)
    shutil.rmtree(finished, ignore_errors=True)
    return metrics
