"""Generates labelled line crops, framed as the detector or a user would frame them."""

import math
import re
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np

from digitlens.imageops.preprocessing import LINE_HEIGHT, TEXT_HEIGHT_FRACTION, TIME_STEP_WIDTH, equalise_contrast
from digitlens.synthesis import degradation, distractors, ink_effects, line_backgrounds, texts
from digitlens.synthesis.config import DEFAULT_MIXTURE, LineMixture
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.line_backgrounds import PADDING_OFFSETS, PADDING_X, PADDING_Y, Bounds, get_canvas_bounds
from digitlens.synthesis.notation_texts import sample_notation
from digitlens.synthesis.rendered_text import (
    BASELINE,
    CAP_LINE,
    DIGIT_HEIGHT,
    MASK_HEIGHT,
    RenderedText,
    assemble_patches,
    composite_patch,
    crop_to_foreground,
    transform_boxes,
)
from digitlens.synthesis.scribe import Scribe

__all__ = ["LineSample", "draw_line"]

_MAX_TEXT_HEIGHT = 26  # in pixels, before the crop is scaled to LINE_HEIGHT
_X_HEIGHT_WORD_PATTERN = re.compile(r"(?=.*[aemnru])[acemnorsuvwxz. ]{2,}")
_CLIPPABLE_AMOUNT_PATTERN = re.compile(r"[0-9]+[.,][0-9]{2}")  # A tight crop may cut into its first or last digit.
_CLEAN_PROBABILITIES = {"phrase": 0.08, "digit": 0.08, "notation": 0.4, "words": 0.5}  # for the style "type"


@dataclass(frozen=True)
class LineSample:
    pixels: np.ndarray  # uint8, LINE_HEIGHT rows
    text: str
    boxes: np.ndarray  # left, top, right, bottom of each character
    band: tuple[float, float, float, float]  # left, top, right, bottom of the whole text
    condition: str = "upright"  # or upside-down, sideways or struck


@dataclass(frozen=True)
class _LineSpec:
    """The sampled choices that several generation steps depend on."""

    style: str
    condition: str
    text_kind: str
    is_clean: bool  # born-digital: undistorted glyphs on a plain background


@dataclass(frozen=True)
class _Scene:
    """Text and background on one padded coverage mask."""

    rendered: RenderedText
    canvas: np.ndarray
    has_background: bool
    is_faint: bool
    needs_wide_margins: bool


def _render_comb_field(rng: Dice, renderer: Scribe, style: str) -> RenderedText:
    """Render digits in a row of boxes, some of which are empty."""
    text, pitch = texts.sample_digits(rng, rng.randint(2, 6)), DIGIT_HEIGHT * rng.uniform(0.85, 1.8)
    if style == "hand" and rng.bernoulli(0.3):  # Writers fill unused boxes to prevent later additions.
        text = rng.choice("X*-000") * rng.randint(1, 2) + text[: rng.randint(1, 2)]
    patches = []
    for index, character in enumerate(text):
        ink, _, top = crop_to_foreground(renderer.render_text(rng, style, character).mask)
        ink = cv2.resize(ink, (min(ink.shape[1], int(pitch * 0.9)), ink.shape[0]), interpolation=cv2.INTER_AREA)
        patches.append((ink, (index + 0.5 + rng.uniform_symmetric(0.09)) * pitch - ink.shape[1] / 2, float(top)))
    rendered = assemble_patches(text, patches)
    ink = np.pad(rendered.mask, ((0, 0), (PADDING_X, PADDING_X)))
    origin, centre_y = rendered.boxes[0, 0] - patches[0][1] + PADDING_X, (CAP_LINE + BASELINE) / 2
    ruler, half_height, inset = (
        distractors.RulingStyle(rng, DIGIT_HEIGHT),
        DIGIT_HEIGHT * rng.uniform(0.52, 1),
        rng.choice((0, 0, 2)),
    )
    for index in range(-rng.randint(0, 1), len(text) + rng.randint(0, 1)):
        left = origin + index * pitch
        ruler.draw_rectangle(ink, left + inset, centre_y - half_height, left + pitch - inset, centre_y + half_height)
    return RenderedText(text, ink, rendered.boxes + np.array([PADDING_X, 0, PADDING_X, 0]), style == "hand", 12)


