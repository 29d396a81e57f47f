"""Running the experiments on a manifest's slides."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_slide2pixel.annotations.read import classes_in, read_with_notes
from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.annotations.truth import class_for, class_note
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.evaluating import folder
from napari_slide2pixel.evaluating.experiments import Experiments, Measurements, Reference
from napari_slide2pixel.evaluating.settings import require_own, settings_digests, withdraw_summary
from napari_slide2pixel.evaluating.slide_figures import sum_up
from napari_slide2pixel.evaluating.summary import SUMMARY_FILE, Summary, summarise
from napari_slide2pixel.explaining.explanation import KINDS, STEADY
from napari_slide2pixel.files.cache import holding_cache
from napari_slide2pixel.files.drafts import clear_drafts
from napari_slide2pixel.files.storage import (
    StrPath,
    digest,
    file_digest,
    locked,
    write_record,
)
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.manifests.labels import healthy_slides, label_column, label_text
from napari_slide2pixel.manifests.manifest import SlideEntry, collect_slides, doubled_slides
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.models.model import Model, shared_model
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.names import unique_names
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.scoring.cache import RECIPE
from napari_slide2pixel.segmenting.card import SegmenterCard, read_segmenter_card
from napari_slide2pixel.segmenting.segmentation import Segmentation
from napari_slide2pixel.segmenting.unet import shared_segmenter
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import RULE

_EXPERIMENTS = 3  # raise it when they give other rows


@holding_cache()
def evaluate(
    manifest: StrPath,
    model: Model,
    out: StrPath,
    *,
    lesion_class: str | None = None,
    truth: StrPath | None = None,
    sample: int | None = None,
    seed: int = 0,
    steady: bool = False,
    include_trained: bool = False,
    mpp: float | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Summary:
    """Measure a model on a manifest's slides: its outlines, and its maps' agreement and stability.

    Only a cell model has outlines. They are compared with the annotations over the whole slide,
    whatever `truth` and `sample` are. The maps are measured on the tiles that tissue fills.
    After an interruption, the same call resumes.

    Args:
        manifest: The table of slides. Agreement needs its `annotations` column, or `truth`.
        model: The model to measure, for its chosen lesion.
        out: The folder for the tables and `summary.json`.
        lesion_class: The annotated class that marks the lesion, where none is named like it.
        truth: A segmenter's folder. Its prediction takes the place of the annotations for the
            maps.
        sample: Takes only this many annotated tiles, and as many others, from each slide. With
            `truth`, it takes this many of any kind.
        seed: Fixes the sample, the checks and the bootstrap intervals.
        steady: Whether to measure the steady map too.
        include_trained: Whether to keep the slides and studies that were trained on.
        mpp: The pixel size in µm, in place of the files' own. A manifest's `mpp` column goes before
            it.
        scheduler: The address of a dask scheduler, which gets one task for each slide. By default
            the work is done in this process.
        overwrite: Whether to replace an evaluation of another model or with other settings.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.

    Returns:
        The means with their intervals, and the slides that were left out.

    Raises:
        Slide2PixelError: No slide could be evaluated, the lesion's class is unclear, or `out` is in
            use.
    """
    out, entries = Path(out).absolute(), collect_slides(manifest)
    if doubled := doubled_slides(entries):
        raise Slide2PixelError("\n".join(doubled))
    segmenter = read_segmenter_card(Path(truth)) if truth else None
    cards: list[ModelCard | SegmenterCard] = [model.card, *filter(None, [segmenter])]
    names, studies = unique_names((e.path for e in entries), {}), _studies_of(cards)
    trained_on = [names[entry.path] for entry in entries if comparable(entry.study) in studies]
    labels = _labels(entries, model.card)
    if not include_trained:
        entries = [entry for entry in entries if comparable(entry.study) not in studies]
    if not entries:
        raise _nothing_evaluated(len(trained_on), {})
    classes = segmenter.classes[1:] if segmenter else _readable_classes(entries)
    if not lesion_class and len(model.card.lesions) > 1:  # no other lesion's class can stand in
        lesion_class = model.card.lesion if classes else None
    chosen = _chosen_class(lesion_class, model.card.lesion, classes)
    unet = segmenter.unet_sha256 if segmenter else None
    digests = settings_digests(model.card, (unet, chosen, sample, seed, steady, include_trained))
    settings = digests[0]
    task = _Task(
        partial(shared_model, model.folder, model.card) if scheduler else lambda: model,
        (Path(truth).absolute(), unet) if truth and unet else None,
        chosen,
        sample,
        seed,
        steady,
        mpp,
        frozenset(slide.content_hash for card in cards for slide in card.slides),
        labels,
        include_trained,
        settings,
    )
    require_own(out, digests, overwrite)
    with (
        locked(out / ".run.lock", f"Another run is writing into {out}."),
        Workers.at(scheduler, progress) as workers,
    ):
        clear_drafts(out, in_depth=True)
        folders = [folder.slide_folder(out, names[entry.path]) for entry in entries]
        done, faults, notes = [], {}, list[str]()
        same_scan: dict[str, list[int]] = defaultdict(list)
        items = list(zip(entries, map(folder.saved_source, folders), strict=True))
        for index, outcome in workers.map(task, items):
            name = names[entries[index].path]
            if isinstance(outcome, Slide2PixelError):
                faults[name] = str(outcome)
                continue
            notes += outcome.notes
            if outcome.was_trained_on:
                trained_on.append(name)
            if outcome.measurements:
                withdraw_summary(out, settings)
                folder.save_measurements(
                    folders[index], name, entries[index].study, outcome.measurements, outcome.source
                )
            if outcome.source:
                same_scan[outcome.content_hash].append(index)
        for first, *copies in map(sorted, same_scan.values()):
            done.append(first)
            fault = f"It is the same scan as {names[entries[first].path]}, which counts once."
            faults |= {names[entries[index].path]: fault for index in copies}
        if not done:
            raise _nothing_evaluated(len(set(trained_on)), faults)

        progress("Summing up", 0, 0)
        finished = [folders[index] for index in sorted(done)]
        folder.join_tables(out, finished)
        auc, views = summarise(map(folder.read_tables, finished), seed, predicted=bool(segmenter))
        whole = sum_up(folder.read_slide_rows(out), seed) if model.card.pooling else None
        summary = Summary(
            model=str(model.folder),
            truth=str(truth) if truth else None,
            lesion_class=chosen,
            class_note=class_note(model.card.lesion, chosen),
            annotation_notes=sorted(notes),
            seed=seed,
            sample=sample,
            maps=[*KINDS, STEADY] if steady else list(KINDS),
            slides=[names[entries[index].path] for index in sorted(done)],
            trained_on=sorted(set(trained_on)),
            trained_on_included=include_trained,
            without_truth=[
                names[entries[n].path] for n in sorted(done) if not folder.has_truth(folders[n])
            ],
            faults=dict(sorted(faults.items())),
            whole_slides=whole,
            tile_auc=auc,
            views=views,
        )
        write_record(out / SUMMARY_FILE, summary)
    return summary


@dataclass(frozen=True)
class _EvaluatedSlide:
    was_trained_on: bool
    source: str = ""
    """Empty for a slide that is left out."""
    notes: Sequence[str] = ()
    measurements: Measurements | None = None
    """None where the saved ones still hold."""
    content_hash: str = ""


@dataclass(frozen=True)
class _Task:
    model: Callable[[], Model]
    segmenter: tuple[Path, str] | None
    lesion_class: str | None
    sample: int | None
    seed: int
    steady: bool
    mpp: float | None
    trained_on: frozenset[str]
    labels: Mapping[Path, int]
    include_trained: bool
    settings: str

    def __call__(self, item: tuple[SlideEntry, str | None], progress: Progress) -> _EvaluatedSlide:
        entry, saved = item
        slide = entry.open(self.mpp)
        if (known := slide.content_hash in self.trained_on) and not self.include_trained:
            return _EvaluatedSlide(known)
        annotations, notes, outlines = Annotations([]), list[str](), None
        if entry.annotations:
            annotations, notes = read_with_notes(entry.annotations, slide)
            outlines = (file_digest(entry.annotations), slide.qupath_origin)
        inputs = (slide.content_hash, slide.mpp, outlines, self.labels.get(entry.path), entry.study)
        if (source := digest(self.settings, inputs, _EXPERIMENTS, RULE, RECIPE)) == saved:
            return _EvaluatedSlide(known, source, notes, None, slide.content_hash)
        reference = self._reference(entry, slide, annotations, progress)
        experiments = Experiments(slide, self.model(), reference, self.seed, progress)
        measurements = experiments.run(self.sample, steady=self.steady)
        return _EvaluatedSlide(known, source, notes, measurements, slide.content_hash)

    def _reference(
        self, entry: SlideEntry, slide: Slide, annotations: Annotations, progress: Progress
    ) -> Reference:
        wanted = [self.lesion_class] if self.lesion_class else []
        label = self.labels.get(entry.path)
        own = [name for name in annotations.classes if comparable(name) in map(comparable, wanted)]
        if self.segmenter:
            prediction = Segmentation(slide, shared_segmenter(*self.segmenter), progress)
            return Reference(prediction, wanted, annotations, own, label)
        # With no outline of the lesion, only a label of 0 says that its tiles are free of it.
        is_known = own or label == 0
        return Reference(annotations if is_known else None, own, annotations, own, label)


def _labels(entries: Sequence[SlideEntry], card: ModelCard) -> dict[Path, int]:
    """Return 0 or 1 for the labelled slides. With none healthy, the labels may mean anything."""
    column = label_column(entries, card.lesion)
    if card.lesions[1:] and column == "label":  # which could be about any of them
        return {}
    if not (healthy := healthy_slides(entries, card.lesions[card.chosen].positive_label, column)):
        return {}
    return {e.path: int(e.path not in healthy) for e in entries if label_text(e, column)}


def _studies_of(cards: Sequence[ModelCard | SegmenterCard]) -> set[str]:
    return {comparable(study) for card in cards for study in card.studies}


def _readable_classes(entries: Sequence[SlideEntry]) -> list[str]:
    """Return the annotated classes. An unreadable file is skipped, and reported with its slide."""
    classes: list[str] = []
    for path in filter(None, (entry.annotations for entry in entries)):
        with suppress(Slide2PixelError):
            classes += classes_in([path])
    return sorted(set(classes))


def _chosen_class(wanted: str | None, lesion: str, classes: list[str]) -> str | None:
    found = class_for(wanted or lesion, classes)
    if wanted and comparable(found or "") != comparable(wanted):
        raise Slide2PixelError(
            f"There is no class {wanted!r}, only: {', '.join(classes) or 'none'}."
        )
    if classes and not found:
        raise Slide2PixelError(
            f"No class is named like the lesion. Say which marks {lesion}, if any "
            f"does: {', '.join(classes[:20])}.",
            "lesion_class",
        )
    return found


def _nothing_evaluated(trained_on: int, faults: dict[str, str]) -> Slide2PixelError:
    lines = ["No slide could be evaluated.", *list(faults.values())[:10]]
    if not trained_on:
        return Slide2PixelError("\n".join(lines))
    lines.append(f"{trained_on} slides, or their studies, were trained on.")
    return Slide2PixelError("\n".join(lines), "include_trained")
