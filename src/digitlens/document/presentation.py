"""The labels that Markdown, spreadsheets, DataFrames and notebooks share."""

import unicodedata
from collections import Counter

from digitlens.document.records import Cell, Table, Token, Value
from digitlens.notation.symbols import SUPERSCRIPT_DIGITS

_SUPERSCRIPT_TABLE = str.maketrans("0123456789", SUPERSCRIPT_DIGITS)


def split_unit(reading: Token | Cell | Value) -> tuple[str, str]:
    """Return the unit of `reading` as a prefix and a suffix of its text. Only a currency sign is a prefix."""
    if not reading.unit or reading.unit in reading.text:
        return "", ""
    if unicodedata.category(reading.unit[-1]) == "Sc":
        return reading.unit, ""
    return "", f" {reading.unit}"


def format_reading(reading: Token | Cell | Value) -> str:
    """Return the text of `reading` with its unit and footnote."""
    prefix, suffix = split_unit(reading)
    sign = "-" if prefix and reading.text.startswith("-") else ""
    footnote = (reading.footnote or "").translate(_SUPERSCRIPT_TABLE)
    return f"{sign}{prefix}{reading.text.removeprefix(sign)}{suffix}{footnote}"


def list_column_labels(table: Table) -> list[str]:
    """Return each column's header cells, spanning ones included, joined from top to bottom. A label may be empty."""
    labels: list[list[str]] = [[] for _ in range(table.column_count)]
    for cell in table.cells[: table.header_rows * table.column_count]:
        if cell.text:
            for label in labels[cell.column : cell.column + cell.column_span]:
                label.append(format_reading(cell))
    return [" ".join(label) for label in labels]


def list_column_names(table: Table) -> list[str]:
    """Return unique names: an empty label becomes `column_1` or the like, and a repeated one gains `_2`."""
    names: dict[str, None] = {}
    counts: Counter[str] = Counter()
    for number, label in enumerate(list_column_labels(table), 1):
        name = label = label or f"column_{number}"
        while name in names:
            counts[label] += 1
            name = f"{label}_{counts[label] + 1}"
        names[name] = None
    return list(names)


def is_code(text: str) -> bool:
    """Return whether `text` has a leading zero, as `007` does, which a numeric type would lose."""
    digits = text.lstrip("+-(")
    return digits[:1] == "0" and digits[1:2].isdecimal()
