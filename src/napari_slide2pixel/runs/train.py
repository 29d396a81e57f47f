"""Training a model from a manifest's slide labels."""

import hashlib
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, cast, get_args

import pandas as pd

from napari_slide2pixel.encoders import pathology
from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.pretrained import pretrained_encoder
from napari_slide2pixel.encoders.weights import DEFAULT_ENCODER
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.cache import holding_cache
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import (
    REPORT_FILE,
    StrPath,
    cache_folder,
    require_model_place,
    write_record,
    write_table,
)
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.manifests.manifest import held_studies, read_manifest
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.models.familiarity import familiar_bytes
from napari_slide2pixel.models.head import head_bytes
from napari_slide2pixel.models.model import Model, shared_model
from napari_slide2pixel.models.sources import MODEL_FILES
from napari_slide2pixel.progress import Notify, Progress, no_notice, no_progress
from napari_slide2pixel.runs.improving import Forerunner
from napari_slide2pixel.runs.learning import LesionTraining, Settings, learn
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.runs.training_set import Reading, TrainingSet, build_training_set
from napari_slide2pixel.runs.training_slides import (
    Labelled,
    lesion_names,
    require_learnable,
    select_labelled,
    with_corrections,
)
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.slides.pixel_size import is_plausible
from napari_slide2pixel.training.cut_off import SENSITIVITY, require_sensitivity
from napari_slide2pixel.training.figures import (
    slide_figures,
)
from napari_slide2pixel.training.records import (
    METRICS_FILE,
    PREDICTIONS_FILE,
    Improvement,
    Recipe,
    TrainingMetrics,
)

Head = Literal["cells", "auto", "mlp", "linear"]
HEADS = get_args(Head)
_MODEL_FILES = {*MODEL_FILES, METRICS_FILE, PREDICTIONS_FILE, REPORT_FILE}


