"""Choosing, among the tables of a page, the table and the columns that a form without a reference describes."""

import math
from collections.abc import Container, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from digitlens.forms.definition import Check, Table
from digitlens.forms.formats import compute_number, matches_format, normalise_text
from digitlens.reader.tables import RecognisedCell, RecognisedTable

_MIN_FIT = 0.3
_RIVAL_SCORE_FRACTION = 0.85
_DECISIVE_DEVIATIONS = 2  # Columns that pass so many standard deviations fewer checks are no rival.
_MAX_CONTINUATION_GAP = 1.5  # in row heights


class TableRow(NamedTuple):
    """One row of a recognised `table`, with its cell for each column of the form."""

    table: RecognisedTable
    cells: list[RecognisedCell]

    @property
    def is_header(self) -> bool:
        return self.cells[0].row < self.table.structure.header_rows

    @property
    def label(self) -> str:
        """The words in the whole row, including the columns that the form does not read."""
        cells = self.table.cells[self.cells[0].row]
        return " ".join(token.text for cell in cells for token in cell.result.tokens if not token.is_number)


class Selection(NamedTuple):
    rows: list[TableRow]
    score: float
    fit: float  # the mean score of the cells that have ink; about 1 if they all suit the form
    is_ambiguous: bool  # Other columns, or another table, fit the form almost as well.


class _Candidate(NamedTuple):
    score: float
    fit: float
    pass_count: int  # of the checks along a row
    table_index: int
    offset: int  # from the columns' declared positions, or else from the table's first column
    rows: list[TableRow]


def select_table(
    table: Table, checks: Sequence[Check], found: Sequence[RecognisedTable], used_ids: Container[int], later_count: int
) -> Selection | None:
    """Return the rows in `found` that best fit `table`, or None if none fit.

    `used_ids` are the ids of the cells that earlier tables of the form took, and `later_count` tables follow this one.
    """
    row_checks = [each for each in checks if each.table == table.name and each.total in {c.name for c in table.columns}]
    has_positions = table.columns[0].position is not None
    indices = [(column.position or number) - 1 for number, column in enumerate(table.columns, 1)]
    candidates = []
    for table_index, recognised in enumerate(found):
        offsets = range(-min(indices), len(recognised.cells[0]) - max(indices))
        for offset in offsets:
            rows = [TableRow(recognised, [row[index + offset] for index in indices]) for row in recognised.cells]
            if not any(id(cell) in used_ids for cell in rows[0].cells):
                candidates.append(_Candidate(*_score_rows(table, row_checks, rows), table_index, offset, rows))
    eligible = [each for each in candidates if each.fit >= _MIN_FIT and not (has_positions and each.offset)]
    if not eligible:
        return None
    best = _choose_candidate(eligible, later_count)
    rows = best.rows if later_count else _join_continuations(best.rows, found, used_ids)
    joined_ids = {id(row.table) for row in rows} - {id(best.rows[0].table)}
    rivals = [
        each
        for each in candidates
        if each is not best
        and best.pass_count - each.pass_count < _DECISIVE_DEVIATIONS * math.sqrt(best.pass_count + each.pass_count + 1)
        and id(each.rows[0].table) not in joined_ids
        and (each.table_index == best.table_index or not later_count)
    ]
    # Declared positions stand unless the columns beside them fit clearly better.
    threshold = best.score / _RIVAL_SCORE_FRACTION if has_positions else best.score * _RIVAL_SCORE_FRACTION
    return Selection(rows, best.score, best.fit, any(each.score > threshold for each in rivals))


def _choose_candidate(candidates: list[_Candidate], later_count: int) -> _Candidate:
    """Return the best candidate or, if the form has more tables, the first on the page that fits about as well."""
    best_by_table: dict[int, _Candidate] = {}
    for candidate in sorted(candidates, key=lambda each: -each.score):
        best_by_table.setdefault(candidate.table_index, candidate)
    shortlist = list(best_by_table.values())[: later_count + 1]
    min_fit = _RIVAL_SCORE_FRACTION * max(each.fit for each in shortlist)
    return min((each for each in shortlist if each.fit >= min_fit), key=lambda each: each.table_index)


def _score_rows(table: Table, row_checks: Sequence[Check], rows: Sequence[TableRow]) -> tuple[float, float, int]:
    """Return how well `rows` suit the formats, ranges and `row_checks` of `table`: in all, and per cell with ink.

    Also return the number of checks that pass.
    """
    score, ink_count, pass_count = 0.0, 0, 0
    for row in rows:
        numbers = {}
        for column, cell in zip(table.columns, row.cells, strict=True):
            ink_count += cell.result.status != "blank"
            text = normalise_text(column, cell.result.number)
            if (number := compute_number(column, text)) is not None:
                numbers[column.name] = number
            is_in_range = not column.range or (number is not None and column.range[0] <= number <= column.range[1])
            score += bool(text) * (1.0 if is_in_range and matches_format(column, text) else 0.2)
        for check in row_checks:
            operands = [numbers[name] for name in check.of or numbers if name in numbers and name != check.total]
            if len(operands) > 1 and (total := numbers.get(check.total or "")):
                computed = sum(operands) if check.kind == "sum" else fmean(operands)
                pass_count += abs(computed - total) <= check.tolerance + 0.01 * abs(total)
    score += len(table.columns) * pass_count
    return score, score / max(ink_count, 1), pass_count


def _join_continuations(
    rows: list[TableRow], found: Sequence[RecognisedTable], used_ids: Container[int]
) -> list[TableRow]:
    """Return `rows` with those of the tables directly above and below that continue the same columns."""
    max_gap = _MAX_CONTINUATION_GAP * median(row.cells[0].box.height for row in rows)
    remaining = [each for each in found if each is not rows[0].table and id(each.cells[0][0]) not in used_ids]
    for other in sorted(remaining, key=lambda each: abs(each.cells[0][0].box.top - rows[0].cells[0].box.top)):
        is_below = other.cells[0][0].box.top > rows[0].cells[0].box.top
        edge_row, other_row = (rows[-1], other.cells[0]) if is_below else (rows[0], other.cells[-1])
        indices = [_find_overlapping_column(cell, other_row) for cell in edge_row.cells]
        if min(indices) < 0 or any(left == right for left, right in pairwise(indices)):
            continue
        other_rows = [TableRow(other, [row[index] for index in indices]) for row in other.cells]
        upper, lower = (rows, other_rows) if is_below else (other_rows, rows)
        if lower[0].cells[0].box.top - upper[-1].cells[0].box.bottom < max_gap and not lower[0].is_header:
            rows = upper + lower
    return rows


def _find_overlapping_column(cell: RecognisedCell, row: Sequence[RecognisedCell]) -> int:
    """Return the index of the cell in `row` that overlaps `cell` most horizontally, or -1 if none overlaps it much."""
    overlaps = [min(cell.box.right, each.box.right) - max(cell.box.left, each.box.left) for each in row]
    return overlaps.index(max(overlaps)) if max(overlaps) > 0.4 * cell.box.width else -1
