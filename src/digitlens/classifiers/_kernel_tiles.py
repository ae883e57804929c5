"""A Gaussian kernel matrix as the tiles of its lower triangle, in memory up to a budget and on disk beyond it."""

import errno
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from threading import Lock
from typing import IO, Self

import numpy as np

from digitlens.features._devices import CPU, Array, Device
from digitlens.features._memory import build_disk_full_error, check_disk_space
from digitlens.parallel.blas import limit_blas_threads

type TileIndex = tuple[int, int]


def compute_gaussian_kernel(left: Array, right: Array, dtype: type = np.float64, device: Device = CPU) -> Array:
    """Return exp(-|a - b|^2 / 2) on `device` for each pair of rows, which must be centred and in units of sigma."""
    left, right, xp = device.upload(left, dtype), device.upload(right, dtype), device.namespace
    exponents = left @ right.T
    exponents -= xp.einsum("ij,ij->i", left, left)[:, None] / 2
    exponents -= xp.einsum("ij,ij->i", right, right) / 2
    return xp.exp(xp.minimum(exponents, xp.zeros_like(exponents[:1]), out=exponents), out=exponents)


def split_range(count: int, max_length: int) -> list[slice]:
    """Return consecutive slices of at most `max_length` items that cover `range(count)`."""
    return [slice(start, end) for start, end in pairwise([*range(0, count, max_length), count])]


def count_triangle_bytes(spans: list[slice], dtype: type) -> int:
    diagonal = sum((span.stop - span.start) ** 2 for span in spans)
    return (spans[-1].stop ** 2 + diagonal) // 2 * np.dtype(dtype).itemsize


class TileStore:
    """Write-once storage for tiles: `budget` bytes on `device`, and the remainder in a file in `directory`.

    The file is anonymous, so it is removed however the process ends. Tiles may be read and written concurrently.
    """

    def __init__(
        self, spans: list[slice], dtype: type, budget: int, directory: str | None, thread_count: int, device: Device
    ) -> None:
        self.spans, self.dtype, self.device, self._free_bytes = spans, dtype, device, budget
        self._pool, self._max_pending, self._lock = ThreadPoolExecutor(thread_count), 8 * thread_count, Lock()
        self._directory = directory
        self._disk_bytes = max(0, count_triangle_bytes(spans, dtype) - budget)
        self._in_memory: dict[TileIndex, Array] = {}
        self._offsets: dict[TileIndex, int] = {}
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        check_disk_space(self._disk_bytes, self._directory)
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._in_memory.clear()
        if self._file:
            self._file.close()

    def map_parallel[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` in order, with a bounded number of pending futures: tiles may number millions."""
        pending: deque[Future[Result]] = deque()
        with limit_blas_threads():
            for item in items:
                pending.append(self._pool.submit(function, item))
                if len(pending) > self._max_pending:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def iterate_indices(self) -> Iterator[TileIndex]:
        return ((row, column) for row in range(len(self.spans)) for column in range(row + 1))

    def __setitem__(self, index: TileIndex, tile: Array) -> None:
        with self._lock:
            self._write_tile(index, tile)

    def _write_tile(self, index: TileIndex, tile: Array) -> None:
        if tile.nbytes <= self._free_bytes:
            self._in_memory[index], self._free_bytes = tile, self._free_bytes - tile.nbytes
            return
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115 (closed by __exit__)
            self._offsets[index] = self._file.seek(0, 2)
            self._file.write(np.ascontiguousarray(self.device.download(tile)).data)
            self._file.flush()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise build_disk_full_error(self._disk_bytes, self._directory) from error
            raise

    def __getitem__(self, index: TileIndex) -> Array:
        if index in self._in_memory:
            return self._in_memory[index]
        assert self._file
        height, width = (self.spans[i].stop - self.spans[i].start for i in index)
        with self._lock:
            self._file.seek(self._offsets[index])
            return self.device.upload(np.fromfile(self._file, self.dtype, height * width).reshape(height, width))
