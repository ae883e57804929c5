"""The interface between table structure recognition and cell recognition."""

from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from digitlens.reader.tables.token_boxes import Bounds

if TYPE_CHECKING:
    from digitlens.reader.tables.page_view import PageView

CellIndex = tuple[int, int]  # row, column


class Span(NamedTuple):
    """A merged cell: its first row and column, and how many of each it covers."""

    row: int
    column: int
    row_span: int
    column_span: int


@dataclass(slots=True)
class TableStructure:
    """A table's grid. `columns` and `rows` are ascending edges, outer ones included, in the pixels of a PageView."""

    columns: np.ndarray
    rows: np.ndarray
    spans: list[Span] = field(default_factory=list)
    header_rows: int = 0
    caption: str | None = None
    uncertain_cells: set[CellIndex] = field(default_factory=set)  # Their values may belong to another row or column.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows) - 1, len(self.columns) - 1

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.columns[0], self.rows[0], self.columns[-1], self.rows[-1])

    def get_slot_bounds(self, row: int, column: int, row_span: int = 1, column_span: int = 1) -> Bounds:
        columns, rows = self.columns, self.rows
        return Bounds(columns[column], rows[row], columns[column + column_span], rows[row + row_span])

    def compute_cell_bounds(self) -> dict[CellIndex, Bounds]:
        """Return the bounds of each cell. A merged cell has one entry, at its first slot."""
        bounds = {slot: self.get_slot_bounds(*slot) for slot in product(range(self.shape[0]), range(self.shape[1]))}
        for span in self.spans:
            for row, column in product(range(span.row_span), range(span.column_span)):
                del bounds[span.row + row, span.column + column]
            bounds[span.row, span.column] = self.get_slot_bounds(*span)
        return bounds


class StructureRecogniser(Protocol):
    def predict_structures(self, view: PageView) -> list[TableStructure]:
        """Return the tables of `view`, in reading order."""
        ...
