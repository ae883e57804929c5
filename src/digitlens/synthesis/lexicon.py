"""Samples words, table headers and row labels from word lists."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from digitlens.synthesis import texts
from digitlens.synthesis.alphabet import ACCENTED_LETTERS, normalise_label
from digitlens.synthesis.dice import Dice

MAX_LABEL_LENGTH = 26
_SYSTEM_WORD_LISTS = {"american-english": 62, "french": 16, "ngerman": 12, "spanish": 10}  # file name: weight
_SYSTEM_DIRECTORY = Path("/usr/share/dict")
_MAX_WORD_COUNT = 60_000
_LENGTH_WEIGHTS = {2: 2, 3: 7, 4: 14, 5: 16, 6: 16, 7: 14, 8: 11, 9: 8, 10: 5, 11: 3, 12: 2, 13: 1, 14: 1}

# Word lists give every word the same frequency, so frequent words and abbreviations are listed here.
_FUNCTION_WORDS = "of of the the and and in to for per by or with on at from a is as not all de la et du und à".split()  # noqa: SIM905
_TABLE_WORDS = """
    Total Total Subtotal Mean Average Median Sum Number No. Year Month Day Date Time Age Sex Male Female Other All
    Amount Balance Price Cost Rate Ratio Share Percent Change Value Index Net Gross Tax Income Sales Count Qty Item
    Code Name Type Group Class Level Size Weight Length Min Max Min. Max. Source Note Notes Table Figure Page Country
    Region State Area Population Estimate Error Sample Score Result Cases Yes No None Unknown Less More Under Over
    Public Private School Years Days Hours Million Billion Thousands SD SE CI OR N n p ID EU UK US USA U.S. GDP VAT
    EUR USD GBP CHF OECD Q1 Q2 Q3 Q4 FY I II III IV VI IX XI e.g. i.e. etc. vs. incl. approx. Ltd Inc. Fig. Vol.
    Austria Belgium Canada China Denmark Finland France Germany Greece India Ireland Italy Japan Netherlands Norway
    Poland Portugal Spain Sweden Illinois Ohio Iowa SOLD SOLO Zoo Oil Ill loss lbs Iso BOSS
""".split()  # noqa: SIM905


@cache
def _load_words(path: Path) -> dict[int, list[str]]:
    """Return an evenly spaced subset of the words in `path` that the alphabet can spell, grouped by length."""
    words = path.read_text(encoding="utf-8").split()
    words_by_length: dict[int, list[str]] = {}
    for word in words[:: 1 + len(words) // _MAX_WORD_COUNT]:
        if not word.endswith("'s") and normalise_label(word) == word:
            words_by_length.setdefault(len(word), []).append(word)
    return words_by_length


class Lexicon:
    """The words of `word_list` (UTF-8, one word a line), or else of the system dictionaries, or else pseudo-words."""

    def __init__(self, word_list: Path | None = None) -> None:
        system = {_SYSTEM_DIRECTORY / name: weight for name, weight in _SYSTEM_WORD_LISTS.items()}
        installed = {path: weight for path, weight in system.items() if path.is_file()}
        self._weights_by_path = {word_list: 1} if word_list else installed

    def sample_word(self, rng: Dice) -> str:
        if rng.bernoulli(0.22):
            return rng.choice(_TABLE_WORDS)
        if rng.bernoulli(0.05):  # The word lists lack some accented letters.
            letter = rng.choice(ACCENTED_LETTERS)
            word = texts.sample_syllables(rng)
            index = 0 if letter.isupper() else rng.randint(1, len(word))
            return word[:index] + letter + word[index:]
        if self._weights_by_path and rng.bernoulli(0.94):
            words_by_length = _load_words(rng.weighted_choice(self._weights_by_path))
            if words := words_by_length.get(rng.weighted_choice(_LENGTH_WEIGHTS)):
                return rng.choice(words)
        return texts.sample_syllables(rng)

    def sample_title(self, rng: Dice) -> str:
        """Sample one word with an initial capital."""
        return _capitalise(self.sample_word(rng))

    def sample_label(self, rng: Dice) -> str:
        """Sample a table header, row label or fragment of prose of at most `MAX_LABEL_LENGTH` characters."""
        case_weights: dict[Callable[[str], str], float] = {str: 80, _capitalise: 12, _convert_to_upper_case: 8}
        change_case = rng.weighted_choice(case_weights)
        text = change_case(self.sample_title(rng) if rng.bernoulli(0.65) else self.sample_word(rng))
        for _ in range(rng.weighted_choice({0: 42, 1: 30, 2: 17, 3: 11})):
            word = change_case(rng.choice(_FUNCTION_WORDS) if rng.bernoulli(0.25) else self.sample_word(rng))
            if rng.bernoulli(0.1):
                word = rng.choice((texts.sample_year, texts.sample_integer, texts.sample_number))(rng)
            separator = rng.weighted_choice(
                {" ": 80, ", ": 6, "-": 4, "/": 4, " & ": 1, " - ": 1, ": ": 1, "_": 0.7, "—": 0.7}
            )
            word = f"({word})" if separator == " " and rng.bernoulli(0.07) else word
            if len(text + separator + word) <= MAX_LABEL_LENGTH:
                text += separator + word
        if rng.bernoulli(0.2):
            suffix = rng.choice((*"..,,::;*)?!¹²³†", "’s", " (%)", " %", " ($)", " (€)", " (n)", " (000)", "....."))  # noqa: RUF001
            text += suffix if len(text + suffix) <= MAX_LABEL_LENGTH else ""
        elif rng.bernoulli(0.03) and len(text) <= MAX_LABEL_LENGTH - 2:
            text = rng.choice(("({})", "“{}”", "[{}]", "% {}", "• {}", "- {}", "({}")).format(text)
        return text


def _convert_to_upper_case(word: str) -> str:
    """Return `word` in capitals, or unchanged if the alphabet lacks one of them."""
    return normalise_label(word.upper()) or word


def _capitalise(word: str) -> str:
    return _convert_to_upper_case(word[:1]) + word[1:]
