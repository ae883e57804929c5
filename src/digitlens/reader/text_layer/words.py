"""Groups the glyphs of a text layer into words. All distances are in font sizes (em)."""

# ruff: noqa: RUF001

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from digitlens.images.text_layer import Glyphs
from digitlens.notation.symbols import SUPERSCRIPT_DIGITS, THIN_SPACE, normalise_symbols

_MAX_KERNING_GAP = 0.13
_MAX_THIN_GAP = 0.21  # A thin space is 1/6 or 1/5 em, and a word space at least 0.22 em.
_MAX_SPACE_GAP = 0.4
_MAX_OVERLAP = 0.35
_MAX_BASELINE_NOISE, _MAX_BASELINE_SHIFT = 0.15, 0.62
_MAX_SCRIPT_SIZE = 0.9  # of a superscript or subscript, relative to its base
_MAX_CANDIDATES = 256  # for each fragment, which keeps the search linear
_SPACING_ACCENTS = {"`": "\u0300", "´": "\u0301", "ˆ": "\u0302", "˜": "\u0303", "¨": "\u0308", "ˇ": "\u030c"}
_SUPERSCRIPTS = str.maketrans("0123456789-−–+", SUPERSCRIPT_DIGITS + "⁻⁻⁻⁺")
_DIGIT_GROUP_OR_FRACTION = re.compile(r"\d{3}(?!\d)|\d+/")
_SIGNIFICANT_PREFIX = re.compile(r"\d|[-−–(<>.]$")


@dataclass(slots=True)
class Word:
    """`rows` has a glyph index for each character of `text`. An inserted space repeats the previous index."""

    text: str
    rows: list[int]
    is_overprinted: bool = False  # by different visible text
    is_start_hidden: bool = False  # The word continues in digits or a sign that are not shown.
    is_end_hidden: bool = False


class _Fragments(NamedTuple):
    """Runs of consecutive glyphs that touch, on one baseline and in one size, in their baselines' coordinates."""

    first_rows: np.ndarray
    end_rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    baselines: np.ndarray  # increasing downwards
    sizes: np.ndarray
    angles: np.ndarray  # in whole degrees


def group_into_words(glyphs: Glyphs, is_shown: np.ndarray) -> list[Word]:
    """Return the words of the `glyphs` for which `is_shown` is true. Raised digits become superscript characters."""
    fragments, continuation_mask = _split_into_fragments(glyphs, is_shown)
    page_text = "".join(map(chr, glyphs.code_points.tolist()))
    first_rows, end_rows = fragments.first_rows.tolist(), fragments.end_rows.tolist()
    texts = [page_text[first:end] for first, end in zip(first_rows, end_rows, strict=True)]
    shown = np.flatnonzero(is_shown[fragments.first_rows])
    spaces = glyphs.preceding_spaces[fragments.first_rows].tolist()

    successors: dict[int, tuple[int, str]] = {}
    skipped: set[int] = set()  # duplicates, and fragments that have a predecessor
    overprinted: set[int] = set()
    pairs = list(_find_adjacent_pairs(fragments, shown))
    for left, right, gap, shift, size_ratio in pairs:
        if gap < -_MAX_OVERLAP and abs(shift) < 2 * _MAX_BASELINE_NOISE and 0.5 < size_ratio < 2:
            offset = abs(fragments.starts[right] - fragments.starts[left]) / fragments.sizes[left]
            if texts[left] == texts[right] and offset < _MAX_KERNING_GAP:  # simulated bold type, or a shadow
                skipped.add(max(left, right))
            else:
                overprinted.update((left, right))
    duplicates = skipped.copy()
    for left, right, gap, shift, size_ratio in pairs:
        if gap >= -_MAX_OVERLAP and left not in successors and left not in duplicates and right not in skipped:
            space = chr(spaces[right]) if spaces[right] and right == left + 1 else ""
            separator = _choose_separator(texts[left], texts[right], space, gap, shift, size_ratio)
            if separator is not None:
                successors[left] = right, separator
                skipped.add(right)

    words, is_continuation = [], [*continuation_mask.tolist(), False]
    for first in _sort_into_lines(fragments, shown).tolist():
        if first in skipped:
            continue
        chain = [(first, "")]
        while chain[-1][0] in successors:
            chain.append(successors[chain[-1][0]])
        if len(chain) == 1:
            word = Word(texts[first], list(range(first_rows[first], end_rows[first])))
        else:
            word = _join_fragments(chain, texts, fragments)
        last = chain[-1][0]
        word.is_overprinted = any(index in overprinted for index, _ in chain)
        word.is_start_hidden = is_continuation[first] and bool(_SIGNIFICANT_PREFIX.search(texts[first - 1]))
        word.is_end_hidden = is_continuation[last + 1] and any(map(str.isdecimal, texts[last + 1]))
        words.append(word if word.text.isascii() else _convert_to_logical_order(word))
    return words


