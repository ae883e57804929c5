"""The input geometry and normalisation of the detector and recogniser, shared by training and inference."""

import cv2
import numpy as np

# RecogniserNet takes lines LINE_HEIGHT pixels high, and emits one time step for every TIME_STEP_WIDTH columns.
LINE_HEIGHT = 32
TIME_STEP_WIDTH = 4
TEXT_HEIGHT_FRACTION = 0.7  # digit height as a fraction of LINE_HEIGHT
TEXT_ATTRIBUTES = ("upside-down", "sideways", "struck")

DETECTOR_STRIDE = 4  # pixels for each output cell, in each direction
DETECTOR_SIZE_MULTIPLE = 16  # of the sides of its input
TARGET_TEXT_HEIGHT = 22  # the text height in pixels at which the detector is most accurate
KERNEL_HEIGHT, KERNEL_EXTENSION = 0.5, 0.3  # The text kernel's height and its extension at each end, in text heights.


def normalise_line(image: np.ndarray) -> np.ndarray:
    """Normalise a line `image` so that the background is near 0 and the text near 1, for either polarity."""
    line = image.astype(np.float32)
    column_means = cv2.reduce(line, 0, cv2.REDUCE_AVG)
    line -= cv2.blur(column_means, (2 * len(line) + 1, 1), borderType=cv2.BORDER_REFLECT)
    sorted_values = np.sort(line[::2, :: 1 + line.shape[1] // 600], axis=None)
    low, median, high = (float(sorted_values[int(len(sorted_values) * quantile)]) for quantile in (0.01, 0.5, 0.99))
    foreground = low if median - low >= 0.8 * (high - median) else high
    line -= median
    line *= (1 if foreground > median else -1) / max(abs(foreground - median), 8.0)
    return line.clip(-1.5, 1.5, out=line)


def equalise_contrast(line: np.ndarray) -> np.ndarray:
    """Return `line` with its local contrast equalised, which compensates for partial glare or shadow."""
    high_pass = line - cv2.GaussianBlur(line.astype(np.float32), (0, 0), 7.5, borderType=cv2.BORDER_REFLECT)
    local_contrast = cv2.blur(np.abs(high_pass), (25, 25), borderType=cv2.BORDER_REFLECT)
    median_contrast = np.sort(local_contrast, axis=None)[local_contrast.size // 2]
    high_pass = (high_pass / (local_contrast + 0.3 * median_contrast + 0.3)).clip(-4, 4)
    return ((high_pass - high_pass.min()) * (255 / (np.ptp(high_pass) + 1e-6))).astype(np.uint8)


def normalise_page(image: np.ndarray) -> np.ndarray:
    """Subtract the local mean of `image` and divide by its local contrast, so that a uniform background becomes 0."""
    page = image.astype(np.float32)
    page -= cv2.blur(page, (33, 33), borderType=cv2.BORDER_REFLECT)
    local_contrast: np.ndarray = cv2.blur(np.abs(page), (49, 49), borderType=cv2.BORDER_REFLECT)
    local_contrast += 2.5
    page /= local_contrast
    return page.clip(-6, 6, out=page)