def _sample_text_kind(rng: Dice, style: str, mixture: LineMixture) -> str:
    weights = {"hand": mixture.handwritten_texts, "type": mixture.printed_texts}.get(style)
    return rng.weighted_choice(weights) if weights else "phrase"


def _render_text_kind(rng: Dice, renderer: Scribe, style: str, text_kind: str, is_clean: bool = False) -> RenderedText:
    match text_kind:
        case "comb":
            return _render_comb_field(rng, renderer, style)
        case "digit":
            text = texts.sample_digits(rng, 1)
        case "register":
            text = texts.sample_register_entry(rng)
        case "notation":
            text = sample_notation(rng, renderer.lexicon, handwritten=style == "hand")
        case "words":
            text = renderer.lexicon.sample_label(rng)
        case _:
            text = texts.sample_phrase(rng, False, 0.2) if is_clean else ""
    return renderer.render_type(rng, text, clean=True) if is_clean else renderer.render_text(rng, style, text)


def render_random_text(rng: Dice, renderer: Scribe, style: str) -> RenderedText:
    """Render a random text of the default mixture in `style`."""
    return _render_text_kind(rng, renderer, style, _sample_text_kind(rng, style, DEFAULT_MIXTURE))


def _render_line_text(rng: Dice, renderer: Scribe, spec: _LineSpec) -> RenderedText:
    if spec.condition == "sideways":
        return renderer.render_text(rng, spec.style, texts.sample_digits(rng, 1))
    if spec.condition == "empty" and rng.bernoulli(0.8):
        return renderer.render_text(rng, spec.style, texts.sample_digits(rng, rng.randint(1, 3)))
    if spec.condition == "mirrored":  # The mirror images of 0, 1 and 8 are valid digits.
        text = rng.choice("34679") + texts.sample_decimal(rng).replace(",", ".") + rng.choice("2345679")
        return renderer.render_text(rng, spec.style, text)
    rendered = _render_text_kind(rng, renderer, spec.style, spec.text_kind, spec.is_clean)
    if spec.condition != "upright" and not any(character.isalnum() for character in rendered.text):
        return renderer.render_text(
            rng, spec.style, texts.sample_digits(rng, 3)
        )  # A symbol alone has no evident condition.
    if spec.style == "hand" and spec.text_kind != "comb":
        if rng.bernoulli(0.035):
            return ink_effects.overwrite_digit(rng, renderer, rendered)
        if rng.bernoulli(0.14):
            return rng.choice((ink_effects.fill_loops, ink_effects.break_strokes))(rng, rendered)
    elif spec.style == "type" and 0 < rendered.text.find(",") == rendered.text.find(".") - 4 and rng.bernoulli(0.15):
        return ink_effects.clip_descenders(rng, rendered)  # The digit groups still identify the comma.
    return rendered


