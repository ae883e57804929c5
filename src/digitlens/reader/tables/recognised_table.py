"""A table with each cell's tokens: the input of forms, and the source of a page's Table records."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

from digitlens.document.records import Box, Table
from digitlens.reader.cell_content import CellContent
from digitlens.reader.tables.cell_results import CellResult
from digitlens.reader.tables.structure import CellIndex, TableStructure


@dataclass(slots=True)
class RecognisedCell:
    """One slot of the grid. A merged cell's first slot has its whole `box` and its tokens; the others are blank."""

    row: int
    column: int
    box: Box  # in the pixels of the upright page
    result: CellResult
    row_span: int = 1
    column_span: int = 1


@dataclass(slots=True)
class RecognisedTable:
    """`cells` is indexed by row, then column. `get_content` isolates a cell's pixels, to recognise it again."""

    structure: TableStructure
    cells: list[list[RecognisedCell]]
    get_content: Callable[[CellIndex], CellContent | None]

    def to_table(self, words: bool = True) -> Table:
        """Return the table's record. Without `words`, cells keep only their numbers."""
        records = []
        for cell in chain.from_iterable(self.cells):
            records.append(cell.result.to_cell(cell.row, cell.column, cell.box, words))
            records[-1].row_span, records[-1].column_span = cell.row_span, cell.column_span
        box = Box.from_boxes(record.box for record in records)
        return Table(box, records, self.structure.header_rows, self.structure.caption if words else None)
