"""Assigns a page's tokens to the cells of a table."""

from collections import defaultdict
from itertools import product, zip_longest
from typing import NamedTuple

import numpy as np

from digitlens.document.records import Box, Token
from digitlens.notation.symbols import CURRENCY_SIGNS
from digitlens.reader.recognition.tokens import CONFIDENCE_THRESHOLD
from digitlens.reader.tables.page_view import PageView
from digitlens.reader.tables.structure import CellIndex, TableStructure
from digitlens.reader.tables.token_boxes import TokenBoxes, sort_into_lines

_MAX_EDGE_DISTANCE = 0.25  # from the centre of a straddling number, in its own height


class Assignment(NamedTuple):
    tokens: dict[CellIndex, list[Token]]  # in reading order; a merged cell's are at its first slot
    joined_cells: set[CellIndex]  # cells whose values were recognised as one token
    overflowing: dict[CellIndex, list[CellIndex]]  # the cells that a cell's text enters on its left or right
    straddling: dict[CellIndex, CellIndex]  # the cell above or below, if a number is centred on the edge between them


def assign_tokens(tokens: list[Token], boxes: TokenBoxes, view: PageView, structure: TableStructure) -> Assignment:
    """Assign each token of `boxes` to the cell at its centre, and find the tokens that cross a column edge."""
    owners = {
        slot: (row, column)
        for row, column, row_span, column_span in structure.spans
        for slot in product(range(row, row + row_span), range(column, column + column_span))
    }
    inset = np.minimum(0.3 * boxes.height, (boxes.right - boxes.left) / 2)
    positions = boxes.left + inset, boxes.centre_x, boxes.right - inset
    firsts, centres, lasts = (np.searchsorted(structure.columns[1:-1], xs).tolist() for xs in positions)
    rows = np.searchsorted(structure.rows[1:-1], boxes.centre_y).tolist()
    reach = np.minimum(_MAX_EDGE_DISTANCE * boxes.height, 0.2 * np.diff(structure.rows)[rows])
    above, below = (np.searchsorted(structure.rows[1:-1], boxes.centre_y + shift) for shift in (-reach, reach))
    rival_rows = np.where(boxes.is_number & (above >= structure.header_rows), above + below - rows, rows).tolist()
    members: dict[CellIndex, list[int]] = defaultdict(list)
    assignment, page_indices = Assignment({}, set(), {}, {}), boxes.index.tolist()
    for index, (row, first, centre, last) in enumerate(zip(rows, firsts, centres, lasts, strict=True)):
        cell = owners.get((row, centre), (row, centre))
        members[cell].append(index)
        if rival_rows[index] != row and (row, centre) not in owners:
            assignment.straddling[cell] = rival_rows[index], centre
        if first < last and (row, centre) not in owners:
            crossed = [(row, column) for column in range(first, last + 1) if (row, column) not in owners]
            if view.dewarped and _joins_values(tokens[page_indices[index]], boxes, index, crossed, view, structure):
                assignment.joined_cells.update(crossed)
            else:
                assignment.overflowing.setdefault(cell, []).extend(crossed)
    corners = boxes.corners.tolist()
    for cell, indices in members.items():
        lines = [[indices[i] for i in line] for line in sort_into_lines([corners[index] for index in indices])]
        cell_lines = [[tokens[page_indices[index]] for index in line] for line in lines]
        cell_lines = _drop_fragments(cell_lines)
        for line, next_line in zip_longest(cell_lines, cell_lines[1:]):
            continues_in_number = next_line and (next_line[0].is_number or next_line[0].text in CURRENCY_SIGNS)
            if continues_in_number or cell[0] < structure.header_rows:
                line += _detach_trailing_sign(line[-1])
        assignment.tokens[cell] = [token for line in cell_lines for token in line]
    return assignment


def _detach_trailing_sign(token: Token) -> list[Token]:
    """Remove the sign of `token` if it is written after the digits, and return it as a word: a range wraps there."""
    if not (token.is_number and token.text[0] == "-" and len(token.characters) > 1):
        return []
    dash, *digits = token.characters
    if dash.box.left <= digits[0].box.left:
        return []
    token.text, token.characters, token.box = token.text[1:], digits, Box.from_boxes(digit.box for digit in digits)
    return [Token("-", token.confidence, dash.box, [dash], is_number=False)]


def _drop_fragments(lines: list[list[Token]]) -> list[list[Token]]:
    """Drop lines that are one doubtful character beside a longer line: these are tails of the neighbours' strokes."""
    return [
        line for line in lines if len(line) > 1 or len(line[0].text) > 1 or line[0].confidence >= CONFIDENCE_THRESHOLD
    ] or lines


def _joins_values(
    token: Token, boxes: TokenBoxes, index: int, cells: list[CellIndex], view: PageView, structure: TableStructure
) -> bool:
    """Return whether a `token` across `cells` is their values run together, not a heading or a value that overflows."""
    edges = structure.columns[cells[0][1] : cells[-1][1] + 2]
    if cells[0][0] < structure.header_rows:
        x, y = edges[1] / view.text_height, boxes.centre_y[index] / view.text_height
        if not view.axes[0].has_line((x - 0.4, x + 0.4), (y - 1, y + 1)):
            return False
    if np.diff(edges).min() < 2.2 * view.text_height and len(token.text) <= len(cells) + 1:
        return True
    if not token.is_number:
        return bool(boxes.character_confidence[index] < 0.6 and len(token.text) < 5)
    overhangs = edges[1] - boxes.left[index], boxes.right[index] - edges[-2]
    return token.doubtful or bool(min(overhangs) > 1.2 * view.text_height)
