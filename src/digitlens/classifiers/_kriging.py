"""Kriging: Gaussian-kernel interpolation of one-hot labels."""

import logging
from math import isqrt
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.metrics import euclidean_distances

from digitlens.classifiers._base import ImageClassifier, check_positive
from digitlens.classifiers._kernel_solvers import solve_by_cholesky, solve_iteratively
from digitlens.classifiers._kernel_tiles import TileStore, compute_gaussian_kernel, count_triangle_bytes, split_range
from digitlens.errors import UsageError
from digitlens.features._base import check_choice
from digitlens.features._devices import Device, resolve_device, resolve_device_or_cpu
from digitlens.features._memory import allocate_rows, resolve_budget
from digitlens.features._threads import map_in_threads, resolve_thread_count

_log = logging.getLogger(__name__)

_MAX_DIRECT_ROWS = 6000
_SIGMA_SAMPLE_SIZE, _AXIS_SAMPLE_SIZE = 2000, 128
_MAX_TILE_SIZE, _MIN_TILE_SIZE = 2000, 32
_WORKING_TILES = 6
_MAX_RANK = 2000
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 500, 10_000  # queries
_MAX_TILE_VALUES = 20_000_000  # of training samples during prediction, which bounds its memory for long rows
_SCORE_TO_LOGIT = 8.0


class _MemoryPlan(NamedTuple):
    tiles: TileStore
    rank: int  # of the preconditioner
    are_points_resident: bool  # whether the device's budget includes the samples


