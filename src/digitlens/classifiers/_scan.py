"""Compiled loops of the exact search. Each query keeps its k nearest rows in a max-heap."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from digitlens.classifiers._simd_filter import GROUP_SIZE, PANEL_SIZE, filter_panel, find_lowest_bit
from digitlens.features._jit import compile_kernel

_REJECT_ALL, _ACCEPT_ALL = 2**31 - 1, -(2**31) + 1
_PADDING_OFFSET = -(2**31)  # the offset of a panel's unused rows, below every threshold
_CHUNK_SIZE = 32_768  # this many squared uint8 differences fit in int32
_FASTMATH_FLAGS = {"reassoc", "contract"}
_BOX_AXES = 16
_TILE_SIZE = 512

METRICS = ("euclidean", "cosine", "manhattan")
_EUCLIDEAN, _COSINE, _MANHATTAN = range(3)
ROUND_COUNT = 4


class Tiles(NamedTuple):
    """Sketches of the training rows, grouped by similarity, in the memory layout of `filter_panel`."""

    order: np.ndarray  # (n,) the training row at each position
    panels: np.ndarray  # (panels, pairs, 16, 2)
    offsets: np.ndarray  # (panels, 16) minus half of each squared length
    starts: np.ndarray  # (tiles + 1,) each tile's first panel
    centres: np.ndarray  # (tiles, width)
    lows: np.ndarray  # (tiles, axes) each tile's bounding box on the leading axes
    highs: np.ndarray


def _get_accumulator_type(left: Any, right: Any) -> Any:
    """Return int32, which is exact and fast, if both arrays are uint8, and otherwise float64."""
    raise NotImplementedError("only for compiled code")


@overload(_get_accumulator_type, strict=False)
def _overload_accumulator_type(left: Any, right: Any) -> Any:
    dtype = np.int32 if left.dtype == right.dtype == types.uint8 else np.float64
    return lambda left, right: dtype


@compile_kernel(fastmath=_FASTMATH_FLAGS, forceinline=True)
def _compute_squared_euclidean(rows: np.ndarray, row: int, queries: np.ndarray, query: int) -> float:
    cast = _get_accumulator_type(rows, queries)
    total = 0.0
    for start in range(0, rows.shape[1], _CHUNK_SIZE):
        subtotal = cast(0)
        for j in range(np.uint64(start), np.uint64(min(start + _CHUNK_SIZE, rows.shape[1]))):
            difference = cast(cast(rows[row, j]) - cast(queries[query, j]))
            subtotal = cast(subtotal + difference * difference)
        total += subtotal
    return total


@compile_kernel(fastmath=_FASTMATH_FLAGS, forceinline=True)
def _compute_manhattan(rows: np.ndarray, row: int, queries: np.ndarray, query: int) -> float:
    cast = _get_accumulator_type(rows, queries)
    total = 0.0
    for start in range(0, rows.shape[1], _CHUNK_SIZE):
        subtotal = cast(0)
        for j in range(np.uint64(start), np.uint64(min(start + _CHUNK_SIZE, rows.shape[1]))):
            subtotal = cast(subtotal + abs(cast(cast(rows[row, j]) - cast(queries[query, j]))))
        total += subtotal
    return total


@compile_kernel(fastmath=_FASTMATH_FLAGS, forceinline=True)
def _compute_squared_chord(rows: np.ndarray, row: int, queries: np.ndarray, query: int) -> float:
    """Return twice the cosine distance. A zero row is orthogonal to every row, as in scikit-learn."""
    cast = _get_accumulator_type(rows, queries)
    product = row_square = query_square = 0.0
    for start in range(0, rows.shape[1], _CHUNK_SIZE):
        dot = left = right = cast(0)
        for j in range(np.uint64(start), np.uint64(min(start + _CHUNK_SIZE, rows.shape[1]))):
            a, b = cast(rows[row, j]), cast(queries[query, j])
            dot, left, right = cast(dot + a * b), cast(left + a * a), cast(right + b * b)
        product, row_square, query_square = product + dot, row_square + left, query_square + right
    if row_square == 0 or query_square == 0:
        return 2.0
    return max(0.0, 2 - 2 * np.sign(product) * np.sqrt(product / row_square * (product / query_square)))


@compile_kernel(inline="always")
def _is_farther(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    # Ties go to the lower index, so the result is independent of the scan order.
    return distance > other_distance or (distance == other_distance and row > other_row)


@compile_kernel(forceinline=True)
def _replace_heap_root(
    distances: np.ndarray, indices: np.ndarray, query: int, size: int, distance: float, row: int
) -> None:
    """Replace the root of the max-heap of `query`, which has `size` entries, with `row` at `distance`."""
    node = 0
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size and _is_farther(
            distances[query, child + 1], indices[query, child + 1], distances[query, child], indices[query, child]
        ):
            child += 1
        if not _is_farther(distances[query, child], indices[query, child], distance, row):
            break
        distances[query, node], indices[query, node] = distances[query, child], indices[query, child]
        node = child
    distances[query, node], indices[query, node] = distance, row


@compile_kernel(forceinline=True)
def push_candidate(
    rows: np.ndarray, row: int, queries: np.ndarray, query: int, metric: int, distances: np.ndarray, indices: np.ndarray
) -> bool:
    """Compute the exact distance of `row`, and return whether it entered the heap of `query`."""
    if metric == _EUCLIDEAN:
        distance = _compute_squared_euclidean(rows, row, queries, query)
    elif metric == _COSINE:
        distance = _compute_squared_chord(rows, row, queries, query)
    else:
        distance = _compute_manhattan(rows, row, queries, query)
    if not _is_farther(distances[query, 0], indices[query, 0], distance, row):
        return False
    _replace_heap_root(distances, indices, query, indices.shape[1], distance, row)
    return True


@compile_kernel()
def sort_heaps(distances: np.ndarray, indices: np.ndarray) -> None:
    """Sort each query's heap in place, nearest first."""
    for query in range(len(indices)):
        for last in range(indices.shape[1] - 1, 0, -1):
            distance, row = distances[query, last], indices[query, last]
            distances[query, last], indices[query, last] = distances[query, 0], indices[query, 0]
            _replace_heap_root(distances, indices, query, last, distance, row)


