"""Long work off the GUI thread, with progress, time left, Cancel and one clear message."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_slide2pixel.errors import CancelledError, Slide2PixelError
from napari_slide2pixel.plugin.qt.controls import Text, button, stack
from napari_slide2pixel.plugin.qt.job import Job
from napari_slide2pixel.plugin.qt.remedies import with_remedy
from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.progress import Progress

Value = TypeVar("Value")
# With no GPU any change redraws the whole window, at the cost of the work itself.
_TICK_SECONDS = 1.0


def _cancel_all(jobs: list[Job]) -> None:
    for job in jobs:
        job.cancelled = True


class JobBar(QWidget):
    """A progress bar that runs one job at a time, and shows how it ended.

    It starts a plain thread. superqt's workers would end in silence on a `RuntimeError`, which is
    most of torch's, change the process's warning filters while they run, and share a small pool
    that paused jobs would fill.
    """

    ticked = Signal()
    busy_changed = Signal()

    def __init__(self, *, can_pause: bool = False) -> None:
        super().__init__()
        self.bar, self.message, self._can_pause = QProgressBar(), Text(), can_pause
        self.pause_button = button("Pause", "Free the computer for a while.", self._toggle_pause)
        self.cancel_button = button("Cancel", "Stop. Finished tiles are kept.", self.cancel)
        stack(self, (self.bar, self.pause_button, self.cancel_button), self.message)
        self._running: list[Job] = []
        self._finish: Callable[[object, Exception | None], None] | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(20)
        self._timer.timeout.connect(self._poll)
        running = self._running
        self.destroyed.connect(lambda: _cancel_all(running))
        self._show_bar(False)

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def clear_message(self) -> None:
        """Take down what was said of the slide before. A running job speaks again at once."""
        self.message.say("")
        self._next_tick = 0.0

    def start(
        self,
        work: Callable[[Progress], Value],
        on_done: Callable[[Value], None],
        *,
        slide: SlideState | None = None,
        on_failure: Callable[[], None] = lambda: None,
    ) -> None:
        """Run `work` in a thread, in place of any earlier work. Closing `slide` cancels it."""
        self.cancel()
        job = Job(slide)

        def finish(value: Value, error: Exception | None) -> None:
            if error is None and not job.is_unwanted:
                try:
                    return on_done(value)
                except Slide2PixelError as late:
                    error = late
            on_failure()
            self.fail(CancelledError() if job.is_unwanted or not error else error)
            self.message.setText(job.subject + self.message.text())
            return None

        self._running[:], self._finish = [job], finish  # type: ignore[assignment]
        threading.Thread(target=job.run, args=(work,), name="slide2pixel").start()
        self._show_bar(True)

    def cancel(self) -> None:
        _cancel_all(self._running)

    def discard(self) -> None:
        """Cancel, and say nothing of it."""
        self.cancel()
        self._running.clear()
        self._show_bar(False)

    def fail(self, error: Exception) -> None:
        """Show why some work has failed, and how to mend that in the window."""
        if isinstance(error, CancelledError):
            self.message.say("Cancelled.")
        elif isinstance(error, Slide2PixelError):
            self.message.say(with_remedy(str(error), error.setting), alarm=True)
        else:
            logging.getLogger(__name__).error("Unexpected failure", exc_info=error)
            self.message.say(f"This failed unexpectedly: {error!r}", alarm=True)

    def _poll(self) -> None:
        (job,) = self._running
        if job.ending.empty():
            if time.monotonic() > self._next_tick:
                self._tick(job)
            return
        finish, self._finish = self._finish, None
        self._running.clear()
        self._show_bar(False)
        if finish:
            finish(*job.ending.get())

    def _tick(self, job: Job) -> None:
        self._next_tick = time.monotonic() + _TICK_SECONDS
        self.bar.setValue(job.percent)
        self.message.say(job.subject + job.text())
        self.ticked.emit()

    def _toggle_pause(self) -> None:
        for job in self._running:
            job.paused = not job.paused
            self.pause_button.setText("Resume" if job.paused else "Pause")
            self._tick(job)

    def _show_bar(self, busy: bool) -> None:
        self._next_tick = 0.0
        self.bar.setValue(0)
        self.bar.setVisible(busy)
        self.cancel_button.setVisible(busy)
        self.pause_button.setVisible(busy and self._can_pause)
        self.pause_button.setText("Pause")
        self.message.say("")
        if busy:
            self._timer.start()
        else:
            self._timer.stop()
        self.busy_changed.emit()
