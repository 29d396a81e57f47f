"""Printing, and progress bars. Users' text is never read as markup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import rich.progress
from rich.console import Console
from rich.table import Table

from napari_slide2pixel.progress import OUTER_STAGES, Progress
from napari_slide2pixel.results.amounts import (
    APPROXIMATE_NOTE,
    area_text,
    examined_text,
    share_text,
)

if TYPE_CHECKING:
    import pandas as pd

SOME_SLIDES_FAILED = 3
"""The exit status of a run that finished, but not for every slide."""

_out = Console(markup=False, highlight=False, emoji=False)
_err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def printable(text: object) -> str:
    """Return text in which the bytes of a file name that is not UTF-8 are spelled out."""
    return str(text).encode(errors="backslashreplace").decode()


def say(text: str) -> None:
    _out.print(printable(text), soft_wrap=True)


def tell(text: str) -> None:
    """Print beside the progress, apart from the results."""
    _err.print(printable(text), soft_wrap=True)


def warn(text: str) -> None:
    _err.print(printable(text), soft_wrap=True, style="red")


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
        table.add_row(*map(printable, row))
    _out.print(table)


def _ranking_row(row: "pd.Series") -> dict[str, object]:
    from napari_slide2pixel.results.calls import call_label

    cells = {name: row[name] for name in ("rank", "slide")}
    cells["call"] = call_label(row["lesion"], row["call"])
    cells["score"] = f"{'≈' if row['approximate'] else ''}{row['score']:.3f}"
    if row.notna()["foci"]:
        cells["mm²"], cells["share"] = area_text(row["lesion_mm2"]), share_text(row["lesion_share"])
        cells["foci"] = row["foci"]
    else:
        cells["tiles"] = row["tiles"]
    examined = examined_text(row["scored_share"])
    cells["examined"] = f"{examined} (partial)" if row["status"] == "partial" else examined
    return cells


def print_ranking(ranking: "pd.DataFrame", most_rows: int = 20) -> None:
    scored = ranking.dropna(subset="score")
    if len(scored):
        listed = [_ranking_row(row) for _, row in scored.head(most_rows).iterrows()]
        print_table(list(listed[0]), [list(row.values()) for row in listed])
    if len(scored) > most_rows:
        say(f"and {len(scored) - most_rows} more")
    if scored.head(most_rows)["approximate"].any():
        say(APPROXIMATE_NOTE)
    if unfamiliar := scored.loc[scored["unfamiliar"].eq(True), "slide"].tolist():
        names = ", ".join(unfamiliar[:most_rows]) + ", ..." * (len(unfamiliar) > most_rows)
        warn(f"UNLIKE THE TRAINING SLIDES, so that the score may mean nothing: {names}")
    groups = {
        "CHECK": ranking["call"].eq("check"),
        "UNFAMILIAR FOCUS": ranking["unfamiliar_foci"].fillna(0).gt(0),
        "NOT COUNTED": ~ranking["counted"],
        "NOT REFRESHED": ranking["refreshed"].eq(False),
        "NOT SCORED": ranking["score"].isna(),
    }
    for heading, rows in groups.items():
        for name, message in ranking.loc[rows, ["slide", "message"]].to_numpy():
            warn(f"{heading}: {name}: {message}")


@contextmanager
def progress_bars(*, resumes: bool = True) -> Iterator[Progress]:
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
        if resumes:
            tell("Paused. The same command goes on from what was finished.")
        else:
            tell("Stopped. The same command starts again from the beginning.")
        raise
