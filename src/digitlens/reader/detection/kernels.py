"""Converts the detector's output cells into text regions, one for each connected text kernel."""

from itertools import pairwise

import cv2
import numpy as np

from digitlens.document.records import Box
from digitlens.imageops.preprocessing import DETECTOR_STRIDE, KERNEL_EXTENSION, TARGET_TEXT_HEIGHT
from digitlens.reader.regions import TextRegion

# Column indices in a cell array: row, column, then the network's output maps.
KERNEL, SMALL_TEXT, SIDEWAYS, OFFSET, LOG_HEIGHT, SLOPE = range(2, 8)
_MIN_SCORE = 0.55
_MIN_SIDEWAYS_CELLS, _MIN_SIDEWAYS_LOGIT = 5, 0.8


def _fit_region(
    xs: np.ndarray, ys: np.ndarray, weights: np.ndarray, height: float, slope: float, score: float
) -> TextRegion:
    """Fit a region to the centre-line points (`xs`, `ys`) that one text kernel predicts. `weights` sum to 1."""
    inset = KERNEL_EXTENSION * height - DETECTOR_STRIDE / 2
    min_x, max_x = cv2.minMaxLoc(xs)[:2]
    left, right = min_x + inset, max_x - inset
    if right - left < 0.3 * height:
        left, right = (left + right) / 2 - 0.15 * height, (left + right) / 2 + 0.15 * height
    mean_x, mean_y = float(xs @ weights), float(ys @ weights)
    # Least-squares slope with the network's predicted slope as a prior, which a long kernel outweighs.
    spread, prior = (xs - mean_x) * weights, 0.5 * height**2
    slope = float((spread @ ys + prior * slope) / (spread @ xs + prior))
    knot_count = int((right - left) / (4 * height))
    knots = np.linspace(left, right, knot_count) if knot_count > 2 else np.array([left, right])
    centre_ys = slope * knots + (mean_y - slope * mean_x)
    if knot_count > 2:
        nearest = np.rint((xs - left) / (knots[1] - left)).astype(int).clip(0, knot_count - 1)
        bends = np.bincount(nearest, weights * (ys - mean_y - slope * (xs - mean_x)))
        centre_ys += bends / np.bincount(nearest, weights)
    return TextRegion(knots, centre_ys, height, slope, score)


def _draw_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a mask of `cells`, which are rows of (row, column, *maps), and their rows and columns in it."""
    rows, columns = cells[:, :2].astype(int).T
    mask = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    mask[rows, columns] = 1
    return mask, rows, columns


def extract_regions(cells: np.ndarray) -> list[TextRegion]:
    """Return one region for each connected text kernel in `cells`."""
    if not len(cells):
        return []
    mask, rows, columns = _draw_cells(cells)
    labels: np.ndarray = cv2.connectedComponents(mask, connectivity=4)[1][rows, columns]
    cells = cells[labels.argsort(kind="stable")]  # Each kernel becomes a slice.
    bounds = np.bincount(labels).cumsum()
    weights = 1 / (1 + np.exp(-cells[:, KERNEL]))
    heights = TARGET_TEXT_HEIGHT * np.exp(cells[:, LOG_HEIGHT].clip(-2, 2))
    ys, xs = np.ascontiguousarray((cells[:, :2].T + 0.5) * DETECTOR_STRIDE)
    ys += cells[:, OFFSET] * heights
    terms = weights * np.array([np.ones(len(cells)), weights, heights, cells[:, SLOPE]])
    regions = []
    for (start, stop), (total, *sums) in zip(
        pairwise(bounds.tolist()), np.add.reduceat(terms, bounds[:-1], axis=1).T.tolist(), strict=True
    ):
        score, height, slope = (value / total for value in sums)
        if score >= _MIN_SCORE and total * DETECTOR_STRIDE**2 > 0.1 * height**2:
            regions.append(
                _fit_region(xs[start:stop], ys[start:stop], weights[start:stop] / total, height, slope, score)
            )
    return regions


def extract_sideways_boxes(cells: np.ndarray, zoom: np.ndarray) -> list[tuple[float, Box]]:
    """Return the mean logit and page box of each tall sideways kernel in `cells`, found at `zoom`."""
    if len(cells) < _MIN_SIDEWAYS_CELLS:
        return []
    mask, rows, columns = _draw_cells(cells)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    logits = np.bincount(labels[rows, columns].astype(int), cells[:, SIDEWAYS]) / statistics[:, 4].clip(1)
    boxes = np.rint(statistics[:, :4] * DETECTOR_STRIDE / np.tile(zoom[::-1], 2)).astype(int)
    is_text = (
        (statistics[:, 4] >= _MIN_SIDEWAYS_CELLS) & (boxes[:, 3] > 1.5 * boxes[:, 2]) & (logits > _MIN_SIDEWAYS_LOGIT)
    )
    return list(zip(logits[is_text].tolist(), map(Box._make, boxes[is_text].tolist()), strict=True))
