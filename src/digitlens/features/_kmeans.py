"""k-means clustering by Lloyd's algorithm, on the CPU or a GPU."""

import numpy as np
from scipy.sparse import coo_array

from digitlens.features._devices import Device

_ITERATION_COUNT = 10
_CPU_BLOCK_VALUES, _GPU_BLOCK_VALUES = 2_000_000, 100_000_000


def count_block_rows(row_length: int, device: Device) -> int:
    """Return how many rows of `row_length` values to process at once: a CPU's cache, or enough to occupy a GPU."""
    return max(1, (_GPU_BLOCK_VALUES if device.is_gpu else _CPU_BLOCK_VALUES) // row_length)


def find_centres(points: np.ndarray, count: int, rng: np.random.Generator, device: Device) -> np.ndarray:
    """Return `count` cluster centres of the float32 `points`, initialised with a sample of them."""
    centres, block_size = points[rng.choice(len(points), count, replace=False)], count_block_rows(count, device)
    # The nearest centre c maximises (point, 1) . (c, -|c|^2 / 2), so one product ranks them.
    extended = np.c_[points, np.ones(len(points), np.float32)]
    blocks = [device.upload(extended[start : start + block_size]) for start in range(0, len(points), block_size)]
    for _ in range(_ITERATION_COUNT):
        weights = device.upload(np.c_[centres, -np.square(centres).sum(axis=1) / 2])
        assignments = np.concatenate([device.download((block @ weights.T).argmax(1)) for block in blocks])
        sums = coo_array((extended[:, -1], (assignments, np.arange(len(points)))), (count, len(points))) @ extended
        is_occupied = sums[:, -1] > 0
        centres[is_occupied] = sums[is_occupied, :-1] / sums[is_occupied, -1:]
    return centres
