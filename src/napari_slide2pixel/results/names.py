"""Names under which no two slides share results."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from napari_slide2pixel.slides.formats import slide_name
from napari_slide2pixel.slides.suffixes import printable


def unique_names(slides: Iterable[Path], taken: Mapping[Path, str]) -> dict[Path, str]:
    """Name each slide by its file, with as many of its folders as tell it from the others.

    Slides in `taken` keep their names. Letter case does not count, as on most users' disks.
    """
    names = dict(taken)
    unnamed = [path for path in dict.fromkeys(slides) if path not in names]
    neighbours = Counter((path.parent, slide_name(path).casefold()) for path in (*names, *unnamed))

    def name_at(path: Path, depth: int) -> str:
        alone = neighbours[path.parent, slide_name(path).casefold()] == 1
        folders = path.parent.parts[1:][-depth:] if depth else ()
        return printable("/".join((*folders, slide_name(path) if alone else path.name)))

    used = Counter(name.casefold() for name in names.values())
    for depth in range(max((len(path.parts) for path in unnamed), default=0)):
        tried = {path: name_at(path, depth) for path in unnamed}
        used.update(name.casefold() for name in tried.values())
        names |= {path: name for path, name in tried.items() if used[name.casefold()] == 1}
        unnamed = [path for path in unnamed if path not in names]
    for path in unnamed:  # alike but for letter case or drive
        number = 1
        while used[(name := f"{slide_name(path)} ({number})").casefold()]:
            number += 1
        names[path] = name
        used[name.casefold()] += 1
    return names
