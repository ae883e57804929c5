"""The gaps between tokens, and the columns that numbers form."""

import math
from collections.abc import Sequence

import numpy as np

from digitlens.document.records import Token
from digitlens.reader.layout.reading_order import group_into_lines
from digitlens.reader.number_tokens import measure_height

_MIN_SIZE_RATIO = 0.55  # of two parts of one number


def measure_gap(first: Token, second: Token) -> float:
    """Return the gap from `first` to `second` in digit heights, or infinity unless `second` follows it on its line."""
    a, b = first.box, second.box
    if b.left < a.left or b.top > a.top + a.height or a.top > b.top + b.height:
        return math.inf
    heights = [measure_height(token) for token in (first, second) if token.is_number] or [max(a.height, b.height)]
    return (b.left - a.right) / max(heights) if min(heights) > _MIN_SIZE_RATIO * max(heights) else math.inf


def group_into_columns(numbers: Sequence[Token], skew: float = 0.0) -> list[list[Token]]:
    """Group `numbers` into columns, each from top to bottom, on a page whose text has the slope `skew`."""
    if len(numbers) < 2:
        return [list(numbers)] if numbers else []
    lefts, tops, widths, heights = np.array([number.box for number in numbers], float).T
    centres = lefts + widths / 2
    # A column is a line of the transposed page.
    ends = np.column_stack([tops, centres, tops + heights, centres, np.maximum(widths, 1.5 * heights)])
    groups = group_into_lines(ends, -skew, max_vertical_offset=0.5, gap=4, size_ratio=6)
    return [[numbers[index] for index in members] for members in groups]
