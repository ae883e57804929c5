"""Unsupervised adaptation to one page's handwriting.

A writer forms each digit the same way throughout a page, so a recogniser's errors repeat: if it takes one 2 for a 4, it
takes many. The log probabilities of all classes at a glyph's time step are a linear projection of the network's hidden
state, and serve as the glyph's embedding. Kernel ridge regression from embeddings to the digits that the page's priors
and checks imply gives a second classifier. Each glyph takes its leave-one-out prediction, so its own label never
counts as evidence for it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from digitlens.reader.checks.digit_strings import DIGITS, Alignment, DigitStrings, select_digit_columns

MIN_GLYPH_COUNT = 60
_MAX_LANDMARK_COUNT = 160  # of the Nyström approximation, which keeps the time linear in the number of glyphs
_KERNEL_SHARPNESS, _RIDGE_PENALTY = 2.0, 0.2
_RECOGNISER_WEIGHT, _REGRESSION_WEIGHT = 0.35, 7.0  # of the log probability, and of the predicted one-hot label
_UNADAPTED_FRACTION = 0.05  # of a cell's probability stays with the recogniser's own readings
_MAX_STRING_COUNT, _MIN_STRING_PROBABILITY = 24, 3e-4


class WriterModel:
    """The glyphs of some cells. `cells` has the digit strings of each, and the length at which it is segmented.

    Only one recogniser's outputs are comparable as embeddings: the one with `classes`, which must align each cell.
    """

    def __init__(self, cells: Sequence[tuple[DigitStrings, int]], classes: Mapping[str, int]) -> None:
        self._cells = cells
        alignments = [strings.alignments[length] for strings, length in cells]
        embeddings = np.vstack([_compute_embeddings(each, classes) for each in alignments])
        self._probabilities = np.vstack([_compute_digit_probabilities(each) for each in alignments])
        self._starts = np.cumsum([0, *(length for _, length in cells)]).tolist()
        self._landmarks = np.linspace(0, len(embeddings) - 1, min(len(embeddings), _MAX_LANDMARK_COUNT)).astype(int)
        embeddings -= embeddings.mean(0)
        norms = np.square(embeddings).sum(1)
        distances = norms[:, None] + norms[self._landmarks] - 2 * embeddings @ embeddings[self._landmarks].T
        self._kernel = np.exp(-_KERNEL_SHARPNESS * distances / (distances.mean() + 1e-9))

    def adapt_strings(self, labels: Sequence[Mapping[str, float]]) -> list[DigitStrings]:
        """Return each cell's digit strings, given `labels`: for each cell, the posteriors of strings of its length."""
        targets = np.zeros_like(self._probabilities)
        for start, posteriors in zip(self._starts, labels, strict=False):
            for text, probability in posteriors.items():
                for index, digit in enumerate(text, start):
                    targets[index, int(digit)] += probability
        weights = np.square(targets.max(1))  # Uncertain labels count less.
        targets /= targets.sum(1, keepdims=True) + 1e-9
        predictions = self._predict_leave_one_out(targets, weights)
        logits = _RECOGNISER_WEIGHT * np.log(self._probabilities + 1e-9) + _REGRESSION_WEIGHT * predictions
        probabilities = np.exp(logits - logits.max(1, keepdims=True))
        probabilities /= probabilities.sum(1, keepdims=True)
        return [
            _replace_strings(strings, probabilities[start : start + length])
            for start, (strings, length) in zip(self._starts, self._cells, strict=False)
        ]

    def _predict_leave_one_out(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        kernel, weighted = self._kernel, self._kernel * weights[:, None]
        penalty = _RIDGE_PENALTY * kernel[self._landmarks] + 1e-4 * np.eye(len(self._landmarks))
        projection = kernel @ np.linalg.inv(weighted.T @ kernel + penalty)
        leverages = (projection * weighted).sum(1, keepdims=True)
        return (projection @ (weighted.T @ targets) - leverages * targets) / (1 - leverages)


def _compute_embeddings(alignments: Sequence[Alignment], classes: Mapping[str, int]) -> np.ndarray:
    """Return the glyphs' centred log probabilities, averaged over the passes of the recogniser with `classes`."""
    rows = [source.probabilities[steps, 1:] for source, steps in alignments if source.classes is classes]
    logs = np.log(np.array(rows, float) + 1e-20).mean(0)
    return logs - logs.mean(1, keepdims=True)


def _compute_digit_probabilities(alignments: Sequence[Alignment]) -> np.ndarray:
    rows = [each.source.weight * select_digit_columns(each.source, each.steps) for each in alignments]
    totals = np.sum(rows, 0)
    return totals / totals.sum(1, keepdims=True)


def _replace_strings(strings: DigitStrings, glyph_probabilities: np.ndarray) -> DigitStrings:
    """Return `strings` with the probability of those as long as `glyph_probabilities` redistributed by the glyphs."""
    length = len(glyph_probabilities)
    beam = [(1.0, "")]
    for row in glyph_probabilities.tolist():
        extensions = [
            (p * q, text + digit)
            for p, text in beam
            for digit, q in zip(DIGITS, row, strict=True)
            if p * q > _MIN_STRING_PROBABILITY
        ]
        beam = sorted(extensions, reverse=True)[:_MAX_STRING_COUNT]
    mass = (1 - _UNADAPTED_FRACTION) * sum(p for text, p in strings.probabilities.items() if len(text) == length)
    probabilities = {
        text: probability * (_UNADAPTED_FRACTION if len(text) == length else 1)
        for text, probability in strings.probabilities.items()
    }
    for probability, text in beam:
        probabilities[text] = probabilities.get(text, 0) + mass * probability
    return strings._replace(probabilities=probabilities)
