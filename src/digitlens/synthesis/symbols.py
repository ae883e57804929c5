"""Composes superscripts, fractions, circled digits, bubbles and ticks for any font."""

import unicodedata

import cv2
import numpy as np

from digitlens.synthesis.alphabet import CIRCLED_DIGITS, SUPERSCRIPT_DIGITS, VULGAR_FRACTIONS
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.fonts import Font, Glyph
from digitlens.synthesis.rendered_text import DIGIT_HEIGHT, composite_patch, crop_to_foreground

_SUPERSAMPLING = 3


def split_fraction(character: str) -> tuple[str, str]:
    """Return the numerator and denominator of a vulgar fraction."""
    decomposed = unicodedata.normalize("NFKD", character)
    return decomposed[0], decomposed[-1]


def _scale_mask(ink: np.ndarray, scale: float) -> np.ndarray:
    size = max(1, round(ink.shape[1] * scale)), max(1, round(ink.shape[0] * scale))
    return cv2.resize(ink, size, interpolation=cv2.INTER_AREA)


def _centre_vertically(canvas: np.ndarray, side_bearing: float) -> Glyph:
    ink = crop_to_foreground(canvas)[0]
    return Glyph(ink, side_bearing, -(DIGIT_HEIGHT + len(ink)) / 2, ink.shape[1] + 2 * side_bearing)


def _compose_superscript(rng: Dice, font: Font, character: str) -> Glyph:
    scale, top_line = rng.uniform(0.5, 0.72), rng.uniform(0.98, 1.28)
    baseline = DIGIT_HEIGHT * min(scale - top_line, -0.36)
    if character == "⁻":
        bar = np.full((2, round(DIGIT_HEIGHT * scale * rng.uniform(0.4, 0.75))), 255, np.uint8)
        return Glyph(bar, 2, baseline - DIGIT_HEIGHT * scale * 0.5, bar.shape[1] + 4)
    ink, left, top, advance = font.get_glyph(str(SUPERSCRIPT_DIGITS.index(character)))
    return Glyph(_scale_mask(ink, scale), left * scale + 1, baseline + top * scale, advance * scale + 0.5)


def _compose_fraction(rng: Dice, font: Font, character: str) -> Glyph:
    scale, canvas = rng.uniform(0.5, 0.68), np.zeros((3 * DIGIT_HEIGHT, 3 * DIGIT_HEIGHT), np.uint8)
    numerator, denominator = (_scale_mask(font.get_glyph(digit).ink, scale) for digit in split_fraction(character))
    centre, gap = 3 * DIGIT_HEIGHT // 2, rng.randint(3, 5)
    if rng.bernoulli(0.7):  # stacked
        half_width = max(numerator.shape[1], denominator.shape[1]) // 2 + rng.randint(0, 4)
        composite_patch(canvas, numerator, centre - numerator.shape[1] / 2, centre - gap - len(numerator))
        composite_patch(canvas, denominator, centre - denominator.shape[1] / 2, centre + gap)
        canvas[centre - 1 : centre + rng.randint(0, 1), centre - half_width : centre + half_width] = 255
    else:
        composite_patch(canvas, numerator, centre - gap - numerator.shape[1], centre + 2 - len(numerator))
        composite_patch(canvas, denominator, centre + gap, centre - 2)
        cv2.line(canvas, (centre - 9, centre + 17), (centre + 9, centre - 17), 255, rng.randint(1, 2), cv2.LINE_AA)
    return _centre_vertically(canvas, rng.uniform(1.5, 5))


def _draw_outline(rng: Dice, size: float, is_square: bool, is_filled: bool, aspect_ratio: float = 1.0) -> np.ndarray:
    """Return a supersampled circle, ellipse or square that is `size` pixels tall."""
    half_size, thickness = round(size * _SUPERSAMPLING / 2), rng.randint(3, 9)
    half_width = round(half_size * aspect_ratio)
    canvas = np.zeros((2 * half_size + 12, 2 * half_width + 12), np.uint8)
    thickness = cv2.FILLED if is_filled else thickness
    if is_square:
        cv2.rectangle(canvas, (6, 6), (6 + 2 * half_width, 6 + 2 * half_size), 255, thickness)
    else:
        cv2.ellipse(canvas, (6 + half_width, 6 + half_size), (half_width, half_size), 0, 0, 360, 255, thickness)
    return canvas


def _compose_circled_digit(rng: Dice, font: Font, character: str) -> Glyph:
    size, is_inverted = DIGIT_HEIGHT * rng.uniform(1.0, 1.5), rng.bernoulli(0.12)
    ring = _scale_mask(_draw_outline(rng, size, False, is_inverted), 1 / _SUPERSAMPLING)
    digit = _scale_mask(
        font.get_glyph(str(CIRCLED_DIGITS.index(character))).ink, size / DIGIT_HEIGHT * rng.uniform(0.52, 0.68)
    )
    layer = np.zeros_like(ring)
    composite_patch(layer, digit, (ring.shape[1] - digit.shape[1]) / 2, (len(ring) - len(digit)) / 2)
    return _centre_vertically(cv2.absdiff(ring, layer), 2)


def _compose_bubble(rng: Dice, is_marked: bool) -> Glyph:
    size, is_square, mark = (
        DIGIT_HEIGHT * rng.uniform(0.8, 1.4),
        rng.bernoulli(0.28),
        rng.choice(("fill", "fill", "cross", "dot")),
    )
    aspect_ratio = rng.uniform(1, 1.6) if not is_square and rng.bernoulli(0.15) else 1
    canvas = _draw_outline(rng, size, is_square, is_marked and mark == "fill", aspect_ratio)
    height, width = canvas.shape
    if is_marked and mark == "cross":
        diagonals = np.array([[(16, 16), (width - 16, height - 16)], [(16, height - 16), (width - 16, 16)]])
        cv2.polylines(
            canvas,
            list(diagonals),
            False,
            255,
            7,
        )
    elif is_marked:
        cv2.circle(canvas, (width // 2, height // 2), height // 4, 255, cv2.FILLED)
    return _centre_vertically(_scale_mask(canvas, 1 / _SUPERSAMPLING), rng.uniform(2, 8))


def _compose_tick(rng: Dice) -> Glyph:
    canvas = np.zeros((2 * DIGIT_HEIGHT, 2 * DIGIT_HEIGHT), np.uint8)
    corners = np.array([(6, rng.randint(22, 30)), (rng.randint(12, 17), 40), (rng.randint(28, 42), rng.randint(6, 14))])
    cv2.polylines(canvas, [corners], False, 255, rng.randint(2, 5), cv2.LINE_AA)
    return _centre_vertically(canvas, 3)


def compose_glyph(seed: int, font: Font, character: str) -> Glyph | None:
    """Return a composed glyph for `character`, or None if a font's own glyph is to be used.

    All characters of a line share one `seed`, which gives them the same size and position.
    """
    if character.isalpha():
        return None
    rng = Dice(seed)
    prefers_font = rng.bernoulli(0.4)
    if character in SUPERSCRIPT_DIGITS + "⁻":
        has_superscripts = prefers_font and all(map(font.has_glyph, "⁰⁴⁹⁻"))
        return None if has_superscripts else _compose_superscript(rng, font, character)
    if character in "○●":  # Some fonts draw these as narrow as a zero.
        return _compose_bubble(rng, character == "●")
    if prefers_font and font.has_glyph(character):
        return None
    if character in VULGAR_FRACTIONS:
        return _compose_fraction(rng, font, character)
    if character in CIRCLED_DIGITS:
        return _compose_circled_digit(rng, font, character)
    return _compose_tick(rng) if character == "✓" else None
