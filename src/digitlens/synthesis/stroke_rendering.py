"""Rasterises pen strokes with round, broad and pointed nibs."""

import cv2
import numpy as np

from digitlens.synthesis.dice import Dice
from digitlens.synthesis.glyph_sets import Strokes
from digitlens.synthesis.rendered_text import DIGIT_HEIGHT, MASK_HEIGHT

_SUPERSAMPLING = 2  # for anti-aliasing and sub-pixel stroke widths


def _select_downstrokes(paths: Strokes, slant: float) -> np.ndarray:
    """Return the segments that point downwards, on which a pointed nib draws a wider line."""
    steps = np.concatenate([np.stack([path[:-1], path[1:]], 1) for path in paths])
    dx, dy = (steps[:, 1] - steps[:, 0]).T
    return steps[dy - slant * dx > 0.6 * np.hypot(dx, dy)]


def render_strokes(rng: Dice, strokes: Strokes, ligatures: Strokes, width: int, stroke_width: float) -> np.ndarray:
    """Rasterise `strokes` and the lighter `ligatures`, both in pixels. `stroke_width` is in digit heights."""
    canvas = np.zeros((MASK_HEIGHT * _SUPERSAMPLING, width * _SUPERSAMPLING), np.uint8)
    thickness = max(1, round(stroke_width * DIGIT_HEIGHT * _SUPERSAMPLING))
    paths, ligature_paths = (
        [(stroke * _SUPERSAMPLING).astype(np.int32) for stroke in group] for group in (strokes, ligatures)
    )
    cv2.polylines(canvas, ligature_paths, False, rng.randint(110, 255), rng.randint(-(-thickness // 2), thickness))
    nib = rng.weighted_choice({"round": 52, "broad": 18, "pointed": 30}) if thickness > 2 and paths else "round"
    if nib == "broad":
        tilt = rng.uniform(-0.2, 0.8)
        shifts = np.arange(thickness) - thickness // 2
        paths = [path + np.array([shift, int(shift * tilt)], np.int32) for path in paths for shift in shifts]
        thickness = rng.randint(1, 3)
    elif nib == "pointed":
        hairline = max(2, round(thickness * rng.uniform(0.3, 0.7)))
        cv2.polylines(canvas, paths, False, rng.randint(120, 255), hairline)
        paths, thickness = list(_select_downstrokes(paths, rng.uniform(0, 0.6))), thickness + rng.randint(0, 2)
    cv2.polylines(canvas, paths, False, 255, thickness)
    return cv2.resize(canvas, (width, MASK_HEIGHT), interpolation=cv2.INTER_AREA)


def vary_pressure(rng: Dice, ink: np.ndarray) -> np.ndarray:
    """Modulate the intensity and width of the strokes with smooth noise."""
    if rng.bernoulli(0.4):  # Uneven ink flow.
        flow = 1 + rng.sample_smooth_noise(ink.shape, rng.uniform(3, 10)) * 0.33
        ink = (cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.7, 1.3)) * flow.clip(0.4, 2) * 1.3).clip(0, 255)
    pressure = 0.8 + rng.sample_smooth_noise(ink.shape, rng.log_uniform(2, 20)) * rng.uniform(0, 0.28)
    return (ink * pressure.clip(0.27, 1)).astype(np.uint8)
