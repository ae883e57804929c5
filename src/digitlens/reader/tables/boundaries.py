"""Places the boundaries of a table's columns, or of its rows, between groups of tokens and on ruling lines.

Lengths are in text heights. "Along" is the axis that is being divided, and "across" is the other.
"""

from typing import NamedTuple

import cv2
import numpy as np

from digitlens.imageops.morphology import create_box_kernel
from digitlens.imageops.token_graph import MASK_SCALE, PageGeometry

Interval = tuple[float, float]
MIN_LINE_COVERAGE = 0.55  # of the table's extent across
_MIN_CELL_SIZE = 1.15
_MIN_SEPARATION = 0.6
_MARGIN = 0.3
_CANDIDATE_COUNT = 48


def to_mask_slice(start: float, end: float) -> slice:
    first = max(int(start * MASK_SCALE), 0)
    return slice(first, max(int(end * MASK_SCALE) + 1, first + 1))


class Axis(NamedTuple):
    """A page as seen along one axis. Both masks are indexed by the position along, then across."""

    low: np.ndarray  # of each token
    high: np.ndarray
    dividing_lines: np.ndarray  # vertical ones, for the axis of the columns
    crossing_lines: np.ndarray

    @classmethod
    def from_page(cls, page: PageGeometry) -> tuple[Axis, Axis]:
        """Return the axes of the columns and of the rows."""
        left, top, right, bottom = page.boxes.T
        vertical, horizontal = (
            cv2.transpose(mask.view(np.uint8)).view(bool) for mask in (page.vertical_lines, page.horizontal_lines)
        )
        return (
            cls(left, right, vertical, horizontal),
            cls(top, bottom, page.horizontal_lines, page.vertical_lines),
        )

    def get_extent(self, tokens: np.ndarray) -> Interval:
        return float(self.low[tokens].min()), float(self.high[tokens].max())

    def has_line(self, along: Interval, across: Interval) -> bool:
        """Return whether a dividing line within `along` covers most of `across`."""
        window = self.dividing_lines[to_mask_slice(*along), to_mask_slice(*across)]
        return bool(window.size and window.any(0).mean() > MIN_LINE_COVERAGE)

    def find_lines(self, across: Interval) -> tuple[np.ndarray, np.ndarray]:
        """Return the position of each dividing line, and the fraction of `across` that it covers."""
        window = self.dividing_lines[:, to_mask_slice(*across)].view(np.uint8)
        if not window.size:
            return np.empty(0), np.empty(0)
        coverages, densities = (
            cv2.reduce(mask, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0] / window.shape[1]
            for mask in (cv2.dilate(window, create_box_kernel(1, 3)), window)
        )
        scores = coverages + 0.1 * np.convolve(densities, [1, 2, 3, 2, 1])[2:-2] + 1e-9 * np.arange(len(window))
        peaks = np.flatnonzero(
            (scores >= cv2.dilate(scores[:, None], create_box_kernel(1, 5))[:, 0]) & (coverages > 0.25)
        )
        return (peaks + 0.5) / MASK_SCALE, coverages[peaks]

    def find_grid_extent(self, along: Interval, across: Interval) -> Interval | None:
        """Return how far the lines that run along a table continue, or None if it has fewer than three of them."""
        window = self.crossing_lines[:, to_mask_slice(across[0] - 1.5, across[1] + 1.5)]
        counts = cv2.medianBlur((window[:, 1:] > window[:, :-1]).sum(1).clip(0, 255).astype(np.uint8)[:, None], 5)[:, 0]
        inside = to_mask_slice(*along)
        if not counts[inside].size or (typical := np.median(counts[inside])) < 3:
            return None
        breaks = np.r_[-1, np.flatnonzero(counts < 0.7 * typical), len(counts)]
        start, end = breaks[breaks < inside.start][-1] + 1, breaks[breaks >= min(inside.stop, len(counts))][0]
        return start / MASK_SCALE, end / MASK_SCALE


