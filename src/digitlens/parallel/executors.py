"""The interface that all executors implement."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Protocol

from digitlens.errors import DigitlensError


class WorkerCrashError(DigitlensError):
    """A call terminated its worker, and did so again when it was retried."""

    def __init__(self, cause: str = "the worker process crashed; check that it has enough memory") -> None:
        super().__init__(cause)


class Job[Result](Protocol):
    """A submitted call."""

    def is_done(self) -> bool:
        """Return whether the call has returned, raised or lost its worker."""

    def get_result(self) -> Result:
        """Wait for the call, and return its result or raise its exception. Raise WorkerCrashError after a crash."""


class Executor(Protocol):
    """Runs up to `worker_count` calls concurrently."""

    worker_count: int

    def submit[Result](self, function: Callable[..., Result], /, *arguments: Any) -> Job[Result]:
        """Schedule `function(*arguments)`."""

    def close(self) -> None:
        """Cancel the pending calls, without waiting for the running ones."""


class FutureJob[Result]:
    """A job that is backed by a `concurrent.futures.Future`."""

    def __init__(self, future: Future[Result]) -> None:
        self._future = future

    def is_done(self) -> bool:
        return self._future.done()

    def wait_until_done(self, timeout: float) -> bool:
        """Wait for up to `timeout` seconds, and return `is_done()`."""
        wait([self._future], timeout)
        return self.is_done()

    def get_result(self) -> Result:
        return self._future.result()
