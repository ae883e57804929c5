"""Running calls on threads of this process."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from digitlens.parallel.executors import FutureJob


def count_usable_cores() -> int:
    """Return the number of logical CPUs that this process may use."""
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1  # Training also runs on Python 3.12.


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on up to `thread_count` threads."""
    if thread_count < 2 or len(items) < 3:
        return [function(item) for item in items]
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))


class ThreadExecutor:
    """Starts immediately and shares memory, but a crash in native code terminates the whole process."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self._pool = ThreadPoolExecutor(worker_count)

    def submit[Result](self, function: Callable[..., Result], /, *arguments: Any) -> FutureJob[Result]:
        return FutureJob(self._pool.submit(function, *arguments))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