def place_separators(axis: Axis, tokens: np.ndarray, groups: np.ndarray, across: Interval) -> list[float]:
    """Return a position between each two consecutive `groups` of `tokens`: on a line, or else in the widest gap."""
    if not (count := groups.max(initial=0)):
        return []
    order = np.argsort(groups)
    low, high, groups = axis.low[tokens][order, None], axis.high[tokens][order, None], groups[order]
    centres, sizes = (low + high) / 2, np.bincount(groups)
    means = np.bincount(groups, centres[:, 0]) / sizes
    # The candidates for a separator are evenly spaced between two groups' means, and each line replaces the nearest.
    positions = means[:-1, None] + np.diff(means)[:, None] * (np.arange(_CANDIDATE_COUNT) + 0.5) / _CANDIDATE_COUNT
    lines, coverages = axis.find_lines(across)
    is_between, bonuses = (lines > means[0]) & (lines < means[-1]), np.zeros(positions.shape)
    nearest = (np.interp(lines[is_between], means, range(count + 1)) * _CANDIDATE_COUNT).astype(int)
    positions.flat[nearest], bonuses.flat[nearest] = lines[is_between], coverages[is_between]
    # A token costs 1 if a candidate cuts it, and 3 if that leaves its centre on the wrong side.
    following, preceding = positions[groups.clip(max=count - 1)], positions[(groups - 1).clip(0)]
    starts = np.cumsum(sizes) - sizes
    costs = np.add.reduceat((high > following) + 2 * (centres > following), starts)[:-1]
    costs += np.add.reduceat((low < preceding) + 2 * (centres < preceding), starts)[1:]
    is_best = costs == costs.min(1, keepdims=True)
    gap_middles = (positions * is_best).sum(1, keepdims=True) / is_best.sum(1, keepdims=True)
    totals = costs / (sizes[:-1] + sizes[1:])[:, None] - bonuses + 0.001 * np.abs(positions - gap_middles)
    separators: list[float] = []
    for position in positions[np.arange(count), totals.argmin(1)].tolist():
        separators.append(position)
        if len(separators) > 1 and position - separators[-2] < _MIN_SEPARATION:
            # Only stray marks fit between these two, so the one that cuts fewer tokens stays.
            crossings = ((low < separators[-2:]) & (high > separators[-2:])).sum(0)
            del separators[-1 if crossings[0] <= crossings[1] else -2]
    return separators


def complete_edges(
    axis: Axis, separators: list[float], along: Interval, across: Interval, limits: Interval, is_ruled: bool
) -> np.ndarray:
    """Return `separators` with the two outer edges and, if `is_ruled`, the lines that bound empty rows or columns.

    `along` and `across` are the extents of the table's tokens, and `limits` are where other content starts.
    """
    lines, coverages = axis.find_lines(across)
    lines = lines[(coverages > MIN_LINE_COVERAGE) & (lines > limits[0]) & (lines < limits[1])]
    grid = axis.find_grid_extent(along, across) if is_ruled else None
    start, end = (grid[0] - 0.75, grid[1] + 0.75) if grid else (along[0] - 1.5, along[1] + 1.5)
    lines = lines[(lines > start) & (lines < end)]
    before, after = lines[lines < along[0] + 0.45], lines[lines > along[1] - 0.45]
    edges = [before[-1] if len(before) else along[0] - _MARGIN, *separators]
    edges.append(after[0] if len(after) else along[1] + _MARGIN)
    edges[0], edges[-1] = min(edges[0], edges[1] - _MARGIN), max(edges[-1], edges[-2] + _MARGIN)
    if grid and len(lines) > 1:
        # A narrower band between two lines is a double line or a spacer.
        min_size = min(max(_MIN_CELL_SIZE, 0.3 * np.median(np.diff(lines))), 0.75 * np.median(np.diff(lines)), 2)
        for line in lines.tolist():
            if np.abs(np.subtract(edges, line)).min() >= min_size:
                edges.append(line)
    return np.sort(edges)
