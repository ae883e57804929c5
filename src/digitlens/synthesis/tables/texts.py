"""Placeholder texts. The network sees only a token's length, letter case, digits and punctuation."""

from collections.abc import Callable

from digitlens.synthesis.dice import Dice

_WORD_LENGTHS = (1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6, 7, 7, 8, 8, 9, 10, 11, 13)
_KEY_TEMPLATES = (
    *("{n}", "{n}", "{n}", "{n}.", "{y}", "{y}", "{y}-99", "05/{n:02}/{y}", "{n} Jan {y}", "Jan {n}", "{c}", "AB-{c}"),
    *("{n} - 29 years", "Q1 {y}", "{n}:30", "0.{n:02}", "{n} - {n}9", "{n} to 14 years", "$5,000 - ${n},999"),
)
_KEY_EXCEPTIONS = ("{}-.74", "{} and over", "Under {}", "{} (a)", "Total")
_MISSING_MARKS = ("-", "-", "—", "..", "...", "n.a.", "NA", "(X)", "*", ":", "†", "x", "*****", "nil")


def sample_word(dice: Dice, min_length: int = 1) -> str:
    return "tableinoprsenaild"[dice.randrange(1, 5) :][: max(dice.choice(_WORD_LENGTHS), min_length)]


def sample_year(dice: Dice) -> str:
    return str(dice.randint(1880, 2030))


def sample_phrase(dice: Dice, word_count: int, case: str = "sentence", number_rate: float = 0.04) -> str:
    """Sample words in the given `case`: sentence, title, upper or lower."""
    words = []
    for index in range(word_count):
        word = sample_word(dice, 3 if index in (0, word_count - 1) else 1)
        if case == "upper":
            word = word.upper()
        elif (case == "title" and len(word) > 2) or (case == "sentence" and (not index or dice.bernoulli(0.08))):
            word = word.capitalize()
        if word_count > 1 and dice.bernoulli(number_rate):
            word = dice.choice(
                [sample_year(dice), str(dice.randrange(100)), "12-19", "4.5", "$10,000", "25%", "-", "&", "Q2", "EU-15"]
            )
        elif index and dice.bernoulli(0.12):
            word = dice.choice(
                ["({})", "({})", "{}."] if index == word_count - 1 else ["{},", "{},", "({}", "{};"]
            ).format(word)
        words.append(word)
    return " ".join(words)


def sample_prose(dice: Dice, word_count: int) -> str:
    number_rate, sentences = dice.choice([0.01, 0.05, 0.15]), []
    while word_count > 0:
        length = min(dice.randint(5, 22), word_count)
        sentences.append(sample_phrase(dice, length, number_rate=number_rate) + ".")
        word_count -= length
    return " ".join(sentences)


def create_number_sampler(dice: Dice, is_plain: bool = False) -> Callable[[], str]:
    """Return a sampler of one column's numbers. With `is_plain`, they are short and have no signs or units."""
    magnitude = dice.uniform(0, 3) if is_plain or dice.bernoulli(0.65) else dice.uniform(3, 7.5)
    spread, decimals = dice.choice([0.1, 0.4, 1, 2]), dice.choice([0, 0, 0, 1, 1, 2, 2, 3])
    grouping = "" if is_plain else dice.weighted_choice({"": 3, ",": 7, " ": 0.5})
    templates = {"{}": 22, "{}%": 2, "${}": 1.5, "$ {}": 0.5, "{} %": 0.5, "({})": 0.5, "{} kg": 0.6, "{} (4.5)": 0.7}
    templates |= {"{} ± 0.3": 0.3, "{} - 42": 0.4, "{}-42": 0.5, "12:{}": 0.4}
    template = "{}" if is_plain else dice.weighted_choice(templates)
    variant = "{}" if is_plain else dice.choice(["{}", "{}", "-{}", "({})", "{}*", "{} **", "{} a", "{} (1)", "<{}"])
    has_bare_point, missing_rate = dice.bernoulli(0.15), dice.choice([0, 0, 0, 0.05, 0.3])
    missing_mark = dice.choice(_MISSING_MARKS)

    def sample_number() -> str:
        if dice.bernoulli(missing_rate):
            return missing_mark
        text = f"{10 ** (magnitude - dice.random() * spread):,.{decimals}f}".replace(",", grouping)
        text = text[1:] if has_bare_point and text.startswith("0.") else text
        return template.format(variant.format(text) if dice.bernoulli(0.15) else text)

    return sample_number


def create_key_sampler(dice: Dice) -> Callable[[], str]:
    """Return a sampler of row keys: serial numbers, years, dates, codes or ranges."""
    template, exception_rate = dice.choice(_KEY_TEMPLATES), dice.choice([0, 0, 0.15])
    counter = iter(range(1, 10_000))

    def sample_key() -> str:
        serial = next(counter)
        key = template.format(n=serial, y=1950 + serial, c=dice.randrange(10_000, 99_999_999))
        return dice.choice(_KEY_EXCEPTIONS).format(key) if dice.bernoulli(exception_rate) else key

    return sample_key
