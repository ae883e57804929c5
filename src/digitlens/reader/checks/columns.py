"""Infers the format of each column of a table, and which of its cells share a prior."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

import numpy as np

from digitlens.constraints import FoundTotal
from digitlens.reader.checks.entries import Amount, Entry, Scale, find_usual_decimals

MAX_DIGIT_COUNT = 15  # The search for totals uses floats.
# A dash or a gap in place of the decimal point, as in old rainfall registers.
SPLIT_NUMBER = re.compile(r"\d+(?: ?- ?| )(\d+)")
_MIN_POINT_COUNT, _MIN_POINT_FRACTION = 3, 0.1  # of cells, for their decimals to be implied in the others
_LARGE_ROW_FACTOR = 2.5
_MAX_INTEGER_ROW_PROBABILITY = 1e-4


def assign_formats(
    entries: Sequence[Entry], body: np.ndarray, found_totals: Sequence[FoundTotal] = (), ignores_points: bool = False
) -> None:
    """Give each of the `entries` with indices `body` a scale and a group: its column, with totals apart from the rest.

    `ignores_points` says that `found_totals` hold between the digits, wherever their points are written.
    """
    is_integer_row = _find_integer_rows(entries, body)
    found_totals = [found for found in found_totals if not is_integer_row[found.total[0]]]
    shared_decimals = _find_shared_decimals(entries, body, found_totals) if ignores_points else {}
    members = {position for found in found_totals for position in (*found.operands, found.total)}
    for column, indices in enumerate(body.T.tolist()):
        amounts = [entries[index].amount for index in body[~is_integer_row, column]]
        scale = Scale(shared_decimals[column], True) if column in shared_decimals else _infer_scale(amounts)
        lengths = sorted(filter(None, (len(amount.digits) for amount in amounts)))
        scale = scale._replace(min_digit_count=lengths[len(lengths) // 8] if len(lengths) >= 8 else 0)
        as_written = scale if ignores_points else scale._replace(is_implied=False)
        for row, index in enumerate(indices):
            entries[index].scale = Scale() if is_integer_row[row] else as_written if (row, column) in members else scale
    total_kinds = {found.total: found.kind for found in found_totals if found.operands[0][1] == found.total[1]}
    is_large_row = _find_large_rows(entries, body)
    for (row, column), index in np.ndenumerate(body):
        kind = total_kinds.get((row, column), "sum" if is_large_row[row] else None)
        entries[index].group = row if is_integer_row[row] else (column, kind)


def _find_integer_rows(entries: Sequence[Entry], body: np.ndarray) -> np.ndarray:
    """Return whether each row has too many numbers without a point to be in the format of its columns, as counts do."""
    has_digits = np.array([bool(entry.amount.digits) for entry in entries])[body]
    has_point = np.array([entry.amount.decimals > 0 for entry in entries])[body]
    omission_rates = 1 - has_point.sum(0) / (has_digits.sum(0) + 1)
    return ~has_point.any(1) & (np.where(has_digits, omission_rates, 1).prod(1) < _MAX_INTEGER_ROW_PROBABILITY)


def _count_written_decimals(entry: Entry) -> int:
    match = SPLIT_NUMBER.fullmatch(entry.record.text)
    return len(match[1]) if match else entry.amount.decimals


def _find_shared_decimals(
    entries: Sequence[Entry], body: np.ndarray, found_totals: Sequence[FoundTotal]
) -> dict[int, int]:
    """Return the decimals of each column that has part in `found_totals`. The columns that they link share theirs."""
    members_by_column, linked = defaultdict[int, set[int]](set), set[int]()
    for found in found_totals:
        for row, column in (*found.operands, found.total):
            if entries[body[row, column]].amount.digits:
                members_by_column[column].add(body[row, column])
                if found.operands[0][1] != found.total[1]:
                    linked.add(column)
    total_decimals = Counter(_count_written_decimals(entries[body[found.total]]) for found in found_totals)
    shared_decimals: dict[int, int] = {}
    for columns in [linked, *({column} for column in members_by_column.keys() - linked)]:
        written = [_count_written_decimals(entries[i]) for column in columns for i in members_by_column[column]]
        counts = Counter(filter(None, written))
        decimals = max(counts, key=lambda each: (counts[each], total_decimals[each]), default=0)
        if counts[decimals] < max(_MIN_POINT_COUNT, _MIN_POINT_FRACTION * len(written)):  # Only totals have points.
            decimals = next((each for each in counts if 2 * total_decimals[each] > len(found_totals) > 2), 0)
        shared_decimals |= dict.fromkeys(columns, decimals)
    return shared_decimals


def _find_large_rows(entries: Sequence[Entry], body: np.ndarray) -> list[bool]:
    """Return whether most numbers of each row far exceed their columns' medians, as totals and years do."""
    sizes = [[min(abs(entries[i].scale.compute_reading(entries[i].amount) or 0), 1e30) for i in row] for row in body]
    medians = [median(filter(None, column)) if any(column) else 0 for column in zip(*sizes, strict=True)]
    return [
        2 * sum(size > _LARGE_ROW_FACTOR * typical for size, typical in zip(row, medians, strict=True))
        > max(sum(map(bool, row)), 2)
        for row in sizes
    ]


def _infer_scale(amounts: Sequence[Amount]) -> Scale:
    """Return a column's scale. Its point is implied if numbers without one resemble the digits of those with one."""
    numbers = [amount for amount in amounts if amount.quantity and len(amount.digits) <= MAX_DIGIT_COUNT]
    with_point = [amount for amount in numbers if amount.decimals]
    if _MIN_POINT_COUNT <= len(with_point) < len(numbers):
        decimals = find_usual_decimals(with_point)
        integer_size, digits_size = (
            median(math.log10(int(amount.digits)) for amount in numbers if bool(amount.decimals) == has_point)
            for has_point in (False, True)
        )
        if abs(integer_size - digits_size) < 0.4 * decimals:
            return Scale(decimals, is_implied=True)
    return Scale(find_usual_decimals(numbers))
