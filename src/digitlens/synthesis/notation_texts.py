"""Samples numbers with signs, bounds, footnotes, exponents, fractions, units and other notation.

The strings may contain typographic variants, such as `−` and `①`; rendering maps them to their labels.
"""

# ruff: noqa: RUF001, RUF002

import re
import string

from digitlens.synthesis import texts
from digitlens.synthesis.alphabet import CIRCLED_DIGITS, SUPERSCRIPT_DIGITS, THIN_SPACE, VULGAR_FRACTIONS
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.lexicon import MAX_LABEL_LENGTH, Lexicon

_TO_SUPERSCRIPT = str.maketrans(string.digits + "-", SUPERSCRIPT_DIGITS + "⁻")
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_UNITS = """
    g g g l l l L m m s h t K W V A kg mg µg µm µl ml mL dl cl km cm mm m² m² m³ m³ cm² cm³ km² ft² in ft lb lbs oz kWh
    MW Hz kHz dB Pa hPa bar mol °C °F ° km/h m/s mg/l g/l s⁻¹ min ms yr k M bn B GB MB pcs x × p ¢ st nd rd th am pm ppm
""".split()  # noqa: SIM905
_MISSING_VALUES = """
    n.a. n.a. n.a n/a N/A NA na n.d. ND n.s. NS nil - – – — — .. ... : * ** † ‡ # x X (X) (NA) (D) (-) § ~ -- ? % ±
""".split()  # noqa: SIM905


def _sample_quantity(rng: Dice) -> str:
    if rng.bernoulli(0.2):
        return texts.sample_grouped(rng, ",." if rng.bernoulli(0.8) else ".,", 0.55)
    return texts.sample_decimal(rng) if rng.bernoulli(0.55) else texts.sample_integer(rng, rng.randint(1, 4))


def _sample_superscript(rng: Dice, digit_count: int) -> str:
    return texts.sample_digits(rng, digit_count).translate(_TO_SUPERSCRIPT)


