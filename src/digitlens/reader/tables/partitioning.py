"""Turns the network's pairwise votes into groups. A positive weight joins two tokens, and a negative one parts them."""

from typing import NamedTuple

import numpy as np

_POSITION_STEP = 0.1  # in text heights
_CUT_PENALTY = 0.35
_TOKEN_INSET = 0.15  # the fraction at each end of a token that a cut may pass through freely


class Votes(NamedTuple):
    """Pairs of token indices, each with a weight from -0.5 to 0.5."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray

    def select_among(self, is_member: np.ndarray) -> Votes:
        """Return the votes between members, with the members numbered from 0."""
        selected, ranks = is_member[self.first] & is_member[self.second], np.cumsum(is_member) - 1
        return Votes(ranks[self.first[selected]], ranks[self.second[selected]], self.weights[selected])


def cluster_tokens(token_count: int, votes: Votes) -> np.ndarray:
    """Return a cluster label for each token, by average linkage: one wrong vote cannot join two large clusters."""
    labels = np.arange(token_count)
    first, second = np.r_[votes.first, votes.second], np.r_[votes.second, votes.first]
    weights = np.tile(votes.weights, 2)
    while (is_between := labels[first] != labels[second]).any():
        first, second, weights = first[is_between], second[is_between], weights[is_between]
        pairs, inverse = np.unique(labels[first] * token_count + labels[second], return_inverse=True)
        means = np.bincount(inverse, weights) / np.bincount(inverse)
        order = np.argsort(means, kind="stable")
        sources, targets = np.divmod(pairs[order[means[order] > 0]], token_count)
        if not len(sources):
            break
        # Each cluster points to its best neighbour, the last one assigned. Every cycle then takes its smallest label.
        parents = np.arange(token_count)
        parents[sources] = targets
        smallest = np.minimum(parents, np.arange(token_count))
        for _ in range(token_count.bit_length()):
            smallest, parents = np.minimum(smallest, smallest[parents]), parents[parents]
        labels = smallest[parents][labels]
    return labels


def partition_intervals(low: np.ndarray, high: np.ndarray, votes: Votes) -> np.ndarray:
    """Cut an axis into the groups that keep the most weight inside, and return the group of each token.

    Tokens extend from `low` to `high`, and a cut pays for each one that it passes through. Dynamic programming finds
    the exact optimum.
    """
    distinct, ranks = np.unique(np.rint((low + high) / 2 / _POSITION_STEP), return_inverse=True)
    inset = _TOKEN_INSET * (high - low)
    first_covered = np.searchsorted(distinct, (low + inset) / _POSITION_STEP)
    last_covered = np.maximum(np.searchsorted(distinct, (high - inset) / _POSITION_STEP) - 1, first_covered)
    changes = np.bincount(first_covered, minlength=len(distinct) + 1) - np.bincount(
        last_covered, minlength=len(distinct) + 1
    )
    penalties = _CUT_PENALTY * (1 + changes.cumsum())
    starts = np.minimum(ranks[votes.first], ranks[votes.second])
    ends = np.maximum(ranks[votes.first], ranks[votes.second])
    order = np.argsort(ends)
    starts, weights, limits = (
        starts[order],
        votes.weights[order],
        np.searchsorted(ends[order], range(len(distinct) + 1)),
    )
    scores = np.zeros(len(distinct) + 1)  # of the best partition whose last interval starts at each rank
    best_starts = []
    for end in range(len(distinct)):
        batch = slice(limits[end], limits[end + 1])
        scores[end::-1] += np.bincount(end - starts[batch], weights[batch], end + 1).cumsum()
        best_starts.append(int(scores[: end + 1].argmax()))
        scores[end + 1] = scores[best_starts[-1]] - penalties[end]
    cuts, start = [], len(distinct)
    while start and (start := best_starts[start - 1]):
        cuts.append(start)
    return np.searchsorted(cuts[::-1], ranks, "right")
