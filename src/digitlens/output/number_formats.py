"""The Excel number format under which a value displays as it was written."""

import re
from decimal import Decimal
from functools import lru_cache

from digitlens.document.presentation import is_code

_MAX_EXACT_DIGITS = 15  # Excel rounds beyond these
_MAX_EXPONENT = 300  # Excel's numbers end at 1e-307 and 1e308
# Splits a canonical text around its magnitude. `value` has already settled what the text means.
_PARTS = re.compile(
    r"(?P<before>[^\d.,]*)"
    r"(?:(?:[0-9]+ )?[0-9]+/(?P<denominator>[0-9]+)|(?P<digits>[0-9.,]+)(?P<exponent>[eE][-+]?[0-9]+)?)"
    r"(?P<after>\D*)",
)


def is_representable(value: Decimal) -> bool:
    """Return whether a numeric cell holds `value` exactly."""
    significant_digits = "".join(map(str, value.as_tuple().digits)).rstrip("0")
    return len(significant_digits) <= _MAX_EXACT_DIGITS and abs(value.adjusted()) <= _MAX_EXPONENT


@lru_cache(4096)
def build_number_format(text: str, value: str, prefix: str = "", suffix: str = "") -> str | None:
    """Return the format that displays `value` as `text` between `prefix` and `suffix`, or None if there is none.

    Excel displays the viewer's own decimal and thousands separators.
    """
    parts, number = _PARTS.fullmatch(text), Decimal(value)
    if not parts or is_code(text) or sum(map(str.isdigit, text)) > _MAX_EXACT_DIGITS or not is_representable(number):
        return None
    before, after = parts["before"], parts["after"] + suffix
    if not (magnitude := _build_magnitude_format(parts, value)):
        return None
    if before == "-" and number:  # Excel adds this sign itself.
        return _quote_literal(prefix) + magnitude + _quote_literal(after)
    section = _quote_literal(before + prefix) + magnitude + _quote_literal(after)
    return f"{_quote_literal(prefix)}{magnitude}{_quote_literal(suffix)};{section}" if number < 0 else section


def _build_magnitude_format(parts: re.Match[str], value: str) -> str | None:
    if parts["denominator"]:
        return f"# ?/{parts['denominator']}"
    digits = parts["digits"]
    if parts["exponent"]:
        mantissa = re.fullmatch(r"[1-9](?:[.,](\d+))?", digits)
        return mantissa and f"{_build_decimals_format(len(mantissa[1] or ''), '0')}E+0"
    decimal_count = len(value.partition(".")[2])
    integer_digits = digits[: -decimal_count - 1] if decimal_count else digits
    integer_format = "#" if not integer_digits else "0" if integer_digits.isdecimal() else "#,##0"
    return _build_decimals_format(decimal_count, integer_format)


def _build_decimals_format(decimal_count: int, integer_format: str) -> str:
    return f"{integer_format}.{'0' * decimal_count}" if decimal_count else integer_format


def _quote_literal(text: str) -> str:
    return f'''"{text.replace('"', "")}"''' if text else ""
