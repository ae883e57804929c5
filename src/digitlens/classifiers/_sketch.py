"""Sketches: short int16 rows whose distances are lower bounds on the true Euclidean distances.

A sketch holds a row's coordinates on the leading principal axes, and the norm of its residual. Rows whose norm
overflows 16 bits are projected onto a ball, which never increases a distance. Only rounding can increase one, and
`slack` bounds that error.
"""

from copy import copy
from typing import Self

import numpy as np

from digitlens.errors import InputError
from digitlens.features._jit import compile_kernel
from digitlens.features._threads import run_in_blocks
from digitlens.parallel.blas import limit_blas_threads

_MAX_NORM = 30_000  # keeps a dot product minus half a squared norm within int32
_FULL_WIDTH_NORM = 20_000  # also leaves room in int32 for half a squared radius
_SAMPLE_SIZE = 1536
_PROBE_COUNT = 48
_AXIS_COUNT = 63
_MAX_UNPRUNED_FRACTION = 0.25


class Sketcher:
    """Fits a sketch transform to `rows`, normalised to unit length first if `normalise` is true."""

    def __init__(self, rows: np.ndarray, normalise: bool) -> None:
        self.normalise, self.max_norm = normalise, _MAX_NORM
        rng = np.random.default_rng(0)
        sample_rows = rows[np.sort(rng.choice(len(rows), min(len(rows), _SAMPLE_SIZE), replace=False))]
        self.centre = np.zeros(rows.shape[1])
        self.centre = self._centre_rows(sample_rows)[0].mean(axis=0)
        sample, squared_norms = self._centre_rows(sample_rows)
        data_radius = 1.25 * np.sqrt(np.quantile(squared_norms, 0.99)) or 1.0
        self.scale = _MAX_NORM / data_radius
        self.axes = None
        if min(sample.shape) > 2 * _AXIS_COUNT:
            sample = (sample / data_radius).astype(np.float32)
            with limit_blas_threads():
                axes = _estimate_principal_axes(sample[2 * _PROBE_COUNT :], rng)
                # If the axes prune few rows, as with noise, the sketch keeps every coordinate instead.
                if _estimate_unpruned_fraction(sample, axes) < _MAX_UNPRUNED_FRACTION:
                    self.axes = axes

    @property
    def width(self) -> int:
        """The length of a sketch, which is even."""
        return _AXIS_COUNT + 1 if self.axes is not None else len(self.centre) + len(self.centre) % 2

    @property
    def slack(self) -> float:
        """Rounding moves each of two rows by at most 0.5 per axis; the float64 error is far below 1."""
        return self.width**0.5 + 2

    def derive_full_width(self, sample_rows: np.ndarray, queries: np.ndarray) -> Self:
        """Return a sketcher that keeps every coordinate, and whose ball contains `sample_rows` and `queries`.

        Its centre is the median of `sample_rows`, so a constant background becomes zeros.
        """
        derived = copy(self)
        derived.axes, derived.max_norm, derived.centre = None, _FULL_WIDTH_NORM, np.zeros_like(self.centre)
        derived.centre = np.median(derived._centre_rows(sample_rows)[0], axis=0)
        radius = np.sqrt(max(derived._centre_rows(part)[1].max() for part in (sample_rows, queries)))
        derived.scale = derived.max_norm / (1.25 * radius or 1.0)
        return derived

    def _centre_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred, squared_norms = _subtract_centre(rows, self.centre, self.normalise)
        if not squared_norms.max() < 1e300:
            raise InputError("the values are too large to square: scale them to below 1e140")
        return centred, squared_norms

    def __call__(self, rows: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        sketches = np.zeros((len(rows), self.width), np.int16)

        def sketch_block(block: slice) -> None:
            centred, squared_norms = self._centre_rows(rows[block])
            if self.axes is not None:
                centred = centred @ self.axes
            _quantise_rows(centred, squared_norms, self.scale, self.max_norm, self.axes is not None, sketches[block])

        run_in_blocks(sketch_block, len(rows), max(16, 200_000 // rows.shape[1]), n_jobs)
        return sketches


def _estimate_principal_axes(sample: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the principal axes by subspace iteration. They may be approximate, but must be orthonormal in float64."""
    axes = rng.standard_normal((sample.shape[1], _AXIS_COUNT + 17), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    projected = sample @ axes
    leading = np.linalg.eigh(projected.T @ projected)[1][:, ::-1][:, :_AXIS_COUNT]
    return np.linalg.qr((axes @ leading).astype(np.float64))[0]


def _estimate_unpruned_fraction(sample: np.ndarray, axes: np.ndarray) -> float:
    """Return the fraction of rows whose lower bound is below the nearest-neighbour distance of a probe row."""

    def compute_probe_distances(rows: np.ndarray) -> np.ndarray:
        squared_norms = np.einsum("ij,ij->i", rows, rows)
        return (
            squared_norms[:_PROBE_COUNT, None]
            + squared_norms[_PROBE_COUNT:]
            - 2 * rows[:_PROBE_COUNT] @ rows[_PROBE_COUNT:].T
        )

    bounds = compute_probe_distances(sample @ axes.astype(np.float32))
    return float(np.mean(bounds < compute_probe_distances(sample).min(axis=1, keepdims=True)))


@compile_kernel(fastmath={"reassoc", "contract"})
def _subtract_centre(rows: np.ndarray, centre: np.ndarray, normalise: bool) -> tuple[np.ndarray, np.ndarray]:
    centred, squared_norms = np.empty(rows.shape), np.empty(len(rows))
    for i in range(len(rows)):
        factor = 1.0
        if normalise:
            square = 0.0
            for j in range(rows.shape[1]):
                square += np.float64(rows[i, j]) ** 2
            factor = 1 / np.sqrt(square) if square else 0.0
        square = 0.0
        for j in range(rows.shape[1]):
            value = rows[i, j] * factor - centre[j]
            centred[i, j] = value
            square += value * value
        squared_norms[i] = square
    return centred, squared_norms


@compile_kernel(fastmath={"reassoc", "contract"})
def _quantise_rows(
    coordinates: np.ndarray,
    squared_norms: np.ndarray,
    scale: float,
    max_norm: int,
    with_residual: bool,
    sketches: np.ndarray,
) -> None:
    """Write the scaled, rounded `coordinates` to `sketches`, and the residual norm if `with_residual` is true."""
    for i in range(len(coordinates)):
        length = np.sqrt(squared_norms[i])
        factor = scale if length * scale <= max_norm else max_norm / length
        squared_residual = squared_norms[i]
        for j in range(coordinates.shape[1]):
            sketches[i, j] = np.int32(np.rint(coordinates[i, j] * factor))
            squared_residual -= coordinates[i, j] ** 2
        if with_residual:
            sketches[i, -1] = np.int32(np.rint(np.sqrt(max(squared_residual, 0.0)) * factor))
