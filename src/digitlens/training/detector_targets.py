"""Converts word boxes to the target maps and loss weights of the text detector."""

import math
from collections.abc import Iterable

import numpy as np

from digitlens.imageops.preprocessing import DETECTOR_STRIDE, KERNEL_EXTENSION, KERNEL_HEIGHT, TARGET_TEXT_HEIGHT
from digitlens.synthesis.word_boxes import Word

_KERNEL, _SMALL, _SIDEWAYS, _OFFSET, _LOG_HEIGHT, _SLOPE = range(6)
_REQUIRED_HEIGHTS = 9, 50  # Text of these heights in pixels must be detected,
_PERMITTED_HEIGHTS = 6.5, 68  # and text of these may be.
_SMALL_HEIGHT, _AMBIGUOUS_SMALL_HEIGHT = 10, 13


def _add_word(targets: np.ndarray, weights: np.ndarray, word: Word) -> None:
    """Write the supervision for `word` into `targets` and `weights`."""
    height, corners = word.height, word.corners.tolist()
    start, end = (
        ((corners[i][0] + corners[j][0]) / 2, (corners[i][1] + corners[j][1]) / 2) for i, j in ((0, 3), (1, 2))
    )
    is_sideways = abs(end[1] - start[1]) > abs(end[0] - start[0])
    if is_sideways:
        start, end, targets, weights = start[::-1], end[::-1], targets.swapaxes(1, 2), weights.swapaxes(1, 2)
    (x0, y0), (x1, y1) = sorted((start, end))
    is_exact, (row_count, column_count) = word.supervision == "exact", targets.shape[1:]
    slope = (y1 - y0) / max(x1 - x0, 1e-3)
    padding = max(KERNEL_EXTENSION * height, DETECTOR_STRIDE / 2) + (0 if is_exact else 0.4 * height)
    left, right = (int(min(max(x / DETECTOR_STRIDE + 0.5, 0), column_count)) for x in (x0 - padding, x1 + padding))
    top, bottom = (
        int(min(max(y / DETECTOR_STRIDE + 1, 0), row_count)) for y in (min(y0, y1) - height - 4, max(y0, y1) + height)
    )
    if left == right or top == bottom:
        return
    xs, ys = np.arange(left + 0.5, right) * DETECTOR_STRIDE, np.arange(top + 0.5, bottom)[:, None] * DETECTOR_STRIDE
    offset = y0 + (xs - x0) * slope - ys
    distance = np.abs(offset)
    target, weight = targets[:, top:bottom, left:right], weights[:, top:bottom, left:right]
    kernel = distance <= max(height * KERNEL_HEIGHT / 2, DETECTOR_STRIDE / 2)
    channel = _SIDEWAYS if is_sideways else _KERNEL
    if not is_exact:  # The true kernel lies somewhere in this band.
        band = distance <= max(0.55 * height, DETECTOR_STRIDE)
        weight[channel][band & (target[channel] == 0)] = 0
        if height < 1.3 * _AMBIGUOUS_SMALL_HEIGHT:
            weight[_SMALL][distance <= height] = 0
        if word.supervision == "approximate" and _REQUIRED_HEIGHTS[0] <= height <= 0.9 * _REQUIRED_HEIGHTS[1]:
            kernel = (distance <= max(height * KERNEL_HEIGHT * 0.4, DETECTOR_STRIDE / 2)) & (xs >= x0) & (xs <= x1)
            target[channel][kernel] = weight[channel][kernel] = 1
        return
    if height < _SMALL_HEIGHT:
        target[_SMALL][distance <= max(height * 0.6, DETECTOR_STRIDE)] = 1
    elif height < _AMBIGUOUS_SMALL_HEIGHT:
        weight[_SMALL][distance <= height] = 0
    if not _PERMITTED_HEIGHTS[0] <= height <= _PERMITTED_HEIGHTS[1]:
        return
    # A small word has few cells, yet matters as much as a large one.
    word_weight = min(max(math.sqrt(40 / max(int(np.count_nonzero(kernel)), 1)), 1), 2.5)
    target[channel][kernel] = 1
    weight[channel][kernel] = word_weight * (_REQUIRED_HEIGHTS[0] <= height <= _REQUIRED_HEIGHTS[1])
    if is_sideways:
        if len(word.text) == 1:  # A single sideways digit can't always be told from an upright one.
            weight[_KERNEL][distance <= 0.7 * height] = 0
        return
    geometry_mask = distance <= height * KERNEL_HEIGHT * 0.7
    np.copyto(target[_OFFSET], offset / height, where=geometry_mask)
    target[_LOG_HEIGHT][geometry_mask], target[_SLOPE][geometry_mask] = math.log(height / TARGET_TEXT_HEIGHT), slope
    np.copyto(weight[_OFFSET:], word_weight, where=geometry_mask)


def compute_targets(words: Iterable[Word], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the targets and weights, each (6, rows, columns), of an image of `shape` with `words`.

    The channels are those of `DetectorNet`. A weight of 0 means that the output may take any value.
    """
    targets, weights = np.zeros((2, 6, shape[0] // DETECTOR_STRIDE, shape[1] // DETECTOR_STRIDE), np.float32)
    weights[:_OFFSET] = 1
    for word in words:
        _add_word(targets, weights, word)
    return targets, weights
