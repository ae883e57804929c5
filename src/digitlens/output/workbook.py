"""The writer of Excel workbooks, in which every value displays as it was written and doubtful ones are shaded."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain
from pathlib import PurePath
from shutil import copyfileobj
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from digitlens.document import Cell, Failure, Page, Table, Token, Value
from digitlens.document.presentation import format_reading, split_unit
from digitlens.errors import InputError
from digitlens.output.number_formats import build_number_format, is_representable
from digitlens.output.rows import Field, Layout, Row, format_field, generate_rows
from digitlens.output.streams import encode_text, filter_pages

MAX_TABLES = 5_000
MAX_WORKSHEET_ROWS = 1_048_576
MAX_WORKSHEET_COLUMNS = 16_384

_DOUBTFUL_COLOUR = "#FFE699"
_MAX_COLUMN_WIDTH = 60
_MAX_PRINT_HEADER_LENGTH = 120  # Excel takes 255 characters, and each & is doubled.
_WIDE_COLUMNS = ("source", "text", "reason", "notes", "captured_at")


class _WorkbookBuilder:
    def __init__(self, workbook: Workbook) -> None:
        self.workbook = workbook
        self._cell_formats: dict[tuple[Any, ...], Any] = {}

    def write_reading(
        self, worksheet: Any, row: int, column: int, reading: Token | Cell | Value, with_unit: bool, **style: Any
    ) -> None:
        """Write the value of `reading` if a number format can display it as written, and else its text."""
        prefix, suffix = split_unit(reading) if with_unit else ("", "")
        number_format = reading.value and build_number_format(reading.text, reading.value, prefix, suffix)
        style = {"align": "right" if any(map(str.isdigit, reading.text[-2:])) or number_format else "left", **style}
        if reading.doubtful:
            style["bg_color"] = _DOUBTFUL_COLOUR
        cell_format = self.get_cell_format(num_format=number_format or "@", **style)
        if reading.value and number_format:
            worksheet.write_number(row, column, float(reading.value), cell_format)
        elif reading.text:
            worksheet.write_string(row, column, format_reading(reading) if with_unit else reading.text, cell_format)
        elif reading.doubtful:
            worksheet.write_blank(row, column, None, cell_format)

    def get_cell_format(self, **properties: Any) -> Any:
        if (key := tuple(properties.items())) not in self._cell_formats:
            self._cell_formats[key] = self.workbook.add_format(properties)
        return self._cell_formats[key]


def write_workbook(results: Iterable[Page | Failure], file: BinaryIO, layout: Layout) -> None:
    # Built in a temporary directory, so that a failure leaves no temporary files and no partial zip in a pipe.
    with TemporaryDirectory() as temporary_directory, TemporaryFile(dir=temporary_directory) as temporary_file:
        # Constant memory costs an open file for each worksheet, so it suits only the layouts that have few.
        builder = _WorkbookBuilder(
            Workbook(
                temporary_file, {"constant_memory": layout != "grid", "tmpdir": temporary_directory, "use_zip64": True}
            )
        )
        if layout == "grid":
            _add_tables(builder, filter_pages(results))
        else:
            _add_list(builder, results, layout)
        try:
            builder.workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        temporary_file.seek(0)
        copyfileobj(temporary_file, file)


def _check_size(count: int, limit: int, noun: str) -> None:
    # XlsxWriter silently drops cells that are out of range.
    if count > limit:
        raise InputError(f"a worksheet takes at most {limit:,} {noun}, got {count:,}; use csv")


def _add_tables(builder: _WorkbookBuilder, pages: Iterable[Page]) -> None:
    table_count, worksheet = 0, None
    widths: dict[int, int] = {}
    tables = ((page, table) for page in pages for table in page.tables if table.cells)
    for page, table in tables:
        if not (worksheet and table.is_continuation):
            table_count += 1
            if table_count > MAX_TABLES:
                cause = f"a workbook takes at most {MAX_TABLES:,} tables; add --cells or use csv"
                raise InputError(cause, source=page.source)
            worksheet, widths = builder.workbook.add_worksheet(_build_worksheet_name(table_count, page)), {}
        _add_table(builder, worksheet, table, widths)


def _build_worksheet_name(number: int, page: Page) -> str:
    """Return a name that `number` makes unique, within Excel's limit of 31 characters."""
    stem = re.sub(r"[^\w .-]|[^\0-\uffff]", "_", PurePath(page.source).stem)
    return f"{number} {stem[:18]} p{page.page}"


