"""Labelled line crops of displays, framed as the detector or a user would frame them."""

import math

import cv2
import numpy as np

from digitlens.imageops.preprocessing import LINE_HEIGHT, TEXT_HEIGHT_FRACTION
from digitlens.synthesis.degradation import degrade_photo
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.display_panels import draw_panel, sample_housing_intensity
from digitlens.synthesis.lines import LineSample
from digitlens.synthesis.rendered_text import DIGIT_HEIGHT, transform_boxes
from digitlens.synthesis.scribe import Scribe


def draw_display_line(rng: Dice, renderer: Scribe, loose: bool = False) -> LineSample:
    """Return the reading of a random seven-segment display or mechanical counter.

    With `loose`, the margins vary as in a crop made by hand instead of as in the detector's output.
    """
    panel = draw_panel(rng, renderer)
    reading = panel.words[0]
    (left, top), (right, bottom) = reading.corners[[0, 2]]
    if loose or rng.bernoulli(0.1):
        text_fraction, position = rng.uniform(0.42, 0.95), rng.uniform(0.15, 0.85)
    else:
        text_fraction = min(TEXT_HEIGHT_FRACTION * math.exp(rng.gauss(-0.02, 0.12)), 0.95)
        position = min(max(rng.gauss(0.5, 0.15), 0.1), 0.9)
    height = DIGIT_HEIGHT / text_fraction
    margin_left, margin_right = (DIGIT_HEIGHT * rng.uniform(0.05, 0.7 if rng.bernoulli(0.7) else 1.8) for _ in range(2))
    width = max(right - left + margin_left + margin_right, 0.5 * height)
    centre = np.array([left + right, top + bottom]) / 2
    angle = rng.gauss(0, 0.05) * min(1, 1.6 * height / width)
    matrix = cv2.getRotationMatrix2D(tuple(centre), math.degrees(angle), 1)
    shear = rng.gauss(0, 0.08)  # Left over from perspective, once the line is rotated to horizontal.
    matrix[0] += (0, shear, -shear * centre[1])
    matrix[:, 2] -= (left - margin_left, top - (height - DIGIT_HEIGHT) * position)
    housing_intensity = sample_housing_intensity(rng, panel)
    crop = cv2.warpAffine(panel.pixels, matrix, (round(width), round(height)), borderValue=housing_intensity)

    source_height = rng.log_uniform(14, DIGIT_HEIGHT) if rng.bernoulli(0.35) else DIGIT_HEIGHT
    crop = cv2.resize(
        crop, None, fx=source_height / DIGIT_HEIGHT, fy=source_height / DIGIT_HEIGHT, interpolation=cv2.INTER_AREA
    )
    crop = degrade_photo(rng, crop, source_height, panel.contrast)
    scale = LINE_HEIGHT / height
    output_width = max(LINE_HEIGHT // 2, round(width * scale * rng.log_uniform(0.85, 1.15)))
    interpolation = cv2.INTER_AREA if len(crop) > LINE_HEIGHT else cv2.INTER_CUBIC
    pixels = cv2.resize(crop, (output_width, LINE_HEIGHT), interpolation=interpolation)
    boxes = transform_boxes(
        np.vstack([panel.boxes, (left, top, right, bottom)]), matrix * [[output_width / width], [scale]]
    )
    return LineSample(pixels, reading.text, boxes[:-1], tuple(boxes[-1]))
