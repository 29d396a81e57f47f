"""Training a segmenter from a manifest's annotations."""

import hashlib
import statistics
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from napari_slide2pixel.annotations.read import read_annotations
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.manifest import (
    Entry,
    annotated_classes,
    doubled_slides,
    held_studies,
    missing_annotations,
    missing_slides,
    read_manifest,
)
from napari_slide2pixel.networks.card import TrainingSlide
from napari_slide2pixel.networks.weights import hub_weights, local_weights
from napari_slide2pixel.progress import SLIDES_STAGE, Progress, no_progress
from napari_slide2pixel.segmenting.card import (
    CROP,
    DEFAULT_ENCODER,
    EPOCHS,
    HEALTHY,
    SEGMENTER_FILE,
    UNET_FILE,
    Backbone,
    SegmenterCard,
)
from napari_slide2pixel.segmenting.examples import UNANNOTATED, Example, is_healthy, labels_in
from napari_slide2pixel.segmenting.fit import fit_unet, measure
from napari_slide2pixel.segmenting.unet import empty_unet
from napari_slide2pixel.slides.pixel_size import tile_size_on_slide
from napari_slide2pixel.storage import StrPath, atomic, require_model_place, write_record
from napari_slide2pixel.tables import folded
from napari_slide2pixel.tissue.cache import cached_tissue
from napari_slide2pixel.tissue.grid import TILE_SIZE, tissue_tiles
from napari_slide2pixel.tissue.reading import require_whole

_FILES = {SEGMENTER_FILE, UNET_FILE}


@dataclass(frozen=True)
class _Annotated:
    slide: TrainingSlide
    examples: list[Example]


def train_segmenter(
    manifest: StrPath,
    out: StrPath,
    *,
    hold_out: str | Collection[str] = (),
    classes: Collection[str] = (),
    encoder: StrPath = DEFAULT_ENCODER,
    epochs: int = EPOCHS,
    crop: int = CROP,
    tile_size: int = TILE_SIZE,
    seed: int = 0,
    mpp: float | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> SegmenterCard:
    """Train, test on the held-out studies or else on a tenth, and save in `out`."""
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
    names = _classes([entry for entry in entries if entry.study not in held], classes)
    backbone, unet = _pretrained(str(encoder), len(names), seed)

    with tempfile.TemporaryDirectory(prefix=".tiles-", dir=out.parent) as scratch:
        slides, own_mpp, left_out = _read_examples(
            entries, held, names, tile_size, mpp, Path(scratch), progress
        )
        training, validation, test, notes = _split(slides, held, seed)
        found = [each.stains for each in _examples(training) if each.stains is not None]
        if not found:
            raise Slide2PixelError("No annotated tile shows two stains. Are these H&E slides?")
        stains = np.median(found, axis=0)
        for example in _examples(slides):
            progress("Normalising stains", 0, 0)
            example.normalise(stains)
        options = {"epochs": epochs, "crop": crop, "seed": seed}
        losses = fit_unet(
            unet, _examples(training), _examples(validation), **options, progress=progress
        )
        tested = measure(unet, _examples(test), names, _studies(test))

    weights = save({key: value.cpu().contiguous() for key, value in unet.state_dict().items()})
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
        notes=notes,
        left_out=left_out,
        studies=_studies(training + validation),
        slides=[each.slide for each in training + validation],
    )
    require_model_place(out, _FILES, overwrite)
    with atomic(out) as draft:
        write_record(draft / SEGMENTER_FILE, card)
        (draft / UNET_FILE).write_bytes(weights)
    return card


def _classes(entries: Sequence[Entry], wanted: Collection[str]) -> list[str]:
    found = {folded(name): name for name in annotated_classes(entries) if not is_healthy(name)}
    if not found:
        raise Slide2PixelError("No slide to train on has a lesion in its `annotations` file.")
    if unknown := [name for name in wanted if folded(name) not in found]:
        raise Slide2PixelError(
            f"There is no class {unknown[0]!r}, only {', '.join(found.values())}."
        )
    names = [name for key, name in found.items() if not wanted or key in map(folded, wanted)]
    if len(names) > 32:
        raise Slide2PixelError(f"There are {len(names)} classes. Choose up to 32 with --class.")
    return [HEALTHY, *names]


