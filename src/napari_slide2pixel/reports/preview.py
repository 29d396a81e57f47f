"""A slide's overview with its tiles drawn on."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image, ImageDraw

from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.slides.slide import Slide


def save_tile_preview(path: Path, slide: Slide, grid: Iterable[Tile]) -> None:
    picture = Image.fromarray(slide.thumbnail(2000))
    across, down = picture.width / slide.width, picture.height / slide.height
    pen = ImageDraw.Draw(picture)
    for x, y, size in grid:
        corners = (x * across, y * down, (x + size) * across, (y + size) * down)
        pen.rectangle(corners, outline="#00a050", width=1 if size * across < 40 else 3)
    with atomic(path) as draft:
        picture.save(draft)
