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
from napari_slide2pixel.files.storage import cache_folder, write_table
from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.progress import Progress

LESION = "necrosis"
_STUDIES = 5
_TRAINING_SIZE, _UNSEEN_SIZE, _SAMPLE_SIZE = (1024, 512), (1536, 1536), (3584, 2560)
_FOCI_BY_DOSE = {"Control": (0, 0, 0), "Low": (0, 1), "High": (0, 1, 2)}
_OTHER_UNSEEN = [("Control", 0)] * 3 + [
    ("Low", 0),
    ("Low", 0),
    ("Low", 1),
    ("High", 1),
    ("High", 2),
]


@dataclass(frozen=True)
class SlidePlan:
    """What to draw on one synthetic slide."""

    name: str
    study: int
    dose: str
    foci: int
    size: tuple[int, int]


SAMPLE = SlidePlan("synthetic-unseen-1", _STUDIES, "High", 3, _SAMPLE_SIZE)
_UNSEEN = [
    SAMPLE,
    *(
        SlidePlan(f"synthetic-unseen-{n}", _STUDIES, dose, foci, _UNSEEN_SIZE)
        for n, (dose, foci) in enumerate(_OTHER_UNSEEN, 2)
    ),
]
_TRAINING = [
    SlidePlan(f"synthetic-{study + 1}-{dose.lower()}-{n}", study, dose, foci, _TRAINING_SIZE)
    for study in range(_STUDIES)
    for dose, counts in _FOCI_BY_DOSE.items()
    for n, foci in enumerate(counts, 1)
]


@dataclass(frozen=True)
class Demo:
    """The paths of the demo's files."""

    folder: Path

    @classmethod
    def at(cls, folder: Path | None) -> "Demo":
        return cls((folder or cache_folder() / "demo").absolute())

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
    if demo.slide(plan).exists():
        return
    _claim(demo.folder)
    rng = np.random.default_rng(list(plan.name.encode()))
    stain = Stain(1, 1).varied(np.random.default_rng(plan.study), 0.12).varied(rng, 0.05)
    section = _small_section(rng) if plan.size == _TRAINING_SIZE else _section(rng, plan.size)
    foci: list[shapely.Polygon] = []
    inner = (section & shapely.box(0, 0, *plan.size)).buffer(
        -20 if plan.size == _TRAINING_SIZE else -300
    )
    while len(foci) < plan.foci:
        x, y = rng.uniform((0, 0), plan.size)
        focus = blob(rng, x, y, rng.uniform(90, 170))
        if inner.contains(focus) and not shapely.dwithin(focus, foci, 40).any():
            foci.append(focus)
    if foci:
        write_geojson(demo.annotations(plan), [Region(focus, "Necrosis") for focus in foci])
    _write_slide(demo.slide(plan), draw_liver(rng, plan.size, section, foci, stain))


def _section(rng: np.random.Generator, size: tuple[int, int]) -> shapely.Polygon:
    outline = shapely.get_coordinates(blob(rng, 0, 0, 1000))
    spread = (outline - outline.min(axis=0)) / np.ptp(outline, axis=0)
    # On a slide of nine tiles, most of a whole section would lie in edge tiles, which are left out.
    margin = -0.12 if size == _UNSEEN_SIZE else 0.02
    return shapely.Polygon((margin + (1 - 2 * margin) * spread) * size)


def _small_section(rng: np.random.Generator) -> shapely.Polygon:
    """Return a section that fills two tiles but for its edges, so that glass is learned too."""
    tiles = [shapely.box(x, 0, x + 512, 512) for x in (0, 512)]
    while True:
        x, y = rng.uniform((-300, -800), (1324, 1312))
        section = blob(rng, x, y, rng.uniform(600, 1200))
        if 0.82 < shapely.area(shapely.intersection(section, tiles)).min() / 512**2 < 0.9:
            return section


def _claim(folder: Path) -> None:
    """Mark the folder as the demo's, so that it never takes a user's study for its own."""
    notice = folder / "SYNTHETIC.txt"
    if notice.exists():
        return
    if any(folder.glob("[!.]*")):
        raise Slide2PixelError(f"{folder} holds other files. Give the demo a new or empty folder.")
    with atomic(notice) as draft:
        draft.write_text("`slide2pixel demo` drew these slides. They are not real tissue.\n")


def _manifest_row(demo: Demo, plan: SlidePlan) -> dict[str, object]:
    outlines = demo.annotations(plan).relative_to(demo.folder).as_posix()
    return {
        "slide": demo.slide(plan).relative_to(demo.folder).as_posix(),
        "label": int(plan.foci > 0),
        "study": f"synthetic-{plan.study + 1}",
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
