"""Finds the rows and columns of a grid that are sums or means of their neighbours.

A hypothesis says that one row is the sum or mean of an adjacent run of rows, in every column. Its evidence is the log
likelihood ratio of the residuals against chance. It is accepted if that exceeds a cost, which grows with the number
of hypotheses like it, so that trying many of them does not produce coincidences. Columns are searched in the transpose.
"""

import math
from collections import defaultdict
from typing import Literal, NamedTuple

import numpy as np

type Kind = Literal["sum", "mean"]
type Position = tuple[int, int]

_MAX_RUN_LENGTH = 64  # A longer run must reach to within `_MAX_MARGIN` rows of the top or bottom.
_MAX_MARGIN = 3
_MAX_BLOCK_SIZE = 1 << 19  # hypotheses times columns that are scored at once
_BASE_COST = 6.0  # in nats, as are the next two
_CONTINUATION_COST = 2.5  # of a total that repeats the layout of an accepted one
_ROUNDING_COST = 2.0
_MIN_MATCH_FRACTION = {"sum": 0.15, "mean": 0.4}
_MIN_LIKELIHOOD_RATIO = 0.2  # A column that does not add up, such as one of percentages, counts only this much.
_NEAR_FRACTION = 0.02  # A sum is scored if one column is at least this near.
_MIN_GENERAL_FRACTION = 0.6
_LARGE_TOTAL_RATIO, _LARGE_TOTAL_ODDS = 1.9, 5  # The ratio is that of a sum to the norm of its operands.
_MAX_LAYOUT_DIFFERENCE = 2  # in rows
_REPEATED_MEAN_TOLERANCE = 0.1  # relative, for a mean row where another sum of the grid has one
_MAX_LEVELS = 3  # of totals of totals


class FoundTotal(NamedTuple):
    """The cell at `total` is the sum or mean of those at `operands`, which include blanks, within `tolerance`."""

    kind: Kind
    operands: list[Position]
    total: Position
    tolerance: float
    evidence: float  # its share of the log likelihood ratio


class _Hypothesis(NamedTuple):
    kind: Kind
    total: int
    start: int
    stop: int
    evidence: float
    has_enough_matches: bool
    tolerances: np.ndarray  # of each column; NaN where it does not apply

    @property
    def extent(self) -> tuple[int, int]:
        return min(self.start, self.total), max(self.stop, self.total + 1)

    def repeats_layout(self, other: _Hypothesis) -> bool:
        """Return whether it is next to `other`, with the same kind of total on the same side of a similar run."""
        return (
            (other.kind, other.total < other.start) == (self.kind, self.total < self.start)
            and abs((other.stop - other.start) - (self.stop - self.start)) <= _MAX_LAYOUT_DIFFERENCE
            and 0 <= max(self.extent[0] - other.extent[1], other.extent[0] - self.extent[1]) <= _MAX_LAYOUT_DIFFERENCE
        )


def _compute_continuation_gains(candidates: list[_Hypothesis]) -> list[float]:
    """Return, for each of `candidates`, the net evidence of the best chain of others that repeats its layout below."""
    gains, by_first_row = [0.0] * len(candidates), defaultdict[int, list[int]](list)
    for index in sorted(range(len(candidates)), key=lambda each: -candidates[each].extent[0]):
        first, last = candidates[index].extent
        for row in range(last, last + _MAX_LAYOUT_DIFFERENCE + 1):
            for other in by_first_row[row]:
                if candidates[index].repeats_layout(candidates[other]):
                    gains[index] = max(gains[index], candidates[other].evidence - _CONTINUATION_COST + gains[other])
        if candidates[index].has_enough_matches:
            by_first_row[first].append(index)
    return gains


