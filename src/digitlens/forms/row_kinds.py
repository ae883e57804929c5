"""Assigning row kinds under a `row_pattern`, by beam search over its automaton, allowing for lost and extra rows.

A hypothesis is scored by how well each row suits its kind: the first kind by the columns' ranges, a total's kind by
the rows that it would total, and any kind by a label such as "Total".
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from statistics import fmean, median
from typing import NamedTuple

from digitlens.forms.definition import Check, Table
from digitlens.forms.row_patterns import RowPattern, compile_row_pattern

_START = -1
_BEAM_WIDTH = 48
_MAX_CONSECUTIVE_LOST_ROWS = 3
_MAX_TOTALLED_ROWS = 400
# Costs are negative log-likelihood ratios.
_LOST_ROW_COST, _EXTRA_ROW_COST = 4.0, 7.0
_OPTIONAL_ROW_COST = 1.0
_MISMATCH_COST, _NEAR_TOTAL_COST, _EXACT_TOTAL_COST = 1.5, -0.3, -2.0
_LABEL_COST = -6.0
_AMBIGUITY_MARGIN = 1.0
_NEAR_TOTAL_TOLERANCE = 0.08  # relative


@dataclass(frozen=True, slots=True)
class RowObservation:
    """A row of the page. `numbers` has the value of each column that holds one, and `label` the row's words.

    An `is_optional` row, such as an empty one, is omitted unless the pattern needs it. `gap_above` is the distance
    from the previous row relative to the usual distance, and decides where a lost row is inserted.
    """

    numbers: Mapping[str, float] = field(default_factory=dict)
    label: str = ""
    is_optional: bool = False
    gap_above: float = 1.0


class RowAssignment(NamedTuple):
    source_index: int | None  # of the observation; None for a lost row
    kind: str | None  # None for an extra row
    is_ambiguous: bool = False  # An assignment that gives it another kind scores almost as well.


class _Hypothesis(NamedTuple):
    cost: float
    state: int
    assignment: RowAssignment | None = None
    previous: _Hypothesis | None = None

    def iterate_backwards(self) -> Iterator[RowAssignment]:
        hypothesis: _Hypothesis | None = self
        while hypothesis and hypothesis.assignment:
            yield hypothesis.assignment
            hypothesis = hypothesis.previous


def assign_row_kinds(
    table: Table, checks: Sequence[Check], rows: Sequence[RowObservation], *, is_fixed: bool = False
) -> list[RowAssignment] | None:
    """Return the rows of `table` in order, or None if `rows` cannot be made to match `table.row_pattern`.

    If `is_fixed`, no row is lost, extra or omitted.
    """
    search = _RowSearch(compile_row_pattern(table.row_pattern or ""), table, checks, rows)
    beam = [_Hypothesis(0.0, _START)]
    for index, row in enumerate(rows):
        if not is_fixed:
            beam = search.insert_lost_rows(beam, row.gap_above)
        beam = _prune_beam(search.consume_row(beam, index, is_fixed))
    if not is_fixed:
        beam = search.insert_lost_rows(beam, 1.0)
    complete = sorted((each for each in beam if each.state in search.pattern.final_states), key=lambda each: each.cost)
    if not complete:
        return None
    best, *rivals = (
        list(each.iterate_backwards())[::-1] for each in complete if each.cost < complete[0].cost + _AMBIGUITY_MARGIN
    )
    rival_kinds: list[dict[int | None, str | None]] = [
        {each.source_index: each.kind for each in rival if each.source_index is not None} for rival in rivals
    ]
    return [
        each._replace(is_ambiguous=any(kinds.get(each.source_index, each.kind) != each.kind for kinds in rival_kinds))
        for each in best
    ]


def complete_row_kinds(table: Table, kinds: Sequence[str | None]) -> list[str | None]:
    """Return `kinds` with each None replaced so that they match `table.row_pattern`, or unchanged if none do."""
    if table.row_pattern:
        rows = [RowObservation(label=kind or "") for kind in kinds]
        completed = [each.kind for each in assign_row_kinds(table, (), rows, is_fixed=True) or []]
        if completed and all(kind in (None, other) for kind, other in zip(kinds, completed, strict=True)):
            return completed
    return list(kinds)


def _prune_beam(hypotheses: list[_Hypothesis]) -> list[_Hypothesis]:
    """Keep the two best hypotheses for each state: the second reveals an ambiguous assignment."""
    counts, beam = defaultdict[int, int](int), []
    for hypothesis in sorted(hypotheses, key=lambda each: each.cost):
        counts[hypothesis.state] += 1
        if counts[hypothesis.state] <= 2:
            beam.append(hypothesis)
    return beam[: 2 * _BEAM_WIDTH]


class _RowSearch:
    def __init__(
        self, pattern: RowPattern, table: Table, checks: Sequence[Check], rows: Sequence[RowObservation]
    ) -> None:
        self.pattern, self._rows = pattern, rows
        self._first_kind = pattern.kinds[0]
        self._ranges = {column.name: column.range for column in table.columns if column.range}
        self._total_checks = [each for each in checks if each.table == table.name and isinstance(each.total_row, str)]
        self._successors = defaultdict[int, list[int]](list, {_START: sorted(pattern.initial_states)})
        for source, target in sorted(pattern.transitions):
            self._successors[source].append(target)

    def insert_lost_rows(self, beam: list[_Hypothesis], gap: float) -> list[_Hypothesis]:
        """Return `beam` with the hypotheses in which up to `_MAX_CONSECUTIVE_LOST_ROWS` rows are missing here."""
        cost, frontier, hypotheses = _LOST_ROW_COST - 2 * min(max(gap - 1, 0), 1), beam, list(beam)
        for _ in range(_MAX_CONSECUTIVE_LOST_ROWS):
            frontier = _prune_beam(
                [
                    _Hypothesis(each.cost + cost, state, RowAssignment(None, self.pattern.state_kinds[state]), each)
                    for each in frontier
                    for state in self._successors[each.state]
                ]
            )
            hypotheses += frontier
        return _prune_beam(hypotheses)

    def consume_row(self, beam: list[_Hypothesis], index: int, is_fixed: bool) -> list[_Hypothesis]:
        """Return every extension of the hypotheses in `beam` by the row at `index`."""
        row, extensions = self._rows[index], []
        for hypothesis in beam:
            for state in self._successors[hypothesis.state]:
                kind = self.pattern.state_kinds[state]
                cost = self._compute_cost(row, kind, hypothesis)
                assignment = RowAssignment(index, kind)
                extensions.append(_Hypothesis(hypothesis.cost + cost, state, assignment, hypothesis))
            if not is_fixed:
                extra_row = RowAssignment(index, None)
                extra = _Hypothesis(hypothesis.cost + _EXTRA_ROW_COST, hypothesis.state, extra_row, hypothesis)
                extensions.append(hypothesis if row.is_optional else extra)
        return extensions

    def _compute_cost(self, row: RowObservation, kind: str, history: _Hypothesis) -> float:
        cost = _OPTIONAL_ROW_COST * row.is_optional
        if kind.casefold() in row.label.casefold().replace(":", " ").split():
            cost += _LABEL_COST
        if kind == self._first_kind:
            cost += _MISMATCH_COST * sum(
                not minimum <= row.numbers.get(name, minimum) <= maximum
                for name, (minimum, maximum) in self._ranges.items()
            )
        for check in self._total_checks:
            if check.total_row == kind:
                run = self._list_totalled_rows(check, history)
                for name in row.numbers.keys() & (check.of or row.numbers.keys()):
                    operands = [each.numbers[name] for each in run if each and name in each.numbers]
                    cost += _compute_total_cost(check, operands, run, row.numbers[name])
        return cost

    def _list_totalled_rows(self, check: Check, history: _Hypothesis) -> list[RowObservation | None]:
        """Return the rows of the kind `check.rows` since the last row of the kind `check.total_row`; None if lost."""
        earlier = takewhile(lambda each: each.kind != check.total_row, history.iterate_backwards())
        return [
            None if each.source_index is None else self._rows[each.source_index]
            for each, _ in zip(earlier, range(_MAX_TOTALLED_ROWS), strict=False)
            if each.kind == check.rows
        ]


def _compute_total_cost(check: Check, operands: list[float], run: list[RowObservation | None], total: float) -> float:
    """Return the cost of `total` as the sum or mean of the rows in `run`, which hold `operands`.

    The median stands in for operands that are misread or lost.
    """
    if not operands:
        return _MISMATCH_COST
    if check.kind == "mean":
        estimates = [fmean(operands), median(operands)]
    elif None in run:
        estimates = [len(run) * median(operands)]
    elif len(operands) > 1 and total and abs(sum(operands) - total) <= check.tolerance + 1e-9:
        return _EXACT_TOTAL_COST
    else:
        estimates = [sum(operands), len(run) * median(operands)]
    is_near = any(abs(estimate - total) <= _NEAR_TOTAL_TOLERANCE * abs(total) for estimate in estimates)
    return _NEAR_TOTAL_COST if is_near else _MISMATCH_COST
