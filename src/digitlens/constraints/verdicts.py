"""From posteriors to decisions: which values are confirmed, which are to blame, and which to repair."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from digitlens.constraints.checks import Check, Comparison, Total
from digitlens.constraints.inference import Posterior, compute_posteriors
from digitlens.constraints.variables import Variable

CONFIRMATION_THRESHOLD = 0.95
_MIN_SUGGESTION_PROBABILITY = 0.3
_MIN_REPAIR_PROBABILITY = 0.5
_MIN_SUPPORT = 3  # A check confirms a value only if it favours it over an arbitrary one by this factor.
# The probability that the writer put one particular wrong number in a cell, and in one that holds a total.
_MISCOPY_PROBABILITY, _MISCALCULATION_PROBABILITY = 2e-5, 2e-3
# A reading with at least the first likelihood is clear, unless its rival has at least the second.
_CLEAR_LIKELIHOOD, _MIN_RIVAL_LIKELIHOOD = 0.9, 0.01


@dataclass(slots=True)
class Verdict:
    """`value` is a variable's reading, or its repair, and has `probability`. `suggestion` is a likelier value."""

    value: int | None
    probability: float
    suggestion: int | None = None
    confirmed_by: list[str] = field(default_factory=list)
    failed_checks: list[str] = field(default_factory=list)


def decide_verdicts(variables: Sequence[Variable], checks: Sequence[Check], repair: bool = False) -> list[Verdict]:
    """Return the verdict on each of `variables` under `checks`. Only `repair` lets a value differ from its reading."""
    posteriors = compute_posteriors(variables, checks)
    totals = {check.members[-1] for check in checks if isinstance(check, Total)}
    unary_checks = defaultdict(list)
    for check in checks:
        if len(check.members) == 1:
            unary_checks[check.members[0]].append(check)
    verdicts = [
        _choose_value(variable, posteriors[index], unary_checks[index], index in totals, repair)
        for index, variable in enumerate(variables)
    ]
    for index, check in enumerate(checks):
        member_variables = [variables[member] for member in check.members]
        members = [verdicts[member] for member in check.members]
        values = [verdict.value for verdict in members if verdict.value is not None]
        likeliest = [v.value if v.suggestion is None else v.suggestion for v in members]
        joint_values = [value for value in likeliest if value is not None]
        if len(joint_values) < len(members):
            continue
        is_explained = not check.find_violation(member_variables, joint_values)
        if len(values) == len(members) and (violation := check.find_violation(member_variables, values)):
            for verdict in _find_culprits(check, members, is_explained):
                verdict.failed_checks.append(violation)
        if is_explained:
            for member, verdict in zip(check.members, members, strict=True):
                is_probable = verdict.probability >= CONFIRMATION_THRESHOLD
                if is_probable and _is_supported(posteriors[member], index, verdict.value):
                    verdict.confirmed_by.append(check.name)
    for verdict in verdicts:
        if verdict.failed_checks:
            verdict.confirmed_by.clear()
    return verdicts


def _choose_value(
    variable: Variable, posterior: Posterior, unary_checks: Sequence[Check], is_total: bool, repair: bool
) -> Verdict:
    def is_allowed(value: int) -> bool:
        return not any(check.find_violation([variable], [value]) for check in unary_checks)

    reading, best = variable.reading, posterior.get_best_value()
    verdict = Verdict(reading, posterior.get_probability(reading))
    if best is None or best == reading or not is_allowed(best):
        return verdict
    probability, likelihood = posterior.get_probability(best), variable.get_likelihood(best)
    reading_likelihood = 0 if reading is None else variable.get_likelihood(reading)
    is_plausible = reading is not None and is_allowed(reading)
    # One total alone yields some value for any cell, right or wrong.
    is_corroborated = sum(_is_supported(posterior, index, best) for index in posterior.support) > 1
    if reading_likelihood >= _CLEAR_LIKELIHOOD and likelihood < _MIN_RIVAL_LIKELIHOOD:
        may_repair = is_corroborated and not (is_total and is_plausible)
    else:
        may_repair = is_corroborated or best in variable.values
    # The checks say which value is true. If the writer got it wrong, the reading is still what the page shows.
    mistake = _MISCALCULATION_PROBABILITY if is_total and is_plausible else _MISCOPY_PROBABILITY
    written_probability = probability * likelihood / (likelihood + mistake * reading_likelihood)
    if repair and may_repair and written_probability > _MIN_REPAIR_PROBABILITY:
        return Verdict(best, written_probability)
    if probability >= _MIN_SUGGESTION_PROBABILITY:
        verdict.suggestion = best
    return verdict


def _find_culprits(check: Check, members: list[Verdict], is_explained: bool) -> list[Verdict]:
    """Return the members that may be misread and, unless the suggestions explain the failure, the writer's result."""
    is_culprit = [verdict.probability < CONFIRMATION_THRESHOLD for verdict in members]
    if not is_explained:
        is_culprit[-1] = True
        is_culprit[0] |= isinstance(check, Comparison)
    return [verdict for verdict, is_blamed in zip(members, is_culprit, strict=True) if is_blamed]


def _is_supported(posterior: Posterior, check_index: int, value: int | None) -> bool:
    support = posterior.support.get(check_index)
    return support is not None and support[posterior.values == value].sum() >= _MIN_SUPPORT
