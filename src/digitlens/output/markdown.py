"""The writer of GitHub-flavoured Markdown tables."""

import re
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import BinaryIO

from digitlens.document import Cell, Failure, Page, Table, Token, Value
from digitlens.document.presentation import format_reading, list_column_labels
from digitlens.output.rows import Field, Layout, Row, format_field, generate_rows
from digitlens.output.streams import filter_pages, write_chunks

_DOUBTFUL_MARK = "(?)"
# An underscore inside a word starts no emphasis.
_MARKUP = re.compile(r"[\\`*~$|&<\[\]]|(?<![^\W_])_|_(?![^\W_])")
_WHITESPACE_AND_CONTROLS = re.compile(r"[\s\0-\x1f\x7f-\x9f]+")


def write_markdown(results: Iterable[Page | Failure], file: BinaryIO, layout: Layout) -> None:
    write_chunks(_format_tables(results) if layout == "grid" else _format_list(results, layout), file)


def _format_list(results: Iterable[Page | Failure], layout: Layout) -> Iterator[str]:
    for index, rows in enumerate(generate_rows(results, layout)):
        yield "".join(map(_format_row, rows)) + ("| --- " * len(rows[0]) + "|\n" if index == 0 else "")


def _format_tables(results: Iterable[Page | Failure]) -> Iterator[str]:
    tables = (table for page in filter_pages(results) for table in page.tables if table.cells)
    for index, table in enumerate(tables):
        body = list(batched(table.cells, table.column_count, strict=True))[table.header_rows :]
        heading = "" if table.is_continuation else "\n" * (index > 0) + _format_heading(table, body)
        yield heading + "".join(map(_format_row, body))


def _format_heading(table: Table, body: list[tuple[Cell, ...]]) -> str:
    """Return the caption, the one header row that Markdown allows, and the row that aligns the columns."""
    header_cells = table.cells[: table.header_rows * table.column_count]
    doubtful_columns = {cell.column for cell in header_cells if cell.doubtful}
    labels = [
        f"{label} {_DOUBTFUL_MARK}" if column in doubtful_columns else label
        for column, label in enumerate(list_column_labels(table))
    ]
    alignments = (
        "| --- " if 2 * sum(row[column].status == "text" for row in body) > len(body) else "| ---: "
        for column in range(table.column_count)
    )
    caption = f"**{_escape_text(table.caption)}**\n\n" if table.caption else ""
    return caption + _format_row(labels) + "".join(alignments) + "|\n"


def _format_row(row: Row) -> str:
    return "".join(f"| {_escape_text(_format_field(field))} " for field in row) + "|\n"


def _format_field(field: Field) -> str:
    if isinstance(field, Token | Cell | Value):
        return f"{format_reading(field)} {_DOUBTFUL_MARK if field.doubtful else ''}"
    return format_field(field)


def _escape_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _WHITESPACE_AND_CONTROLS.sub(" ", text).strip())
