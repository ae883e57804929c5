"""Limits a table to a closed grid of lines, which is stronger evidence than the text around it.

Lengths are in text heights, and pairs of values are for the columns, then the rows.
"""

import numpy as np

from digitlens.imageops.token_graph import PageGeometry
from digitlens.reader.detection.merging import compute_weighted_median
from digitlens.reader.tables.boundaries import MIN_LINE_COVERAGE, Axis, Interval

_MIN_LINE_COUNT = 5  # in each direction
_SEED_RADIUS, _BORDER_TOLERANCE, _NEAR_DISTANCE = 5.0, 1.0, 3.0


def _find_grid_lines(axes: tuple[Axis, Axis], seed: list[float]) -> list[np.ndarray] | None:
    """Return the lines of the grid that surrounds the point `seed`, or None if there is none."""
    extents: list[Interval] = [(position - _SEED_RADIUS, position + _SEED_RADIUS) for position in seed]
    for index in (0, 1, 0, 1):
        if not (extent := axes[index].find_grid_extent((seed[index] - 2, seed[index] + 2), extents[1 - index])):
            return None
        extents[index] = extent
    grid = []
    for axis, (start, end), across in zip(axes, extents, extents[::-1], strict=True):
        lines, coverages = axis.find_lines(across)
        is_inside = (lines > start - _BORDER_TOLERANCE) & (lines < end + _BORDER_TOLERANCE)
        grid.append(lines := lines[is_inside & (coverages > MIN_LINE_COVERAGE)])
        if len(lines) < _MIN_LINE_COUNT:
            return None
    return grid


def _add_header_bands(axes: tuple[Axis, Axis], columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `rows` with the ruled bands above them that keep an inner column line, as spanning headings do."""
    lines, coverages = axes[1].find_lines((columns[0], columns[-1]))
    for line in lines[(coverages > MIN_LINE_COVERAGE) & (lines < rows[0] - 1)][::-1].tolist():
        band = line + 0.3, rows[0] - 0.3
        if rows[0] - line < 1 or sum(axes[0].has_line((x - 0.4, x + 0.4), band) for x in columns.tolist()) < 3:
            break
        rows = np.r_[line, rows]
    return rows


def divide_tokens_by_grid(
    page: PageGeometry, axes: tuple[Axis, Axis], tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the page's tokens inside the grid around `tokens`, and those of `tokens` that its borders exclude.

    Tokens beyond a border are not excluded if they line up with the grid, as row labels and totals do.
    """
    centres, heights = [(axis.low + axis.high) / 2 for axis in axes], axes[1].high - axes[1].low
    weights = (heights**2 * page.confidences * (page.is_number + 0.1))[tokens] + 1e-9
    is_outside = np.zeros_like(tokens)
    if not (grid := _find_grid_lines(axes, [compute_weighted_median(values[tokens], weights) for values in centres])):
        return is_outside, is_outside
    grid[1] = _add_header_bands(axes, *grid)
    is_within = [(values > lines[0]) & (values < lines[-1]) for values, lines in zip(centres, grid, strict=True)]
    is_inside = is_within[0] & is_within[1]
    if not (tokens & is_inside).any():
        return is_outside, is_outside
    for index, (axis, lines) in enumerate(zip(axes, grid, strict=True)):
        other_axis, bands = axes[1 - index], grid[1 - index]
        inset = 0.1 * np.minimum(heights, other_axis.high - other_axis.low)
        first, last = np.searchsorted(bands, other_axis.low + inset), np.searchsorted(bands, other_axis.high - inset)
        for border, sign in ((lines[0], -1), (lines[-1], 1)):
            beyond = tokens & (sign * (centres[index] - border) > 0)
            strip = min(border + 0.75 * sign, border + 2.5 * sign), max(border + 0.75 * sign, border + 2.5 * sign)
            if not beyond.any() or np.mean([other_axis.has_line((y - 0.3, y + 0.3), strip) for y in bands[1:-1]]) > 0.6:
                continue  # The grid goes on.
            distances = np.maximum(axis.low - border, border - axis.high)
            near = beyond & is_within[1 - index] & (distances < distances[beyond].min() + _NEAR_DISTANCE)
            if near.any() and (first != last)[near].mean() < 0.15:
                fills_bands = len(set(first[near])) >= 0.7 * (len(bands) - 1)
                has_same_size = abs(np.log(np.median(heights[near]) / np.median(heights[is_inside]))) < 0.25
                if not index and not has_same_size:  # Small print with more lines than the grid has rows is prose.
                    line_count = 1 + (np.diff(np.sort(centres[1][near])) > 0.7 * np.median(heights[near])).sum()
                    fills_bands &= line_count < 1.3 * len(set(first[near]))
                is_adjacent = distances[near].min() < _NEAR_DISTANCE
                if (fills_bands and (is_adjacent or not index)) or (
                    is_adjacent and has_same_size and page.is_number[near].any()
                ):
                    continue
            is_outside |= beyond
    return is_inside, is_outside


def drop_unsupported_columns(
    axes: tuple[Axis, Axis], tokens: np.ndarray, columns: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return `columns` without the edges inside a ruled column that have text on both sides in under two rows."""
    lines, coverages = axes[0].find_lines((rows[0], rows[-1]))
    distances = np.abs(columns[:, None] - lines[coverages > MIN_LINE_COVERAGE]).min(1, initial=np.inf)
    is_kept = distances < 0.4
    if is_kept.sum() < max(_MIN_LINE_COUNT, 0.6 * len(columns)):
        return columns
    is_kept[[0, -1]] = True
    x, y = ((axis.low[tokens] + axis.high[tokens]) / 2 for axis in axes)
    ruled, row_indices = columns[is_kept], np.searchsorted(rows, y)
    for index in np.flatnonzero(~is_kept):
        in_band = np.searchsorted(ruled, x) == np.searchsorted(ruled, columns[index])
        is_before = x < columns[index]
        is_kept[index] = len(np.intersect1d(row_indices[in_band & is_before], row_indices[in_band & ~is_before])) >= 2
    return columns[is_kept]
