"""The distribution of a sum of sparse integer variables, by circular convolution."""

from collections.abc import Sequence

import numpy as np

# Sums that spread wider than the first period are computed modulo each period. Wrapping can only add weight, so the
# smaller result is the better one. The periods are coprime, and no digit error d * 10 ** k is a multiple of the second.
_PERIODS = (1024, 1215)
_NEGLIGIBLE_WEIGHT = 1e-7  # A value with less does not widen the spread.


def convolve_leave_one_out(
    terms: Sequence[np.ndarray], weights: Sequence[np.ndarray], kernel: Sequence[tuple[np.ndarray, float]]
) -> list[np.ndarray]:
    """Return, for each value of each term, the expectation of a kernel of the sum of that value and all other terms.

    Each of `terms` holds a variable's values, with their `weights`. `kernel` lists sums and the kernel's height at
    them; it is 0 elsewhere. Time and memory do not depend on the magnitude of the values.
    """
    counts = [len(term) for term in terms]
    if not all(counts):
        return [np.zeros(count) for count in counts]
    values, all_weights = np.concatenate(terms), np.concatenate(weights)
    rows, starts = np.repeat(np.arange(len(terms)), counts), np.cumsum([0, *counts[:-1]])
    sums = np.concatenate([positions for positions, _ in kernel])
    heights = np.repeat([height for _, height in kernel], [len(positions) for positions, _ in kernel])

    # The largest distance between a kernel position and a sum in which at most one value has negligible weight.
    modes = np.array([int(term[weight.argmax()]) for term, weight in zip(terms, weights, strict=True)], values.dtype)
    deviations = np.minimum(np.abs(values - modes[rows]), _PERIODS[0]).astype(np.intp)
    spreads = np.maximum.reduceat(deviations * (all_weights > _NEGLIGIBLE_WEIGHT), starts)
    distance = int(spreads.sum() + deviations.max() + np.abs(sums).max()) + abs(int(modes.sum()))
    periods = [1 << (distance + 1).bit_length()] if distance + 1 < _PERIODS[0] else _PERIODS

    expectations = np.full(len(values), np.inf)
    for period in periods:
        columns = (values % period).astype(np.intp)
        histograms = np.bincount(rows * period + columns, all_weights, len(terms) * period).reshape(-1, period)
        spectra = np.fft.rfft(histograms).conj()
        products = np.empty_like(spectra)
        products[0] = np.fft.rfft(np.bincount(sums % period, heights, period))
        for row in range(1, len(terms)):
            np.multiply(products[row - 1], spectra[row - 1], out=products[row])
        suffix = spectra[-1]
        for row in range(len(terms) - 2, -1, -1):
            products[row] *= suffix
            suffix *= spectra[row]
        np.minimum(expectations, np.fft.irfft(products, period)[rows, columns], out=expectations)
    expectations = expectations.clip(0)
    return [expectations[start : start + count] for start, count in zip(starts.tolist(), counts, strict=True)]
