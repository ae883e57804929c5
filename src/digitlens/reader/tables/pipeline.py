"""The table stages in order: page view, structure, cell assignment, cell recognition and column validation."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Cell, Table, Token
from digitlens.imageops.warps import find_viterbi_path
from digitlens.parallel.blas import limit_blas_threads
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.recognition.cascade import RegionRecogniser
from digitlens.reader.regions import unwarp_boxes
from digitlens.reader.tables.assignment import assign_tokens
from digitlens.reader.tables.cell_images import CellImages
from digitlens.reader.tables.cell_recognition import CellRecogniser
from digitlens.reader.tables.cell_results import CellResult
from digitlens.reader.tables.page_view import PageView
from digitlens.reader.tables.recognised_table import RecognisedCell, RecognisedTable
from digitlens.reader.tables.structure import StructureRecogniser, TableStructure
from digitlens.reader.tables.structure_network import load_structure_network
from digitlens.reader.tables.token_boxes import Bounds
from digitlens.reader.tables.validation import ColumnFormats

_MIN_LEGIBLE_TOKENS, _MIN_LEGIBLE_FRACTION = 3, 0.1


def find_tables(
    page: RecognisedPage, recogniser: RegionRecogniser, words: bool = True, thread_count: int = 1
) -> list[Table]:
    """Return the records of `recognise_tables`. Without `words`, cells keep only their numbers."""
    tables = (table.to_table(words) for table in recognise_tables(page, recogniser, thread_count=thread_count))
    return [table for table in tables if any(cell.text for cell in table.cells)]


@limit_blas_threads()
def recognise_tables(
    page: RecognisedPage,
    recogniser: RegionRecogniser,
    structure_recogniser: StructureRecogniser | None = None,
    thread_count: int = 1,
) -> list[RecognisedTable]:
    """Return the tables of `page` in reading order, and update `page.tokens` to the readings that their cells have."""
    if sum(map(_is_legible, page.tokens)) < max(_MIN_LEGIBLE_TOKENS, _MIN_LEGIBLE_FRACTION * len(page.tokens)):
        return []
    view = PageView(page)
    structures = (structure_recogniser or load_structure_network()).predict_structures(view)
    return _recognise_structures(page, view, structures, recogniser, thread_count)


def _is_legible(token: Token) -> bool:
    """Return whether `token` is evidence of text. The holes of a mesh are recognised as runs of zeros."""
    min_confidence = min(0.5, 0.8 ** len(token.text))  # A row of a tight grid is one long token.
    return token.confidence == 1 or (token.confidence > min_confidence and token.text.strip("0Oo") != "")


def find_table_with_columns(
    page: RecognisedPage, recogniser: RegionRecogniser, widths: Sequence[float], sides: np.ndarray, ends: np.ndarray
) -> RecognisedTable:
    """Return a table with known columns and unknown rows. `page` must have tokens.

    `widths` are the columns' expected proportions. `sides` has a point near each column edge, and `ends` one at the
    table's top and one at its bottom.
    """
    view = PageView(page)
    columns, (top, bottom) = view.warp.from_page(sides)[:, 0], view.warp.from_page(ends)[:, 1]
    lines, coverages = view.axes[0].find_lines((top / view.text_height, bottom / view.text_height))
    if (is_line := coverages > 0.35).any():
        columns = _snap_to_lines(columns, np.array(widths), lines[is_line] * view.text_height)
    separators = load_structure_network().predict_row_separators(view, Bounds(columns[0], top, columns[-1], bottom))
    return _recognise_structures(page, view, [TableStructure(columns, np.r_[top, separators, bottom])], recogniser)[0]


def _snap_to_lines(edges: np.ndarray, widths: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Snap column `edges` to `lines`, staying near `widths` so that no column is dropped or duplicated."""
    widths = widths * np.median(np.diff(edges) / widths)
    expected, median_width = np.r_[0, np.cumsum(widths)], np.median(widths)
    positions = (expected + np.median(edges - expected))[:, None] + np.linspace(-3, 3, 121) * median_width
    nearest = lines[np.searchsorted((lines[1:] + lines[:-1]) / 2, positions)]
    is_on_line = np.abs(nearest - positions) <= 0.03 * median_width
    gains = is_on_line - 0.3 * (np.abs(positions - edges[:, None]) / median_width).clip(0, 0.5)
    chosen = np.arange(len(edges)), find_viterbi_path(gains, 0.02)
    return np.maximum.accumulate(np.where(is_on_line, nearest, positions)[chosen])


