"""The likelihood of each value that a cell or field may hold, and the text of each value."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np

from digitlens.constraints import ColumnPrior, Variable
from digitlens.constraints.variables import build_value_array
from digitlens.document.flags import Flag
from digitlens.document.records import Cell, Value
from digitlens.notation import DecimalSeparator, Parentheses, parse_number
from digitlens.reader.checks.digit_strings import (
    DIGITS,
    DigitStrings,
    decode_digit_strings,
    extract_digits,
    list_spellings,
)

_MAX_DIGIT_COUNT = 24  # A longer number has no candidates but its reading.
_SHORT_STRING_WEIGHT, _LENGTH_ODDS = 0.03, 5
# The probability that one digit is misread, and that the whole value is, in a way that the recogniser did not
# consider: a constant, plus a fraction of its doubt.
_SUBSTITUTION_PROBABILITY = 1e-3, 0.1
_OUTLIER_PROBABILITY = 5e-4, 0.1
_MIN_MARK_ERROR_PROBABILITY = 1e-3
_MIN_SUMMARY_CONFIDENCE = 0.97
_TRUNCATION_PROBABILITY = 0.5  # of a doubtful number with one decimal fewer than its column
_BLANK_PROBABILITY = 0.5  # of ink that could not be read


@dataclass(frozen=True)
class Amount:
    """The number in a text. `quantity` is None if the text is ambiguous or is no single quantity."""

    digits: str
    quantity: Decimal | None
    sign: int

    @cached_property
    def decimals(self) -> int:
        return 0 if self.quantity is None else max(-int(self.quantity.as_tuple().exponent), 0)

    @cached_property
    def is_positional(self) -> bool:
        """Whether `digits` are those of `quantity`, unlike in a fraction or with an exponent."""
        return self.quantity is None or _scale_quantity(self.quantity, self.decimals) == self.sign * int(self.digits)


class Scale(NamedTuple):
    """A column's usual number of `decimals`. If `is_implied`, they hold wherever the point is written, or is not."""

    decimals: int = 0
    is_implied: bool = False
    min_digit_count: int = 0  # that nearly all its numbers are written with

    def count_decimals(self, amount: Amount) -> int:
        """Return the decimals of the variable for `amount`."""
        return self.decimals if self.is_implied else max(self.decimals, amount.decimals)

    def compute_reading(self, amount: Amount) -> int | None:
        """Return `amount` in units of its variable's last digit."""
        if self.is_implied and amount.digits and amount.is_positional and not 0 < amount.decimals < self.decimals:
            return amount.sign * int(amount.digits)
        return None if amount.quantity is None else _scale_quantity(amount.quantity, self.count_decimals(amount))


def _scale_quantity(quantity: Decimal, decimals: int) -> int:
    numerator, denominator = quantity.as_integer_ratio()
    return numerator * 10**decimals // denominator


def parse_amount(
    text: str, separator: DecimalSeparator | None = None, parentheses: Parentheses | None = None
) -> Amount:
    """Return the amount in `text`. Its `digits` are empty if it has none."""
    number = parse_number(text, separator, parentheses) if any(map(str.isdecimal, text)) else None
    digits = extract_digits(number.text if number else text)
    if number is None or number.value is None or number.qualifier or not digits:
        return Amount(digits, None, 1)
    return Amount(digits, Decimal(number.value), -1 if number.value.startswith("-") else 1)


def find_usual_decimals(amounts: Iterable[Amount]) -> int:
    """Return the most common number of decimals among `amounts`, the larger of equals, or 0 if there are none."""
    counts = Counter(amount.decimals for amount in amounts if amount.quantity is not None)
    return max(counts, key=lambda decimals: (counts[decimals], decimals), default=0)


def format_value(value: int, decimals: int, template: str, separator: str = ".") -> str:
    """Return `value` times 10 ** -`decimals` in the style of the text `template`, which has that many decimals."""
    digits = str(abs(value)).zfill(decimals)
    template_digits = re.findall(r"\d", template)
    if template.lstrip("(+-").startswith("0"):
        digits = digits.zfill(len(template_digits))
    fraction = rf"[.,]\d{{{decimals}}}" if decimals else ""
    if (
        len(digits) == len(template_digits)
        and (value < 0) == template.startswith(("-", "("))
        and re.fullmatch(rf"[-+(]?(\d*|\d{{1,3}}([., ]\d{{3}})+|\d[\d -]*\d){fraction}%?\)?", template)
        and (decimals or not re.fullmatch(r"\D*\d*\.\d+\D*", template))
    ):
        replacements = iter(digits)
        return re.sub(r"\d", lambda _: next(replacements), template)
    if not template.lstrip("(+-").startswith((".", ",")):
        digits = digits.zfill(decimals + 1)
    text = f"{digits[:-decimals]}{separator}{digits[-decimals:]}" if decimals else digits
    text += "%" * template.rstrip(")").endswith("%")
    return text if value >= 0 else f"({text})" if template.startswith("(") else f"-{text}"


