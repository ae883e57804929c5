"""Examines the ink just left of a number, which its region often omits: a spaced minus, a filler, leader dots."""

import re
from collections.abc import Sequence

import cv2
import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Character, Token
from digitlens.reader.layout.numbers.geometry import measure_gap
from digitlens.reader.number_tokens import get_digit_boxes, is_typeset, measure_height, replace_text

# Lengths in digit heights.
_SEARCH_WIDTH = 3.0
_MIN_DASH_WIDTH, _MAX_DASH_WIDTH, _MIN_FILLER_WIDTH = 0.28, 1.1, 1.5
_MAX_THICKNESS, _MAX_DOT_SIZE = 0.22, 0.35
_MIN_SIGN_GAP, _MAX_SIGN_GAP, _MIN_CLEARANCE = 0.25, 0.85, 0.7  # A closer dash is the recogniser's to judge.
_MIN_UNREAD_GAP = 1.2  # A narrower gap between two tokens has no room for a spaced dash.
_MIN_DIGIT_HEIGHT = 9  # pixels
_FRACTION = re.compile(r"\d\.(\d+)$")


def apply_leading_marks(tokens: Sequence[Token], image: np.ndarray) -> list[Token]:
    """Return `tokens` with a word for each unread dash before a number. A leader dot or a filler leaves its number."""
    decimals = [(len(match[1]), token.box) for token in tokens if (match := _FRACTION.search(token.text))]
    result: list[Token] = []
    for token in tokens:
        if token.is_number and token.confidence < 1 and len(token.characters) == len(token.text):
            if _starts_with_filler(token, image):
                _remove_first_character(token)
            elif _starts_with_leader_dot(token, image):
                # On a dotted line, in a column of decimals of its length, the point may be a real one.
                x = token.box.left + token.box.width / 2
                if any(length == len(token.text) - 1 and box.left < x < box.right for length, box in decimals):
                    token.add_flag(Flag.AMBIGUOUS_POINT)
                else:
                    _remove_first_character(token)
            elif token.text[0].isdecimal():
                _append_dash(result, token, image)
        result.append(token)
    return result


def _append_dash(preceding: list[Token], number: Token, image: np.ndarray) -> None:
    """Insert in `preceding` the dash before `number` or its currency sign, if `image` has one that was not read."""
    digit, index = number.characters[0].box, len(preceding)
    is_adjacent = bool(preceding) and measure_gap(preceding[-1], number) <= _MAX_SIGN_GAP
    if is_adjacent and preceding[-1].text == "—" and preceding[-1].box.width <= _MAX_DASH_WIDTH * digit.height:
        replace_text(preceding[-1], "-")  # A minus sign is shorter than an em dash.
        return
    min_gap = _MIN_SIGN_GAP
    if is_adjacent and preceding[-1].text == number.unit:
        digit, index, min_gap = digit._replace(left=preceding[-1].box.left), index - 1, 0
    if (
        index
        and measure_gap(preceding[index - 1], number) - (number.box.left - digit.left) / digit.height < _MIN_UNREAD_GAP
    ):
        return
    if (dash := _find_lone_dash(digit, image)) and digit.left - dash.right >= min_gap * digit.height:
        flags = () if is_typeset(get_digit_boxes(number)) else (Flag.AMBIGUOUS_SIGN,)  # It may be a stray stroke.
        preceding.insert(
            index, Token("-", number.confidence, dash, [Character("-", 1.0, dash)], flags=flags, is_number=False)
        )


def _find_marks(digit: Box, image: np.ndarray, rows: tuple[float, float]) -> list[Box]:
    """Return the ink components left of `digit`, nearest first.

    Return none unless there is ink between `rows`, which are fractions of the height of `digit`.
    """
    left, top = max(digit.left - round(_SEARCH_WIDTH * digit.height), 0), max(digit.top, 0)
    crop, width = image[top : max(digit.bottom + 2, 0), left : max(digit.right, 0)], digit.left - left
    if digit.height < _MIN_DIGIT_HEIGHT or width < 3 or crop.shape[0] < digit.height or crop.shape[1] <= width:
        return []
    band = crop[int(rows[0] * digit.height) : int(rows[1] * digit.height), : width - 1]
    (band_min, band_max), (digit_min, digit_max) = (cv2.minMaxLoc(part)[:2] for part in (band, crop[:, width:]))
    if band_max - band_min < 0.4 * (digit_max - digit_min):
        return []
    ink = (crop[:, :width] > (digit_min + digit_max) / 2).view(np.uint8)
    statistics = cv2.connectedComponentsWithStats(ink if ink.mean() < 0.5 else 1 - ink)[2][1:, :4]
    marks = [Box(x + left, y + top, *size) for x, y, *size in statistics.tolist()]
    # The edge of the digit itself may reach into the crop.
    return sorted((m for m in marks if m.left < digit.left - 0.12 * digit.height), key=lambda mark: -mark.right)


def _is_dash(mark: Box, digit: Box) -> bool:
    is_centred = 0.3 < (mark.top + mark.height / 2 - digit.top) / digit.height < 0.75
    return is_centred and mark.width >= max(_MIN_DASH_WIDTH * digit.height, 1.8 * mark.height)


def _find_lone_dash(digit: Box, image: np.ndarray) -> Box | None:
    """Return the box of a dash just before `digit` with no other ink just before it."""
    if not (marks := _find_marks(digit, image, (0.3, 0.75))):
        return None
    (dash, *others), height = marks, digit.height
    has_size = dash.width <= _MAX_DASH_WIDTH * height and dash.height <= _MAX_THICKNESS * height
    is_clear = dash.left > 0 and all(dash.left - other.right > _MIN_CLEARANCE * height for other in others)
    is_close = digit.left - dash.right <= _MAX_SIGN_GAP * height
    return dash if _is_dash(dash, digit) and has_size and is_clear and is_close else None


def _starts_with_filler(token: Token, image: np.ndarray) -> bool:
    """Return whether the minus sign of `token` is the end of a long stroke."""
    sign, digit = token.characters[0], get_digit_boxes(token)[0]
    if sign.text != "-" or sign.box.left >= digit.left:
        return False
    return any(
        _is_dash(mark, digit) and mark.width > _MIN_FILLER_WIDTH * digit.height and mark.right > sign.box.left
        for mark in _find_marks(digit, image, (0.3, 0.75))[:1]
    )


def _starts_with_leader_dot(token: Token, image: np.ndarray) -> bool:
    """Return whether the leading point of `token` is the last of at least three evenly spaced dots."""
    if token.text[0] != "." or not is_typeset(get_digit_boxes(token)):
        return False
    dots, height = _find_marks(get_digit_boxes(token)[0], image, (0.7, 1.0))[:3], measure_height(token)
    if len(dots) < 3 or any(max(dot.width, dot.height) > _MAX_DOT_SIZE * height for dot in dots):
        return False
    pitches = -np.diff([dot.left for dot in dots])
    return bool(np.ptp(pitches) <= 0.25 * pitches.max() + 1 and np.ptp([dot.top for dot in dots]) <= 0.1 * height + 1)


def _remove_first_character(token: Token) -> None:
    replace_text(token, token.text[1:])
    token.box = Box.from_boxes(character.box for character in token.characters)
    token.alternatives = [alternative for alternative in token.alternatives if alternative.text != token.text]
