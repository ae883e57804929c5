"""An uncertain number, and the prior that the other numbers of its column give it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Self

import numpy as np

_MAX_NATIVE_VALUE = 10**12  # Larger values are Python integers, so that scaling them cannot overflow.
_MAX_PRIOR_VALUE = 10**18
_MAX_PRIOR_SAMPLES = 64
_MIN_PRIOR_SAMPLES = 5
_MIN_BANDWIDTH = 0.01  # in the logarithm of the value
_WIDE_KERNEL_WEIGHT, _WIDE_KERNEL_BANDWIDTH = 0.02, 1.5  # A true outlier may differ by an order of magnitude.


def build_value_array(values: Iterable[int]) -> np.ndarray:
    """Return `values` as int64, or as Python integers if one is too large to scale safely."""
    values = list(values)
    return np.array(values, np.int64 if max(map(abs, values), default=0) < _MAX_NATIVE_VALUE else object)


class ColumnPrior:
    """A heavy-tailed kernel density estimate from `samples`, the readings of comparable cells."""

    def __init__(self, samples: Sequence[int]) -> None:
        positions = np.sort(np.arcsinh(np.array(samples, float)))
        lower, upper = positions[len(positions) // 4], positions[3 * len(positions) // 4]
        unit_step = 1 / np.cosh(positions[len(positions) // 2])
        self._bandwidth = max(0.6 * (upper - lower), 2 * unit_step, _MIN_BANDWIDTH)
        self._positions = positions[:: -(-len(positions) // _MAX_PRIOR_SAMPLES)]
        self.typical_density = float(np.median(self.compute_density(np.sinh(self._positions))))

    @classmethod
    def from_samples(cls, samples: Sequence[int]) -> Self | None:
        """Return the prior, or None if there are too few `samples` to estimate one."""
        return cls(samples) if len(samples) >= _MIN_PRIOR_SAMPLES else None

    def compute_density(self, values: np.ndarray, excluded: int | None = None) -> np.ndarray:
        """Return the probability of each of `values`, without the one sample that is nearest to `excluded`."""
        positions, values = (
            self._positions,
            (values.clip(-_MAX_PRIOR_VALUE, _MAX_PRIOR_VALUE) if values.dtype == object else values).astype(float),
        )
        if excluded is not None and abs(excluded) < _MAX_PRIOR_VALUE:
            nearest = int(np.abs(positions - math.asinh(excluded)).argmin())
            positions = np.concatenate([positions[:nearest], positions[nearest + 1 :]])
        distances = np.square(np.arcsinh(values)[:, None] - positions)
        density = np.zeros(len(values))
        for bandwidth, weight in (
            (self._bandwidth, 1 - _WIDE_KERNEL_WEIGHT),
            (_WIDE_KERNEL_BANDWIDTH, _WIDE_KERNEL_WEIGHT),
        ):
            # Student's t with 3 degrees of freedom, whose density is 0.368 / (1 + x² / 3)².
            roots = 1 / (distances + 3 * bandwidth**2)
            density += np.vecdot(roots, roots) * (weight * 0.368 * 9 * bandwidth**3 / len(positions))
        return density / np.hypot(values, 1)


@dataclass(frozen=True)
class Variable:
    """A number in units of 10 ** -`decimals`. `reading` is its value as read, or None if it could not be read.

    The distinct `values` have the recogniser's `probabilities`, and include `reading`. The remaining probability is
    that of an outright misreading, and is spread evenly over `outlier_count` values, so large numbers need no table
    of every value.
    """

    reading: int | None
    values: np.ndarray
    probabilities: np.ndarray
    decimals: int = 0
    outlier_count: float = 1000
    prior: ColumnPrior | None = None
    prior_sample: int | None = None  # its own contribution to `prior`, which must not count as evidence

    @classmethod
    def from_exact_value(cls, value: int, decimals: int = 0) -> Self:
        return cls(value, build_value_array([value]), np.ones(1), decimals)

    @cached_property
    def densities(self) -> np.ndarray:
        """The prior probability of each of `values`."""
        return self.compute_prior(self.values)

    @property
    def is_exact(self) -> bool:
        return len(self.values) == 1 and self.probabilities[0] >= 1

    @cached_property
    def outlier_likelihood(self) -> float:
        """The likelihood that an outright misreading gives to each value."""
        return max(1 - float(self.probabilities.sum()), 0) / self.outlier_count

    @property
    def typical_density(self) -> float:
        """The prior probability of a typical value."""
        return self.prior.typical_density if self.prior else 1 / self.outlier_count

    def compute_prior(self, values: np.ndarray) -> np.ndarray:
        if self.prior:
            return self.prior.compute_density(values, self.prior_sample)
        return np.full(len(values), 1 / self.outlier_count)

    def get_likelihood(self, value: int) -> float:
        return float(self.probabilities[self.values == value].sum()) + self.outlier_likelihood

    def to_decimal(self, value: int) -> Decimal:
        return Decimal(f"{value}e{-self.decimals}")
