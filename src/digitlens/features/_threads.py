"""Block-parallel execution on threads. Compiled kernels and BLAS release the GIL, so threads scale."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba

from digitlens.parallel.blas import limit_blas_threads


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`. None means NUMBA_NUM_THREADS, which joblib's workers limit too."""
    core_count: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if n_jobs is None:
        return core_count
    return max(1, n_jobs if n_jobs > 0 else core_count + 1 + n_jobs)


def run_in_blocks(
    function: Callable[[slice], object], total: int, max_block_size: int, n_jobs: int | None = None
) -> None:
    """Call `function` on slices that cover `range(total)`, each of at most `max_block_size` items."""
    threads = resolve_thread_count(n_jobs)
    rounds = -(-total // (max_block_size * threads))
    block_size = max(-(-total // max(1, rounds * threads)), min(max_block_size, 16))
    blocks = [slice(start, min(start + block_size, total)) for start in range(0, total, block_size)]
    list(map_in_threads(function, blocks, threads))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """Yield the results of `function`, in the order of `items`."""
    if threads == 1 or len(items) == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        with limit_blas_threads():
            yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
