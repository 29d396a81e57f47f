"""Printing, and progress bars. Users' text is never read as markup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import rich.progress
from rich.console import Console
from rich.table import Table

from napari_slide2pixel.progress import OUTER_STAGES, Progress

if TYPE_CHECKING:
    import pandas as pd

SOME_SLIDES_FAILED = 3
"""The exit status of a run that finished, but not for every slide."""

_out = Console(markup=False, highlight=False, emoji=False)
_err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str) -> None:
    _out.print(text, soft_wrap=True)


def tell(text: str) -> None:
    """Print beside the progress, apart from the results."""
    _err.print(text, soft_wrap=True)


def warn(text: str) -> None:
    _err.print(text, soft_wrap=True, style="red")


def end_with_faults(heading: str, faults: Mapping[str, str]) -> None:
    for slide, fault in faults.items():
        warn(f"{heading}: {slide}: {fault}")
    if faults:
        raise SystemExit(SOME_SLIDES_FAILED)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    _out.print(table)


def print_ranking(ranking: "pd.DataFrame", most_rows: int = 20) -> None:
    scored = ranking.dropna(subset="score")
    if len(scored):
        columns = ["rank", "slide", "score", "tiles", "scored_share", "status"]
        print_table(
            ["rank", "slide", "score", "tiles", "tissue examined"],
            [
                (
                    rank,
                    name,
                    f"{score:.3f}",
                    tiles,
                    f"{share:.0%}" + " (partial)" * (s == "partial"),
                )
                for rank, name, score, tiles, share, s in scored[columns].to_numpy()[:most_rows]
            ],
        )
    if len(scored) > most_rows:
        say(f"and {len(scored) - most_rows} more")
    if unfamiliar := scored.loc[scored["unfamiliar"].eq(True), "slide"].tolist():
        names = ", ".join(unfamiliar[:most_rows]) + ", ..." * (len(unfamiliar) > most_rows)
        warn(f"UNLIKE THE TRAINING SLIDES, so that the score may mean nothing: {names}")
    for name, message in ranking.loc[ranking["score"].isna(), ["slide", "message"]].to_numpy():
        warn(f"NOT SCORED: {name}: {message}")


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show a bar for the slides or folds, and one for the step within. A log gets plain lines."""
    columns = (
        rich.progress.TextColumn("{task.description}"),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(),
    )
    bars = rich.progress.Progress(
        *columns, console=_err, transient=True, disable=not _err.is_terminal
    )
    tasks = {outer: bars.add_task("", visible=False) for outer in (True, False)}

    def report(stage: str, done: int, total: int) -> None:
        outer = stage in OUTER_STAGES
        at_a_tenth = done * 10 // max(total, 1) > (done - 1) * 10 // max(total, 1)
        if outer and done and at_a_tenth and not _err.is_terminal:
            _err.print(f"{stage}: {done} of {total}")
        change = bars.update if done else bars.reset
        change(tasks[outer], description=stage, completed=done, total=total, visible=True)

    try:
        with bars:
            yield report
    except KeyboardInterrupt:
        tell("Paused. The same command goes on from what was finished.")
        raise
