"""Renders seven-segment digits as foreground coverage."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from digitlens.synthesis.dice import Dice
from digitlens.synthesis.rendered_text import BASELINE, CAP_LINE, DIGIT_HEIGHT, RenderedText, assemble_patches

_SEGMENT_ENDPOINTS = {
    "a": ((0, 0), (1, 0)),
    "b": ((1, 0), (1, 0.5)),
    "c": ((1, 0.5), (1, 1)),
    "d": ((0, 1), (1, 1)),
    "e": ((0, 0.5), (0, 1)),
    "f": ((0, 0), (0, 0.5)),
    "g": ((0, 0.5), (1, 0.5)),
}
_LIT_SEGMENTS = {
    "0": ("abcdef",),
    "1": ("bc",),
    "2": ("abged",),
    "3": ("abgcd",),
    "4": ("fgbc",),
    "5": ("afgcd",),
    "6": ("afgcde", "afgcde", "fgcde"),
    "7": ("abc", "fabc"),
    "8": ("abcdefg",),
    "9": ("abcdfg", "abcdfg", "abcfg"),
    "-": ("g",),
}
_SUPERSAMPLING = 3


@dataclass(frozen=True)
class _CellStyle:
    """The shape of one digit cell. Lengths are in pixels, for a digit of height DIGIT_HEIGHT."""

    width: float
    thickness: float
    gap: float  # between the tips of adjacent segments
    mitre: float  # 0 for hexagonal segments, 1 for segments that meet in square outer corners
    is_rounded: bool
    horizontal_intensity: int  # Horizontal segments of an LCD lose contrast when viewed from above.


def _render_cell(style: _CellStyle, segment_names: str, scale: float) -> np.ndarray:
    """Return the coverage of the segments in `segment_names`, in a cell of `scale` times the full size."""
    width, height, half = style.width * scale, DIGIT_HEIGHT * scale, style.thickness * scale / 2
    canvas: np.ndarray = np.zeros((round(height * _SUPERSAMPLING), round(width * _SUPERSAMPLING)), np.uint8)
    for name in segment_names:
        is_horizontal, outward = name in "adg", -1 if name in "aef" else 1
        polygon = []
        for direction, (column, row) in zip((1, -1), _SEGMENT_ENDPOINTS[name], strict=True):
            x, y = half + column * (width - 2 * half), half + row * (height - 2 * half)
            shift = 0 if row == 0.5 else style.mitre * half
            # Offsets along and across the segment of its inner corner, tip and outer corner at this end.
            for along, across in [(half, -half), (-shift, shift), (half - 2 * shift, half)][::direction]:
                along, across = (along + style.gap) * direction, across * outward
                polygon.append((x + along, y + across) if is_horizontal else (x + across, y + along))
        intensity = style.horizontal_intensity if is_horizontal else 255
        cv2.fillConvexPoly(canvas, (np.array(polygon) * _SUPERSAMPLING).astype(np.int32), intensity)
    if style.is_rounded:
        canvas = cv2.medianBlur(canvas, 5)
    return cv2.resize(canvas, (round(width), round(height)), interpolation=cv2.INTER_AREA)


def _render_separator(side: int, intensity: int, shape: str) -> np.ndarray:
    """Return a decimal separator of width `side`. `shape` is "square", "disc" or "comma"."""
    canvas = np.zeros((16 if shape == "comma" else 8, 8), np.uint8)
    if shape == "disc":
        cv2.circle(canvas, (4, 4), 4, intensity, -1)
    else:
        canvas[:8] = intensity
        cv2.fillConvexPoly(canvas, np.array([(3, 7), (7, 7), (1, 15)]), intensity)
    return cv2.resize(canvas, (side, side * len(canvas) // 8), interpolation=cv2.INTER_AREA)


def render_segments(rng: Dice, text: str, stretch: float, unlit_cell_count: int = 0) -> RenderedText:
    """Render `text` (digits, `.`, `:` and `-`) in a random seven-segment style, widened by the factor `stretch`.

    Some styles show unlit segments faintly, and then `unlit_cell_count` blank cells precede the text.
    Character boxes cover lit segments only.
    """
    unlit_intensity = rng.randint(8, 62) if rng.bernoulli(0.25) else 0
    style = _CellStyle(
        width=DIGIT_HEIGHT * rng.uniform(0.42, 0.62),
        thickness=DIGIT_HEIGHT * rng.triangular(0.045, 0.17, 0.1),
        gap=rng.uniform(-1.2, 1.0),
        mitre=rng.choice((0, 0, 0.4, 0.6, 1)),
        is_rounded=rng.bernoulli(0.25),
        horizontal_intensity=rng.randint(90, 210) if not unlit_intensity and rng.bernoulli(0.2) else 255,
    )
    spacing = DIGIT_HEIGHT * (
        rng.uniform(0.09, 0.3) if stretch > 1.4 or rng.bernoulli(0.55) else rng.uniform(0.25, 0.55)
    )
    lit_segments = {character: rng.choice(variants) for character, variants in _LIT_SEGMENTS.items()}
    fraction_scale = rng.uniform(0.45, 0.85) if rng.bernoulli(0.5 if stretch > 1.4 else 0.2) else 1
    dot_side = max(3, round(style.thickness * rng.uniform(0.7, 1.4)))
    # Where the decimals are smaller, the point is often too faint to see, and their size implies it.
    dot_intensity = min(255, rng.randint(10 if fraction_scale < 0.78 and rng.bernoulli(0.6) else 170, 450))
    dot = _render_separator(dot_side, dot_intensity, rng.weighted_choice({"square": 5, "disc": 3, "comma": 1.5}))
    dot_drop, has_wide_dot = rng.uniform(0, 3), rng.bernoulli(0.3)
    pitch = style.width + spacing
    lit_patches, cell_origins = [], [(-pitch * (index + 1), 1.0) for index in range(unlit_cell_count)]
    x, scale = 0.0, 1.0
    for character in text:
        if character == ".":
            advance = dot_side if has_wide_dot else max(0, dot_side + 1.5 - spacing)
            lit_patches.append((dot, x + (advance - spacing - dot_side) / 2, BASELINE - dot_side + dot_drop))
            x, scale = x + advance, fraction_scale
        elif character == ":":
            square = np.full((dot_side, dot_side), 255, np.uint8)
            colon = np.vstack([square, np.zeros((10, dot_side), np.uint8), square])
            lit_patches.append((colon, x, CAP_LINE + 11 - dot_side))
            x += dot_side + spacing
        else:
            cell = _render_cell(style, lit_segments[character], scale)
            blank_width = round((style.width - 1.5 * style.thickness) * scale) if character == "1" else 0
            lit_patches.append((cell[:, blank_width:], x + blank_width, BASELINE - DIGIT_HEIGHT * scale))
            cell_origins.append((x, scale))
            x += pitch * scale
    unlit_patches = []
    if unlit_intensity:
        cells = {scale: _render_cell(style, "abcdefg", scale) for scale in (1, fraction_scale)}
        unlit_dot = _render_separator(dot_side, unlit_intensity if dot_intensity > 200 else 0, "disc")
        has_unlit_dots = spacing >= dot_side and rng.bernoulli(0.6)
        for x, scale in cell_origins:
            cell = cv2.convertScaleAbs(cells[scale], alpha=unlit_intensity / 255)
            unlit_patches.append((cell, x, BASELINE - DIGIT_HEIGHT * scale))
            if has_unlit_dots and scale == 1:
                dot_left = x + pitch - (spacing + dot_side) / 2
                unlit_patches.append((unlit_dot, dot_left, BASELINE - dot_side + dot_drop))
    rendered = assemble_patches(text, lit_patches + unlit_patches)
    rendered = replace(rendered, boxes=rendered.boxes[: len(text)], min_text_height=10)
    if style.horizontal_intensity == 255 and rng.bernoulli(
        0.3
    ):  # Viewed at an angle, some segments have much less contrast than others.
        gain = (0.8 + rng.sample_smooth_noise(rendered.mask.shape, rng.uniform(10, 40)) * 0.25).clip(
            0.7 if unlit_intensity else 0.4, 1
        )
        rendered = replace(rendered, mask=(rendered.mask * gain).astype(np.uint8))
    return rendered.stretch_and_shear(stretch, rng.uniform(-0.08, 0.25) * stretch if rng.bernoulli(0.7) else 0)


def render_segment_text(rng: Dice, text: str) -> RenderedText:
    """Render `text` in seven-segment digits of any aspect ratio, sometimes out of focus."""
    rendered = render_segments(rng, text, rng.log_uniform(0.85, 2.7))
    if rng.bernoulli(0.25):
        blurred = cv2.GaussianBlur(rendered.mask, (0, 0), rng.uniform(0.8, 2.6), sigmaY=rng.uniform(0.6, 1.3))
        rendered = replace(rendered, mask=blurred)
    return rendered
