"""Detects the ruling lines of a dewarped page."""

from collections.abc import Sequence

import cv2
import numpy as np

from digitlens.imageops.morphology import create_box_kernel
from digitlens.reader.tables.dewarping import TEXT_HEIGHT
from digitlens.reader.tables.token_boxes import TokenBoxes

_MAX_THICKNESS = 9  # pixels
_MIN_LENGTH = 2 * TEXT_HEIGHT + 1
_MIN_INTENSITY, _MIN_EDGE_CONTRAST = 2, 13  # grey levels
LineMasks = tuple[np.ndarray, np.ndarray]  # horizontal, vertical


def _compute_horizontal_ridges(
    image: np.ndarray, length: int, max_thickness: int = _MAX_THICKNESS
) -> tuple[np.ndarray, np.ndarray]:
    """Return the horizontal ridge intensity of `image`, and the part of it that persists over `length` pixels."""
    ridges = cv2.morphologyEx(cv2.blur(image, (5, 1)), cv2.MORPH_BLACKHAT, create_box_kernel(1, max_thickness))
    # Widened first, so that a line may drift by a pixel along the way.
    opened = cv2.morphologyEx(cv2.dilate(ridges, create_box_kernel(1, 3)), cv2.MORPH_OPEN, create_box_kernel(length, 1))
    return ridges, cv2.min(opened, ridges)


def _detect_horizontal_lines(image: np.ndarray, text_mask: np.ndarray, page_mask: np.ndarray) -> np.ndarray:
    """Return the intensity of the horizontal lines, excluding those that are only strokes within `text_mask`."""
    ridges, intensities = _compute_horizontal_ridges(image, _MIN_LENGTH)
    intensities *= page_mask
    differences = cv2.absdiff(image[::5, :-2:4], image[::5, 2::4])[page_mask[::5, 2::4] > 0]
    noise = float(np.quantile(differences, 0.6)) if differences.size else 0.0
    # Thresholding at half the peak gives a thick line its true width, and removes ringing beside it.
    floor = cv2.max(
        cv2.dilate(intensities, create_box_kernel(1, _MAX_THICKNESS)) // 2,
        np.full_like(intensities, _MIN_INTENSITY + 0.6 * noise),
    )
    mask = cv2.compare(intensities, floor, cv2.CMP_GT)
    count, labels = cv2.connectedComponents(mask)
    chosen = np.flatnonzero(mask.view(bool))
    components, xs = labels.ravel()[chosen].astype(int), chosen % image.shape[1]
    areas = np.bincount(components, minlength=count)
    in_text, intensity, ridge_intensity, x_sums, x_square_sums = (
        np.bincount(components, weights, count)
        for weights in (text_mask.ravel()[chosen], intensities.ravel()[chosen], ridges.ravel()[chosen], xs, xs * xs)
    )
    areas = areas.clip(1)
    lengths, text_fraction = np.sqrt(12 * (x_square_sums / areas - (x_sums / areas) ** 2).clip(0)), in_text / areas
    # Collinear strokes are connected only by pixels of much lower intensity than their own.
    is_line = (
        (lengths > 0.9 * _MIN_LENGTH)
        & (lengths * (1 - text_fraction) > TEXT_HEIGHT)
        & (intensity > (0.3 + 0.5 * text_fraction) * ridge_intensity)
    )
    rules = np.zeros_like(intensities)
    rules.ravel()[chosen] = intensities.ravel()[chosen] * is_line[components]
    return rules


def draw_text_mask(shape: tuple[int, ...], token_boxes: TokenBoxes, margin: int) -> np.ndarray:
    """Return a mask of `token_boxes`, grown by `margin` pixels, without tall doubtful ones, which may be lines."""
    mask = np.zeros(shape, np.uint8)
    is_text = (token_boxes.height < 2.5 * TEXT_HEIGHT) | (token_boxes.character_confidence > 0.95)
    for left, top, right, bottom in token_boxes.corners[is_text].astype(int).tolist():
        cv2.rectangle(mask, (left - margin, top - margin), (right + margin, bottom + margin), 1, cv2.FILLED)
    return mask


class RulingLines:
    """The horizontal and vertical lines of a dewarped page, as intensity maps."""

    def __init__(self, image: np.ndarray, page_mask: np.ndarray, token_boxes: TokenBoxes) -> None:
        text_mask = draw_text_mask(image.shape, token_boxes, margin=0)
        self.horizontal = _detect_horizontal_lines(image, text_mask, page_mask)
        self.vertical = cv2.transpose(_detect_horizontal_lines(*map(cv2.transpose, (image, text_mask, page_mask))))


def detect_straight_edges(image: np.ndarray, length: int, is_ignored: np.ndarray | None = None) -> LineMasks:
    """Return the edges of at least `length` pixels. These include the borders of shading, and light lines on it."""
    masks = []
    for across, along in (((1, 3), (length | 1, 1)), ((3, 1), (1, length | 1))):
        gradient = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, create_box_kernel(*across))
        mask = cv2.threshold(gradient, _MIN_EDGE_CONTRAST, 1, cv2.THRESH_BINARY)[1]
        if is_ignored is not None:
            mask = cv2.subtract(mask, is_ignored)
        masks.append(cv2.morphologyEx(mask, cv2.MORPH_OPEN, create_box_kernel(*along)))
    return masks[0], masks[1]


def downsample_lines(sources: Sequence[LineMasks], size: Sequence[int]) -> LineMasks:
    """Return the union of `sources` at `size` (width, height), with double lines merged."""
    masks = []
    for direction, across in enumerate(((1, 3), (3, 1))):
        union = np.zeros(size[::-1], np.uint8)
        for source in sources:
            step = -(-source[direction].shape[0] // size[1])
            pooled = cv2.dilate(source[direction], create_box_kernel(*((step, 1) if direction else (1, step))))
            cv2.bitwise_or(union, cv2.resize(pooled, size, interpolation=cv2.INTER_NEAREST_EXACT), union)
        masks.append(cv2.morphologyEx(union, cv2.MORPH_CLOSE, create_box_kernel(*across)))
    return masks[0], masks[1]