@holding_cache()
def train_model(
    manifest: StrPath | None,
    out: StrPath,
    *,
    lesion: str | Sequence[str] = (),
    hold_out: str | Collection[str] = (),
    positive: str | None = None,
    head: Head | None = None,
    sensitivity: float | None = None,
    seed: int | None = None,
    mpp: float | None = None,
    encoder: StrPath | None = None,
    layers: Sequence[str] = (),
    tile_size: int | None = None,
    train_mpp: float | None = None,
    corrections: StrPath | SavedStudy | None = None,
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
        manifest: The table of slides, with `slide`, `label` and preferably `study`. With
            `corrections` it may be None, for the one that the old model was trained from.
        out: The folder for the model.
        lesion: The name of what the labels mark, such as `necrosis`, or several names. Each names
            its column of labels; for a single lesion the column `label` serves too.
        hold_out: One or more studies that take no part, so that they can serve `evaluate`.
        positive: The label that means the lesion, where the labels are not 1/0, yes/no or the like.
        head: `cells`, the default, examines all tissue and outlines the lesion. To score whole
            tiles: `mlp` for the paper's head, `linear` for the linear scorer, or `auto` to choose
            between those two by the validation loss.
        sensitivity: The least share of the slides with the lesion that should reach a score of 0.5,
            in studies that the scorer did not see. By default 0.9.
        seed: Fixes the folds and the training. By default 0.
        mpp: The pixel size in µm, in place of the files' own. A manifest's `mpp` column goes before
            it.
        encoder: One of timm's CNNs or vision transformers, by its Hugging Face hub name, its folder
            or a short name such as `UNI`; or a file of ResNet50 weights. By default ResNet50.
        layers: The names of the layers to explain. By default about ten convolutions or blocks,
            spread evenly.
        tile_size: The side of a tile in pixels. By default 512, or a transformer's own.
        train_mpp: The pixel size in µm that tiles are resampled to. By default the slides' usual
            one, and for a foundation model with a short name no finer than 0.5.
        corrections: A results folder, whose verdicts, dismissals and outlines are learned from
            too. Settings that are not given are then those of the model that scored it.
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
        The cross-validated figures, as saved in `metrics.json`. Those of further lesions are in
        `other_lesions`, and `not_learned` names any that was left out.

    Raises:
        Slide2PixelError: The manifest has a fault or too few slides of a class, `out` is in use, or
            no lesion was learned better than by chance.
    """
    out, old = Path(out).absolute(), Forerunner(corrections) if corrections else None
    card = old.card if old else None
    head = head or cast(Head, card.head if card else "cells")
    if head not in HEADS:
        raise Slide2PixelError(f"{head!r} is no head. Choose {', '.join(HEADS)}.")
    if sensitivity is None:
        sensitivity = (old and old.metrics and old.metrics.sensitivity) or SENSITIVITY
    require_sensitivity(sensitivity)
    if seed is None:
        seed = card.seed if card else 0
    if train_mpp is not None and not is_plausible(train_mpp):
        raise Slide2PixelError(f"{train_mpp:g} µm per pixel is no pixel size to train at.")
    require_model_place(out, _MODEL_FILES, overwrite)
    names = lesion_names(lesion or (card.lesion_names if card else ()))
    positive = positive or (card.lesions[0].positive_label if card else None)
    recipe = _recipe(manifest, hold_out, mpp, old)
    labelled, notes = _slides(recipe, names, positive, hold_out, old)

    progress("Preparing the network", 0, 0)
    reading = _reading(encoder, tile_size, layers, head, recipe.mpp, train_mpp, old)
    reading.encoder.exact  # noqa: B018, so that bad weights are not blamed on each slide in turn
    with Workers.at(scheduler, progress) as workers:
        data = build_training_set(labelled, names, reading, workers, progress, notify)
    reading.encoder.rest()
    tile_head = None if head == "cells" else head
    settings = Settings(
        tile_head,
        reading.encoder.cells or 0,
        sensitivity,
        seed,
        cache_folder() / "folds" / data.key[:40],
        old.choices if old else {},
    )
    learned, not_learned = learn(data, names, settings, progress)

    model = _model(out, learned, data, reading.encoder, positive, seed)
    inherited = {"improves": (*card.improves, card.head_sha256)} if card else {}
    synthetic = synthetic or bool(card and card.synthetic)
    model = replace(model, card=model.card.model_copy(update=inherited | {"synthetic": synthetic}))
    first, *others = (
        own.metrics().model_copy(update={"improvement": old and _improvement(own, data, old)})
        for own in learned
    )
    whole = {"other_lesions": others, "not_learned": not_learned, "recipe": recipe}
    whole |= {"notes": first.notes + data.notes + notes, "left_out": data.left_out}
    metrics = first.model_copy(update=whole)
    require_model_place(out, _MODEL_FILES, overwrite)
    with atomic(out) as draft:
        model.write_into(draft)
        write_record(draft / METRICS_FILE, metrics)
        write_table(draft / PREDICTIONS_FILE, pd.concat(own.predictions() for own in learned))
        add_files(draft)
    shutil.rmtree(settings.finished, ignore_errors=True)
    return metrics


def _recipe(
    manifest: StrPath | None,
    hold_out: str | Collection[str],
    mpp: float | None,
    old: Forerunner | None,
) -> Recipe:
    if not (manifest := manifest or (old.manifest if old else None)):
        raise Slide2PixelError(
            "Give the manifest to train from."
            + (" That of the old model is not known, or has moved." if old else "")
        )
    path, held = (
        str(Path(manifest).absolute()),
        [hold_out] if isinstance(hold_out, str) else hold_out,
    )
    if not old:
        return Recipe(manifest=path, hold_out=tuple(held), mpp=mpp)
    before = old.recipe or Recipe(manifest=path)
    if not held:
        present = {comparable(entry.study) for entry in read_manifest(path)}
        held = [study for study in before.hold_out if comparable(study) in present]
    newest = str(old.study.results.path)
    folders = [*(each for each in before.corrections if each != newest), newest]
    return Recipe(
        manifest=path, hold_out=tuple(held), mpp=mpp or before.mpp, corrections=(*folders,)
    )


def _slides(
    recipe: Recipe,
    lesions: Sequence[str],
    positive: str | None,
    named_to_hold: str | Collection[str],
    old: Forerunner | None,
) -> tuple[list[Labelled], list[str]]:
    """Return the slides to train on, and what the user should know of them."""
    entries, notes = read_manifest(recipe.manifest), []
    labelled = select_labelled(entries, lesions, recipe.hold_out, positive)
    held = held_studies(entries, recipe.hold_out)
    if unlabelled := sum(entry.study not in held for entry in entries) - len(labelled):
        notes.append(f"{unlabelled} slides have no label and took no part.")
    if old and old.card and not old.metrics:
        known = {*map(comparable, old.card.studies), ""}
        new = sorted({e.entry.study for e in labelled if comparable(e.entry.study) not in known})
        notes.append(
            "The old model has no record of its training, so its sensitivity, held-out studies and "
            "earlier corrections are not known."
            + (f" It was not trained on {', '.join(new)}, and the new one is." if new else "")
        )
    if old:
        studies = []
        for folder in recipe.corrections:
            try:
                studies.append(SavedStudy(folder))
            except Slide2PixelError as error:
                notes.append(f"Earlier corrections could not be used. {error}")
        # Corrections to a study that only the old model held out are meant to be learned.
        labelled, faults = with_corrections(
            labelled, entries, studies, lesions, held if named_to_hold else ()
        )
        notes += faults
        if not any(each.corrections for each in labelled):
            raise Slide2PixelError(
                "\n".join(
                    [
                        f"{old.study.results.path} holds no verdict, judged focus or outline of "
                        f"{' or '.join(lesions)} to learn from.",
                        *faults[:10],
                    ]
                )
            )
    require_learnable([each.labels for each in labelled], lesions)
    return labelled, notes


def _reading(
    encoder: StrPath | None,
    tile_size: int | None,
    layers: Sequence[str],
    head: Head,
    mpp: float | None,
    train_mpp: float | None,
    old: Forerunner | None,
) -> Reading:
    """Return the encoder that was asked for. Unless that is another, it is the old model's."""
    card = old.card if old else None
    is_alike = card and (card.head == "cells") == (head == "cells")
    if (
        old
        and card
        and is_alike
        and not (encoder or layers or tile_size not in (None, card.tile_size))
    ):
        frozen = shared_model(old.study.model_folder, card).encoder
        return Reading(frozen, mpp, train_mpp or card.mpp, like=card)
    if card and not encoder:
        encoder, train_mpp = card.encoder.source, train_mpp or card.mpp
        tile_size = tile_size or card.tile_size
    frozen = pretrained_encoder(
        encoder or DEFAULT_ENCODER, tile_size, layers, cells=head == "cells"
    )
    finest = pathology.MPP if pathology.pathology_model(frozen.card.source) else 0
    return Reading(frozen, mpp, train_mpp, finest)


def _model(
    out: Path,
    learned: Sequence[LesionTraining],
    data: TrainingSet,
    encoder: Encoder,
    positive: str | None,
    seed: int,
) -> Model:
    heads, slides = [own.trained for own in learned], [member.slide for member in data.members]
    lesions = tuple(own.lesion(positive) for own in learned)
    has_look = all(own.pooling and own.pooling.look_margin for own in lesions)
    card = ModelCard(
        lesions=lesions,
        encoder=encoder.card,
        head=heads[0].final.head,
        head_sha256=hashlib.sha256(head_bytes([own.head for own in heads])).hexdigest(),
        tile_size=encoder.side,
        mpp=data.mpp,
        seed=seed,
        studies=sorted({slide.study for slide in slides} - {""}),
        slides=slides,
        calibration=data.calibration,
        first_look=data.task.look if has_look else None,
        familiar_sha256=hashlib.sha256(familiar_bytes([own.familiar for own in heads])).hexdigest(),
    )
    parts = {own.name: (own.trained.head, own.trained.familiar) for own in learned}
    return Model(out, card, encoder, *parts.pop(card.lesion), parts)


def _improvement(own: LesionTraining, data: TrainingSet, old: Forerunner) -> Improvement:
    """Count a lesion's corrections, and compare both models on the slides that none touched."""
    corrected = [member for member in data.members if member.labelled.corrections]
    corrections = [member.labelled.corrections[own.place] for member in corrected]
    tested = own.predictions().assign(before=old.tested(own.name)).dropna(subset="before")
    tested = tested[~tested.index.isin([member.slide.content_hash for member in corrected])]
    labels, figures = tested["label"].to_numpy(), {}
    if len(set(labels)) == 2:
        figures = {
            "before": slide_figures(labels, tested["before"].to_numpy()),
            "after": slide_figures(labels, tested["logit"].to_numpy()),
        }
    return Improvement(
        verdicts=sum(each.label is not None for each in corrections),
        lesion_marks=sum(not each.lesion.is_empty for each in corrections),
        healthy_marks=sum(not each.healthy.is_empty for each in corrections),
        **figures,
    )
