"""Converts a table to a pandas DataFrame with named, typed columns."""

import warnings
from collections.abc import Sequence
from typing import Any

from digitlens.document.presentation import format_reading, is_code, list_column_names
from digitlens.document.records import Cell, Table
from digitlens.errors import MissingExtraError
from digitlens.notation import compute_value

try:
    import pandas as pd
except ImportError as error:
    raise MissingExtraError("to_pandas", "dataframe") from error

# A cell of these characters alone marks a missing value, as do these words without their punctuation.
_MISSING_PUNCTUATION = str.maketrans("", "", " -\u2010\u2012\u2013\u2014\u2015\u2212.\u2026\u00b7:/_*()")
_MISSING_WORDS = {"", "na", "nd", "nan", "null", "x"}
_MIN_NUMERIC_FRACTION = 0.75
_MAX_EXACT_DIGITS = 15  # of a float
_CELL_ATTRIBUTES = ("status", "text", "unit", "qualifier", "footnote")


def build_dataframe(table: Table) -> pd.DataFrame:
    """Implement `Table.to_pandas`."""
    columns = dict(zip(list_column_names(table), _list_body_columns(table), strict=True))
    arrays, unparsed_count = {}, 0
    for index, (name, cells) in enumerate(columns.items()):
        filled_cells = [cell for cell in cells if not _is_missing(cell)]
        if _is_numeric(filled_cells, may_hold_labels=index == 0):
            arrays[name] = _build_numeric_array([cell.value for cell in cells])
            unparsed_count += sum(cell.value is None for cell in filled_cells)
        else:
            arrays[name] = pd.array([format_reading(cell) or None for cell in cells], dtype="string")
    frame = pd.DataFrame(arrays)
    # Plain lists, since pandas compares `attrs` in `concat` and stores them as JSON in Parquet files.
    frame.attrs = {"caption": table.caption} | {
        attribute: {name: [getattr(cell, attribute) for cell in cells] for name, cells in columns.items()}
        for attribute in _CELL_ATTRIBUTES
    }
    ambiguous_count = sum(
        cell.value is None and compute_value(cell.text, ".", "negative") is not None
        for cells in columns.values()
        for cell in cells
    )
    for count, description in (
        (sum(cell.doubtful for cell in table.cells), "doubtful; see attrs['status']"),
        (unparsed_count, "NA for lack of a value; see attrs['text']"),
        (ambiguous_count, "ambiguous, like 1,250 or (420); read with decimal or parentheses"),
    ):
        if count:
            warnings.warn(f"{count:,} {'cell is' if count == 1 else 'cells are'} {description}", stacklevel=3)
    return frame


def _list_body_columns(table: Table) -> list[list[Cell]]:
    """Return the cells below the header, by column. A label that spans rows is repeated in each of them."""
    column_count = table.column_count
    body = table.cells[table.header_rows * column_count :]
    columns = [body[index::column_count] for index in range(column_count)]
    for column in columns:
        for index, cell in enumerate(column[:]):
            if cell.status == "text":  # A repeated number would be counted twice in a sum.
                for covered_index in range(index + 1, min(index + cell.row_span, len(column))):
                    column[covered_index] = column[covered_index] if column[covered_index].text else cell
    return columns


def _is_missing(cell: Cell) -> bool:
    return cell.text.translate(_MISSING_PUNCTUATION).casefold() in _MISSING_WORDS


def _is_numeric(cells: Sequence[Cell], may_hold_labels: bool) -> bool:
    """Return whether a numeric type suits `cells`. It loses no label such as "Total", leading zero or digit."""
    numbers = [cell for cell in cells if cell.value is not None]
    if any(
        is_code(cell.text) or len((cell.value or "").strip("-0.").replace(".", "")) > _MAX_EXACT_DIGITS
        for cell in numbers
    ):
        return False
    return len(numbers) >= (1 if may_hold_labels else _MIN_NUMERIC_FRACTION) * len(cells)


def _build_numeric_array(values: Sequence[str | None]) -> Any:
    has_integers = any(values) and all(
        "." not in value and len(value) <= _MAX_EXACT_DIGITS for value in values if value
    )
    convert, dtype = (int, "Int64") if has_integers else (float, "Float64")
    return pd.array([None if value is None else convert(value) for value in values], dtype=dtype)
