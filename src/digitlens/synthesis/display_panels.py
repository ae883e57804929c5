"""Greyscale front views of seven-segment displays and mechanical counters, with digits DIGIT_HEIGHT pixels tall."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from digitlens.synthesis import distractors, segments, texts
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.rendered_text import BASELINE, CAP_LINE, DIGIT_HEIGHT, composite_patch, crop_to_foreground
from digitlens.synthesis.scribe import Scribe
from digitlens.synthesis.word_boxes import Word, scale_words

_LEGENDS = ("kWh", "kWh", "kW", "m3", "L1", "T2", "R", "Y", "h", "kg", "g", "V", "°C", "%", "CUM", "MAX", "L", "PM")


@dataclass(frozen=True)
class Panel:
    """The window of a display with its bezel."""

    pixels: np.ndarray  # uint8
    words: list[Word]  # the whole reading as one word, then any legends
    boxes: np.ndarray  # left, top, right, bottom of each character of the reading; empty if unknown
    contrast: float  # grey levels between the digits and their background


def sample_housing_intensity(rng: Dice, panel: Panel) -> int:
    """Return the grey level around `panel`: most often bright, and sometimes that of the panel's own edge."""
    if rng.bernoulli(0.25):
        return int(panel.pixels[0].mean())
    return rng.randint(110, 255) if rng.bernoulli(0.8) else rng.randint(0, 110)


def _render_legend(rng: Dice, renderer: Scribe) -> np.ndarray:
    """Return the coverage of a unit or annunciator that is less than half as tall as a digit."""
    text = rng.choice(_LEGENDS) if rng.bernoulli(0.8) else texts.sample_pseudo_word(rng)
    legend, scale = (
        np.pad(crop_to_foreground(renderer.render_text(rng, "type", text).mask)[0], 3),
        rng.uniform(0.22, 0.45),
    )
    legend = cv2.resize(legend, None, fx=scale * rng.uniform(1, 1.8), fy=scale, interpolation=cv2.INTER_AREA)
    return 255 - legend if rng.bernoulli(0.2) else legend


def _sample_reading(rng: Dice) -> str:
    """Return the text of a meter, or of a pump, scale or thermometer, whose readings are shorter."""
    if rng.bernoulli(0.5):
        return texts.sample_meter_reading(rng)
    integer_part = str(rng.randint(0, 10 ** rng.choice((1, 2, 2, 3, 3, 4)) - 1))
    if rng.bernoulli(0.2):  # A 1 lights only the right edge of its cell, which leaves the widest gaps.
        integer_part = "".join(rng.choice(("1", digit)) for digit in integer_part)
    if rng.bernoulli(0.15):
        return integer_part
    fraction = (
        texts.sample_digits(rng, rng.choice((1, 2, 2, 2, 3))) if rng.bernoulli(0.8) else rng.choice(("00", "01", "0"))
    )
    return f"{integer_part}.{fraction}"


def _add_reflections(rng: Dice, window: np.ndarray, contrast: float) -> np.ndarray:
    """Return the float image `window` behind a cover with reflections, dirt and scratches relative to `contrast`."""
    height, width = window.shape
    if rng.bernoulli(0.6):
        window = window + np.abs(rng.sample_smooth_noise(window.shape, DIGIT_HEIGHT * rng.uniform(1, 5))) * (
            contrast * rng.uniform(0, 1)
        )
    for _ in range(rng.choice((0, 0, 0, 1, 1, 2))):
        reflection = np.zeros((height, width), np.uint8)
        distractors.draw_shapes(rng, reflection)
        kernel_side = rng.choice((2, 3, 5, 9, 17))
        strength = contrast * rng.log_uniform(0.2, 1.2 + kernel_side / 5) / 255
        window = window + cv2.blur(reflection, (kernel_side, kernel_side)) * np.float32(strength)
    if rng.bernoulli(0.3):
        window = window + rng.sample_smooth_noise(window.shape, rng.log_uniform(1.5, 8)) * (
            contrast * rng.uniform(0.02, 0.16)
        )
    if rng.bernoulli(0.3):
        dirt = np.zeros((height, width), np.uint8)
        for _ in range(rng.randint(0, 3)):
            distractors.draw_scratch(rng, dirt, rng.randint(60, 255))
        distractors.draw_speckles(rng, dirt, DIGIT_HEIGHT * 0.5, rng.randint(0, 20))
        window = window + dirt * np.float32(contrast * rng.uniform(-0.6, 1.2) / 255)
    return window


