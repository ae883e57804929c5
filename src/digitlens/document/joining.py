"""Continuing a table across consecutive pages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from digitlens.document.records import Cell, Failure, Page, Table

_MIN_TEXT_SIMILARITY = 0.8  # Allows for recognition errors in a repeated header or caption.
_MIN_MATCHING_COLUMN_FRACTION = 0.75
_CONTINUATION_MARK = r"(?i)\bcont(?:inued|inuation|'?d|\.)|\b(?:suite|fortsetzung)\b"


@dataclass(slots=True, kw_only=True)
class LinkedTable(Table):
    """One page's part of table `number` of the whole output. A continuation's row indices follow the earlier parts'."""

    number: int


class TablePart(NamedTuple):
    """The page on which the rows of a joined table from `first_row` on are, and to which their boxes refer."""

    source: str
    page: int
    first_row: int


@dataclass(slots=True, kw_only=True)
class JoinedTable(Table):
    """A table with the cells of all its `parts`. `box` is that of the first part."""

    parts: list[TablePart] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return Table.to_dict(self) | {"parts": [part._asdict() for part in self.parts]}


def link_tables(results: Iterable[Page | Failure]) -> Iterator[Page | Failure]:
    """Yield each of `results` at once, with LinkedTables. A continuation has no repeated header.

    Only a page's first table can continue another, and only the last table of the preceding result.
    """
    first_part: Table | None = None
    table_count = row_count = 0
    for result in results:
        if isinstance(result, Failure) or not result.tables:
            first_part = None
            yield result
            continue
        tables: list[Table] = []
        for index, table in enumerate(result.tables):
            repeated_count = _count_repeated_rows(first_part, table) if first_part and index == 0 else None
            if repeated_count is None:
                first_part, table_count, row_count = table, table_count + 1, table.row_count
                tables.append(LinkedTable(table.box, table.cells, table.header_rows, table.caption, number=table_count))
            elif repeated_count < table.row_count:
                offset = row_count - repeated_count
                cells = [replace(cell, row=cell.row + offset) for cell in table.cells if cell.row >= repeated_count]
                row_count = offset + table.row_count
                tables.append(LinkedTable(table.box, cells, number=table_count))
        yield replace(result, tables=tables)


def join_tables[Result: Page | Failure](results: Iterable[Result]) -> Iterator[Result]:
    """Yield `results` with each table whole, as a JoinedTable on the page where it starts.

    The pages of a table are held until it ends.
    """
    held_results: list[Any] = []
    open_table = None
    for result in link_tables(results):
        if isinstance(result, Page):
            linked_tables, result = result.tables, replace(result, tables=[])
            for table in linked_tables:
                part = TablePart(result.source, result.page, table.cells[0].row)
                if open_table and table.is_continuation:
                    open_table.cells += table.cells
                    open_table.parts.append(part)
                else:
                    open_table = JoinedTable(table.box, [*table.cells], table.header_rows, table.caption, parts=[part])
                    result.tables.append(open_table)
            if linked_tables and not result.tables:
                held_results.append(result)
                continue
        yield from held_results
        held_results = [result]
    yield from held_results


def _count_repeated_rows(first_part: Table, table: Table) -> int | None:
    """Return how many leading rows of `table` repeat the header of `first_part`, or None if it is another table."""
    if table.column_count != first_part.column_count or not _has_same_caption(first_part, table):
        return None
    header_row_count = first_part.header_rows or 1
    header = [cell for cell in first_part.cells if cell.row < header_row_count]
    header_text, leading_text = _join_text(header), _join_text(table.cells[: len(header)])
    if first_part.header_rows and _is_similar(header_text, leading_text):
        return header_row_count
    if header_text == leading_text and not _is_numeric(header):  # A header that was not detected as one.
        return header_row_count
    # A first row of data can be mistaken for a header. It differs from one in being numeric, unless headers are too.
    other_header = [cell for cell in table.cells if cell.row < table.header_rows]
    if other_header and (not _is_numeric(other_header) or (first_part.header_rows and _is_numeric(header))):
        return None
    matching_count = sum(
        first_is_numeric == is_numeric
        for first_is_numeric, is_numeric in zip(*map(_classify_columns, (first_part, table)), strict=True)
    )
    return 0 if matching_count >= _MIN_MATCHING_COLUMN_FRACTION * table.column_count else None


def _has_same_caption(first_part: Table, table: Table) -> bool:
    if not table.caption or re.search(_CONTINUATION_MARK, table.caption):
        return True
    return _is_similar(first_part.caption or "", table.caption)


def _is_similar(first: str, second: str) -> bool:
    """Return whether the texts have equal numbers, such as years, and nearly equal words."""
    from difflib import SequenceMatcher  # Every read imports this module, and few join tables.

    if re.findall(r"\d+", first) != re.findall(r"\d+", second):
        return False
    return SequenceMatcher(None, first.casefold(), second.casefold(), autojunk=False).ratio() >= _MIN_TEXT_SIMILARITY


def _join_text(cells: Sequence[Cell]) -> str:
    return " ".join(cell.text for cell in cells if cell.text)


def _is_numeric(cells: Sequence[Cell]) -> bool:
    """Return whether at least half of the `cells` that are not blank hold numbers."""
    statuses = [cell.status for cell in cells if cell.status != "blank"]
    return 2 * statuses.count("text") <= len(statuses)


def _classify_columns(table: Table) -> list[bool]:
    column_count = table.column_count
    body = table.cells[table.header_rows * column_count :]
    return [_is_numeric(body[column::column_count]) for column in range(column_count)]
