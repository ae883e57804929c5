"""Reading a form's tables whose rows are detected on each page, as for `--table`."""

from collections.abc import Mapping, Sequence
from itertools import dropwhile, pairwise, product

import cv2
import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Value
from digitlens.errors import InputError
from digitlens.forms.definition import Form, Table
from digitlens.forms.fields import FieldReader
from digitlens.forms.formats import matches_format, normalise_text
from digitlens.forms.merged_rows import split_merged_rows
from digitlens.forms.table_rows import ValueRow, number_rows
from digitlens.forms.table_selection import Selection, TableRow, select_table
from digitlens.forms.template import compute_column_edges
from digitlens.imageops.warps import MeshWarp, create_mesh_nodes
from digitlens.reader.pipeline import Reader
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.regions import unwarp_boxes
from digitlens.reader.tables import RecognisedTable, find_table_with_columns, recognise_tables
from digitlens.reader.tables.cell_results import CellResult

_MIN_UNDIVIDED_FIT = 0.55


class DetectedTableReader:
    """Reads the tables of `form` with `field_readers`, which are keyed like `Form.index_specs`."""

    def __init__(self, form: Form, reader: Reader, field_readers: Mapping[tuple[str | None, str], FieldReader]) -> None:
        self._form, self._reader, self._field_readers = form, reader, field_readers

    def read_by_structure(self, page: RecognisedPage, source: str) -> list[Value]:
        """Return the values of every table, with boxes on the upright `page`. Raise InputError if one is not found."""
        found, used_ids, values = recognise_tables(page, self._reader.recogniser), set[int](), []
        for number, table in enumerate(self._form.tables, 1):
            selection = select_table(table, self._form.checks, found, used_ids, len(self._form.tables) - number)
            if found and len(self._form.tables) == 1 and (selection is None or selection.fit < _MIN_UNDIVIDED_FIT):
                selection = self._divide_columns(table, page, found, selection)
            if selection is None:
                shapes = ", ".join(f"{len(each.cells)} x {len(each.cells[0])}" for each in found[:5]) or "none"
                raise InputError(
                    f"no table fits the columns of {table.name!r} (rows x columns found: {shapes}); "
                    "see what --table finds, and check the form's positions, decimals and ranges",
                    source=source,
                )
            used_ids.update(id(cell) for row in selection.rows for cell in row.cells)
            for value in self._read_rows(table, selection.rows):
                if selection.is_ambiguous:
                    value.add_flag(Flag.AMBIGUOUS_COLUMNS)
                values.append(value)
        return values

    def _divide_columns(
        self, table: Table, page: RecognisedPage, found: Sequence[RecognisedTable], selection: Selection | None
    ) -> Selection | None:
        """Return the largest of `found` divided into the columns of `table`, if that fits better than `selection`.

        Tightly written columns without ruling lines may have been detected as one.
        """
        largest, count = max(found, key=lambda each: len(each.cells) * len(each.cells[0])), len(table.columns)
        boxes = [token.box for row in largest.cells for cell in row for token in cell.result.numbers]
        if table.columns[0].position or count < 2 or len(largest.cells[0]) > count or len(boxes) < 2 * count:
            return selection
        bounds = Box.from_boxes(cell.box for row in largest.cells for cell in row)
        # With about as many numbers in each column, the columns' centres are quantiles of the numbers' centres.
        centres = np.quantile([box.left + box.width / 2 for box in boxes], (np.arange(count) + 0.5) / count)
        padded = np.pad(centres, 1, "reflect", reflect_type="odd")
        edges = (padded[1:] + padded[:-1]) / 2
        if np.diff(edges).min() < 1:
            return selection
        sides = np.c_[edges, np.full(count + 1, bounds.top + bounds.height / 2)]
        ends = np.array([(edges.mean(), bounds.top), (edges.mean(), bounds.bottom)])
        divided = find_table_with_columns(page, self._reader.recogniser, np.diff(edges).tolist(), sides, ends)
        other = select_table(table, self._form.checks, [divided], (), 0)
        return other if other and (selection is None or other.score > selection.score) else selection

    def read_in_box(self, table: Table, image: np.ndarray, scale: float, warp: MeshWarp) -> list[Value]:
        """Return the values in `table.box`. `scale` and then `warp` map reference pixels to the greyscale `image`."""
        assert table.box
        edges, (_, top, _, height) = np.array(compute_column_edges(table, scale)), np.array(table.box) * scale
        outline = warp.to_page(np.array(list(product(edges, (top, top + height)))))
        crop = _build_upright_crop(outline, warp.rotation, margin=np.array([40, 12]) / warp.scale)
        recognised = self._reader.recognise_page(crop.render(image, 1), detect_orientation=False)
        if not recognised.tokens:
            bounds = np.array([(left, top, right, top + height) for left, right in pairwise(edges)])
            blanks = [
                self._field_readers[table.name, column.name].build_value(CellResult([]), box)
                for column, box in zip(table.columns, unwarp_boxes(warp, bounds), strict=True)
            ]
            return number_rows(table, self._form.checks, [ValueRow(blanks)], is_fixed=False)
        column_points = crop.from_page(warp.to_page(np.array([(x, top + height / 2) for x in edges])))
        end_points = crop.from_page(warp.to_page(np.array([(edges.mean(), top), (edges.mean(), top + height)])))
        widths = [column.width for column in table.columns]
        found = find_table_with_columns(recognised, self._reader.recogniser, widths, column_points, end_points)
        values = self._read_rows(table, [TableRow(found, row) for row in found.cells])
        bounds = np.array([(v.box.left, v.box.top, v.box.right, v.box.bottom) for v in values], float)
        for value, box in zip(values, unwarp_boxes(crop, bounds), strict=True):
            value.box = box
        return values

    def _read_rows(self, table: Table, rows: Sequence[TableRow]) -> list[Value]:
        readers = [self._field_readers[table.name, column.name] for column in table.columns]
        body = list(dropwhile(lambda row: _is_heading(table, row), rows)) or rows[-1:]
        value_rows = [
            ValueRow(
                [each.read_cell(row.table, cell) for each, cell in zip(readers, row.cells, strict=True)], row.label
            )
            for row in body
        ]
        return number_rows(table, self._form.checks, split_merged_rows(body, value_rows, readers), is_fixed=False)


def _is_heading(table: Table, row: TableRow) -> bool:
    """Return whether `row` is mostly words, or is a detected header row in which few cells have the columns' format."""
    word_count = sum(cell.result.status == "text" and bool(cell.result.tokens) for cell in row.cells)
    match_count = sum(
        bool(cell.result.number) and matches_format(column, normalise_text(column, cell.result.number))
        for column, cell in zip(table.columns, row.cells, strict=True)
    )
    return word_count > len(row.cells) / 2 or (row.is_header and match_count < len(row.cells) / 2)


def _build_upright_crop(points: np.ndarray, rotation: float, margin: np.ndarray) -> MeshWarp:
    """Return a rigid warp that covers `points` plus `margin`, rotated by `rotation` degrees."""
    matrix = cv2.getRotationMatrix2D((0, 0), rotation, 1)[:, :2]
    lower, upper = (points @ matrix).min(0) - margin, (points @ matrix).max(0) + margin
    return MeshWarp((create_mesh_nodes(*upper - lower) + lower.round()) @ matrix.T)
