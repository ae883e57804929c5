import itertools
import math
from decimal import Decimal

import numpy as np
import pytest

from digitlens.constraints import Comparison, Range, Total, Variable, compute_posteriors, decide_verdicts
from digitlens.constraints.checks import CARRY_ERRORS, SLIP_PROBABILITY, SLIP_SPREAD, VIOLATION_WEIGHT


def create_variable(probabilities):
    """Return a variable from a dictionary of values and probabilities, whose first key is the reading."""
    return Variable(next(iter(probabilities)), np.array(list(probabilities)), np.array(list(probabilities.values())))


def draw_variable(rng, value, offsets):
    values = value + np.array([0, *rng.choice(offsets, 2, replace=False)])
    return create_variable(dict(zip(values.tolist(), rng.dirichlet([4, 1, 1]), strict=True)))


def compute_factor(check, values):
    """The model of the writer, restated for whole numbers and sums without tolerance."""
    if isinstance(check, Range):
        return 1 if check.minimum <= values[0] <= check.maximum else VIOLATION_WEIGHT
    if isinstance(check, Comparison):
        return 1 if values[0] >= values[1] else VIOLATION_WEIGHT
    residual = sum(values[:-1]) - values[-1]
    return (residual == 0) + SLIP_PROBABILITY / 2 * ((residual in CARRY_ERRORS) / len(CARRY_ERRORS) + 1 / SLIP_SPREAD)


def compute_marginals(variables, checks):
    pairs = zip(variables, compute_posteriors(variables, checks), strict=True)
    return np.array([list(map(posterior.get_probability, variable.values)) for variable, posterior in pairs])


def enumerate_marginals(variables, checks):
    marginals = np.zeros((len(variables), 3))
    for choice in itertools.product(range(3), repeat=len(variables)):
        values = [int(variable.values[index]) for variable, index in zip(variables, choice, strict=True)]
        weight = math.prod(variable.probabilities[index] for variable, index in zip(variables, choice, strict=True))
        weight *= math.prod(compute_factor(check, [values[member] for member in check.members]) for check in checks)
        marginals[range(len(variables)), choice] += weight
    return marginals / marginals.sum(1, keepdims=True)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("maximum", "offsets"), [(50, [-10, -3, -1, 1, 2, 10]), (10**8, [-3, 10, 7000, -(10**6), 5 * 10**7])]
)
def test_compute_posteriors_without_cycles_equals_enumeration(seed, maximum, offsets):
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.integers(maximum, size=4).tolist()
    variables = [draw_variable(rng, value, offsets) for value in (a, b, c, a + b + c + seed % 2, d, c + d, b)]
    checks = [
        Total("column", (0, 1, 2, 3)),
        Total("row", (2, 4, 5)),
        Comparison("order", (1, 6), ">="),
        Range("range", (0,), 0, a),
    ]
    assert compute_marginals(variables, checks) == pytest.approx(enumerate_marginals(variables, checks), abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_compute_posteriors_with_row_and_column_totals_is_near_enumeration(seed):
    rng = np.random.default_rng(seed)
    cells = rng.integers(10, 99, (2, 2))
    values = [*cells.flat, *cells.sum(1), *cells.sum(0)]
    variables = [draw_variable(rng, value, np.r_[-9:0, 1:10, -90:0:10, 10:100:10]) for value in values]
    checks = [Total("", members) for members in [(0, 1, 4), (2, 3, 5), (0, 2, 6), (1, 3, 7)]]
    assert compute_marginals(variables, checks) == pytest.approx(enumerate_marginals(variables, checks), abs=0.03)


def test_decide_verdicts_blames_only_the_cell_whose_alternative_fits():
    variables = [{17: 0.7, 11: 0.29}, {5: 0.8, 3: 0.19}, {40: 0.999}, {56: 0.999}]
    arguments = list(map(create_variable, variables)), [Total("sum", (0, 1, 2, 3))]
    culprit, *others = decide_verdicts(*arguments)
    assert (culprit.value, culprit.suggestion, culprit.confirmed_by) == (17, 11, [])
    assert culprit.failed_checks == ["the sum is 62, but the total is 56"]
    assert [(verdict.failed_checks, verdict.confirmed_by) for verdict in others] == [([], ["sum"])] * 3
    repaired = decide_verdicts(*arguments, repair=True)[0]
    assert (repaired.value, repaired.failed_checks, repaired.confirmed_by) == (11, [], ["sum"])


def test_decide_verdicts_compensating_alternatives_are_not_confirmed():
    variables = [{3: 0.6, 8: 0.4}, {17: 0.6, 12: 0.4}, {20: 0.999}]
    first, second, _ = decide_verdicts(list(map(create_variable, variables)), [Total("sum", (0, 1, 2))])
    assert first.confirmed_by == second.confirmed_by == []


def test_decide_verdicts_unknown_cell_confirms_nothing_until_two_checks_agree_on_it():
    unknown = Variable(None, np.array([], int), np.array([]))
    variables = [unknown, *map(create_variable, [{12: 0.8, 17: 0.19}, {45: 0.999}, {20: 0.999}, {53: 0.999}])]
    checks = [Total("column", (0, 1, 2)), Total("row", (0, 3, 4))]
    lost, neighbour, *_ = decide_verdicts(variables, checks[:1], repair=True)
    assert (lost.value, lost.suggestion, neighbour.confirmed_by) == (None, 33, [])
    assert decide_verdicts(variables, checks, repair=True)[0].value == 33


def test_decide_verdicts_mean_with_wide_tolerance_selects_the_value_within_it():
    variables = [{150_000: 0.6, 750_000: 0.39}, {810_000: 0.999}, {781_234: 0.999}]
    check = Total("mean", (0, 1, 2), divisor=2, tolerance=Decimal(5000))
    assert decide_verdicts(list(map(create_variable, variables)), [check])[0].suggestion == 750_000
