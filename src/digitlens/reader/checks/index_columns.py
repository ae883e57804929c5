"""Columns that number their rows, as days and years do."""

from collections.abc import Sequence
from itertools import pairwise

from digitlens.document.flags import Flag
from digitlens.reader.checks.entries import Entry

_MIN_STEP_COUNT, _MIN_STEP_FRACTION = 6, 0.5  # of adjacent cells, that must rise by exactly 1
_MAX_DIGIT_COUNT = 15
_MAX_NEIGHBOUR_DISTANCE = 4  # in rows


def _list_integers(column: Sequence[Entry]) -> list[int | None]:
    texts = (entry.record.text for entry in column)
    return [int(text) if text.isdecimal() and len(text) <= _MAX_DIGIT_COUNT else None for text in texts]


def is_index_column(column: Sequence[Entry]) -> bool:
    integers = [each for each in _list_integers(column) if each is not None]
    step_count = sum(below - above == 1 for above, below in pairwise(integers))
    return step_count >= max(_MIN_STEP_COUNT, _MIN_STEP_FRACTION * len(integers))


def check_index_column(column: Sequence[Entry]) -> None:
    """Compare each cell of an index `column` with the number that confident cells above and below it both imply.

    A cell that has this number loses its flag for low confidence. Any other gains the number as its suggestion.
    """
    integers = _list_integers(column)
    anchors = [
        (row, integer)
        for row, (entry, integer) in enumerate(zip(column, integers, strict=True))
        if integer is not None and not entry.record.doubtful
    ]
    for (first_row, first), (last_row, last) in pairwise(anchors):
        if last - first == last_row - first_row <= _MAX_NEIGHBOUR_DISTANCE:
            for expected, row in enumerate(range(first_row + 1, last_row), first + 1):
                record = column[row].record
                if integers[row] == expected:
                    record.remove_flags(Flag.LOW_CONFIDENCE, Flag.FORMAT_COERCED, Flag.CONFLICTING_RESULTS)
                elif record.confidence < 1 or not record.text:
                    record.suggestion = str(expected)
                    record.add_flag(Flag.FORMAT_OUTLIER)
