"""Infers the decimal separator from the other numbers in a column or on a page."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from digitlens.notation.values import DecimalSeparator, list_possible_separators

_MIN_SEPARATOR_FRACTION = 0.75
_MIN_SMALL_INTEGER_FRACTION = 0.25
_MIN_GROUPED_COUNT = 10
# Common in English tables, and not words of the main languages that write a decimal comma.
_ENGLISH_WORDS = frozenset(
    "the and of by with from other year years number thousands amount percent average state states".split()  # noqa: SIM905
)
_ONE_SEPARATOR = re.compile(r"[^.,]*([.,])(\d+)[^.,]*")


def infer_decimal_separator(texts: Iterable[str]) -> DecimalSeparator | None:
    """Return the decimal separator that the unambiguous numbers among the canonical `texts` agree on, or None."""
    counts = Counter(filter(None, map(_find_evident_separator, texts)))
    for separator, count in counts.most_common(1):
        if count >= _MIN_SEPARATOR_FRACTION * counts.total():
            return separator
    return None


def replace_decimal_separator(text: str, decimal_separator: DecimalSeparator) -> str:
    """Return the canonical `text` with `decimal_separator`, if its only separator is certainly a decimal one."""
    if text.count(".") + text.count(",") != 1 or not _find_evident_separator(text):
        return text
    return re.sub("[.,]", decimal_separator, text)


def infer_column_separators(
    columns: Sequence[Sequence[str]], prose: Iterable[str] = ()
) -> list[DecimalSeparator | None]:
    """Return the decimal separator of each column of canonical texts: its own if evident, or else the page's.

    `prose` is the page's other text, whose language is the last resort.
    """
    texts = list(chain.from_iterable(columns))
    page_separator = (
        infer_decimal_separator(texts) or _infer_from_magnitudes(columns) or _infer_from_language(texts, prose)
    )
    return [infer_decimal_separator(column) or page_separator for column in columns]


def unify_decimal_separators(column: Sequence[str], page_separator: DecimalSeparator | None = None) -> list[str]:
    """Return the canonical texts of `column`, with a rare point among commas, or comma among points, replaced.

    `page_separator` decides for a column that has both as decimal separators and no clear majority.
    """
    matches = [_ONE_SEPARATOR.fullmatch(text) if list_possible_separators(text) else None for text in column]
    formats = Counter((match[1], len(match[2])) for match in matches if match)
    if len({separator for separator, _ in formats}) < 2:
        return list(column)
    (((usual_separator, usual_length), count),) = formats.most_common(1)
    is_uniform = 3 * count >= 2 * formats.total()
    decimal_separator = infer_decimal_separator(column) or page_separator
    texts = []
    for text, match in zip(column, matches, strict=True):
        if match and is_uniform and len(match[2]) == usual_length:
            texts.append(text.replace(match[1], usual_separator))
        else:
            texts.append(replace_decimal_separator(text, decimal_separator) if decimal_separator else text)
    return texts


def _infer_from_magnitudes(columns: Sequence[Sequence[str]]) -> DecimalSeparator | None:
    """Return the decimal separator if numbers such as `1.722` share columns with `875`, and so are thousands."""
    group_separators: set[str] = set()
    integer_count = total_count = 0
    is_below_heading = False
    for column in columns:
        ambiguous = [text for text in column if len(list_possible_separators(text)) == 2]
        lengths = [len(text) if text.isdecimal() and text[0] != "0" else 0 for text in column]
        if ambiguous and max(lengths) <= 3:
            group_separators.update("." if "." in text else "," for text in ambiguous)
            integer_count += lengths.count(3)
            total_count += lengths.count(3) + len(ambiguous)
            is_below_heading |= 3 in lengths[1:]
    if len(group_separators) == 1 and is_below_heading and integer_count >= _MIN_SMALL_INTEGER_FRACTION * total_count:
        return "," if "." in group_separators else "."
    return None


def _infer_from_language(texts: Sequence[str], prose: Iterable[str]) -> DecimalSeparator | None:
    """Return the point if many of `texts` are like `45,611`, none has a decimal comma, and `prose` is English."""
    comma_separators = [list_possible_separators(text) for text in texts if "," in text]
    if (",",) in comma_separators or comma_separators.count((".", ",")) < _MIN_GROUPED_COUNT:
        return None
    words = {word for text in prose for word in re.findall(r"[^\W\d]+", text.lower())}
    return "." if len(words & _ENGLISH_WORDS) >= 2 else None


def _find_evident_separator(text: str) -> DecimalSeparator | None:
    separators = list_possible_separators(text)
    return separators[0] if len(separators) == 1 else None
