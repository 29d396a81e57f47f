"""Exporting a results folder for other programs."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path

from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.explaining.explanation import DEFAULT_KIND, DEFAULT_THRESHOLD, Explanation
from napari_slide2pixel.explaining.store import load_explanations, stored_files
from napari_slide2pixel.exports.ome_zarr import remove_attribution, write_attribution
from napari_slide2pixel.exports.qupath import mask_regions, signed, tile_regions, write_for_qupath
from napari_slide2pixel.exports.verdicts import (
    STATISTICS_FILE,
    VERDICT_TABLES,
    export_verdicts,
)
from napari_slide2pixel.files.storage import StrPath, require_free, resumable, write_table
from napari_slide2pixel.files.text import words
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.progress import SLIDES_STAGE, Progress, no_progress
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.review.dismissals import tiles_lowered
from napari_slide2pixel.review.drawings import outlines_by_reader
from napari_slide2pixel.review.tables import statistics_table
from napari_slide2pixel.runs.saved import SavedStudy

_INCOMPLETE = "Its record is incomplete. Score the slide again."


def _warn(name: str, fault: str) -> None:
    warnings.warn(f"Not exported: {name}: {fault}", stacklevel=3)


def export_results(
    results: StrPath,
    out: StrPath,
    *,
    lesion: str | None = None,
    kind: str = DEFAULT_KIND,
    threshold: float = DEFAULT_THRESHOLD,
    cropped: bool = True,
    overwrite: bool = False,
    progress: Progress = no_progress,
    on_fault: Callable[[str, str], None] = _warn,
) -> list[Path]:
    """Export a results folder's foci, scores, masks, maps, verdicts and tests for other programs.

    Dismissed foci are left out. The slide files are not needed. After an interruption, the same
    call resumes.

    Args:
        results: The folder that `score_study` wrote.
        out: The folder for the GeoJSON, OME-Zarr and CSV files.
        lesion: The one lesion whose foci, scores and maps to export. By default all the model's.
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
    chosen = [study.for_lesion(lesion)] if lesion else study.by_lesion()
    command = ("export", str(study.results.path), lesion, kind, threshold, cropped)
    with resumable(out, command, partial(require_free, out, overwrite)) as finished:
        if review.misread:
            on_fault("what was typed", review.misread)
        tests = statistics_table(review)
        if review.verdicts.entries:
            written += [out / name for name in VERDICT_TABLES]
            export_verdicts(chosen[0].review, study.places, tests, progress, *written)
        if any(record.cell("dose") for record in records):
            written.append(out / STATISTICS_FILE)
            write_table(written[-1], tests)
        for done, record in enumerate(records):
            progress(SLIDES_STAGE, done, len(records))
            faults = dict[str, None]()
            for own in chosen:
                together = chosen if own is chosen[0] else []
                try:
                    export = _SlideExport(own, together, record.name, out, cropped)
                    if export.state not in finished or not all(map(Path.exists, export.files)):
                        export.write(kind, threshold)
                        finished.tick(export.state)
                    written += export.files
                except RunError:
                    raise
                except Slide2PixelError as error:
                    faults[str(error)] = None
            if faults:
                on_fault(record.name, " ".join(faults))
    return written


class _SlideExport:
    """One slide's files for one lesion. The first also writes the outlines of all `together`."""

    def __init__(
        self, study: SavedStudy, together: Sequence[SavedStudy], name: str, out: Path, cropped: bool
    ) -> None:
        record = study.results.records[name]
        self._study, self._record, self._out = study, record, out
        self._together = [(own.results, own.review.dismissed(record)) for own in together]
        own = study.results.is_cropped(record)
        self._cropped = cropped if own is None else own
        self._dismissed = study.review.dismissed(record)
        self._explained = stored_files(study.results.explanations(record))
        self._drawn, self._drawing_fault = list[Region](), ""
        try:
            by_reader = outlines_by_reader(study.results.path, record.content_hash or "unknown")
            drawn = [signed(each, reader) for reader, own in by_reader.items() for each in own]
            self._drawn = drawn if together else []
        except Slide2PixelError as error:
            self._drawing_fault = str(error)
        self.state = (
            [(each.class_name, zlib.crc32(each.geometry.wkb)) for each in self._drawn],
            record.model_dump(),
            self._cropped,
            [sorted(self._dismissed), *(sorted(gone) for _, gone in self._together)],
            [file.name for file in self._explained],
        )
        """All that the files depend on."""

    @property
    def files(self) -> list[Path]:
        endings = ["tiles.geojson"]
        if self._record.foci is not None and self._together:
            endings.append("outlines.geojson")
        if self._explained and self._standing_explanations:
            endings += ["masks.geojson", "attribution.ome.zarr"]
        if self._drawn:
            endings.append("drawn.geojson")
        return list(map(self._file, endings))

    def write(self, kind: str, threshold: float) -> None:
        study, record = self._study, self._record

        def write(ending: str, regions: Iterable[Region]) -> None:
            if not record.bounds:
                raise Slide2PixelError(_INCOMPLETE)
            origin = record.bounds[:2] if self._cropped else (0, 0)
            write_for_qupath(self._file(ending), regions, origin, record.plane)

        if self._drawn:  # first, as a slide with no score is the very one that is read by eye
            write("drawn.geojson", self._drawn)
        elif self._together and not self._drawing_fault:
            self._file("drawn.geojson").unlink(missing_ok=True)
        if record.logit is None:
            drawn = " Only its readers' outlines were written." if self._drawn else ""
            raise Slide2PixelError(f"It has no score. {record.remarks}{drawn}")
        if not (record.size and record.mpp):
            raise Slide2PixelError(_INCOMPLETE)
        write("tiles.geojson", tile_regions(self._scores, study.card, self._dismissed))
        if self._scores.foci and self._together:
            standing = (own.scores(record.name).without(gone) for own, gone in self._together)
            write("outlines.geojson", [each for own in standing for each in own.outlines.regions])
        maps = self._file("attribution.ome.zarr")
        if explained := self._standing_explanations:
            write("masks.geojson", mask_regions(explained, study.card, kind, threshold))
            write_attribution(maps, explained, record.size, record.mpp)
        else:  # an earlier export may show what has been dismissed or scored again since
            self._file("masks.geojson").unlink(missing_ok=True)
            remove_attribution(maps)
        if self._drawing_fault:
            raise Slide2PixelError(self._drawing_fault)
        if damaged := len(self._explained) - len(self._explanations):
            raise Slide2PixelError(
                f"{damaged} of its explanations are damaged. Explain its tiles for "
                f"{study.results.lesion} again."
            )

    @cached_property
    def _scores(self) -> Scores:
        return self._study.results.scores(self._record.name)

    @cached_property
    def _explanations(self) -> dict[Tile, Explanation]:
        return load_explanations(self._study.results.explanations(self._record), checked=None)

    @cached_property
    def _standing_explanations(self) -> list[Explanation]:
        """The explanations, but for those that explain a dismissed focus."""
        lowered = tiles_lowered(self._scores, self._dismissed)
        return [
            explanation
            for tile, explanation in self._explanations.items()
            if not any(tile.box.meets(other.box) for other in lowered)
        ]

    def _file(self, ending: str) -> Path:
        results = self._study.results
        if results.run.lesions[1:] and ending not in ("outlines.geojson", "drawn.geojson"):
            ending = f"{words(results.lesion).replace(' ', '-')}.{ending}"
        return self._out / f"{self._record.name}.{ending}"