def _build_panel(rng: Dice, window: np.ndarray, contrast: float, boxes: np.ndarray, words: list[Word]) -> Panel:
    """Return the panel of the float image `window`, with reflections and a bezel, exposed so that it doesn't clip."""
    window = _add_reflections(rng, window, contrast)
    gain = min(1.0, 255 / float(window.max()))
    pixels, border = (window * gain).clip(0, 255).astype(np.uint8), 0
    for _ in range(rng.choice((0, 0, 1, 1, 2))):
        thickness = round(rng.log_uniform(1, 12))
        intensity = rng.choice((rng.randint(0, 50), rng.randint(0, 255)))
        pixels, border = np.pad(pixels, thickness, constant_values=intensity), border + thickness
    return Panel(pixels, scale_words(words, 1, border, border), boxes + border, contrast * gain)


def _draw_legends(rng: Dice, renderer: Scribe, coverage: np.ndarray, reading_box: np.ndarray) -> list[Word]:
    """Draw legends around `reading_box` on `coverage`, and return their boxes."""
    left, top, right, bottom = reading_box
    words = []
    for _ in range(rng.choice((0, 0, 0, 1, 1, 2, 3))):
        legend = _render_legend(rng, renderer)
        height, width = legend.shape
        x, y = rng.weighted_choice(
            {
                (right + rng.uniform(3, 12), rng.uniform(top - 2, bottom - height)): 4,
                (left - rng.uniform(5, 30) - width, rng.uniform(top - 2, bottom - height)): 1.5,
                (rng.uniform(left, right), bottom + rng.uniform(2, 7)): 2,
                (rng.uniform(left, right), top - rng.uniform(2, 7) - height): 2,
            }
        )
        composite_patch(coverage, legend, x, y)
        words.append(Word.from_box("", (x, y, x + width, y + height), "ignored"))
    return words


def _measure_stroke_strength(coverage: np.ndarray, digit_boxes: np.ndarray) -> float:
    """Return the fraction of full contrast that the faintest digit keeps under slight blur."""
    blurred = cv2.blur(coverage, (3, 4))
    peaks = [blurred[top:bottom, left:right].max() for left, top, right, bottom in digit_boxes.clip(0).astype(int)]
    return max(0.3, int(min(peaks)) / 255)


def draw_segment_panel(rng: Dice, renderer: Scribe) -> Panel:
    """Return a random LCD or LED display."""
    text = _sample_reading(rng)
    if rng.bernoulli(0.05):
        rendered = renderer.render_text(rng, "dot-matrix", text)
    else:
        stretch = rng.log_uniform(0.8, 1.3) if rng.bernoulli(0.68) else rng.uniform(1.3, 2.7)
        rendered = segments.render_segments(rng, text, stretch, rng.choice((0, 1, 2, 3)))
        if stretch > 1.3 and rng.bernoulli(0.5):  # An image that was stretched after it was taken.
            blurred = cv2.GaussianBlur(rendered.mask, (0, 0), stretch * rng.uniform(0.4, 1.1), sigmaY=0.6)
            rendered = replace(rendered, mask=blurred)
    text_left, _, text_right, _ = rendered.extent
    left, right = round(DIGIT_HEIGHT * rng.log_uniform(0.2, 4)), round(DIGIT_HEIGHT * rng.log_uniform(0.15, 1.6))
    top, bottom = (round(DIGIT_HEIGHT * rng.log_uniform(0.1, 0.5 if rng.bernoulli(0.7) else 1.3)) for _ in range(2))
    height, width = top + DIGIT_HEIGHT + bottom, round(left + text_right - text_left + right)
    coverage, dx, dy = np.zeros((height, width), np.uint8), round(left - text_left), top - CAP_LINE
    composite_patch(coverage, rendered.mask, dx, dy)
    boxes = rendered.boxes + [dx, dy] * 2
    stroke_strength = _measure_stroke_strength(coverage, boxes[[character.isdigit() for character in rendered.text]])
    reading_box = np.array([text_left + dx, top, text_right + dx, BASELINE + dy])
    words = [Word.from_box(rendered.text, reading_box), *_draw_legends(rng, renderer, coverage, reading_box)]
    if rng.bernoulli(0.35):  # The edge of the glass, which resembles a 1 but spans the window.
        x = width - rng.uniform(1, right * 0.7) if rng.bernoulli(0.7) else rng.uniform(0, min(left * 0.6, 12))
        distractors.RulingStyle(rng, DIGIT_HEIGHT * 0.7).draw_vertical(coverage, x, rng.uniform_symmetric(0.06))
    foreground: np.ndarray = coverage * np.float32(1 / 255)
    if rng.bernoulli(0.18):  # LED or backlit negative LCD, with bloom.
        background, contrast = rng.uniform(3, 70), rng.uniform(40, 220)
        bloom = cv2.GaussianBlur(foreground, (0, 0), rng.uniform(1, 3.5)) * rng.uniform(0, 0.7)
        window = background + contrast * np.minimum(foreground + bloom, 1)
    else:
        background = rng.uniform(28, 75) if rng.bernoulli(0.4) else rng.uniform(75, 235)
        contrast_ratio = rng.uniform(0.15, 0.95 if rng.bernoulli(0.65) else 0.4)
        contrast = min(max(9 / stroke_strength, background * contrast_ratio), background)
        if rng.bernoulli(0.2):  # Segments cast a shadow on the reflector behind them.
            shadow = np.roll(cv2.blur(foreground, (3, 3)), (rng.randint(1, 2), rng.randint(-2, 2)), (0, 1))
            foreground = np.maximum(foreground, shadow * rng.uniform(0.1, 0.35))
        window = background - contrast * foreground
        if rng.bernoulli(0.6):  # The bezel shades the edges of a recessed window.
            for axis, length in enumerate((height, width)):
                distance = np.arange(length, dtype=np.float32)[:: rng.choice((1, 1, -1))]
                shade = 1 - rng.uniform(0, 0.6) * np.exp(-distance / (length * rng.uniform(0.08, 0.5)))
                window *= np.expand_dims(shade, 1 - axis)
            contrast *= 0.8
    return _build_panel(rng, window, contrast * stroke_strength * 0.8, boxes, words)


