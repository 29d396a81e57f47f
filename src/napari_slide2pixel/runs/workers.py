"""One task for each slide: here, in turn, or on the workers of a dask scheduler."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.storage import cache_at, cache_folder
from napari_slide2pixel.progress import SLIDES_STAGE, Progress, no_progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Task = Callable[[Item, Progress], Outcome]

_CONNECT_SECONDS, _POLL_SECONDS = 10, 0.1


class Workers:
    """Runs a task for each slide, in turn in this process or on a dask scheduler's workers."""

    def __init__(self, progress: Progress, client: Any = None) -> None:
        self._progress, self._client = progress, client

    @classmethod
    @contextmanager
    def at(cls, scheduler: str | None, progress: Progress) -> Iterator["Workers"]:
        """Yield the workers of the scheduler at an address, or with None this process."""
        if scheduler is None:
            yield cls(progress)
            return
        from distributed import Client

        progress("Connecting to the scheduler", 0, 0)
        try:
            client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise RunError(
                f"No dask scheduler answers at {scheduler}. Give the address that it printed, "
                "such as tcp://HOST:8786."
            ) from error
        try:
            yield cls(progress, client)
        finally:
            client.close()

    @property
    def are_remote(self) -> bool:
        return self._client is not None

    @property
    def count(self) -> int:
        return max(1, len(self._client.nthreads())) if self._client else 1

    def map(
        self, task: Task[Item, Outcome], items: Sequence[Item], stage: str = SLIDES_STAGE
    ) -> Iterator[tuple[int, Outcome | Slide2PixelError]]:
        """Yield each item's index with its outcome or its own fault, as they finish."""
        self._progress(stage, 0, len(items))
        if self._client:
            finished = self._remotely(task, items)
        else:
            finished = enumerate(_attempt(task, item, self._progress) for item in items)
        for done, (index, outcome) in enumerate(finished, 1):
            if isinstance(outcome, RunError):
                raise outcome
            yield index, outcome
            self._progress(stage, done, len(items))

    def _remotely(
        self, task: Task[Item, Outcome], items: Sequence[Item]
    ) -> Iterator[tuple[int, Outcome | Slide2PixelError]]:
        import distributed

        cache = cache_folder()
        # Wrapped, or dask would take an item apart in search of its own keys.
        jobs = [partial(_on_worker, task, item, cache) for item in items]
        futures = [self._client.submit(job, pure=False) for job in jobs]
        index_of = {future.key: index for index, future in enumerate(futures)}
        finishing = distributed.as_completed(futures, loop=self._client.loop)
        del futures  # so that workers may drop each outcome once it is here
        while index_of:
            if not finishing.has_ready():
                self._progress("Waiting for the workers", 0, 0)
                time.sleep(_POLL_SECONDS)
                continue
            future = next(finishing)
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = Slide2PixelError("Every worker that took this slide died. Out of memory?")
            except (distributed.CancelledError, OSError) as error:
                raise RunError("The scheduler was lost. The same command resumes.") from error
            yield index_of.pop(future.key), outcome


def _attempt(
    task: Task[Item, Outcome], item: Item, progress: Progress
) -> Outcome | Slide2PixelError:
    try:
        return task(item, progress)
    except Slide2PixelError as error:
        return error.with_traceback(None)


def _on_worker(task: Task[Item, Outcome], item: Item, cache: Path) -> Outcome | Slide2PixelError:
    with cache_at(cache):
        return _attempt(task, item, no_progress)
