"""The value of a typed text, and the ways in which it can violate its format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from digitlens.document.records import Cell, Token, Value
from digitlens.notation import DecimalSeparator, Parentheses, infer_decimal_separator, is_number, parse_number

if TYPE_CHECKING:  # `read` counts items with the overlay, and must not load the schema of forms.
    from digitlens.forms.definition import FieldSpec, Form


@dataclass(frozen=True)
class ValueRules:
    """The options of reading that also apply to typed text."""

    form: Form | None = None
    pattern: str | None = None
    decimal: DecimalSeparator | None = None
    parentheses: Parentheses | None = None

    def set_text[Record: Token | Cell | Value](self, record: Record, text: str, context: Iterable[str]) -> Record:
        """Return a copy of `record` with `text` and its value. The texts in `context` settle its decimal mark."""
        spec = self._get_spec(record)
        separator = (spec and spec.decimal) or self.decimal
        if not separator and re.search(r"[.,]\d{3}(?!\d)", text):
            separator = infer_decimal_separator(context)
        if not (number := parse_number(text, separator, self.parentheses)):
            return replace(record, text=text, value=None, unit=None, qualifier=None, footnote=None)
        unit, footnote = number.unit or record.unit, number.footnote or record.footnote
        return replace(record, text=text, value=number.value, unit=unit, qualifier=number.qualifier, footnote=footnote)

    def find_violation(self, original: Token | Cell | Value, reading: str, text: str) -> str | None:
        """Return why `text` is unlikely to be right for `original`, which was read as `reading`, or None."""
        if (spec := self._get_spec(original)) and not (text and text == reading):
            from digitlens.forms.formats import find_format_violation

            return find_format_violation(spec, text)
        if text in ("", reading):
            return None
        if not is_numeric(text):
            # A label has no digits, or replaces another label.
            expects_number = is_numeric(reading) or (not reading and bool(re.search(r"\d\S*[^\W\d]", text)))
            if expects_number and not (self.pattern and re.fullmatch(self.pattern, text)):
                return f"{text} is not a number"
        elif self.pattern and not re.fullmatch(self.pattern, text):
            return f"{text} does not match the pattern {self.pattern}"
        return None

    @cached_property
    def _specs(self) -> dict[tuple[str | None, str], FieldSpec]:
        return self.form.index_specs() if self.form else {}

    def _get_spec(self, record: Token | Cell | Value) -> FieldSpec | None:
        return self._specs.get((record.table, record.name)) if isinstance(record, Value) else None


def is_numeric(text: str) -> bool:
    """Return whether `text` is one or more numbers, with no words but a unit."""
    return bool(text) and (parse_number(text) is not None or all(map(is_number, text.split())))
