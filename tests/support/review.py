"""Generated readings of tables, for the tests of grid repair and of exports."""

from itertools import product

from digitlens.document.records import Box, Cell, Line, Page, Table, Token
from digitlens.notation import compute_value
from support.server import GRID, create_run, render_ruled_table

CELL_WIDTH, CELL_HEIGHT, MARGIN = 130, 56, 30  # of `render_ruled_table`


def get_cell_box(row, column, row_count=1):
    return Box(MARGIN + CELL_WIDTH * column, MARGIN + CELL_HEIGHT * row, CELL_WIDTH, CELL_HEIGHT * row_count)


def build_table_page(rows=GRID, lost_row=None, doubtful=()):
    """Return a reading of `render_ruled_table(rows)`. `doubtful` lists the (row, column) pairs to flag.

    The row at index `lost_row` is missing: the row above it takes its space, and shows only its own numbers.
    """
    source_rows = [row for row in range(len(rows)) if row != lost_row]
    cells, lines = [], [Line([]) for _ in source_rows]
    for (index, row), column in product(enumerate(source_rows), range(len(rows[0]))):
        text, box = rows[row][column], get_cell_box(row, column, 2 if row + 1 == lost_row else 1)
        flags = ("low confidence",) if (row, column) in doubtful else ()
        status = "doubtful" if flags else "read" if text else "blank"
        content = {"flags": flags, "value": compute_value(text)}
        cells.append(Cell(index, column, text, box, 0.5 if flags else 0.999, status, **content))
        if text:
            token_box = Box(box.left + 40, box.top + 16, 50, 24)
            lines[index].tokens.append(Token(text, cells[-1].confidence, token_box, **content))
    width, height = render_ruled_table(rows).size
    table = Table(Box.from_boxes(cell.box for cell in cells), cells)
    return Page("", 1, width, height, lines=[line for line in lines if line.tokens], tables=[table])


def create_table_run(directory, page, rows=GRID, **options):
    """Create a run whose only input is `render_ruled_table(rows)`, and whose reading of it is `page`."""
    return create_run(directory, images={"a": render_ruled_table(rows)}, a=page, **options)


def list_grid_texts(detail):
    """Return the texts of the table cells in the API's page `detail`, row by row."""
    rows = {}
    for item in detail["items"]:
        if "cell" in item:
            rows.setdefault(item["cell"][1], []).append(item["text"])
    return list(rows.values())
