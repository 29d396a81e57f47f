"""Drawing synthetic H&E liver. It looks like tissue; no result on it says anything about tissue."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from napari_slide2pixel.geometry import Pixels

Field = NDArray[np.float32]

MPP = 0.5
_CELL = 36  # pixels across a hepatocyte
# Optical density in red, green and blue of one unit of each stain.
_HAEMATOXYLIN = np.array([0.68, 0.80, 0.33], np.float32)
_EOSIN = np.array([0.09, 0.72, 0.26], np.float32)
_BLOOD = np.array([0.12, 1.25, 1.05], np.float32)


@dataclass(frozen=True)
class Stain:
    """The colours of haematoxylin and eosin on one synthetic slide."""

    haematoxylin: float
    eosin: float

    def varied(self, rng: np.random.Generator, spread: float) -> "Stain":
        return Stain(*np.array([self.haematoxylin, self.eosin]) * rng.lognormal(0, spread, 2))


def blob(rng: np.random.Generator, x: float, y: float, radius: float) -> shapely.Polygon:
    """Return an irregular, rounded outline."""
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    waves = [rng.uniform(0, 0.3 / n) * np.sin(n * angles + rng.uniform(0, 7)) for n in range(2, 8)]
    radii = radius * (1 + np.sum(waves, axis=0))
    points = np.column_stack([x + radii * np.cos(angles), y + radii * np.sin(angles)])
    return shapely.Polygon(points.round(1))


def draw_liver(
    rng: np.random.Generator,
    size: tuple[int, int],
    section: shapely.Polygon,
    foci: list[shapely.Polygon],
    stain: Stain,
) -> Pixels:
    """Return a (width, height) picture of a section on glass, with necrosis inside the foci."""
    width, height = size
    spots = rng.uniform((0, 0), size, (width * height // 500_000, 2))
    veins = [blob(rng, x, y, rng.uniform(28, 62)) for x, y in spots]
    veins = [vein for vein in veins if not shapely.dwithin(vein, foci, 30).any()]
    necrosis = _painted(size, foci, blur=4)
    lumen = _painted(size, veins, blur=1)
    wall = _painted(size, [vein.buffer(7) for vein in veins], blur=2) - lumen
    tissue = _painted(size, [section], blur=1) * (1 - lumen)

    # Sinusoids run along the zero lines of smooth noise, which leaves cords of cells between.
    gaps = np.exp(-((_noise(rng, size, _CELL * 0.9) / 0.21) ** 2))
    sinusoids = np.clip(gaps * (1.2 + 0.4 * _noise(rng, size, 70)), 0, 1) * (1 - 0.7 * necrosis)
    centres = _cell_centres(rng, size)
    membranes = _membranes(size, centres) * (1 - necrosis)
    grain = 1 + 0.11 * _noise(rng, size, 3) + 0.07 * _noise(rng, size, _CELL)
    cytoplasm = (1 - 0.92 * sinusoids) * grain * (1 + 0.3 * membranes)

    x, y = centres.astype(int).T
    alive = (sinusoids[y, x] < 0.35) & (necrosis[y, x] < 0.4) & (rng.random(len(x)) < 0.9)
    dead = (necrosis[y, x] > 0.6) & (rng.random(len(x)) < 0.35)
    specks = rng.uniform((0, 0), size, (width * height // 700, 2))
    x, y = specks.astype(int).T
    lining, luck = sinusoids[y, x] > 0.7, rng.random(len(x))
    inflamed = luck < 3 * necrosis[y, x] * (1 - necrosis[y, x])
    nuclei = _dots(rng, size, centres[alive], 7.5) * (1 + 0.25 * _noise(rng, size, 2.5))
    nuclei += 1.7 * _dots(rng, size, specks[inflamed | (lining & (luck < 0.15))], 3.6)
    nuclei += 1.5 * _dots(rng, size, centres[dead], 2.6)
    blood = _dots(rng, size, specks[lining & (luck > 0.8)], 3.8)

    haematoxylin = stain.haematoxylin * (0.17 * cytoplasm * (1 - 0.88 * necrosis) + 0.95 * nuclei)
    eosin = stain.eosin * (0.68 * cytoplasm * (1 - 0.42 * necrosis) + 0.35 * wall)
    amounts = np.stack([haematoxylin, eosin, 0.7 * blood], axis=-1) * tissue[..., None]
    density = np.maximum(amounts, 0).astype(np.float32) @ np.stack([_HAEMATOXYLIN, _EOSIN, _BLOOD])
    return np.asarray(244 * np.exp(-density), np.uint8)


def _noise(rng: np.random.Generator, size: tuple[int, int], wavelength: float) -> Field:
    coarse = rng.standard_normal([int(side / wavelength) + 2 for side in size[::-1]], np.float32)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def _cell_centres(rng: np.random.Generator, size: tuple[int, int]) -> NDArray[np.float64]:
    lattice = np.mgrid[0 : size[0] : _CELL, 0 : size[1] : _CELL].reshape(2, -1).T
    return np.clip(lattice + rng.normal(0, _CELL / 4, lattice.shape), 0, np.subtract(size, 1))


def _membranes(size: tuple[int, int], centres: NDArray[np.float64]) -> Field:
    borders = shapely.voronoi_polygons(shapely.MultiPoint(centres), only_edges=True)
    ends = shapely.get_coordinates(borders).astype(int)
    # The canvas holds each line whole, as Pillow's releases differ on one that leaves it.
    left, top = corner = ends.min(axis=0, initial=0).tolist()
    canvas = Image.new("L", (ends.max(axis=0) - corner + 1).tolist())
    pen = ImageDraw.Draw(canvas)
    for border in (ends - corner).reshape(-1, 4).tolist():
        pen.line(border, fill=255, width=1)
    return _as_field(canvas.crop((-left, -top, size[0] - left, size[1] - top)), blur=0.8)


def _dots(
    rng: np.random.Generator, size: tuple[int, int], centres: NDArray[np.float64], radius: float
) -> Field:
    canvas = Image.new("L", size)
    pen = ImageDraw.Draw(canvas)
    radii = radius * rng.uniform(0.8, 1.2, centres.shape)
    for box in np.hstack([centres - radii, centres + radii]).tolist():
        pen.ellipse(box, fill=int(rng.integers(170, 256)))
    return _as_field(canvas, blur=0.7)


def _painted(size: tuple[int, int], outlines: Sequence[shapely.Geometry], blur: float) -> Field:
    canvas = Image.new("L", size)
    for outline in shapely.get_parts(outlines):
        # Pillow counts from a pixel's centre.
        corners = shapely.get_coordinates(outline) - 0.5
        ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=255)
    return _as_field(canvas, blur)


def _as_field(canvas: Image.Image, blur: float) -> Field:
    return np.asarray(canvas.filter(ImageFilter.BoxBlur(blur)), np.float32) / np.float32(255)
