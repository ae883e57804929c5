"""Decouples a fast trainer from slower sample generators.

Worker processes write rows into ring buffers in shared memory, one buffer for each input shape. The trainer draws
random rows from them, so it never waits: where generation is the slower side, each sample is seen several times.
"""

import ctypes
import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

import numpy as np

from digitlens.errors import DigitlensError

_CAPACITY_IN_BATCHES = 120
_MIN_BATCHES_TO_START = 20
_PREFETCH_THREADS, _PREFETCH_DEPTH = 2, 4


class _RingBuffer:
    """Rows shaped like those of `template`, a named tuple of arrays. Floats are stored in half precision."""

    def __init__(self, template: Any, batch_pixels: int) -> None:
        self.input_shape: tuple[int, ...] = template[0].shape[1:]
        self.batch_size = max(1, batch_pixels // int(np.prod(self.input_shape)))
        self.capacity = self.batch_size * _CAPACITY_IN_BATCHES
        self.row_count = multiprocessing.Value("q", 0)
        self._batch_type = type(template)
        self._layouts = [(np.dtype("f2") if a.dtype.kind == "f" else a.dtype, a.shape[1:]) for a in template]
        self._memory = [
            multiprocessing.RawArray(ctypes.c_byte, self.capacity * dtype.itemsize * int(np.prod(shape)))
            for dtype, shape in self._layouts
        ]

    def _get_arrays(self) -> list[np.ndarray]:
        layouts = zip(self._memory, self._layouts, strict=True)
        return [np.frombuffer(memory, dtype).reshape(-1, *shape) for memory, (dtype, shape) in layouts]

    def append_rows(self, batch: Any) -> None:
        parts = [part.astype(dtype) for part, (dtype, _) in zip(batch, self._layouts, strict=True)]
        with self.row_count.get_lock():
            rows = (self.row_count.value + np.arange(len(parts[0]))) % self.capacity
            for array, part in zip(self._get_arrays(), parts, strict=True):
                array[rows] = part
            self.row_count.value += len(rows)

    def sample_batch(self, rng: np.random.Generator) -> Any:
        with self.row_count.get_lock():
            rows = rng.integers(min(self.row_count.value, self.capacity), size=self.batch_size)
            return self._batch_type(*(array.take(rows, 0) for array in self._get_arrays()))


def _fill_buffers(generate: Callable[[int], Iterator[Any]], worker_index: int, buffers: Sequence[_RingBuffer]) -> None:
    buffers_by_shape = {buffer.input_shape: buffer for buffer in buffers}
    for batch in generate(worker_index):
        if buffer := buffers_by_shape.get(batch[0].shape[1:]):
            buffer.append_rows(batch)


class SamplePool:
    """Batches of about `batch_pixels` input pixels, from `worker_count` processes that run `generate(worker_index)`.

    `templates` holds one batch of each shape to keep. The constructor returns once there are enough rows to start.
    """

    def __init__(
        self, generate: Callable[[int], Iterator[Any]], templates: Sequence[Any], batch_pixels: int, worker_count: int
    ) -> None:
        self._buffers = [_RingBuffer(template, batch_pixels) for template in templates]
        self._workers = [
            multiprocessing.Process(target=_fill_buffers, args=(generate, index, self._buffers), daemon=True)
            for index in range(worker_count)
        ]
        for worker in self._workers:
            worker.start()
        while self._count_batches().sum() < _MIN_BATCHES_TO_START:
            self._check_workers()
            time.sleep(0.1)

    @property
    def sample_count(self) -> int:
        return sum(buffer.row_count.value for buffer in self._buffers)

    def _count_batches(self) -> np.ndarray:
        return np.array([buffer.row_count.value / buffer.batch_size for buffer in self._buffers])

    def _check_workers(self) -> None:
        if exit_codes := [worker.exitcode for worker in self._workers if worker.exitcode is not None]:
            raise DigitlensError(f"a sample generator stopped with exit code {exit_codes[0]}; resume the run")

    def _sample_batch(self, seed: tuple[int, int], prepare: Callable[[Any], Any]) -> Any:
        rng, weights = np.random.default_rng(seed), self._count_batches()
        return prepare(self._buffers[rng.choice(len(weights), p=weights / weights.sum())].sample_batch(rng))

    def sample_batches(self, seed: int, prepare: Callable[[Any], Any]) -> Iterator[Any]:
        """Yield batches without end. `prepare` is applied to each on a background thread."""
        with ThreadPoolExecutor(_PREFETCH_THREADS) as executor:
            futures: deque[Any] = deque()
            for index in count():
                futures.append(executor.submit(self._sample_batch, (seed, index), prepare))
                if len(futures) > _PREFETCH_DEPTH:
                    self._check_workers()
                    yield futures.popleft().result()

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
            worker.join()
