"""A form's ranges, check digits and declared checks, applied to the values of one page."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise

from digitlens import constraints
from digitlens.document.flags import Flag
from digitlens.document.records import Value
from digitlens.forms.definition import Check, FieldSpec, Form
from digitlens.forms.formats import matches_format
from digitlens.forms.row_counts import flag_uncertain_row_numbers
from digitlens.reader.checks.entries import Amount, Entry, Scale, find_usual_decimals, parse_amount
from digitlens.reader.checks.rereading import Rereader
from digitlens.reader.checks.verdicts import apply_verdicts, chain_means_to_sums

type _Row = dict[str, int]  # the index of each column's value


def apply_checks(form: Form, values: Sequence[Value]) -> None:
    """Confirm, flag and, if `form.repair` is set, repair the `values` of one page in place."""
    entries, checks = build_checks(form, values)
    apply_verdicts(entries, Rereader(entries).reread_entries(checks), checks, repair=form.repair)
    flag_uncheckable_values(entries, checks)
    flag_uncertain_row_numbers(form, values)
    specs = form.index_specs()
    for value in values:
        _enforce_format(value, specs[value.table, value.name])


def build_checks(form: Form, values: Sequence[Value]) -> tuple[list[Entry], list[constraints.Check]]:
    """Return an entry for each of `values`, and the checks of `form` between them."""
    specs = form.index_specs()
    entries = [_build_entry(value, specs[value.table, value.name]) for value in values]
    checks: list[constraints.Check] = []
    for check in form.checks:
        for members in _list_members(check, values):
            checks += _build_declared_checks(check, members, values, entries)
    _assign_scales(entries, values, specs, {member for check in checks for member in check.members})
    first_kinds = {table.name: (*table.row_kinds, None)[0] for table in form.tables}
    for index, value in enumerate(values):
        spec = specs[value.table, value.name]
        if entries[index].amount.digits:
            if spec.range and value.row_kind in (None, first_kinds.get(value.table or "")):
                checks.append(constraints.Range("range", (index,), *spec.range))
            if spec.luhn:
                checks.append(constraints.CheckDigit("check digit", (index,)))
    return entries, chain_means_to_sums(checks)


def flag_uncheckable_values(entries: Sequence[Entry], checks: Sequence[constraints.Check]) -> None:
    """Flag the members of `checks` whose text has digits but no value, unless they were repaired."""
    for entry in (entries[member] for member in {member for check in checks for member in check.members}):
        record = entry.record
        if entry.amount.digits and entry.amount.quantity is None and record.repaired_from is None:
            is_ambiguous = parse_amount(record.text, ".").quantity is not None
            cause = "can't be checked without the field's decimal mark" if is_ambiguous else "is not an amount"
            record.failed_checks = [f"{record.text} {cause}"]
            record.add_flag(record.failed_checks[0])


def _build_entry(value: Value, spec: FieldSpec) -> Entry:
    amount = parse_amount(value.text, spec.decimal)
    if amount.quantity is None and value.value is not None and not value.qualifier:  # The page settled its meaning.
        amount = Amount(amount.digits, Decimal(value.value), -1 if value.value.startswith("-") else 1)
    if spec.luhn and amount.digits and not amount.decimals:
        amount = Amount(amount.digits, Decimal(amount.digits), 1)
    has_prior = value.table is not None and spec.kind == "number" and not spec.luhn
    separator = spec.decimal or ("," if amount.decimals and re.search(r",\d+\D*$", value.text) else ".")
    group = (value.table, value.name, value.row_kind) if has_prior else None
    return Entry(value, amount, group=group, separator=separator)


def _assign_scales(
    entries: list[Entry], values: Sequence[Value], specs: dict[tuple[str | None, str], FieldSpec], checked: set[int]
) -> None:
    """Give each entry its declared decimals, or those usual in its column or among the `checked` fields."""
    peers = defaultdict(list)
    for index, entry in enumerate(entries):
        peers[entry.group or ("fields" if index in checked else index)].append(index)
    for indices in peers.values():
        usual_decimals = find_usual_decimals(entries[index].amount for index in indices)
        for index in indices:
            declared = specs[values[index].table, values[index].name].decimals
            entries[index].scale = Scale(usual_decimals if declared is None else declared)


def _list_members(check: Check, values: Sequence[Value]) -> Iterator[list[int]]:
    """Yield the indices of each group of `values` that `check` covers, with any total last."""
    fields = {value.name: index for index, value in enumerate(values) if value.table is None}
    total_names = [check.total] if check.total else []
    if check.table is None:
        yield [fields[name] for name in (*check.of, *total_names)]
        return
    rows_by_number: dict[int | None, _Row] = defaultdict(dict)
    for index, value in enumerate(values):
        if value.table == check.table:
            rows_by_number[value.row][value.name] = index
    if not (rows := list(rows_by_number.values())):
        return
    kinds = [values[next(iter(row.values()))].row_kind for row in rows]
    covered = [index for index in range(check.first_row - 1, len(rows)) if check.rows in (None, kinds[index])]
    names = check.of or [name for name in rows[0] if name != check.total]
    if check.kind == "counter":
        yield from ([rows[index][name] for index in covered] for name in names)
    elif check.total_row is not None:
        for run in _list_runs(check.total_row, covered, kinds):
            yield from ([rows[index][name] for index in run] for name in names)
    elif check.total in fields:
        yield [*(rows[index][name] for index in covered for name in names), fields[check.total]]
    else:
        yield from ([rows[index][name] for name in (*names, *total_names)] for index in covered)


def _list_runs(total_row: int | str, covered: list[int], kinds: list[str | None]) -> Iterator[list[int]]:
    """Yield the indices of each run of `covered` rows, followed by that of the row that holds its total."""
    if isinstance(total_row, int):
        totals = [total_row - 1 if total_row > 0 else len(kinds) + total_row]
    else:
        totals = [index for index, kind in enumerate(kinds) if kind == total_row]
    for previous, total in pairwise([-1, *totals]):
        if total < len(kinds) and (run := [index for index in covered if previous < index < total]):
            yield [*run, total]


def _build_declared_checks(
    check: Check, members: list[int], values: Sequence[Value], entries: Sequence[Entry]
) -> Iterator[constraints.Check]:
    """Yield the constraints of `check` between `members`. Blanks are skipped, and so is a blank total."""
    tolerance, last = Decimal(str(check.tolerance)), members[-1:]
    members = [member for member in members if entries[member].has_content]
    if check.kind in ("compare", "counter"):
        for pair in pairwise(member for member in members if entries[member].amount.digits):
            first, second = (_describe_value(values[member]) for member in pair)
            relation = check.operator or "<="
            yield constraints.Comparison(f"{first} {relation} {second}", pair, relation, (first, second), tolerance)
    elif members[-1:] == last:
        total_name, divisor = _describe_value(values[last[0]]), None
        if check.kind == "mean":
            total = entries[last[0]].amount
            decimals = max(entries[member].amount.decimals for member in members)
            rounding = Decimal(5).scaleb(-(decimals if total.quantity is None else total.decimals) - 1)
            tolerance, divisor = max(tolerance, rounding), max(len(members) - 1, 1)
        yield constraints.Total(f"{check.kind}: {total_name}", tuple(members), total_name, divisor, tolerance)


def _describe_value(value: Value) -> str:
    return f"{value.name} in row {value.row}" if value.table else value.name


def _enforce_format(value: Value, spec: FieldSpec) -> None:
    """Drop a suggestion, and flag a repair, that does not have the format of `spec`."""
    if value.suggestion and not matches_format(spec, value.suggestion):
        value.suggestion = None
    if value.repaired_from is not None:
        if matches_format(spec, value.text):
            value.remove_flags(Flag.PATTERN_MISMATCH)
        else:
            value.add_flag(Flag.PATTERN_MISMATCH)
