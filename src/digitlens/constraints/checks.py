"""The kinds of check. Each tests given values exactly, and is a factor in belief propagation.

A check refers to its `members` by their indices in a list of variables. As a factor, it is 1 where it holds. Where it
does not, it is the relative probability that the writer made that mistake.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple, Protocol

import numpy as np

from digitlens.constraints.convolution import convolve_leave_one_out
from digitlens.constraints.variables import Variable

SLIP_PROBABILITY = 0.02  # that a written total is not that of the written values
CARRY_ERRORS = (-100, -10, -1, 1, 10, 100)  # half of all slips, in units of the total's last digit
SLIP_SPREAD = 300  # The other half fall evenly on about this many values.
TRUNCATION_PROBABILITY = 0.1  # that a mean is rounded down, not to the nearest
VIOLATION_WEIGHT = 2e-3  # of a value that is written as read, yet violates a range, comparison or check digit
_MAX_WINDOW_WIDTH = 256  # Residuals are quantised if a tolerance spans more steps than this.
_MAX_IMPLIED_VALUES = 8
_OPERATORS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


class Belief(NamedTuple):
    """Weights on a variable's candidate `values`, and one weight for all other values."""

    values: np.ndarray
    weights: np.ndarray
    remainder: float


class Check(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def members(self) -> tuple[int, ...]:
        """If the check fails with no misreading, the last member is the one to blame."""

    def find_violation(self, variables: Sequence[Variable], values: Sequence[int]) -> str | None:
        """Return why the members' `values` fail the check, or None. `variables` are those of the members."""

    def compute_messages(self, variables: Sequence[Variable], beliefs: Sequence[Belief]) -> list[Belief]:
        """Return the factor's expectation for each value of each member, under the other members' `beliefs`."""


@dataclass(frozen=True)
class Total:
    """The last of `members` is the sum of the others, within `tolerance`. A mean has a `divisor`."""

    name: str
    members: tuple[int, ...]
    total_name: str = "the total"
    divisor: int | None = None
    tolerance: Decimal = Decimal(0)

    def _build_equation(self, variables: Sequence[Variable]) -> tuple[list[int], int]:
        """Return integer coefficients and a limit such that the check holds if |coefficients · values| <= limit."""
        decimals, divisor = max(variable.decimals for variable in variables), self.divisor or 1
        coefficients = [10 ** (decimals - variable.decimals) for variable in variables]
        coefficients[-1] *= -divisor
        return coefficients, int(self.tolerance.scaleb(decimals) * divisor)

    def find_violation(self, variables: Sequence[Variable], values: Sequence[int]) -> str | None:
        coefficients, limit = self._build_equation(variables)
        if abs(sum(map(operator.mul, coefficients, values, strict=True))) <= limit:
            return None
        *operands, total = map(Variable.to_decimal, variables, values, strict=True)
        computed = sum(operands, Decimal(0))
        if self.divisor is None:
            return f"the sum is {computed:f}, but {self.total_name} is {total:f}"
        return (
            f"the mean is {computed / self.divisor:.{variables[-1].decimals + 1}f}, but {self.total_name} is {total:f}"
        )

    def list_implied_values(self, variables: Sequence[Variable], values: Sequence[int]) -> list[range]:
        """Return, for each member, the values that satisfy the check if all other members have their `values`."""
        coefficients, limit = self._build_equation(variables)
        residual, implied = sum(map(operator.mul, coefficients, values, strict=True)), []
        for coefficient, value in zip(coefficients, values, strict=True):
            centre, step = value * abs(coefficient) - residual * (1 if coefficient > 0 else -1), abs(coefficient)
            first, last = -((limit - centre) // step), (centre + limit) // step
            implied.append(range(first, last + 1) if last - first < _MAX_IMPLIED_VALUES else range(0))
        return implied

    def compute_messages(self, variables: Sequence[Variable], beliefs: Sequence[Belief]) -> list[Belief]:
        coefficients, limit = self._build_equation(variables)
        width, total_step = 2 * limit + 1, -coefficients[-1]
        quantum = -(-width // _MAX_WINDOW_WIDTH)
        terms = [
            (belief.values if max(abs(coefficient), quantum) < 10**6 else belief.values.astype(object)) * coefficient
            for belief, coefficient in zip(beliefs, coefficients, strict=True)
        ]
        window = np.arange(-(limit // quantum), limit // quantum + 1)
        kernel = [(window, 1.0)]
        kernel += [
            (window + error * total_step // quantum, SLIP_PROBABILITY / 2 / len(CARRY_ERRORS))
            for error in CARRY_ERRORS
            if abs(error) * total_step >= width - 1 and total_step < 10**12
        ]
        if self.divisor and limit < total_step <= _MAX_WINDOW_WIDTH:
            kernel.append((np.arange(limit // quantum + 1, total_step // quantum), TRUNCATION_PROBABILITY))
        peaks = convolve_leave_one_out(
            [(term + quantum // 2) // quantum for term in terms] if quantum > 1 else terms,
            [belief.weights for belief in beliefs],
            kernel,
        )
        # A member with an unlisted value satisfies the check by chance, whatever the values of the others.
        fitting_counts = np.array(
            [max(min(width, abs(coefficient) << 60) / abs(coefficient), 1) for coefficient in coefficients]
        )
        densities = np.array([variable.typical_density for variable in variables])
        chances = np.minimum(densities * fitting_counts, 1)
        remainders = np.minimum([belief.remainder for belief in beliefs], 1 - 1e-12)
        log_listed = np.log1p(-remainders)
        others_listed = np.exp(log_listed.sum() - log_listed)
        others_chance = (remainders @ chances - remainders * chances) / (remainders.sum() - remainders + 1e-300)
        slip = SLIP_PROBABILITY / 2 * min(fitting_counts[-1] / SLIP_SPREAD, 1)
        baselines = slip + (1 - others_listed) * others_chance.clip(0, 1)
        unlisted_peaks = (others_listed * fitting_counts - [peak.sum() for peak in peaks]).clip(0)
        averages = baselines + np.minimum(densities * unlisted_peaks, 1)
        return [
            Belief(belief.values, peak + baseline, average)
            for belief, peak, baseline, average in zip(beliefs, peaks, baselines, averages.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Comparison:
    """`relation` holds between the first and the second of `members`, whose names are `member_names`."""

    name: str
    members: tuple[int, int]
    relation: Literal[">=", ">", "<=", "<"]
    member_names: tuple[str, str] = ("the first", "the second")
    tolerance: Decimal = Decimal(0)

    def _compare(self, variables: Sequence[Variable], first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return whether the relation holds, for each pair of a value in `first` and one in `second`."""
        decimals = max(variable.decimals for variable in variables)
        left, right = (
            values if variable.decimals == decimals else values.astype(object) * 10 ** (decimals - variable.decimals)
            for variable, values in zip(variables, (first, second), strict=True)
        )
        slack = int(self.tolerance.scaleb(decimals)) * (1 if self.relation[0] == ">" else -1)
        return _OPERATORS[self.relation](left[:, None] - right, -slack).astype(bool)

    def find_violation(self, variables: Sequence[Variable], values: Sequence[int]) -> str | None:
        if self._compare(variables, *(np.array([value], object) for value in values)).all():
            return None
        first, second = map(Variable.to_decimal, variables, values, strict=True)
        return f"{self.member_names[0]} ({first:f}) is not {self.relation} {self.member_names[1]} ({second:f})"

    def compute_messages(self, variables: Sequence[Variable], beliefs: Sequence[Belief]) -> list[Belief]:
        first, second = beliefs
        factor = np.where(self._compare(variables, first.values, second.values), 1, VIOLATION_WEIGHT)
        return [
            Belief(first.values, factor @ second.weights + second.remainder / 2, 0.5),
            Belief(second.values, first.weights @ factor + first.remainder / 2, 0.5),
        ]


@dataclass(frozen=True)
class Range:
    """The one member lies between `minimum` and `maximum`, inclusive."""

    name: str
    members: tuple[int]
    minimum: float
    maximum: float

    def _scale_limits(self, variable: Variable) -> tuple[int, int]:
        minimum, maximum = (Fraction(str(limit)) * 10**variable.decimals for limit in (self.minimum, self.maximum))
        return math.ceil(minimum), math.floor(maximum)

    def find_violation(self, variables: Sequence[Variable], values: Sequence[int]) -> str | None:
        minimum, maximum = self._scale_limits(variables[0])
        return None if minimum <= values[0] <= maximum else f"outside {self.minimum:.15g} to {self.maximum:.15g}"

    def compute_messages(self, variables: Sequence[Variable], beliefs: Sequence[Belief]) -> list[Belief]:
        (minimum, maximum), values = self._scale_limits(variables[0]), beliefs[0].values
        return [Belief(values, np.where((values >= minimum) & (values <= maximum), 1, VIOLATION_WEIGHT), 1.0)]


@dataclass(frozen=True)
class CheckDigit:
    """The digits of the one member pass the Luhn algorithm."""

    name: str
    members: tuple[int]

    def find_violation(self, variables: Sequence[Variable], values: Sequence[int]) -> str | None:
        return None if _passes_luhn(values[0]) else "the Luhn check digit is wrong"

    def compute_messages(self, variables: Sequence[Variable], beliefs: Sequence[Belief]) -> list[Belief]:
        values = beliefs[0].values
        return [Belief(values, np.where(list(map(_passes_luhn, values.tolist())), 1, VIOLATION_WEIGHT), 0.1)]


def _passes_luhn(value: int) -> bool:
    digits = [int(digit) for digit in reversed(str(abs(value)))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
