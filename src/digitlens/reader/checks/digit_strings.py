"""The digit strings that a cell or field may show, with the recogniser's probability of each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from digitlens.document.records import Cell, Value
from digitlens.reader.recognition.ctc import beam_search, prune_emissions
from digitlens.reader.recognition.evidence import Evidence, PassEvidence

DIGITS = "0123456789"
_TEMPERATURE = 1.3  # Networks underestimate their unlikely readings.
_MIN_SYMBOL_PROBABILITY = 4e-3
_BEAM_WIDTH = 12
_MIN_READING_PROBABILITY = 0.005
_MAX_EXTRA_ZEROS = 2
_PART_PROBABILITY = 0.05
_SUGGESTION_FRACTION = 0.5  # of a stored value's doubt


class Alignment(NamedTuple):
    """The time `steps` at which the digits of a string peak in one recognition pass."""

    source: PassEvidence
    steps: tuple[int, ...]


class DigitStrings(NamedTuple):
    """`probabilities` sum to at most 1. `alignments` holds, for each string length, each pass's best alignment.

    `mark_doubt` is the part of the record's doubt that is not about its digits, but about its point or sign.
    """

    probabilities: Mapping[str, float]
    mark_doubt: float
    alignments: Mapping[int, list[Alignment]]


def list_spellings(probabilities: Mapping[str, float], digits: str) -> list[str]:
    """Return the strings in `probabilities` that equal `digits` apart from leading zeros, the most probable first."""
    significant = digits.lstrip("0")
    padded = (
        significant.zfill(length) for length in range(max(len(significant), 1), len(digits) + _MAX_EXTRA_ZEROS + 1)
    )
    spellings = filter(probabilities.__contains__, padded)
    return sorted(spellings, key=probabilities.__getitem__, reverse=True)


def decode_digit_strings(record: Cell | Value, digits: str) -> DigitStrings:
    """Return the digit strings of `record`, whose text has `digits`."""
    probabilities, alignments = _decode_evidence(record.evidence) if record.evidence else ({}, {})
    probability = sum(probabilities[each] for each in list_spellings(probabilities, digits))
    if probability < _MIN_READING_PROBABILITY:  # The evidence is missing, or covers more than this number.
        probabilities, alignments = _list_stored_readings(record, digits), {}
        probability = probabilities[digits]
    return DigitStrings(dict(probabilities), probability - record.confidence, alignments)


def select_digit_columns(source: PassEvidence, steps: Sequence[int] | slice = slice(None)) -> np.ndarray:
    """Return the probabilities of the ten digits at the time `steps` of `source`."""
    return source.probabilities[steps, :][:, [source.classes[digit] for digit in DIGITS]]


def _decode_evidence(evidence: Evidence) -> tuple[dict[str, float], dict[int, list[Alignment]]]:
    """Return the CTC probabilities of digit strings, averaged over the passes. Other characters count as blanks."""
    probabilities: dict[str, float] = defaultdict(float)
    alignments: dict[int, list[Alignment]] = defaultdict(list)
    total_weight = sum(source.weight for source in evidence.passes)
    for source in evidence.passes:
        digits = select_digit_columns(source)
        emissions = np.column_stack([(1 - digits.sum(1)).clip(0), digits]) ** (1 / _TEMPERATURE)
        emissions[emissions < _MIN_SYMBOL_PROBABILITY] = 0
        emissions /= emissions.sum(1, keepdims=True)
        symbols = prune_emissions(emissions, DIGITS, _MIN_SYMBOL_PROBABILITY / 4)
        hypotheses = beam_search(symbols, 0, len(symbols), _BEAM_WIDTH)
        normaliser = max(sum(hypothesis.probability for hypothesis in hypotheses), 1) * total_weight
        for hypothesis in hypotheses:
            probabilities[hypothesis.text] += hypothesis.probability * source.weight / normaliser
        for length, steps in {len(each.text): each.peak_steps for each in reversed(hypotheses)}.items():
            alignments[length].append(Alignment(source, steps))
    return probabilities, dict(alignments)


def _list_stored_readings(record: Cell | Value, digits: str) -> dict[str, float]:
    probabilities: dict[str, float] = defaultdict(float, {digits: min(max(record.confidence, 0.01), 1)})
    readings = [(each.text, each.confidence) for each in getattr(record, "alternatives", ())]
    for text in filter(None, (record.suggestion, record.repaired_from)):
        readings.append((text, _SUGGESTION_FRACTION * (1 - record.confidence)))
    parts = [part for part in record.text.split() if extract_digits(part)]
    if len(parts) > 1:  # One may be a note, or belong to a neighbouring cell.
        readings += [(part, _PART_PROBABILITY) for part in parts]
    for text, probability in readings:
        probabilities[extract_digits(text)] += probability
    normaliser = max(sum(probabilities.values()), 1)
    return {each: probability / normaliser for each, probability in probabilities.items()}


def extract_digits(text: str) -> str:
    """Return the decimal digits of `text`, in any script, as ASCII."""
    return "".join(str(int(digit)) for digit in text if digit.isdecimal())[:1000]
