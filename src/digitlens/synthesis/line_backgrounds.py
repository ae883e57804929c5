"""Draws the unlabelled content around one line: rules, neighbouring rows, pen marks, halftones and stamps.

Every function draws on a padded canvas, on which the text occupies `bounds`.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from digitlens.synthesis import degradation, distractors, glyph_templates, texts
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.rendered_text import DIGIT_HEIGHT, RenderedText, composite_patch, crop_to_foreground
from digitlens.synthesis.scribe import Scribe

PADDING_X, PADDING_Y = 48, 20
PADDING_OFFSETS = np.array([PADDING_X, PADDING_Y] * 2)  # moves a box from the rendered text to the canvas

# Pen marks that reach into a cell from the row above, as templates that end at y = 100.
_DESCENDER_TEMPLATES = (
    "40,0 20,50 0,100",
    "40,0 36,60 18,100 0,86",
    "36,0 28,70 10,100 0,80 24,44 60,20",
    "10,0 8,60 14,100",
    "0,70 8,100! 30,50",
)


class Bounds(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


def get_canvas_bounds(rendered: RenderedText) -> Bounds:
    return Bounds(*(rendered.extent + PADDING_OFFSETS).tolist())


def _draw_curve(rng: Dice, canvas: np.ndarray, points: np.ndarray, max_thickness: int = 3) -> None:
    intensity, thickness = rng.randint(130, 255), rng.randint(1, max_thickness)
    cv2.polylines(canvas, [(points * 16).astype(np.int32)], False, intensity, thickness, cv2.LINE_AA, 4)


def _render_legend(rng: Dice, renderer: Scribe) -> np.ndarray:
    text = rng.choice(("kWh", "kW", "kW", "m3", "L1", "T2", "R", "Y", "h", texts.sample_pseudo_word(rng)))
    legend, scale = (
        np.pad(crop_to_foreground(renderer.render_text(rng, "type", text).mask)[0], 3),
        rng.uniform(0.22, 0.48),
    )
    legend = cv2.resize(legend, None, fx=scale * rng.uniform(1, 2.4), fy=scale, interpolation=cv2.INTER_AREA)
    return 255 - legend if rng.bernoulli(0.25) else legend


def draw_display_surround(
    rng: Dice, renderer: Scribe, canvas: np.ndarray, rendered: RenderedText, bounds: Bounds
) -> None:
    """Draw the small legends, bezel and reflections of a meter."""
    left, top, right, bottom = bounds
    for _ in range(rng.choice((0, 1, 1, 2, 3))):
        legend, y, x = _render_legend(rng, renderer), rng.uniform(top - 2, bottom - 10), rng.uniform(left, right)
        position_weights = {
            (right + rng.uniform(2, 12), y): 4,
            (left - rng.uniform(3, 12) - legend.shape[1], y): 2,
            (rendered.boxes[-1, 0] + PADDING_X, rendered.boxes[-1, 1] + PADDING_Y - len(legend)): 1.5,
            (x, bottom + rng.uniform(1, 5)): 2,
            (x, top - rng.uniform(1, 5) - len(legend)): 1,
        }
        composite_patch(canvas, legend, *rng.weighted_choice(position_weights))
    if rng.bernoulli(0.18):  # Two stacked legends are as tall as a digit.
        is_before, gap = rng.bernoulli(0.6), rng.uniform(5, 14)
        for y in (top - 1, (top + bottom) / 2 + 1):
            legend = _render_legend(rng, renderer)
            composite_patch(canvas, legend, left - gap - legend.shape[1] if is_before else right + gap, y)
    if rng.bernoulli(0.35):
        bezel = np.full_like(canvas, rng.randint(80, 255))
        top_left = round(left - rng.uniform(4, 40)), round(top - rng.uniform(2, 14))
        cv2.rectangle(bezel, top_left, (round(right + rng.uniform(4, 40)), round(bottom + rng.uniform(2, 14))), 0, -1)
        np.maximum(canvas, bezel, out=canvas)
    if rng.bernoulli(0.3):
        reflections = np.zeros_like(canvas)
        distractors.draw_shapes(rng, reflections)
        cv2.add(canvas, cv2.blur(reflections, (5, 5)) // 3, canvas)


def draw_adjacent_rows(rng: Dice, canvas: np.ndarray, rendered: RenderedText, bounds: Bounds, is_dense: bool) -> None:
    """Draw parts of the rows above and below. In a dense table they touch the text."""
    height = bounds.bottom - bounds.top
    pitch_range = (1.02, 1.45) if is_dense else (1.05 if rendered.handwritten else 1.25, 1.7)
    for direction in (-1, 1):
        if rng.bernoulli(0.45 if is_dense else 0.23):
            row = rendered.mask[:, :: rng.choice((1, -1))]
            composite_patch(
                canvas,
                row,
                PADDING_X + rng.uniform_symmetric(30),
                PADDING_Y + direction * height * rng.uniform(*pitch_range),
            )


def draw_pen_marks(rng: Dice, canvas: np.ndarray, bounds: Bounds) -> bool:
    """Draw a descender from the row above, an underline, an enclosing ellipse or a stray diagonal stroke.

    Return whether the mark lies beside the text, so that only a crop with wide margins shows it.
    """
    left, top, right, bottom = bounds
    kind = rng.weighted_choice({"descender": 42, "underline": 24, "ellipse": 10, "diagonal": 24})
    if kind == "descender":
        for _ in range(rng.choice((1, 1, 2))):
            (stroke,) = glyph_templates.sample_strokes(rng, rng.choice(_DESCENDER_TEMPLATES), 0.04)
            origin = rng.uniform(left - 12, right), top - DIGIT_HEIGHT * rng.uniform(0.6, 1.05)
            _draw_curve(rng, canvas, stroke * DIGIT_HEIGHT + origin)
    elif kind == "underline":
        for y in bottom + rng.uniform(-1, 6) + 5 * np.arange(rng.choice((1, 1, 2))):
            points = np.linspace(
                (left - rng.uniform(-4, 10), y), (right + rng.uniform(-4, 10), y + rng.uniform_symmetric(3)), 4
            )
            _draw_curve(rng, canvas, glyph_templates.interpolate_spline(points + rng.sample_white_noise(4, 2) * 0.8), 5)
    elif kind == "ellipse":
        angles = rng.uniform(0, 7) + np.linspace(0, rng.uniform(5.8, 7), 10)
        radii = np.array([(right - left) * 0.58 + 9, (bottom - top) * rng.uniform(0.72, 0.95)])
        points = np.column_stack([np.cos(angles), np.sin(angles)]) * radii + ((left + right) / 2, (top + bottom) / 2)
        _draw_curve(rng, canvas, glyph_templates.interpolate_spline(points + rng.sample_white_noise(10, 2)), 2)
    else:  # Longer and more slanted than a slash or a 1.
        dx, dy = DIGIT_HEIGHT * rng.uniform(0.4, 0.8) * rng.choice((1, 1, -1)), DIGIT_HEIGHT * rng.uniform(0.8, 1.15)
        offset = abs(dx) * 0.6 + rng.uniform(6, 18)
        x, y = right + offset if rng.bernoulli(0.65) else left - offset, (top + bottom) / 2 + rng.uniform_symmetric(4)
        points = np.linspace((x - dx, y + dy), (x + dx, y - dy), 3)
        _draw_curve(rng, canvas, glyph_templates.interpolate_spline(points + rng.sample_white_noise(3, 2) * 1.5))
    return kind in ("ellipse", "diagonal")


def draw_register_rules(rng: Dice, canvas: np.ndarray, bounds: Bounds) -> None:
    """Draw the cell of a printed register: dotted or solid row rules that may cross the digits, and column rules."""
    left, _, right, bottom = bounds
    y, pitch = bottom + rng.uniform(-0.4, 0.25) * DIGIT_HEIGHT, DIGIT_HEIGHT * rng.uniform(1.05, 2)
    if rng.bernoulli(0.6):
        dot_pitch, intensity, thickness = rng.uniform(3.5, 9), rng.randint(110, 255), rng.choice((1, 2, 2, 3))
        xs = np.arange(canvas.shape[1]) + rng.uniform(0, 9)
        dots = (xs % dot_pitch < dot_pitch * rng.uniform(0.3, 0.6)) * np.float32(intensity)
        dots *= (1 + rng.sample_smooth_noise((1, len(xs)), 12)[0] * rng.uniform(0, 0.6)).clip(0, 1)
        for row_y in (y - pitch, y, y + pitch):
            composite_patch(canvas, np.tile(dots.astype(np.uint8), (thickness, 1)), 0, row_y)
    elif rng.bernoulli(0.7):
        ruler, slope = distractors.RulingStyle(rng, DIGIT_HEIGHT * 0.6), rng.gauss(0, 0.01)
        for row_y in (y - pitch, y, y + pitch):
            ruler.draw_horizontal(canvas, row_y, slope)
    ruler, slope = distractors.RulingStyle(rng, DIGIT_HEIGHT), rng.gauss(0, 0.012)
    for x, direction in ((left - rng.uniform(-4, 16), -1), (right + rng.uniform(-6, 16), 1)):
        if rng.bernoulli(0.55):
            ruler.draw_vertical(canvas, x, slope)
            if rng.bernoulli(0.15):
                ruler.draw_vertical(canvas, x + direction * rng.uniform(5, 9), slope)
    if rng.bernoulli(0.25):
        distractors.draw_speckles(rng, canvas, DIGIT_HEIGHT * 0.4, rng.randint(5, 40))


def draw_stationery(rng: Dice, canvas: np.ndarray, rendered: RenderedText, bounds: Bounds) -> None:
    """Draw ruled paper, security patterns, show-through, cell borders, speckles and scratches."""
    left, top, right, bottom = bounds
    if rng.bernoulli(0.1):
        distractors.draw_ruled_paper(rng, canvas, DIGIT_HEIGHT)
    elif rng.bernoulli(0.24 if rendered.handwritten else 0.04):
        distractors.draw_security_pattern(rng, canvas, DIGIT_HEIGHT)
    elif rng.bernoulli(0.09):
        show_through = cv2.blur(rendered.mask[:, ::-1], (4, 4)) // rng.randint(4, 9)
        composite_patch(
            canvas, show_through, PADDING_X + rng.uniform_symmetric(40), PADDING_Y + rng.uniform_symmetric(20)
        )
    if rng.bernoulli(0.4):
        ruler, overlap = distractors.RulingStyle(rng, DIGIT_HEIGHT), 7 if rendered.handwritten else -2
        for y, probability in ((top - rng.uniform(-overlap, 14), 0.45), (bottom + rng.uniform(-overlap, 12), 0.75)):
            if rng.bernoulli(probability) and "_" not in rendered.text:
                ruler.draw_horizontal(canvas, y, rng.gauss(0, 0.006))
        ruler = distractors.RulingStyle(rng, DIGIT_HEIGHT) if rng.bernoulli(0.5) else ruler
        is_gap = [c == " " and not rendered.text[index - 1].isalpha() for index, c in enumerate(rendered.text)]
        gaps = [box[0] + (box[2] - box[0]) * rng.uniform(0.2, 0.8) + PADDING_X for box in rendered.boxes[is_gap]]
        for x in (left - rng.uniform(-overlap / 2, 16), right + rng.uniform(-overlap / 2, 16), *gaps):
            if rng.bernoulli(0.6):
                ruler.draw_vertical(canvas, x, rng.gauss(0, 0.012))
    if rng.bernoulli(0.12):
        distractors.draw_speckles(rng, canvas, DIGIT_HEIGHT * 0.55, rng.randint(1, 12))
    if rng.bernoulli(0.06):
        distractors.draw_scratch(rng, canvas, rng.randint(40, 230), rng.choice((1, 1, 1, 2, 3)))


def draw_halftone(rng: Dice, canvas: np.ndarray, bounds: Bounds) -> None:
    """Fill a band behind the text with a dithered or screened tint whose dots are smaller than a decimal point."""
    coverage, dot_size = rng.uniform(0.08, 0.33), rng.uniform(1, 2.2)
    height, width = (math.ceil(size / dot_size) for size in canvas.shape)
    if rng.bernoulli(0.55):  # High-pass noise resembles error diffusion.
        noise = rng.sample_white_noise(height, width)
        field = noise - cv2.blur(noise, (3, 3))
    else:
        frequency, angle = 2 * math.pi / rng.uniform(2.5, 4), rng.choice((0, math.pi / 4, rng.uniform(0, 1.5)))
        xs, ys = (
            np.arange(width, dtype=np.float32) * frequency,
            np.arange(height, dtype=np.float32)[:, None] * frequency,
        )
        cosine, sine = math.cos(angle), math.sin(angle)
        field = np.cos(xs * cosine + ys * sine) + np.cos(ys * cosine - xs * sine)
    dots = (field > np.quantile(field[:24, :24], 1 - coverage)).astype(np.uint8) * rng.randint(140, 255)
    band = np.s_[max(0, round(bounds.top - rng.uniform(4, 30))) : max(0, round(bounds.bottom + rng.uniform(4, 30)))]
    canvas[band] = np.maximum(canvas[band], cv2.resize(dots, canvas.shape[::-1])[band])


def draw_rubber_stamp(rng: Dice, renderer: Scribe, canvas: np.ndarray, bounds: Bounds) -> None:
    """Draw a translucent stamp, a rotated word in a ring or frame, across the text."""
    word = crop_to_foreground(renderer.render_type(rng, texts.sample_syllables(rng)[:5].upper(), clean=True).mask)[0]
    radius = word.shape[1] // 2 + rng.randint(8, 20)
    layer = np.zeros((2 * radius + 8, 2 * radius + 8), np.uint8)
    composite_patch(
        layer, cv2.dilate(word, np.ones((2, 2), np.uint8)), radius + 4 - word.shape[1] / 2, radius + 4 - len(word) / 2
    )
    if rng.bernoulli(0.65):
        cv2.circle(layer, (radius + 4, radius + 4), radius, 255, rng.randint(2, 4))
    else:
        cv2.rectangle(layer, (4, radius - 24), (2 * radius + 4, radius + 32), 255, rng.randint(2, 4))
    angle = rng.uniform(10, 45) * rng.choice((-1, 1))
    matrix = cv2.getRotationMatrix2D((radius + 4, radius + 4), angle, rng.uniform(0.8, 1.6))
    centre = np.array([rng.uniform(bounds.left, bounds.right), rng.uniform(bounds.top - 8, bounds.bottom + 8)])
    matrix[:, 2] += centre - radius - 4
    warped = cv2.warpAffine(layer, matrix, canvas.shape[::-1])
    np.maximum(canvas, cv2.convertScaleAbs(warped, alpha=rng.uniform(0.2, 0.55)), out=canvas)


def draw_non_text(rng: Dice, canvas: np.ndarray, rendered: RenderedText) -> None:
    """Draw one of the detector's typical false positives."""
    if rng.bernoulli(0.15):
        distractors.draw_empty_boxes(
            rng, canvas, PADDING_X + rng.uniform_symmetric(30), len(canvas) / 2, DIGIT_HEIGHT * rng.uniform(0.9, 1.6)
        )
    elif rng.bernoulli(0.25):
        distractors.draw_shapes(rng, canvas)
    elif rng.bernoulli(0.3):  # part of a much larger character
        scale = rng.uniform(3, 7)
        matrix = np.array([[1, 0, -rng.uniform(0, 20)], [0, 1, -rng.uniform(10, 40)]]) * scale
        canvas[:] = cv2.warpAffine(rendered.mask, matrix, canvas.shape[::-1])
    elif rng.bernoulli(0.25):  # the descenders of the row above an empty cell
        composite_patch(canvas, rendered.mask, PADDING_X, PADDING_Y - DIGIT_HEIGHT * rng.uniform(0.85, 1.1))
    elif rng.bernoulli(0.6):
        canvas[:] = degradation.add_texture(rng, canvas + 40, 25)
