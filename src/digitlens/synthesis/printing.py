"""Renders text as type, thermal print, dot-matrix print and script fonts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from digitlens.synthesis import symbols
from digitlens.synthesis.alphabet import SUPERSCRIPT_DIGITS, THIN_SPACE, VULGAR_FRACTIONS, normalise_label
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.fonts import Font, Glyph
from digitlens.synthesis.rendered_text import (
    BASELINE,
    CAP_LINE,
    DIGIT_HEIGHT,
    RenderedText,
    assemble_patches,
    create_space_patch,
    restore_punctuation,
)

# In digit heights. A word space that could be mistaken for a group separator is wider than any thin space.
THIN_SPACE_WIDTHS = (0.17, 0.32)
MIN_AMBIGUOUS_SPACE_WIDTH = 0.38
_AMBIGUOUS_SPACE_PATTERN = re.compile(r"[0-9] [0-9]{3}(?![0-9])")

# 5 x 7 dot matrices; each row is a base-32 digit whose bits are its dots.
_PIN_PATTERNS = {
    "0": ("ehjlphe", "ehhhhhe", "4ahhha4", "ehhlhhe"),
    "1": ("4c4444e", "4ck444v", "4c44444"),
    "2": ("eh1248v", "eh1eggv", "eh168gv"),
    "3": ("v2421he", "eh161he", "u11e11u"),
    "4": ("26aiv22", "hhhv111", "8giiv22"),
    "5": ("vgu11he", "vggu11u"),
    "6": ("68guhhe", "ehguhhe"),
    "7": ("v124888", "vh12444", "v1248gg"),
    "8": ("ehhehhe",),
    "9": ("ehhf12c", "ehhf1he"),
    ".": ("00000cc", "0000004"),
    ",": ("0000c48",),
    "-": ("000v000",),
    "+": ("044v440",),
    ":": ("0cc0cc0",),
    "/": ("01248g0",),
    "%": ("op248j3",),
}


def _select_glyphs(
    rng: Dice, font: Font, text: str, dot_rows: int, fallback_fonts: Sequence[Font]
) -> list[tuple[str, Glyph | None]]:
    """Return the label and glyph of each character that can be drawn. A space has no glyph."""
    symbol_seed = rng.getrandbits(32)
    selected: list[tuple[str, Glyph | None]] = []
    for character in text.upper() if font.is_upper_case_only else text:
        if character.isspace():
            if selected and selected[-1][1]:
                selected.append((character, None))
        elif label := character if character.isascii() else normalise_label(character):
            glyph = None if character.isascii() else symbols.compose_glyph(symbol_seed, font, character)
            if glyph is None and (source := next((f for f in (font, *fallback_fonts) if f.has_glyph(character)), None)):
                glyph = source.get_glyph(character, dot_rows)
            if glyph and len(label) == 1:
                is_short_dash = label == "—" and glyph.ink.shape[1] < 0.95 * DIGIT_HEIGHT  # as in monospaced fonts
                selected.append(("-" if is_short_dash else label, glyph))
    if selected and not selected[-1][1]:
        selected.pop()
    return selected or [("0", font.get_glyph("0", dot_rows))]


def _sample_space_width(rng: Dice, text: str, tracking: float) -> float:
    width = rng.uniform(0.21, 0.5) if rng.bernoulli(0.75) else rng.uniform(0.6, 1.2)
    if max(map(len, text.split())) == 1:  # Any closer, single digits would be one letter-spaced number.
        width = max(width, 0.42)
    elif _AMBIGUOUS_SPACE_PATTERN.search(text) or THIN_SPACE in text:
        width = max(width, MIN_AMBIGUOUS_SPACE_WIDTH + rng.uniform(0, 0.15))
    elif not text[0].isdigit():  # The gaps inside words would hide a narrower space.
        width = max(width, 0.3)
    return DIGIT_HEIGHT * width + 2 * max(tracking, 0)


def _lay_out_text(
    rng: Dice, font: Font, text: str, dot_rows: int = 0, jitter: float = 0.0, fallback_fonts: Sequence[Font] = ()
) -> RenderedText:
    """Position the glyphs of `text` with random spacing, and with Gaussian noise of `jitter` pixels."""
    glyphs = _select_glyphs(rng, font, text, dot_rows, fallback_fonts)
    text = "".join(label for label, _ in glyphs)
    digit_advance, has_thin_space = font.get_glyph("0").advance, THIN_SPACE in text
    tracking = DIGIT_HEIGHT * (rng.uniform(-0.07, 0.04) if rng.bernoulli(0.87) else rng.uniform(0, 0.24))
    if has_thin_space or sum(map(str.isalpha, text)) > 4:
        tracking *= 0.3
    space_width = _sample_space_width(rng, text, tracking)
    pitch = digit_advance if not has_thin_space and rng.bernoulli(0.12) else 0
    is_monospaced = pitch or font.get_glyph(".").advance == digit_advance
    if is_monospaced:
        space_width, text = max(space_width, digit_advance * 0.9), text.replace(THIN_SPACE, " ")
    thin_space_width = DIGIT_HEIGHT * rng.uniform(*THIN_SPACE_WIDTHS)
    point_rise = (
        DIGIT_HEIGHT * rng.uniform(0.3, rng.choice((0.55, 0.85))) if ".." not in text and rng.bernoulli(0.15) else 0
    )
    point_advance_scale = rng.uniform(0.4, 0.9) if ".." not in text and rng.bernoulli(0.4) else 1
    point_opacity = rng.uniform(0.5, 0.9) if rng.bernoulli(0.25) else 1
    if dot_rows and is_monospaced and rng.bernoulli(0.15):  # One failed heating element almost erases a point.
        point_opacity = rng.uniform(0.1, 0.35)
    patches, x = [], 0.0
    for index, (character, (_, glyph)) in enumerate(zip(text, glyphs, strict=True)):
        if glyph is None:
            width = thin_space_width if character == THIN_SPACE else space_width
            patches.append((create_space_patch(width), x, float(CAP_LINE)))
            x += width
            continue
        ink, left, top, advance = glyph
        if pitch and character.isascii() and not character.isalpha():  # Receipts give a point a digit's advance.
            left, advance = left + max(pitch - advance, 0) / 2, max(pitch, advance)
        elif character == ".":
            left, advance = left - advance * (1 - point_advance_scale) / 2, advance * point_advance_scale
        if character == ".":
            ink = cv2.convertScaleAbs(ink, alpha=point_opacity)
            if text[index + 1 : index + 2].isdigit() and not text[index - 1 : index].isalpha():
                top -= point_rise
        if jitter:
            left, top = left + rng.gauss(0, jitter), top + rng.gauss(0, jitter)
        patches.append((ink, x + left, BASELINE + top))
        x += advance + tracking
    return replace(assemble_patches(text, patches), min_text_height=max(map(_get_min_legible_height, text)))


def _get_min_legible_height(character: str) -> float:
    if character in VULGAR_FRACTIONS:
        return 11
    if character in SUPERSCRIPT_DIGITS:
        return 9
    return 5.5 if character.isascii() else 8


def _require_height(rendered: RenderedText, height: float) -> RenderedText:
    return replace(rendered, min_text_height=max(rendered.min_text_height, height))


def _roughen_edges(rng: Dice, rendered: RenderedText) -> RenderedText:
    """Imitate ink spread or worn type by blurring, adding noise and thresholding."""
    blurred = cv2.GaussianBlur(rendered.mask, (0, 0), rng.uniform(0.6, 1.2)).astype(np.float32)
    blurred *= 1 + rng.sample_smooth_noise(blurred.shape, rng.uniform(2, 5)) * rng.uniform(0, 0.22)
    ink = (blurred - rng.uniform(10, 90)) * rng.uniform(1.5, 4)
    rendered = _require_height(rendered, rendered.min_text_height + 1.5)
    return restore_punctuation(rendered, ink.clip(0, 255).astype(np.uint8))


def _fade_hairlines(rng: Dice, rendered: RenderedText) -> RenderedText:
    """Lower the opacity of thin strokes, as in a high-contrast typeface."""
    stems = cv2.morphologyEx(rendered.mask, cv2.MORPH_OPEN, np.ones(rng.choice(((3, 3), (6, 1), (6, 2))), np.uint8))
    faded = cv2.convertScaleAbs(rendered.mask, alpha=rng.uniform(0.22, 0.75))
    return restore_punctuation(rendered, np.maximum(stems, faded))


def _mark_zeros(rng: Dice, rendered: RenderedText) -> RenderedText:
    """Draw a slash or a dot inside every zero."""
    is_slashed, thickness, inset = rng.bernoulli(0.7), rng.randint(1, 2), rng.uniform(0.1, 0.25)
    for left, top, right, bottom in rendered.boxes[[character == "0" for character in rendered.text]]:
        dx, dy = (right - left) * inset, (bottom - top) * inset
        start, end = (round(left + dx), round(bottom - dy)), (round(right - dx), round(top + dy))
        if is_slashed:
            cv2.line(rendered.mask, start, end, 255, thickness, cv2.LINE_AA)
        else:
            cv2.circle(rendered.mask, ((start[0] + end[0]) // 2, (start[1] + end[1]) // 2), 2, 255, -1, cv2.LINE_AA)
    return _require_height(rendered, 11)


def render_type(
    rng: Dice, font: Font, text: str, fallback_fonts: Sequence[Font] = (), clean: bool = False
) -> RenderedText:
    """Render `text` in `font`. A `clean` rendering has the font's own shapes, as in a born-digital document."""
    jitter = 0.6 if not clean and rng.bernoulli(0.15) else 0
    rendered = _lay_out_text(rng, font, text, jitter=jitter, fallback_fonts=fallback_fonts)
    zero = font.get_glyph("0")
    if zero.ink[len(zero.ink) // 2, zero.ink.shape[1] // 2]:
        # Any smaller, a dotted or slashed zero is indistinguishable from a 6 or 9 with faint hairlines.
        rendered = _require_height(rendered, 9.5)
    elif len(zero.ink) > 0.9 * DIGIT_HEIGHT and rng.bernoulli(0.025):
        rendered = _mark_zeros(rng, rendered)
    stretch = 1.0
    if not clean:
        if rng.bernoulli(0.26):
            rendered = _roughen_edges(rng, rendered)
        elif rng.bernoulli(0.42):
            rendered = _fade_hairlines(rng, rendered)
        stretch = rng.log_uniform(0.85, 1.15) if rng.bernoulli(0.75) else rng.log_uniform(0.65, 1.6)
        rendered = rendered.stretch_and_shear(stretch, rng.uniform(-0.12, 0.25) if rng.bernoulli(0.12) else 0)
    return _require_height(rendered, 3.6 * DIGIT_HEIGHT / (zero.advance * stretch))


def render_thermal(rng: Dice, font: Font, text: str) -> RenderedText:
    """Render `text` in coarse square dots, with the streaks of a worn print head."""
    rendered = _lay_out_text(rng, font, text, dot_rows=rng.choice((9, 11, 13, 16, 20)))
    ink = cv2.dilate(rendered.mask, np.ones((1, rng.choice((1, 1, 2, 3))), np.uint8))
    if rng.bernoulli(0.25):  # The pins of an impact printer.
        xs, ys = (np.arange(size) * rng.uniform(1.3, 2.2) for size in ink.shape[::-1])
        pins = (0.3 + np.cos(xs) * 0.4 + np.cos(ys)[:, None] * 0.6).clip(0, 1)
        ink = cv2.dilate(ink, np.ones((2, 2), np.uint8)) * pins
    elif rng.bernoulli(0.4):
        ink = ink * (1.1 + rng.sample_smooth_noise(ink.shape, rng.uniform(2, 7)) * 0.6).clip(0.1, 1)
    streaks = (
        rng.sample_smooth_noise((1, ink.shape[1]), 2)
        if rng.bernoulli(0.6)
        else rng.sample_smooth_noise((ink.shape[0], 1), 2)
    )
    ink = (ink * (1 - streaks * rng.uniform(0, 0.8)).clip(0.1, 1)).astype(np.uint8)
    if rng.bernoulli(0.25):  # Binarisation breaks the fainter strokes.
        blurred = cv2.GaussianBlur(ink, (0, 0), 0.8) * (
            1 + rng.sample_smooth_noise(ink.shape, rng.uniform(1.5, 3)) * 0.25
        )
        ink = (blurred > blurred.max() * rng.uniform(0.2, 0.4)).astype(np.uint8) * 255
    return restore_punctuation(_require_height(rendered, 11), ink).stretch_and_shear(rng.log_uniform(0.6, 1.3))


@cache
def _render_pin_pattern(pattern: str, radius: float, pitch: float) -> np.ndarray:
    supersampled = np.zeros((4 * DIGIT_HEIGHT + 16, round(16 * pitch) + 32), np.uint8)
    for row, bits in enumerate(pattern):
        for column in range(5):
            if int(bits, 32) >> (4 - column) & 1:
                cv2.circle(supersampled, (round(16 + 4 * column * pitch), 16 + row * 19), round(4 * radius), 255, -1)
    return cv2.resize(supersampled, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)


def render_dot_matrix(rng: Dice, text: str) -> RenderedText:
    """Render the characters of `text` that have a 5 x 7 dot pattern."""
    text = " ".join("".join(c for c in text if c in _PIN_PATTERNS or c == " ").split()) or "0"
    radius, pitch = rng.choice((1.5, 1.75, 2.0, 2.5, 3.0)), rng.choice((3.0, 3.5, 4.0, 4.75))
    patterns = {character: rng.choice(choices) for character, choices in _PIN_PATTERNS.items()}
    advance = pitch * rng.uniform(6, 7.2)
    patches = [_render_pin_pattern(patterns.get(character, "0"), radius, pitch) for character in text]
    rendered = assemble_patches(text, [(patch, index * advance, CAP_LINE - 2.0) for index, patch in enumerate(patches)])
    return _require_height(rendered, 11)


def render_script(rng: Dice, font: Font, text: str) -> RenderedText:
    """Render `text` in a handwriting font, with an elastic distortion so that no two glyphs are identical."""
    rendered = _lay_out_text(rng, font, text, jitter=1.0)
    height, width = rendered.mask.shape
    xs = np.arange(width, dtype=np.float32) + rng.sample_smooth_noise((height, width), 15) * rng.uniform(0.4, 1.5)
    ys = np.arange(height, dtype=np.float32)[:, None] + rng.sample_smooth_noise((height, width), 15) * rng.uniform(
        0.4, 1.5
    )
    rendered = replace(
        rendered, mask=cv2.remap(rendered.mask, xs, ys, cv2.INTER_LINEAR), handwritten=True, min_text_height=12
    )
    return rendered.stretch_and_shear(rng.log_uniform(0.8, 1.35), rng.uniform(-0.15, 0.4))
