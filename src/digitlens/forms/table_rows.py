"""Turning the rows of a form's table into numbered values, with row kinds and flags for lost and extra rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median, median_high
from typing import NamedTuple

from digitlens.document.flags import Flag
from digitlens.document.records import Value
from digitlens.forms.definition import Check, Table
from digitlens.forms.formats import compute_number
from digitlens.forms.row_kinds import RowAssignment, RowObservation, assign_row_kinds


class ValueRow(NamedTuple):
    """A value for each column of a form's table, and the words in that row of the page."""

    values: list[Value]
    label: str = ""

    @property
    def is_empty(self) -> bool:
        return not any(value.text and value.status != "text" for value in self.values)

    @property
    def digit_count(self) -> int:
        """The significant digits, which exclude any zero that `decimals` put before the point."""
        return sum(len("".join(filter(str.isdecimal, value.text)).lstrip("0")) for value in self.values)

    def is_noise(self, usual_digit_count: float) -> bool:
        """Return whether the row is empty, or holds a few stray digits among illegible ink, as ticks are read."""
        is_sparse = self.digit_count <= usual_digit_count / 3 and not all(value.text for value in self.values)
        return self.is_empty or (is_sparse and any(value.status in ("doubtful", "text") for value in self.values))


def number_rows(table: Table, checks: Sequence[Check], rows: Sequence[ValueRow], *, is_fixed: bool) -> list[Value]:
    """Return the values of `rows` with `table`, `row` and `row_kind` set.

    Unless `is_fixed`, empty rows that the table does not need are dropped, and lost rows are inserted.
    """
    if table.row_pattern:
        rows = _apply_row_pattern(table, checks, rows, is_fixed)
    elif not is_fixed:
        rows = _trim_empty_rows(rows, table.rows or 1)
    values = []
    for number, row in enumerate(rows, 1):
        for value in row.values:
            value.table, value.row = table.name, number
            if table.rows not in (None, len(rows)):
                value.add_flag(Flag.WRONG_ROW_COUNT)
            values.append(value)
    return values


def _trim_empty_rows(rows: Sequence[ValueRow], min_count: int) -> Sequence[ValueRow]:
    """Drop blank rows from the end, and rows without numbers from the start, down to `min_count` rows."""
    start, end = 0, len(rows)
    while end - start > min_count and rows[end - 1].is_empty and not any(v.doubtful for v in rows[end - 1].values):
        end -= 1
    while end - start > min_count > 1 and rows[start].is_empty:
        start += 1
    return rows[start:end]


def _apply_row_pattern(
    table: Table, checks: Sequence[Check], rows: Sequence[ValueRow], is_fixed: bool
) -> Sequence[ValueRow]:
    observations = _observe_rows(table, rows, is_fixed)
    assignments = assign_row_kinds(table, checks, observations, is_fixed=is_fixed)
    if assignments is None:
        for value in (value for row in rows for value in row.values):
            value.add_flag(Flag.ROW_PATTERN_MISMATCH)
        return rows
    # An empty row between two rows of one kind is an entry that was left blank, so later entries keep their numbers.
    interior_indices = {
        index
        for above, below in pairwise(assignments)
        if above.kind == below.kind and above.source_index is not None and below.source_index is not None
        for index in range(above.source_index + 1, below.source_index)
    }
    if interior_indices:
        for index in interior_indices:
            observations[index] = replace(observations[index], is_optional=False)
        assignments = assign_row_kinds(table, checks, observations) or assignments
    assigned_rows: list[ValueRow] = []
    for assignment in assignments:
        if assignment.source_index is None:
            assigned_rows.append(_build_lost_row(assigned_rows[-1] if assigned_rows else rows[0], bool(assigned_rows)))
        else:
            assigned_rows.append(rows[assignment.source_index])
    _flag_assignments(assignments, assigned_rows, table.row_kinds[0])
    extra_indices = [index + 1 for index, assignment in enumerate(assignments) if assignment.kind is None]
    short_run_index = _find_short_run(assignments, rows, table.row_kinds[0])
    for row in assigned_rows[min([*extra_indices, short_run_index]) :]:
        for value in row.values:
            value.add_flag(Flag.UNCERTAIN_ROW_NUMBER)
    return assigned_rows


def _find_short_run(assignments: Sequence[RowAssignment], rows: Sequence[ValueRow], kind: str) -> int:
    """Return the index of the first assignment whose row number depends on whether a blank row is an entry.

    Such a row was omitted next to a run of `kind` that is shorter than usual. Return `len(assignments)` if none is.
    """
    used = {each.source_index for each in assignments}
    omitted = {i for i, row in enumerate(rows) if i not in used and all(v.status == "blank" for v in row.values)}
    groups = groupby(range(len(assignments)), key=lambda index: assignments[index].kind)
    runs = [list(indices) for run_kind, indices in groups if run_kind == kind]
    usual_length = median_high(map(len, runs)) if runs else 0
    for run in (run for run in runs if len(run) < usual_length):
        first, last = assignments[run[0]].source_index, assignments[run[-1]].source_index
        if first is not None and first - 1 in omitted:
            return run[0]
        if last is not None and last + 1 in omitted and run is not runs[-1]:
            return run[-1] + 1
    return len(assignments)


def _observe_rows(table: Table, rows: Sequence[ValueRow], is_fixed: bool) -> list[RowObservation]:
    centres = [row.values[0].box.top + row.values[0].box.height / 2 for row in rows]
    gaps = [abs(below - above) for above, below in pairwise(centres)]
    usual_gap = max(median(gaps), 1) if gaps else 1
    usual_digit_count = median(row.digit_count for row in rows)
    observations = []
    for row, gap in zip(rows, [usual_gap, *gaps], strict=True):
        numbers = {
            column.name: number
            for column, value in zip(table.columns, row.values, strict=True)
            if (number := compute_number(column, value.text)) is not None
        }
        is_optional = row.is_noise(usual_digit_count) and not is_fixed
        observations.append(RowObservation(numbers, row.label, is_optional, gap / usual_gap))
    return observations


def _build_lost_row(neighbour: ValueRow, is_below: bool) -> ValueRow:
    """Return empty, doubtful values for a lost row, centred on the lower or upper edge of `neighbour`."""
    values = []
    for value in neighbour.values:
        box = value.box._replace(top=value.box.top + value.box.height // (2 if is_below else -2))
        values.append(Value(value.name, "", box, 0.0, "doubtful", flags=(Flag.LOST_ROW,)))
    return ValueRow(values)


def _flag_assignments(assignments: Sequence[RowAssignment], rows: Sequence[ValueRow], first_kind: str) -> None:
    """Set each value's `row_kind`, and flag extra rows, ambiguous rows, and each run of rows that has lost one."""
    summary_kinds = {each.kind for each, row in zip(assignments, rows, strict=True) if not row.is_empty} - {first_kind}
    for kind, group in groupby(zip(assignments, rows, strict=True), key=lambda pair: pair[0].kind):
        run = list(group)
        has_lost_row = any(assignment.source_index is None for assignment, _ in run)
        for assignment, row in run:
            for value in row.values:
                value.row_kind = kind
                if kind is None:
                    value.add_flag(Flag.EXTRA_ROW)
                elif row.is_empty and kind in summary_kinds:  # Other rows of this kind are filled in.
                    value.add_flag(Flag.LOST_ROW)
                elif assignment.source_index is not None and (has_lost_row or assignment.is_ambiguous):
                    value.add_flag(Flag.NEAR_LOST_ROW if has_lost_row else Flag.AMBIGUOUS_ROW_KIND)
