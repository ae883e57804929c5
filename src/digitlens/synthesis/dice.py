"""The random number generator that every synthesis step samples from."""

import math
import random
from collections.abc import Mapping
from functools import cache

import cv2
import numpy as np

__all__ = ["Dice"]

_NOISE_FIELD_SIZE = 1024


@cache
def _get_noise_field() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_NOISE_FIELD_SIZE, _NOISE_FIELD_SIZE), np.float32)


class Dice(random.Random):
    """`random.Random`, which is much faster than NumPy for scalars, with more distributions and noise fields."""

    def bernoulli(self, probability: float) -> bool:
        """Return True with the given `probability`."""
        return self.random() < probability

    def uniform_symmetric(self, limit: float) -> float:
        """Sample uniformly from `-limit` to `limit`."""
        return self.uniform(-limit, limit)

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def weighted_choice[T](self, weights: Mapping[T, float]) -> T:
        """Sample a key of `weights` with a probability proportional to its value."""
        return self.choices(list(weights), list(weights.values()))[0]

    def sample_white_noise(self, height: int, width: int) -> np.ndarray:
        """Sample standard normal white noise. For speed it is a view of a cached field, and must not be modified."""
        if max(height, width) > _NOISE_FIELD_SIZE:
            return np.random.default_rng(self.getrandbits(32)).standard_normal((height, width), np.float32)
        top, left = self.randint(0, _NOISE_FIELD_SIZE - height), self.randint(0, _NOISE_FIELD_SIZE - width)
        return _get_noise_field()[top : top + height, left : left + width]

    def sample_smooth_noise(self, shape: tuple[int, ...], size: float) -> np.ndarray:
        """Sample smooth noise with a standard deviation near 1 and a correlation length of `size` pixels."""
        height, width = shape
        coarse = self.sample_white_noise(int(height / size) + 2, int(width / size) + 2)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
