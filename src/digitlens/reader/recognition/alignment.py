"""Forced alignment of a known label sequence to CTC emissions."""

from collections.abc import Sequence

import numpy as np

_IMPOSSIBLE = -1e9


def force_align(probabilities: np.ndarray, labels: Sequence[int]) -> tuple[float, np.ndarray]:
    """Return the log probability of the Viterbi path of `labels`, and each label's mean time step on that path.

    `probabilities` has the shape (time steps, classes), and class 0 is the blank.
    """
    states = np.zeros(2 * len(labels) + 1, int)
    states[1::2] = labels
    emissions = np.log(probabilities[:, states] + 1e-9)
    skip_costs = np.where(np.r_[False, False, states[2:] != states[:-2]], 0, _IMPOSSIBLE)
    # Two leading columns stand for the states before the first.
    scores = np.full((len(emissions) + 1, len(states) + 2), _IMPOSSIBLE)
    scores[0, 2] = 0
    for previous, current, emission in zip(scores, scores[1:], emissions, strict=False):
        current[2:] = np.maximum(np.maximum(previous[2:], previous[1:-1]), previous[:-2] + skip_costs) + emission
    state = len(states) - 1 - int(scores[-1, -2] > scores[-1, -1])
    log_probability, path = float(scores[-1, state + 2]), []
    for previous in scores[-2::-1].tolist():
        path.append(state)
        options = previous[state + 2], previous[state + 1], previous[state] + skip_costs[state]
        state = max(state - options.index(max(options)), 0)
    visits = np.array(path[::-1]) == np.arange(1, len(states), 2)[:, None]
    return log_probability, visits @ np.arange(len(path)) / visits.sum(1).clip(1)
