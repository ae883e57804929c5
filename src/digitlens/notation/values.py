"""The value of a number."""

import re
from decimal import Context, Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from digitlens.notation.lexing import find_numbers
from digitlens.notation.symbols import QUALIFIERS, THIN_SPACE, lower_superscripts, normalise_symbols

type DecimalSeparator = Literal[".", ","]
type Parentheses = Literal["negative"]

_QUANTITY = re.compile(
    rf"(?P<qualifier>[{QUALIFIERS}]?)(?P<bracket>\()?(?P<sign>[-+]?)"
    r"(?:(?P<digits>[\d.,]*\d)(?P<exponent>[eE][-+]?\d{1,3})?"
    r"|(?:(?P<whole>\d+) )?(?P<numerator>[1-9]\d?)/(?P<denominator>[1-9]\d?))"
    r"%?(?(bracket)\))"
)
# For each decimal separator, the integer part (ungrouped, in thousands, or in lakhs and crores) and the fraction.
_DIGITS_BY_SEPARATOR: dict[DecimalSeparator, re.Pattern[str]] = {
    ".": re.compile(r"(\d*|(?!0)\d{1,3}(?:,\d{3})+|(?!0)\d\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?"),
    ",": re.compile(r"(\d*|(?!0)\d{1,3}(?:\.\d{3})+)(?:,(\d+))?"),
}
_SPACED_GROUPS = re.compile(r"(?<!\d)(?<!\d[.,])\d{1,3}(?: \d{3})+(?![\d/])")
_DECIMAL_COMMA = re.compile(r",(?!\d{3}(?!\d))")
_BARE_DENOMINATORS = (2, 3, 4, 5, 6, 8, 16, 32, 64)  # Others, as in 7/12, are as likely dates or scores.
_FRACTION_CONTEXT = Context(prec=15)


class ParsedNumber(NamedTuple):
    text: str  # canonical
    value: str | None  # a decimal string, or None if `text` is ambiguous or is no single quantity
    unit: str | None = None
    qualifier: str | None = None
    footnote: str | None = None


def parse_number(
    text: str, decimal_separator: DecimalSeparator | None = None, parentheses: Parentheses | None = None
) -> ParsedNumber | None:
    """Parse the `text` of a cell or field. Return None unless it is one number, with no word but its unit.

    Since `text` is known to be one value, a plain space may group its digits, as in `1 250 000`.
    """
    text = _SPACED_GROUPS.sub(lambda groups: groups[0].replace(" ", THIN_SPACE), text.strip())
    numbers = find_numbers(text)
    if len(numbers) != 1:
        return None
    (number,) = numbers
    remainder = lower_superscripts(normalise_symbols(f"{text[: number.start]} {text[number.end :]}"))
    remainder = remainder.replace(lower_superscripts(number.unit or ""), "", 1)
    if any(character.isalpha() and character != "Ø" for character in remainder):
        return None
    value = compute_value(number.text, decimal_separator, parentheses)
    return ParsedNumber(number.text, value, number.unit, number.qualifier, number.footnote)


@lru_cache(8192)
def compute_value(
    text: str, decimal_separator: DecimalSeparator | None = None, parentheses: Parentheses | None = None
) -> str | None:
    """Return the value of the canonical `text` as a decimal string, or None if it has none.

    `decimal_separator` decides only where both separators are possible. Without it `1.250` is 1.25 and `1,250` is
    ambiguous. A bracketed number without a sign is ambiguous unless `parentheses` is "negative".
    """
    if not (quantity := _QUANTITY.fullmatch(text)):
        return None
    sign = quantity["sign"]
    if quantity["bracket"] and not sign:
        if parentheses != "negative":
            return None
        sign = "-"
    if quantity["digits"]:
        readings = _list_readings(quantity["digits"])
        if len(readings) > 1:
            if decimal_separator is None and "," in quantity["digits"]:
                return None
            readings = {".": readings[decimal_separator or "."]}
        if not readings:
            return None
        magnitude = Decimal(next(iter(readings.values())) + (quantity["exponent"] or ""))
    else:
        numerator, denominator = int(quantity["numerator"]), int(quantity["denominator"])
        if numerator >= denominator or not (quantity["whole"] or denominator in _BARE_DENOMINATORS):
            return None
        magnitude = _FRACTION_CONTEXT.add(
            Decimal(quantity["whole"] or 0), _FRACTION_CONTEXT.divide(numerator, denominator)
        )
    return f"{'-' if sign == '-' and magnitude else ''}{magnitude:f}"


@lru_cache(8192)
def compute_value_key(text: str) -> str:
    """Return a string that is equal for canonical texts that differ only in spelling, such as `,5` and `+0.5`.

    Leading and trailing zeros count, since codes and precision depend on them. `1.250` and `1,250` differ.
    """
    quantity = _QUANTITY.fullmatch(text)
    if not quantity or not quantity["digits"] or len(readings := _list_readings(quantity["digits"])) != 1:
        return _DECIMAL_COMMA.sub(".", text)
    (digits,) = readings.values()
    prefix = quantity["qualifier"] + (quantity["bracket"] or "") + quantity["sign"].strip("+")
    return prefix + ("0" if digits[0] == "." else "") + digits + text[quantity.end("digits") :].lower()


@lru_cache(8192)
def list_possible_separators(text: str) -> tuple[DecimalSeparator, ...]:
    """Return the decimal separators under which the canonical `text` is well formed; none if it has no separator."""
    quantity = _QUANTITY.fullmatch(text)
    if not quantity or not quantity["digits"] or quantity["digits"].isdecimal():
        return ()
    return tuple(_list_readings(quantity["digits"]))


def _list_readings(digits: str) -> dict[DecimalSeparator, str]:
    """Return `digits` in Python's syntax, for each decimal separator under which they are well formed."""
    if digits.isdecimal():
        return {".": digits}
    return {
        separator: re.sub("[.,]", "", match[1]) + (f".{match[2]}" if match[2] else "")
        for separator, pattern in _DIGITS_BY_SEPARATOR.items()
        if (match := pattern.fullmatch(digits))
    }
