"""Batches of small multiclass SVMs, each trained on one query's neighbours and evaluated on that query only."""

import numpy as np

from digitlens.features._jit import compile_kernel

_TOLERANCE = 1e-4
_MAX_ITERATIONS = 100_000
_MIN_CURVATURE = 1e-12  # replaces the zero curvature between duplicate rows


def compute_local_margins(
    offsets: np.ndarray, codes: np.ndarray, class_count: int, C: float, gamma: float | None
) -> np.ndarray:
    """Return each class's lowest one-vs-one margin, (queries, classes), or -inf if no neighbour has that class.

    `offsets` is (queries, neighbours, features): each neighbour minus its query, which avoids cancellation. `codes` is
    (queries, neighbours), sorted along each row. If `gamma` is None, it is set per neighbourhood.
    """
    squared_distances = offsets @ offsets.transpose(0, 2, 1)
    squared_norms = squared_distances.diagonal(axis1=1, axis2=2).copy()
    squared_distances *= -2
    squared_distances += squared_norms[:, :, None]
    squared_distances += squared_norms[:, None, :]
    np.maximum(squared_distances, 0, out=squared_distances)
    bandwidths = squared_distances.mean(axis=(1, 2)) if gamma is None else np.full(len(squared_distances), 1 / gamma)
    bandwidths[bandwidths == 0] = 1
    squared_distances /= -bandwidths[:, None, None]
    margins = np.full((len(codes), class_count), -np.inf)
    kernels = np.exp(squared_distances, out=squared_distances)
    _solve_one_vs_one(kernels, np.exp(-squared_norms / bandwidths[:, None]), codes, C, margins)
    return margins


@compile_kernel()
def _solve_one_vs_one(
    kernels: np.ndarray, query_kernels: np.ndarray, codes: np.ndarray, C: float, margins: np.ndarray
) -> None:
    """Solve the SVM of every pair of classes in each neighbourhood, and write the lowest margins to `margins`."""
    size = codes.shape[1]
    starts, members = np.empty(size + 1, np.int64), np.empty(size, np.int64)
    for query in range(len(codes)):
        present_count = 0
        for index in range(size):
            if index == 0 or codes[query, index] != codes[query, index - 1]:
                starts[present_count] = index
                present_count += 1
        starts[present_count] = size
        wins, min_margins = np.zeros(present_count), np.full(present_count, np.inf)
        for a in range(present_count):
            for b in range(a + 1, present_count):
                count_a, count_b = starts[a + 1] - starts[a], starts[b + 1] - starts[b]
                for index in range(count_a + count_b):
                    members[index] = starts[a] + index if index < count_a else starts[b] + index - count_a
                margin = _solve_binary_svm(
                    kernels[query], query_kernels[query], members[: count_a + count_b], count_a, C
                )
                wins[a if margin > 0 else b] += 1
                min_margins[a], min_margins[b] = min(min_margins[a], margin), min(min_margins[b], -margin)
        # Pairwise results can be cyclic. The class with the most wins ranks first, as in LIBSVM.
        winner, best_margin = 0, -np.inf
        for a in range(present_count):
            margins[query, codes[query, starts[a]]] = min_margins[a]
            winner, best_margin = a if wins[a] > wins[winner] else winner, max(best_margin, min_margins[a])
        margins[query, codes[query, starts[winner]]] = best_margin + 1e-6


@compile_kernel()
def _solve_binary_svm(
    kernel: np.ndarray, query_kernel: np.ndarray, members: np.ndarray, positive_count: int, C: float
) -> float:
    """Solve one two-class SVM by sequential minimal optimisation, and return its decision value at the query.

    The first `positive_count` rows of `members` have the label +1, and the rest -1.
    Pairs are chosen by second-order gain (Fan, Chen and Lin, 2005). `weights` are the signed dual variables,
    and `errors` each label minus the SVM's output without its bias.
    """
    count = len(members)
    lower_bounds, upper_bounds, weights, errors = np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count)
    for t in range(count):
        lower_bounds[t], upper_bounds[t], errors[t] = (0.0, C, 1.0) if t < positive_count else (-C, 0.0, -1.0)
    max_error = min_error = 0.0
    for _ in range(_MAX_ITERATIONS):
        i, max_error = 0, -np.inf
        for t in range(count):
            if weights[t] < upper_bounds[t] and errors[t] > max_error:
                i, max_error = t, errors[t]
        j, min_error, best_gain, step = 0, np.inf, 0.0, 0.0
        for t in range(count):
            if weights[t] > lower_bounds[t]:
                min_error = min(min_error, errors[t])
                violation = max_error - errors[t]
                curvature = max(2 - 2 * kernel[members[i], members[t]], _MIN_CURVATURE)
                if violation > 0 and violation * violation > best_gain * curvature:
                    j, best_gain, step = t, violation * violation / curvature, violation / curvature
        if max_error - min_error < _TOLERANCE:
            break
        max_step_i, max_step_j = upper_bounds[i] - weights[i], weights[j] - lower_bounds[j]
        step = min(step, max_step_i, max_step_j)
        weights[i] = upper_bounds[i] if step == max_step_i else weights[i] + step
        weights[j] = lower_bounds[j] if step == max_step_j else weights[j] - step
        for t in range(count):
            errors[t] -= step * (kernel[members[i], members[t]] - kernel[members[j], members[t]])
    output = (max_error + min_error) / 2
    for t in range(count):
        output += weights[t] * query_kernel[members[t]]
    return output
