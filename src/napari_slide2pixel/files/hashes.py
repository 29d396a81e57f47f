"""Hashes of large files, which are read whole only once."""

import hashlib
import heapq
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import (
    cache_folder,
    digest,
    file_digest,
    read_record,
    write_record,
)

_SAMPLED_FILES, _PIECES, _LARGEST_PIECE, _SAMPLED_SHARE = 8, 16, 4096, 0.001


class _Known(BaseModel):
    signs: str
    hashes: list[str]


def file_digests(files: Sequence[Path]) -> list[str]:
    """Return each file's SHA-256: from the cache, if nothing shows that any of them has changed.

    A change shows in a file's size, its times of writing and of change, or some pieces of it.
    """
    note = cache_folder() / "hashes" / f"{digest([str(file) for file in files])[:40]}.json"
    signs, is_settled = _signs(files)
    with suppress(Slide2PixelError):
        if (known := read_record(note, _Known)).signs == signs:
            return known.hashes
    hashes = list(map(file_digest, files))
    if is_settled and _signs(files)[0] == signs:
        with suppress(Slide2PixelError):  # a slide can be viewed where nothing can be written
            write_record(note, _Known(signs=signs, hashes=hashes))
    return hashes


def _signs(files: Sequence[Path]) -> tuple[str, bool]:
    """Return a hash of what would show a change, and whether the next one would be sure to."""
    states = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(Path.stat, files)]
    pieces = hashlib.sha256()
    sizes = (state[0] for state in states)
    for size, file in heapq.nlargest(_SAMPLED_FILES, zip(sizes, files, strict=True)):
        length = int(min(_LARGEST_PIECE, max(1, _SAMPLED_SHARE * size / _PIECES)))
        with file.open("rb", buffering=0) as stream:
            for number in range(_PIECES):
                stream.seek(max(0, size - length) * number // (_PIECES - 1))
                pieces.update(stream.read(length))
    # Two writes within one tick of the disk's clock get the same time. FAT's tick is two seconds.
    changed = max((state[2] for state in states), default=0)
    tick = 0.02 if changed % 10**9 else 2
    return digest(states, pieces.hexdigest()), abs(time.time() - changed / 1e9) > tick
