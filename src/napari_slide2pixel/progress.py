"""How long work reports its progress, and learns that it should stop."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (stage, steps done, steps in all). It cancels by raising `CancelledError`."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Report nothing and never cancel."""
