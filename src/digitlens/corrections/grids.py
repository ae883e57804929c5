"""One view of a page's tables and of its form's tables, and replacing them with edited ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from digitlens.corrections.items import GridEdit
from digitlens.corrections.spatial_index import BoxLookup, are_nested, compute_fraction_inside
from digitlens.document.records import Box, Cell, Page, Table, Value

# Two readings of a page have the same cell if each box has this fraction of its area inside the other.
_MIN_MATCH_FRACTION = 0.7


class GridCell(NamedTuple):
    row: int
    column: int
    span: tuple[int, int]  # row count and column count
    content: Cell | Value


@dataclass(frozen=True, slots=True)
class Grid:
    """The `cells` of `table`, or else of the form table `name`. Cells that a span covers are omitted."""

    cells: list[GridCell]
    table: Table | None = None
    name: str | None = None

    @property
    def box(self) -> Box:
        return Box.from_boxes(cell.content.box for cell in self.cells)

    @property
    def header_rows(self) -> int:
        return self.table.header_rows if self.table else 0


def list_grids(page: Page) -> list[Grid]:
    """Return the form tables of `page`, and then its other tables."""
    form_tables = groupby((value for value in page.values if value.table is not None), lambda value: value.table)
    return [
        *(Grid(list(_iterate_form_cells(values)), name=name) for name, values in form_tables),
        *(Grid(list(_iterate_table_cells(table)), table) for table in page.tables),
    ]


def _iterate_form_cells(values: Iterable[Value]) -> Iterator[GridCell]:
    for row, (_, row_values) in enumerate(groupby(values, lambda value: value.row)):
        yield from (GridCell(row, column, (1, 1), value) for column, value in enumerate(row_values))


def _iterate_table_cells(table: Table) -> Iterator[GridCell]:
    cells_by_position = {(cell.row, cell.column): cell for cell in table.cells}
    for cell in table.list_visible_cells():
        # A reduced span is a copy, and the overlay identifies cells by their `id`.
        original = cells_by_position[cell.row, cell.column]
        yield GridCell(cell.row, cell.column, (cell.row_span, cell.column_span), original)


def apply_grid_edits(page: Page, edits: Sequence[GridEdit]) -> Page:
    """Return `page` with the tables of `edits` in place of those that were read. `page` is not modified."""
    for edit in edits:
        page = _replace_form_table(page, edit) if edit.content.values else _replace_table(page, edit)
    return page


def _replace_table(page: Page, edit: GridEdit) -> Page:
    if page.values:  # The page has since been read with a form.
        return page
    (table,) = edit.content.tables
    replaced = [other for other in page.tables if are_nested(other.box, edit.region)]
    new_cells = [cell.content for other in replaced for cell in _iterate_table_cells(other)]
    visible_positions = {(cell.row, cell.column) for cell in _iterate_table_cells(table)}
    cells = [
        replace(match, row=c.row, column=c.column, box=c.box, row_span=c.row_span, column_span=c.column_span)
        if isinstance(match, Cell) and (c.row, c.column) in visible_positions
        else c
        for c, match in _match_cells(page, edit, table.cells, new_cells)
    ]
    tables = [other for other in page.tables if not are_nested(other.box, edit.region)]
    index = page.tables.index(replaced[0]) if replaced else sum(other.box.top < table.box.top for other in tables)
    tables.insert(index, replace(table, cells=cells))
    return replace(page, tables=tables)


def _replace_form_table(page: Page, edit: GridEdit) -> Page:
    table_name = edit.content.values[0].table
    indices = [index for index, value in enumerate(page.values) if value.table == table_name]
    new_values = [page.values[index] for index in indices]
    if {value.name for value in new_values} != {value.name for value in edit.content.values}:
        return page  # The page has since been read with other columns, or with no form.
    values = [
        replace(match, row=value.row, box=value.box, row_kind=value.row_kind)
        if isinstance(match, Value) and match.name == value.name
        else value
        for value, match in _match_cells(page, edit, edit.content.values, new_values)
    ]
    return replace(page, values=[*page.values[: indices[0]], *values, *page.values[indices[-1] + 1 :]])


def _match_cells[Stored: (Cell, Value)](
    page: Page, edit: GridEdit, stored_cells: Sequence[Stored], new_cells: Sequence[Cell | Value]
) -> Iterator[tuple[Stored, Cell | Value | None]]:
    """Pair each of `stored_cells` with the one of `new_cells` at its position, or with None if `edit` reshaped it."""
    lookup = BoxLookup(page.width, page.height, ((cell.box, cell) for cell in new_cells))
    edited_boxes = set(edit.edited_boxes)
    for cell in stored_cells:
        match = None if cell.box in edited_boxes else lookup.get_exact(cell.box) or lookup.find_at_centre(cell.box)
        yield cell, match if match and _compute_mutual_overlap(cell.box, match.box) >= _MIN_MATCH_FRACTION else None


def _compute_mutual_overlap(first: Box, second: Box) -> float:
    return min(compute_fraction_inside(first, second), compute_fraction_inside(second, first))
