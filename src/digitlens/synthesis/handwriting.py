"""Renders handwriting: lays out glyph strokes in a random style, then rasterises them."""

import math
import string
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from digitlens.synthesis import glyph_templates, stroke_distortions, stroke_rendering
from digitlens.synthesis.alphabet import SUPERSCRIPT_DIGITS, VULGAR_FRACTIONS
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.glyph_sets import GlyphImages, Strokes
from digitlens.synthesis.rendered_text import CAP_LINE, DIGIT_HEIGHT, MASK_HEIGHT, RenderedText, composite_patch
from digitlens.synthesis.symbols import split_fraction

GlyphSource = Callable[[Dice, str], Strokes]
TEMPLATE_CHARACTERS = frozenset((*glyph_templates.TEMPLATES, *SUPERSCRIPT_DIGITS, *VULGAR_FRACTIONS))
# In digit heights. The two ranges do not overlap, so a dash's length decides its label.
_DASH_LENGTHS = {"-": (0.25, 0.72), "—": (0.9, 4.0)}


@dataclass(frozen=True)
class HandwritingStyle:
    """The handwriting parameters that are constant along a line. Lengths are in digit heights."""

    width: float
    slant: float
    gap: float
    size_jitter: float
    size_trend: float  # the change of log size from one character to the next
    zero_size: float
    zero_width: float
    descent: float
    point_rise: float
    ligature_probability: float
    distortion_strength: float  # the strength of stroke distortions, from 0 to 1
    one_extra_height: float  # the extra height of the digit 1
    initial_extra_height: float  # the extra height of a word's first digit
    stroke_width: float

    @classmethod
    def sample(cls, rng: Dice) -> "HandwritingStyle":
        """Sample a modern style, or one of two historical styles."""
        style = cls(
            width=rng.log_uniform(0.8, 1.3) if rng.bernoulli(0.5) else rng.log_uniform(0.55, 2.1),
            slant=rng.gauss(0.08, 0.13) if rng.bernoulli(0.65) else rng.uniform(0.1, 0.85),
            gap=rng.weighted_choice({-0.13: 6, -0.03: 17, 0.04: 27, 0.12: 23, 0.22: 16, 0.38: 9}),
            size_jitter=rng.uniform(0.03, 0.16),
            size_trend=rng.uniform(-0.09, 0.03) if rng.bernoulli(0.15) else 0,
            zero_size=rng.uniform(0.42, 0.85) if rng.bernoulli(0.3) else 1,
            zero_width=rng.uniform(1.2, 1.8) if rng.bernoulli(0.12) else 1,
            descent=rng.uniform(0.15, 0.5) if rng.bernoulli(0.22) else 0,
            point_rise=rng.uniform(0.25, 0.6) if rng.bernoulli(0.25) else rng.uniform(-0.03, 0.1),
            ligature_probability=rng.uniform(0.2, 0.9) if rng.bernoulli(0.28) else 0,
            distortion_strength=rng.random(),
            one_extra_height=rng.uniform(0.15, 0.65) if rng.bernoulli(0.2) else 0,
            initial_extra_height=rng.uniform(0.1, 0.5) if rng.bernoulli(0.15) else 0,
            stroke_width=rng.uniform(0.028, 0.15),
        )
        match rng.weighted_choice({"modern": 68, "clerical": 20, "copperplate": 12}):
            case "clerical":  # narrow, slanted, closely spaced and heavily inked
                return replace(
                    style,
                    width=rng.uniform(0.65, 1.05),
                    slant=rng.uniform(0.1, 0.6),
                    gap=rng.uniform(-0.06, 0.12),
                    stroke_width=rng.uniform(0.09, 0.17),
                    distortion_strength=style.distortion_strength * 0.7,
                )
            case "copperplate":  # strongly slanted, with small zeros and long ascenders and descenders
                return replace(
                    style,
                    width=rng.uniform(0.8, 1.4),
                    slant=rng.uniform(0.25, 0.8),
                    zero_size=rng.uniform(0.55, 1),
                    descent=rng.uniform(0.25, 0.65),
                    stroke_width=rng.uniform(0.05, 0.14),
                    one_extra_height=0,
                )
        return style

    def sample_transform(self, rng: Dice, character: str, is_first: bool, offset: float) -> np.ndarray:
        """Sample the affine map from glyph to line coordinates, without the slant.

        `offset` is the character's index relative to the centre of the line.
        """
        size = math.exp(rng.gauss(0, self.size_jitter) + self.size_trend * max(-3, min(offset, 3)))
        top = (1 - size) / 2 + rng.gauss(0, self.size_jitter * 0.55)
        shear = rng.gauss(0, 0.06 + 0.06 * self.distortion_strength)
        if character in string.digits and (
            extra := max(self.initial_extra_height * is_first, self.one_extra_height * (character == "1"))
        ):
            top, size = top - extra * rng.uniform(0.1, 0.9), size * (1 + extra)
        if character == "1":
            shear -= self.one_extra_height * rng.uniform(0, 0.7)
        elif character == "0":
            top += size * (1 - self.zero_size) * rng.uniform(0.1, 1)
            size *= self.zero_size
        elif character in "79" or (character in "345" and rng.bernoulli(0.4)):
            top, size = top + self.descent * 0.5, size * (1 + self.descent * 0.5)
        elif character == "6" or (character == "8" and rng.bernoulli(0.4)):
            top, size = top - self.descent * 0.5, size * (1 + self.descent * 0.5)
        elif character == ".":
            top -= self.point_rise * (rng.uniform(1, 1.6) if is_first else 1)
        elif character in "acemnorsuvwxz":
            top, size = top + 0.42, size * 0.58
        elif character in "gpqy":
            top += 0.4
        elif character in SUPERSCRIPT_DIGITS:
            top, size = rng.uniform(-0.25, -0.1), rng.uniform(0.42, 0.55)
        width = self.width * math.exp(rng.gauss(0, 0.14)) * (size + 1) / 2 * (0.8 if size < 0.7 else 1)
        if character == "1":  # Any wider, its upstroke would be as horizontal as the bar of a 7.
            width = min(width, 1.25 - 0.5 * max(self.slant, 0))
        elif character == "0":
            width = min(width * self.zero_width, 2.3)
        rotation = rng.gauss(0, 0.02 if character == "—" else 0.06)
        return np.array([[width, shear - rotation, 0], [rotation, size, top]])

    def sample_gap(self, rng: Dice, previous: str, character: str) -> float:
        gap = max(self.gap + rng.gauss(0, 0.04 + 0.15 * abs(self.gap)), -0.16 * self.width)
        if previous in ".,:-=—✓" or character in ".,:-=—✓":
            return max(gap, 0.03) + rng.uniform(-0.12 if "," in (previous, character) else 0, 0.2)
        return max(gap, 0.04) if "1" in (previous, character) else gap

    def sample_space_width(self, rng: Dice) -> float:
        return rng.uniform(0.45, 0.95) + max(self.gap, 0)


