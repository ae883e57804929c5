"""Exact nearest-neighbour search: a cheap lower bound prunes most rows, and the rest get exact distances."""

from typing import Any

import numpy as np

from digitlens.classifiers._dense_scan import search_densely
from digitlens.classifiers._scan import METRICS, ROUND_COUNT, assign_scan_rounds, build_tiles, scan_tiles, sort_heaps
from digitlens.classifiers._sketch import Sketcher
from digitlens.features._threads import run_in_blocks

_QUERY_BATCH_SIZE = 2500
_PROBE_COUNT = 256
_MIN_DENSE_ROWS = 4096
_ROWS_PER_NEIGHBOUR = 30
_MAX_UNPRUNED_FRACTION = 0.15  # above it, the dense scan is faster for a query
_DENSE_SCAN_OVERHEAD = 16  # sketching every row at full width costs as much as this many exact distances to each


def convert_for_search(rows: np.ndarray) -> np.ndarray:
    """Return `rows` as read-only, C-contiguous uint8, float32 or float64, the dtypes that the kernels support."""
    if rows.dtype not in (np.uint8, np.float32, np.float64):
        fits_bytes = rows.dtype.kind in "biu" and rows.min() >= 0 and rows.max() <= 255
        rows = rows.astype(np.uint8 if fits_bytes else np.float64)
    return _make_read_only_view(rows)


def _make_read_only_view(rows: np.ndarray) -> np.ndarray:
    # Numba compiles a new specialisation for each combination of read-only and writable arguments.
    view = np.ascontiguousarray(rows).view()
    view.flags.writeable = False
    return view


class NeighbourIndex:
    """A search index over `rows`, which it references without copying."""

    def __init__(self, rows: np.ndarray, metric: str = "euclidean", n_jobs: int | None = None) -> None:
        self.rows, self.metric = convert_for_search(rows), metric
        self._sketcher = Sketcher(self.rows, normalise=metric == "cosine")
        sketches = self._sketcher(self.rows, n_jobs)
        self._tiles = build_tiles(sketches)
        self._probe_indices = self._tiles.order[:: -(-len(rows) // _PROBE_COUNT)]
        self._probe_sketches = sketches[self._probe_indices].astype(np.float32)
        self._value_range = (float(rows.min()), float(rows.max())) if metric == "manhattan" else None

    # Only the rows are serialised: compiled code has no bounds checks, so tiles must never come from a file.
    def __getstate__(self) -> dict[str, Any]:
        return {"rows": self.rows, "metric": self.metric}

    def __setstate__(self, state: dict[str, Any]) -> None:
        NeighbourIndex.__init__(self, state["rows"], state["metric"])

    def search(self, queries: np.ndarray, k: int, n_jobs: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return distances and row indices, both (queries, k), nearest first. Ties go to the lower index."""
        if not 1 <= k <= len(self.rows):
            raise ValueError(f"n_neighbors = {k} must be from 1 to the training size, n_samples = {len(self.rows)}")
        if queries.shape[1:] != self.rows.shape[1:]:
            raise ValueError(f"the queries have {queries.shape[1]} features, but the rows have {self.rows.shape[1]}")
        distances = np.full((len(queries), k), np.inf)
        indices = np.full((len(queries), k), len(self.rows))
        deferred_mask = np.zeros(len(queries), bool)

        def search_block(block: slice) -> None:
            deferred_mask[block] = self._scan_tiles(self._match_dtype(queries[block]), distances[block], indices[block])

        run_in_blocks(search_block, len(queries), _QUERY_BATCH_SIZE, n_jobs)
        deferred = np.flatnonzero(deferred_mask)
        for batch in (deferred[start:][:_QUERY_BATCH_SIZE] for start in range(0, len(deferred), _QUERY_BATCH_SIZE)):
            subset = self._match_dtype(queries[batch])
            sketcher = self._sketcher.derive_full_width(_make_read_only_view(self.rows[self._probe_indices]), subset)
            distances[batch], indices[batch] = search_densely(
                self.rows, self._tiles.order, subset, sketcher, METRICS.index(self.metric), distances[batch], n_jobs
            )
        if self.metric == "euclidean":
            np.sqrt(distances, out=distances)
        elif self.metric == "cosine":
            distances /= 2
        return distances, indices

    def _match_dtype(self, queries: np.ndarray) -> np.ndarray:
        return _make_read_only_view(queries if queries.dtype == self.rows.dtype else queries.astype(np.float64))

    def _scan_tiles(self, queries: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Fill `distances` and `indices`, and return a mask of the queries that were deferred to the dense scan."""
        max_differences = np.empty(0)
        if self._value_range:
            low, high = np.float64(self._value_range[0]), np.float64(self._value_range[1])
            max_differences = np.maximum(high - queries.min(axis=1), queries.max(axis=1) - low)
        sketches, scale, slack = self._sketcher(queries), self._sketcher.scale, self._sketcher.slack
        rounds, metric = assign_scan_rounds(self._tiles, sketches), METRICS.index(self.metric)
        radius = np.full(len(queries), np.inf)
        arguments = (self.rows, queries, sketches, scale, slack, metric, max_differences, radius, distances, indices)
        # The radius is near its final value only after many times k rows. One round has 1 tile, and two have 5.
        tiles_needed = _ROWS_PER_NEIGHBOUR * indices.shape[1] * len(rounds) / len(self.rows)
        trial_rounds = 1 + (tiles_needed > 1) + (tiles_needed > 5)
        scan_tiles(self._tiles, rounds, (0, trial_rounds), *arguments)
        deferred_mask = self._find_unpruned_queries(sketches, radius)
        rounds[:, deferred_mask] = ROUND_COUNT
        scan_tiles(self._tiles, rounds, (trial_rounds, ROUND_COUNT), *arguments)
        sort_heaps(distances, indices)
        return deferred_mask

    def _find_unpruned_queries(self, sketches: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """Return a mask of the queries for the dense scan: those with many rows' sketches within `radius`."""
        # The Euclidean bound on a Manhattan distance is loose at any width.
        if self.metric == "manhattan" or len(sketches) <= _DENSE_SCAN_OVERHEAD or len(self.rows) < _MIN_DENSE_ROWS:
            return np.zeros(len(sketches), bool)
        queries, probes = sketches.astype(np.float32), self._probe_sketches
        squares = np.vecdot(queries, queries)[:, None] + np.vecdot(probes, probes) - 2 * queries @ probes.T
        fractions = np.mean(squares <= np.square(radius)[:, None], axis=1)
        unpruned_mask = fractions > _MAX_UNPRUNED_FRACTION
        return unpruned_mask & (fractions[unpruned_mask].sum() > _DENSE_SCAN_OVERHEAD)
