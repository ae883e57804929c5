"""Samples numbers and short phrases. Every string is random, so a network cannot memorise them."""

import string

from digitlens.synthesis.dice import Dice

_VOWELS = "aaaeeeeiiiooouuy"
_CONSONANTS = "bbccdddffgghhhjkllllmmnnnnppqrrrrssssttttvwwxz"
_UNITS = ("kg", "g", "km", "m", "cm", "mm", "ml", "kWh", "kW", "h", "lb", "oz", "in", "°", "°C", "x", "th", "V", "pm")
_PREFIXES = ("$", "$", "£", "€", "#", "RM", "Rs", "No.", "=", "*", "<", ">", "x", "@", "±")
_HANDWRITTEN_SUFFIXES = (".", ".", ".-", "-", ",", "=", "=", ".-", ",-", ".=", "./", "#", ". -", "..", ".—", "—")


def sample_digits(rng: Dice, count: int) -> str:
    """Sample `count` digits."""
    if rng.bernoulli(0.1):  # Repeated digits are the hardest case for CTC.
        return "".join(rng.choices(rng.choices("001123456789", k=2), k=count))
    return "".join(rng.choices(string.digits, k=count))


def sample_integer(rng: Dice, digit_count: int | None = None) -> str:
    """Sample mostly by Benford's law. Leading zeros are rare, or a faint `0.5` would be learnt as `05`."""
    if digit_count is None:
        digit_count = rng.choice((1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 8))
    text = sample_digits(rng, digit_count)
    return str(int(10 ** rng.random())) + text[1:] if digit_count > 1 and rng.bernoulli(0.75) else text


def sample_decimal(rng: Dice) -> str:
    whole = sample_integer(rng, rng.weighted_choice({0: 7, 1: 25, 2: 45, 3: 18, 4: 8})) if rng.bernoulli(0.84) else "0"
    return whole + (rng.choice("...,,") if whole else ".") + sample_digits(rng, rng.choice((1, 1, 2, 2, 2, 3)))


def sample_grouped(rng: Dice, separators: str | None = None, fraction_probability: float = 0.3) -> str:
    """Sample a number with digit groups. `separators` is the group separator followed by the decimal separator."""
    group_separator, decimal_separator = tuple(separators or rng.choice((",.", ".,")))
    groups = ["000" if rng.bernoulli(0.2) else sample_digits(rng, 3) for _ in range(rng.choice((1, 1, 1, 2)))]
    fraction = decimal_separator + sample_digits(rng, 2) if rng.bernoulli(fraction_probability) else ""
    return group_separator.join([sample_integer(rng, rng.randint(1, 3)), *groups]) + fraction


def _sample_round_number(rng: Dice) -> str:
    return sample_integer(rng, rng.randint(1, 3)) + "0" * rng.randint(1, 4)


def sample_year(rng: Dice) -> str:
    return str(rng.randint(1750, 2050))


def _sample_compound(rng: Dice) -> str:
    """Sample a time, date or code."""
    separator = rng.choice("::///--.")
    if separator == ":" and rng.bernoulli(0.9):
        return ":".join(
            [sample_digits(rng, rng.randint(1, 2)), *(sample_digits(rng, 2) for _ in range(rng.choice((1, 1, 2))))]
        )
    return separator.join(sample_digits(rng, rng.choice((1, 2, 2, 2, 4))) for _ in range(rng.choice((2, 2, 3))))


_NUMBER_WEIGHTS = {
    sample_integer: 42,
    sample_decimal: 35,
    sample_grouped: 10,
    _sample_round_number: 7,
    sample_year: 2,
    _sample_compound: 6,
}


def sample_number(rng: Dice) -> str:
    """Sample a number of any plain format, sometimes with a sign or a percent sign."""
    text = rng.weighted_choice(_NUMBER_WEIGHTS)(rng)
    if rng.bernoulli(0.07):
        text = rng.choice("---+") + text
    return text + "%" if rng.bernoulli(0.025) else text


def _sample_amount(rng: Dice, handwritten: bool) -> str:
    """Sample a number, sometimes with a currency, unit, brackets or closing punctuation."""
    text = sample_number(rng)
    if rng.bernoulli(0.04):
        return rng.choice(_PREFIXES[:5] if handwritten else _PREFIXES) + text
    if rng.bernoulli(0.012 if handwritten else 0.04):
        return text + rng.choice(_UNITS)
    if rng.bernoulli(0.02):
        return f"({text})" if handwritten or rng.bernoulli(0.6) else f"[{text}]"
    if rng.bernoulli(0.12 if handwritten else 0.03):
        return text + rng.choice(_HANDWRITTEN_SUFFIXES if handwritten else ".,*:)")
    return text


