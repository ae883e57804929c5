"""Repairing a table's grid: each operation reshapes some cells, and those are read again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import Literal, NamedTuple

import cv2
import numpy as np

from digitlens.corrections.grids import Grid, GridCell, list_grids
from digitlens.corrections.items import GridEdit
from digitlens.document.records import Box, Cell, Page, Value
from digitlens.errors import InputError
from digitlens.review.cell_reading import CellReader
from digitlens.review.lattice import Axis, Lattice, LatticeCell

_DESCRIPTIONS = {
    "insert": "insert a {axis}",
    "insert_at": "insert a {axis}",
    "delete": "delete a {axis}",
    "split": "split a {axis}",
    "merge": "merge two {axis}s",
    "move": "move a {axis} boundary",
    "header": "change the header rows",
}


@dataclass(frozen=True, slots=True)
class GridOperation:
    """An operation on the row or column of the cell whose box is `cell`.

    `side` selects the neighbour or boundary for `insert`, `merge` and `move`. `move` shifts that boundary by `offset`
    pixels, down or right on the upright page. `insert_at` inserts around the box `target`. `header` makes the cell's
    row the last header row or, if it is a header row already, the first body row.
    """

    kind: Literal["insert", "insert_at", "delete", "split", "merge", "move", "header"]
    cell: Box
    axis: Axis = "row"
    side: Literal["before", "after"] = "after"
    offset: int = 0
    target: Box | None = None

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.kind].format(axis=self.axis)


class GridRepair(NamedTuple):
    """`removed_boxes` are those of deleted cells. `focus` is the box of the cell to continue from."""

    edit: GridEdit
    removed_boxes: list[Box]
    focus: Box


def repair_grid(page: Page, operation: GridOperation, cell_reader: CellReader) -> GridRepair:
    """Apply `operation` to `page`, which has its earlier grid edits but no decisions."""
    grid, selected = _find_cell(page, operation.cell)
    if grid.name and (operation.kind == "header" or (operation.axis == "column" and operation.kind != "move")):
        raise InputError("the form file defines this table's columns and header; only their boundaries can be moved")
    lattice = Lattice(grid, operation.axis, cell_reader.quarter_turns, Box(0, 0, page.width, page.height))
    is_row = operation.axis == "row"
    index, position = (selected.row, selected.column) if is_row else (selected.column, selected.row)
    band_count = selected.span[not is_row]
    removed_boxes = [
        cell.content.box
        for cell in grid.cells
        if operation.kind == "delete" and cell[not is_row] == index and cell.span[not is_row] == 1
    ]
    index, position = _reshape(lattice, operation, index, band_count, position, cell_reader)
    cells = list(lattice.iterate_cells())
    old_cells = {cell.content.box: cell.content for cell in grid.cells}
    new_cells = [cell for cell in cells if cell.span != (0, 0) and cell.box not in old_cells]
    content = Page("", page.page, page.width, page.height)
    if grid.table:
        readings = old_cells | {cell.box: cell for cell in cell_reader.read_cells([cell.box for cell in new_cells])}
        header_rows = _count_header_rows(grid, cells, selected.row if operation.kind == "header" else None)
        table_cells = [_build_table_cell(cell, readings) for cell in cells]
        box = Box.from_boxes(cell.box for cell in cells)
        content.tables = [replace(grid.table, box=box, cells=table_cells, header_rows=header_rows)]
    else:
        content.values = _build_form_values(grid, cells, old_cells, new_cells, cell_reader)
    region = Box.from_boxes([grid.box, *(cell.box for cell in cells)])
    row, column = (index, position) if is_row else (position, index)
    edit = GridEdit(region, content, [cell.box for cell in new_cells])
    return GridRepair(edit, removed_boxes, _find_covering_cell(cells, row, column).box)


def _find_cell(page: Page, box: Box) -> tuple[Grid, GridCell]:
    for grid in list_grids(page):
        for cell in grid.cells:
            if cell.content.box == box:
                return grid, cell
    raise InputError(f"no table cell has the box {list(box)}; the table has changed, so reload the page")


def _reshape(
    lattice: Lattice, operation: GridOperation, index: int, band_count: int, position: int, cell_reader: CellReader
) -> tuple[int, int]:
    """Apply `operation` at the cell that covers `band_count` bands from `index`. Return the indices to focus."""
    boundary = index if operation.side == "before" else index + band_count
    match operation.kind:
        case "insert":
            lattice.insert_band(boundary)
            index = boundary
        case "insert_at":
            if operation.target is None:
                raise InputError("the operation insert_at needs a target box")
            index, position = lattice.insert_band_at(operation.target)
        case "delete":
            lattice.delete_band(index)
        case "split":
            crop = cell_reader.crop_image(lattice.get_band_box(index))
            lattice.split_band(index, _find_gap(crop if operation.axis == "row" else crop.T))
        case "merge":
            lattice.merge_bands(boundary - 1)
            index = boundary - 1
        case "move":
            lattice.move_boundary(boundary, operation.offset)
    return min(index, lattice.band_count - 1), position


def _find_gap(image: np.ndarray) -> float:
    """Return the vertical position, as a fraction, of the gap between two lines of text in the greyscale `image`."""
    # Differences along a row respond to strokes, and not to a horizontal ruling line.
    activity = np.abs(np.diff(image.astype(np.float32), axis=1)).sum(axis=1)
    activity = cv2.blur(activity[:, None], (1, max(len(activity) // 10, 1))).ravel()
    activity = activity - activity.min()
    fractions = (np.arange(len(activity)) + 0.5) / len(activity)
    # The best gap has the most strokes on its emptier side, and none in it. Ties go to the centre.
    before = np.cumsum(activity) / (activity.sum() or 1)
    score = np.minimum(np.minimum(before, 1 - before), 0.1) * 5 - activity / (activity.max() or 1)
    return float(fractions[(score - 0.2 * np.abs(fractions - 0.5)).argmax()].clip(0.1, 0.9))


def _count_header_rows(grid: Grid, cells: Sequence[LatticeCell], toggled_row: int | None) -> int:
    if toggled_row is not None:
        return toggled_row + (toggled_row >= grid.header_rows)
    return max((c.row + 1 for c in cells if c.origin is not None and c.origin < grid.header_rows), default=0)


def _build_table_cell(cell: LatticeCell, readings: dict[Box, Cell | Value]) -> Cell:
    if cell.span == (0, 0):
        return Cell(cell.row, cell.column, "", cell.box, 1.0, "blank")
    reading = readings[cell.box]
    assert isinstance(reading, Cell)
    return replace(reading, row=cell.row, column=cell.column, row_span=cell.span[0], column_span=cell.span[1])


def _build_form_values(
    grid: Grid,
    cells: Sequence[LatticeCell],
    old_cells: dict[Box, Cell | Value],
    new_cells: Sequence[LatticeCell],
    cell_reader: CellReader,
) -> list[Value]:
    old_values = {(cell.row, cell.column): cell.content for cell in grid.cells if isinstance(cell.content, Value)}
    requests = [(old_values[0, cell.column].name, cell.box) for cell in new_cells]
    readings = old_cells | {value.box: value for value in cell_reader.read_form_cells(str(grid.name), requests)}
    known_kinds = [None if c.origin is None else old_values[c.origin, 0].row_kind for c in cells if c.column == 0]
    row_kinds = cell_reader.complete_row_kinds(str(grid.name), known_kinds)
    if None in row_kinds:  # A reshaped row may have changed its kind too.
        reshaped_rows = {cell.row for cell in new_cells}
        open_kinds = [None if row in reshaped_rows else kind for row, kind in enumerate(known_kinds)]
        retried_kinds = cell_reader.complete_row_kinds(str(grid.name), open_kinds)
        usual_kind = mode([value.row_kind for value in old_values.values()])
        row_kinds = [new or old or usual_kind for new, old in zip(retried_kinds, known_kinds, strict=True)]
    values = []
    for cell in cells:
        reading = readings[cell.box]
        assert isinstance(reading, Value)
        values.append(replace(reading, table=grid.name, row=cell.row + 1, row_kind=row_kinds[cell.row]))
    return values


def _find_covering_cell(cells: Sequence[LatticeCell], row: int, column: int) -> LatticeCell:
    return next(c for c in cells if c.row <= row < c.row + c.span[0] and c.column <= column < c.column + c.span[1])
