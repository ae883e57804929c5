"""Labelled photos of instruments: displays on a housing with print and dials, against a cluttered background."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from digitlens.synthesis import distractors
from digitlens.synthesis.degradation import add_texture, degrade_photo
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.display_panels import Panel, sample_housing_intensity
from digitlens.synthesis.page_canvas import PageCanvas, Stock, compute_text_width
from digitlens.synthesis.word_boxes import PageSample, scale_words, transform_words


def _draw_background(rng: Dice, side: int) -> np.ndarray:
    """Return a square image of walls, pipes, cables and other objects without text."""
    half = side // 2
    image = np.full((half, half), rng.randint(0, 200), np.uint8)
    for _ in range(rng.randint(2, 14)):
        start, end = ((rng.randint(-20, half + 20), rng.randint(-20, half + 20)) for _ in range(2))
        intensity, thickness = rng.randint(0, 230), round(rng.log_uniform(1, 30))
        shape = rng.weighted_choice({"pipe": 4, "cable": 2, "box": 2, "ring": 1})
        if shape == "pipe":
            cv2.line(image, start, end, intensity // 2, thickness + 2)
            cv2.line(image, start, end, intensity, thickness // 2 + 1, cv2.LINE_AA)
        elif shape == "cable":
            distractors.draw_scratch(rng, image, intensity, rng.randint(1, 3))
        elif shape == "box":
            cv2.rectangle(image, start, end, intensity, rng.choice((-1, -1, 1)))
        else:
            cv2.circle(image, start, thickness * 2, intensity, rng.choice((-1, 1, 2)), cv2.LINE_AA)
    texture = (
        rng.sample_smooth_noise(image.shape, rng.log_uniform(1, 8))
        * rng.sample_smooth_noise(image.shape, 40)
        * rng.uniform(0, 0.3)
    )
    return cv2.resize(cv2.convertScaleAbs(image * (1 + texture)), (side, side))


def _draw_housing(rng: Dice, side: int, radius: float, intensity: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a square image with a housing of `radius` at its centre, and a mask of the pixels outside the housing."""
    if radius > side or rng.bernoulli(0.3):
        return np.full((side, side), intensity, np.uint8), np.zeros((side, side), np.uint8)
    image, outside_mask = _draw_background(rng, side), np.ones((side, side), np.uint8)
    centre, is_round, aspect = side // 2, rng.bernoulli(0.6), rng.uniform(0.6, 1.5)

    def fill(canvas: np.ndarray, scale: float, value: int) -> None:
        dx, dy = round(radius * scale), round(radius * (aspect + scale - 1))
        if is_round:
            cv2.circle(canvas, (centre, centre), dx, value, -1, cv2.LINE_AA)
        else:
            cv2.rectangle(canvas, (centre - dx, centre - dy), (centre + dx, centre + dy), value, -1)

    for scale in sorted((rng.uniform(1.02, 1.3) for _ in range(rng.randint(0, 3))), reverse=True):
        fill(image, scale, rng.randint(0, 255))
    fill(image, 1, intensity)
    fill(outside_mask, 1, 0)
    return image, outside_mask


def _draw_markings(canvas: PageCanvas, panel_box: np.ndarray, text_height: float) -> None:
    """Draw labels, dials, barcodes and buttons on the free parts of `canvas` around `panel_box`."""
    rng, (left, top, right, bottom) = canvas.rng, panel_box
    spread = 4 * text_height
    for index in range(rng.choice((0, 1, 1, 2, 6, 16, 30, 40))):
        x, y = rng.uniform(left - spread / 2, right), rng.uniform(top - spread, bottom + spread)
        if index == 0 or rng.bernoulli(0.65):
            rendered, height = canvas.sample_text(), text_height * rng.log_uniform(0.35, 1.05)
            width = compute_text_width(rendered, height)
            if index == 0:  # A caption directly above or below the display.
                gap = height * rng.uniform(0.75, 1.6)
                x, y = (
                    (left + right - width) / 2 + rng.uniform_symmetric(text_height),
                    rng.choice((top - gap, bottom + gap)),
                )
            if canvas.reserve(x - 0.3 * height, y - 0.68 * height, x + width + 0.3 * height, y + 0.68 * height):
                canvas.draw_text(rendered, x, y, height)
        elif rng.bernoulli(0.3):
            width, height = text_height * rng.uniform(2, 6), text_height * rng.uniform(0.5, 1.4)
            if canvas.reserve(x, y, x + width, y + height):
                distractors.draw_barcode(rng, canvas.distractor_layer, x, y, width, height)
        else:
            radius = text_height * rng.log_uniform(0.3, 1.6)
            if canvas.reserve(x - radius, y - radius, x + radius, y + radius):
                distractors.draw_dial(rng, canvas.distractor_layer, (x, y), radius)


