"""All that a results folder holds, for other programs."""

from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.explanation import DEFAULT_KIND, DEFAULT_THRESHOLD
from napari_slide2pixel.explaining.store import load_explanations
from napari_slide2pixel.exports.ome_zarr import write_attribution
from napari_slide2pixel.exports.qupath import mask_regions, tile_regions, write_for_qupath
from napari_slide2pixel.exports.verdicts import VERDICT_TABLES, export_verdicts
from napari_slide2pixel.progress import SLIDES_STAGE, Progress, no_progress
from napari_slide2pixel.storage import StrPath, require_free
from napari_slide2pixel.study.saved import SavedStudy


def export_results(
    results: StrPath,
    out: StrPath,
    *,
    kind: str = DEFAULT_KIND,
    threshold: float = DEFAULT_THRESHOLD,
    cropped: bool = True,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> list[Path]:
    """Write each slide's tiles, masks and maps, and any verdicts. No slide is needed."""
    study, out = SavedStudy(results), Path(out)
    require_free(out, overwrite)
    written = []
    if study.review.verdicts.entries or study.review.misread:
        written += [out / name for name in VERDICT_TABLES]
        export_verdicts(study.review, study.places, *written)
    records = [record for record in study.results.ranked() if record.logit is not None]
    if not records:
        raise Slide2PixelError(f"No slide in {study.results.path} was scored.")
    for done, record in enumerate(records):
        progress(SLIDES_STAGE, done, len(records))
        if not (record.bounds and record.size and record.mpp):
            raise Slide2PixelError(f"The record of {record.name} is incomplete. Score it again.")
        origin = record.bounds[:2] if cropped else (0, 0)
        scores, dismissed = study.results.scores(record.name), study.review.dismissed(record)
        regions = {"tiles": tile_regions(scores, study.card, dismissed)}
        if explained := load_explanations(study.results.explanations(record)).values():
            regions["masks"] = mask_regions(explained, study.card, kind, threshold)
            written.append(out / f"{record.name}.attribution.ome.zarr")
            write_attribution(written[-1], explained, record.size, record.mpp)
        for what, shapes in regions.items():
            written.append(out / f"{record.name}.{what}.geojson")
            write_for_qupath(written[-1], shapes, origin)
    return written
