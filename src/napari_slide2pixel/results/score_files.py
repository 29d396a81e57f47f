"""One slide's scores on disk, and the checks that its files agree with each other."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from napari_slide2pixel.annotations.read import read_regions
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import (
    DAMAGED_ARRAYS,
    write_table,
)
from napari_slide2pixel.files.text import words
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.results.calls import slide_logit, suspected_share
from napari_slide2pixel.results.foci import Foci
from napari_slide2pixel.results.lesions import colour_at, numbered
from napari_slide2pixel.results.records import (
    SlideRecord,
)
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.tissue.coverage import Coverage

RECORD_FILE, OUTLINES_FILE = "slide.json", "outlines.geojson"
LESION_FILES = TILES_FILE, ARRAYS_FILE = "tiles.csv", "arrays.npz"
"""Each lesion has its own."""


def write_scores(scores: Scores, table: Path, arrays: Path) -> None:
    write_table(table, scores.tiles)
    reasons = scores.coverage.reasons
    np.savez_compressed(
        arrays,
        allow_pickle=False,
        logits=scores.logits,
        grid=np.array(scores.grid),
        unexamined=scores.coverage.unexamined,
        step=scores.coverage.step,
        unfamiliar=np.array(sorted(scores.unfamiliar), int).reshape(-1, 3),
        allowance=scores.allowance,
        **({} if scores.slack is None else {"slack": scores.slack}),
        **({} if reasons is None else {"reasons": reasons}),
        **(scores.foci.as_arrays(scores.grid) if scores.foci else {}),
    )


def read_scores(folder: Path, record: SlideRecord, place: int) -> Scores:
    """Return the scores of a record's lesion, which is at `place` among the model's."""
    with _damage_named(folder):
        table = pd.read_csv(folder / numbered(TILES_FILE, place))
        places = table[list(Tile._fields)].to_numpy(int)
        grid = [Tile(*row) for row in places.tolist()]
        with (folder / numbered(ARRAYS_FILE, place)).open("rb") as file, np.load(file) as stored:
            # The overview is large, and the reasons, where there are any, say the same.
            spared = {"unexamined"} if "reasons" in stored else set()
            arrays = {name: stored[name] for name in stored.keys() - spared}
        _require_agreement(record, logits := arrays["logits"])
        if not (
            np.array_equal(places, arrays.get("grid", places))
            and len(table) == len(logits)
            and np.allclose(table["score"], expit(logits), 0, 1e-6)
        ):
            raise ValueError(f"{numbered(TILES_FILE, place)} was changed")
        coverage = Coverage(
            record.scored_share or 0,
            record.status == "partial",
            arrays["reasons"] > 0 if spared else arrays["unexamined"],
            int(arrays["step"]),
            arrays.get("reasons"),
            record.mpp or 0,
        )
        scores = Scores(
            grid,
            logits,
            table["exact"].to_numpy(bool),
            coverage,
            record.strangeness,
            record.lesion,
            _read_foci(folder, arrays, grid, record.lesion) if "foci" in arrays else None,
            frozenset(Tile(*map(int, row)) for row in arrays.get("unfamiliar", ())),
            float(arrays.get("allowance", 0)),
            colour_at(place),
            arrays.get("slack"),
        )
        if scores.foci:
            _require_same_areas(record, scores)
        return scores


def require_logits(folder: Path, record: SlideRecord, place: int) -> None:
    """Check quickly that a record's score is that of its tiles."""
    with _damage_named(folder), (folder / numbered(ARRAYS_FILE, place)).open("rb") as file:
        _require_agreement(record, np.load(file)["logits"])


def _read_foci(
    folder: Path, arrays: Mapping[str, NDArray[np.float64]], grid: list[Tile], lesion: str
) -> Foci:
    try:
        regions, _ = read_regions(folder / OUTLINES_FILE)
    except Slide2PixelError as error:
        raise ValueError(f"{OUTLINES_FILE} cannot be read") from error
    own = [region.geometry for region in regions if words(region.class_name) == words(lesion)]
    return Foci.from_arrays(arrays, own, grid)


def _require_same_areas(record: SlideRecord, scores: Scores) -> None:
    drawn = sum(each.geometry.area for each in scores.outlines.regions) * (record.mpp or 0) ** 2
    # A call need not follow from the tiles alone.
    measured = {
        name: value for name, value in scores.figures.items() if name not in ("call", "doubts")
    }
    is_as_drawn = np.isclose(drawn / 1e6, record.lesion_mm2 or 0, rtol=1e-3, atol=0)
    if record.model_dump(include=set(measured)) != measured or not is_as_drawn:
        raise ValueError(f"{RECORD_FILE} disagrees with its outlines")


def _require_agreement(record: SlideRecord, logits: NDArray[np.float64]) -> None:
    stated = (record.tiles, record.logit, record.share_above_half)
    if stated != (len(logits), slide_logit(logits), suspected_share(logits)):
        raise ValueError(f"{RECORD_FILE} disagrees with its tiles")


@contextmanager
def _damage_named(folder: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGED_ARRAYS, TypeError, IndexError) as error:
        raise Slide2PixelError(
            f"The scores in {folder} are damaged ({error}). Score the slide again."
        ) from error