def measure_word_gap(left: Word, right: Word, glyphs: Glyphs) -> float:
    """Return the gap from `left` to `right`, or infinity unless `right` follows it on the same baseline."""
    last, first = left.rows[-1], right.rows[0]
    (dx, dy), (cosine, sine) = glyphs.origins[first] - glyphs.origins[last], glyphs.directions[last]
    gap, shift = dx * cosine + dy * sine - glyphs.advances[last], dy * cosine - dx * sine
    is_following = gap > 0 and abs(shift) < _MAX_BASELINE_NOISE * glyphs.sizes[last]
    return float(gap / glyphs.sizes[last]) if is_following else math.inf


def _split_into_fragments(glyphs: Glyphs, is_shown: np.ndarray) -> tuple[_Fragments, np.ndarray]:
    """Return the fragments, and whether each is separated from the previous one only by a change of `is_shown`."""
    (xs, ys), (cosines, sines), sizes = glyphs.origins.T, glyphs.directions.T, glyphs.sizes
    starts, baselines = xs * cosines + ys * sines, ys * cosines - xs * sines
    angles = np.rint(np.degrees(np.arctan2(sines, cosines))) % 360
    ends = starts + glyphs.advances
    gaps = (starts[1:] - ends[:-1]) / sizes[1:]
    is_aligned = (
        (np.diff(angles) == 0)
        & (np.abs(np.diff(baselines)) < 0.05 * sizes[1:])
        & (np.abs(np.diff(sizes)) < 0.05 * sizes[1:])
        & (glyphs.preceding_spaces[1:] == 0)
    )
    # An accent is drawn over its letter, and the characters of a ligature share one glyph.
    is_accent = np.isin(glyphs.code_points, list(map(ord, _SPACING_ACCENTS)))
    is_ligature = (np.diff(glyphs.boxes, axis=0) == 0).all(1) & (glyphs.code_points[1:] > ord("9"))
    min_gaps = np.where(is_accent[1:] | is_accent[:-1] | is_ligature, -1.2, -_MAX_OVERLAP)
    is_touching = is_aligned & (gaps > min_gaps) & (gaps < _MAX_KERNING_GAP)
    # Letter spacing repeats one gap. Where words are separated by space characters, that gap may be as wide as one.
    max_spacing = _MAX_SPACE_GAP if glyphs.preceding_spaces.any() else _MAX_THIN_GAP
    is_repeated = is_aligned[1:] & is_aligned[:-1] & (np.abs(np.diff(gaps)) < 0.02)
    is_letter_spaced = (np.r_[is_repeated, False] | np.r_[False, is_repeated])[: len(gaps)]
    is_touching |= is_letter_spaced & (gaps > 0) & (gaps < max_spacing)
    first_rows = np.flatnonzero(np.r_[True, ~is_touching | np.diff(is_shown)])
    fragments = _Fragments(
        first_rows,
        np.r_[first_rows[1:], len(glyphs)],
        starts[first_rows],
        np.maximum.reduceat(ends, first_rows),
        baselines[first_rows],
        sizes[first_rows],
        angles[first_rows],
    )
    return fragments, np.r_[False, is_touching][first_rows]


