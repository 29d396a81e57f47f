"""Class names that plainly mean something other than a lesion."""

import re

from napari_slide2pixel.files.text import words

_HEALTHY = re.compile(
    r"\b(healthy|norm|normal\w*|benign|negative|neg|unremarkable|uninvolved|gesund\w*|saine?)\b|正常"
    r"|^(no|not|without|non(?! (small|hodgkin|invasive|alcoholic)))\b|\bnon ?(tumo|neopl|lesion)"
    r"|^non(canc|malig|necro)| free$|^(parenchyma|control|viable)( tissue)?$"
)
_ARTEFACT = re.compile(
    r"\b(art[ei]fa[ck]t\w*|fold(s|ed|ing)?|blur(s|ry|red)?|out of focus|oof|unfocused|pen|ink|"
    r"penmark\w*|bubbles?|dust|dirt|tears?|scratch(es)?|chatter|coverslip|glass|whitespace|"
    r"background|ignored?|exclu(de|ded|sion|sions))\b"
)
# Only as the whole name: a "tumour region" is a lesion.
_REGION = re.compile(
    r"((rois?|aoi|fov|regions?|of|interest|tissues?|areas?|whole|entire|all|total|slide|section|"
    r"field|view|frame|bounding|box|bbox|analysis|evaluation|tma|core|other|marker|marks?|blank|"
    r"empty|white|space|bg|\d+) )+"
)


def means_healthy(name: str) -> bool:
    return bool(_HEALTHY.search(_spaced(name)))


def means_no_lesion(name: str) -> bool:
    """Tell whether a name plainly means healthy tissue, an artefact or a mere region."""
    spaced = _spaced(name)
    is_region = not spaced.isdigit() and _REGION.fullmatch(f"{spaced} ")
    return bool(means_healthy(name) or _ARTEFACT.search(spaced) or is_region)


def _spaced(name: str) -> str:
    """Return a name's words, also where they are run together, as in NoTumor or ROI1."""
    return words(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name))
