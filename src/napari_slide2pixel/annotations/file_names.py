"""Whether an annotation file's name points at another slide."""

import re
from pathlib import Path

from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.slides.slide import Slide

# Numbers that count something other than slides: days, versions, readers, copies and scales.
_NO_IDENTIFIER = re.compile(
    r"(?<!\d)20\d\d[-_.]?[01]\d[-_.]?[0-3]\d([-_ t]\d\d[-_.:]?\d\d([-_.:]?\d\d)?)?(?!\d)|\(\d+\)"
    r"|(?<![a-z])(v|version|reader|rater|round|level|ds|downsample|copy|annotations?)[-_ ]?"
    r"(\d\d?|20\d\d)(?!\d)|(?<![a-z\d])(\d\d?x|x\d\d?)(?![a-z\d])"
)


def is_named_for_another(path: Path, slide: Slide) -> bool:
    stem = re.sub(r"(?i)\.\w+(\.gz)?$", "", path.name)
    if comparable(stem) in (comparable(slide.name), comparable(slide.path.name)):
        return False
    beside = slide.path.with_name(stem + slide.path.name[len(slide.name) :])
    if beside != path.absolute() and beside.exists():
        return True
    own, slides = _identifier(stem), _identifier(slide.name)
    if not own or _holds(_parts(stem), slides or _parts(slide.name)) or _holds(slides, own):
        return False
    has_long_number = re.search(r"\d{3}", _NO_IDENTIFIER.sub(" ", comparable(stem)))
    is_alike = slides and (own[0] == slides[0] or (own[0].isdigit() and slides[0].isdigit()))
    return bool(has_long_number or is_alike)


def _parts(name: str) -> list[str]:
    return [part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", comparable(name))]


def _identifier(name: str) -> list[str]:
    """Return a name's parts up to its last number or lone letter: the rest is a remark."""
    parts = _parts(_NO_IDENTIFIER.sub(" ", comparable(name)))
    while parts and not (parts[-1].isdigit() or len(parts[-1]) == 1):
        parts.pop()
    return parts if any(map(str.isdigit, parts)) else []


def _holds(whole: list[str], part: list[str]) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(whole)} "
