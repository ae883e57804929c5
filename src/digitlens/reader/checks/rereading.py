"""Chooses again among a cell's readings, under its column's prior and the handwriting of its page.

No check of the cell takes part in the choice, so this is recognition, not repair.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from digitlens.constraints import Check, Posterior, Variable, compute_posteriors
from digitlens.document.flags import Flag
from digitlens.reader.checks.entries import Entry, parse_amount, weigh_lengths
from digitlens.reader.checks.variables import build_variables, renumber_members
from digitlens.reader.checks.writer_adaptation import MIN_GLYPH_COUNT, WriterModel

_MIN_DOUBTFUL_FRACTION = 0.1  # With fewer doubtful cells, the recogniser needs no adaptation.
_ROUND_COUNT = 2
_MIN_CHANGE_COUNT = 3  # A round that changes fewer texts is the last.
_MAX_ADAPTED_LENGTH = 12
_MIN_LABEL_PROBABILITY = 0.02
_MIN_LIKELIHOOD, _MIN_ODDS = 0.01, 2  # of a reading that replaces the first, and its odds against that one


class Rereader:
    """Rereads `entries`, which must have their scales and groups."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries, self._lengths, self._writer = entries, dict[int, int](), None
        candidates = {
            index: entry
            for index, entry in enumerate(entries)
            if entry.group is not None and entry.record.evidence and 0 < len(entry.amount.digits) <= _MAX_ADAPTED_LENGTH
        }
        if sum(entry.record.doubtful for entry in candidates.values()) <= _MIN_DOUBTFUL_FRACTION * len(candidates):
            return
        # A confident cell has only the first recogniser's pass.
        classes = max(candidates.values(), key=lambda entry: entry.record.confidence).record.evidence.passes[0].classes
        self._lengths = {i: length for i, entry in candidates.items() if (length := _choose_length(entry, classes))}
        if sum(self._lengths.values()) >= MIN_GLYPH_COUNT:
            cells = [(entries[index].get_strings(), length) for index, length in self._lengths.items()]
            self._writer = WriterModel(cells, classes)
            for index in self._lengths:
                entries[index].is_adapted = True

    def reread_entries(self, checks: Sequence[Check] = (), round_count: int = _ROUND_COUNT) -> dict[int, Variable]:
        """Give each entry its most probable reading, and return the variables of the entries under `checks`.

        If the page needs it, first adapt to the handwriting, in up to `round_count` rounds of expectation-maximisation.
        """
        entries, variables = self._entries, build_variables(self._entries, checks)
        for _ in range(round_count):
            if self._writer:
                self._adapt_strings(self._writer, variables, checks)
                variables = build_variables(entries, checks)
            change_count = sum(_reread_entry(entries[index], variables, index) for index in variables)
            if not self._writer or change_count < _MIN_CHANGE_COUNT:
                break
        return variables

    def _adapt_strings(self, writer: WriterModel, variables: dict[int, Variable], checks: Sequence[Check]) -> None:
        posteriors = compute_posteriors(list(variables.values()), renumber_members(checks, variables), max_sweeps=1)
        by_index = dict(zip(variables, posteriors, strict=True))
        labels = [_list_labels(self._entries[i], by_index[i], length) for i, length in self._lengths.items()]
        for index, strings in zip(self._lengths, writer.adapt_strings(labels), strict=True):
            self._entries[index].strings = strings


def _choose_length(entry: Entry, classes: Mapping[str, int]) -> int:
    """Return the most probable number of glyphs in `entry`, or 0 if the recogniser with `classes` found none."""
    strings, totals = entry.get_strings(), defaultdict[int, float](float)
    lengths = {n for n, each in strings.alignments.items() if any(source.classes is classes for source, _ in each)}
    for text, probability in weigh_lengths(strings.probabilities, entry.scale, has_prior=True).items():
        if len(text) in lengths:
            totals[len(text)] += probability
    return max(totals, key=totals.__getitem__, default=0)


def _list_labels(entry: Entry, posterior: Posterior, length: int) -> dict[str, float]:
    """Return the posterior probabilities of the digit strings with `length` digits."""
    reading = entry.scale.compute_reading(entry.amount)
    digits = int(entry.amount.digits or 0)
    factor = max(abs(reading) // digits, 1) if reading and digits else 1
    is_probable = posterior.probabilities > _MIN_LABEL_PROBABILITY
    return {
        str(abs(value) // factor).zfill(length): probability
        for value, probability in zip(
            posterior.values[is_probable].tolist(), posterior.probabilities[is_probable].tolist(), strict=True
        )
        if value % factor == 0 and abs(value) < factor * 10**length
    }


def _reread_entry(entry: Entry, variables: dict[int, Variable], index: int) -> bool:
    """Give `entry`, and its variable at `index`, the reading that its prior favours. Return whether that changed it."""
    variable, entry.estimate = variables[index], None
    is_open = entry.is_adapted or (variable.prior and entry.record.doubtful and entry.record.evidence)
    if not is_open or variable.reading is None or not len(variable.values):
        return False
    weights = variable.probabilities * variable.densities
    best = int(weights.argmax())
    value = int(variable.values[best])
    if value == variable.reading or weights[best] <= _MIN_ODDS * weights[variable.values == variable.reading].sum():
        return False
    if value * variable.reading <= 0 or variable.probabilities[best] < _MIN_LIKELIHOOD:
        entry.estimate = parse_amount(entry.format_value(variable, value), entry.separator, "negative")
        return False
    entry.needs_confirmation |= not entry.record.doubtful
    entry.replace_value(variable, value)
    entry.record.add_flag(Flag.LOW_CONFIDENCE)
    entry.record.remove_flags(Flag.FORMAT_OUTLIER)
    variables[index] = replace(variable, reading=value)
    return True
