"""Parsers for label files: a table of file names and texts, or the transcription of one image."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from digitlens.errors import InputError
from digitlens.storage import read_text
from digitlens.storage.delimited import (
    DELIMITERS,
    detect_delimiter,
    get_declared_delimiter,
    get_unquoted_lines,
    parse_rows,
)

MAX_TEXT_BYTES = 64 << 20

_FILE_COLUMNS = ("file", "filename", "file_name", "file name", "image", "path")
_TEXT_COLUMNS = ("text", "label")
# A decimal comma, or commas that group digits, with any sign, currency symbol or unit.
_NUMBER_WITH_COMMA = re.compile(
    r"[^\d,]*(?:\d+|\d{1,3}(?:[.']\d{3})+),\d+[^\d,]*|[^\d,]*\d{1,3}(?:,\d{2,3})+(?:\.\d+)?[^\d,]*"
)


class LabelRow(NamedTuple):
    line_number: int
    file_name: str
    text: str
    split: str  # case-folded; empty if the table has no such column


def read_transcription_variants(path: Path) -> list[str]:
    """Return the possible texts of the transcription file `path`. A CSV or TSV file gives one line per row.

    There are two variants if the commas of a CSV file may be delimiters (the first) or parts of numbers (the second),
    as in `4272,87`. Otherwise there is one.
    """
    text, suffix = read_text(path, MAX_TEXT_BYTES), path.suffix.lower()
    if suffix == ".txt":
        return [text]
    other_delimiter = detect_delimiter(text, DELIMITERS.replace(",", "")) or "\t"
    if suffix == ".tsv" or get_declared_delimiter(text) or detect_delimiter(text) != ",":
        delimiters = [other_delimiter]
    else:
        lines = [line for line in get_unquoted_lines(text) if "," in line]
        is_ambiguous = 2 * sum(map(_has_commas_only_in_numbers, lines)) >= len(lines)
        delimiters = [",", other_delimiter] if is_ambiguous else [","]
    return [_join_cells(text, delimiter, path) for delimiter in delimiters]


def _has_commas_only_in_numbers(line: str) -> bool:
    return all(_NUMBER_WITH_COMMA.fullmatch(word) for word in re.split(r"[\s;|]+", line) if "," in word)


def _join_cells(text: str, delimiter: str, path: Path) -> str:
    """Join each row's cells with spaces. Empty rows are retained, so that line numbers are those of the file."""
    lines = {number: " ".join(" ".join(cells).split()) for number, cells in parse_rows(text, delimiter, path)}
    return "\n".join(lines.get(index + 1, "") for index in range(max(lines, default=0)))


def read_label_table(path: Path) -> Iterator[LabelRow]:
    """Yield the rows below the header of the label table `path`. Rows above it and repeated headers are skipped."""
    text = read_text(path, MAX_TEXT_BYTES)
    delimiter = detect_delimiter(text, is_header=_is_header) or "\t"
    rows = parse_rows(text, delimiter, path)
    header = next((cells for _, cells in rows if _is_header(cells)), None)
    if header is None:
        raise InputError(
            "no header names the columns 'file' and 'text'; add one, or if this is a transcription, "
            "give it directly after its image",
            source=path,
        )
    indices = [_find_column(header, names) for names in (_FILE_COLUMNS, _TEXT_COLUMNS, ("split",))]
    for line_number, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"line {line_number} has more cells than the header; look for a stray {delimiter!r}", source=path
            )
        if not _is_header(cells):
            row: dict[int | None, str] = defaultdict(str, enumerate(cells))
            file_name, label, split = (row[index] for index in indices)
            yield LabelRow(line_number, file_name, label, unicodedata.normalize("NFKC", split).casefold().rstrip("."))


def _find_column(header: list[str], names: tuple[str, ...]) -> int | None:
    folded_header = [cell.casefold() for cell in header]
    return next((folded_header.index(name) for name in names if name in folded_header), None)


def _is_header(cells: list[str]) -> bool:
    return None not in (_find_column(cells, _FILE_COLUMNS), _find_column(cells, _TEXT_COLUMNS))
