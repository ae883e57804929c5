"""Greyscale conversion that preserves the contrast between colours of equal luminance."""

from operator import itemgetter

import cv2
import numpy as np

from digitlens.images.pixels import split_into_bands

_LUMA = np.array([0.299, 0.587, 0.114])
# A gradient is an edge if its RGB magnitude exceeds both this value and this fraction of the maximum.
_MIN_EDGE_MAGNITUDE, _MIN_EDGE_FRACTION = 12, 0.25
_MIN_VISIBLE_COSINE, _MIN_LOST_EDGE_COUNT = 0.2, 6
_TILT = 0.5  # a tangent


def convert_to_greyscale(pixels: np.ndarray) -> np.ndarray:
    """Project RGB `pixels` onto the principal axis of their edge gradients; return greyscale input unchanged.

    Polarity is preserved, and no value is clipped.
    """
    if pixels.ndim == 2:
        return pixels
    axis = _compute_principal_edge_axis(pixels).tolist()
    weights = [component / sum(map(abs, axis)) for component in axis]
    offset = -255 * sum(weight for weight in weights if weight < 0)
    # OpenCV vectorises the transform only from three channels to three. Bands bound the memory of the spare two.
    matrix, result = np.array([[*weights, offset]] * 3), np.empty(pixels.shape[:2], np.uint8)
    for rows in split_into_bands(*result.shape):
        cv2.extractChannel(cv2.transform(pixels[rows], matrix), 0, result[rows])
    return result


def _compute_principal_edge_axis(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    # The sample size grows with the square root of the area: fast for a crop, yet it finds one number on a page.
    step = max(1, round((height * width) ** 0.25 / 5))
    size = (max(2, width // step), max(1, height // step))
    sample = cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST)
    gradients = cv2.subtract(sample[:, 1:], sample[:, :-1], dtype=cv2.CV_32F).reshape(-1, 3)
    squared_lengths = np.square(gradients) @ np.ones(3, np.float32)
    threshold = max(_MIN_EDGE_MAGNITUDE**2, _MIN_EDGE_FRACTION**2 * squared_lengths.max())
    edges = gradients.compress(squared_lengths > threshold, axis=0)
    if not len(edges):
        return _LUMA
    axis = _tilt_towards_lost_edges(_compute_principal_axis(edges), edges)
    return axis if axis @ _LUMA >= 0 else -axis


def _compute_principal_axis(edges: np.ndarray) -> np.ndarray:
    return cv2.eigen(cv2.mulTransposed(edges, True, dtype=cv2.CV_64F))[2][0]


def _tilt_towards_lost_edges(axis: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the unit `axis`, tilted if that reveals `edges` at right angles to it, as of red on green beside black."""
    min_projections = _MIN_VISIBLE_COSINE * np.sqrt(np.square(edges) @ np.ones(3, np.float32))

    def select_lost_edges(direction: np.ndarray) -> np.ndarray:
        return edges[np.abs(edges @ direction) < min_projections]

    if len(lost_edges := select_lost_edges(axis)) < _MIN_LOST_EDGE_COUNT:
        return axis
    tilt = _TILT * _compute_principal_axis(lost_edges)
    lost_count, tilted = min(
        ((len(select_lost_edges(direction)), direction) for direction in (axis + tilt, axis - tilt)), key=itemgetter(0)
    )
    return tilted if lost_count < len(lost_edges) / 2 else axis
