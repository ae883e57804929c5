"""The layouts that have a header and uniform rows, which csv, xlsx, markdown and parquet share."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Literal

from digitlens.document import Box, Cell, Failure, Page, Token, Value
from digitlens.document.joining import LinkedTable
from digitlens.output.form_rows import generate_form_rows
from digitlens.output.streams import filter_pages

# A row per number; the same with each photo's time, and a row per failure; each table as a grid; a row per table
# cell; or a column per field of a form.
Layout = Literal["numbers", "display", "grid", "cells", "form"]

# A record stands for its text, and lets a writer use its value and status too.
type Field = Token | Cell | Value | str | bool | int | float | Decimal | None
type Row = Sequence[Field]

NO_NUMBER = "no number was found"

_QUANTITY_COLUMNS = ("value", "unit", "qualifier", "footnote")
_CHECKED_COLUMNS = (
    "text",
    "confidence",
    "status",
    "reason",
    *Box._fields,
    *_QUANTITY_COLUMNS,
    "confirmed_by",
    "repaired_from",
    "suggestion",
)
_NUMBER_COLUMNS = (
    "source",
    "page",
    "line",
    "text",
    "confidence",
    "doubtful",
    "reason",
    *Box._fields,
    *_QUANTITY_COLUMNS,
)
_CELL_COLUMNS = ("source", "page", "table", "row", "column", *_CHECKED_COLUMNS, "row_span", "column_span", "is_header")
_VALUE_COLUMNS = ("source", "page", "table", "row", "row_kind", "name", *_CHECKED_COLUMNS)


def generate_rows(results: Iterable[Page | Failure], layout: Layout) -> Iterator[Sequence[Row]]:
    """Yield the header row in a list, then the rows of each result. The `grid` layout gives the rows of `cells`.

    Lines and tables are 1-based; rows and columns are 0-based.
    """
    if layout == "form":
        yield from generate_form_rows(results)
    elif layout == "display":
        yield [(*_NUMBER_COLUMNS, "captured_at")]
        for result in results:
            captured_at = result.captured_at if isinstance(result, Page) else None
            yield [(*row, captured_at) for row in _list_number_rows(result)]
    elif layout == "numbers":
        yield [_NUMBER_COLUMNS]
        yield from map(_list_number_rows, filter_pages(results))
    else:
        yield [_CELL_COLUMNS]
        yield from map(_list_cell_rows, filter_pages(results))


def generate_value_rows(results: Iterable[Page | Failure]) -> Iterator[list[Row]]:
    """Yield the header row in a list, then a row for each form value of each page."""
    yield [_VALUE_COLUMNS]
    for page in filter_pages(results):
        yield [
            (page.source, page.page, value.table, value.row, value.row_kind, value.name, *_list_checked_fields(value))
            for value in page.values
        ]


def format_field(field: Field) -> str:
    match field:
        case Token() | Cell() | Value():
            return field.text
        case bool():
            return str(field).lower()
        case Decimal():
            return f"{field:f}"
    return "" if field is None else str(field)


def _list_number_rows(result: Page | Failure) -> list[Row]:
    """Return a row for each token, or one doubtful row with no text if there is none."""
    if isinstance(result, Failure):
        tokens = [(0, Token("", 0.0, Box(0, 0, 0, 0), flags=(result.error,)))]
    else:
        tokens = [(number, token) for number, line in enumerate(result.lines, 1) for token in line.tokens]
        tokens = tokens or [(0, Token("", 0.0, Box(0, 0, result.width, result.height), flags=(NO_NUMBER,)))]
    return [
        (
            result.source,
            result.page,
            line_number,
            token,
            round(token.confidence, 4),
            token.doubtful,
            token.reason,
            *token.box,
            *_list_quantity_fields(token),
        )
        for line_number, token in tokens
    ]


def _list_cell_rows(page: Page) -> list[Row]:
    rows: list[Row] = []
    for number_on_page, table in enumerate(page.tables, 1):
        number = table.number if isinstance(table, LinkedTable) else number_on_page
        for cell in table.cells:
            position = (page.source, page.page, number, cell.row, cell.column)
            structure = (cell.row_span, cell.column_span, cell.row < table.header_rows)
            rows.append((*position, *_list_checked_fields(cell), *structure))
    return rows


def _list_quantity_fields(reading: Token | Cell | Value) -> Row:
    value = None if reading.value is None else Decimal(reading.value)
    return value, reading.unit, reading.qualifier, reading.footnote


def _list_checked_fields(reading: Cell | Value) -> Row:
    content = (reading, round(reading.confidence, 4), reading.status, reading.reason, *reading.box)
    check_results = ("; ".join(reading.confirmed_by) or None, reading.repaired_from, reading.suggestion)
    return *content, *_list_quantity_fields(reading), *check_results
