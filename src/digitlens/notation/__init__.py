"""The one definition of a number: how it is written, what its value is, and how probable its spelling is."""

from digitlens.notation.lexing import WrittenNumber, find_numbers, is_number
from digitlens.notation.prior import compute_lexical_prior
from digitlens.notation.separators import (
    infer_column_separators,
    infer_decimal_separator,
    replace_decimal_separator,
    unify_decimal_separators,
)
from digitlens.notation.values import (
    DecimalSeparator,
    Parentheses,
    ParsedNumber,
    compute_value,
    compute_value_key,
    parse_number,
)

__all__ = [
    "DecimalSeparator",
    "Parentheses",
    "ParsedNumber",
    "WrittenNumber",
    "compute_lexical_prior",
    "compute_value",
    "compute_value_key",
    "find_numbers",
    "infer_column_separators",
    "infer_decimal_separator",
    "is_number",
    "parse_number",
    "replace_decimal_separator",
    "unify_decimal_separators",
]
