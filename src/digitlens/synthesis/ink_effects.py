"""Effects on the coverage mask of rendered text. None of them changes the label."""

from dataclasses import replace

import cv2
import numpy as np

from digitlens.synthesis import texts
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.rendered_text import RenderedText, composite_patch, crop_to_foreground, restore_punctuation
from digitlens.synthesis.scribe import Scribe


def _create_disc(diameter: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))


def overwrite_digit(rng: Dice, renderer: Scribe, rendered: RenderedText) -> RenderedText:
    """Retrace one digit with a heavier stroke, sometimes over a fainter digit that it corrects."""
    boxes = rendered.boxes[[character.isdigit() for character in rendered.text]].round().astype(int).clip(0)
    if not len(boxes):
        return rendered
    left, top, right, bottom = boxes[rng.randrange(len(boxes))]
    ink = rendered.mask.copy()
    digit = rendered.mask[top:bottom, left:right]
    composite_patch(ink, digit, left + rng.choice((-2, -1, 1, 2)), top + rng.uniform_symmetric(2))
    if digit.size and rng.bernoulli(0.6):
        earlier = crop_to_foreground(renderer.render_text(rng, "hand", texts.sample_digits(rng, 1)).mask)[0]
        earlier = cv2.resize(earlier, digit.shape[::-1], interpolation=cv2.INTER_AREA)
        opacity = rng.uniform(0.25, 0.55) * int(digit.max()) / 255
        composite_patch(
            ink,
            cv2.convertScaleAbs(earlier, alpha=opacity),
            left + rng.uniform_symmetric(3),
            top + rng.uniform_symmetric(3),
        )
    return replace(rendered, mask=ink, min_text_height=max(rendered.min_text_height, 16))


def fill_loops(rng: Dice, rendered: RenderedText) -> RenderedText:
    """Fill the smallest loops and sharp corners, as liquid ink does."""
    ink = cv2.morphologyEx(rendered.mask, cv2.MORPH_CLOSE, _create_disc(rng.choice((3, 3, 4))))
    return replace(rendered, mask=ink, min_text_height=max(rendered.min_text_height, 16))


def break_strokes(rng: Dice, rendered: RenderedText) -> RenderedText:
    """Fade short parts of the strokes, as a dry pen or a pencil on rough paper does."""
    opacity = (rng.uniform(0.7, 1.1) + rng.sample_smooth_noise(rendered.mask.shape, rng.uniform(1.3, 4)) * 0.55).clip(
        0.12, 1
    )
    rendered = replace(rendered, min_text_height=max(rendered.min_text_height, 15))
    return restore_punctuation(rendered, (rendered.mask * opacity).astype(np.uint8))


def outline_glyphs(rng: Dice, rendered: RenderedText) -> tuple[RenderedText, np.ndarray]:
    """Return `rendered` as hollow letters, and the mask of the letters with their outlines."""
    solid = cv2.dilate(rendered.mask, _create_disc(3)) if rng.bernoulli(0.5) else rendered.mask
    silhouette = cv2.dilate(solid, _create_disc(rng.choice((3, 5, 5, 7))))
    return replace(
        rendered, mask=cv2.subtract(silhouette, solid), min_text_height=max(rendered.min_text_height, 18)
    ), silhouette


def clip_descenders(rng: Dice, rendered: RenderedText) -> RenderedText:
    """Erase everything just below the baseline, as a table cell that is too short does to commas."""
    ink = rendered.mask.copy()
    ink[round(rendered.band[1]) + rng.randint(0, 3) :] = 0
    boxes = rendered.boxes.copy()
    boxes[:, 3] = boxes[:, 3].clip(max=rendered.band[1] + 3)
    return replace(rendered, mask=ink, boxes=boxes, min_text_height=max(rendered.min_text_height, 9))


def binarise_mask(rng: Dice, mask: np.ndarray) -> np.ndarray:
    """Threshold `mask` with noise, which thickens strokes and roughens their edges."""
    blurred = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.5, 1.0))
    noise = 1 + rng.sample_smooth_noise(mask.shape, rng.uniform(1.5, 3)) * rng.uniform(0.05, 0.25)
    return (blurred * noise > rng.uniform(70, 125)).astype(np.uint8) * 255
