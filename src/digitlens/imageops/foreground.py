"""Foreground extraction: the black-hat transform and removal of ruling lines."""

import cv2
import numpy as np

from digitlens.imageops.morphology import create_box_kernel


def compute_black_hat(image: np.ndarray, height: float) -> np.ndarray:
    """Return the black-hat transform of `image`: how much darker than the background strokes of text `height` are."""
    side = int(0.8 * height) | 1
    background = cv2.morphologyEx(cv2.blur(image, (3, 3)), cv2.MORPH_CLOSE, create_box_kernel(side, side))
    return cv2.subtract(background, image)


def remove_ruling_lines(
    foreground: np.ndarray, horizontal_mask: np.ndarray, vertical_mask: np.ndarray, max_gap: int, min_intensity: float
) -> np.ndarray:
    """Erase `foreground` under the two line masks, and reconnect crossing strokes over gaps up to `max_gap` pixels."""
    remainder = np.where(horizontal_mask | vertical_mask, 0, foreground).astype(np.uint8)
    strokes = np.where(cv2.blur(remainder, (2, 2)) > 0.6 * min_intensity, remainder, 0)  # Noise would bridge the line.
    for mask, kernel in (
        (horizontal_mask, create_box_kernel(1, max_gap | 1)),
        (vertical_mask, create_box_kernel(max_gap | 1, 1)),
    ):
        if mask.any():
            bridged = cv2.morphologyEx(cv2.dilate(strokes, kernel.T[:3, :3]), cv2.MORPH_CLOSE, kernel)
            remainder = np.where(mask, np.maximum(np.minimum(bridged, foreground), remainder), remainder)
    return remainder