def read_cells(
    page: RecognisedPage, boxes: Sequence[Box], recogniser: RegionRecogniser, words: bool = True
) -> list[Cell]:
    """Return a cell for each of `boxes`, read as a table's would be. `page` must have tokens."""
    view, cells = PageView(page), []
    for box in boxes:
        middles = np.array([(0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)]) * box[2:] + box[:2]
        (left, _), (right, _), (_, top), (_, bottom) = view.warp.from_page(middles)
        structure = TableStructure(np.array([left, right]), np.array([top, bottom]))
        table = _recognise_table(page.tokens, view, structure, view.token_boxes.is_inside(structure.bounds), recogniser)
        cells.append(table.cells[0][0].result.to_cell(0, 0, box, words))
    return cells


def _recognise_structures(
    page: RecognisedPage,
    view: PageView,
    structures: list[TableStructure],
    recogniser: RegionRecogniser,
    thread_count: int = 1,
) -> list[RecognisedTable]:
    tables, is_assigned = [], np.zeros(len(view.token_boxes), bool)
    for structure in structures:
        is_inside = view.token_boxes.is_inside(structure.bounds) & ~is_assigned
        tables.append(_recognise_table(page.tokens, view, structure, is_inside, recogniser, thread_count))
        is_assigned |= is_inside
    page.tokens[:] = [page.tokens[index] for index in view.token_boxes.index[~is_assigned].tolist()] + [
        token for table in tables for row in table.cells for cell in row for token in cell.result.tokens
    ]
    return tables


def _recognise_table(
    tokens: list[Token],
    view: PageView,
    structure: TableStructure,
    is_inside: np.ndarray,
    recogniser: RegionRecogniser,
    thread_count: int = 1,
) -> RecognisedTable:
    assignment = assign_tokens(tokens, view.token_boxes[is_inside], view, structure)
    results = {cell: CellResult(cell_tokens) for cell, cell_tokens in assignment.tokens.items()}
    for cell in assignment.overflowing:
        if cell[0] >= structure.header_rows and results[cell].is_numeric:
            results[cell].reason = results[cell].reason or Flag.OVERFLOWS
    cell_bounds, cell_recogniser = structure.compute_cell_bounds(), None
    if view.dewarped and view.ruling_lines:
        images = CellImages(view.dewarped, view.ruling_lines, structure.bounds)
        cell_recogniser = CellRecogniser(images, cell_bounds, recogniser, thread_count)
        recognised = cell_recogniser.recognise_missing_cells(results, assignment)
        cell_recogniser.improve_doubtful_cells(results, ColumnFormats(results, structure), recognised)
        ColumnFormats(results, structure).flag_outliers(results)
    for cell in structure.uncertain_cells & results.keys():
        if results[cell].is_numeric:
            results[cell].reason = results[cell].reason or Flag.UNCERTAIN_POSITION
    for cell, rival in assignment.straddling.items():
        if results[cell].is_numeric and rival in cell_bounds and not results.setdefault(rival, CellResult([])).numbers:
            for result in results[cell], results[rival]:
                result.reason = result.reason or Flag.UNCERTAIN_POSITION
    for result in results.values():
        result.copy_flag_to_tokens()
    spans = {span[:2]: span[2:] for span in structure.spans}
    slots = list(product(range(structure.shape[0]), range(structure.shape[1])))
    corners = [cell_bounds.get(slot) or structure.get_slot_bounds(*slot) for slot in slots]
    cells: list[list[RecognisedCell]] = [[] for _ in range(structure.shape[0])]
    for slot, box in zip(slots, unwarp_boxes(view.warp, np.array(corners)), strict=True):
        cells[slot[0]].append(RecognisedCell(*slot, box, results.get(slot) or CellResult([]), *spans.get(slot, (1, 1))))
    return RecognisedTable(structure, cells, cell_recogniser.get_content if cell_recogniser else lambda _: None)