# What replaces each `{name}` of a template.
_FIELD_SAMPLERS = {
    "n": _sample_quantity,
    "int": lambda rng: texts.sample_integer(rng, rng.choice((1, 2, 2, 3))),
    "whole": lambda rng: texts.sample_integer(rng, rng.randint(1, 5)),
    "dec": lambda rng: texts.sample_digits(rng, 1) + "." + texts.sample_digits(rng, rng.randint(1, 3)),
    "d": lambda rng: texts.sample_digits(rng, 1),
    "dd": lambda rng: texts.sample_digits(rng, 2),
    "ddd": lambda rng: texts.sample_digits(rng, 3),
    "sup": lambda rng: _sample_superscript(rng, rng.choice((1, 1, 1, 2))),
    "cents": lambda rng: _sample_superscript(rng, 2),
    "thin": lambda rng: texts.sample_grouped(rng, THIN_SPACE + rng.choice(".,")),
    "swiss": lambda rng: texts.sample_grouped(rng, rng.choice("'’") + ".", 0.5),
    "money": lambda rng: texts.sample_grouped(rng, ",.", 0.85),
    "year": texts.sample_year,
    "day": lambda rng: str(rng.randint(1, 31)),
    "month": lambda rng: rng.choice(_MONTHS)[: rng.choice((3, 9))],
    "minus": lambda rng: rng.choice("--−−–"),
    "dash": lambda rng: rng.choice("-–"),
    "cur": lambda rng: rng.choice("$$$$$£€€" if rng.bernoulli(0.45) else "¥¥¢₹₹₩₽₺₪₱₫฿₦₴¤¤₡₡₲₵₸₭₮"),
    "bound": lambda rng: rng.choice("<<>>≤≤≥≥"),
    "sign": lambda rng: rng.choice("~~~≈↑↑↓↓→←▲▲▼▼ØØØ±+§#×"),
    "note": lambda rng: rng.choice(("*", "*", "**", "**", "***", "†", "†", "‡", "§", "a", "b")),
    "frac": lambda rng: rng.choice("½½½¼¼¾¾" if rng.bernoulli(0.5) else VULGAR_FRACTIONS),
    "quarter": lambda rng: rng.choice("½½¼¾"),
    "typed": lambda rng: rng.choice(("1/2", "1/4", "3/4", "1/3", "2/3", "1/8", "3/8", "5/8", "7/8", "5/16")),
    "unit": lambda rng: rng.choice(_UNITS),
    "dots": lambda rng: "." * rng.randint(3, 12) if rng.bernoulli(0.65) else " ".join("." * rng.randint(3, 7)),
    "chevrons": lambda rng: "<" * rng.randint(1, 8),
    "circled": lambda rng: rng.choice(CIRCLED_DIGITS),
    "ring": lambda rng: rng.choice("○○○●"),
    "missing": lambda rng: rng.choice(_MISSING_VALUES),
    "code": lambda rng: "".join(rng.choices(string.ascii_uppercase, k=rng.randint(1, 3))),
    "letter": lambda rng: rng.choice("ABCDEFGHJKLMNPQRSTUVWXYZ"),  # Alone, O and I cannot be told from digits.
    "_": lambda rng: " " * rng.bernoulli(0.3),
}
# Templates of one kind are separated by " ; ". `{word}` is a word of the lexicon, and `{_}` an optional space.
_PRINTED_TEMPLATE_WEIGHTS = {
    "{minus}{_}{n} ; {minus}{n} ; {n}- ; {money}- ; {minus}{cur}{n} ; {cur}{minus}{n} ; +{n} ; {minus}{n}%": 11,
    "({n}) ; ({money}) ; ({cur}{n}) ; {cur}({n}) ; ({d}) ; ({minus}{dec}) ; {int} ({dec}) ; ({n}%) ; [{int}]": 7,
    "({ddd}) {ddd}-{dd}{dd} ; {ddd}-{dd}{dd} ; {d}) {word} ; ({d}) {word} ; {int}. {word} ; ({dec}, {dec})": 2.5,
    "{bound}{_}{n} ; {bound}{dec} ; {bound}{int} ; p{bound}0.{dd} ; n = {int}": 7,
    "{n}{sup} ; {n}{sup} ; {n}{sup} ; {int}{sup} ; {n}{sup}) ; {word}{sup} ; {sup} {word}": 7,
    "{n}{note} ; {dec}{note} ; {minus}{dec}{note}": 4,
    "{cur}{int}{cents} ; ${int}{cents} ; {int}{cents} ; {int}.{cents} ; {int}{cents} €": 4,
    "{dec}×10{sup} ; {dec}×10⁻{sup} ; {dec} × 10{sup} ; {dec} × 10⁻{sup} ; {d}×10⁻{sup} ; 10⁻{sup} ; {d}x10{sup}": 5,
    "{dec}e{int} ; {dec}e-{d} ; {dec}E+{dd} ; {dec}E-{dd} ; {d}.{d}e{dd} ; {d}e-{dd}": 2.5,
    "{int}{frac} ; {int}{frac} ; {int}{frac} ; {int}{_}{frac} ; {frac} ; {int}{frac} {unit} ; {int}{frac}%": 8,
    "{int} {typed} ; {int} {typed} ; {typed} ; {int}{sup}/{dd}": 2,
    "{thin} ; {thin} ; {thin} ; {thin} ; {minus}{thin} ; {thin} € ; {int} {ddd}": 7,
    "{swiss}": 2.5,
    "{dots}{_}{n} ; {word}{_}{dots}{_}{int} ; {word}{_}{dots} ; {dots} ; {int}{dots} ; ___{int} ; {word} ____": 4,
    "{sign}{_}{n} ; {sign}{int} ; {sign}{n} ; ~{n} ; {n}{_}↑ ; {n}{_}↓": 15,
    "{cur}{_}{n} ; {cur}{int} ; {n}{_}{cur}": 11,
    "{n}{_}{unit} ; {int}{unit} ; {d}.{d}{unit} ; {int} {unit} ; {int}g ; {d}.{d}l ; {int} m² ; {int} cm³": 9,
    "{n}{_}‰ ; {d}.{d}{_}‰ ; {n}{_}% ; {n}%": 4,
    "{int}{dash}{int} ; {dec} {dash} {dec} ; {year}{dash}{dd} ; {year}/{dd} ; {dd}:{dd} ; {int}×{int} ; {int}+": 4,
    "{dec}±{dec} ; {n} ± {dec}": 2,
    "{month} {day}, {year} ; {day} {month} {year} ; {year}-{dd}-{dd} ; {dd}/{dd}/{year} ; {day}-{month}-{dd}": 3,
    "{int}°{dd}'{dd}\" ; {int}°{dd}′{dd}″ ; {int}° {dd}' ; {int}°{dd}'N ; {d}'{d}\" ; {dec}°": 2.5,
    "{int}°{dd}’{dd}” ; {int}°{dd}’{dd}” ; {int}° {dd}’ {dd}” ; {d}’{d}” ; {int}”": 1.5,
    "{letter} ; {letter} ; {letter} {letter} ; {letter} {d}": 3,
    "/{int} ; /{dd} ; {int}/{int} ; (p.{int}) ; p.{_}{int} ; No.{_}{int} ; {code}-{whole} ; {code}{whole}": 4,
    "{whole}{chevrons}{dd} ; {code}{chevrons}{code} ; {ddd}|{dd} ; {int} | {int} ; {int}|{int}": 3,
    "{circled} ; {circled} ; {circled} {circled} {circled} ; {circled} {word}": 3,
    "{ring} ; {ring} ; {ring} {ring} {ring} ; {int} {ring} {ring} ; {ring} {word} ; {ring} {int} ; {n} ✓ ; ✓": 5,
    "{missing}": 6,
}
_HANDWRITTEN_TEMPLATE_WEIGHTS = {
    "—{whole}— ; —{whole}— ; —{whole} ; {whole}— ; {n}— ; -{whole}- ; {whole}.— ; {whole},—": 26,
    "={whole}= ; ={whole}= ; {whole}= ; ={n} ; #{whole}# ; *{whole}* ; {whole}/- ; {whole}/= ; {whole}.-": 18,
    "{whole} ✓ ; {n}{_}✓ ; ✓ {whole} ; ✓": 15,
    "-{whole} ; -{n} ; +{n} ; ({n}) ; <{n} ; >{int} ; ~{int} ; {int}?": 16,
    "{int}{quarter} ; {int}{quarter} ; {quarter} ; {int} {typed}": 10,
    "{int}° ; {int}°{dd}' ; {d}'{ddd} ; {int}×{int} ; {int}/{dd} ; {day}/{d}/{dd} ; {day}.{d}.{dd}": 11,
    "{int}{cents}": 2,
}


def sample_notation(rng: Dice, lexicon: Lexicon, handwritten: bool = False) -> str:
    """Sample a number with notation. In print it sometimes has a word before or after it."""
    templates = rng.weighted_choice(_HANDWRITTEN_TEMPLATE_WEIGHTS if handwritten else _PRINTED_TEMPLATE_WEIGHTS)
    samplers = {**_FIELD_SAMPLERS, "word": lexicon.sample_title}
    text = re.sub(r"\{(\w+)\}", lambda match: samplers[match[1]](rng), rng.choice(templates.split(" ; ")))
    if not handwritten and rng.bernoulli(0.24):
        title = lexicon.sample_title(rng)
        extended = f"{title}{':' * rng.bernoulli(0.3)} {text}" if rng.bernoulli(0.75) else f"{text} {title.lower()}"
        return extended if len(extended) <= MAX_LABEL_LENGTH else text
    return text
