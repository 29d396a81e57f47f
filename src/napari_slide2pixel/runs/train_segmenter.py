"""Training a segmenter from a manifest's annotations."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import cast, get_args

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from napari_slide2pixel.annotations.class_names import means_no_lesion
from napari_slide2pixel.annotations.read import classes_in
from napari_slide2pixel.encoders.runtimes.device import using
from napari_slide2pixel.encoders.weights import weights_from
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.drafts import atomic, draft_beside
from napari_slide2pixel.files.storage import StrPath, require_model_place, write_record
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.manifests.labels import healthy_slides
from napari_slide2pixel.manifests.manifest import (
    SlideEntry,
    doubled_slides,
    held_studies,
    missing_annotations,
    missing_slides,
    read_manifest,
)
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.segmenting.annotated_slides import (
    read_annotated,
    split_annotated,
    studies_of,
    tiles_of,
)
from napari_slide2pixel.segmenting.card import (
    CROP,
    DEFAULT_BACKBONE,
    EPOCHS,
    HEALTHY,
    SEGMENTER_FILE,
    UNET_FILE,
    Backbone,
    SegmenterCard,
)
from napari_slide2pixel.segmenting.fit import fit_unet, measure
from napari_slide2pixel.segmenting.healthy_slides import HealthySampler, split_healthy
from napari_slide2pixel.segmenting.unet import device_of, empty_unet
from napari_slide2pixel.tissue.plan import TILE_SIZE, Tiling

_FILES = {SEGMENTER_FILE, UNET_FILE}


def train_segmenter(
    manifest: StrPath,
    out: StrPath,
    *,
    hold_out: str | Collection[str] = (),
    classes: Collection[str] = (),
    encoder: StrPath = DEFAULT_BACKBONE,
    epochs: int = EPOCHS,
    crop: int = CROP,
    tile_size: int = TILE_SIZE,
    seed: int = 0,
    mpp: float | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> SegmenterCard:
    """Train a U-Net to outline lesions from annotated slides, test it, and save it.

    Args:
        manifest: The table of slides. Those with an `annotations` file are used, and a sample of
            the tiles of those whose `label` is 0.
        out: The folder for the segmenter.
        hold_out: One or more studies to test on. By default about a tenth of the data is set aside.
        classes: The annotated classes to learn, at most 32. By default all but those whose names
            mean healthy tissue, an artefact or a mere region.
        encoder: Pretrained ResNet18, 34 or 50 weights: a Hugging Face hub name, a folder or a file.
        epochs: The number of passes over the annotated tiles.
        crop: The side of a training crop in pixels: a multiple of 32, from 64.
        tile_size: The side of a tile in pixels: a multiple of 32.
        seed: Fixes the split and the training.
        mpp: The pixel size in µm, in place of the files' own. A manifest's `mpp` column goes before
            it.
        overwrite: Whether to replace a segmenter in `out`.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.

    Returns:
        The segmenter's card, with its test figures.

    Raises:
        Slide2PixelError: A file is missing, no lesion is annotated, a setting is out of range, or
            `out` is in use.
    """
    out, crop = Path(out).absolute(), min(crop, tile_size)
    if crop < 64 or crop % 32 or tile_size % 32 or epochs < 1:
        raise Slide2PixelError(
            "Crop and tile must be multiples of 32 from 64, and epochs positive."
        )
    require_model_place(out, _FILES, overwrite)
    listed = read_manifest(manifest)
    held, entries = held_studies(listed, hold_out), [entry for entry in listed if entry.annotations]
    if faults := missing_slides(entries) + missing_annotations(entries) + doubled_slides(entries):
        raise Slide2PixelError("\n".join(faults))
    annotated = classes_in(e.annotations for e in entries if e.annotations and e.study not in held)
    names, class_notes = _classes(annotated, classes)
    backbone, unet = _pretrained(str(encoder), len(names), seed)

    with draft_beside(out) as scratch:
        scratch.mkdir()
        slides, own_mpp, left_out = read_annotated(
            entries, held, names, tile_size, mpp, scratch, progress
        )
        training, validation, test, notes = split_annotated(slides, held, seed)
        parts = (training, validation, test)
        sampler = HealthySampler(Tiling(tile_size, own_mpp), mpp, scratch, seed, progress)
        healthy = sampler.sample(split_healthy(_healthy(listed, names), parts, held, seed), parts)
        notes += [f"A healthy slide was passed over: {fault}" for fault in sampler.faults]
        found = [each.stains for each in tiles_of(training) if each.stains is not None]
        if not found:
            raise Slide2PixelError("No annotated tile shows two stains. Are these H&E slides?")
        stains = np.median(found, axis=0)
        for example in tiles_of([*slides, *chain(*healthy)]):
            progress("Normalising stains", 0, 0)
            example.normalise(stains)
        losses = fit_unet(
            unet,
            tiles_of(training),
            tiles_of([*validation, *healthy[1]]),
            healthy=tiles_of(healthy[0]),
            epochs=epochs,
            crop=crop,
            seed=seed,
            progress=progress,
        )
        tested = measure(
            unet, tiles_of(test), tiles_of(healthy[2]), names, studies_of([*test, *healthy[2]])
        )
    seen = [*training, *validation, *healthy[0], *healthy[1]]

    with using(device_of(unet)):
        state = {key: value.cpu().contiguous() for key, value in unet.state_dict().items()}
    weights = save(state)
    card = SegmenterCard(
        classes=names,
        backbone=backbone,
        encoder=Path(encoder).name,
        unet_sha256=hashlib.sha256(weights).hexdigest(),
        tile_size=tile_size,
        mpp=own_mpp,
        stains=stains.tolist(),
        seed=seed,
        crop=crop,
        epoch=int(np.argmin(losses)) + 1,
        validation_losses=losses,
        test=tested,
        notes=class_notes + notes,
        left_out=left_out,
        studies=studies_of(seen),
        slides=[each.slide for each in seen],
    )
    require_model_place(out, _FILES, overwrite)
    with atomic(out) as draft:
        write_record(draft / SEGMENTER_FILE, card)
        (draft / UNET_FILE).write_bytes(weights)
    return card


def _healthy(listed: Sequence[SlideEntry], classes: Sequence[str]) -> list[SlideEntry]:
    """Return the slides labelled 0, but for those on which a lesion to be learned is annotated."""
    labelled, lesions = healthy_slides(listed, None), set(map(comparable, classes[1:]))
    healthy = []
    for entry in (entry for entry in listed if entry.path in labelled):
        with suppress(Slide2PixelError):  # an unreadable file is reported with the annotated slides
            if lesions.isdisjoint(map(comparable, classes_in(filter(None, [entry.annotations])))):
                healthy.append(entry)
    return healthy


def _classes(annotated: Sequence[str], wanted: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the classes to learn, healthy tissue first, and notes."""
    found = {comparable(name): name for name in annotated if comparable(name) != HEALTHY}
    listed = ", ".join(found.values()) or "none"
    if unknown := [name for name in wanted if comparable(name) not in found]:
        raise Slide2PixelError(f"There is no class {unknown[0]!r}, only: {listed}.")
    lesions = [key for key, name in found.items() if not means_no_lesion(name)]
    chosen = set(map(comparable, wanted or lesions))
    names = [name for key, name in found.items() if key in chosen]
    if not names:
        raise Slide2PixelError(
            "No slide to train on has a lesion in its `annotations` file. Other classes, which "
            f"you can choose: {listed}.",
            "classes",
        )
    if len(names) > 32:
        raise Slide2PixelError(f"There are {len(names)} classes. Choose up to 32.", "classes")
    passed = [name for name in found.values() if name not in names]
    note = f"By their names these are no lesions: {', '.join(passed)}. To learn one, choose it."
    return [HEALTHY, *names], [note] if passed and not wanted else []


def _pretrained(encoder: str, classes: int, seed: int) -> tuple[Backbone, nn.Module]:
    weights = weights_from(encoder, "give it as the encoder")
    for backbone in get_args(Backbone):
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            unet = empty_unet(backbone, classes)
        try:
            with using(device_of(unet)):
                unet.get_submodule("encoder").load_state_dict(load_file(weights.path))
        except (RuntimeError, SafetensorError):
            continue
        return cast(Backbone, backbone), unet
    raise Slide2PixelError(f"{encoder} is none of {', '.join(get_args(Backbone))}.")
