"""Data augmentation of line images."""

import math

import cv2
import numpy as np

from digitlens.imageops.preprocessing import LINE_HEIGHT
from digitlens.synthesis.dice import Dice


def augment_line(rng: Dice, pixels: np.ndarray) -> np.ndarray:
    """Return the uint8 line image `pixels` with a random warp, stroke width, blur, contrast variation and noise."""
    strength = rng.uniform(0.3, 1.0)
    line: np.ndarray = _warp_line(rng, pixels, strength).astype(np.float32)
    height, width = line.shape
    if rng.bernoulli(0.25):  # Thicker or thinner strokes.
        morphed = rng.choice((cv2.erode, cv2.dilate))(line, np.ones((2, 2), np.uint8))
        line += rng.uniform(0.3, 1) * (morphed - line)
    if rng.bernoulli(0.2):
        line = cv2.GaussianBlur(line, (0, 0), rng.uniform(0.4, 0.9))
    mean, standard_deviation = (value.item() for value in cv2.meanStdDev(line))
    if rng.bernoulli(0.3):  # Local contrast variation.
        line = mean + (line - mean) * (1 + 0.25 * rng.sample_smooth_noise((height, width), rng.uniform(6, 20))).clip(
            0.4, 1.3
        )
    if rng.bernoulli(0.4):
        line += rng.sample_smooth_noise((height, width), rng.uniform(1, 3)) * (standard_deviation * rng.uniform(0, 0.2))
    return line.clip(0, 255).astype(np.uint8)


def _warp_line(rng: Dice, pixels: np.ndarray, strength: float) -> np.ndarray:
    """Apply a random affine and elastic warp, whose magnitude is proportional to `strength`."""
    y_scale = math.exp(rng.uniform_symmetric(0.18 * strength))
    x_scale = y_scale * math.exp(rng.uniform_symmetric(0.4 * strength))  # the range of test-time augmentation
    width = max(12, round(pixels.shape[1] * x_scale + rng.uniform(-2, 4)))
    xs = np.arange(width, dtype=np.float32) - (width - 1) / 2
    ys = np.arange(LINE_HEIGHT, dtype=np.float32)[:, None] - (LINE_HEIGHT - 1) / 2
    x_shear, y_shear = rng.uniform_symmetric(0.3 * strength), rng.uniform_symmetric(strength * min(0.08, 5 / width))
    elastic_amplitude = rng.uniform(0, 1.3 * strength)
    map_x = (
        (xs + x_shear * ys) / x_scale
        + rng.uniform_symmetric(2)
        + elastic_amplitude * rng.sample_smooth_noise((LINE_HEIGHT, width), 12)
    )
    map_y = (
        (ys + y_shear * xs) / y_scale
        + rng.uniform_symmetric(2.5 * strength)
        + elastic_amplitude * rng.sample_smooth_noise((LINE_HEIGHT, width), 12)
    )
    map_x, map_y = map_x + (pixels.shape[1] - 1) / 2, map_y + (LINE_HEIGHT - 1) / 2
    return cv2.remap(pixels, map_x, map_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
