"""The exact search for queries that are unlike the training rows, where short sketches prune almost nothing.

It filters every row by a full-width sketch, whose distance is exact but for rounding. Those sketches would triple the
memory of a uint8 index, so they are made a block at a time. The queries form the panels of `filter_panel` and the
training rows its groups, which lets it skip the coordinates at which a group has only background.
"""

from functools import partial

import numpy as np

from digitlens.classifiers._scan import push_candidate
from digitlens.classifiers._simd_filter import GROUP_SIZE, PANEL_SIZE, filter_panel, find_lowest_bit
from digitlens.classifiers._sketch import Sketcher
from digitlens.features._jit import compile_kernel
from digitlens.features._threads import map_in_threads, resolve_thread_count

_VALUES_PER_BLOCK = 100_000  # a block's sketches stay in the L2 cache
_ACCEPT_ALL, _REJECT_ALL = 10**9, -(10**9)  # offsets beyond any other term, which still cannot overflow int32


def search_densely(
    rows: np.ndarray,
    order: np.ndarray,
    queries: np.ndarray,
    sketcher: Sketcher,
    metric: int,
    known_distances: np.ndarray,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances, in the units of `scan_tiles`, and the indices of the k nearest rows, nearest first.

    `order` lists similar rows consecutively. `known_distances`, (queries, k), are those of any k rows.
    """
    threads = resolve_thread_count(n_jobs)
    scan_part = partial(_scan_rows, rows, queries, sketcher, metric, known_distances)
    heaps = map_in_threads(scan_part, np.array_split(order, threads), threads)
    distances, indices = (np.hstack(parts) for parts in zip(*heaps, strict=True))
    ranking = np.lexsort((indices, distances))[:, : known_distances.shape[1]]
    return np.take_along_axis(distances, ranking, axis=1), np.take_along_axis(indices, ranking, axis=1)


def _scan_rows(
    rows: np.ndarray,
    queries: np.ndarray,
    sketcher: Sketcher,
    metric: int,
    known_distances: np.ndarray,
    order: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the heaps of distances and indices of the nearest rows among `order`."""
    distances, indices = np.full(known_distances.shape, np.inf), np.full(known_distances.shape, len(rows))
    sketches = np.pad(sketcher(queries), [(0, -len(queries) % PANEL_SIZE), (0, 0)])
    panels = sketches.reshape(-1, PANEL_SIZE, sketcher.width // 2, 2).swapaxes(1, 2).copy()
    squared_norms = np.square(sketches, dtype=np.float64).sum(axis=1)
    offsets = np.full((len(panels), PANEL_SIZE), _REJECT_ALL, np.int32)
    offsets.flat[: len(queries)] = [
        _compute_offset(limit, squared_norm, sketcher.scale, sketcher.slack)
        for limit, squared_norm in zip(known_distances.max(axis=1), squared_norms, strict=False)
    ]
    block_size = GROUP_SIZE * max(1, _VALUES_PER_BLOCK // (GROUP_SIZE * sketcher.width))
    for start in range(0, len(order), block_size):
        members = order[start : start + block_size]
        block = rows[np.append(members, members[:1].repeat(-len(members) % GROUP_SIZE))]
        block.flags.writeable = False
        groups = sketcher(block).reshape(-1, GROUP_SIZE, sketcher.width)
        _scan_groups(
            groups,
            members,
            panels,
            offsets,
            squared_norms,
            sketcher.scale,
            sketcher.slack,
            rows,
            queries,
            metric,
            distances,
            indices,
        )
    return distances, indices


@compile_kernel(forceinline=True)
def _compute_offset(limit: float, squared_norm: float, scale: float, slack: float) -> int:
    """Return the `filter_panel` offset that passes every row within the squared distance `limit` of a query.

    |q - t|^2 <= radius^2 is equivalent to q.t + (radius^2 - |q|^2) / 2 >= |t|^2 / 2, where |q|^2 is `squared_norm`.
    """
    radius = np.sqrt(limit) * scale + slack
    return int(min((radius * radius - squared_norm) / 2 + 1, _ACCEPT_ALL))


@compile_kernel()
def _index_groups(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's half squared norm, and the indices and the count of each group's nonzero coordinate pairs."""
    pairs = groups.view(np.int32)
    thresholds = np.empty((len(groups), GROUP_SIZE), np.int32)
    pair_indices, pair_counts = np.empty((len(groups), pairs.shape[2]), np.int32), np.empty(len(groups), np.int64)
    for group in range(len(groups)):
        for slot in range(GROUP_SIZE):
            square = np.int32(0)
            for j in range(groups.shape[2]):
                square = np.int32(square + np.int32(groups[group, slot, j]) ** 2)
            thresholds[group, slot] = square // 2
        count = 0
        for pair in range(pairs.shape[2]):
            bits = 0
            for slot in range(GROUP_SIZE):
                bits |= pairs[group, slot, pair]
            pair_indices[group, np.uint64(count)] = pair
            count += bits != 0
        pair_counts[group] = count
    return thresholds, pair_indices, pair_counts


@compile_kernel()
def _scan_groups(
    groups: np.ndarray,
    members: np.ndarray,
    panels: np.ndarray,
    offsets: np.ndarray,
    squared_norms: np.ndarray,
    scale: float,
    slack: float,
    rows: np.ndarray,
    queries: np.ndarray,
    metric: int,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Update the heaps and `offsets` with the rows `members`, whose sketches, padded to whole groups, are `groups`."""
    thresholds, pair_indices, pair_counts = _index_groups(groups)
    for panel in range(len(panels)):
        for group in range(len(groups)):
            nonzero_pairs = pair_indices[group][: pair_counts[group]]
            candidate_mask = filter_panel(panels, offsets, panel, groups[group], thresholds[group], nonzero_pairs)
            while candidate_mask:
                bit = find_lowest_bit(candidate_mask)
                candidate_mask ^= 1 << bit
                position, lane = group * GROUP_SIZE + bit // PANEL_SIZE, bit % PANEL_SIZE
                query = panel * PANEL_SIZE + lane
                if position < len(members) and push_candidate(
                    rows, members[position], queries, query, metric, distances, indices
                ):
                    offset = _compute_offset(distances[query, 0], squared_norms[query], scale, slack)
                    offsets[panel, lane] = min(offsets[panel, lane], offset)
