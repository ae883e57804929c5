"""Escapes users' text in CSV and TSV files, so that a spreadsheet never evaluates it as a formula."""

import csv
import io
import re
from collections.abc import Iterable

# A leading = or @, a sign before anything but a number, or text that looks already escaped.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]*(?:\d[eE][-+]?\d+)?%?\Z)|'+[=@\t\r+-]")


def escape_formula(value: object) -> str:
    """Return `value` as text, with a leading apostrophe if a spreadsheet would evaluate it."""
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) else text


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV in which no cell is a spreadsheet formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(escape_formula, row) for row in rows)
    return text.getvalue()


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that escapes a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
