"""Detects, from the checked values of a table, runs of rows in which a row was probably lost or added."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import median, median_high

from digitlens.document.flags import Flag
from digitlens.document.records import Value
from digitlens.forms.definition import FieldSpec, Form, Table
from digitlens.forms.formats import compute_number

_MIN_ROW_RESIDUAL, _MAX_ROW_RESIDUAL = 0.5, 3.5  # of a sum, in typical operands

type _Row = dict[str, Value]


def flag_uncertain_row_numbers(form: Form, values: Sequence[Value]) -> None:
    """Flag the first suspect run of each table with a `row_pattern`, and all rows below it.

    Checks along a row confirm its values wherever the row is, so they say nothing of its number.
    """
    for table in (table for table in form.tables if table.row_pattern):
        rows_by_number = defaultdict[int | None, _Row](dict)
        for value in values:
            if value.table == table.name:
                rows_by_number[value.row][value.name] = value
        rows = list(rows_by_number.values())
        for row in rows[_find_suspect_run(form, table, rows) :]:
            for value in row.values():
                value.add_flag(Flag.UNCERTAIN_ROW_NUMBER)


def _find_suspect_run(form: Form, table: Table, rows: Sequence[_Row]) -> int:
    """Return the index of the first row of the first suspect run, or the number of `rows` if there is none."""
    specs, kinds = (
        {column.name: column for column in table.columns},
        [row[table.columns[0].name].row_kind for row in rows],
    )
    groups = groupby(range(len(rows)), key=kinds.__getitem__)
    runs = [list(indices) for kind, indices in groups if kind == table.row_kinds[0]]
    sums = [
        each
        for each in form.checks
        if each.table == table.name and each.kind == "sum" and each.rows == table.row_kinds[0]
    ]
    for run in runs:
        operands, total_index = [rows[index] for index in run], run[-1] + 1
        if any(Flag.LOST_ROW in value.flags for row in operands for value in row.values()):
            continue  # The lost row was inserted, and its run is flagged.
        if len(run) > median_high(map(len, runs)) and any(_is_outside_ranges(row, specs) for row in operands):
            return run[0]
        for check in sums:
            if [check.total_row] == kinds[total_index : total_index + 1]:
                results = [_is_off_by_rows(specs[name], operands, rows[total_index]) for name in check.of or specs]
                if results.count(True) > results.count(False):
                    return run[0]
    return len(rows)


def _compute_likeliest_number(spec: FieldSpec, value: Value) -> float | None:
    return compute_number(spec, value.text if value.suggestion is None else value.suggestion)


def _is_outside_ranges(row: _Row, specs: Mapping[str, FieldSpec]) -> bool:
    """Return whether most numbers of `row` that have a range are outside it."""
    results = [
        spec.range[0] <= number <= spec.range[1]
        for name, spec in specs.items()
        if spec.range and (number := _compute_likeliest_number(spec, row[name])) is not None
    ]
    return results.count(False) > results.count(True)


def _is_off_by_rows(spec: FieldSpec, operands: Sequence[_Row], total_row: _Row) -> bool | None:
    """Return whether the sum in the column `spec` is off by about whole rows, or None if that cannot be told."""
    numbers = [number for row in operands if (number := _compute_likeliest_number(spec, row[spec.name])) is not None]
    total = _compute_likeliest_number(spec, total_row[spec.name])
    if total is None or not numbers or not (typical := abs(median(numbers))):
        return None
    # The second estimate is robust to a grossly misread operand.
    residual = min(abs(total - sum(numbers)), abs(total - len(numbers) * median(numbers))) / typical
    return None if residual > _MAX_ROW_RESIDUAL else residual >= _MIN_ROW_RESIDUAL
