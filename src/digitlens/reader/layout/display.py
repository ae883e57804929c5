"""Selects the main reading in a photo of an instrument, from among its labels and serial numbers."""

from collections.abc import Sequence
from dataclasses import replace

from digitlens.document.flags import Flag
from digitlens.document.records import Token

_MAX_RIVAL_PROMINENCE = 0.75  # of the chosen number's, above which the choice is flagged
_MAX_GAP = 1.5  # in digit heights, within which a number of similar size may belong to the same display


def _measure_digit_height(token: Token) -> float:
    heights = sorted(character.box.height for character in token.characters if character.text.isdecimal())
    return heights[len(heights) // 2] if heights else token.box.height


def _compute_prominence(token: Token) -> float:
    """Return the area that the digits of `token` take. A display is the largest, and a lone digit is seldom one."""
    area = _measure_digit_height(token) * token.box.width
    return area * (0.5 + token.confidence) * (0.3 if len(token.text) == 1 else 1)


def _may_continue(token: Token, other: Token) -> bool:
    """Return whether `other` stands beside `token` like another part of its display."""
    height, first, second = _measure_digit_height(token), token.box, other.box
    gap = max(first.left, second.left) - min(first.right, second.right)
    vertical_offset = abs(first.top + first.bottom - second.top - second.bottom) / 2
    return gap < _MAX_GAP * height and vertical_offset < height / 2 and _measure_digit_height(other) > 0.7 * height


def select_display_reading(tokens: Sequence[Token]) -> list[Token]:
    """Return the most prominent number in `tokens`, if any. It is flagged if another may rival or continue it."""
    numbers = sorted((token for token in tokens if token.is_number), key=_compute_prominence, reverse=True)
    if not numbers:
        return []
    chosen, threshold = replace(numbers[0]), _MAX_RIVAL_PROMINENCE * _compute_prominence(numbers[0])
    if any(_compute_prominence(other) > threshold or _may_continue(chosen, other) for other in numbers[1:]):
        chosen.add_flag(Flag.MULTIPLE_NUMBERS)
    return [chosen]


def has_large_display(tokens: Sequence[Token], min_height: float) -> bool:
    """Return whether the main reading in `tokens` has several digits, at least `min_height` pixels tall."""
    return any(
        len(token.text) > 1 and _measure_digit_height(token) >= min_height for token in select_display_reading(tokens)
    )
