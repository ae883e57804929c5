"""The random variables of a page's entries, each with the prior of its group."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from digitlens.constraints import Check, ColumnPrior, Total, Variable
from digitlens.reader.checks.entries import Entry, build_summary_variable, build_variable


def build_variables(
    entries: Sequence[Entry], checks: Sequence[Check], exact: Collection[int] = (), *, uses_priors: bool = True
) -> dict[int, Variable]:
    """Return, by index, the variables of the members of `checks` and of the uncertain entries that have a prior.

    The entries with indices in `exact` are certain.
    """
    priors = _build_priors(entries) if uses_priors else {}
    members = {member for check in checks for member in check.members}
    needs_number = {
        member
        for check in checks
        for member in (check.members[-1:] if isinstance(check, Total) and check.divisor is None else check.members)
    }
    variables = {
        index: build_variable(
            entry, priors.get(entry.group), may_be_blank=index not in needs_number, is_exact=index in exact
        )
        if index in exact or not (summary := build_summary_variable(entry))
        else summary
        for index, entry in enumerate(entries)
        if index in members
        or entry.is_adapted
        or (entry.record.doubtful and entry.record.evidence and priors.get(entry.group))
    }
    # The other readings of a confident entry matter only if one of its checks fails.
    for index in {member for check in checks if _is_failing(check, variables) for member in check.members}:
        if index not in exact and build_summary_variable(entries[index]):
            variables[index] = build_variable(entries[index], priors.get(entries[index].group))
    return variables


def _is_failing(check: Check, variables: Mapping[int, Variable]) -> bool:
    members = [variables[member] for member in check.members]
    readings = [member.reading for member in members if member.reading is not None]
    return len(readings) < len(members) or check.find_violation(members, readings) is not None


def renumber_members(checks: Sequence[Check], indices: Iterable[int]) -> list[Check]:
    """Return `checks` with each member replaced by its position in `indices`."""
    positions = {index: position for position, index in enumerate(indices)}
    return [replace(c, members=tuple(positions[m] for m in c.members)) for c in checks]  # type: ignore[type-var]


def _build_priors(entries: Sequence[Entry]) -> dict[Hashable, ColumnPrior | None]:
    samples = defaultdict(list)
    for entry in entries:
        reading = entry.scale.compute_reading(entry.amount)
        if entry.group is not None and reading is not None and abs(reading) < 1e30:
            samples[entry.group].append(
                reading // 10 ** (entry.scale.count_decimals(entry.amount) - entry.scale.decimals)
            )
    return {group: ColumnPrior.from_samples(readings) for group, readings in samples.items()}