@dataclass(slots=True)
class Entry:
    """A `record` that checks may refer to. Entries with the same `group`, unless it is None, share a prior."""

    record: Cell | Value
    amount: Amount
    scale: Scale = field(default_factory=Scale)
    group: Hashable = None
    separator: DecimalSeparator = "."
    strings: DigitStrings | None = None  # decoded on first use; writer adaptation replaces them
    is_index: bool = False  # It numbers its row, so it is no operand.
    is_adapted: bool = False
    needs_confirmation: bool = False  # Rereading replaced a confident text, so only a check can clear its flag.
    estimate: Amount | None = None  # the most probable amount under its prior, if that is not `amount`

    @property
    def has_content(self) -> bool:
        """Whether it has digits, or ink that may be a number."""
        may_be_number = self.record.doubtful and self.record.flags != (Flag.CROSSED_OUT,) and not self.is_index
        return bool(self.amount.digits) or may_be_number

    def get_strings(self) -> DigitStrings:
        if self.strings is None:
            self.strings = decode_digit_strings(self.record, self.amount.digits)
        return self.strings

    def format_value(self, variable: Variable, value: int) -> str:
        """Return the text that the record would have with `value`. A point that is implied stays unwritten."""
        if value == 0 and "0" not in self.amount.digits:  # A mark that is no number was read as one.
            return ""
        is_point_omitted = self.scale.is_implied and self.record.text.lstrip("-").isdecimal()
        return format_value(value, 0 if is_point_omitted else variable.decimals, self.record.text, self.separator)

    def replace_value(self, variable: Variable, value: int) -> None:
        """Set the text and value of the record to `value`."""
        record = self.record
        record.text = self.format_value(variable, value)
        self.amount = parse_amount(record.text, self.separator, "negative")
        if not record.text:
            record.value = None
        elif record.value is not None or not record.text.startswith("("):  # Brackets need not mean a negative value.
            record.value = f"{variable.to_decimal(value):f}"


def build_variable(
    entry: Entry, prior: ColumnPrior | None = None, *, may_be_blank: bool = False, is_exact: bool = False
) -> Variable:
    """Return the variable for `entry`. If it has no digits and `may_be_blank`, as a sum's operand may, it reads 0."""
    record, amount, scale = entry.record, entry.amount, entry.scale
    decimals, reading = scale.count_decimals(amount), scale.compute_reading(amount)
    prior = prior if decimals == scale.decimals else None
    outlier_count = _count_outliers(amount, decimals)
    if not amount.digits:
        values = [0] * may_be_blank
        probabilities = np.full(len(values), _BLANK_PROBABILITY)
        return Variable(0 if values else None, build_value_array(values), probabilities, decimals, outlier_count, prior)
    if reading is not None and (is_exact or _is_certain(record)):
        return Variable.from_exact_value(reading, decimals)

    strings, mark_doubt, alignments = entry.get_strings()
    if alignments:
        strings = weigh_lengths(strings, scale, prior is not None)
    best = max(filter(None, strings), key=strings.__getitem__)
    doubt = 1 - sum(strings[each] for each in list_spellings(strings, best))
    strings = (
        _add_misreadings(strings, best, doubt)
        if len(best) <= _MAX_DIGIT_COUNT
        else {amount.digits: strings.get(amount.digits, 0)}
    )
    listed = 1 - _OUTLIER_PROBABILITY[0] - _OUTLIER_PROBABILITY[1] * doubt
    likelihoods: dict[int, float] = defaultdict(float)
    if amount.is_positional:
        for factor, weight in _weigh_factors(amount, scale, mark_doubt).items():
            for digits, probability in strings.items():
                likelihoods[factor * int(digits or 0)] += listed * weight * probability
        if reading and record.doubtful and 0 < amount.decimals == scale.decimals - 1:  # Its last digit may be lost.
            truncated = _TRUNCATION_PROBABILITY * likelihoods[reading]
            likelihoods[reading] -= truncated
            for digit in range(1, 10):
                likelihoods[reading + amount.sign * digit] += truncated / 9
    elif reading is not None:
        likelihoods[reading] = listed * record.confidence
        for digits, probability in strings.items() if record.doubtful else ():  # The exponent or bar may be a digit.
            likelihoods[10 ** (decimals - scale.decimals) * int(digits or 0)] += (
                listed * (1 - record.confidence) * probability
            )
    values_array, probabilities = build_value_array(likelihoods), np.array(list(likelihoods.values()))
    return Variable(reading, values_array, probabilities, decimals, outlier_count, prior, reading)


