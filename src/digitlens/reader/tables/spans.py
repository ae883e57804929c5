"""Finds the rows and columns that each merged cell covers. Lengths are in text heights."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from digitlens.reader.tables.boundaries import Axis, Interval, to_mask_slice
from digitlens.reader.tables.structure import Span

_MAX_REACH = 30  # slots on each side of the text


class SpanningText(NamedTuple):
    """The `tokens` of one cell that the network predicts to be merged."""

    tokens: np.ndarray
    spans_columns: bool
    spans_rows: bool


class SpanFinder:
    """Grows each merged cell over the empty slots around it. Pairs of values are for the columns, then the rows."""

    def __init__(
        self, axes: tuple[Axis, Axis], edges: tuple[np.ndarray, np.ndarray], tokens: np.ndarray, header_rows: int
    ) -> None:
        """`tokens` are those of the table that are in no merged cell."""
        self._axes, self._edges, self._header_rows = axes, edges, header_rows
        self._is_occupied = np.zeros([len(axis_edges) - 1 for axis_edges in edges], bool)
        slots = [self._find_slots(index, (axis.low[tokens] + axis.high[tokens]) / 2) for index, axis in enumerate(axes)]
        self._is_occupied[*slots] = True
        self._content_extents = []
        for axis, axis_edges, indices in zip(axes, edges, slots, strict=True):
            low, high = np.full(len(axis_edges) - 1, np.inf), np.full(len(axis_edges) - 1, -np.inf)
            np.minimum.at(low, indices, axis.low[tokens])
            np.maximum.at(high, indices, axis.high[tokens])
            self._content_extents.append(np.where(low < high, (low, high), (axis_edges[:-1], axis_edges[1:])))

    def _find_slots(self, axis_index: int, positions: np.ndarray | Iterable[float]) -> np.ndarray:
        return np.searchsorted(self._edges[axis_index][1:-1], positions)  # type: ignore[arg-type]

    def find_spans(self, texts: list[SpanningText]) -> list[Span]:
        extents = [[axis.get_extent(text.tokens) for axis in self._axes] for text in texts]
        centres = [
            [int(self._find_slots(index, [sum(extent) / 2])[0]) for index, extent in enumerate(pair)]
            for pair in extents
        ]
        was_free = [not self._is_occupied[*centre] for centre in centres]
        for centre in centres:
            self._is_occupied[*centre] = True
        spans, is_covered = [], np.zeros_like(self._is_occupied)
        # Columns first: a heading above a group must claim its slots before a heading below grows into them.
        for index in sorted(range(len(texts)), key=lambda index: not texts[index].spans_columns):
            (column, row), text = centres[index], texts[index]
            if not was_free[index] or is_covered[column, row]:
                continue
            columns, rows = range(column, column + 1), range(row, row + 1)
            if text.spans_columns:
                columns = self._choose_range(0, column, extents[index], self._is_occupied[:, row])
            if text.spans_rows:
                is_header = np.arange(self._is_occupied.shape[1]) < self._header_rows
                is_blocked = self._is_occupied[columns].any(0) | (is_header != is_header[row])
                rows = self._choose_range(1, row, extents[index], is_blocked, take_all=bool(is_header[row]))
            is_covered[np.ix_(columns, rows)] = self._is_occupied[np.ix_(columns, rows)] = True
            if len(columns) * len(rows) > 1:
                spans.append(Span(rows.start, columns.start, len(rows), len(columns)))
        return spans

    def _choose_range(
        self, axis_index: int, slot: int, extents: list[Interval], is_blocked: np.ndarray, take_all: bool = False
    ) -> range:
        """Return the slots around `slot` that lines enclose, or else those on which the text is centred or aligned."""
        axis, edges = self._axes[axis_index], self._edges[axis_index]
        (start, end), across = extents[axis_index], extents[1 - axis_index]
        low, high = self._content_extents[axis_index]

        def is_ruled(edge_index: int) -> bool:
            return axis.has_line((edges[edge_index] - 0.4, edges[edge_index] + 0.4), across)

        is_underlined = self._create_underline_test(extents) if axis_index == 0 else None

        def can_enter(other: int, edge_index: int) -> bool:
            if not 0 <= other < len(is_blocked) or abs(other - slot) > _MAX_REACH or is_blocked[other]:
                return False
            return not is_ruled(edge_index) and (not is_underlined or is_underlined((low[other] + high[other]) / 2))

        first = last = slot
        while can_enter(first - 1, first):
            first -= 1
        while can_enter(last + 1, last + 1):
            last += 1
        is_enclosed = [is_ruled(first), is_ruled(last + 1)]
        if take_all or (
            (is_enclosed[0] or not first) and (is_enclosed[1] or last + 2 == len(edges)) and any(is_enclosed)
        ):
            return range(first, last + 1)

        def compute_cost(ends: tuple[int, int]) -> float:
            left, right = low[ends[0]], high[ends[1]]
            misalignment = min(abs(start + end - left - right) / 2, abs(start - left) + 1)
            overflow = max(left - start, 0) + max(end - right, 0)
            return float(misalignment + 0.5 * overflow - 0.4 * (ends[1] - ends[0]) - 1.5 * (ends[1] > ends[0]))

        first, last = min(product(range(first, slot + 1), range(slot, last + 1)), key=compute_cost)
        return range(first, last + 1)

    def _create_underline_test(self, extents: list[Interval]) -> Callable[[float], bool] | None:
        """Return a test of whether the line under a text continues to a position, or None if there is no such line."""
        (left, right), (_, bottom) = extents
        row_axis, below, centre = self._axes[1], (bottom, bottom + 1.5), (left + right) / 2
        if not row_axis.has_line(below, (left, right)):
            return None
        window = row_axis.dividing_lines[to_mask_slice(*below)].any(0)
        return lambda x: bool(window[to_mask_slice(min(x, centre), max(x, centre))].all())