def create_template_source(rng: Dice) -> GlyphSource:
    """Create a glyph source that uses one random template for each character, as one writer would."""
    templates: dict[str, str] = {}
    loop_probability = rng.uniform(0.3, 0.9) if rng.bernoulli(0.3) else 0

    def sample_strokes(rng: Dice, character: str) -> Strokes:
        jitter = 0.012 if character in ".,:" else rng.uniform(0.015, 0.045)
        template = templates.setdefault(character, rng.choice(glyph_templates.TEMPLATES[character]))
        return glyph_templates.sample_strokes(rng, template, jitter, loop_probability)

    return sample_strokes


def _compose_fraction(rng: Dice, source: GlyphSource, character: str) -> Strokes:
    numerator, denominator = (source(rng, digit) for digit in split_fraction(character))
    is_stacked = rng.bernoulli(0.5)
    bar, offsets = (
        ("0,52 46,48", ((0.1, -0.15), (0.08, 0.62))) if is_stacked else ("62,0 14,104", ((0, -0.08), (0.48, 0.55)))
    )
    return [
        *(stroke * 0.52 + offsets[0] for stroke in numerator),
        *glyph_templates.sample_strokes(rng, bar, 0.02),
        *(stroke * 0.52 + offsets[1] for stroke in denominator),
    ]


def _sample_glyph(
    rng: Dice, source: GlyphSource, character: str, style: HandwritingStyle, transform: np.ndarray
) -> Strokes:
    """Sample the distorted strokes of `character` and apply `transform` to them."""
    if character in VULGAR_FRACTIONS:
        strokes = _compose_fraction(rng, source, character)
    elif character in SUPERSCRIPT_DIGITS:
        strokes = source(rng, str(SUPERSCRIPT_DIGITS.index(character)))
    else:
        strokes = source(rng, character)
        if character.isalnum():
            strokes = stroke_distortions.distort_trajectories(rng, strokes, style.distortion_strength)
            strokes = stroke_distortions.warp_glyph(rng, strokes, style.distortion_strength)
    if character in _DASH_LENGTHS:
        length = np.ptp(strokes[0][:, 0])
        transform[0, 0] = np.clip(length * transform[0, 0], *_DASH_LENGTHS[character]) / length
    return [stroke @ transform[:, :2].T + transform[:, 2] for stroke in strokes]