def _add_table(builder: _WorkbookBuilder, worksheet: Any, table: Table, widths: dict[int, int]) -> None:
    """Write `table` at its own row and column indices, and increase the column `widths` to fit it."""
    _check_size(table.column_count, MAX_WORKSHEET_COLUMNS, "columns")
    _check_size(table.cells[-1].row + 1, MAX_WORKSHEET_ROWS, "rows")
    if table.header_rows:
        worksheet.freeze_panes(table.header_rows, 0)
    if table.caption:
        worksheet.set_header("&C" + table.caption[:_MAX_PRINT_HEADER_LENGTH].replace("&", "&&"))
    for cell in table.list_visible_cells():
        style: dict[str, Any] = {"bold": True} if cell.row < table.header_rows else {}
        if cell.row_span * cell.column_span > 1:
            last_row, last_column = cell.row + cell.row_span - 1, cell.column + cell.column_span - 1
            worksheet.merge_range(cell.row, cell.column, last_row, last_column, "", builder.get_cell_format())
            style |= {"valign": "vcenter"} | ({"align": "center"} if cell.row < table.header_rows else {})
        builder.write_reading(worksheet, cell.row, cell.column, cell, with_unit=True, **style)
        widths[cell.column] = max(widths.get(cell.column, 6), len(format_reading(cell)) // cell.column_span)
        if comment := _format_comment(cell):
            worksheet.write_comment(cell.row, cell.column, comment)
    for column, width in widths.items():
        worksheet.set_column(column, column, min(width + 2, _MAX_COLUMN_WIDTH))  # Too wide a number shows as ####.


def _format_comment(cell: Cell) -> str:
    notes = [
        cell.doubtful and cell.reason,
        cell.doubtful and cell.suggestion and f"may be {cell.suggestion}",
        cell.repaired_from is not None and f"repaired from {cell.repaired_from or 'a blank'}",
        cell.footnote and f"footnote {cell.footnote}",
    ]
    return "; ".join(note for note in notes if note)


def _add_list(builder: _WorkbookBuilder, results: Iterable[Page | Failure], layout: Layout) -> None:
    rows = chain.from_iterable(generate_rows(results, layout))
    header, name = next(rows), "forms" if layout == "form" else layout
    _check_size(len(header), MAX_WORKSHEET_COLUMNS, "columns")
    worksheet, row_index = _add_list_worksheet(builder, name, header), 0
    for row in rows:
        row_index += 1
        if row_index == MAX_WORKSHEET_ROWS:
            worksheet, row_index = _add_list_worksheet(builder, name, header), 1
        for column, field in enumerate(row):
            if isinstance(field, Token | Cell | Value):
                builder.write_reading(worksheet, row_index, column, field, with_unit=layout == "form")
            elif field is not None:
                _write_plain_field(worksheet, row_index, column, field)


def _write_plain_field(worksheet: Any, row: int, column: int, field: Field) -> None:
    if type(field) in (int, float) or (isinstance(field, Decimal) and is_representable(field)):
        worksheet.write_number(row, column, field)
    elif text := format_field(field):
        worksheet.write_string(row, column, encode_text(text).decode())


def _add_list_worksheet(builder: _WorkbookBuilder, name: str, header: Row) -> Any:
    worksheet_count = len(builder.workbook.worksheets())
    worksheet = builder.workbook.add_worksheet(f"{name} {worksheet_count + 1}" if worksheet_count else name)
    worksheet.freeze_panes(1, 0)
    for column, column_name in enumerate(header):
        worksheet.write_string(0, column, column_name, builder.get_cell_format(bold=True))
        worksheet.set_column(column, column, 24 if column_name in _WIDE_COLUMNS else 12)
    return worksheet
