"""Exporting a results folder for other programs."""

import warnings
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.explaining.explanation import DEFAULT_KIND, DEFAULT_THRESHOLD
from napari_slide2pixel.explaining.store import load_explanations, stored_files
from napari_slide2pixel.exports.ome_zarr import write_attribution
from napari_slide2pixel.exports.qupath import mask_regions, signed, tile_regions, write_for_qupath
from napari_slide2pixel.exports.verdicts import VERDICT_TABLES, export_verdicts
from napari_slide2pixel.files.storage import StrPath, require_free, resumable
from napari_slide2pixel.progress import SLIDES_STAGE, Progress, no_progress
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.review.drawings import outlines_by_reader
from napari_slide2pixel.runs.saved import SavedStudy


def _warn(name: str, fault: str) -> None:
    warnings.warn(f"Not exported: {name}: {fault}", stacklevel=3)


def export_results(
    results: StrPath,
    out: StrPath,
    *,
    kind: str = DEFAULT_KIND,
    threshold: float = DEFAULT_THRESHOLD,
    cropped: bool = True,
    overwrite: bool = False,
    progress: Progress = no_progress,
    on_fault: Callable[[str, str], None] = _warn,
) -> list[Path]:
    """Export a results folder's scores, masks, maps, outlines and verdicts for other programs.

    The slide files are not needed. After an interruption, the same call resumes.

    Args:
        results: The folder that `score_study` wrote.
        out: The folder for the GeoJSON, OME-Zarr and CSV files.
        kind: The map from which the masks are made: `abs`, `mean`, `var` or `evidence`.
        threshold: The rank, from 0 to 1, from which a pixel belongs to a mask.
        cropped: Whether QuPath crops slides to their scanned part. It counts for the slides that
            have no setting of their own.
        overwrite: Whether to write into a folder that is in use.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.
        on_fault: Called with the name of what could not be exported, and the reason. The rest is
            still written. By default it gives a warning.

    Returns:
        The paths of the exported files.

    Raises:
        Slide2PixelError: `results` holds neither a score nor a verdict, or `out` is in use.
    """
    study, out, written = SavedStudy(results), Path(out), []
    records, review = study.results.ranked(), study.review
    if not review.verdicts.entries and all(record.logit is None for record in records):
        reasons = [f"{record.name}: {record.remarks}" for record in records[:10]]
        raise Slide2PixelError(
            "\n".join([f"No slide in {study.results.path} is scored.", *reasons])
        )
    command = ("export", str(study.results.path), kind, threshold, cropped)
    with resumable(out, command, partial(require_free, out, overwrite)) as finished:
        if review.misread:
            on_fault("what was typed", review.misread)
        if review.verdicts.entries:
            written += [out / name for name in VERDICT_TABLES]
            export_verdicts(review, study.places, *written)
        for done, record in enumerate(records):
            progress(SLIDES_STAGE, done, len(records))
            export = _SlideExport(study, record, out, cropped)
            try:
                if export.state not in finished or not all(map(Path.exists, export.files)):
                    export.write(kind, threshold)
                    finished.tick(export.state)
                written += export.files
            except RunError:
                raise
            except Slide2PixelError as error:
                on_fault(record.name, str(error))
    return written


class _SlideExport:
    def __init__(self, study: SavedStudy, record: SlideRecord, out: Path, cropped: bool) -> None:
        self._study, self._record, self._out = study, record, out
        own = study.results.is_cropped(record)
        self._cropped = cropped if own is None else own
        self._dismissed = study.review.dismissed(record)
        self._explained = stored_files(study.results.explanations(record))
        self._drawn, self._drawing_fault = list[Region](), ""
        try:
            by_reader = outlines_by_reader(study.results.path, record.content_hash or "unknown")
            self._drawn = [signed(each, name) for name, own in by_reader.items() for each in own]
        except Slide2PixelError as error:
            self._drawing_fault = str(error)
        self.state = (
            [(each.class_name, zlib.crc32(each.geometry.wkb)) for each in self._drawn],
            record.model_dump(),
            self._cropped,
            sorted(self._dismissed),
            [file.name for file in self._explained],
        )
        """All that the files depend on."""

    @property
    def files(self) -> list[Path]:
        endings = ["tiles.geojson"]
        if self._explained:
            endings += ["masks.geojson", "attribution.ome.zarr"]
        if self._drawn:
            endings.append("drawn.geojson")
        return list(map(self._file, endings))

    def write(self, kind: str, threshold: float) -> None:
        study, record = self._study, self._record
        if record.logit is None:
            raise Slide2PixelError(f"It has no score. {record.remarks}")
        if not (record.bounds and record.size and record.mpp):
            raise Slide2PixelError("Its record is incomplete. Score the slide again.")
        origin = record.bounds[:2] if self._cropped else (0, 0)
        tiles = tile_regions(study.results.scores(record.name), study.card, self._dismissed)
        write_for_qupath(self._file("tiles.geojson"), tiles, origin, record.plane)
        if explained := load_explanations(study.results.explanations(record)).values():
            masks = mask_regions(explained, study.card, kind, threshold)
            write_for_qupath(self._file("masks.geojson"), masks, origin, record.plane)
            maps = self._file("attribution.ome.zarr")
            write_attribution(maps, explained, record.size, record.mpp)
        if self._drawn:
            write_for_qupath(self._file("drawn.geojson"), self._drawn, origin, record.plane)
        if self._drawing_fault:
            raise Slide2PixelError(self._drawing_fault)
        if damaged := len(self._explained) - len(explained):
            raise Slide2PixelError(
                f"{damaged} of its explanations are damaged. Explain its tiles again."
            )

    def _file(self, ending: str) -> Path:
        return self._out / f"{self._record.name}.{ending}"
