"""How long work reports its progress, and learns that it should stop."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (stage, steps done, steps in all). It cancels by raising `CancelledError`."""


Notify = Callable[[str], None]
"""Is given a sentence that the user should read while the work goes on."""

OUTER_STAGES = "Slides", "First look", "Controls", "Folds", "Epochs"
"""Other stages come and go within these."""
SLIDES_STAGE, FIRST_LOOK_STAGE, CONTROLS_STAGE, FOLDS_STAGE, EPOCHS_STAGE = OUTER_STAGES


def no_notice(message: str) -> None:
    """Ignore a notice. This is the default `notify` callback."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Report nothing and never cancel."""
