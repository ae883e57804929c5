"""The format of a field's text: its decimal mark, its implied decimals and its pattern."""

import re

from digitlens.document.flags import Flag
from digitlens.forms.definition import FieldSpec
from digitlens.notation import parse_number, replace_decimal_separator
from digitlens.reader.recognition.patterns import PatternConstraint

CHECKED, UNCHECKED = "1", "0"


def build_written_pattern(spec: FieldSpec) -> str:
    """Return the pattern of what may be written in the field, which constrains decoding."""
    if spec.decimals is None:
        return spec.pattern or r"-?\d*[.,]?\d+"
    sign = "" if spec.range and spec.range[0] >= 0 else "[-+]?"
    grouped = r"\d{1,3}([.,]\d{3})+"
    if spec.decimals == 0:
        return rf"{sign}(\d+|{grouped})"
    return rf"{sign}(\d+|(\d*|{grouped})[.,]\d{{{spec.decimals}}})"


def normalise_text(spec: FieldSpec, text: str) -> str:
    """Return the number `text` with the field's decimal mark, which `decimals` inserts if it was not written."""
    if spec.decimals and (match := re.fullmatch(rf"([-+]?)(?:(\d+)|(\d*)[.,](\d{{{spec.decimals}}}))", text)):
        digits = (match[2] or match[3] + match[4]).zfill(spec.decimals + 1)
        return f"{match[1]}{digits[: -spec.decimals]}{spec.decimal or '.'}{digits[-spec.decimals :]}"
    return replace_decimal_separator(text, spec.decimal) if spec.decimal else text


def compute_number(spec: FieldSpec, text: str) -> float | None:
    """Return the value of the normalised `text`, or None if it has none."""
    number = parse_number(text, spec.decimal)
    return float(number.value) if number and number.value else None


def matches_format(spec: FieldSpec, text: str) -> bool:
    """Return whether the normalised `text` has the field's `decimals` and matches its `pattern`."""
    if spec.pattern and not PatternConstraint(spec.pattern, None).matches(text):
        return False
    if spec.decimals is None:
        return True
    number = parse_number(text, spec.decimal)
    return bool(number and number.value and len(number.value.partition(".")[2]) == spec.decimals)


def find_format_violation(spec: FieldSpec, text: str) -> str | None:
    """Return the reason why a typed `text` is not a valid result for the field, or None if it is."""
    if not text:
        return Flag.MISSING_REQUIRED_VALUE if spec.required else None
    if spec.kind != "number":
        options = spec.options or (CHECKED, UNCHECKED)
        return None if text in options else f"is not one of {', '.join(options)}"
    if spec.decimal and replace_decimal_separator(text, spec.decimal) != text:
        return f"the field's decimal mark is {spec.decimal!r}"
    if spec.pattern and not PatternConstraint(spec.pattern, None).matches(text):
        return Flag.PATTERN_MISMATCH
    if not matches_format(spec, text):
        return f"the field has {spec.decimals} digit{'s' * (spec.decimals != 1)} after the decimal mark"
    return None if spec.pattern or parse_number(text, spec.decimal) else "is not a number"
