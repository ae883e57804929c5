"""Belief propagation: each variable's probabilities under all the checks that it takes part in.

The result is exact where checks form no cycle and no value is unlisted. Rows and columns that both have totals form
cycles, and there it is an approximation.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from digitlens.constraints.checks import Belief, Check, Total
from digitlens.constraints.variables import Variable, build_value_array

MAX_MEMBER_COUNT = 400  # A larger check takes no part, since some misreading would explain any residual.
_MAX_SWEEPS = 6
_CONVERGENCE_TOLERANCE = 0.01  # in the probability of any value
_MIN_CANDIDATE_WEIGHT = 1e-7  # relative to the most probable value before the checks


class Posterior(NamedTuple):
    """The `probabilities` of a variable's candidate `values`. They sum to 1 with that of all unlisted values."""

    values: np.ndarray
    probabilities: np.ndarray
    support: dict[int, np.ndarray]  # by check index: how much more it favours each value than an arbitrary one

    def get_probability(self, value: int | None) -> float:
        return float(self.probabilities[self.values == value].sum())

    def get_best_value(self) -> int | None:
        return int(self.values[self.probabilities.argmax()]) if len(self.values) else None


class _Node:
    """A variable's candidates, and the latest message from each of its checks."""

    def __init__(self, variable: Variable) -> None:
        self.variable, self._outlier_weight = variable, variable.outlier_likelihood
        densities = variable.densities
        weights = (variable.probabilities + self._outlier_weight) * densities
        is_kept = (weights >= _MIN_CANDIDATE_WEIGHT * weights.max(initial=0)) | (variable.values == variable.reading)
        self.values, self._densities, self._weights = variable.values[is_kept], densities[is_kept], weights[is_kept]
        self.messages: dict[int, Belief] = {}

    def add_candidates(self, candidates: set[int]) -> None:
        """List those of `candidates` that are new, with the likelihood of an outright misreading."""
        if not self._outlier_weight or not (new_values := sorted(candidates.difference(self.values.tolist()))):
            return
        values = build_value_array(new_values)
        densities = self.variable.compute_prior(values)
        self.values = np.concatenate([self.values, values])
        self._densities = np.concatenate([self._densities, densities])
        self._weights = np.concatenate([self._weights, self._outlier_weight * densities])
        self.messages = {
            index: Belief(self.values, np.append(weights, [remainder] * len(values)), remainder)
            for index, (_, weights, remainder) in self.messages.items()
        }

    def _multiply_messages(self, excluded: int | None) -> tuple[np.ndarray, float]:
        weights, remainder = self._weights, self._outlier_weight
        for index, message in self.messages.items():
            if index != excluded:
                weights, remainder = weights * message.weights, remainder * message.remainder
        return weights, remainder

    def compute_belief(self, excluded: int) -> Belief:
        """Return the belief without the check `excluded`. Its remainder is spread over listed values too."""
        weights, remainder = self._multiply_messages(excluded)
        weights = np.maximum(weights - remainder * self._densities, 0)
        normaliser = float(weights.sum()) + remainder + 1e-300
        return Belief(self.values, weights / normaliser, remainder / normaliser)

    def find_best_value(self) -> int | None:
        return int(self.values[self._multiply_messages(None)[0].argmax()]) if len(self.values) else None

    def compute_posterior(self) -> Posterior:
        weights, remainder = self._multiply_messages(None)
        normaliser = float(weights.sum()) + remainder * max(1 - float(self._densities.sum()), 0) + 1e-300
        support = {index: message.weights / message.remainder for index, message in self.messages.items()}
        return Posterior(self.values, weights / normaliser, support)


def compute_posteriors(
    variables: Sequence[Variable], checks: Sequence[Check], max_sweeps: int = _MAX_SWEEPS
) -> list[Posterior]:
    """Return the posterior of each of `variables` under `checks`, after at most `max_sweeps` passes over them."""
    nodes = [_Node(variable) for variable in variables]
    active = {
        index: check
        for index, check in sorted(enumerate(checks), key=lambda item: len(item[1].members))
        if len(check.members) <= MAX_MEMBER_COUNT and not all(variables[member].is_exact for member in check.members)
    }
    previous: dict[int, list[Belief]] = {}
    for _ in range(max_sweeps):
        _add_implied_values(nodes, active)
        updates = [_update_messages(nodes, index, check, previous) for index, check in active.items()]
        if not any(updates):
            break
    return [node.compute_posterior() for node in nodes]


def _update_messages(nodes: list[_Node], index: int, check: Check, previous: dict[int, list[Belief]]) -> bool:
    """Send the messages of `check` if its members' beliefs differ from the `previous` ones. Return whether they do."""
    members = [nodes[member] for member in check.members]
    if len(members) == 1 and index in previous and previous[index][0].values is members[0].values:
        return False
    beliefs = [node.compute_belief(index) for node in members]
    if index in previous and all(map(_is_close, beliefs, previous[index], strict=True)):
        return False
    previous[index] = beliefs
    for node, message in zip(members, check.compute_messages([n.variable for n in members], beliefs), strict=True):
        node.messages[index] = message
    return True


def _is_close(belief: Belief, other: Belief) -> bool:
    return belief.values is other.values and np.abs(belief.weights - other.weights).max(initial=0) < (
        _CONVERGENCE_TOLERANCE
    )


def _add_implied_values(nodes: list[_Node], checks: dict[int, Check]) -> None:
    """List the values that would satisfy a total if all its other members had their most probable values."""
    best_values = [node.find_best_value() for node in nodes]
    candidates: dict[int, set[int]] = defaultdict(set)
    for check in checks.values():
        unknowns = [member for member in check.members if best_values[member] is None]
        if isinstance(check, Total) and len(unknowns) < 2:
            variables = [nodes[member].variable for member in check.members]
            values = [best_values[member] or 0 for member in check.members]
            if unknowns or check.find_violation(variables, values):
                for member, implied in zip(check.members, check.list_implied_values(variables, values), strict=True):
                    if unknowns in ([], [member]):
                        candidates[member].update(implied)
    for member, values_to_add in candidates.items():
        nodes[member].add_candidates(values_to_add)
