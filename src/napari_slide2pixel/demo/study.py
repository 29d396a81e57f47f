"""The synthetic study's files: slides, annotations and manifests."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import tifffile
from PIL import Image

from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.demo.liver import MPP, Stain, blob, draw_liver
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import cache_folder, write_bytes, write_table
from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.progress import Progress

LESION = "necrosis"
_NOTICE = "`slide2pixel demo` drew these slides (second edition). They are not real tissue.\n"
_STUDIES = 5
_TRAINING_SIZE, _UNSEEN_SIZE, _SAMPLE_SIZE = (1024, 512), (1536, 1024), (3072, 2048)
# The number of foci on each animal's slide. A higher dose gives more foci, and larger ones.
_TRAINING_FOCI = {"Control": (0, 0), "Low": (0, 1), "Middle": (1,), "High": (1,)}
_UNSEEN_FOCI = {
    "Control": (0, 0, 0, 0),
    "Low": (0, 1, 0, 1),
    "Middle": (1, 2, 1, 2),
    "High": (2, 3, 3),
}
_RADII = {"Low": (85, 110), "Middle": (100, 140), "High": (125, 190)}
_FOCUS_GAP = 130


@dataclass(frozen=True)
class SlidePlan:
    """What to draw on one synthetic slide."""

    name: str
    study: int
    dose: str
    foci: int
    size: tuple[int, int]


SAMPLE = SlidePlan("synthetic-unseen-1", _STUDIES, "High", 7, _SAMPLE_SIZE)
_ANIMALS = [(dose, foci) for dose, counts in _UNSEEN_FOCI.items() for foci in counts]
_UNSEEN = [
    SAMPLE,
    *(
        SlidePlan(f"synthetic-unseen-{n}", _STUDIES, dose, foci, _UNSEEN_SIZE)
        for n, (dose, foci) in enumerate(_ANIMALS, 2)
    ),
]
_TRAINING = [
    SlidePlan(f"synthetic-{study + 1}-{dose.lower()}-{n}", study, dose, foci, _TRAINING_SIZE)
    for study in range(_STUDIES)
    for dose, counts in _TRAINING_FOCI.items()
    for n, foci in enumerate(counts, 1)
]


@dataclass(frozen=True)
class Demo:
    """The paths of the demo's files."""

    folder: Path

    @classmethod
    def at(cls, folder: Path | None) -> "Demo":
        return cls((folder or cache_folder() / "demo-2").absolute())

    @property
    def manifest(self) -> Path:
        return self.folder / "manifest.csv"

    @property
    def unseen_manifest(self) -> Path:
        return self.folder / "unseen.csv"

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def results(self) -> Path:
        return self.folder / "results"

    def slide(self, plan: SlidePlan) -> Path:
        return self.folder / "slides" / f"{plan.name}.tif"

    def annotations(self, plan: SlidePlan) -> Path:
        return self.folder / "annotations" / f"{plan.name}.geojson"


def draw_study(demo: Demo, progress: Progress) -> None:
    """Write the synthetic study's files that are not there yet."""
    draw_slide(demo, SAMPLE)
    plans = _TRAINING + _UNSEEN
    with ThreadPoolExecutor(2) as pool:
        for done, _ in enumerate(pool.map(lambda plan: draw_slide(demo, plan), plans)):
            progress("Drawing synthetic slides", done, len(plans))
    for path, listed in ((demo.manifest, _TRAINING), (demo.unseen_manifest, _UNSEEN)):
        if not path.exists():
            write_table(path, pd.DataFrame([_manifest_row(demo, plan) for plan in listed]))


def draw_slide(demo: Demo, plan: SlidePlan) -> None:
    _claim(demo.folder)
    if demo.slide(plan).exists():
        return
    rng = np.random.default_rng(list(plan.name.encode()))
    stain = Stain(1, 1).varied(np.random.default_rng(plan.study), 0.12).varied(rng, 0.05)
    section = _section(rng, plan.size)
    foci = _foci(rng, plan, section)
    if foci:
        write_geojson(demo.annotations(plan), [Region(focus, "Necrosis") for focus in foci])
    _write_slide(demo.slide(plan), draw_liver(rng, plan.size, section, foci, stain))


def _section(rng: np.random.Generator, size: tuple[int, int]) -> shapely.Polygon:
    outline = shapely.get_coordinates(blob(rng, 0, 0, 1000))
    spread = (outline - outline.min(axis=0)) / np.ptp(outline, axis=0)
    return shapely.Polygon((0.02 + 0.96 * spread) * size)


def _foci(
    rng: np.random.Generator, plan: SlidePlan, section: shapely.Polygon
) -> list[shapely.Polygon]:
    """Return foci that lie apart. The section's edge may cut a part off one."""
    foci: list[shapely.Polygon] = []
    while len(foci) < plan.foci:
        x, y = rng.uniform((0, 0), plan.size)
        whole = blob(rng, x, y, rng.uniform(*_RADII[plan.dose]))
        focus = whole & section
        is_apart = not shapely.dwithin(focus, foci, _FOCUS_GAP).any()
        if isinstance(focus, shapely.Polygon) and focus.area > 0.8 * whole.area and is_apart:
            foci.append(focus)
    return foci


def _claim(folder: Path) -> None:
    """Mark the folder as the demo's, so that it never takes a user's study for its own."""
    notice = folder / "SYNTHETIC.txt"
    if notice.exists():
        if notice.read_bytes() != _NOTICE.encode():
            raise Slide2PixelError(
                f"{folder} holds an earlier demo, whose results `view` still opens. Give the demo "
                "a new or empty folder."
            )
        return
    if any(folder.glob("[!.]*")):
        raise Slide2PixelError(f"{folder} holds other files. Give the demo a new or empty folder.")
    write_bytes(notice, _NOTICE.encode())


def _manifest_row(demo: Demo, plan: SlidePlan) -> dict[str, object]:
    outlines = demo.annotations(plan).relative_to(demo.folder).as_posix()
    return {
        "slide": demo.slide(plan).relative_to(demo.folder).as_posix(),
        "label": int(plan.foci > 0),
        "study": f"synthetic-{plan.study + 1}",
        "animal": plan.name.removeprefix("synthetic-"),
        "dose": plan.dose,
        "annotations": outlines if plan.foci else "",
    }


def _write_slide(path: Path, pixels: Pixels) -> None:
    with atomic(path) as draft, tifffile.TiffWriter(draft) as tiff:
        for factor in (1, 4):
            tiff.write(
                np.asarray(Image.fromarray(pixels).reduce(factor)),
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 88},
                subfiletype=int(factor > 1),
                resolution=(1e4 / MPP / factor,) * 2,
                resolutionunit="CENTIMETER",
                description="Synthetic liver, drawn by napari-slide2pixel. Not real tissue.",
                metadata=None,
            )
