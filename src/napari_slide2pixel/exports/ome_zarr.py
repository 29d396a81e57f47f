"""Attribution maps as an OME-Zarr image that lies on the slide, with a channel for each map."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from PIL import Image

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.explanation import Explanation
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.slides.formats import ZARR_INDEX_FILES

_COARSEST_SIDE, _CHUNK = 1024, 512
_NAME = "slide2pixel attribution"


def write_attribution(
    path: Path, explanations: Collection[Explanation], size: tuple[int, int], mpp: float
) -> None:
    """Write ranks from 0 to 1, and NaN where no tile was explained. Only those tiles take room."""
    if path.is_dir() and any(path.iterdir()) and not _is_ours(path):
        raise Slide2PixelError(f"{path} holds something else. Choose another name.")
    first = next(iter(explanations))
    kinds = [kind for kind in first.maps if all(kind in each.maps for each in explanations)]
    tile_size, full = first.tile.size, len(first.ranks())
    sides = [full]
    while sides[-1] > 1 and max(size) * sides[-1] > _COARSEST_SIDE * tile_size:
        sides.append(sides[-1] // 2)

    with atomic(path) as draft:
        group, datasets = zarr.open_group(draft, mode="w", zarr_format=2), []
        for number, side in enumerate(sides):
            width, height = (ceil_div(length * side, tile_size) for length in size)
            level = group.create_array(
                str(number),
                shape=(len(kinds), height, width),
                chunks=(1, _CHUNK, _CHUNK),
                dtype="float32",
                fill_value=np.nan,
                chunk_key_encoding={"name": "v2", "separator": "/"},
            )
            for each in explanations:
                x, y = (corner * side // tile_size for corner in each.tile[:2])
                maps = (Image.fromarray(each.ranks(kind)) for kind in kinds)
                shrunk = np.array([own.resize((side, side), Image.Resampling.BOX) for own in maps])
                level[:, y : y + side, x : x + side] = shrunk[:, : height - y, : width - x]
            pixel = mpp * tile_size / side
            centre = (
                pixel - mpp
            ) / 2  # the format places pixel centres, and the slide's first is 0
            placed = [
                {"type": "scale", "scale": [1, pixel, pixel]},
                {"type": "translation", "translation": [0, centre, centre]},
            ]
            datasets.append({"path": str(number), "coordinateTransformations": placed})
        space = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
        axes = [{"name": "c", "type": "channel"}, *space]
        window = {"min": 0, "max": 1, "start": 0.5, "end": 1}
        channels = [
            {"label": kind, "color": "00FF00", "window": window, "active": kind == kinds[0]}
            for kind in kinds
        ]
        image = {"version": "0.4", "name": _NAME, "axes": axes, "datasets": datasets}
        metadata: dict[str, Any] = {"multiscales": [image], "omero": {"channels": channels}}
        group.attrs.update(metadata)


def remove_attribution(path: Path) -> None:
    """Remove maps that were written here earlier, and nothing else."""
    if _is_ours(path):
        shutil.rmtree(path)


def _is_ours(folder: Path) -> bool:
    indexes = (folder / name for name in ZARR_INDEX_FILES)
    return any(index.is_file() and _NAME.encode() in index.read_bytes() for index in indexes)