def _sample_view(rng: Dice, side: int, height: int, width: int) -> np.ndarray:
    """Return a homography from a square canvas to a `height` x `width` view of its centre, at any rotation."""
    degrees = rng.uniform(0, 360) if rng.bernoulli(0.14) else rng.gauss(0, rng.choice((1, 4, 4, 12, 20)))
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    rotation = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    tilt = np.eye(3)
    if rng.bernoulli(0.6):
        tilt[0, :2] = rng.log_uniform(0.8, 1.15), rng.gauss(0, 0.08)
        tilt[2, :2] = rng.uniform_symmetric(0.3 / side), rng.uniform_symmetric(0.3 / side)
    to_origin = np.array([[1, 0, -side / 2], [0, 1, -side / 2], [0, 0, 1]])
    to_view = np.array([[1, 0, width * rng.uniform(0.4, 0.6)], [0, 1, height * rng.uniform(0.35, 0.65)], [0, 0, 1]])
    return to_view @ rotation @ tilt @ to_origin


def draw_display_scene(
    rng: Dice, text_cache: Stock, sample_panel: Callable[[], Panel], height: int, width: int, text_height: float
) -> PageSample:
    """Return a photo of an instrument whose displays come from `sample_panel`, with digits `text_height` pixels tall.

    The whole reading of each display is one word, however wide its gaps are.
    """
    side = round(math.hypot(height, width))
    panels = [sample_panel() for _ in range(rng.weighted_choice({1: 6, 2: 1.5, 3: 0.5}))]
    scales = [text_height / panel.words[0].height for panel in panels]
    scales[1:] = [scale * rng.uniform(0.6, 1) for scale in scales[1:]]
    sizes = np.array([panel.pixels.shape[::-1] for panel in panels]) * np.array(scales)[:, None]
    housing_intensity = sample_housing_intensity(rng, panels[0])
    radius = max(sizes[:, 0].max() * rng.uniform(0.58, 1), sizes[:, 1].sum())
    image, outside_mask = _draw_housing(rng, side, radius, housing_intensity)
    canvas = PageCanvas(rng, text_cache, side, side, "type", "digit" if rng.bernoulli(0.04) else "phrase")
    canvas.occupancy_mask |= outside_mask
    top = (side - sizes[:, 1].sum()) / 2 + rng.uniform_symmetric(min(0.3 * radius, height / 4))
    origins = []
    for panel_width, panel_height in sizes:
        left = (side - panel_width) / 2 + rng.uniform_symmetric(max(0.1 * panel_width, (panel_width - width) / 2))
        origins.append((left, top))
        canvas.reserve(left, top, left + panel_width, top + panel_height, force=True)
        top += panel_height + text_height * rng.log_uniform(0.05, 1.5)
    if text_height < 100:
        _draw_markings(canvas, np.concatenate([origins[0], origins[0] + sizes[0]]), text_height)
    markings = cv2.max(canvas.text_layer, canvas.distractor_layer)
    print_intensity = housing_intensity * rng.uniform(0, 0.55) if housing_intensity > 100 else rng.uniform(170, 255)
    image = cv2.addWeighted(image, 1, markings, (print_intensity - housing_intensity) / 255, 0)
    if rng.bernoulli(0.4):  # Dirt and reflections on the housing.
        image = add_texture(rng, image, rng.log_uniform(0.5, 8))
    words = []
    for panel, scale, (left, top) in zip(panels, scales, origins, strict=True):
        pixels, remaining_scale = panel.pixels, scale
        is_blank = rng.bernoulli(0.06)  # Without these, any dark window would count as text.
        if is_blank:
            pixels = cv2.blur(cv2.medianBlur(pixels, 61), (31, 31))
        if scale < 1:
            size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
            pixels, remaining_scale = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), 1
        matrix = np.array([[remaining_scale, 0, round(left)], [0, remaining_scale, round(top)]], float)
        cv2.warpAffine(pixels, matrix, (side, side), image, cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)
        words += scale_words([] if is_blank else panel.words, scale, round(left), round(top))
    view = _sample_view(rng, side, height, width)
    image = cv2.warpPerspective(image, view, (width, height), borderValue=housing_intensity)
    image = degrade_photo(rng, image, min(text_height, 45), min(panel.contrast for panel in panels))
    return PageSample(image, transform_words(words + canvas.words, view))
