"""report.html for a scored study."""

from pathlib import Path

from matplotlib.figure import Figure

from napari_slide2pixel.annotations.read import read_annotations
from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.annotations.truth import class_note
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import REPORT_FILE, StrPath
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.reports.dose_plot import draw_cohort
from napari_slide2pixel.reports.explained_slide import explained_slide
from napari_slide2pixel.reports.outlined_slide import outlined_slide
from napari_slide2pixel.reports.page import embedded, write_page
from napari_slide2pixel.results.calls import call_label
from napari_slide2pixel.results.places import annotations_beside
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.statistics.controls import control_warnings
from napari_slide2pixel.statistics.trend import Cohort, cohorts_of

LEADING_SLIDES, _TOP_TILES, _MOST_PLOTS = 5, 3, 24


def report_study(
    results: StrPath | SavedStudy,
    *,
    leading: int = LEADING_SLIDES,
    progress: Progress = no_progress,
) -> Path:
    """Write a study's `report.html`: the ranking, the dose plots and pictures of the top slides.

    A slide that cannot be found or explained is shown with the reason.

    Args:
        results: The folder that `score_study` wrote. The report goes into it.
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
    slides = study.review.slides()
    cohorts = [cohort for cohort in cohorts_of(each.record for each in slides) if cohort.logits]
    plotted = sorted(cohorts, key=lambda cohort: cohort.p_value or 1)[:_MOST_PLOTS]
    leaders = [slide for slide in slides if slide.rank and not slide.record.copy_of][:leading]
    return write_page(
        study.results.path / REPORT_FILE,
        "study.html",
        name=study.results.path.name,
        card=study.card,
        slides=slides,
        misread=study.review.misread,
        warnings=control_warnings(each.record for each in slides),
        call_label=call_label,
        cohorts=cohorts,
        plots=[_plot(cohort) for cohort in sorted(plotted, key=lambda cohort: cohort.title)],
        leaders=[(slide, *_picture(study, slide.record, progress)) for slide in leaders],
    )


def _plot(cohort: Cohort) -> str:
    figure = Figure(figsize=(3.6, 2.6), layout="constrained")
    draw_cohort(figure.subplots(), cohort)
    return embedded(figure)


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
        if note := class_note(lesion, annotations.class_for(lesion)):
            fault = note
        scores = study.results.scores(record.name)
        if scores.foci:
            figure = outlined_slide(
                slide, scores.without(study.review.dismissed(record)), annotations
            )
        else:
            explanations = study.explain_top(record, slide, _TOP_TILES, progress)
            figure = explained_slide(slide, study.card, scores, explanations, annotations)
    except Slide2PixelError as error:
        return "", str(error)
    return embedded(figure, "jpeg"), fault
