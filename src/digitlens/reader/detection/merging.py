"""Merges detections across scales and fragments into one region for each run of text."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from digitlens.reader.layout.reading_order import group_into_lines
from digitlens.reader.regions import TextRegion

# Overlapping regions with a greater height ratio are competing detections, not duplicates.
MAX_DUPLICATE_HEIGHT_RATIO = 1.65


def compute_weighted_median(values: ArrayLike, weights: ArrayLike) -> float:
    order = np.argsort(values)
    totals = np.cumsum(np.take(weights, order))
    return float(np.take(values, order[np.searchsorted(totals, totals[-1] / 2)]))


def _get_endpoints(regions: Sequence[TextRegion]) -> np.ndarray:
    return np.array([(s.xs[0], s.ys[0], s.xs[-1], s.ys[-1], s.height) for s in regions])


def estimate_skew(regions: Sequence[TextRegion]) -> float:
    """Estimate the slope of the page's text lines from `regions`."""
    if len(regions) < 2:
        return regions[0].slope if regions else 0.0
    slopes, lengths = [region.slope for region in regions], [region.length / region.height for region in regions]
    initial_skew, ends = compute_weighted_median(slopes, lengths), _get_endpoints(regions)
    # A short region's slope is biased towards 0; a line fitted through adjacent regions is not.
    for group in group_into_lines(ends, initial_skew, max_vertical_offset=0.6, gap=5, size_ratio=1.5):
        if len(group) > 1:
            dx, dy = ((ends[group, :2] + ends[group, 2:4]) / 2 - ends[group[0], :2]).T
            dx = dx - dx.mean()
            slopes.append(dx @ dy / max(dx @ dx, 1e-9))
            lengths.append(2 * np.ptp(dx) / ends[group, 4].mean() * (len(group) - 1) / len(group))
    return compute_weighted_median(slopes, lengths)


def suppress_duplicates(ranked_regions: Sequence[TextRegion], shape: tuple[int, ...]) -> list[TextRegion]:
    """Return the parts of `ranked_regions` (best first) that no earlier region of similar height covers."""
    if len(ranked_regions) < 2:
        return list(ranked_regions)
    cell = max(min(region.height for region in ranked_regions) / 4, math.sqrt(shape[0] * shape[1]) / 2500)
    covered = np.zeros((int(shape[0] / cell) + 1, int(shape[1] / cell) + 1), np.float32)  # text heights
    retained = []
    for region in ranked_regions:
        xs = np.linspace(region.xs[0], region.xs[-1], int(4 * region.length / region.height) + 3)
        rows = (region.interpolate_y(xs) / cell).astype(int).clip(0, covered.shape[0] - 1)
        ratios = covered[rows, (xs / cell).astype(int).clip(0, covered.shape[1] - 1)] / region.height
        uncovered = (ratios < 1 / MAX_DUPLICATE_HEIGHT_RATIO) | (ratios > MAX_DUPLICATE_HEIGHT_RATIO)
        if uncovered.all():
            parts = [region]
        else:
            ends = np.flatnonzero(np.diff(uncovered, prepend=False, append=False)).reshape(-1, 2)
            parts = [region.slice_x(xs[first], xs[last - 1]) for first, last in ends if last - first > 3]
        for part in parts:
            sides = np.r_[part.xs[0] - 0.15 * part.height, part.xs[1:-1], part.xs[-1] + 0.15 * part.height]
            outline = np.r_[np.c_[sides, part.ys - part.height / 2], np.c_[sides, part.ys + part.height / 2][::-1]]
            cv2.fillPoly(covered, [(outline / cell).astype(np.int32)], part.height)
        retained += parts
    return retained


def _merge_regions(parts: Sequence[TextRegion]) -> TextRegion:
    if len(parts) == 1:
        return parts[0]
    lengths = np.array([part.length + part.height / 2 for part in parts])
    height, slope, score = lengths @ [(part.height, part.slope, part.score) for part in parts] / lengths.sum()
    # Short parts contribute only their centres, because their slopes are noisy.
    points = np.hstack([[p.xs, p.ys] if p.length > 4 * height else [[p.xs.mean()], [p.ys.mean()]] for p in parts])
    xs, ys = points[:, np.argsort(points[0])]
    return TextRegion(xs, ys, height, slope, score).slice_x(parts[0].xs[0], max(part.xs[-1] for part in parts))


def merge_adjacent_regions(regions: Sequence[TextRegion], gap: float) -> list[TextRegion]:
    """Merge consecutive `regions` that are at most `gap` text heights apart, and sort them top to bottom."""
    if len(regions) < 2:
        return list(regions)
    groups = group_into_lines(
        _get_endpoints(regions), estimate_skew(regions), max_vertical_offset=0.36, gap=gap, size_ratio=1.5
    )
    return [_merge_regions([regions[index] for index in group]) for group in groups]