def build_summary_variable(entry: Entry) -> Variable | None:
    """Return a variable whose only candidate is the reading of `entry`, or None unless that is confident."""
    record, reading = entry.record, entry.scale.compute_reading(entry.amount)
    if (
        reading is None
        or entry.is_adapted
        or record.doubtful
        or record.confidence < _MIN_SUMMARY_CONFIDENCE
        or _is_certain(record)
    ):
        return None
    decimals, probability = (
        entry.scale.count_decimals(entry.amount),
        min(record.confidence, 1 - _OUTLIER_PROBABILITY[0]),
    )
    return Variable(
        reading,
        build_value_array([reading]),
        np.array([probability]),
        decimals,
        _count_outliers(entry.amount, decimals),
    )


def _count_outliers(amount: Amount, decimals: int) -> float:
    return 10.0 ** min(max(len(amount.digits), decimals, 2), _MAX_DIGIT_COUNT)


def _is_certain(record: Cell | Value) -> bool:
    """Whether a person or a PDF's text layer gave the text."""
    has_no_doubt = record.confidence >= 1 and record.evidence is None and not getattr(record, "alternatives", None)
    return record.status == "corrected" or (has_no_doubt and not record.doubtful)


def _weigh_factors(amount: Amount, scale: Scale, mark_doubt: float) -> dict[int, float]:
    """Return the probability of each factor that converts digits to a value.

    The point is where it was read, or where the column has it. A minus sign may be a raised point or a stray mark.
    """
    decimals = scale.count_decimals(amount)
    as_usual, as_written = 10 ** (decimals - scale.decimals), 10 ** max(decimals - amount.decimals, 0)
    error = min(max(mark_doubt, _MIN_MARK_ERROR_PROBABILITY), 0.5)
    if as_usual == as_written or amount.quantity is None:
        factors = {as_usual: 1.0}
    elif scale.compute_reading(amount) == amount.sign * as_usual * int(amount.digits):
        factors = {as_usual: 1 - _MIN_MARK_ERROR_PROBABILITY, as_written: _MIN_MARK_ERROR_PROBABILITY}
    else:
        factors = {as_written: 1 - error, as_usual: error}
    if amount.sign > 0:
        return factors
    signs = {-1: 1 - error, 1: error}
    return {sign * factor: weight * signs[sign] for factor, weight in factors.items() for sign in signs}


def _add_misreadings(probabilities: Mapping[str, float], digits: str, doubt: float) -> dict[str, float]:
    """Return `probabilities` with some weight moved to every change of one digit in `digits`."""
    listed = sum(probabilities.values())
    substitution = _SUBSTITUTION_PROBABILITY[0] + _SUBSTITUTION_PROBABILITY[1] * doubt
    result = defaultdict(float, {text: each * (1 - substitution) for text, each in probabilities.items()})
    # What pruning or a short list of alternatives left out is most likely a change of one digit too.
    increment = (substitution + (1 - substitution) * (1 - listed) / 2) / (10 * len(digits))
    for index, digit in enumerate(digits):
        for replacement in ("", *DIGITS.replace(digit, "")):
            result[digits[:index] + replacement + digits[index + 1 :]] += increment
    return result


def weigh_lengths(probabilities: Mapping[str, float], scale: Scale, has_prior: bool) -> dict[str, float]:
    """Return `probabilities` with less weight on strings that are too short for `scale`, and the same total.

    The recogniser's probabilities include its own prior, which is lower for each of the many longer strings. If the
    entry `has_prior` from its column, that one replaces it.
    """
    min_length, best_length = (
        max(scale.decimals, scale.min_digit_count),
        len(max(probabilities, key=probabilities.__getitem__)),
    )
    factors = {
        length: (_SHORT_STRING_WEIGHT if 0 < length < min_length else 1)
        * (_LENGTH_ODDS if has_prior else 1) ** ((length > best_length) - (length < best_length))
        for length in set(map(len, probabilities))
    }
    weights = {digits: probability * factors[len(digits)] for digits, probability in probabilities.items()}
    factor = sum(probabilities.values()) / (sum(weights.values()) + _OUTLIER_PROBABILITY[0])
    return {digits: weight * factor for digits, weight in weights.items()}