def _compose_scene(rng: Dice, renderer: Scribe, spec: _LineSpec) -> _Scene:
    rendered = _render_line_text(rng, renderer, spec)
    bounds, is_register = get_canvas_bounds(rendered), spec.text_kind == "register"
    canvas, background = np.zeros((2, MASK_HEIGHT + 2 * PADDING_Y, rendered.mask.shape[1] + 2 * PADDING_X), np.uint8)
    effect = "none"
    if spec.style == "type" and spec.condition == "upright":
        can_outline = spec.text_kind in ("phrase", "digit")
        effect = rng.weighted_choice({"none": 94, "halftone": 3, "stamp": 1.8, "outline": 3.5 * can_outline})
    if effect == "outline":
        rendered, silhouette = ink_effects.outline_glyphs(rng, rendered)
        if rng.bernoulli(0.45):  # light letters with a dark outline on a mid-grey background
            composite_patch(background, silhouette, PADDING_X, PADDING_Y)
            background = cv2.convertScaleAbs(255 - background, alpha=rng.uniform(0.2, 0.65))
    elif effect != "none":
        rendered = replace(rendered, min_text_height=max(rendered.min_text_height, 15))

    if spec.condition == "empty":
        line_backgrounds.draw_non_text(rng, canvas, rendered)
    else:
        composite_patch(canvas, rendered.mask, PADDING_X, PADDING_Y)
    if spec.condition == "struck":
        distractors.draw_strikethrough(rng, canvas, *bounds)
    if spec.style == "segments":
        line_backgrounds.draw_display_surround(rng, renderer, canvas, rendered, bounds)
    elif not spec.is_clean or rng.bernoulli(0.5):
        line_backgrounds.draw_adjacent_rows(rng, canvas, rendered, bounds, is_register)
    needs_wide_margins = (
        rendered.handwritten and rng.bernoulli(0.11) and line_backgrounds.draw_pen_marks(rng, canvas, bounds)
    )

    if effect == "halftone":
        line_backgrounds.draw_halftone(rng, background, bounds)
    elif effect == "stamp":
        line_backgrounds.draw_rubber_stamp(rng, renderer, background, bounds)
    elif is_register and rng.bernoulli(0.8):
        line_backgrounds.draw_register_rules(rng, background, bounds)
    elif effect == "none" and (not spec.is_clean or rng.bernoulli(0.3)):
        line_backgrounds.draw_stationery(rng, background, rendered, bounds)

    if is_register and spec.condition != "mirrored" and rng.bernoulli(0.25):
        rendered = replace(rendered, min_text_height=max(rendered.min_text_height, 16))
        canvas = cv2.convertScaleAbs(canvas, alpha=1.6)  # Keeps hairlines above the threshold.
        return _Scene(
            rendered, ink_effects.binarise_mask(rng, cv2.add(canvas, background)), True, False, needs_wide_margins
        )
    max_background = int(background.max())
    is_faint = (
        effect == "none"
        and not spec.is_clean
        and max_background > 170
        and rng.bernoulli(0.35 if rendered.handwritten else 0.15)
    )
    if is_faint:  # faint ink between black rules
        canvas = cv2.convertScaleAbs(canvas, alpha=rng.uniform(0.24, 0.8))
    return _Scene(rendered, cv2.add(canvas, background), max_background > 0, is_faint, needs_wide_margins)


def _find_required_rows(text: str, boxes: np.ndarray) -> tuple[float, float]:
    """Return the top and bottom that a crop must include to show every symbol, accent and descender."""
    top, bottom = math.inf, -math.inf
    for character, (_, box_top, _, box_bottom) in zip(text, boxes.tolist(), strict=True):
        if character in "gjpqy":
            bottom = max(bottom, box_bottom - 0.12 * (box_bottom - box_top))
        elif not (character.isspace() or (character.isascii() and character.isalnum()) or character in "()[]/|$"):
            top = min(top, box_top)
            bottom = max(bottom, (box_top + box_bottom) / 2 + 1 if character in ",;" else box_bottom)
    return top, bottom


def _sample_crop(rng: Dice, rendered: RenderedText, min_text_fraction: float | None, max_margin: float) -> Bounds:
    """Sample the crop's bounds on the canvas. Each end has a margin of up to `max_margin` text heights.

    The text takes about TEXT_HEIGHT_FRACTION of the height, or if loose any fraction above `min_text_fraction`.
    """
    left, top, right, bottom = get_canvas_bounds(rendered)
    if _X_HEIGHT_WORD_PATTERN.fullmatch(rendered.text) and rng.bernoulli(0.6):  # The detector sees no taller letter.
        top = rendered.boxes[:, 1].min() + PADDING_Y
    text, text_height = rendered.text, max(bottom - top, DIGIT_HEIGHT / 2)
    if min_text_fraction:
        height, offset = text_height / rng.uniform(min_text_fraction, 0.98), rng.uniform(0.15, 0.85)
    else:
        height = text_height / min(TEXT_HEIGHT_FRACTION * math.exp(rng.gauss(0, 0.1)), 0.95)
        offset = min(max(rng.gauss(0.5, 0.13), 0.1), 0.9)
    top -= (height - text_height) * offset
    required_top, required_bottom = _find_required_rows(text, rendered.boxes + PADDING_OFFSETS)
    top, bottom = min(top, required_top), max(top + height, required_bottom)
    margins = []
    for end in (0, -1):
        min_margin = -0.04 if text[end] in "023456789" else 0.02
        margins.append(text_height * rng.uniform(min_margin, max_margin))
        if _CLIPPABLE_AMOUNT_PATTERN.fullmatch(text) and not rendered.handwritten and rng.bernoulli(0.05):
            digit_width = rendered.boxes[end, 2] - rendered.boxes[end, 0]
            margins[-1] = 0 if text[end] == "1" else -digit_width * rng.uniform(0.05, 0.3)
        if (
            text[end] == "—" and len(text) > 1 and rendered.handwritten and rng.bernoulli(0.5)
        ):  # A filler leaves the crop.
            length = rendered.boxes[end, 2] - rendered.boxes[end, 0]
            margins[-1] = min(-2, DIGIT_HEIGHT * rng.uniform(0.55, 1.3) - length)
    left -= margins[0]
    return Bounds(left, top, max(right + margins[1], left + (bottom - top) * 0.4), bottom)