class KrigingClassifier(ImageClassifier):
    """Interpolates one-hot labels with the kernel exp(-distance^2 / (2 sigma^2)), within a memory budget.

    Parameters
    ----------
    sigma : None takes the mean distance between training samples (between 2,000 of them, if there are more).
    nugget : added to the kernel's diagonal, which makes duplicate samples harmless.
    solver : "cholesky" (direct, float64), "iterative" (conjugate gradients, half the memory), or "auto", which is
        direct up to 6,000 samples, and on a GPU whenever the matrix fits in `memory`.
    tolerance : the relative residual at which the iterative solver stops.
    memory : gigabytes for the model's copy of the samples and for solving. None takes 60% of the available memory.
        The part of the kernel matrix that does not fit goes to disk, as do samples that would take over half.
    scratch : the directory for those; None uses the system's temporary directory.
    device : "cpu", "cuda", "cuda:1" and so on, or "auto". A GPU holds the kernel matrix, so `memory` applies to it
        too. Where it is absent, the CPU predicts.
    """

    device = "cpu"  # the default for model files that lack this attribute

    def __init__(
        self,
        sigma: float | None = None,
        *,
        nugget: float = 1e-4,
        solver: str = "auto",
        tolerance: float = 1e-3,
        memory: float | None = None,
        scratch: str | None = None,
        device: str = "cpu",
    ) -> None:
        self.sigma = sigma
        self.nugget = nugget
        self.solver = solver
        self.tolerance = tolerance
        self.memory = memory
        self.scratch = scratch
        self.device = device

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Solve for the weights. `X` is (n, features), (n, height, width) or (n, height, width, channels)."""
        check_choice("solver", self.solver, ("auto", "cholesky", "iterative"))
        for name in ("nugget", "tolerance", *(name for name in ("sigma", "memory") if getattr(self, name) is not None)):
            check_positive(name, getattr(self, name))
        device = resolve_device(self.device)
        rows, codes = self._validate_training_data(X, y)
        budget = resolve_budget(self.memory, device)
        # On a GPU, the float64 triangle gets half the budget, because the samples may take the other half.
        max_direct_rows = max(_MAX_DIRECT_ROWS, isqrt(budget // 8) if device.is_gpu else 0)
        use_cholesky = self.solver == "cholesky" or (self.solver == "auto" and len(rows) <= max_direct_rows)
        tiles, rank, are_points_resident = self._plan_memory(len(rows), rows.shape[1], use_cholesky, budget, device)
        with tiles:
            self.centre_ = rows.mean(axis=0, dtype=np.float64)
            self.sigma_ = float(self.sigma or _estimate_mean_distance(rows, self.centre_, tiles.spans[0].stop) or 1.0)
            self.points_ = allocate_rows(rows.shape, resolve_budget(self.memory) // 2, self.scratch)
            order = _sort_by_similarity(rows, codes)
            for span in tiles.spans:
                self.points_[span] = self._standardise_rows(rows[order[span]])
            targets = (codes[order, None] == np.arange(len(self.classes_))).astype(np.float64)
            points = device.upload(self.points_) if are_points_resident else self.points_
            try:
                if use_cholesky:
                    self.weights_ = solve_by_cholesky(points, targets, self.nugget, tiles)
                else:
                    weights = solve_iteratively(points, targets, self.nugget, tiles, rank, self.tolerance)
                    self.weights_ = np.ascontiguousarray(weights, np.float32)
            except np.linalg.LinAlgError as error:
                message = f"the kernel matrix is singular with nugget={self.nugget}; increase nugget"
                raise UsageError(message) from error
        return self

    def _plan_memory(
        self, row_count: int, feature_count: int, use_cholesky: bool, budget: int, device: Device
    ) -> _MemoryPlan:
        """Divide `budget` bytes of `device`, and log the requirement."""
        point_bytes, vector_bytes = 4 * row_count * feature_count, 8 * 10 * row_count * len(self.classes_)
        are_points_resident = point_bytes <= budget // 2
        fixed_bytes = vector_bytes + (point_bytes if are_points_resident else 0)
        spare_bytes = budget - fixed_bytes
        # At most a third goes to the tiles being computed and their samples, and half to the preconditioner.
        bytes_per_tile_row = max(6 * 8 * 3 * feature_count, 0 if use_cholesky else 6 * 4 * row_count)
        tile_size = min(
            _MAX_TILE_SIZE, isqrt(max(spare_bytes, 0) // (6 * 8 * _WORKING_TILES)), spare_bytes // bytes_per_tile_row
        )
        if tile_size < _MIN_TILE_SIZE:
            min_bytes = fixed_bytes + _MIN_TILE_SIZE * max(6 * 8 * _WORKING_TILES * _MIN_TILE_SIZE, bytes_per_tile_row)
            raise UsageError(f"kriging needs at least {min_bytes / 1e9:.3g} GB, but memory is {budget / 1e9:.3g} GB")
        tile_size = min(tile_size, row_count)
        working_bytes = 8 * tile_size * (_WORKING_TILES * tile_size + 3 * feature_count)
        rank, threads = 0, 1
        if not use_cholesky:
            threads = max(1, min(_count_threads(device), spare_bytes // 3 // working_bytes))
            bytes_per_rank = 4 * (row_count + feature_count + 6 * min(row_count // 8, _MAX_RANK))
            rank = max(1, min(_MAX_RANK, row_count // 8, spare_bytes // 3 // bytes_per_rank))
            working_bytes = threads * working_bytes + rank * bytes_per_rank + 4 * row_count * tile_size
        spans, dtype = split_range(row_count, tile_size), np.float64 if use_cholesky else np.float32
        tile_bytes, matrix_bytes = spare_bytes - working_bytes, count_triangle_bytes(spans, dtype)
        required_bytes = budget - tile_bytes + min(tile_bytes, matrix_bytes)
        disk_bytes = max(0, matrix_bytes - tile_bytes) + (0 if are_points_resident else point_bytes)
        level = logging.INFO if required_bytes > 1e9 or disk_bytes else logging.DEBUG
        _log.log(level, "Kriging needs %.2g GB of memory and %.2g GB of disk.", required_bytes / 1e9, disk_bytes / 1e9)
        tiles = TileStore(spans, dtype, tile_bytes, self.scratch, threads, device)
        return _MemoryPlan(tiles, rank, are_points_resident)

    def _standardise_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` centred and in units of sigma."""
        return ((rows - self.centre_) / self.sigma_).astype(np.float32)

    def _interpolate(self, X: ArrayLike) -> np.ndarray:
        rows = self._validate_queries(X)
        device, dtype = resolve_device_or_cpu(self.device), self.weights_.dtype.type
        tile_size = max(1, min(_MAX_TILE_SIZE, _MAX_TILE_VALUES // rows.shape[1]))
        batch_size = min(_GPU_BATCH_SIZE, 5 * tile_size) if device.is_gpu else min(_CPU_BATCH_SIZE, tile_size)
        weights = device.upload(self.weights_)

        def interpolate_batch(span: slice) -> np.ndarray:
            queries = device.upload(self._standardise_rows(rows[span]), dtype)
            scores = np.zeros((len(queries), len(self.classes_)))
            for part in split_range(len(self.points_), tile_size):
                kernel = compute_gaussian_kernel(queries, self.points_[part], dtype, device)
                scores += device.download(kernel @ weights[part])
            return scores

        batches = split_range(len(rows), batch_size)
        return np.concatenate(list(map_in_threads(interpolate_batch, batches, _count_threads(device))))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the interpolated one-hot labels, (n, classes); for two classes, the second minus the first."""
        scores = self._interpolate(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the softmax of the interpolated labels. These probabilities are not calibrated."""
        return softmax(_SCORE_TO_LOGIT * self._interpolate(X), axis=1)


def _count_threads(device: Device) -> int:
    return 1 if device.is_gpu else resolve_thread_count(None)


def _sort_by_similarity(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return row indices sorted by class, then along the class's first principal axis.

    This puts similar rows in one tile, within which the preconditioner is exact.
    """
    order = []
    for class_index in np.unique(codes):
        members = np.flatnonzero(codes == class_index)
        sample = rows[members[:: -(-len(members) // _AXIS_SAMPLE_SIZE)]].astype(np.float64)
        sample -= sample.mean(axis=0)
        axis = sample.T @ np.linalg.eigh(sample @ sample.T)[1][:, -1]
        projections = np.concatenate(
            [rows[members[span]] @ axis for span in split_range(len(members), _AXIS_SAMPLE_SIZE)]
        )
        order.append(members[np.argsort(projections, kind="stable")])
    return np.concatenate(order)


def _estimate_mean_distance(rows: np.ndarray, centre: np.ndarray, tile_size: int) -> float:
    """Return the mean pairwise distance in a sample of `rows`, computed in tiles of `tile_size` rows."""
    sample_indices = np.random.default_rng(0).permutation(len(rows))[:_SIGMA_SAMPLE_SIZE]
    parts = split_range(len(sample_indices), tile_size)
    total = sum(
        euclidean_distances(rows[sample_indices[left]] - centre, rows[sample_indices[right]] - centre).sum()
        * (1 if left == right else 2)
        for index, left in enumerate(parts)
        for right in parts[: index + 1]
    )
    return float(total / max(1, len(sample_indices) * (len(sample_indices) - 1)))
