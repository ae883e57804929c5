"""Finds the totals and means in a page's tables, and uses them and each column's values to settle doubtful cells."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from digitlens.constraints import Check, FoundTotal, Total, Verdict, find_totals
from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Cell, Page, Table, Token, Value
from digitlens.notation import DecimalSeparator, infer_column_separators, parse_number
from digitlens.parallel.blas import limit_blas_threads
from digitlens.reader.checks.columns import MAX_DIGIT_COUNT, SPLIT_NUMBER, assign_formats
from digitlens.reader.checks.entries import Amount, Entry, format_value, parse_amount
from digitlens.reader.checks.index_columns import check_index_column, is_index_column
from digitlens.reader.checks.rereading import Rereader
from digitlens.reader.checks.verdicts import UNCONFIRMED_THRESHOLD, apply_verdicts, chain_means_to_sums
from digitlens.reader.options import PageOptions

_NO_AMOUNT = Amount("", None, 1)
_BRACKETED = re.compile(r"\(\D?[\d.,]+%?\)")
_WITHOUT_POINT = re.compile(rf"-?\d+|{SPLIT_NUMBER.pattern}")
_MIN_OMISSION_COUNT = 3  # Fewer cells without a point are more likely misread than the writer's habit.


@limit_blas_threads()
def check_tables(page: Page, options: PageOptions) -> None:
    """Confirm, flag and, with `options.repair`, repair the cells of `page.tables`, and the same tokens in its lines."""
    tokens_by_evidence = defaultdict(list)
    for token in page.numbers:
        tokens_by_evidence[id(token.evidence)].append(token)
    for table in page.tables:
        if all(cell.confidence >= 1 and not _has_ambiguous_sign(cell) for cell in table.cells):
            continue  # A PDF's text layer leaves nothing to settle.
        first_states = [(cell.text, cell.flags) for cell in table.cells]
        entries, body = _build_entries(table, options.decimal)
        assign_formats(entries, body)
        rereader = Rereader(entries)
        rereader.reread_entries(round_count=1)
        checks = _find_checks(table, entries, body)
        verdicts = apply_verdicts(entries, rereader.reread_entries(checks), checks, repair=options.repair)
        _apply_implied_points(entries, checks, verdicts, options.repair)
        _apply_bracket_signs(entries, checks)
        for column in _list_index_columns(entries, body):
            check_index_column(column)
        for index, (cell, (first_text, first_flags)) in enumerate(zip(table.cells, first_states, strict=True)):
            if cell.evidence and (index in verdicts or cell.flags != first_flags):
                _copy_to_token(cell, first_text, tokens_by_evidence[id(cell.evidence)])


def find_table_checks(table: Table, separator: DecimalSeparator | None = None) -> tuple[list[Entry], list[Check]]:
    """Return an entry for each cell of `table`, and the sums and means that hold between them."""
    if not table.cells:
        return [], []
    entries, body = _build_entries(table, separator)
    return entries, _find_checks(table, entries, body)


def _build_entries(table: Table, separator: DecimalSeparator | None) -> tuple[list[Entry], np.ndarray]:
    """Return an entry for each cell of `table`, and the grid of the indices of those below its header."""
    grid = np.arange(len(table.cells)).reshape(-1, table.cells[-1].column + 1)
    inferred = infer_column_separators([[table.cells[index].text for index in column] for column in grid.T.tolist()])
    separators = [separator or each or "." for each in inferred]
    entries = [_build_entry(cell, separators[cell.column]) for cell in table.cells]
    body = grid[table.header_rows :]
    for column in _list_index_columns(entries, body):
        for entry in column:
            entry.amount, entry.is_index = _NO_AMOUNT, True
    return entries, body


def _list_index_columns(entries: Sequence[Entry], body: np.ndarray) -> list[list[Entry]]:
    return list(filter(is_index_column, ([entries[index] for index in indices] for indices in body.T)))


def _find_checks(table: Table, entries: list[Entry], body: np.ndarray) -> list[Check]:
    found_totals, ignores_points = _search_totals(entries, body)
    ambiguous = [index for index, cell in enumerate(table.cells) if _has_ambiguous_sign(cell)]
    if ambiguous and not any(_needs_negative_brackets(found, entries, body) for found in found_totals):
        for index in ambiguous:  # They may be footnotes or standard errors.
            entries[index].amount = _NO_AMOUNT
        found_totals, ignores_points = _search_totals(entries, body)
    assign_formats(entries, body, found_totals, ignores_points)
    checks = [_build_check(found, entries, body, table.header_rows, ignores_points) for found in found_totals]
    return chain_means_to_sums(checks)


def _build_entry(cell: Cell, separator: DecimalSeparator) -> Entry:
    amount = parse_amount(cell.text, separator, "negative")
    is_label = amount.quantity is None and sum(map(str.isalpha, cell.text)) > 2
    return Entry(cell, _NO_AMOUNT if is_label else amount, separator=separator)


def _has_ambiguous_sign(cell: Cell | Value) -> bool:
    return cell.value is None and cell.text.endswith(")") and _BRACKETED.search(cell.text) is not None


def _needs_negative_brackets(found: FoundTotal, entries: Sequence[Entry], body: np.ndarray) -> bool:
    """Return whether `found` holds with its bracketed numbers negative, but not with them positive or left out."""
    members = [entries[body[position]] for position in (*found.operands, found.total)]
    operand_count = sum(entry.amount.quantity is not None for entry in members[:-1])
    coefficients = [1] * len(found.operands) + [-operand_count if found.kind == "mean" else -1]
    terms = [(entry.amount.quantity or 0) * factor for entry, factor in zip(members, coefficients, strict=True)]
    bracketed = sum(term for entry, term in zip(members, terms, strict=True) if _has_ambiguous_sign(entry.record))
    residual, limit = sum(terms), found.tolerance * -coefficients[-1]
    return abs(residual) <= limit < min(abs(residual - bracketed), abs(residual - 2 * bracketed))


def _sum_evidence(found_totals: Sequence[FoundTotal]) -> float:
    return sum(found.evidence for found in found_totals)


def _search_totals(entries: Sequence[Entry], body: np.ndarray) -> tuple[list[FoundTotal], bool]:
    """Return the totals among the entries with indices `body`, and whether they add up better without their points."""
    numbers = np.full((3, len(entries)), np.nan)
    confidences = np.ones(len(entries))
    has_negatives = any(entry.amount.sign < 0 and not entry.record.doubtful for entry in entries)
    for index, entry in enumerate(entries):
        amount = entry.estimate or entry.amount
        digits, quantity, sign = amount.digits, amount.quantity, amount.sign
        if entry.has_content:
            confidences[index] = entry.record.confidence
        if not 0 < len(digits) <= MAX_DIGIT_COUNT:
            continue
        if quantity is not None and abs(quantity.adjusted()) <= MAX_DIGIT_COUNT:
            numbers[:2, index] = float(quantity), 10.0**-amount.decimals
        if quantity is not None or entry.record.confidence < 1:
            numbers[2, index] = int(digits) * (sign if has_negatives else 1)
    (values, units, integers), confidences = numbers[:, body], confidences[body]
    as_written = find_totals(values, units, confidences)
    is_certain = (confidences >= 1).all()
    if is_certain or np.allclose(values / np.nanmin(units, initial=1), integers, equal_nan=True):
        return as_written, False
    without_points = find_totals(integers, np.ones_like(units), confidences)
    if _sum_evidence(without_points) > _sum_evidence(as_written) + 1:
        return without_points, True
    return as_written, False


def _build_check(
    found: FoundTotal, entries: Sequence[Entry], body: np.ndarray, header_rows: int, ignores_points: bool
) -> Total:
    operands = [int(body[position]) for position in found.operands if entries[body[position]].has_content]
    if found.kind == "mean":
        operands = [index for index in operands if entries[index].amount.digits]
    if not ignores_points:  # The search left out times, ranges and the like.
        operands = [i for i in operands if entries[i].amount.quantity is not None or entries[i].record.doubtful]
    total, (row, column) = int(body[found.total]), found.total
    tolerance = Decimal(f"{found.tolerance:.6g}").scaleb(-entries[total].scale.decimals * ignores_points)
    total_name = f"row {header_rows + row + 1}, column {column + 1}"
    divisor = len(operands) if found.kind == "mean" else None
    return Total(f"{found.kind}: {total_name}", (*operands, total), total_name, divisor, tolerance)


def _apply_implied_points(
    entries: Sequence[Entry], checks: Sequence[Check], verdicts: dict[int, Verdict], repair: bool
) -> None:
    """Handle the cells that were checked with their point elsewhere than their text has it.

    Where totals show that the writer often omits the point, or writes it as a dash, `value` gains it. Any other such
    cell is flagged or repaired.
    """
    quantities = {}
    for index, verdict in verdicts.items():
        entry = entries[index]
        if entry.scale.is_implied and entry.amount.digits and entry.record.text and verdict.value is not None:
            quantity = Decimal(f"{verdict.value}e{-entry.scale.decimals}")
            if quantity != parse_amount(entry.record.text, entry.separator, "negative").quantity:
                quantities[index] = quantity
    members = {member for check in checks for member in check.members}
    omissions = {i for i in members.intersection(quantities) if _WITHOUT_POINT.fullmatch(entries[i].record.text)}
    for index, quantity in quantities.items():
        entry, verdict, cell = entries[index], verdicts[index], entries[index].record
        text = format_value(verdict.value or 0, entry.scale.decimals, cell.text, entry.separator)
        if index in omissions and len(omissions) >= _MIN_OMISSION_COUNT:
            cell.value = f"{quantity:f}"
            if verdict.probability >= UNCONFIRMED_THRESHOLD and not entry.needs_confirmation:
                cell.remove_flags(Flag.FORMAT_OUTLIER, Flag.MULTIPLE_NUMBERS)
        elif repair and verdict.confirmed_by:
            cell.repaired_from, cell.text, cell.value = cell.repaired_from or cell.text, text, f"{quantity:f}"
        else:
            cell.confirmed_by, cell.suggestion = [], text if cell.suggestion is None else cell.suggestion
            cell.add_flag(Flag.FORMAT_OUTLIER)


def _apply_bracket_signs(entries: Sequence[Entry], checks: Sequence[Check]) -> None:
    """Give bracketed numbers their negative value in each total that passes with both signs among its members."""
    for check in checks:
        members = [entries[member] for member in check.members if entries[member].amount.quantity]
        if len({entry.amount.sign for entry in members}) > 1 and not any(e.record.failed_checks for e in members):
            for entry in members:
                if entry.record.value is None and entry.amount.sign < 0:
                    entry.record.value = f"{parse_amount(entry.record.text, entry.separator, 'negative').quantity:f}"


def _copy_to_token(cell: Cell, first_text: str, tokens: Sequence[Token]) -> None:
    """Update the one of `tokens`, the numbers of one word, that `cell` holds. `first_text` is its unchecked text."""
    token = min(tokens, key=lambda each: abs(each.box.left - cell.box.left), default=None)
    if token is None:
        return
    if cell.text != first_text and (number := parse_number(cell.text)):
        token.alternatives = [
            Alternative(token.text, min(token.confidence, 1 - cell.confidence)),
            *(alternative for alternative in token.alternatives if alternative.text != number.text),
        ]
        token.text, token.characters = number.text, []
    token.confidence, token.flags, token.value = cell.confidence, cell.flags, cell.value
