"""A self-contained HTML page, in which all text is escaped and all pictures are embedded."""

import base64
import io
import math
from importlib.metadata import version
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from napari_slide2pixel.files.storage import write_bytes
from napari_slide2pixel.results.amounts import area_text, examined_text, share_text


def write_page(path: Path, template: str, **values: object) -> Path:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("napari_slide2pixel.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.filters |= {
        "figure": figure_text,
        "area": area_text,
        "share": share_text,
        "examined": examined_text,
    }
    page = pages.get_template(template).render(version=version("napari-slide2pixel"), **values)
    write_bytes(path, page.encode(errors="backslashreplace"))
    return path


def embedded(figure: Figure, kind: str = "png") -> str:
    """Return a figure as an image's source. Tissue is far smaller as jpeg."""
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, dpi=100)
    return data_source(picture.getvalue(), kind)


def data_source(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def figure_text(value: float | None) -> str:
    return "undefined" if value is None or math.isnan(value) else f"{value:.2f}"
