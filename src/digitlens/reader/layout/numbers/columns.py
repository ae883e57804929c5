"""Lets the numbers of a column decide each other's separators: a point or a comma, a faint point or a speck."""

import re
from collections import Counter
from collections.abc import Sequence

from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Token
from digitlens.notation import infer_decimal_separator, unify_decimal_separators
from digitlens.reader.layout.numbers.geometry import group_into_columns
from digitlens.reader.number_tokens import replace_text

_DECIMAL = re.compile(r"[-+]?(\d*)(?:([.,])(\d+))?%?")
_MIN_COLUMN_LENGTH = 5
_MIN_FORMAT_FRACTION = 0.7
_MIN_ALTERNATIVE_PROBABILITY = 0.02


def apply_column_formats(tokens: Sequence[Token], skew: float = 0.0) -> None:
    """Give each column of `tokens` one decimal separator, and resolve or flag an odd number's point.

    Digits are never changed, nor is a token with confidence 1, which comes from a text layer.
    """
    numbers = [token for token in tokens if token.is_number]
    if not any("." in number.text or "," in number.text for number in numbers):
        return
    page_separator = infer_decimal_separator(number.text for number in numbers)
    for column in group_into_columns(numbers, skew):
        texts = unify_decimal_separators([token.text for token in column], page_separator)
        for token, text in zip(column, texts, strict=True):
            if text != token.text and token.confidence < 1:
                replace_text(token, text)
        if len(column) >= _MIN_COLUMN_LENGTH:
            _resolve_points(column)


def _count_decimals(text: str) -> int | None:
    return len(match[3] or "") if (match := _DECIMAL.fullmatch(text)) else None


def _extract_digits(text: str) -> str:
    return re.sub(r"[.,:]|(?<=\d)-", "", text)


def _resolve_points(column: Sequence[Token]) -> None:
    decimal_counts = [_count_decimals(token.text) for token in column]
    ((usual_count, frequency),) = Counter(decimal_counts).most_common(1)
    if usual_count is None or frequency < _MIN_FORMAT_FRACTION * len(column):
        return
    usual = [token for token, count in zip(column, decimal_counts, strict=True) if count == usual_count]
    digit_counts = {sum(map(str.isdecimal, token.text)) for token in usual} | {usual_count}
    for token, decimal_count in zip(column, decimal_counts, strict=True):
        if decimal_count == usual_count or (decimal_count is None and not usual_count) or token.confidence == 1:
            continue
        for alternative in token.alternatives:
            is_probable = alternative.confidence >= _MIN_ALTERNATIVE_PROBABILITY
            has_same_digits = _extract_digits(alternative.text) == _extract_digits(token.text)
            if is_probable and has_same_digits and _count_decimals(alternative.text) == usual_count:
                others = [other for other in token.alternatives if other is not alternative]
                token.alternatives = [Alternative(token.text, token.confidence), *others]
                replace_text(token, alternative.text)
                token.confidence = alternative.confidence
                token.flags = (*(flag for flag in token.flags if flag != Flag.LOW_CONFIDENCE), Flag.FORMAT_COERCED)
                break
        else:
            # With as many digits as its neighbours, it has probably lost its point. A heading has none by right.
            has_usual_length = sum(map(str.isdecimal, token.text)) in digit_counts
            if decimal_count == 0 and has_usual_length and token is not column[0]:
                token.add_flag(Flag.FADED_POINT)