def _is_upright_monoline(zero: np.ndarray) -> bool:
    """Return whether the glyph `zero` is upright and hollow with strokes of even width, as in the fonts of counters."""
    moments, (height, width) = cv2.moments(zero), zero.shape
    is_monoline = zero[:, width // 2].sum() > 0.62 * zero[height // 2].sum()
    is_hollow = zero[height // 2, width // 2] < 128
    return bool(is_monoline and is_hollow and abs(moments["mu11"]) < 0.05 * moments["mu02"])


def _render_wheel_digits(rng: Dice, renderer: Scribe) -> list[np.ndarray]:
    """Return the coverage of the digits 0 to 9 in one random font, each DIGIT_HEIGHT pixels tall."""
    fonts = [rng.choice(rng.choice(renderer.print_families)) for _ in range(6)]
    font = next((font for font in fonts if _is_upright_monoline(font.get_glyph("0")[0])), fonts[0])
    glyphs = [font.get_glyph(str(digit))[0] for digit in range(10)]
    scale = DIGIT_HEIGHT * rng.uniform(0.42, 0.75) / max(glyph.shape[1] for glyph in glyphs)
    sizes = [(max(3, round(glyph.shape[1] * scale)), DIGIT_HEIGHT) for glyph in glyphs]
    glyphs = [cv2.resize(glyph, size, interpolation=cv2.INTER_AREA) for glyph, size in zip(glyphs, sizes, strict=True)]
    if rng.bernoulli(0.35) or glyphs[8].mean() < 75:
        glyphs = [cv2.dilate(np.pad(glyph, ((0, 0), (0, 1))), np.ones((2, 2), np.uint8)) for glyph in glyphs]
    return glyphs


def _sample_wheel_intensities(rng: Dice) -> tuple[tuple[float, float], tuple[float, float]]:
    """Return the (background, digit) intensities of the integer wheels and of the decimal wheels, which may be red."""
    dark, light = rng.uniform(5, 70), rng.uniform(125, 250)
    red = dark + (light - dark) * rng.uniform(0.25, 0.62)
    if rng.bernoulli(0.6):
        return (light, dark), rng.weighted_choice(
            {(light, red): 6, (red, light): 1.5, (light, dark): 2, (red, dark): 1}
        )
    return (dark, light), rng.weighted_choice({(red, light): 5, (dark, light): 3, (light, red): 1, (dark, red): 1})


def draw_counter_panel(rng: Dice, renderer: Scribe) -> Panel:
    """Return a random mechanical counter.

    A wheel between two positions is labelled with its more visible digit. The label has a point only where a
    separator is printed, because in greyscale a red wheel can't be told from a shaded one.
    """
    wheel_count = rng.choice((3, 4, 5, 5, 6, 6, 7, 7, 8, 8, 8, 8, 9))
    digits = ("0" * rng.choice((0, 0, 1, 2, 2, 3)) + texts.sample_digits(rng, wheel_count))[:wheel_count]
    integer_count = max(2, wheel_count - rng.choice((0, 1, 1, 2, 3, 3)))
    glyphs = _render_wheel_digits(rng, renderer)
    wheel_width = max(glyph.shape[1] for glyph in glyphs) + round(DIGIT_HEIGHT * rng.uniform(0.1, 0.6))
    wheel_height, divider_width = (
        round(DIGIT_HEIGHT * rng.uniform(1.15, 2)),
        round(DIGIT_HEIGHT * rng.triangular(0.03, 0.65, 0.08)),
    )
    digit_pitch = max(DIGIT_HEIGHT * rng.uniform(1.2, 1.6), wheel_height * 0.8)
    pitch, margin_x, margin_y = wheel_width + divider_width, rng.randint(2, 14), rng.randint(1, 12)
    integer_intensities, decimal_intensities = _sample_wheel_intensities(rng)
    background, foreground = integer_intensities
    frame_intensity = rng.choice((background * rng.uniform(0.7, 1.2), rng.uniform(0, 90), rng.uniform(90, 250)))
    shape = wheel_height + 2 * margin_y, wheel_count * pitch - divider_width + 2 * margin_x
    window = np.full(shape, frame_intensity, np.float32)
    rows = np.linspace(-1, 1, wheel_height, dtype=np.float32)[:, None]
    shading = (1 - rng.uniform(0, 0.5) * (rows - rng.uniform(-0.2, 0.5)) ** 2).clip(0.25, 1).repeat(wheel_width, 1)
    if rng.bernoulli(0.6):  # The gap beside each wheel, which resembles a 1.
        shading[:, : rng.randint(1, 3)] *= rng.uniform(0.1, 0.7)
    if rng.bernoulli(0.3):
        shading[:, -rng.randint(1, 3) :] *= rng.uniform(0.1, 0.7)
    if rng.bernoulli(0.35):
        shading[: rng.randint(1, wheel_height // 4)] *= rng.uniform(0.3, 0.8)
    misalignment, centre_top = rng.uniform(0, 0.07), (wheel_height - DIGIT_HEIGHT) / 2
    max_roll = min(0.4 * digit_pitch, centre_top + 0.3 * DIGIT_HEIGHT)
    boxes = []
    for index, digit in enumerate(map(int, digits)):
        is_rolling = rng.bernoulli(0.55 if index == wheel_count - 1 else 0.05)
        top = centre_top + (
            rng.uniform_symmetric(max_roll) if is_rolling else rng.gauss(0, misalignment) * DIGIT_HEIGHT
        )
        coverage = np.zeros((wheel_height, wheel_width), np.uint8)
        for step in (-1, 0, 1):
            glyph = glyphs[(digit + step) % 10]
            composite_patch(coverage, glyph, (wheel_width - glyph.shape[1]) / 2, top + step * digit_pitch)
        background, foreground = integer_intensities if index < integer_count else decimal_intensities
        left, inset = margin_x + index * pitch, (wheel_width - glyphs[digit].shape[1]) / 2
        wheel = (background + coverage * np.float32((foreground - background) / 255)) * shading
        window[margin_y : margin_y + wheel_height, left : left + wheel_width] = wheel
        top, bottom = margin_y + max(top, 0), margin_y + min(top + DIGIT_HEIGHT, wheel_height)
        boxes.append((left + inset, top, left + wheel_width - inset, bottom))
    text, text_top = digits, margin_y + centre_top
    print_intensity = 15 if frame_intensity > 115 else 235
    boundary = margin_x + integer_count * pitch - divider_width // 2
    if integer_count < wheel_count and divider_width >= 5 and rng.bernoulli(0.3):
        y = round(text_top + DIGIT_HEIGHT - 1)
        cv2.circle(window, (boundary, y), 3, print_intensity, -1)
        cv2.line(window, (boundary + 1, y), (boundary - 1, y + rng.choice((0, 7))), print_intensity, 2)
        text = f"{digits[:integer_count]}.{digits[integer_count:]}"
        boxes.insert(integer_count, (boundary - 3, y - 3, boundary + 3, y + 3))
    elif rng.bernoulli(0.25):  # A printed outline around the integer or the decimal wheels.
        x = rng.choice((1, shape[1] - 2))
        cv2.rectangle(window, (x, 0), (boundary, shape[0] - 1), print_intensity, rng.randint(1, 3))
    words = [Word.from_box(text, (boxes[0][0], text_top, boxes[-1][2], text_top + DIGIT_HEIGHT))]
    contrast = min(abs(first - second) for first, second in (integer_intensities, decimal_intensities))
    if rng.bernoulli(0.3):  # A fogged cover.
        transmission = rng.uniform(0.35, 0.8)
        window, contrast = window * transmission + rng.uniform(40, 220) * (1 - transmission), contrast * transmission
    return _build_panel(rng, window, contrast * 0.8, np.array(boxes), words)


def draw_panel(rng: Dice, renderer: Scribe) -> Panel:
    """Return a random seven-segment display or mechanical counter."""
    return (draw_segment_panel if rng.bernoulli(0.58) else draw_counter_panel)(rng, renderer)
