"""The slides to train on, each with its labels and any corrections."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.text import comparable, words
from napari_slide2pixel.manifests.labels import label_column, labels_of
from napari_slide2pixel.manifests.manifest import (
    SlideEntry,
    doubled_slides,
    held_studies,
    missing_annotations,
    missing_slides,
)
from napari_slide2pixel.results.lesions import MOST_LESIONS
from napari_slide2pixel.review.corrections import Correction, corrections_in
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.training.splits import require_provable


@dataclass(frozen=True)
class Labelled:
    """A slide with a label for each lesion, None where that is unknown."""

    entry: SlideEntry
    labels: tuple[int | None, ...]
    corrections: tuple[Correction, ...] = ()
    """One for each lesion, if a reader has worked on it."""


def lesion_names(lesion: str | Sequence[str]) -> list[str]:
    names = [" ".join(name.split()) for name in ([lesion] if isinstance(lesion, str) else lesion)]
    names = [name for name in names if name] or ["lesion"]
    if len(set(map(words, names))) < len(names) or len(names) > MOST_LESIONS:
        raise Slide2PixelError(
            f"Name each lesion once, and {MOST_LESIONS} at most, not: {', '.join(names)}."
        )
    return names


def select_labelled(
    entries: Sequence[SlideEntry],
    lesions: Sequence[str],
    hold_out: str | Collection[str],
    positive: str | None,
) -> list[Labelled]:
    """Return the slides to train on, after every check that needs no pixels."""
    held, studies = held_studies(entries, hold_out), any(entry.study for entry in entries)
    columns = [label_column(entries, name, is_alone=not lesions[1:]) for name in lesions]
    labels = zip(*(labels_of(entries, positive, column) for column in columns), strict=True)
    labelled = [
        Labelled(entry, own)
        for entry, own in zip(entries, labels, strict=True)
        if {*own} != {None} and entry.study not in held
    ]
    used = [each.entry for each in labelled]
    faults = missing_slides(used) + doubled_slides(entries)
    faults += [f"There is no study in {e.where}." for e in used if studies and not e.study]
    if faults:
        raise Slide2PixelError("\n".join(faults + missing_annotations(used)))
    return labelled


def require_learnable(labels: Sequence[Sequence[int | None]], lesions: Sequence[str]) -> None:
    """Refuse slides among which no lesion has enough of both classes."""
    faults = []
    for place, lesion in enumerate(lesions):
        try:
            known = [own[place] for own in labels if own[place] is not None]
            return require_provable(np.array(known, np.int64))
        except Slide2PixelError as error:
            faults.append(f"{lesion}: {error}" if lesions[1:] else str(error))
    raise Slide2PixelError("\n".join(faults))


def with_corrections(
    labelled: Sequence[Labelled],
    entries: Sequence[SlideEntry],
    studies: Sequence[SavedStudy],
    lesions: Sequence[str],
    held: Collection[str],
) -> tuple[list[Labelled], list[str]]:
    """Return the slides with the readers' corrections added, and why any could not be used.

    A slide is matched by its content, also among the manifest's other `entries`, whose study it
    then has. Its verdict goes before the manifest's label, and a later study's before an earlier's.
    """
    slides, faults, by_content = list(labelled), list[str](), dict[str, int]()
    for index, each in enumerate(slides):
        with suppress(Slide2PixelError):  # it is reported when it is read
            by_content.setdefault(each.entry.open().content_hash, index)
    spellings = {comparable(each.entry.study): each.entry.study for each in slides}
    used = {each.entry.path for each in slides}
    unused = [entry for entry in entries if entry.path not in used]
    for study in studies:
        corrected = corrections_in(study.review, lesions, faults.append)
        listed = _studies_by_content(unused, {record.file_bytes for record, _ in corrected})
        for record, corrections in corrected:
            name = (
                listed.get(record.content_hash) or record.cell("study") or study.results.path.name
            )
            if comparable(name) in map(comparable, held):
                faults.append(f"{record.name} is held out, so its corrections were not used.")
                continue
            if (content := record.content_hash or "") not in by_content:
                try:
                    path = study.places.open(record).path
                except Slide2PixelError as error:
                    faults.append(str(error))
                    continue
                name = spellings.setdefault(comparable(name), name)
                entry = SlideEntry(path, record.name, record.mpp, None, name, record.columns)
                by_content[content] = len(slides)
                slides.append(Labelled(entry, (None,) * len(lesions)))
            before = slides[by_content[content]]
            pairs = zip(before.labels, corrections, strict=True)
            labels = tuple(label if own.label is None else own.label for label, own in pairs)
            earlier = before.corrections or [Correction()] * len(lesions)
            merged = tuple(map(Correction.after, corrections, earlier))
            slides[by_content[content]] = replace(before, labels=labels, corrections=merged)
    return slides, faults


def _studies_by_content(
    entries: Sequence[SlideEntry], sizes: Collection[int | None]
) -> dict[str | None, str]:
    """Return the study of each slide that has one of some sizes. No other file is read."""
    studies: dict[str | None, str] = {}
    for entry in entries:
        with suppress(Slide2PixelError, OSError):
            if None in sizes or entry.path.stat().st_size in sizes:
                studies[entry.open().content_hash] = entry.study
    return studies
