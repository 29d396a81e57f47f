"""Scoring one slide of a study. It writes nothing but the cache, so it can run on any worker."""

import io
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.manifest import Entry
from napari_slide2pixel.networks.engine import Engine
from napari_slide2pixel.networks.model import Model
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.results.scores import UNFAMILIAR, Scores
from napari_slide2pixel.scoring.score import rough_engine, score_slide
from napari_slide2pixel.scoring.screening import FEWEST_TILES
from napari_slide2pixel.study.estimate import Work
from napari_slide2pixel.tissue.cache import cached_tissue
from napari_slide2pixel.tissue.grid import tissue_tiles

_THUMBNAIL_SIDE = 160

Outcome = tuple[SlideRecord, Scores | None, bytes | None]
"""With no scores where the saved ones still hold."""


def unscored(entry: Entry, name: str, message: str) -> SlideRecord:
    annotations = str(entry.annotations) if entry.annotations else None
    return SlideRecord(
        name=name,
        path=str(entry.path),
        message=message,
        annotations=annotations,
        columns=entry.columns,
    )


@dataclass(frozen=True)
class SlideTask:
    model: Callable[[], Model]
    mpp: float | None
    exact: bool
    region: Annotations | None
    settings_hash: str

    def __call__(self, item: tuple[Entry, SlideRecord], progress: Progress) -> Outcome:
        entry, saved = item
        slide, listed = entry.open(self.mpp), unscored(entry, saved.name, "")
        source = {
            "mpp": slide.require_mpp(),
            "content_hash": slide.content_hash,
            "settings_hash": self.settings_hash,
        }
        if saved.model_dump(include=set(source)) == source:
            row = listed.model_dump(include={"path", "annotations", "columns"})
            return saved.model_copy(update=row), None, None

        model = self.model()
        scores = score_slide(slide, model, exact=self.exact, region=self.region, progress=progress)
        notes = {
            "Only the region was scored.": scores.coverage.partial,
            UNFAMILIAR: scores.is_unfamiliar,
        }
        figures = {
            "status": "partial" if scores.coverage.partial else "scored",
            "message": " ".join(note for note, applies in notes.items() if applies),
            "logit": scores.slide_logit,
            "tiles": len(scores.grid),
            "scored_share": scores.coverage.share,
            "share_above_half": scores.share_above_half,
            "strangeness": scores.strangeness,
            "size": (slide.width, slide.height),
            "bounds": slide.bounds,
        }
        thumbnail = io.BytesIO()
        Image.fromarray(slide.thumbnail(_THUMBNAIL_SIDE)).save(thumbnail, "JPEG", quality=85)
        return listed.model_copy(update=source | figures), scores, thumbnail.getvalue()

    def plan(self, entry: Entry, progress: Progress) -> Work:
        slide, model = entry.open(self.mpp), self.model()
        size, least = model.card.tile_size_on(slide), model.card.tissue_rule.min_tissue
        grid = tissue_tiles(slide, cached_tissue(slide, progress), size, least, self.region)

        def rough() -> Engine | None:
            screens = not self.exact and len(grid) >= FEWEST_TILES
            return (
                found[1]
                if screens and (found := rough_engine(slide, grid, model, progress))
                else None
            )

        return Work(slide, grid, model.encoder, rough)
