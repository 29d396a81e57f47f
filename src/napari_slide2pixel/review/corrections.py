"""What readers have said of a study's slides, in the form that training needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import shapely
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.class_names import means_healthy
from napari_slide2pixel.annotations.regions import UNCLASSIFIED
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.text import words
from napari_slide2pixel.progress import Notify
from napari_slide2pixel.results.earlier import earlier_results
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.review.dismissals import judged_on
from napari_slide2pixel.review.drawings import outlines_by_reader
from napari_slide2pixel.review.verdicts import Review, ReviewedSlide

_NOWHERE = shapely.Polygon()
_REDRAWN_FROM = 0.2
"""A smaller outline in a focus may be a mere example, which says nothing of the rest."""


@dataclass(frozen=True)
class Correction:
    """What is known of one lesion on one slide. Areas are in level-0 pixels.

    Attributes:
        label: 1 with the lesion, 0 without, or None.
        lesion: The confirmed foci, and what was drawn.
        healthy: The dismissed foci, and what was left out of a focus that was drawn anew.
        drawn: The readers' own outlines of the lesion.
        doubtful: The foci of which nothing was said, even if a small outline lies in one.
    """

    label: int | None = None
    lesion: BaseGeometry = _NOWHERE
    healthy: BaseGeometry = _NOWHERE
    drawn: BaseGeometry = _NOWHERE
    doubtful: BaseGeometry = _NOWHERE

    @property
    def has_areas(self) -> bool:
        return not (self.lesion.is_empty and self.healthy.is_empty)

    def __bool__(self) -> bool:
        return self.label is not None or self.has_areas

    def after(self, earlier: "Correction") -> "Correction":
        """Return it with all that it does not contradict of an earlier one."""
        if not earlier or {self.label, earlier.label} == {0, 1}:
            return self
        lesion = self.lesion | (earlier.lesion - self.healthy)
        healthy = self.healthy | (earlier.healthy - self.lesion)
        return Correction(
            earlier.label if self.label is None else self.label,
            lesion,
            healthy,
            self.drawn | (earlier.drawn - self.healthy),
            self.doubtful | (earlier.doubtful - self.healthy),
        )


def corrections_in(
    review: Review, lesions: Sequence[str], notify: Notify
) -> list[tuple[SlideRecord, list[Correction]]]:
    """Return the slides that readers have worked on, each with a correction for each lesion."""
    if review.misread:
        raise Slide2PixelError(f"The corrections cannot be used yet. {review.misread}")
    results, found, unused = review.results, [], set[str]()
    folders, names = [*earlier_results(results), results], list(map(words, lesions))
    # An outline with no class can only mean the lesion where there is no other to mean.
    is_alone = len(names) == 1 and names == list(map(words, results.run.lesions))
    classes = {name: {name, words(UNCLASSIFIED)} if is_alone else {name} for name in names}
    judges = {words(each.results.lesion): each for each in review.by_lesion()}
    scored = {name: _for_lesion(folders, name) for name in names}
    for slide in review.slides():
        if not ((record := slide.record).content_hash and record.is_counted):
            continue
        by_reader = outlines_by_reader(results.path, record.content_hash)
        regions = [each for own in by_reader.values() for each in own if each.has_area]
        others = [r for r in regions if not any(words(r.class_name) in c for c in classes.values())]
        sound = [each.geometry for each in others if means_healthy(each.class_name)]
        unused |= {each.class_name for each in others if not means_healthy(each.class_name)}
        own = [
            _correction(
                slide,
                lesion,
                _united([r.geometry for r in regions if words(r.class_name) in classes[name]]),
                sound,
                _judged_foci(judges[name], scored[name], record) if name in judges else {},
            )
            for lesion, name in zip(lesions, names, strict=True)
        ]
        if any(own):
            found.append((record, own))
    if unused:
        notify(
            f"Outlines of the class {', '.join(sorted(unused))} were not used. To count, a class "
            f"must be named {' or '.join(lesions)}."
        )
    return found


def _for_lesion(folders: Sequence[ResultsFolder], name: str) -> list[ResultsFolder]:
    return [
        folder.for_lesion(lesion)
        for folder in folders
        for lesion in folder.run.lesions
        if words(lesion) == name
    ]


def _judged_foci(
    review: Review, folders: Sequence[ResultsFolder], record: SlideRecord
) -> dict[bool | None, list[BaseGeometry]]:
    """Return outlines under True if confirmed, False if dismissed, and None if not judged.

    A focus that an earlier model drew counts only if it was judged, and until a later one in its
    place is.
    """
    judged: list[tuple[bool, BaseGeometry]] = []
    unjudged: list[BaseGeometry] = []
    for folder in folders:
        names, new, unjudged = folder.names_of(record.content_hash), [], []
        if not (names and folder.records[names[0]].foci):
            continue
        last = judged_on(scores := folder.scores(names[0]), review.entries_on(record))
        for focus in scores.foci.found if scores.foci else ():
            if (entry := last.get(focus.peak)) and (entry.dismissed or entry.confirmed):
                new.append((not entry.dismissed, focus.outline))
            else:
                unjudged.append(focus.outline)
        place = _united([outline for _, outline in new])
        judged = [each for each in judged if not each[1].intersects(place)] + new
    return {
        True: [outline for is_lesion, outline in judged if is_lesion],
        False: [outline for is_lesion, outline in judged if not is_lesion],
        None: unjudged,
    }


def _correction(
    slide: ReviewedSlide,
    lesion: str,
    drawn: BaseGeometry,
    sound: Sequence[BaseGeometry],
    foci: dict[bool | None, list[BaseGeometry]],
) -> Correction:
    """Join a verdict, the outlines of the lesion and of `sound` tissue, and the judged foci."""
    label, dismissed = slide.label_for(lesion), foci.get(False, [])
    if label == 0:  # the verdict goes before all else, and clears every focus
        return Correction(0, healthy=_united([*dismissed, *foci.get(None, []), *sound]))

    def is_redrawn(outline: BaseGeometry) -> bool:
        return bool((outline & drawn).area >= _REDRAWN_FROM * outline.area)

    confirmed, unjudged = foci.get(True, []), foci.get(None, [])
    redrawn = list(filter(is_redrawn, confirmed + unjudged))
    lesion_area = _united([drawn, *(each for each in confirmed if not is_redrawn(each))])
    opinions = slide.opinions_on(lesion)
    if opinions and opinions.counted and opinions.counted.verdict == "unsure":
        return Correction(healthy=_united([*dismissed, *sound]) - lesion_area)
    return Correction(
        label if lesion_area.is_empty else 1,
        lesion_area,
        _united([*dismissed, *redrawn, *sound]) - lesion_area,
        drawn,
        _united([each for each in confirmed + unjudged if not is_redrawn(each)]),
    )


def _united(shapes: Sequence[BaseGeometry]) -> BaseGeometry:
    return shapely.union_all([_NOWHERE, *map(shapely.make_valid, shapes)])
