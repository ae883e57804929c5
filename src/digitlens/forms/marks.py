"""Check boxes and bubbles: how much ink a page adds to the blank reference in each option's area."""

from typing import NamedTuple

import cv2
import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Value
from digitlens.forms.definition import FieldSpec
from digitlens.forms.formats import CHECKED, UNCHECKED
from digitlens.imageops.morphology import create_box_kernel

# Darkness is relative to the paper's brightness.
_INK_DARKNESS, _FAINT_DARKNESS = 0.22, 0.1
# Fractions of an option's area. Between the two, a mark is uncertain.
_MAX_EMPTY_COVERAGE, _MIN_MARKED_COVERAGE = 0.015, 0.06
_PRINT_MARGIN = 7  # in patch pixels: covers blur and registration error


class MarkPatch(NamedTuple):
    """The greyscale images around one field, on the page and on the reference, and the field's `box` in them."""

    page: np.ndarray
    reference: np.ndarray
    box: Box


def read_marks(spec: FieldSpec, patch: MarkPatch, page_box: Box) -> Value:
    """Return the Value at `page_box` of a check box or a set of bubbles."""
    is_free = cv2.dilate(_compute_darkness(patch.reference), create_box_kernel(_PRINT_MARGIN, _PRINT_MARGIN)) < 0.15
    darkness = _compute_darkness(patch.page)
    # Pixels brighter than the paper are noise only, so they give its amplitude.
    noise_level = -float(np.quantile(darkness, 0.02))
    thresholds = np.array([max(_INK_DARKNESS, 3 * noise_level), max(_FAINT_DARKNESS, 2 * noise_level)])
    areas = _divide_box(patch.box, len(spec.options) or 1)
    coverages, faint_coverages = np.transpose(
        [
            (darkness[area][is_free[area]][:, None] > thresholds).sum(0) / max(int(is_free[area].sum()), 1)
            for area in areas
        ]
    )
    midpoint = (_MAX_EMPTY_COVERAGE + _MIN_MARKED_COVERAGE) / 2
    marked = [option for option, each in zip(spec.options or [CHECKED], coverages, strict=True) if each > midpoint]
    text = " ".join(marked) or (UNCHECKED if spec.kind == "checkbox" else "")
    is_empty = (coverages <= _MAX_EMPTY_COVERAGE) & (faint_coverages < 2 * _MIN_MARKED_COVERAGE)
    is_certain = bool((is_empty | (coverages >= _MIN_MARKED_COVERAGE)).all())
    value = Value(spec.name, text, page_box, 1.0 if is_certain else 0.5, "read" if text else "blank")
    if not is_certain:
        value.add_flag(Flag.UNCERTAIN_MARK)
    if len(marked) > 1:
        value.add_flag(Flag.MULTIPLE_MARKS)
    if spec.required and not marked:
        value.add_flag(Flag.MISSING_REQUIRED_MARK)
    return value


def _compute_darkness(image: np.ndarray) -> np.ndarray:
    """Return the darkness relative to the paper. Unlike a black-hat transform, this keeps large filled areas."""
    smoothed = cv2.blur(image, (3, 3)).astype(np.float32)
    side = min(image.shape) | 1
    background = cv2.morphologyEx(cv2.blur(smoothed, (9, 9)), cv2.MORPH_CLOSE, create_box_kernel(side, side))
    darkness = 1 - smoothed / background.clip(1)
    return darkness - np.quantile(darkness, 0.3)


def _divide_box(box: Box, count: int) -> list[tuple[slice, slice]]:
    """Return the central square of each of `count` equal parts of `box`, along its longer side."""
    columns, rows = (count, 1) if box.width >= box.height else (1, count)
    width, height = box.width / columns, box.height / rows
    radius = 0.45 * min(width, height)
    centres = [
        (box.left + (x + 0.5) * width, box.top + (y + 0.5) * height) for y in range(rows) for x in range(columns)
    ]
    return [np.s_[round(y - radius) : round(y + radius), round(x - radius) : round(x + radius)] for x, y in centres]