def _sort_by_baseline(fragments: _Fragments, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `indices` sorted by direction and baseline, and their baselines, offset to separate directions."""
    keys = fragments.baselines + fragments.angles * 2 * (np.ptp(fragments.baselines) + fragments.sizes.max())
    order = indices[np.argsort(keys[indices], kind="stable")]
    return order, keys[order]


def _sort_into_lines(fragments: _Fragments, indices: np.ndarray) -> np.ndarray:
    """Return `indices` line by line, and in the direction of writing within each line."""
    order, baselines = _sort_by_baseline(fragments, indices)
    line_indices = np.cumsum(np.diff(baselines, prepend=0) > _MAX_BASELINE_NOISE * fragments.sizes[order])
    return order[np.lexsort((fragments.starts[order], line_indices))]


def _find_adjacent_pairs(fragments: _Fragments, indices: np.ndarray) -> Iterator[tuple[int, int, float, float, float]]:
    """Yield (left, right, gap, baseline shift, size ratio) for the fragments among `indices` that overlap or adjoin.

    The search is geometric, since a sign, a decimal part or a footnote mark may be drawn at any time. The nearest pairs
    are first.
    """
    _, _, starts, ends, baselines, sizes, _ = fragments
    order, keys = _sort_by_baseline(fragments, indices)
    radii = _MAX_BASELINE_SHIFT * sizes[order]
    # Each fragment is paired with those near its baseline that are not larger.
    lows, highs = np.searchsorted(keys, keys - radii), np.searchsorted(keys, keys + radii)
    lows = np.maximum(lows, np.arange(len(order)) - _MAX_CANDIDATES)
    counts = np.minimum(highs - lows, 2 * _MAX_CANDIDATES)
    larger = np.repeat(order, counts)
    smaller = order[np.arange(counts.sum()) + np.repeat(lows - np.cumsum(counts) + counts, counts)]
    gaps = np.maximum(starts[smaller] - ends[larger], starts[larger] - ends[smaller]) / sizes[larger]
    is_near = gaps < _MAX_SPACE_GAP
    larger, smaller, gaps = larger[is_near], smaller[is_near], gaps[is_near]
    is_unique = (sizes[smaller] < sizes[larger]) | ((sizes[smaller] == sizes[larger]) & (smaller < larger))
    is_reversed = starts[smaller] < starts[larger]
    lefts, rights = np.where(is_reversed, smaller, larger), np.where(is_reversed, larger, smaller)
    shifts, size_ratios = (baselines[rights] - baselines[lefts]) / sizes[larger], sizes[rights] / sizes[lefts]
    selected = np.flatnonzero(is_unique & (size_ratios > 0.25) & (size_ratios < 4))
    selected = selected[np.lexsort((np.abs(shifts[selected]).round(1), gaps[selected] > _MAX_THIN_GAP))]
    columns = lefts, rights, gaps, shifts, size_ratios
    return zip(*(column[selected].tolist() for column in columns), strict=True)


def _choose_separator(left: str, right: str, space: str, gap: float, shift: float, size_ratio: float) -> str | None:
    """Return what joins the fragments `left` and `right`, or None if they are separate words.

    `space` is the white space character between them, if any. `shift` is negative if `right` is higher.
    """
    is_between_digits = left[-1].isdecimal() and right[0].isdecimal()
    if abs(shift) > _MAX_BASELINE_NOISE:
        if shift < 0 and size_ratio < _MAX_SCRIPT_SIZE:  # a superscript, which may follow a space
            return ""
        is_subscript = shift > 0 and size_ratio < 1 / _MAX_SCRIPT_SIZE
        is_joined = gap < _MAX_KERNING_GAP and not space and not (is_between_digits and is_subscript)
        return "" if is_joined else None
    if is_between_digits:
        if not 0.8 < size_ratio < 1.25:
            return None
        if normalise_symbols(space) == THIN_SPACE:
            return THIN_SPACE
        if gap < _MAX_THIN_GAP:
            return THIN_SPACE if gap > 0.08 and (space or _DIGIT_GROUP_OR_FRACTION.match(right)) else ""
    return "" if gap < (0.03 if space else _MAX_KERNING_GAP) else None


def _join_fragments(chain: list[tuple[int, str]], texts: list[str], fragments: _Fragments) -> Word:
    """Return the word of `chain`, which has the index of each fragment and the separator before it."""
    max_size = max(fragments.sizes[index] for index, _ in chain)
    baseline = max(fragments.baselines[i] for i, _ in chain if fragments.sizes[i] > _MAX_SCRIPT_SIZE * max_size)
    word = Word("", [])
    for index, separator in chain:
        is_raised = fragments.baselines[index] < baseline - _MAX_BASELINE_NOISE * max_size
        word.text += separator + (texts[index].translate(_SUPERSCRIPTS) if is_raised else texts[index])
        word.rows += word.rows[-1:] * len(separator)
        word.rows += range(fragments.first_rows[index], fragments.end_rows[index])
    return word


def _convert_to_logical_order(word: Word) -> Word:
    """Compose each accent that is drawn before its letter, and reverse a word in a right-to-left script."""
    for match in reversed(list(re.finditer(rf"([{''.join(_SPACING_ACCENTS)}])([^\W\d])", word.text))):
        letter = unicodedata.normalize("NFC", match[2].replace("ı", "i") + _SPACING_ACCENTS[match[1]])
        if len(letter) == 1:
            word.text = word.text[: match.start()] + letter + word.text[match.end() :]
            del word.rows[match.start()]
    if all(unicodedata.bidirectional(character) in ("R", "AL") for character in word.text):
        word.text, word.rows = word.text[::-1], word.rows[::-1]
    return word
