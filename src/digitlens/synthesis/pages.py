"""Labelled pages: a random layout with distractors, seen through a random camera or scanner."""

import cv2
import numpy as np

from digitlens.synthesis import degradation, distractors, line_backgrounds, page_layouts
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.page_canvas import PageCanvas, Stock
from digitlens.synthesis.word_boxes import PageSample, transform_words

__all__ = ["PageSample", "Stock", "draw_page"]

_STYLE_WEIGHTS = {"hand": 43, "script": 8, "type": 41, "thermal": 3, "dot-matrix": 2, "segments": 3}
_LAYOUT_WEIGHTS = {
    page_layouts.draw_paragraph: 22,
    page_layouts.draw_table: 26,
    page_layouts.draw_register: 10,
    page_layouts.draw_list: 8,
    page_layouts.draw_notes: 25,
    page_layouts.draw_without_text: 11,
}
_TEXT_HEIGHT_WEIGHTS = {(2.2, 9): 10, (9, 46): 76, (46, 500): 14}


def _add_distractors(canvas: PageCanvas, text_height: float) -> None:
    rng, layer = canvas.rng, canvas.distractor_layer
    if rng.bernoulli(0.22 if canvas.style == "hand" else 0.06):
        distractors.draw_ruled_paper(rng, layer, text_height)
    elif rng.bernoulli(0.07):
        distractors.draw_security_pattern(rng, layer, text_height)
    if rng.bernoulli(0.25):
        distractors.draw_speckles(rng, layer, text_height, rng.randint(1, 20))
    if rng.bernoulli(0.12):
        distractors.draw_scratch(rng, layer, rng.randint(40, 220), rng.choice((1, 1, 2)))
    if rng.bernoulli(0.03):
        distractors.draw_stain_ring(rng, layer, text_height * rng.uniform(2, 6))
    if rng.bernoulli(0.2):
        objects = np.zeros_like(layer)
        distractors.draw_shapes(rng, objects)
        if not objects[canvas.text_layer > 60].any():
            np.maximum(layer, objects, out=layer)
    if canvas.words and rng.bernoulli(0.06):
        corners = rng.choice(canvas.words).corners
        distractors.draw_strikethrough(rng, layer, *corners.min(0), *corners.max(0))
    if canvas.words and 10 < text_height < 50 and rng.bernoulli(0.05):  # A tinted row.
        corners = rng.choice(canvas.words).corners
        line_backgrounds.draw_halftone(rng, layer, line_backgrounds.Bounds(*corners.min(0), *corners.max(0)))
    if rng.bernoulli(0.07):  # A dark banner with light text on it.
        top = rng.randrange(canvas.height)
        banner = np.s_[top : top + int(text_height * rng.uniform(2, 8))]
        if not canvas.text_layer[[top, min(banner.stop, canvas.height - 1)]].any():
            canvas.text_layer[banner] = 255 - canvas.text_layer[banner]


def _add_show_through(canvas: PageCanvas, text_height: float) -> None:
    """Add the mirrored, blurred and faint text of the reverse side, which isn't labelled."""
    rng = canvas.rng
    reverse = PageCanvas(rng, canvas.text_cache, canvas.height, canvas.width, canvas.style, "phrase")
    page_layouts.draw_paragraph(reverse, text_height * rng.uniform(0.9, 1.15))
    mirrored = cv2.GaussianBlur(
        cv2.flip(reverse.text_layer, 1), (0, 0), max(0.6, text_height * rng.uniform(0.03, 0.08))
    )
    cv2.addWeighted(canvas.distractor_layer, 1, mirrored, rng.uniform(0.07, 0.3), 0, canvas.distractor_layer)


def sample_page_homography(rng: Dice, height: int, width: int) -> np.ndarray:
    """Return a random rotation about the centre of a page, sometimes with perspective or upside down."""
    degrees = rng.weighted_choice({0: 3, 2: 4, 7: 2.5, 16: 0.7}) * rng.gauss(0, 1)
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), max(-32, min(degrees, 32)), 1)
    homography = np.vstack([rotation, [0, 0, 1]])
    if rng.bernoulli(0.3):
        homography[2, :2] = rng.uniform_symmetric(0.12 / width), rng.uniform_symmetric(0.12 / height)
    if rng.bernoulli(0.04):
        homography = homography @ np.array([[-1, 0, width], [0, -1, height], [0, 0, 1]])
    return homography


def draw_page(dice: Dice, stock: Stock, height: int, width: int, unit: float | None = None) -> PageSample:
    """Return a random page with digits about `unit` pixels tall; by default, from too small to read to huge."""
    rng = dice
    text_height = unit or rng.log_uniform(*rng.weighted_choice(_TEXT_HEIGHT_WEIGHTS))
    style = rng.weighted_choice(_STYLE_WEIGHTS)
    canvas = PageCanvas(
        rng, stock, height, width, style, rng.weighted_choice({"phrase": 60, "digit": 30, "measurement": 10})
    )
    draw_layout = rng.weighted_choice(_LAYOUT_WEIGHTS)
    draw_layout(canvas, text_height)
    _add_distractors(canvas, max(text_height, 8) if canvas.words and rng.bernoulli(0.8) else rng.log_uniform(8, 120))
    # Pale text between black rules.
    text_opacity = rng.uniform(0.22, 0.7) if canvas.distractor_layer.max() > 170 and rng.bernoulli(0.25) else 1
    is_opaque = text_opacity == 1
    if canvas.words and is_opaque and 8 < text_height < 60 and rng.bernoulli(0.09):
        _add_show_through(canvas, text_height)
    homography = sample_page_homography(rng, height, width)
    coverage = cv2.addWeighted(canvas.text_layer, text_opacity, canvas.distractor_layer, 1, 0)
    coverage = cv2.warpPerspective(coverage, homography, (width, height))
    words = transform_words(canvas.words, homography)
    if is_opaque and text_height > 12 and rng.bernoulli(0.35 if draw_layout is page_layouts.draw_register else 0.04):
        text_coverage = cv2.warpPerspective(canvas.text_layer, homography, (width, height))
        return PageSample(degradation.binarise_scan(rng, coverage, text_coverage), words)
    is_behind_glass = canvas.style == "segments" and text_height > 12 and is_opaque and rng.bernoulli(0.5)
    is_faint = is_behind_glass or not is_opaque
    pixels = degradation.degrade_image(rng, coverage, text_height, min(text_height, 9), is_faint=is_faint)
    if is_behind_glass:
        pixels = degradation.add_glass_cover(rng, pixels, text_height)
    if canvas.style == "hand" and is_opaque and text_height < 68 and rng.bernoulli(0.3):  # A fine pen seen from afar.
        pixels = cv2.addWeighted(pixels, 0.3, pixels, 0, float(pixels.mean()) * 0.7)
    if (text_height > 68 or not words) and rng.bernoulli(0.8):
        pixels = degradation.add_texture(rng, pixels, rng.log_uniform(0.7, 9))
    return PageSample(pixels, words)