def _downsample_crop(rng: Dice, crop: np.ndarray, text_height: float, is_clean: bool) -> np.ndarray:
    scale = text_height / DIGIT_HEIGHT
    if text_height < 13 and not is_clean and rng.bernoulli(0.3):  # A coarse scan point-samples, and so loses hairlines.
        crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.18, 0.3) / scale)
        return cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _shade_clean_mask(rng: Dice, mask: np.ndarray) -> np.ndarray:
    """Convert a coverage mask to grey levels without noise, as a PDF renderer or a screenshot does."""
    background = 255 if rng.bernoulli(0.7) else rng.uniform(150, 255)
    coverage = cv2.pow(mask.astype(np.float32) / 255, rng.log_uniform(0.65, 1.3))
    grey = (background - coverage * background * rng.uniform(0.65, 1)).astype(np.uint8)
    return 255 - grey if rng.bernoulli(0.07) else grey


def _degrade_crop(
    rng: Dice, crop: np.ndarray, scene: _Scene, spec: _LineSpec, severity: float
) -> tuple[np.ndarray, bool]:
    """Return the grey image of the mask `crop` at a random resolution, and whether it has glare."""
    min_height = scene.rendered.min_text_height
    text_height: float = _MAX_TEXT_HEIGHT
    if rng.bernoulli(0.33 if scene.rendered.handwritten else 0.75):
        exponent = 2.4 if spec.style == "type" and spec.text_kind != "notation" else 1.6
        text_height = min_height * (_MAX_TEXT_HEIGHT / min_height) ** rng.random() ** exponent
    if spec.condition == "mirrored":
        crop = cv2.GaussianBlur(crop[:, ::-1], (0, 0), rng.uniform(0.9, 2.2))
        text_height = max(text_height, 14)
    crop = _downsample_crop(rng, crop, text_height, spec.is_clean)
    if spec.is_clean and severity <= 1 and rng.bernoulli(0.65):
        grey, has_glare = _shade_clean_mask(rng, crop), False
    else:
        has_glare = not scene.is_faint and rng.bernoulli(0.45 if spec.style == "segments" else 0.015)
        grey = degradation.degrade_image(rng, crop, text_height, min_height, severity, has_glare or scene.is_faint)
    if spec.condition == "mirrored":
        contrast = rng.uniform(0.08, 0.4)
        grey = cv2.convertScaleAbs(grey, alpha=contrast, beta=float(np.median(grey)) * (1 - contrast))
    return degradation.add_glass_cover(rng, grey, text_height) if has_glare else grey, has_glare


def _pad_beyond_image_edge(rng: Dice, sample: LineSample, has_rules: bool) -> None:
    """Fill the margins with the background level in place, as the reader does where a region leaves a tight image."""
    pixels, (left, top, right, bottom) = sample.pixels, sample.band
    background = np.median(pixels[::2, ::2])
    before, above, after, below = (rng.uniform(-0.11, 0.35) * (bottom - top) for _ in range(4))
    if rng.bernoulli(0.08):  # Writing that crosses a cell's border loses its top or bottom.
        overlap = -rng.uniform(0.1, 0.22) * (bottom - top)
        above, below = (overlap, LINE_HEIGHT) if rng.bernoulli(0.4) else (LINE_HEIGHT, overlap)
    elif has_rules:  # A vertical rule that is cut at both ends would look like a 1.
        above, below = (above, LINE_HEIGHT) if rng.bernoulli(0.4) else (LINE_HEIGHT, below)
    required_top, required_bottom = _find_required_rows(sample.text, sample.boxes)
    pixels[: max(0, round(min(top - above, required_top)))] = background
    pixels[max(0, round(max(bottom + below, required_bottom))) :] = background
    pixels[:, : max(0, round(left - before - 2))] = pixels[:, max(0, round(right + after + 2)) :] = background


