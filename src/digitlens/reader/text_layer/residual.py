"""The content of a page that its trusted text does not account for: images, outlines, annotations, untrusted text."""

import cv2
import numpy as np

from digitlens.document.records import Box
from digitlens.imageops.morphology import create_box_kernel

_ANTIALIASING_MARGIN = 2  # pixels
_REDUCTION = 2
# In reduced pixels. A longer straight edge is a ruling line or a fill, and a smaller mark is a dot or a line's corner.
_MIN_LINE_LENGTH, _MIN_MARK_WIDTH, _MIN_MARK_HEIGHT = 17, 4, 6
_MIN_EDGE_CONTRAST, _MIN_STROKE_CONTRAST = 16, 80  # grey levels


def copy_boxes(source: np.ndarray, destination: np.ndarray, boxes: list[Box]) -> None:
    """Copy the pixels in and immediately around each of `boxes` from `source` to `destination`."""
    margin = _ANTIALIASING_MARGIN
    for left, top, width, height in boxes:
        rows = slice(max(top - margin, 0), max(top + height + margin, 0))
        columns = slice(max(left - margin, 0), max(left + width + margin, 0))
        destination[rows, columns] = source[rows, columns]


def find_marks(image: np.ndarray) -> list[Box]:
    """Return the boxes of everything in `image` that could be writing: its edges, except for long straight ones."""
    if min(image.shape) < _REDUCTION * _MIN_MARK_WIDTH:
        return []
    height, width = (side // _REDUCTION for side in image.shape)
    reduced = cv2.resize(
        image[: height * _REDUCTION, : width * _REDUCTION], (width, height), interpolation=cv2.INTER_AREA
    )
    gradient = cv2.morphologyEx(reduced, cv2.MORPH_GRADIENT, create_box_kernel(3, 3))
    edges = cv2.threshold(gradient, _MIN_EDGE_CONTRAST, 255, cv2.THRESH_BINARY)[1]
    left, top, width, height = cv2.boundingRect(edges)
    if not width:
        return []
    reduced, edges = reduced[top : top + height, left : left + width], edges[top : top + height, left : left + width]
    # Dense text has edges everywhere, so lines are identified by the constancy of the image along them.
    for kernel in create_box_kernel(_MIN_LINE_LENGTH, 1), create_box_kernel(1, _MIN_LINE_LENGTH):
        variation = cv2.morphologyEx(reduced, cv2.MORPH_GRADIENT, kernel)
        is_constant = cv2.threshold(variation, _MIN_EDGE_CONTRAST // 2, 255, cv2.THRESH_BINARY_INV)[1]
        edges = cv2.subtract(edges, cv2.dilate(is_constant, kernel))
    contours = cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))[0]
    return [
        Box(*(_REDUCTION * value for value in box))
        for box in map(cv2.boundingRect, contours)
        if min(box[2:]) >= _MIN_MARK_WIDTH and max(box[2:]) >= _MIN_MARK_HEIGHT
    ]


def is_struck_through(graphics: np.ndarray, box: Box) -> bool:
    """Return whether a thin horizontal line in `graphics` crosses the middle of `box` over its whole width."""
    inset = box.height // 5
    band = graphics[box.top + inset : box.bottom - inset, box.left : box.right]
    centre_column = band[:, band.shape[1] // 2].tolist() if band.size else [0]
    if max(centre_column) - min(centre_column) < _MIN_STROKE_CONTRAST:
        return False
    levels = band.astype(int)
    contrast = np.minimum(np.abs(levels - levels[0]), np.abs(levels - levels[-1]))
    return bool(((contrast >= _MIN_STROKE_CONTRAST).mean(1) > 0.9).any())
