"""The files that belong to a slide without being slides of their own."""

import html
import os
import re
from pathlib import Path

_FOLDERS = {".vsi": "_{}_", ".oif": "{}.oif.files", ".dzi": "{}_files"}
_NAMED_IN_KEY_FILE = re.compile(rb"^(?:Image|Map|Optimisation)File[^=\n]*=(.+)$", re.MULTILINE)
_MACRO_IN_KEY_FILE = re.compile(rb"^MacroImage\s*=(.+)$", re.MULTILINE)


def companions(path: Path) -> list[Path]:
    """Return the files and folders that are listed only by way of this slide."""
    suffix = path.suffix.lower()
    if suffix in _FOLDERS:
        return [path.with_name(_FOLDERS[suffix].format(path.stem))]
    if suffix == ".mrxs":
        return [path.with_suffix("")]
    try:
        if suffix in (".vms", ".vmu"):
            return hamamatsu_parts(path) + _named(path, _MACRO_IN_KEY_FILE)
        return _later_ome_parts(path) if ".ome." in path.name.lower() else []
    except Exception:  # whatever is wrong with it, opening the slide will say
        return []


def hamamatsu_parts(key_file: Path) -> list[Path]:
    """Return the files that hold the pixels of a VMS or VMU slide."""
    return [part for part in _named(key_file, _NAMED_IN_KEY_FILE) if part.is_file()]


def _named(key_file: Path, entry: re.Pattern[bytes]) -> list[Path]:
    names = entry.findall(key_file.read_bytes())
    return [key_file.parent / os.fsdecode(name.strip()) for name in names]


def _later_ome_parts(path: Path) -> list[Path]:
    """Return the other files of one OME-TIFF image, if `path` is the first of them."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        description = tiff.pages.first.description
    if len(re.findall(r"<(?:\w+:)?Image\s", description)) != 1:
        return []
    names = sorted(set(map(html.unescape, re.findall(r'\sFileName="([^"]+)"', description))))
    return [path.parent / name for name in names[1:]] if names[:1] == [path.name] else []
