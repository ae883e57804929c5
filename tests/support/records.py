"""Builders of result records, for tests that need no reader."""

import io

from digitlens import output
from digitlens.document import Box, Cell, Page, Table
from digitlens.notation import parse_number

REPORT = [
    ["Region", "Sales", "", "Code", ""],
    ["", "2023", "2024", "", ""],
    ["North", "45,611", "-$1.50", "007", "<0.05"],
    ["", "—", "2.25**", "12", "n/a"],
    ["Total", "1,045,611", "", "..", "16½"],
]
REPORT_SPANS = {"Region": (2, 1), "Sales": (1, 2), "North": (2, 1)}


def build_table(rows, *, header_rows=0, caption=None, doubtful=(), spans=None, decimal=None, parentheses=None):
    """Return a Table of the written `rows`. `spans` maps a text to its row span and column span."""
    cells = []
    for row_index, row in enumerate(rows):
        for column_index, text in enumerate(row):
            status = "read" if any(map(str.isdigit, text[:2])) else "text" if text else "blank"
            cell = Cell(row_index, column_index, text, Box(40 * column_index, 20 * row_index, 40, 20), 0.9, status)
            if number := parse_number(text, decimal, parentheses):
                cell.status = "read"
                cell.text, cell.value, cell.unit, cell.qualifier, cell.footnote = number
            cell.row_span, cell.column_span = (spans or {}).get(text, (1, 1))
            if text in doubtful:
                cell.add_flag("crossed out")
            cells.append(cell)
    return Table(Box.from_boxes(cell.box for cell in cells), cells, header_rows, caption)


def build_table_page(*tables, source="a.pdf", page=1):
    return Page(source, page, 400, 300, tables=list(tables))


def write_to_bytes(results, format, layout="numbers", **options):
    file = io.BytesIO()
    output.write_results(iter(results), file, format, layout, **options)
    return file.getvalue()


class Pipe(io.BytesIO):
    def seekable(self):
        return False

    def tell(self):
        raise OSError("a pipe has no position")
