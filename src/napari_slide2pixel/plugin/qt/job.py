"""All that a working thread touches. It holds no Qt object, since those may be deleted under it."""

import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from napari_slide2pixel.errors import CancelledError
from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.progress import OUTER_STAGES, Progress


@dataclass
class _Stage:
    name: str
    done: int
    total: int
    began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._done_at_first = self.done

    def text(self, *, timed: bool) -> str:
        if not self.total:
            return f"{self.name}…"
        text, spent = f"{self.name}: {self.done} of {self.total}", time.monotonic() - self.began
        if not timed or self.done <= self._done_at_first or spent < 2:
            return text
        seconds = spent / (self.done - self._done_at_first) * (self.total - self.done)
        return text + (
            f", {seconds / 60:.0f} min left" if seconds > 90 else f", {seconds:.0f} s left"
        )


class Job:
    """One piece of long work: its progress, its pause and cancel switches, and its ending."""

    def __init__(self, slide: SlideState | None) -> None:
        self.slide = slide
        self.cancelled = self.paused = False
        self.ending: queue.SimpleQueue[tuple[object, Exception | None]] = queue.SimpleQueue()
        self._outer: _Stage | None = None
        self._inner: _Stage | None = _Stage("Starting", 0, 0)

    @property
    def is_unwanted(self) -> bool:
        gone = (self.slide and self.slide.is_closed) or not threading.main_thread().is_alive()
        return self.cancelled or gone

    @property
    def subject(self) -> str:
        """The slide's name, to put before a message while another slide is in front."""
        if self.slide and (self.slide.is_closed or not self.slide.in_front):
            return f"{self.slide.slide.name}: "
        return ""

    @property
    def percent(self) -> int:
        stage = self._outer or self._inner
        return 100 * stage.done // max(stage.total, 1) if stage else 0

    def text(self) -> str:
        if self.is_unwanted:
            return "Stopping…"
        stages = filter(None, (self._outer, self._inner))
        lines = [stage.text(timed=not (n or self.paused)) for n, stage in enumerate(stages)]
        text = "\n".join(lines)
        return f"Paused. {text}" if self.paused else text

    def progress(self, name: str, done: int, total: int) -> None:
        """Note the work's progress. This is also where it pauses, and where it is stopped."""
        while self.paused and not self.is_unwanted:
            time.sleep(0.1)
            for waiting in filter(None, (self._outer, self._inner)):
                waiting.began += 0.1
        if self.is_unwanted:
            raise CancelledError
        stage = self._outer if name in OUTER_STAGES else self._inner
        if not stage or stage.name != name or done < stage.done:
            stage = _Stage(name, done, total)
        stage.done, stage.total = done, total
        if name in OUTER_STAGES:
            self._outer = stage if done < total else None
        else:
            self._inner = stage

    def run(self, work: Callable[[Progress], object]) -> None:
        try:
            self.ending.put((work(self.progress), None))
        except Exception as error:  # torch's RuntimeError too, or the widget would wait for ever
            self.ending.put((None, error))
