"""Finds the numbers in a word or a line, and gives each its canonical text."""

# ruff: noqa: RUF001, RUF003

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from digitlens.notation.symbols import (
    CURRENCY_CODES,
    CURRENCY_SIGNS,
    QUALIFIERS,
    SUPERSCRIPT_DIGITS,
    THIN_SPACE,
    UNITS,
    VULGAR_FRACTIONS,
    lower_superscripts,
    normalise_symbols,
)


class WrittenNumber(NamedTuple):
    """One number in a string. Its unit and footnote may lie outside the span from `start` to `end`."""

    text: str  # canonical: `-25.00` for `25.00-`, `1.3e-4` for `1.3×10⁻⁴`
    start: int
    end: int
    source_indices: Sequence[int]  # for each character of `text`, the index of the character that it came from
    unit: str | None = None
    qualifier: str | None = None
    footnote: str | None = None

    @classmethod
    def from_span(cls, text: str, start: int, end: int) -> "WrittenNumber":
        """Return `text[start:end]` as a number that is already canonical."""
        return cls(text[start:end], start, end, range(start, end))


_SPACE = f"[ {THIN_SPACE}]"
_SUPERSCRIPT = f"[{SUPERSCRIPT_DIGITS}]"
_LETTER = rf"[^\W\d_{SUPERSCRIPT_DIGITS}{VULGAR_FRACTIONS}]"
_CODE = "|".join(sorted(CURRENCY_CODES))
_CURRENCY = rf"(?:(?:\b(?:US|HK|NZ|[ACRS])(?=\$))?[{CURRENCY_SIGNS}]|(?<![^\W\d])(?:{_CODE})(?![^\W\d]))"
_UNIT_SYMBOL = "|".join(sorted(UNITS, key=lambda unit: (-len(unit), unit)))
_UNIT_POWER = f"(?:{_UNIT_SYMBOL})(?:⁻?[¹²³])?"
_DIGIT_GROUPS = rf"(?:\d{{1,3}}(?:{THIN_SPACE}\d{{3}}(?!\d))+|\d+)"
_SHORT_LAST_GROUP = rf"(?:(?<=[.,{THIN_SPACE}]\d{{3}}){THIN_SPACE}\d\d?(?!\d))"

_compile = cache(re.compile)  # The large patterns take 10 ms to compile, and plain numbers do not need them.

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:[.,][0-9]+)*")
_WORD_WITH_DIGITS = re.compile(rf"(?<!\w)(?=\w*?{_LETTER}\d+{_LETTER})\w+")
_PLAIN_UNIT_POWER = re.compile(r"(?<![^\W\d])(?:[cdkm]?m|ft)[23](?!\w|[.,]\d)")
_DATE_COMMA = re.compile(
    r"(\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.? [0-3]?\d),(?=[12]\d{3}\b)", re.IGNORECASE
)
_HAS_DIGIT = re.compile(rf"[\d{VULGAR_FRACTIONS}]")
# The digits of a number, with the separators, fraction, exponent or raised cents that belong to them.
_BODY = rf"""(?x)
      (?:(?P<mantissa>\d+(?:[.,]\d+)?)(?:{_SPACE}?[×x*]{_SPACE}?|(?<=[.,]\d)\.|(?<=[.,]\d\d)\.))?
      (?:(?P<ten>10)(?P<exponent>(?(mantissa)[⁻⁺]?|(?:⁻|(?=[³⁴⁵⁶⁷⁸⁹](?!{_SUPERSCRIPT}|/)))){_SUPERSCRIPT}{{1,3}})
        |(?(mantissa)(?P<one>1)e(?P<plain_exponent>-?\d{{1,3}})(?!\d)|(?!)))
    | (?P<whole>\d+{_SPACE}?)?
      (?:(?P<vulgar>[{VULGAR_FRACTIONS}])|(?P<numerator>{_SUPERSCRIPT}{{1,2}})(?P<denominator>/\d{{1,2}})(?!\d))
    | (?<![\w.,])\d(?:[.,]\d+)?[eE]\d{{1,3}}(?!\w)
    | (?P<digits>(?:(?<![\w.,)])(?<!\.\ \.\ )[.,](?!\d+[.,]\d))?
        {_DIGIT_GROUPS}(?:[-.,:/]{_DIGIT_GROUPS}|-\.\d+|'\d{{3}}(?!\d))*{_SHORT_LAST_GROUP}?)
      (?:[eE][-+]\d{{1,3}}(?!\d)
        |(?P<typed_fraction>{_SPACE}(?P<top>[1-9]\d?)/(?P<bottom>[23468]|16|32|64)(?![\d/]|[.,]\d))
        |(?P<cents>[.,]?{_SUPERSCRIPT}{{2}})(?!{_SUPERSCRIPT}))?
"""
# What may precede the body. It is matched against the text that ends where the body starts.
_PREFIX = rf"""(?x)
    (?:(?<![A-Z\d<>=-])(?P<qualifier>[<>]=|[{QUALIFIERS}])(?:(?<!\d\ .){_SPACE})?)?
    (?:(?P<outer_currency>{_CURRENCY}){_SPACE}?)?
    (?:(?P<bracket>\(){_SPACE}?)?
    (?:(?:(?<![-—\w.,)%°'"/])|(?<=\.\.)|(?<=[A-Z]{{3}})(?(outer_currency)|(?!)))(?P<sign>[-+])(?P<gap>{_SPACE})?)?
    (?:(?P<currency>{_CURRENCY}){_SPACE}?)?
    \Z
"""
_SUFFIX = rf"""(?x)
    (?P<percent>%)?
    (?:{_SPACE}?(?P<inner_currency>{_CURRENCY})(?={_SPACE}?\)))?
    (?:{_SPACE}?(?P<bracket>\)))?
    (?P<dash>(?:-+|—)(?![-—\w(]|[.,{CURRENCY_SIGNS}]\d))?
    (?:{_SPACE}?(?P<unit>(?P<currency>{_CURRENCY}(?!{_SPACE}?[-(]?\d))|{_UNIT_POWER}(?:/{_UNIT_POWER})?(?![\w/]|\.\w)))?
    (?P<footnote>[*†‡]{{1,3}}(?![*\d])|{_SUPERSCRIPT}+(?:,{_SUPERSCRIPT}+)*)?
"""
_YEAR = re.compile(r"(?:1[6-9]|20)\d\d")
_MAX_PREFIX_LENGTH = 12
_MAX_FOOTNOTE_NUMBER = 29  # Two raised digits from 10 to this number are a footnote, unless there is a currency.

