"""The lexical prior: how frequent a recognised word is, relative to a plain number or a plain word."""

import re
from functools import lru_cache

from digitlens.notation.lexing import find_numbers

_NON_TIME_COLON = re.compile(r"\d:\d{3}|\d{3}:\d")
_UNSPACED_FRACTION = re.compile(r"\d+(?:1/2|[13]/4|[1357]/8)")
_DIGIT_CONFUSABLES = frozenset("OoIlSsZzBgq")
_COMMON_SINGLE_CHARACTERS = "aAI-.—○●✓"


@lru_cache(8192)
def compute_lexical_prior(word: str, numerals: str = "") -> float:
    """Return the prior of `word`, from 0 to 1. `numerals` are extra characters that count as digits."""
    if not word.isascii() and len({ord(digit) - int(digit) for digit in word if digit.isdecimal()}) > 1:
        return 0.02  # No number mixes two scripts' digits.
    numbers = find_numbers(word, numerals)
    if not numbers:
        if len(word) == 1 and word not in _COMMON_SINGLE_CHARACTERS:
            return 0.06 if word in _DIGIT_CONFUSABLES else 0.25
        return 0.02 if any(map(str.isdecimal, word[:-1])) else 1.0
    first, last = numbers[0], numbers[-1]
    before, after = word[: first.start], word[last.end :]
    if (before == "@" and word[1] == ".") or (before in ("[", "]", "!") and word[-1] != "]"):
        return 0.1  # Far more often a 0 or a 1.
    if len(numbers) == 1 and not before and not after:
        if "/" in word and _UNSPACED_FRACTION.fullmatch(word):
            return 0.25
        # Map scales have such a colon, but it is more often noise.
        return 0.1 if ":" in word and _NON_TIME_COLON.search(word) else 1.0
    prefix, suffix = ("".join(filter(str.isalpha, part)) for part in (before, after))
    if len(numbers) > 1:
        if prefix or suffix or any(map(str.isalpha, word[first.end : last.start])):
            return 0.02
        return 1.0 if any(separator in word for separator in " ±°<|") else 0.15
    if not prefix and not suffix:
        return 1.0
    if first.unit and (prefix + suffix) in first.unit.replace("/", ""):
        return 0.3
    if prefix and suffix:
        return 0.02
    letters = prefix or suffix
    return 0.03 if _DIGIT_CONFUSABLES.issuperset(letters) else 0.3 if len(letters) <= 3 else 0.1