def build_tiles(sketches: np.ndarray) -> Tiles:
    """Build tiles by recursively splitting `sketches` at the median of the axis with the highest variance."""
    leading = np.ascontiguousarray(sketches[:, :_BOX_AXES].T)
    max_tile_size = max(_TILE_SIZE, len(sketches) // 256)

    def split_tile(members: np.ndarray) -> list[np.ndarray]:
        if len(members) <= max_tile_size:
            return [members]
        split_axis = leading[:, members[:: len(members) // 128]].var(axis=1).argmax()
        half = len(members) // (2 * PANEL_SIZE) * PANEL_SIZE  # only the last panel may be incomplete
        members = members[np.argpartition(leading[split_axis, members], half)]
        return split_tile(members[:half]) + split_tile(members[half:])

    parts = split_tile(np.arange(len(sketches)))
    order = np.concatenate(parts)
    starts = np.cumsum([0] + [-(-len(subtotal) // PANEL_SIZE) for subtotal in parts])
    return Tiles(order, *_pack_panels(sketches, order, starts))


@compile_kernel()
def _pack_panels(sketches: np.ndarray, order: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    tile_count, width = len(starts) - 1, sketches.shape[1]
    panels = np.zeros((starts[-1], width // 2, PANEL_SIZE, 2), np.int16)
    offsets = np.full((starts[-1], PANEL_SIZE), _PADDING_OFFSET, np.int32)
    centres = np.zeros((tile_count, width), np.float32)
    lows = np.full((tile_count, min(width, _BOX_AXES)), np.inf, np.float32)
    highs = np.full(lows.shape, -np.inf, np.float32)
    for tile in range(tile_count):
        positions = range(starts[tile] * PANEL_SIZE, min(starts[tile + 1] * PANEL_SIZE, len(order)))
        for position in positions:
            row, square = order[position], 0
            for j in range(width):
                panels[position // PANEL_SIZE, j // 2, position % PANEL_SIZE, j % 2] = sketches[row, j]
                centres[tile, j] += sketches[row, j] / len(positions)
                square += np.int64(sketches[row, j]) ** 2  # type: ignore[assignment]
            offsets[position // PANEL_SIZE, position % PANEL_SIZE] = -(square // 2)
            for j in range(lows.shape[1]):
                lows[tile, j] = min(lows[tile, j], sketches[row, j])
                highs[tile, j] = max(highs[tile, j], sketches[row, j])
    return panels, offsets, starts, centres, lows, highs


def assign_scan_rounds(tiles: Tiles, sketches: np.ndarray) -> np.ndarray:
    """Return each tile's scan round per query, (tiles, queries): 0 for the closest tile, 1 for the next 4, etc.

    Close tiles are scanned first because their rows tighten the bound that prunes the other tiles.
    """
    centre_distances = np.square(tiles.centres).sum(axis=1) / 2 - sketches.astype(np.float32) @ tiles.centres.T
    ordered = np.sort(centre_distances, axis=1)
    rounds = np.zeros(centre_distances.shape, np.uint8)
    for rank in (0, 4, 16):
        if rank < centre_distances.shape[1]:
            rounds += centre_distances > ordered[:, rank, None]
    return np.ascontiguousarray(rounds.T)


@compile_kernel(inline="always")
def _compute_threshold(squared_norm: float, radius: float) -> int:
    """Return the `filter_panel` threshold for a sketch distance of `radius`.

    It follows from |q - t|^2 = |q|^2 - 2 (q.t - |t|^2 / 2), where |q|^2 is `squared_norm`.
    """
    return int(max((squared_norm - radius * radius) / 2 - 1, _ACCEPT_ALL))


@compile_kernel(fastmath=_FASTMATH_FLAGS, forceinline=True)
def _compute_box_distance(lows: np.ndarray, highs: np.ndarray, tile: int, sketches: np.ndarray, query: int) -> float:
    """Return the distance from the sketch of `query` to the bounding box of `tile`."""
    square = np.float32(0)
    for j in range(lows.shape[1]):
        value = np.float32(sketches[query, j])
        square += max(lows[tile, j] - value, value - highs[tile, j], np.float32(0)) ** 2
    return np.sqrt(square)


@compile_kernel()
def scan_tiles(
    tiles: Tiles,
    rounds: np.ndarray,
    round_range: tuple[int, int],
    rows: np.ndarray,
    queries: np.ndarray,
    sketches: np.ndarray,
    scale: float,
    slack: float,
    metric: int,
    max_differences: np.ndarray,
    radius: np.ndarray,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Compute the exact distance of each row whose sketch is within the query's `radius`, which shrinks in place.

    Only the tiles whose entry in `rounds` is in `range(*round_range)` are scanned.
    Euclidean distances are kept squared, and cosine distances doubled, so both are squared lengths.
    A Manhattan distance d limits the squared length to d * min(d, m), where m is the query's `max_differences` entry.
    """
    order, panels, offsets, starts, _, lows, highs = tiles
    squared_norms = np.zeros(len(queries))
    for query in range(len(queries)):
        for value in sketches[query]:
            squared_norms[query] += np.float64(value) ** 2
    active_queries = np.empty(len(queries), np.int64)
    group, thresholds = np.zeros((GROUP_SIZE, sketches.shape[1]), np.int16), np.empty(GROUP_SIZE, np.int32)
    for scan_round in range(*round_range):
        for tile in range(len(lows)):
            count = 0
            for query in range(len(queries)):
                if (
                    rounds[tile, query] == scan_round
                    and _compute_box_distance(lows, highs, tile, sketches, query) <= radius[query]
                ):
                    active_queries[count] = query
                    count += 1
            for first in range(0, count, GROUP_SIZE):
                thresholds[:] = _REJECT_ALL
                for slot in range(min(GROUP_SIZE, count - first)):
                    query = active_queries[first + slot]
                    thresholds[slot] = _compute_threshold(squared_norms[query], radius[query])
                    for j in range(sketches.shape[1]):
                        group[slot, j] = sketches[query, j]
                for panel in range(starts[tile], starts[tile + 1]):
                    candidate_mask = filter_panel(panels, offsets, panel, group, thresholds, None)
                    while candidate_mask:
                        bit = find_lowest_bit(candidate_mask)
                        candidate_mask ^= 1 << bit
                        query, row = (
                            active_queries[first + bit // PANEL_SIZE],
                            order[panel * PANEL_SIZE + bit % PANEL_SIZE],
                        )
                        if push_candidate(rows, row, queries, query, metric, distances, indices):
                            limit = distances[query, 0]
                            if metric == _MANHATTAN and limit < np.inf:
                                limit *= min(limit, max_differences[query])
                            radius[query] = np.sqrt(limit) * scale + slack
                            thresholds[bit // PANEL_SIZE] = _compute_threshold(squared_norms[query], radius[query])
