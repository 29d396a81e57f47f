from typing import Annotated

import typer

from napari_slide2pixel.cli.options import Cache
from napari_slide2pixel.cli.terminal import print_table, say


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove all that no running job needs.")
    ] = False,
    limit: Annotated[
        float | None, typer.Option(metavar="GB", help="The most that it may hold from now on.")
    ] = None,
    cache: Cache = None,
) -> None:
    """Show what the cache holds, clear it, or set its limit. All of it can be computed again."""
    from napari_slide2pixel.files.cache import KINDS, entries, limit_gigabytes, make_room, set_limit
    from napari_slide2pixel.files.storage import cache_folder
    from napari_slide2pixel.results.amounts import size_text

    if limit is not None:
        set_limit(limit)
    wanted = 0 if clear else limit
    if wanted is not None and make_room(wanted) > wanted * 1e9:
        say("What a running job has used is kept.")
    sizes = {name: sum(each.size for each in entries(kind)) for kind, name in KINDS.items()}
    print_table(["what", "size"], [(name, size_text(size)) for name, size in sizes.items()])
    total = size_text(sum(sizes.values()))
    say(f"{cache_folder()} holds {total} of at most {limit_gigabytes():g} GB.")