class _Grid:
    """Prefix sums over the rows of `values`, which give the statistics of any run of rows in constant time."""

    def __init__(self, values: np.ndarray, units: np.ndarray, confidences: np.ndarray) -> None:
        self.values, self.units, self.confidences = values, units, confidences
        is_number, filled = ~np.isnan(values), np.nan_to_num(values)
        self._log_confidences = np.log(confidences.clip(1e-3, 1))
        terms = np.stack([filled, is_number, np.abs(filled), np.square(filled), self._log_confidences])
        self._prefixes = np.pad(terms.cumsum(1), ((0, 0), (1, 0), (0, 0)))
        self._usual_units = np.sort(np.where(is_number, units, np.inf), 0)[
            is_number.sum(0) // 2, range(values.shape[1])
        ]
        # Round numbers coincide more often, so chance is measured in each column's greatest common divisor.
        finest = np.where(is_number, units, 1).min(0)
        self._steps = np.gcd.reduce(np.rint(filled / finest).clip(-1e18, 1e18).astype(np.int64)) * finest

    def list_hypotheses(self, kind: Kind) -> list[_Hypothesis]:
        """Score every total that is directly below or above a run of rows, and roughly agrees with it."""
        row_count, column_count = self.values.shape
        rows, lengths = np.mgrid[:row_count, 2 : min(row_count, _MAX_RUN_LENGTH + 1)].reshape(2, -1)
        runs = np.hstack([[rows, rows - lengths, rows], [rows, rows + 1, rows + 1 + lengths]])
        rows, margins = np.mgrid[:row_count, : _MAX_MARGIN + 1].reshape(2, -1)
        long_runs = np.hstack([[rows, margins, rows], [rows, rows + 1, row_count - margins]])
        runs = np.hstack([runs, long_runs[:, long_runs[2] - long_runs[1] > _MAX_RUN_LENGTH]])
        runs = runs[:, (runs[1] >= 0) & (runs[2] <= row_count)]
        hypotheses, block_size = [], max(_MAX_BLOCK_SIZE // column_count, 1)
        for offset in range(0, runs.shape[1], block_size):
            totals, starts, stops = block = runs[:, offset : offset + block_size]
            sums, written = self._prefixes[0, stops] - self._prefixes[0, starts], self.values[totals]
            if kind == "sum":
                is_promising = (np.abs(sums - written) < _NEAR_FRACTION * np.abs(written)).any(1)
            else:
                counts = self._prefixes[1, stops] - self._prefixes[1, starts]
                matches = np.abs(sums - counts * written) < 0.501 * counts * self.units[totals]
                is_promising = matches.sum(1) >= _MIN_MATCH_FRACTION[kind] / 2 * (~np.isnan(written)).sum(1)
            hypotheses += self.score_runs(kind, *block[:, is_promising])
        return hypotheses

    def score_runs(self, kind: Kind, totals: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> list[_Hypothesis]:
        """Return those of the hypotheses that have any useful evidence."""
        sums, counts, magnitudes, squares, log_confidence = self._prefixes[:, stops] - self._prefixes[:, starts]
        written, units = self.values[totals], self.units[totals]
        is_tested = ~np.isnan(written) & (counts >= 2)
        reliability = np.exp(log_confidence + self._log_confidences[totals])  # that no cell is misread
        match_probability, steps = (0.9 * reliability).clip(0.15), np.maximum(units, self._steps)
        if kind == "sum":
            # The spread of a chance residual. It is 0 if only one operand is not zero, since that is a mere copy.
            spreads, residuals = magnitudes - np.sqrt(squares.clip(0)), np.abs(sums - written)
            tolerance_options = [0 * units, np.ceil(0.6 * np.sqrt(counts)) * np.minimum(units, self._usual_units)]
        else:
            means = sums / counts.clip(1)
            spreads = 2 * np.sqrt((squares / counts.clip(1) - np.square(means)).clip(0))
            residuals, tolerance_options = np.abs(means - written), [units / 2]
        spreads = np.maximum(spreads, steps)
        # The residual of a misread sum has any order of magnitude. A mean near its operands proves nothing.
        near_ratios = (kind == "sum") * (residuals < spreads) * spreads / np.maximum(residuals, steps)
        near_ratios *= 0.4 * (1 - match_probability) / np.log(math.e * spreads / steps)
        # A chance value is rarely many times as large as each operand, so there a near miss is evidence too.
        is_large = (
            (kind == "sum") & (np.abs(sums) > _LARGE_TOTAL_RATIO * np.sqrt(squares.clip(0))) & (reliability < 0.5)
        )
        near_ratios *= (odds := np.where(is_large, _LARGE_TOTAL_ODDS, 1))
        near_ratios = np.maximum(near_ratios, (1 - match_probability) * (0.5 if kind == "sum" else 1))
        evidences, match_counts = [], []
        for tolerances in tolerance_options:
            matches = is_tested & (residuals <= tolerances + units / 1000)
            widths = steps + 2 * tolerances * (kind == "sum")
            ratios = np.where(matches, (match_probability * spreads / widths).clip(1) * odds, near_ratios)
            evidences.append(np.log(np.where(is_tested, ratios, 1).clip(_MIN_LIKELIHOOD_RATIO)).sum(1))
            match_counts.append(matches.sum(1))
        # Several reliable sums that are off by a unit or two show rounding, even if most others are exact.
        is_slightly_off = is_tested & (residuals > units / 2) & (residuals <= tolerance_options[-1] + units / 1000)
        is_rounded = (evidences[-1] - _ROUNDING_COST > evidences[0]) | (
            (is_slightly_off & (reliability > 0.8)).sum(1) > 1
        )
        evidence = np.maximum(evidences[-1] - _ROUNDING_COST, evidences[0])
        # Totals that are always near but never equal omit an operand, unless misreadings explain that.
        required_matches = _MIN_MATCH_FRACTION[kind] * is_tested.sum(1)
        required_matches = np.minimum(required_matches, (reliability * is_tested).sum(1) / 2 - 0.25)
        has_enough_matches = np.where(is_rounded, match_counts[-1], match_counts[0]) >= required_matches
        tolerances = np.where(is_rounded[:, None], tolerance_options[-1], tolerance_options[0])
        if kind == "mean":  # A wide spread does not make a mean near.
            spreads = np.minimum(spreads, 3 * np.median(spreads, 1, keepdims=True))
        is_near = residuals <= tolerances + spreads / 2
        # Where nearly all other columns add up, one that does not may have a gross misreading.
        is_general = (is_near & is_tested).sum(1, keepdims=True) >= _MIN_GENERAL_FRACTION * is_tested.sum(
            1, keepdims=True
        )
        applies = ~np.isnan(written) & (counts > 0) & (is_near | (is_general & (reliability < 0.5)))
        tolerances = np.where(applies, tolerances, np.nan)
        return [
            _Hypothesis(
                kind, totals.item(i), starts.item(i), stops.item(i), evidence[i], has_enough_matches[i], tolerances[i]
            )
            for i in np.flatnonzero(evidence > 0)
        ]

    def select_hypotheses(self) -> list[_Hypothesis]:
        """Accept the best hypotheses that share no row, each with the mean row that may follow its sum."""
        candidates = self.list_hypotheses("sum") + self.list_hypotheses("mean")
        accepted: list[_Hypothesis] = []
        while candidates:
            gains = _compute_continuation_gains(candidates)
            margins = [
                each.evidence + gain - self._compute_cost(each, accepted)
                for each, gain in zip(candidates, gains, strict=True)
            ]
            if max(margins) <= 0:
                break
            chosen = candidates[int(np.argmax(margins))]
            accepted.append(chosen)
            first, last = chosen.extent
            candidates = [each for each in candidates if each.extent[1] <= first or each.extent[0] >= last]
        for relative_tolerance in (0, _REPEATED_MEAN_TOLERANCE):
            means = [
                mean for each in accepted for mean in self._find_following_mean(each, accepted, relative_tolerance)
            ]
            if not means:
                break
            accepted += means
        return accepted

    def _compute_cost(self, hypothesis: _Hypothesis, accepted: list[_Hypothesis]) -> float:
        (first, last), row_count = hypothesis.extent, len(self.values)
        if any(hypothesis.repeats_layout(other) for other in accepted):
            return _CONTINUATION_COST
        if not hypothesis.has_enough_matches:
            return math.inf
        # A run and its total usually reach the ends of the grid, apart from a few rows.
        return _BASE_COST + sum(math.log(min((1 + margin) ** 2, row_count)) for margin in (first, row_count - last))

    def _find_following_mean(
        self, chosen: _Hypothesis, accepted: list[_Hypothesis], relative_tolerance: float
    ) -> list[_Hypothesis]:
        row = chosen.total + 1
        is_free = chosen.stop < row < len(self.values) and not any(h.extent[0] <= row < h.extent[1] for h in accepted)
        if chosen.kind != "sum" or not is_free:
            return []
        # Comparing with the written sum, as the writer did, does not depend on every operand being read correctly.
        counts = (self._prefixes[1, chosen.stop] - self._prefixes[1, chosen.start]).clip(1)
        written, units = self.values[row], self.units[row]
        residuals = np.abs(self.values[chosen.total] / counts - written)
        is_tested = ~np.isnan(residuals + chosen.tolerances) & (np.abs(written) > 10 * units)
        is_match = is_tested & (residuals < units + relative_tolerance * np.abs(written))
        if 2 * is_match.sum() <= is_tested.sum():
            return []
        tolerances = np.where(is_tested, units / 2, np.nan)
        return [_Hypothesis("mean", row, chosen.start, chosen.stop, 0.0, True, tolerances)]


def find_totals(values: np.ndarray, units: np.ndarray, confidences: np.ndarray) -> list[FoundTotal]:
    """Return the totals in the grid of `values`, which is NaN where a cell has no number.

    `units` is the place value of each number's last digit, and `confidences` the probability that it was read right.
    """
    vertical = _find_total_rows(values, units, confidences)
    horizontal = [
        found._replace(operands=[position[::-1] for position in found.operands], total=found.total[::-1])
        for found in _find_total_rows(values.T, units.T, confidences.T)
    ]
    # Rounding errors accumulate where a mean crosses another total, so such a cell keeps only the sum or vertical mean.
    totals = {found.total: found for found in vertical}
    horizontal = [
        found
        for found in horizontal
        if found.total not in totals or (found.kind == "sum" and totals[found.total].kind == "sum")
    ]
    return vertical + horizontal


def _find_total_rows(values: np.ndarray, units: np.ndarray, confidences: np.ndarray) -> list[FoundTotal]:
    found_totals = []
    is_number = ~np.isnan(values)
    rows = np.flatnonzero((is_number | (confidences < 1)).any(1))
    for _ in range(_MAX_LEVELS):
        if len(rows) < 3 or not (accepted := _Grid(values[rows], units[rows], confidences[rows]).select_hypotheses()):
            break
        is_remaining = np.ones(len(rows), bool)
        for kind, total, start, stop, evidence, _, tolerances in accepted:
            columns = np.flatnonzero(~np.isnan(tolerances)).tolist()
            found_totals += [
                FoundTotal(
                    kind,
                    [(row, column) for row in rows[start:stop].tolist()],
                    (int(rows[total]), column),
                    float(tolerances[column]),
                    evidence / len(columns),
                )
                for column in columns
            ]
            is_remaining[start:stop] = False
            is_remaining[total] = kind == "sum"
        rows = rows[is_remaining]
    return found_totals
