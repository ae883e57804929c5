"""Reads the red wheels at the end of a mechanical counter as its decimals."""

from collections.abc import Sequence

import numpy as np

from digitlens.document.records import Box, Token
from digitlens.reader.number_tokens import replace_text

_MIN_INTEGER_WHEELS, _MAX_DECIMAL_WHEELS = 3, 4
_MIN_RED_EXCESS, _MIN_RED_RATIO = 35, 1.45  # of the red channel over the larger of the other two
_EXTREME_FRACTION = 0.15


def insert_counter_points(tokens: Sequence[Token], pixels: np.ndarray) -> None:
    """Insert a decimal point in each integer whose last digits, and no others, are red or on red in RGB `pixels`."""
    for token in tokens:
        is_integer = token.is_number and token.text.isdecimal() and len(token.characters) == len(token.text)
        if not (is_integer and len(token.text) > _MIN_INTEGER_WHEELS and _is_red(pixels, token.characters[-1].box)):
            continue
        is_red = [_is_red(pixels, character.box) for character in token.characters]
        point = is_red.index(True)
        if point >= _MIN_INTEGER_WHEELS and len(is_red) - point <= _MAX_DECIMAL_WHEELS and all(is_red[point:]):
            replace_text(token, f"{token.text[:point]}.{token.text[point:]}")


def _is_red(pixels: np.ndarray, box: Box) -> bool:
    """Return whether the darkest or the brightest pixels in `box` are red. A stamp over black print is neither."""
    step = max(1, box.height // 24)
    colours = pixels[max(box.top, 0) : max(box.bottom, 0) : step, max(box.left, 0) : max(box.right, 0) : step]
    colours = colours.reshape(-1, 3)
    if not (count := int(_EXTREME_FRACTION * len(colours))):
        return False
    order = colours.sum(1).argsort()
    for indices in (order[:count], order[-count:]):
        red, *others = colours[indices].mean(0).tolist()
        if red > max(max(others) + _MIN_RED_EXCESS, max(others) * _MIN_RED_RATIO):
            return True
    return False
