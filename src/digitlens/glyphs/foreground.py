"""Foreground extraction that is independent of polarity and illumination."""

import cv2
import numpy as np

_MIN_CONTRAST = 12  # grey levels; lower contrast is background noise


def extract_foreground(greyscale_image: np.ndarray, max_stroke_width: float) -> np.ndarray:
    """Return a float32 map of strokes up to `max_stroke_width` wide: 0 for background, about 1 for foreground."""
    dark_response, light_response = (
        _compute_black_hat(image, max_stroke_width) for image in (greyscale_image, 255 - greyscale_image)
    )
    # With the wrong polarity, the background between strokes responds, which covers a larger area.
    coverages = [
        np.concatenate([foreground[0], foreground[-1], foreground[:, 0], foreground[:, -1]]).mean() + foreground.mean()
        for foreground in (dark_response, light_response)
    ]
    peaks = [foreground.max() for foreground in (dark_response, light_response)]
    foreground = dark_response if coverages[0] * peaks[1] <= coverages[1] * peaks[0] else light_response
    threshold, _ = cv2.threshold(foreground, 0, 255, cv2.THRESH_OTSU)
    background_values, foreground_values = foreground[foreground <= threshold], foreground[foreground > threshold]
    background_level = float(np.median(background_values)) if background_values.size else 0.0
    if not foreground_values.size or (contrast := float(np.quantile(foreground_values, 0.9)) - background_level) < max(
        _MIN_CONTRAST, 3 * background_level
    ):
        return np.zeros(greyscale_image.shape, np.float32)
    return ((foreground.astype(np.float32) - background_level) / contrast).clip(0, None)


def _compute_black_hat(greyscale_image: np.ndarray, max_stroke_width: float) -> np.ndarray:
    kernel_size = 2 * max(2, round(max_stroke_width / 2)) + 1
    return cv2.morphologyEx(greyscale_image, cv2.MORPH_BLACKHAT, np.ones((kernel_size, kernel_size), np.uint8))
