"""Joins the tokens of a number that is written with spaces, such as `- 25.00`, `16 1/2` and `4 907 948`."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise, zip_longest

from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Character, Token
from digitlens.notation import WrittenNumber, find_numbers
from digitlens.notation.symbols import CURRENCY_SIGNS, QUALIFIERS, SUPERSCRIPT_DIGITS, THIN_SPACE, normalise_symbols
from digitlens.reader.layout.numbers.geometry import measure_gap
from digitlens.reader.number_tokens import build_number_token, get_digit_boxes, is_typeset, list_characters

# Gaps between boxes, in digit heights.
_MAX_THIN_SPACE, _MAX_WORD_SPACE, _MAX_MONOSPACED_SPACE = 0.36, 0.85, 1.35
_MIN_GAP_RATIO = 1.3  # A dash belongs to the next number if the gap before it is this much wider than the gap after.
_MIN_COLUMN_GAP_RATIO = 2.5  # of a column gap to a space between digit groups
_MIN_WIDE_GAP_RATIO = 0.85  # of a gap inside a number to the gap beside it
_MIN_SIGN_PROBABILITY, _MIN_SPACE_PROBABILITY = 0.1, 0.04
_SPACED_GROUPS = re.compile(r"\D{0,2}[1-9]\d{0,2}(?: \d{3})+(?:[.,]\d+)?\D{0,2}")


def join_numbers(tokens: Sequence[Token], matches_pattern: Callable[[str], bool] | None = None) -> list[Token]:
    """Return `tokens`, which run from left to right within each line, with one token for each spaced number.

    A number also gains the unit beside it. If `matches_pattern` rejects a joined number, its parts stay separate.
    """
    gaps = [measure_gap(first, second) for first, second in pairwise(tokens)]
    separators = [_choose_separator(tokens, gaps, index) for index in range(len(gaps))]
    for index in _find_group_gaps(tokens, gaps):
        separators[index] = THIN_SPACE
    joined: list[Token] = []
    start = 0
    for end, separator in enumerate([*separators, None][: len(tokens)], 1):
        if separator is None:
            run = tokens[start:end]
            is_trivial = len(run) == 1 or not any(token.is_number for token in run)
            joined += run if is_trivial else _join_run(run, separators[start : end - 1], matches_pattern)
            start = end
    _flag_possible_signs(joined)
    _flag_possible_spaces(joined)
    _flag_wide_group_gaps(joined)
    return joined


def _flag_possible_spaces(tokens: Sequence[Token]) -> None:
    """Flag each printed number that may be two. Type has even gaps, so even a small probability of a space counts."""
    for token in tokens:
        probability = sum(
            a.confidence for a in token.alternatives if " " in a.text and a.text.replace(" ", "") == token.text
        )
        if token.is_number and probability > _MIN_SPACE_PROBABILITY and is_typeset(get_digit_boxes(token)):
            token.add_flag(Flag.LOW_CONFIDENCE)


def _flag_wide_group_gaps(tokens: Sequence[Token]) -> None:
    """Flag each printed integer whose gap before its last three digits is as wide as that to the next number."""
    for first, second in pairwise(tokens):
        if not (first.is_number and second.is_number) or measure_gap(first, second) > _MAX_WORD_SPACE:
            continue
        for token in (first, second):
            boxes = get_digit_boxes(token)
            if token.text.isdecimal() and len(boxes) > 3 and token.confidence < 1 and is_typeset(boxes):
                group_gap, word_gap = boxes[-3].left - boxes[-4].right, second.box.left - first.box.right
                if group_gap > max(_MIN_WIDE_GAP_RATIO * word_gap, _MAX_THIN_SPACE * boxes[-3].height):
                    token.add_flag(Flag.LOW_CONFIDENCE)


def _flag_possible_signs(tokens: Sequence[Token]) -> None:
    """Flag each recognised number after a separate symbol that may be its sign or bound."""
    for index, (symbol, number) in enumerate(pairwise(tokens)):
        if symbol.is_number or len(symbol.text) > 1 or not number.is_number or number.confidence == 1:
            continue
        if measure_gap(symbol, number) > _MAX_WORD_SPACE:
            continue
        if sum(a.confidence for a in symbol.alternatives if a.text in f"-{QUALIFIERS}") > _MIN_SIGN_PROBABILITY:
            number.add_flag(Flag.LOW_CONFIDENCE)
        elif symbol.text == "-" and not number.text.isdecimal() and index and tokens[index - 1].text.isalpha():
            number.add_flag(Flag.AMBIGUOUS_SIGN)  # as in `Balance - 25.00`


def _is_sign(token: Token) -> bool:
    return normalise_symbols(token.text) in ("-", "+")


def _choose_separator(tokens: Sequence[Token], gaps: Sequence[float], index: int) -> str | None:
    """Return the whitespace that stands for the gap after `tokens[index]`, or None if no number can span it."""
    first, second, gap = tokens[index], tokens[index + 1], gaps[index]
    if first.text[-1].isalpha() and second.text[0].isalpha() and len(second.text) > 3:
        return None  # Cutting prose here keeps the runs short.
    is_tight = _is_sign(first) or (first.is_number and second.is_number)
    if gap > (_MAX_WORD_SPACE if is_tight else _MAX_MONOSPACED_SPACE):
        return None
    if _is_sign(second) and index + 1 < len(gaps) and gap > _MIN_GAP_RATIO * max(gaps[index + 1], 0.3):
        return None
    return "" if first.is_number and second.text[0] in SUPERSCRIPT_DIGITS and gap < _MAX_THIN_SPACE else " "


def _find_group_gaps(tokens: Sequence[Token], gaps: Sequence[float]) -> Iterator[int]:
    """Yield the index of each gap that separates groups of three digits rather than two numbers."""
    number_gaps = [
        gap if a.is_number and b.is_number else math.inf for gap, (a, b) in zip(gaps, pairwise(tokens), strict=True)
    ]
    widest_gap = max(filter(math.isfinite, number_gaps), default=0.0)
    for is_close, members in groupby(range(len(gaps)), lambda index: number_gaps[index] <= _MAX_WORD_SPACE):
        if not is_close:
            continue
        indices = list(members)
        groups = tokens[indices[0] : indices[-1] + 2]
        if not _SPACED_GROUPS.fullmatch(" ".join(group.text for group in groups)):
            continue
        if not all(is_typeset(get_digit_boxes(group)) for group in groups):
            continue  # The gaps in handwriting say too little.
        gap = max(gaps[index] for index in indices)
        neighbours = [
            tokens[i + step]
            for i, step in ((indices[0] - 1, 0), (indices[-1] + 1, 1))
            if 0 <= i < len(gaps) and gaps[i] <= _MAX_WORD_SPACE
        ]
        if (
            gap <= _MAX_THIN_SPACE
            or widest_gap > _MIN_COLUMN_GAP_RATIO * gap
            or any(group.text[0] == "0" for group in groups)
            or any(neighbour.text in CURRENCY_SIGNS for neighbour in neighbours)
            or (len(groups) > 2 and len(groups[0].text) < 3)
        ):
            yield from indices


def _join_run(
    run: Sequence[Token], separators: Sequence[str | None], matches_pattern: Callable[[str], bool] | None
) -> Iterator[Token]:
    """Find the numbers in the text of the adjacent tokens `run`, and merge the tokens of each."""
    characters: list[Character] = []
    index_by_start, index_by_end = {}, {}
    for index, (token, separator) in enumerate(zip(run, ("", *separators), strict=True)):
        if separator:
            previous = run[index - 1].box
            characters.append(Character(separator, 1.0, previous._replace(left=previous.right - 1, width=1)))
        index_by_start[len(characters)] = index
        characters += list_characters(token)
        index_by_end[len(characters)] = index
    position = 0
    numbers = find_numbers("".join(character.text for character in characters))
    for number, following_number in zip_longest(numbers, numbers[1:]):
        first, last = index_by_start.get(number.start), index_by_end.get(number.end)
        if first is None or last is None:
            if (
                first is not None
                and following_number
                and index_by_end.get(following_number.end) == first
                and not matches_pattern
            ):
                # Only the context shows that this token is two numbers, as in `March 19,2014`.
                yield from run[position:first]
                yield from (_merge_tokens([run[first]], part, characters) for part in (number, following_number))
                position = first + 1
            continue
        parts = run[first : last + 1]
        if len(parts) == 1:
            if parts[0].is_number:
                parts[0].unit = parts[0].unit or number.unit
        elif matches_pattern is None or matches_pattern(number.text):
            merged = _merge_tokens(parts, number, characters)
            following = run[last + 1 :][:1]
            if _is_sign(parts[0]) and first == 0 and following and following[0].text[0].isalpha() and not merged.unit:
                merged.add_flag(Flag.AMBIGUOUS_SIGN)  # It may be the bullet of a list item.
            yield from (*run[position:first], merged)
            position = last + 1
        elif not parts[0].is_number:
            parts[-1].add_flag(Flag.PATTERN_MISMATCH)
    yield from run[position:]


def _merge_tokens(parts: Sequence[Token], number: WrittenNumber, characters: Sequence[Character]) -> Token:
    merged = build_number_token(number, characters, min(part.confidence for part in parts))
    merged.unit = merged.unit or next((part.unit for part in parts if part.unit), None)
    merged.footnote = merged.footnote or parts[-1].footnote
    merged.flags = tuple(dict.fromkeys(flag for part in parts for flag in part.flags))
    for part in parts:
        if part.is_number and merged.text.count(part.text) == 1:
            prefix, _, suffix = merged.text.partition(part.text)
            merged.alternatives += [Alternative(prefix + a.text + suffix, a.confidence) for a in part.alternatives]
    merged.alternatives.sort(key=lambda alternative: -alternative.confidence)
    return merged
