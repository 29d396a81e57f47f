"""Long work off the GUI thread, with progress, time left, Cancel and one clear message."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QGridLayout, QProgressBar, QPushButton, QWidget

from napari_slide2pixel.errors import CancelledError, Slide2PixelError
from napari_slide2pixel.plugin.controls import Text
from napari_slide2pixel.plugin.slide_view import SlideView
from napari_slide2pixel.progress import Progress

Outcome = TypeVar("Outcome")
# With no graphics card any change redraws the whole window, at the cost of the work itself.
_TICK_SECONDS = 1.0


class _Job:
    """All that the thread touches. It holds no Qt object, since those may be deleted under it."""

    def __init__(self, view: SlideView | None) -> None:
        self.view = view
        self.cancelled = False
        self.step = ("Starting", 0, 0)
        self.stage_began = (time.monotonic(), 0)
        self.ending: queue.SimpleQueue[tuple[object, Exception | None]] = queue.SimpleQueue()

    @property
    def is_unwanted(self) -> bool:
        gone = (self.view and self.view.is_closed) or not threading.main_thread().is_alive()
        return self.cancelled or gone

    def progress(self, stage: str, done: int, total: int) -> None:
        if self.is_unwanted:
            raise CancelledError
        if stage != self.step[0]:
            self.stage_began = (time.monotonic(), done)
        self.step = (stage, done, total)

    def run(self, work: Callable[[Progress], object]) -> None:
        try:
            self.ending.put((work(self.progress), None))
        except Exception as error:  # torch's RuntimeError too, or the widget would wait for ever
            self.ending.put((None, error))

    def time_left(self) -> str:
        (_, done, total), (began, done_then) = self.step, self.stage_began
        if done <= done_then or (spent := time.monotonic() - began) < 2:
            return ""
        seconds = spent / (done - done_then) * (total - done)
        return f", {seconds / 60:.0f} min left" if seconds > 90 else f", {seconds:.0f} s left"


def _cancel_all(jobs: list[_Job]) -> None:
    for job in jobs:
        job.cancelled = True


class JobBar(QWidget):
    ticked = Signal()
    busy_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.bar, self.cancel_button, self.message = QProgressBar(), QPushButton("Cancel"), Text()
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.bar, 0, 0)
        layout.addWidget(self.cancel_button, 0, 1)
        layout.addWidget(self.message, 1, 0, 1, 2)
        self.cancel_button.clicked.connect(self.cancel)
        self._running: list[_Job] = []
        self._finish: Callable[[object, Exception | None], None] | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(50)
        self._timer.timeout.connect(self._poll)
        running = self._running
        self.destroyed.connect(lambda: _cancel_all(running))
        self._show_bar(False)

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def start(
        self,
        work: Callable[[Progress], Outcome],
        on_done: Callable[[Outcome], None],
        *,
        view: SlideView | None = None,
        on_failure: Callable[[], None] = lambda: None,
    ) -> None:
        """Run `work` in a thread, in place of any earlier work. Closing `view` cancels it."""
        self.cancel()
        job = _Job(view)

        def finish(outcome: Outcome, error: Exception | None) -> None:
            if error is None and not job.is_unwanted:
                try:
                    return on_done(outcome)
                except Slide2PixelError as late:
                    error = late
            on_failure()
            return self.fail(CancelledError() if job.is_unwanted or not error else error)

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
        if isinstance(error, CancelledError):
            self.message.say("Cancelled.")
        elif isinstance(error, Slide2PixelError):
            self.message.say(str(error), alarm=True)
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

    def _tick(self, job: _Job) -> None:
        self._next_tick = time.monotonic() + _TICK_SECONDS
        stage, done, total = job.step
        self.bar.setValue(100 * done // max(total, 1))
        count = f": {done} of {total}{job.time_left()}" if total else "…"
        self.message.say("Stopping…" if job.is_unwanted else stage + count)
        self.ticked.emit()

    def _show_bar(self, busy: bool) -> None:
        self._next_tick = 0.0
        self.bar.setValue(0)
        self.bar.setVisible(busy)
        self.cancel_button.setVisible(busy)
        self.message.say("")
        (self._timer.start if busy else self._timer.stop)()
        self.busy_changed.emit()
