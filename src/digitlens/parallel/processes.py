"""Running calls in local worker processes, which are replaced when one crashes."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from digitlens.parallel.executors import FutureJob, WorkerCrashError

# ProcessPoolExecutor raises ValueError for more, because Windows limits the handles that one call can wait on.
_MAX_WINDOWS_WORKERS = 61


class _RestartingPool:
    """A ProcessPoolExecutor that is created on first use, and again whenever it is broken."""

    def __init__(self, worker_count: int, initialiser: Callable[[], None] | None) -> None:
        self._worker_count, self._initialiser = worker_count, initialiser
        self._pool: ProcessPoolExecutor | None = None
        self.lock = threading.Lock()  # for callers that need the pool to themselves

    def submit[Result](self, call: Callable[[], Result]) -> Future[Result]:
        if self._pool is None:
            # Spawned, because the threads of native libraries do not survive a fork.
            context = multiprocessing.get_context("spawn")
            self._pool = ProcessPoolExecutor(self._worker_count, context, initialise_worker, (self._initialiser,))
        try:
            with _block_interrupts():
                return self._pool.submit(call)
        except BrokenProcessPool:
            self.close()
            return self.submit(call)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.kill_workers()
        self._pool = None


class ProcessJob[Result](FutureJob[Result]):
    """A call in a worker process."""

    def __init__(self, call: Callable[[], Result], pool: _RestartingPool, retry_pool: _RestartingPool) -> None:
        super().__init__(pool.submit(call))
        self._call, self._retry_pool = call, retry_pool

    def get_result(self) -> Result:
        if not isinstance(self._future.exception(), BrokenProcessPool):
            return self._future.result()
        # A crash fails every call in flight. Only a call that crashes again in isolation is the cause.
        with self._retry_pool.lock:
            self._future = self._retry_pool.submit(self._call)
            try:
                return self._future.result()
            except BrokenProcessPool as error:
                self._retry_pool.close()
                raise WorkerCrashError from error

    async def await_result(self) -> Result:
        """Do as `get_result` without blocking the event loop. Cancellation drops a call that has not started."""
        import asyncio

        try:
            return await asyncio.wrap_future(self._future)
        except BrokenProcessPool:
            return await asyncio.to_thread(self.get_result)


class ProcessExecutor:
    """Runs picklable calls in up to `worker_count` processes, each of which first calls `initialiser`.

    Submit from one thread at a time. Workers ignore SIGINT, and exit when this process does.
    """

    def __init__(self, worker_count: int, initialiser: Callable[[], None] | None = None) -> None:
        self.worker_count = min(worker_count, _MAX_WINDOWS_WORKERS) if sys.platform == "win32" else worker_count
        self._pool = _RestartingPool(self.worker_count, initialiser)
        self._retry_pool = _RestartingPool(1, initialiser)

    def submit[Result](self, function: Callable[..., Result], /, *arguments: Any) -> ProcessJob[Result]:
        return ProcessJob(partial(function, *arguments), self._pool, self._retry_pool)

    def close(self) -> None:
        """Kill the workers, so that neither a slow call nor a hung one delays the caller."""
        self._pool.close()
        self._retry_pool.close()


def initialise_worker(initialiser: Callable[[], None] | None = None) -> None:
    """Make this child process ignore SIGINT and exit with its parent, then call `initialiser`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if initialiser:
        initialiser()


def _exit_with_parent() -> None:
    """Exit when the parent does. After a SIGKILL of the parent, its workers would otherwise block indefinitely."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Block SIGINT. A worker spawned meanwhile inherits the mask, so it prints no traceback during start-up."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