def _sample_ligature(rng: Dice, previous: Strokes, following: Strokes, joins_tops: bool) -> np.ndarray:
    """Sample the stroke that connects two glyphs written without lifting the pen."""
    start, end = previous[-1][-1], following[0][0]
    if joins_tops:
        start, end = (glyph[0][glyph[0][:, 1].argmin()] for glyph in (previous, following))
    return glyph_templates.interpolate_spline(np.array([start, (start + end) / 2 + [0, rng.uniform(-0.03, 0.12)], end]))


def render_handwriting(
    rng: Dice,
    text: str,
    source: GlyphSource,
    images: GlyphImages | None = None,
    fixed_style: HandwritingStyle | None = None,
) -> RenderedText:
    """Render `text` with strokes from `source`, or with the pixels of `images` for the characters that they have."""
    style = fixed_style or HandwritingStyle.sample(rng)
    stroke_width = rng.uniform(0.06, 0.11) if images else style.stroke_width * min(1, style.width + 0.25)
    if any(character.isnumeric() and not character.isascii() for character in text):
        stroke_width = min(stroke_width, 0.08)  # A wider stroke would fill half-size digits.
    glyphs: list[Strokes] = []
    ligatures: Strokes = []
    patches: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    x, previous = 0.0, " "
    for index, character in enumerate(text):
        transform, image = style.sample_transform(rng, character, previous == " ", index - (len(text) - 1) / 2), None
        if character == " ":
            glyph = [np.array([[0, 0], [style.sample_space_width(rng), 1]])]
        elif images and character in images.indices:
            image = images.sample_image(rng, character)
            transform[:, :2] /= max(image.shape[0], image.shape[1] / 1.4)
            glyph = [np.array([[0, 0], image.shape[::-1]]) @ transform[:, :2].T + transform[:, 2]]
        else:
            glyph = _sample_glyph(rng, source, character, style, transform)
        xs = np.concatenate(glyph)[:, 0]
        shift = x + style.sample_gap(rng, previous, character) + (0 if images else stroke_width * 0.7) - xs.min()
        glyph = [stroke + np.array([shift, 0]) for stroke in glyph]
        if image is not None:
            transform[0, 2] += shift
            patches[index] = image, transform
        elif not images and (pair := previous + character).isalnum() and pair.isascii():
            is_double_zero = pair == "00"
            is_joinable = is_double_zero or previous in "02458" or rng.bernoulli(0.3)
            if is_joinable and rng.bernoulli(style.ligature_probability + 0.25 * is_double_zero):
                ligatures.append(_sample_ligature(rng, glyphs[-1], glyph, previous in "05"))
        glyphs.append(glyph)
        x, previous = xs.max() + shift, character

    margin = 0.4 + abs(style.slant)
    to_pixels = DIGIT_HEIGHT * np.array([[1, -style.slant, margin + style.slant / 2], [0, 1, CAP_LINE / DIGIT_HEIGHT]])
    glyphs = [[stroke @ to_pixels[:, :2].T + to_pixels[:, 2] for stroke in glyph] for glyph in [*glyphs, ligatures]]
    ligatures = glyphs.pop()
    strokes = [s for index, glyph in enumerate(glyphs) if text[index] != " " and index not in patches for s in glyph]
    ink = stroke_rendering.render_strokes(rng, strokes, ligatures, int((x + 2 * margin) * DIGIT_HEIGHT), stroke_width)
    points = [np.concatenate(glyph) for glyph in glyphs]
    boxes = (
        np.array([(*p.min(0), *p.max(0)) for p in points]) + np.array([-1, -1, 1, 1]) * stroke_width * DIGIT_HEIGHT / 2
    )
    for index, (image, transform) in patches.items():
        matrix = to_pixels @ np.vstack([transform, [0, 0, 1]])
        left = int(matrix[0, 2]) - DIGIT_HEIGHT
        matrix[0, 2] -= left
        composite_patch(ink, cv2.warpAffine(image, matrix, (4 * DIGIT_HEIGHT, MASK_HEIGHT)), left, 0)
        foreground = np.argwhere(image >= image.max() / 2)[:, ::-1] @ matrix[:, :2].T + matrix[:, 2] + [left, 0]
        boxes[index] = *(foreground.min(0) - 0.5), *(foreground.max(0) + 1.5)
    ink = stroke_rendering.vary_pressure(rng, ink) if rng.bernoulli(0.6) else ink
    for character, box in zip(text, boxes, strict=True):
        if character == ".":  # A point must stay visible after degradation, however thin the stroke.
            centre = round((box[0] + box[2]) / 2), round((box[1] + box[3]) / 2)
            cv2.circle(ink, centre, rng.choice((1, 2, 2, 2, 3)), int(ink.max()), -1, cv2.LINE_AA)
    return RenderedText(text, ink, boxes, handwritten=True, min_text_height=11 / min(1, style.width))