type _Characters = list[tuple[str, int]]  # each character of a canonical text, with its source index


@lru_cache(8192)
def find_numbers(text: str, numerals: str = "") -> tuple[WrittenNumber, ...]:
    """Return the numbers in `text`, from left to right. `numerals` are extra characters that count as digits.

    A single space may lie within a number, as in `- 25`, `16 1/2` and `25 kg`. Two spaces or a tab always end one.
    """
    if _PLAIN_NUMBER.fullmatch(text):
        return (WrittenNumber.from_span(text, 0, len(text)),)
    masked = text.translate(dict.fromkeys(map(ord, numerals), "0")) if numerals else text
    symbols = normalise_symbols(masked)
    if not _HAS_DIGIT.search(symbols):
        return ()
    # These substitutions keep every index.
    symbols = _PLAIN_UNIT_POWER.sub(lambda unit: unit[0][:-1] + SUPERSCRIPT_DIGITS[int(unit[0][-1])], symbols)
    symbols = _DATE_COMMA.sub(r"\1;", _WORD_WITH_DIGITS.sub(_mask_digits_in_word, symbols))
    numbers = tuple(_scan_numbers(symbols, masked))
    if masked == text:
        return numbers
    return tuple(_restore_numerals(number, text, numerals) for number in numbers)


def is_number(text: str, numerals: str = "") -> bool:
    """Return whether all of `text` is one number, with no unit, footnote or other characters around it."""
    numbers = find_numbers(text, numerals)
    return len(numbers) == 1 and (numbers[0].start, numbers[0].end) == (0, len(text))


def _mask_digits_in_word(word: re.Match[str]) -> str:
    """Return `word` without digits if it is mostly letters, as S0LD is: they are misread, or part of a name."""
    text = word[0]
    if sum(map(str.isalpha, text)) < sum(map(str.isdecimal, text)) or text.startswith(tuple(CURRENCY_CODES)):
        return text
    return re.sub(r"\d", "o", text)


def _restore_numerals(number: WrittenNumber, source: str, numerals: str) -> WrittenNumber:
    pairs = zip(number.text, number.source_indices, strict=True)
    return number._replace(text="".join(source[i] if source[i] in numerals else symbol for symbol, i in pairs))


