"""Segmenting slides into GeoJSON files for QuPath."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.exports.qupath import write_for_qupath
from napari_slide2pixel.files.storage import StrPath, resumable
from napari_slide2pixel.manifests.manifest import SlideEntry, collect_slides
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.names import unique_names
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.segmenting.segmentation import Segmentation

if TYPE_CHECKING:
    from napari_slide2pixel.segmenting.unet import Segmenter


def segment_slides(
    sources: StrPath | Iterable[StrPath],
    segmenter: "Segmenter",
    out: StrPath,
    *,
    mpp: float | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> dict[str, str]:
    """Outline the lesions on slides with a segmenter, and save them as GeoJSON for QuPath.

    After an interruption, the same call resumes.

    Args:
        sources: One or more slide files, folders (searched in depth) or manifests.
        segmenter: The segmenter, from `load_segmenter`.
        out: The folder that gets a `<slide>.predicted.geojson` for each slide.
        mpp: The pixel size in µm, in place of the files' own. A manifest's `mpp` column goes before
            it.
        overwrite: Whether to replace files of those names.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.

    Returns:
        The reason for each slide that could not be segmented, under the slide's name.

    Raises:
        Slide2PixelError: One of the files exists already, or a manifest cannot be read.
    """
    entries = collect_slides(sources)
    names = unique_names((entry.path for entry in entries), {})
    files = {path: Path(out, f"{name}.predicted.geojson") for path, name in names.items()}

    def require_room() -> None:
        if not overwrite and (taken := next(filter(Path.exists, files.values()), None)):
            raise Slide2PixelError(f"{taken} exists. Choose a new folder.", "overwrite")

    def segment(entry: SlideEntry, progress: Progress) -> None:
        slide, file = entry.open(mpp), files[entry.path]
        step = (str(file), slide.content_hash, slide.mpp, slide.cropped)
        if step not in finished or not file.exists():
            regions = Segmentation(slide, segmenter, progress).regions(progress)
            write_for_qupath(file, regions, slide.qupath_origin, slide.plane)
            finished.tick(step)

    command = ("segment", segmenter.card.unet_sha256, list(map(str, files)))
    with resumable(Path(out), command, require_room) as finished:
        outcomes = Workers(progress).map(segment, entries)
        return {names[entries[index].path]: str(fault) for index, fault in outcomes if fault}