def sample_syllables(rng: Dice, vowels: str = _VOWELS, consonants: str = _CONSONANTS) -> str:
    """Sample a pronounceable lower-case pseudo-word."""
    is_vowel, letters = rng.bernoulli(0.3), []
    for _ in range(rng.choice((2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8))):
        letters.append(rng.choice(vowels if is_vowel else consonants))
        is_vowel ^= rng.bernoulli(0.7)
    return "".join(letters)


def sample_pseudo_word(rng: Dice, handwritten: bool = False) -> str:
    """Sample a pseudo-word in any letter case, a unit or a symbol."""
    if rng.bernoulli(0.05):
        return rng.choice(("&", "-", "=", "*", "...", '"', "a", "A", *_UNITS))
    # Hard negatives such as Zoo and SOLD resemble numbers. Handwriting of that shape usually is a number.
    is_digit_like = rng.bernoulli(0.02 if handwritten else 0.16)
    letters = sample_syllables(rng, "oooi", "lsszzbgd") if is_digit_like else sample_syllables(rng)
    text = rng.weighted_choice({str.lower: 4, str.capitalize: 3, str.upper: 3})(letters)
    return text + rng.choice((".", ".", ",", ":", ":", "'s", ")", "?", "!", ";")) if rng.bernoulli(0.2) else text


def sample_phrase(rng: Dice, handwritten: bool, word_probability: float) -> str:
    """Sample up to a few tokens, each a pseudo-word with `word_probability` and otherwise a number."""
    if rng.bernoulli(0.04 if handwritten else 0.09):
        return " ".join(sample_digits(rng, rng.randint(2, 7)))
    if rng.bernoulli(0.03 if handwritten else 0.16):  # a table row
        cells = (sample_integer(rng) if rng.bernoulli(0.67) else sample_decimal(rng) for _ in range(rng.randint(2, 4)))
        return " ".join(cell[:5].rstrip(".,") for cell in cells)
    count = rng.weighted_choice({1: 80, 2: 17, 3: 3} if handwritten else {1: 68, 2: 26, 3: 6})
    tokens = [
        (sample_pseudo_word if rng.bernoulli(word_probability) else _sample_amount)(rng, handwritten)
        for _ in range(count)
    ]
    while len(tokens) > 1 and sum(map(len, tokens)) > 12:
        tokens.pop()
    return " ".join(tokens)


def sample_register_entry(rng: Dice) -> str:
    """Sample the short content of one cell of a handwritten register."""
    if rng.bernoulli(0.025):
        return rng.choice('---——"')
    whole = sample_integer(rng, rng.weighted_choice({1: 18, 2: 47, 3: 27, 4: 8}))
    if rng.bernoulli(0.5):
        return whole + "." * rng.bernoulli(0.06)
    if rng.bernoulli(0.12):
        return "." + sample_digits(rng, 2)
    separator = rng.weighted_choice({".": 56, ",": 40, "-": 3, "'": 1})
    return whole[:3] + separator + sample_digits(rng, rng.choice((1, 1, 1, 2, 2)))


def sample_receipt_text(rng: Dice) -> str:
    if rng.bernoulli(0.55):
        return sample_phrase(rng, False, 0.4)
    cents = (sample_digits(rng, rng.choice((0, 1, 2, 2, 2))) + "00")[:2]
    price = sample_integer(rng, rng.choice((1, 1, 2, 2, 3))) + rng.choice("....,") + cents
    return (
        rng.choice(("{}-", "-{}", "${}", "RM{}", "RM {}", "{} A", "({})", "{}*")).format(price)
        if rng.bernoulli(0.12)
        else price
    )


def sample_meter_reading(rng: Dice) -> str:
    """Sample the text of a seven-segment display."""
    text = ("0" * rng.choice((0, 0, 0, 1, 2, 3)) + sample_integer(rng, rng.randint(1, 6)))[:8]
    if len(text) > 1 and rng.bernoulli(0.55):
        decimals = min(rng.choice((1, 1, 1, 2, 2, 3)), len(text) - 1)
        separator = ":" if decimals == 2 and len(text) < 5 and rng.bernoulli(0.5) else "."
        text = text[:-decimals] + separator + text[-decimals:]
    return "-" + text if rng.bernoulli(0.04) else text
