"""Column validation: infers the number format of each column, and flags the values that deviate from it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from digitlens.document.flags import Flag
from digitlens.reader.tables.cell_results import CellResult
from digitlens.reader.tables.structure import CellIndex, TableStructure

_PARTS = re.compile(r"[-+]?(\d{1,3}(?:[, ]\d{3})+(?=\.|$)|\d{1,3}(?:\.\d{3})+(?=,)|\d*)(.*?)%?")
_MIN_VALUE_COUNT = 4
_MIN_SUFFIX_FRACTION, _MIN_LENGTH_FRACTION = 0.7, 0.92  # the shares of a column that must agree


@lru_cache(8192)
def _split_number(text: str) -> tuple[str, str]:
    """Return the integer part of `text`, and its suffix with every digit replaced by 0."""
    match = _PARTS.fullmatch(text.strip("()<>≤≥"))
    assert match
    return match[1], re.sub(r"\d", "0", match[2]).replace(",", ".")


class NumberFormat(NamedTuple):
    """`suffix` follows the integer part, as in `.00`. `length` is that of the integer part, or None if it varies."""

    suffix: str
    length: int | None

    def matches_format(self, text: str) -> bool:
        integer_part, suffix = _split_number(text)
        return suffix == self.suffix and self.length in (None, len(integer_part))

    @property
    def pattern(self) -> str | None:
        """A regular expression for the numbers of this format, or None unless they are integers or decimals."""
        if not re.fullmatch(r"(\.0+)?", self.suffix):
            return None
        integer_part = r"\d{1,9}" if self.length is None else r"\d" * self.length
        return "-?" + integer_part + self.suffix.replace(".", "[.,]").replace("0", r"\d")


def _infer_format(texts: Sequence[str], table_suffix: str | None = None) -> NumberFormat | None:
    parts = [_split_number(text) for text in texts if text and " " not in text]
    if len(parts) < _MIN_VALUE_COUNT:
        return None
    suffix, count = Counter(suffix for _, suffix in parts).most_common(1)[0]
    if count < (0.5 if suffix == table_suffix else _MIN_SUFFIX_FRACTION) * len(parts):
        return None
    length, agreeing = Counter(len(integer_part) for integer_part, other in parts if other == suffix).most_common(1)[0]
    return NumberFormat(suffix, length if agreeing >= max(_MIN_LENGTH_FRACTION * count, 7) else None)


class ColumnFormats:
    """The format that each body cell of a table is expected to have, if any."""

    def __init__(self, results: Mapping[CellIndex, CellResult], structure: TableStructure) -> None:
        self._header_rows = structure.header_rows
        rows = [[""] * structure.shape[1] for _ in range(structure.shape[0])]
        for (row, column), result in results.items():
            if row >= structure.header_rows and result.is_numeric:
                rows[row][column] = result.number
        # A format that the whole table has needs less agreement within a column.
        overall = _infer_format([text for texts in rows for text in texts])
        formats = [_infer_format(column, overall.suffix if overall else None) for column in zip(*rows, strict=True)]
        self._formats = [
            _adapt_formats_to_row(formats, texts) if row >= structure.header_rows else [None] * len(formats)
            for row, texts in enumerate(rows)
        ]

    def get_format(self, cell: CellIndex) -> NumberFormat | None:
        return self._formats[cell[0]][cell[1]]

    def is_outlier(self, cell: CellIndex, text: str) -> bool:
        number_format = self.get_format(cell)
        return number_format is not None and not number_format.matches_format(text)

    def flag_outliers(self, results: Mapping[CellIndex, CellResult]) -> None:
        """Flag numbers outside their column's format, doubtful words among numbers, and digits among letters."""
        body = {cell: result for cell, result in results.items() if cell[0] >= self._header_rows and result.tokens}
        cell_counts = Counter(column for _, column in body)
        letter_counts = Counter(
            column for (_, column), result in body.items() if len(result.text) == 1 and result.text.isalpha()
        )
        for cell, result in body.items():
            if len(result.number) == 1 and 2 * letter_counts[cell[1]] >= max(cell_counts[cell[1]], _MIN_VALUE_COUNT):
                result.reason = result.reason or Flag.FORMAT_OUTLIER
            if (result.is_numeric and self.is_outlier(cell, result.number)) or (
                not result.numbers and self.get_format(cell) and result.may_be_number
            ):
                result.reason = result.reason or Flag.FORMAT_OUTLIER


def _adapt_formats_to_row(
    formats: Sequence[NumberFormat | None], texts: Sequence[str]
) -> Sequence[NumberFormat | None]:
    """Return `formats`, unless most of `texts` deviate: such a row holds headings or totals, in a format of its own."""
    matches = [
        number_format.matches_format(text)
        for number_format, text in zip(formats, texts, strict=True)
        if number_format and text
    ]
    if matches.count(False) < max(2, len(matches) / 2):
        return formats
    row_format = _infer_format(texts)
    return [
        row_format._replace(length=None)
        if row_format and number_format and not number_format.matches_format(text)
        else None
        for number_format, text in zip(formats, texts, strict=True)
    ]
