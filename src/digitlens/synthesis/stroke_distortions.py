"""Random distortions of a glyph's strokes that imitate fast handwriting. Lengths are in digit heights."""

import cv2
import numpy as np

from digitlens.synthesis.dice import Dice
from digitlens.synthesis.glyph_sets import Strokes
from digitlens.synthesis.glyph_templates import interpolate_spline


def _smooth_corners(rng: Dice, stroke: np.ndarray) -> np.ndarray:
    """Apply a moving average along `stroke`."""
    window = min(rng.choice((3, 3, 5)), len(stroke) // 8 * 2 + 1)
    return cv2.blur(stroke, (1, window), borderType=cv2.BORDER_REPLICATE)


def _perturb_end(rng: Dice, stroke: np.ndarray) -> np.ndarray:
    """Truncate the end of `stroke`, or extend it with a short curve."""
    if rng.bernoulli(0.4):
        arc_length = np.r_[0, np.hypot(*np.diff(stroke, axis=0).T).cumsum()]
        return stroke[: max(4, np.searchsorted(arc_length, arc_length[-1] - rng.uniform(0, 0.12)))]
    heading = complex(*(stroke[-1] - stroke[-3]))
    step = heading / max(abs(heading), 1e-6) * rng.uniform(0.01, 0.055)
    tail = np.cumsum(step * np.exp(1j * rng.gauss(0, 0.5) * np.arange(1, 5)))
    return np.vstack([stroke, stroke[-1] + np.column_stack([tail.real, tail.imag])])


def _is_in_writing_order(stroke: np.ndarray) -> bool:
    """Return False for a skeleton's contour, which is closed and has no pen order."""
    return len(stroke) > 5 and bool(np.abs(stroke[0] - stroke[-1]).sum() > 0.05)


def _join_strokes(rng: Dice, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Connect the end of `first` to the start of `second`, such as the stem of a 7 to its bar."""
    midpoint = (first[-1] + second[0]) / 2 + rng.sample_white_noise(1, 2)[0] * 0.05
    return np.vstack([first, interpolate_spline(np.array([first[-1], midpoint, second[0]])), second])


def distort_trajectories(rng: Dice, strokes: Strokes, strength: float) -> Strokes:
    """Join, smooth, extend and shift the strokes that have a pen order; `strength` is from 0 to 1."""
    if len(strokes) == 2 and all(map(_is_in_writing_order, strokes)) and rng.bernoulli(0.3 * strength):
        is_near = np.hypot(*(strokes[0][-1] - strokes[1][0])) < 0.75
        strokes = [_join_strokes(rng, *strokes)] if is_near else strokes
    distorted: Strokes = []
    for stroke in strokes:
        if _is_in_writing_order(stroke):
            if rng.bernoulli(0.6 * strength):
                stroke = _smooth_corners(rng, stroke)
            if rng.bernoulli(0.6 * strength):
                stroke = _perturb_end(rng, stroke)
            if rng.bernoulli(0.5 * strength):
                stroke = _perturb_end(rng, stroke[::-1])[::-1]
            # A linear drift along the stroke opens its closed loops.
            stroke = stroke + np.arange(len(stroke))[:, None] / len(stroke) * rng.sample_white_noise(1, 2) * [
                0.1 * strength,
                0.03,
            ]
        distorted.append(stroke + rng.sample_white_noise(1, 2) * 0.04 * strength if distorted else stroke)
    return distorted


def warp_glyph(rng: Dice, strokes: Strokes, strength: float) -> Strokes:
    """Apply a random midline shift, taper, bend and sinusoidal displacement; `strength` is from 0 to 1."""
    points = np.concatenate(strokes)
    centre_x, amplitude = (points[:, 0].min() + points[:, 0].max()) / 2, 1.4 * strength**0.7
    midline_shift, taper, bend = (
        rng.uniform_symmetric(0.11 * amplitude),
        rng.uniform_symmetric(0.5 * amplitude),
        rng.uniform_symmetric(0.3 * amplitude),
    )
    xs, ys = points[:, 0] - centre_x, points[:, 1].clip(0, 1) - 0.5
    points = np.column_stack([xs * (1 + taper * ys) + bend * ys**2, points[:, 1] + midline_shift * np.cos(np.pi * ys)])
    phase = np.array([rng.uniform(0, 7), rng.uniform(0, 7)])
    points += rng.uniform(0, 0.05) * np.sin(points[:, ::-1] * rng.uniform(3, 7) + phase)
    return np.split(points, np.cumsum([len(stroke) for stroke in strokes[:-1]]))
