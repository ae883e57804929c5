"""Delimited text (CSV, TSV) as users save it: delimiter detection and row parsing."""

import csv
import io
import re
from collections.abc import Callable, Iterator

from digitlens.errors import InputError

DELIMITERS = "\t;|,"

_DECLARATION = re.compile(r'"?sep=(.)"?[\t;|,]*$', re.IGNORECASE | re.MULTILINE)
_QUOTED_CELL = re.compile(r'(?<![^\t;|, \n])"(?!\n)(?:[^"\t]|"")*+"(?![^\t;|, \n])')
# Group 1 is a cell that starts with a quotation mark but is not a quoted cell.
_TSV_CELL_WITH_QUOTE = re.compile(r'(?<![^\t\n]) *+(?:"(?!\n)(?:[^"\t]|"")*+" *(?![^\t\n])|("[^\t\n]*))')
_CODE_FENCE = re.compile(r"\s*```\w*\s*")
_END_MARKER = "\0"


def get_declared_delimiter(text: str) -> str | None:
    """Return the delimiter that a spreadsheet's `sep=;` line at the start of `text` declares, if there is one."""
    declaration = _DECLARATION.match(text)
    return declaration[1] if declaration else None


def is_code_fence(line: str) -> bool:
    """Return whether `line` is a Markdown code fence, which surrounds a table that was copied from a document."""
    return bool(_CODE_FENCE.fullmatch(line))


def get_unquoted_lines(text: str) -> list[str]:
    """Return the non-blank lines of `text` with its quoted cells emptied, so that no delimiter in them is counted."""
    return [line for line in _QUOTED_CELL.sub('""', text).split("\n") if line.strip()]


def detect_delimiter(
    text: str, candidates: str = DELIMITERS, is_header: Callable[[list[str]], bool] | None = None
) -> str | None:
    """Return the delimiter of `text`, or None if none of `candidates` occurs outside quoted cells.

    A `sep=` declaration has priority. Next is the candidate that splits a line into cells that satisfy `is_header`.
    Otherwise the candidate that occurs in most lines is chosen.
    """
    if declared := get_declared_delimiter(text):
        return declared
    if is_header:
        for line in io.StringIO(text):
            for candidate in candidates:
                if is_header([cell.strip().strip('"') for cell in line.split(candidate)]):
                    return candidate
    lines = get_unquoted_lines(text)
    # Commas also occur inside numbers, and tabs beside another delimiter may be padding, so both have a lower weight.
    weights = {",": 0.5, "\t": 0.9}
    scores = {
        candidate: weights.get(candidate, 1) * sum(candidate in line for line in lines)
        for candidate in reversed(candidates)
    }
    return max(scores, key=scores.__getitem__) if any(scores.values()) else None


def parse_rows(text: str, delimiter: str, source: object, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row of `text` that has a non-empty cell.

    `first_line` is the number of the first line of `text` in the file `source`. Raises InputError for invalid quoting.
    """
    if declaration := _DECLARATION.match(text):
        text = text[declaration.end() :]
    if delimiter == "\t":
        # In TSV an unpaired quotation mark is literal (a ditto mark, or inches) and does not open a quoted cell.
        text = _TSV_CELL_WITH_QUOTE.sub(lambda cell: _quote_cell(cell[1]) if cell[1] else cell[0], text)
    reader = csv.reader(io.StringIO(f"{text}\n{_END_MARKER}"), delimiter=delimiter, skipinitialspace=True)
    line_number = first_line
    try:
        for row in reader:
            if row == [_END_MARKER]:
                return
            if row and row[-1].endswith(f"\n{_END_MARKER}"):
                raise csv.Error("a quoted cell is not closed")
            if any(cells := [cell.strip() for cell in row]) and not is_code_fence(delimiter.join(cells)):
                yield line_number, cells
            line_number = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line_number}: {error}; check its quotation marks", source=source) from error


def _quote_cell(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
