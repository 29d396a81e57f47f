"""report.html for a scored study."""

from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure

from napari_slide2pixel.annotations.read import read_annotations
from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.annotations.truth import class_note
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import REPORT_FILE, StrPath
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.reports.dose_plot import draw_cohort
from napari_slide2pixel.reports.explained_slide import explained_slide
from napari_slide2pixel.reports.figures import FIGURES_FOLDER
from napari_slide2pixel.reports.outlined_slide import outlined_slide
from napari_slide2pixel.reports.page import data_source, embedded, write_page
from napari_slide2pixel.results.amounts import APPROXIMATE_NOTE
from napari_slide2pixel.results.calls import call_label
from napari_slide2pixel.results.lesions import colour_name, numbered
from napari_slide2pixel.results.places import annotations_beside
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.review.incidence import incidences
from napari_slide2pixel.review.tables import (
    COUNTING_NOTE,
    TESTS_NOTE,
    animal_table,
    disagreement_table,
    reader_table,
)
from napari_slide2pixel.runs.fields import Field, open_control
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.statistics.controls import control_warnings
from napari_slide2pixel.statistics.trend import Cohort, cohorts_of

LEADING_SLIDES, _TOP_TILES, _MOST_PLOTS = 5, 3, 24


def report_study(
    results: StrPath | SavedStudy,
    *,
    lesion: str | None = None,
    leading: int = LEADING_SLIDES,
    progress: Progress = no_progress,
) -> Path:
    """Write a study's `report.html`: the readers' findings, the ranking and the top slides.

    A slide that cannot be found or explained is shown with the reason. Each further lesion of the
    model gets a report of its own, from `report-2.html` on, and they link to each other.

    Args:
        results: The folder that `score_study` wrote. The report goes into it.
        lesion: The lesion whose report's path is returned. By default the first.
        leading: How many of the highest-ranked slides get a picture of their three best foci or,
            with a model that scores whole tiles, of their top three tiles explained.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.

    Returns:
        The report's path.

    Raises:
        Slide2PixelError: `results` is not a results folder, or cannot be written.
    """
    study = results if isinstance(results, SavedStudy) else SavedStudy(results)
    chosen = study.for_lesion(lesion) if lesion else study
    links = [
        (
            own.results.lesion,
            numbered(REPORT_FILE, own.results.place),
            sum(each.record.call == "suspected" for each in own.review.slides()),
        )
        for own in study.by_lesion()
    ]
    return [_report(own, links, leading, progress) for own in study.by_lesion()][
        chosen.results.place
    ]


def _report(
    study: SavedStudy, links: list[tuple[str, str, int]], leading: int, progress: Progress
) -> Path:
    slides = study.review.slides()
    cohorts = [cohort for cohort in cohorts_of(each.record for each in slides) if cohort.logits]
    plotted = sorted(cohorts, key=lambda cohort: cohort.p_value or 1)[:_MOST_PLOTS]
    leaders = [slide for slide in slides if slide.rank and not slide.record.copy_of][:leading]
    return write_page(
        study.results.path / numbered(REPORT_FILE, study.results.place),
        "study.html",
        name=study.results.path.name,
        card=study.card,
        slides=slides,
        links=links,
        colour=colour_name(study.results.place),
        misread=study.review.misread,
        warnings=control_warnings(each.record for each in slides),
        call_label=call_label,
        cohorts=cohorts,
        findings=[each for each in incidences(slides) if each.readers],
        readers=reader_table(slides),
        animals=animal_table(slides),
        disagreements=disagreement_table(slides),
        notes={"tests": TESTS_NOTE, "counting": COUNTING_NOTE, "approximate": APPROXIMATE_NOTE},
        figures=[
            data_source(file.read_bytes(), "png")
            for file in sorted((study.results.path / FIGURES_FOLDER).glob("[!.]*.png"))
        ],
        plots=[_plot(cohort) for cohort in sorted(plotted, key=lambda cohort: cohort.title)],
        leaders=[(slide, *_picture(study, slide.record, progress)) for slide in leaders],
    )


def _plot(cohort: Cohort) -> str:
    figure = Figure(figsize=(3.6, 2.6), layout="constrained")
    draw_cohort(figure.subplots(), cohort)
    return embedded(figure)


def _control(study: SavedStudy, record: SlideRecord) -> tuple[Slide, Field] | None:
    with suppress(Slide2PixelError):
        return open_control(study, record.name)
    return None


def _picture(study: SavedStudy, record: SlideRecord, progress: Progress) -> tuple[str, str]:
    """Return what can be shown of a slide, and what kept the rest from being shown."""
    progress("Writing the report", 0, 0)
    annotations, fault = Annotations([]), ""
    try:
        slide = study.places.open(record)
        try:
            if path := annotations_beside(slide.path, record):
                annotations = read_annotations(path, slide)
        except Slide2PixelError as error:
            fault = str(error)
        lesion = study.card.lesion
        if len(study.card.lesions) > 1:  # another lesion's outlines must not stand in for its own
            others = {*map(comparable, study.card.lesion_names)} - {comparable(lesion)}
            annotations = Annotations(
                each for each in annotations.regions if comparable(each.class_name) not in others
            )
        if note := class_note(lesion, annotations.class_for(lesion)):
            fault = note
        scores = study.results.scores(record.name)
        if scores.foci:
            standing = scores.without(study.review.dismissed(record))
            figure = outlined_slide(record, slide, standing, annotations, _control(study, record))
        else:
            explanations = study.explain_top(record, slide, _TOP_TILES, progress)
            figure = explained_slide(slide, study.card, scores, explanations, annotations)
    except Slide2PixelError as error:
        return "", str(error)
    return embedded(figure, "jpeg"), fault
