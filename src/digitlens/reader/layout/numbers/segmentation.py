"""Finds decimals that were segmented wrongly: split at a faded point (`4 50`), or run together (`28.4527.48`)."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Box, Token
from digitlens.notation import compute_value
from digitlens.reader.layout.numbers.geometry import measure_gap
from digitlens.reader.layout.reading_order import arrange_lines
from digitlens.reader.number_tokens import get_digit_boxes, is_typeset, list_characters, replace_text

# In digit heights. A monospaced point is as wide as the first, and a handwritten one as the second.
_MAX_POINT_GAP, _MAX_POINT_GAP_IN_COLUMN = 1.2, 2.0
_COLUMN_RADIUS = 8  # in digit heights
_MIN_ISOLATION_RATIO = 1.5  # of the gaps around the pair to the gap within it
_FRACTION = re.compile(r"([.,])(\d+)\)?$")
_INTEGER_PART = re.compile(r"[-+(]?\d+(?:[.,]\d{3})*")


def resegment_decimals(tokens: Sequence[Token], skew: float = 0.0) -> list[Token]:
    """Return `tokens`, with those flagged that would have the page's usual decimals if they were joined or split.

    A pair that is alone on the page, or follows a currency sign, is taken for a price with two decimals. A pair is
    also joined if it stands in a column of decimals, is the only print in the image, or is improbable as two numbers
    (`0 40`, `27 00`).
    """
    numbers = [token for token in tokens if token.is_number]
    formats = [(match[1], len(match[2])) if (match := _FRACTION.search(n.text)) else None for n in numbers]
    ((usual_format, _),) = Counter(filter(None, formats)).most_common(1) or [((".", 2), 0)]
    separator, decimal_count = usual_format
    usual_boxes = np.array([n.box for n, f in zip(numbers, formats, strict=True) if f == usual_format]).reshape(-1, 4)
    is_usual = len(usual_boxes) >= (len(numbers) - 2) / 2
    fraction_pattern = re.compile(rf"[.,]?\d{{{decimal_count}}}")
    if len(usual_boxes) >= 2 and any(number.text.isdecimal() for number in numbers):
        tokens = [
            token for line in arrange_lines(tokens, skew) for token in line.tokens
        ]  # A pair may span two regions.
    parts: list[list[Token]] = [[token] for token in tokens]
    for index, (whole, fraction) in enumerate(pairwise(tokens)):
        has_format = fraction.is_number and fraction_pattern.fullmatch(fraction.text)
        if not (has_format and whole.is_number and whole.confidence < 1 and _INTEGER_PART.fullmatch(whole.text)):
            continue
        if not parts[index] or (gap := _measure_isolated_gap(tokens, index)) > _MAX_POINT_GAP_IN_COLUMN:
            continue
        is_in_column = _is_in_column(whole.box, fraction.box, usual_boxes)
        if is_in_column or (fraction.text.isdecimal() and gap <= _MAX_POINT_GAP and (is_usual or whole.unit)):
            is_improbable = whole.text == "0" or (fraction.text[0] == "0" and whole.text[0] != "0")
            is_only_print = len(tokens) == 2 and is_typeset(get_digit_boxes(whole) + get_digit_boxes(fraction))
            pair = _flag_pair(whole, fraction, separator, join=is_in_column or is_improbable or is_only_print)
            parts[index : index + 2] = pair, []
    result = [token for part in parts for token in part]
    if len(usual_boxes) < 4:
        return result
    decimal = re.compile(rf"\d+{re.escape(separator)}\d{{{decimal_count}}}")
    return [piece for token in result for piece in _split_decimals(token, decimal)]


def _measure_isolated_gap(tokens: Sequence[Token], index: int) -> float:
    """Return the gap after `tokens[index]`, or infinity if another integer is about as close to the pair."""
    gap = measure_gap(tokens[index], tokens[index + 1])
    for neighbour, first in ((index - 1, index - 1), (index + 2, index + 1)):
        is_integer = 0 <= neighbour < len(tokens) and tokens[neighbour].text.isdecimal()
        if is_integer and measure_gap(tokens[first], tokens[first + 1]) <= _MIN_ISOLATION_RATIO * gap:
            return math.inf
    return gap


def _is_in_column(whole: Box, fraction: Box, decimal_boxes: np.ndarray) -> bool:
    """Return whether at least two of `decimal_boxes` near the pair span the gap between `whole` and `fraction`."""
    lefts, tops, widths, _ = decimal_boxes.T
    spans_gap = (lefts < whole.right) & (lefts + widths > fraction.left + fraction.width / 2)
    return int((spans_gap & (np.abs(tops - whole.top) < _COLUMN_RADIUS * whole.height)).sum()) >= 2


def _flag_pair(whole: Token, fraction: Token, separator: str, join: bool) -> list[Token]:
    joined_text, probability = (
        whole.text + separator + fraction.text.lstrip(".,"),
        whole.confidence * fraction.confidence / 2,
    )
    for token in (whole, fraction):
        token.confidence /= 2
        token.add_flag(Flag.FADED_POINT)
    if not join:
        whole.alternatives.insert(0, Alternative(joined_text, probability))
        return [whole, fraction]
    joined = replace(
        whole,
        text=whole.text + fraction.text,
        confidence=probability,
        box=Box.from_boxes([whole.box, fraction.box]),
        characters=list_characters(whole) + list_characters(fraction),
        alternatives=[Alternative(f"{whole.text} {fraction.text}", probability)],
        evidence=None,
    )
    replace_text(joined, joined_text)
    return [joined]


def _split_decimals(token: Token, decimal: re.Pattern[str]) -> Iterator[Token]:
    """Yield the parts of `token` if it is several matches of `decimal` with no space between, or else `token`."""
    is_malformed = (
        token.is_number and token.confidence < 1 and len(token.text) > 5 and compute_value(token.text) is None
    )
    texts = decimal.findall(token.text) if is_malformed else []
    if len(texts) < 2 or "".join(texts) != token.text:
        yield token
        return
    characters = iter(list_characters(token))
    for text in texts:
        part = list(islice(characters, len(text)))
        box = Box.from_boxes(character.box for character in part)
        piece = replace(token, text=text, box=box, characters=part, alternatives=[], evidence=None)
        piece.add_flag(Flag.FORMAT_COERCED)
        yield piece
