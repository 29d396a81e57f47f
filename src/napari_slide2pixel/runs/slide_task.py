"""Scoring one slide of a study. It writes nothing but the cache, so it can run on any worker."""

import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.manifests.manifest import SlideEntry
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.calls import UNFAMILIAR
from napari_slide2pixel.results.records import LesionFigures, SlideRecord
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.runs.estimate import Work
from napari_slide2pixel.scoring.readouts import cell_logits, pooled_features
from napari_slide2pixel.scoring.score import score_lesions
from napari_slide2pixel.scoring.screens import Screen, screens
from napari_slide2pixel.slides.slide import Slide, open_slide
from napari_slide2pixel.tissue.plan import plan_slide

_THUMBNAIL_SIDE = 160

ScoredSlide = tuple[SlideRecord, Sequence[Scores], bytes | None]
"""With no scores where the saved ones still hold."""


def failed(saved: SlideRecord, fault: Exception, scan: Mapping[str, object]) -> SlideRecord:
    """Return a slide's record after a failed attempt. Its score stays unless the file has changed.

    `scan` holds what could be learned of the file as it is now.
    """
    known, reason = saved.model_dump(), str(fault)
    setting = {"setting": fault.setting if isinstance(fault, Slide2PixelError) else ""}
    sign = "content_hash" if "content_hash" in scan else "file_bytes"
    has_changed = known[sign] is not None and scan.get(sign) not in (None, known[sign])
    if saved.logit is not None and not has_changed:
        return saved.model_copy(update={"not_refreshed": reason} | setting)
    record = saved.unscored(reason)
    if has_changed:
        record = record.model_copy(update={"content_hash": None, "size": None, "bounds": None})
    return record.model_copy(update={**scan, **setting})


def _identity(path: Path, slide: Slide | None) -> dict[str, object]:
    """Return the fields of a record by which its scan is known, as far as they can be read."""
    scan: dict[str, object] = {}
    with suppress(OSError, Slide2PixelError):
        if path.is_file():
            scan["file_bytes"] = path.stat().st_size
        slide = slide or open_slide(path)
        scan |= {"content_hash": slide.content_hash, "size": (slide.width, slide.height)}
        scan |= {"bounds": slide.bounds, "plane": slide.plane}
    return scan


@dataclass(frozen=True)
class SlideTask:
    """The work of scoring one slide, in a form that can be sent to a dask worker."""

    score: Callable[[Slide, Progress], Sequence[Scores]]
    mpp: float | None
    settings_hash: str

    def __call__(self, item: tuple[SlideEntry, SlideRecord], progress: Progress) -> ScoredSlide:
        (entry, saved), slide = item, None
        try:
            slide = entry.open(self.mpp)
            return self._score(slide, saved, progress)
        except RunError:
            raise
        except (Slide2PixelError, OSError) as error:  # a network drive can drop out at any read
            return failed(saved, error, _identity(entry.path, slide)), (), None

    def _score(self, slide: Slide, saved: SlideRecord, progress: Progress) -> ScoredSlide:
        source = {
            "mpp": slide.require_mpp(),
            "content_hash": slide.content_hash,
            "settings_hash": self.settings_hash,
        }
        scan = _identity(slide.path, slide) | {"not_refreshed": "", "setting": ""}
        if saved.model_dump(include=set(source)) == source:
            return saved.model_copy(update=scan), (), None

        scores, *others = self.score(slide, progress)
        notes = {
            "Only the region was scored.": scores.coverage.partial,
            UNFAMILIAR: scores.is_unfamiliar,
        }
        figures = {
            "status": "partial" if scores.coverage.partial else "scored",
            "message": " ".join(note for note, applies in notes.items() if applies),
            **scores.figures,
            "other_lesions": tuple(LesionFigures.model_validate(each.figures) for each in others),
            "tiles": len(scores.grid),
            "scored_share": scores.coverage.share,
            "strangeness": scores.strangeness,
        }
        thumbnail = io.BytesIO()
        Image.fromarray(slide.thumbnail(_THUMBNAIL_SIDE)).save(thumbnail, "JPEG", quality=85)
        record = saved.model_copy(update=source | scan | figures)
        return record, [scores, *others], thumbnail.getvalue()


@dataclass(frozen=True)
class ModelScorer:
    """Scores slides with a model, which each worker loads for itself."""

    model: Callable[[], Model]
    exact: bool
    region: Annotations | None

    def __call__(self, slide: Slide, progress: Progress) -> list[Scores]:
        model = self.model()
        found = score_lesions(slide, model, exact=self.exact, region=self.region, progress=progress)
        return list(found.values())

    def plan(self, mpp: float | None, entry: SlideEntry, progress: Progress) -> Work:
        slide, model = entry.open(mpp), self.model()
        plan = plan_slide(slide, model.card.tiling, region=self.region, progress=progress)

        def rough() -> Screen | None:
            return None if self.exact else next(screens(plan, model, progress), None)

        readout = cell_logits(plan, model) if model.card.pooling else pooled_features(model.encoder)
        return Work(slide, plan.grid, model.encoder, readout, rough)
