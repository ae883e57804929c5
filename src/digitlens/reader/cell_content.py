"""Extracts the content of a box, without ruling lines, pre-printed text or strokes of neighbouring boxes."""

from typing import NamedTuple

import cv2
import numpy as np

from digitlens.document.records import Box
from digitlens.imageops.morphology import create_box_kernel
from digitlens.reader.regions import TextRegion

_MAX_DASH_SLOPE = 0.7  # No handwritten 1 leans this far.
_MAX_DASH_SPREAD = 0.09  # the standard deviation about its axis, in text heights; that of digits is about 0.3


class CellContent(NamedTuple):
    """The content of one box on a blank background, with its text region and bounding box in that image."""

    image: np.ndarray
    region: TextRegion
    box: Box
    text_height: float  # of the surrounding text
    column_mask: np.ndarray  # whether each column of the image has foreground
    intensity: float  # peak foreground intensity
    is_dash: bool = False


def extract_cell_content(
    foreground: np.ndarray,
    box: Box,
    height: float,
    min_intensity: float,
    keep_dots: bool = False,
    lines: np.ndarray | None = None,
) -> CellContent | None:
    """Return the connected components of `foreground` that belong to `box`, including their parts outside it.

    Return None if no pixel in `box` exceeds `min_intensity`, or if every component is noise-sized for text of `height`.
    With `keep_dots`, several high-contrast dots count as content, because tables use them for "none" or "ditto".
    `lines` are pixels that were removed from `foreground` as ruling lines. They are restored in the content's image,
    since the recogniser reads digits on a line better than digits that have lost the strokes along it.
    """
    inner = np.s_[max(box.top, 0) : box.bottom, max(box.left, 0) : box.right]
    smoothed = cv2.blur(foreground, (2, 2))
    max_intensity = float(smoothed[inner].max(initial=0))
    if max_intensity <= min_intensity:
        return None
    strokes = (smoothed > max(0.27 * max_intensity, 0.6 * min_intensity)).astype(np.uint8)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(strokes)
    inside = np.bincount(labels[inner].astype(int).ravel(), minlength=count)
    lefts, tops, widths, heights, areas = boxes.T
    is_inside = inside > 0.5 * areas
    # A component that spans two boxes is split at the box edge.
    shared = (inside > 0.2 * areas) & (inside < 0.8 * areas) & (inside > 0.08 * height**2)
    touches_border = (tops == 0) | (tops + heights == len(foreground))
    overlap = np.minimum(tops + heights, box.bottom) - np.maximum(tops, box.top)
    shared &= (widths > 2.2 * height) | (heights > 2.2 * height) | (touches_border & (overlap > 0.6 * height))
    side_distance = np.minimum(abs(lefts + widths / 2 - box.left), abs(lefts + widths / 2 - box.right))
    is_inside &= (side_distance + widths > 0.36 * height) | (heights < 0.3 * height)  # excludes ruling-line residue
    is_inside[0] = shared[0] = False
    mask = (is_inside & ~shared)[labels]
    mask[inner] |= shared[labels[inner]]
    is_stroke = (is_inside | shared) & (np.maximum(widths, heights) > 0.3 * height) & (areas > 0.015 * height**2)
    if (
        keep_dots
        and not is_stroke.any()
        and max_intensity > 2 * min_intensity
        and (is_dot := is_inside & (areas > 0.008 * height**2)).sum() > 1
    ):
        is_stroke = is_dot
    if not is_stroke.any():
        return None
    body = (mask & is_stroke[labels]).astype(np.uint8)
    left, top, width, body_height = cv2.boundingRect(body)
    if (
        min(top + body_height - box.top, box.bottom - top) < min(0.45 * height, body_height + 0.12 * height)
        and body_height < 0.55 * height
    ):
        return None  # part of a neighbouring digit, cut off by the ruling line
    # Keep small components near the text, such as decimal points, and drop distant ones.
    is_near = (
        is_inside
        & ~is_stroke
        & (areas > 0.004 * height**2)
        & (tops > top - 0.2 * height)
        & (tops < top + body_height + 0.2 * height)
    )
    is_near &= (lefts > left - 1.3 * height) & (lefts < left + width + 0.3 * height)
    content_mask = (mask & (is_stroke | is_near)[labels]).astype(np.uint8)
    extent = Box(*cv2.boundingRect(content_mask))
    # Erase only the components of other boxes, so that strokes below the threshold remain visible.
    foreign = cv2.dilate(strokes - content_mask, create_box_kernel(5, 5)) > cv2.dilate(
        content_mask, create_box_kernel(3, 3)
    )
    visible = foreground * ~foreign
    image = 255 - cv2.convertScaleAbs(visible if lines is None else cv2.max(visible, lines), alpha=200 / max_intensity)
    is_dash = _is_dash(body[top : top + body_height, left : left + width], height)
    region = _fit_region(extent, body, height)
    return CellContent(image, region, extent, height, content_mask.any(0), max_intensity, is_dash)


def _is_dash(strokes: np.ndarray, height: float) -> bool:
    """Return whether `strokes`, a mask cropped to its foreground, is one straight and roughly horizontal stroke."""
    if strokes.shape[1] < 0.5 * height or not strokes.any(0).all():
        return False
    moments = cv2.moments(strokes, True)
    slope = moments["mu11"] / max(moments["mu20"], 1e-9)
    variance = (moments["mu02"] - slope * moments["mu11"]) / moments["m00"]
    return abs(slope) < _MAX_DASH_SLOPE and variance < (_MAX_DASH_SPREAD * height) ** 2


def _fit_region(extent: Box, body: np.ndarray, height: float) -> TextRegion:
    """Return the horizontal band that holds most of `body`. As in the detector, its height excludes long descenders."""
    rows = body.sum(1)[extent.top : extent.bottom]
    totals = np.r_[0, np.cumsum(rows)]
    for body_height in range(min(round(1.15 * height), len(rows)), len(rows) + 1):
        window_sums = totals[body_height:] - totals[:-body_height]
        if window_sums.max() >= 0.84 * totals[-1]:
            break
    centre_y = extent.top + (window_sums.argmax() + (len(rows) - body_height) / 2) / 2 + body_height / 2
    band_height = max(0.94 * (body_height + (len(rows) - body_height) / 4), 0.6 * height)
    return TextRegion(np.array([extent.left, extent.right], float), np.array([centre_y, centre_y]), band_height)
