"""From a manifest to a segmenter's examples, split by study."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_slide2pixel.annotations.read import read_annotations
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.manifests.manifest import (
    SlideEntry,
)
from napari_slide2pixel.models.card import TrainingSlide
from napari_slide2pixel.progress import SLIDES_STAGE, Progress
from napari_slide2pixel.segmenting.training_tiles import UNANNOTATED, TrainingTile, labels_in
from napari_slide2pixel.tissue.plan import Tiling, plan_slide
from napari_slide2pixel.tissue.reading import require_whole


@dataclass(frozen=True)
class AnnotatedSlide:
    """A slide with those of its tiles that hold an annotation, or with some healthy ones."""

    slide: TrainingSlide
    examples: list[TrainingTile]


def read_annotated(
    entries: Sequence[SlideEntry],
    held: set[str],
    classes: list[str],
    side: int,
    mpp: float | None,
    scratch: Path,
    progress: Progress,
) -> tuple[list[AnnotatedSlide], float, list[str]]:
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
            slide, examples = entry.open(mpp), list[TrainingTile]()
            annotations = read_annotations(entry.annotations or "", slide)
            plan = plan_slide(slide, Tiling(side, own_mpp), region=annotations, progress=progress)
            for tile in plan.grid:
                if ((labels := labels_in(annotations, tile, side, classes)) != UNANNOTATED).any():
                    path = scratch / f"{done}-{len(examples)}.npy"
                    examples.append(
                        TrainingTile.saved(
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
            slides.append(AnnotatedSlide(record, examples))
    return slides, own_mpp, list(dict.fromkeys(faults))


def split_annotated(
    slides: list[AnnotatedSlide], held: set[str], seed: int
) -> tuple[list[AnnotatedSlide], list[AnnotatedSlide], list[AnnotatedSlide], list[str]]:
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

    def of(chosen: list[str]) -> list[AnnotatedSlide]:
        return [each for each, key in zip(rest, keys, strict=True) if key in chosen]

    return (
        of(groups[(parts - 1) * tenth :]),
        of(groups[:tenth]),
        test or of(groups[tenth : 2 * tenth]),
        notes,
    )


def tiles_of(slides: Sequence[AnnotatedSlide]) -> list[TrainingTile]:
    return [example for each in slides for example in each.examples]


def studies_of(slides: Sequence[AnnotatedSlide]) -> list[str]:
    return sorted({each.slide.study for each in slides} - {""})
