"""Applies checks to cells or form values: builds their variables, and writes the verdicts back."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from digitlens.constraints import Check, Total, Variable, Verdict, decide_verdicts
from digitlens.document.flags import Flag
from digitlens.document.records import Box
from digitlens.reader.checks.entries import Entry
from digitlens.reader.checks.variables import build_variables, renumber_members
from digitlens.reader.recognition.tokens import CONFIDENCE_THRESHOLD

# The doubts about which digits were written. Checks say nothing of others, such as a value being in the wrong row.
_READING_DOUBTS = (
    Flag.LOW_CONFIDENCE,
    Flag.FADED_POINT,
    Flag.AMBIGUOUS_POINT,
    Flag.UNREADABLE,
    Flag.MULTIPLE_NUMBERS,
    Flag.FORMAT_COERCED,
    Flag.FORMAT_OUTLIER,
    Flag.STRAY_LETTER,
    Flag.CONFLICTING_RESULTS,
    Flag.MAY_BE_WORD,
    Flag.FAINT_WRITING,
    Flag.CROSSES_BOX,
)
UNCONFIRMED_THRESHOLD = 0.97  # at which ranges and priors alone clear a flag for low confidence
_MAX_CONFIDENCE = 0.999  # 1 is reserved for exact values.


def chain_means_to_sums(checks: Sequence[Check]) -> list[Check]:
    """Return `checks`, with each mean computed from the written sum of the same operands, if there is one.

    That is how a writer computes it. As two checks on the operands, one misreading or slip would count twice.
    """
    sums = {
        check.members[:-1]: check.members[-1]
        for check in checks
        if isinstance(check, Total) and check.divisor is None and not check.tolerance
    }
    return [
        replace(check, members=(sums[check.members[:-1]], check.members[-1]))
        if isinstance(check, Total) and check.divisor and check.members[:-1] in sums
        else check
        for check in checks
    ]


def apply_verdicts(
    entries: Sequence[Entry], variables: dict[int, Variable], checks: Sequence[Check], *, repair: bool = False
) -> dict[int, Verdict]:
    """Update the records of `entries` from their `variables` and `checks`, and return the verdicts by entry index."""
    verdicts = _decide_verdicts(variables, checks, repair)
    for index, verdict in verdicts.items():
        _update_record(entries[index], variables[index], verdict)
    return verdicts


def update_verdicts(
    entries: Sequence[Entry], checks: Sequence[Check], reviewed: Collection[Box], *, updates_all: bool = False
) -> None:
    """Update the records of a stored page, in which a person has decided the values with the boxes `reviewed`.

    Stored confidences already include the checks. So that those do not count twice, only the values that share a
    check with a reviewed one change, unless `updates_all`.
    """
    exact = {index for index, entry in enumerate(entries) if entry.record.box in reviewed}
    affected = {m for check in checks if updates_all or exact.intersection(check.members) for m in check.members}
    checks = [check for check in checks if affected.intersection(check.members)]
    variables = build_variables(entries, checks, exact, uses_priors=False)
    for index, verdict in _decide_verdicts(variables, checks, repair=False).items():
        if index in affected:
            _update_record(entries[index], variables[index], verdict)


def _decide_verdicts(variables: dict[int, Variable], checks: Sequence[Check], repair: bool) -> dict[int, Verdict]:
    renumbered = renumber_members(checks, variables)
    return dict(zip(variables, decide_verdicts(list(variables.values()), renumbered, repair), strict=True))


def _update_record(entry: Entry, variable: Variable, verdict: Verdict) -> None:
    record, was_blamed = entry.record, bool(entry.record.failed_checks)
    record.remove_flags(*record.failed_checks)
    record.failed_checks, record.confirmed_by = list(dict.fromkeys(verdict.failed_checks)), verdict.confirmed_by
    record.suggestion = None if verdict.suggestion is None else entry.format_value(variable, verdict.suggestion)
    is_repaired = verdict.value != variable.reading
    if is_repaired and verdict.value is not None:
        record.repaired_from = record.text
        entry.replace_value(variable, verdict.value)
    if not variable.is_exact and verdict.value is not None:
        record.confidence = min(verdict.probability, _MAX_CONFIDENCE)
    if verdict.value == 0 and record.doubtful and any(map(str.isdecimal, record.text)):
        record.confirmed_by = []  # A sum cannot tell a zero from a mark that is no number.
    elif verdict.confirmed_by:
        record.remove_flags(*_READING_DOUBTS)
    elif verdict.probability >= UNCONFIRMED_THRESHOLD and not (is_repaired or entry.needs_confirmation):
        record.remove_flags(Flag.LOW_CONFIDENCE, Flag.FORMAT_COERCED)
    elif is_repaired or (
        (
            record.suggestion is not None
            or ((was_blamed or entry.is_adapted) and record.confidence < CONFIDENCE_THRESHOLD)
        )
        and not record.failed_checks
    ):
        record.add_flag(Flag.LOW_CONFIDENCE)
    for violation in record.failed_checks:
        record.add_flag(violation)


def count_dependants(entries: Sequence[Entry], checks: Sequence[Check]) -> dict[Box, int]:
    """Return, for the box of each doubtful entry, the number of other doubtful entries that share a check with it."""
    doubtful_sets = defaultdict(list)
    for check in checks:
        doubtful = {member for member in check.members if entries[member].record.doubtful}
        for member in doubtful:
            doubtful_sets[member].append(doubtful)
    return {entries[member].record.box: len(set().union(*sets)) - 1 for member, sets in doubtful_sets.items()}