def _scan_numbers(symbols: str, source: str) -> Iterator[WrittenNumber]:
    """Yield the numbers in `symbols`, which is `source` with its typographic variants normalised."""
    position = 0
    while body := _compile(_BODY).search(symbols, position):
        prefix = _compile(_PREFIX).search(symbols, max(position, body.start() - _MAX_PREFIX_LENGTH), body.start())
        assert prefix  # It matches the empty string.
        currency = prefix["outer_currency"] or prefix["currency"]
        end = _find_body_end(body, has_currency=bool(currency))
        suffix = _compile(_SUFFIX).match(symbols, end)
        assert suffix
        characters = _canonicalise_body(body, end)
        if suffix["percent"]:
            characters.append(("%", end))
        is_bracketed = bool(prefix["bracket"] and suffix["bracket"])
        characters = _find_sign(prefix, body, suffix, source) + characters
        if is_bracketed:
            characters = [("(", prefix.start("bracket")), *characters, (")", suffix.start("bracket"))]
        if qualifier := prefix["qualifier"]:
            qualifier = {"<=": "≤", ">=": "≥"}.get(qualifier, qualifier)
            characters.insert(0, (qualifier, prefix.start("qualifier")))
        letters, indices = zip(*characters, strict=True)
        unit = suffix["percent"] or currency or suffix["inner_currency"] or suffix["unit"]
        footnote = suffix["footnote"]
        if footnote and symbols.endswith(footnote, 0, prefix.start()):  # Asterisks at both ends are fillers.
            footnote = None
        position = max(end, max(indices) + 1)
        yield WrittenNumber(
            "".join(letters),
            min(indices),
            position,
            indices,
            unit,
            qualifier,
            footnote and lower_superscripts(footnote),
        )
        position = max(position, suffix.end("unit"), suffix.end("footnote"))


def _find_body_end(body: re.Match[str], has_currency: bool) -> int:
    """Return the end of `body`, without a typed fraction or raised cents that cannot belong to its digits."""
    if body["typed_fraction"]:
        numerator, denominator = int(body["top"]), int(body["bottom"])
        is_part = body["digits"].isdecimal() and numerator < denominator and math.gcd(numerator, denominator) == 1
    elif cents := body["cents"]:
        suffix = _compile(_SUFFIX).match(body.string, body.end())
        is_price = has_currency or bool(suffix and suffix["currency"]) or cents[0] in ".,"
        is_footnote_number = 10 <= int(lower_superscripts(cents[-2:])) <= _MAX_FOOTNOTE_NUMBER
        is_integer = re.fullmatch(r"\d+(?:[^-:/\d]\d{3})*", body["digits"])
        is_part = bool(is_integer) and (is_price or not is_footnote_number)
    else:
        is_part = True
    return body.end() if is_part else body.end("digits")


def _canonicalise_body(body: re.Match[str], end: int) -> _Characters:
    def get_group(name: str) -> _Characters:
        return [(lower_superscripts(body.string[index]), index) for index in range(*body.span(name))]

    if body["ten"] or body["one"]:
        base_index = max(body.start("ten"), body.start("one"))
        exponent = [pair for pair in get_group("exponent") + get_group("plain_exponent") if pair[0] != "+"]
        return [*(get_group("mantissa") or [("1", base_index)]), ("e", base_index + 1), *exponent]
    if body["vulgar"] or body["numerator"]:
        whole = [pair for pair in get_group("whole") if pair[0].isdecimal()]
        if body["vulgar"]:
            typed = normalise_symbols(unicodedata.normalize("NFKC", body["vulgar"]))
            fraction = [(symbol, body.start("vulgar")) for symbol in typed]
        else:
            fraction = get_group("numerator") + get_group("denominator")
        return [*whole, (" ", fraction[0][1]), *fraction] if whole else fraction
    if not body["digits"]:
        return [(body.string[index], index) for index in range(*body.span())]
    characters = [pair for pair in get_group("digits") if pair[0] not in ("'", THIN_SPACE)]
    rest = [(lower_superscripts(body.string[index]), index) for index in range(body.end("digits"), end)]
    if rest and body["cents"] and rest[0][0].isdecimal():
        rest.insert(0, ("," if "." in body["digits"] else ".", rest[0][1]))
    elif rest and body["typed_fraction"]:
        rest[0] = " ", rest[0][1]
    return characters + rest


def _find_sign(prefix: re.Match[str], body: re.Match[str], suffix: re.Match[str], source: str) -> _Characters:
    """Return the number's sign, if one of the dashes or the plus around `body` is a sign."""
    if sign := prefix["sign"]:
        index = prefix.start("sign")
        if sign == "-" and suffix["dash"] and not suffix["bracket"]:
            return []  # Dashes at both ends are fillers.
        if prefix["gap"] and index == prefix.start():
            # A spaced dash after a number is a range or a subtraction, and after a word it is punctuation.
            previous = source[max(0, index - 2) : index]
            is_separate = not previous.strip() or previous.strip()[-1] in ":=" or "\t" in previous
            is_minus_after_word = source[index] == "−" and previous[:1].isalpha()
            if not is_separate and not is_minus_after_word:
                return []
        return [(sign, index)]
    digits = body["digits"] or "-"
    is_after_filler = prefix.string.endswith(("-", "—", "="), 0, prefix.start())
    if suffix["dash"] == "-" and not suffix["bracket"] and not is_after_filler:
        is_open_range = _YEAR.fullmatch(digits) and not (prefix["outer_currency"] or prefix["currency"])
        if not is_open_range and not any(separator in digits for separator in "-:/"):
            return [("-", suffix.start("dash"))]
    return []