def _apply_condition(rng: Dice, sample: LineSample, condition: str) -> LineSample:
    if condition in ("empty", "mirrored"):
        return replace(sample, text="", boxes=sample.boxes[:0])
    if condition == "upside-down":
        sample = replace(sample, pixels=cv2.rotate(sample.pixels, cv2.ROTATE_180))
    elif condition == "sideways":
        rotated = cv2.rotate(sample.pixels, rng.choice((cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_90_COUNTERCLOCKWISE)))
        sample = replace(sample, pixels=cv2.resize(rotated, (LINE_HEIGHT**2 // len(rotated), LINE_HEIGHT)))
    return replace(sample, condition=condition)


def draw_line(
    rng: Dice, renderer: Scribe, severity: float = 1.0, loose: bool = False, mixture: LineMixture = DEFAULT_MIXTURE
) -> LineSample:
    """Generate one random line, labelled as `digitlens.synthesis.alphabet` describes.

    A `severity` above 1 adds more blur and noise than training does. A `loose` crop always has wide random margins.
    """
    style, condition = rng.weighted_choice(mixture.styles), rng.weighted_choice(mixture.conditions)
    text_kind = _sample_text_kind(rng, style, mixture)
    spec = _LineSpec(
        style, condition, text_kind, style == "type" and rng.bernoulli(_CLEAN_PROBABILITIES.get(text_kind, 0))
    )
    scene = _compose_scene(rng, renderer, spec)
    rendered = scene.rendered

    is_loose = loose or rng.bernoulli(0.14)
    # The detector's region of a display includes its legends.
    max_margin = 1.5 if style == "segments" or scene.needs_wide_margins else 0.9 if is_loose else 0.62
    # A taller crop would show a second complete row of a register, or leave letters too few time steps.
    min_text_fraction = 0.52 if text_kind == "register" or len(rendered.text) > 11 else 0.36
    left, top, right, bottom = _sample_crop(rng, rendered, min_text_fraction if is_loose else None, max_margin)
    width, height = right - left, bottom - top
    angle = rng.gauss(0, 0.012 if spec.is_clean else 0.05) * min(1, 1.6 * height / width)
    matrix = cv2.getRotationMatrix2D((left + width / 2, top + height / 2), math.degrees(angle), 1)
    matrix[:, 2] -= np.array([left, top])
    crop = cv2.warpAffine(scene.canvas, matrix, (round(width), round(height)), borderMode=cv2.BORDER_REPLICATE)
    grey, has_glare = _degrade_crop(rng, crop, scene, spec, severity)

    # CTC needs a time step for each character, and a blank between repeated ones.
    min_steps = len(rendered.text) + sum(first == second for first, second in pairwise(rendered.text))
    output_width = max(round(width * LINE_HEIGHT / height), min_steps * TIME_STEP_WIDTH)
    pixels = cv2.resize(grey, (output_width, LINE_HEIGHT), interpolation=cv2.INTER_CUBIC)
    matrix *= np.array([[output_width / width], [LINE_HEIGHT / height]])
    boxes = transform_boxes(np.vstack([rendered.boxes, rendered.extent]) + PADDING_OFFSETS, matrix)
    boxes[:, ::2] = boxes[:, ::2].clip(0, output_width)
    sample = LineSample(pixels, rendered.text, boxes[:-1], tuple(boxes[-1]))
    if not loose and not scene.needs_wide_margins and condition != "mirrored" and rng.bernoulli(0.25):
        _pad_beyond_image_edge(rng, sample, scene.has_background)
    if rng.bernoulli(0.15 if has_glare else 0.04):  # The reader equalises contrast in test-time augmentation.
        sample = replace(sample, pixels=equalise_contrast(pixels))
    return _apply_condition(rng, sample, condition)