def _pretrained(encoder: str, classes: int, seed: int) -> tuple[Backbone, nn.Module]:
    is_file = encoder.endswith(".safetensors")
    weights = (
        local_weights(Path(encoder)) if is_file else hub_weights(encoder, "give it with --encoder")
    )
    for backbone in get_args(Backbone):
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            unet = empty_unet(backbone, classes)
        try:
            unet.get_submodule("encoder").load_state_dict(load_file(weights.path))
        except (RuntimeError, SafetensorError):
            continue
        return cast(Backbone, backbone), unet
    raise Slide2PixelError(f"{encoder} is none of {', '.join(get_args(Backbone))}.")


def _read_examples(
    entries: Sequence[Entry],
    held: set[str],
    classes: list[str],
    side: int,
    mpp: float | None,
    scratch: Path,
    progress: Progress,
) -> tuple[list[_Annotated], float, list[str]]:
    """Return the slides with their examples, the segmenter's pixel size, and the faults."""
    sizes, slides, faults = [], [], []
    for entry in (entry for entry in entries if entry.study not in held):
        try:
            sizes.append(entry.open(mpp).require_mpp())
        except Slide2PixelError as error:
            faults.append(str(error))
    if not sizes:
        raise Slide2PixelError("\n".join(faults[:10]))
    own_mpp = statistics.median_low(sizes)
    for done, entry in enumerate(entries):
        progress(SLIDES_STAGE, done, len(entries))
        try:
            slide, examples = entry.open(mpp), list[Example]()
            annotations = read_annotations(entry.annotations or "", slide)
            size = tile_size_on_slide(str(slide.path), slide.require_mpp(), own_mpp, side)
            for tile in tissue_tiles(
                slide, cached_tissue(slide, progress), size, region=annotations
            ):
                if ((labels := labels_in(annotations, tile, side, classes)) != UNANNOTATED).any():
                    path = scratch / f"{done}-{len(examples)}.npy"
                    examples.append(
                        Example.saved(
                            path, require_whole(slide, tile, slide.read_tile(tile, side)), labels
                        )
                    )
        except RunError:
            raise
        except Slide2PixelError as error:
            faults.append(str(error))
            continue
        if examples:
            record = TrainingSlide(
                name=slide.name, study=entry.study, label=1, content_hash=slide.content_hash
            )
            slides.append(_Annotated(record, examples))
    return slides, own_mpp, list(dict.fromkeys(faults))


def _split(
    slides: list[_Annotated], held: set[str], seed: int
) -> tuple[list[_Annotated], list[_Annotated], list[_Annotated], list[str]]:
    """Return the slides that train, validate and test, and notes."""
    test = [each for each in slides if each.slide.study in held]
    rest = [each for each in slides if each.slide.study not in held]
    parts, notes, keys = 2 if test else 3, [], [each.slide.study for each in rest]
    if len(set(keys)) < parts or not all(keys):
        notes.append(
            "Too few studies are named, so the split is by slide. Expect less on new ones."
        )
        keys = [each.slide.content_hash for each in rest]
    groups = np.random.default_rng(seed).permutation(sorted(set(keys))).tolist()
    if len(groups) < parts:
        raise Slide2PixelError(f"Training needs {parts} annotated slides, and has {len(groups)}.")
    tenth = max(1, round(len(groups) / 10))

    def of(chosen: list[str]) -> list[_Annotated]:
        return [each for each, key in zip(rest, keys, strict=True) if key in chosen]

    return (
        of(groups[(parts - 1) * tenth :]),
        of(groups[:tenth]),
        test or of(groups[tenth : 2 * tenth]),
        notes,
    )


def _examples(slides: Sequence[_Annotated]) -> list[Example]:
    return [example for each in slides for example in each.examples]


def _studies(slides: Sequence[_Annotated]) -> list[str]:
    return sorted({each.slide.study for each in slides} - {""})
