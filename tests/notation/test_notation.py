# ruff: noqa: RUF001

import random
from decimal import Decimal
from fractions import Fraction

import pytest

from digitlens.notation import (
    compute_lexical_prior,
    compute_value,
    compute_value_key,
    find_numbers,
    infer_column_separators,
    infer_decimal_separator,
    is_number,
    parse_number,
    replace_decimal_separator,
)

TO_SUPERSCRIPT = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
# (group separator, decimal separator, size of the groups before the last)
LOCALES = [
    ("", ".", 3),
    ("", ",", 3),
    (",", ".", 3),
    (".", ",", 3),
    (",", ".", 2),
    ("'", ".", 3),
    ("’", ".", 3),
    ("\u2009", ",", 3),
    ("\u202f", ",", 3),
    ("\u00a0", ",", 3),
    (" ", ",", 3),
    (",", "·", 3),
]
NEGATIVE_TEMPLATES = ["-{}", "−{}", "–{}", "− {}", "-${}", "$-{}", "-€ {}", "({})", "(${})", "$ ({})", "EUR -{}"]
AFFIX_TEMPLATES = [
    ("{}", {}),
    ("+{}", {}),
    ("£{}", {"unit": "£"}),
    ("US$ {}", {"unit": "US$"}),
    ("{} €", {"unit": "€"}),
    ("{} CHF", {"unit": "CHF"}),
    ("{}%", {"unit": "%"}),
    ("{} ‰", {"unit": "‰"}),
    ("{}l", {"unit": "l"}),
    ("{} m²", {"unit": "m²"}),
    ("{} km/h", {"unit": "km/h"}),
    ("<{}", {"qualifier": "<"}),
    ("≥ {}", {"qualifier": "≥"}),
    ("<={}", {"qualifier": "≤"}),
    ("{}**", {"footnote": "**"}),
    ("{}†", {"footnote": "†"}),
    ("{}²", {"footnote": "2"}),
    *((template, {}) for template in ("~{}", "↑{}", "Ø{}", "....{}", "/{}", "—{}—", "-{}-", "={}=", "*{}*", "{} ✓")),
]


def sample_decimal(rng):
    return Decimal(rng.randrange(1, 10 ** rng.randint(1, 12))).scaleb(-rng.randint(0, 4))


def format_decimal(value, group_separator, decimal_separator, group_size):
    integer, _, fraction = f"{value:f}".partition(".")
    groups, integer = [integer[-3:]], integer[:-3]
    while integer:
        groups, integer = [integer[-group_size:], *groups], integer[:-group_size]
    return group_separator.join(groups) + (decimal_separator + fraction if fraction else "")


@pytest.mark.parametrize("locale", LOCALES)
def test_values_round_trip_through_every_notation(locale):
    rng, separator = random.Random(str(locale)), "," if locale[1] == "," else "."
    for _ in range(60):
        value = sample_decimal(rng)
        digits = format_decimal(value, *locale)
        for template, expected in AFFIX_TEMPLATES:
            number = parse_number(template.format(digits), separator)
            fields = {name: getattr(number, name) for name in ("unit", "qualifier", "footnote")}
            assert (number.value, {k: v for k, v in fields.items() if v}) == (f"{value:f}", expected), template
            assert is_number(number.text)
            assert parse_number(number.text, separator)[:2] == number[:2]
        for template in [*NEGATIVE_TEMPLATES, "${}-"]:
            assert parse_number(template.format(digits), separator, "negative").value == f"{-value:f}", template


@pytest.mark.parametrize("locale", LOCALES)
def test_value_without_a_separator_is_right_or_absent(locale):
    rng = random.Random(str(locale))
    for _ in range(200):
        value = sample_decimal(rng)
        number = parse_number(format_decimal(value, *locale))
        is_point_group = locale[0] == "." and number.text.count(".") == 1 and "," not in number.text
        assert is_point_group or number.value in (None, f"{value:f}")


@pytest.mark.parametrize("template", ["{}×10{sup}", "{} × 10{sup}", "{}x10{sup}", "{}e{plain}", "{}E{plain:+03}"])
def test_exponents_round_trip(template):
    rng = random.Random(template)
    for _ in range(100):
        mantissa, exponent = Decimal(rng.randint(100, 999)).scaleb(-2), rng.randint(-30, 30)
        text = template.format(mantissa, sup=str(exponent).translate(TO_SUPERSCRIPT), plain=exponent)
        assert Decimal(parse_number(text).value) == mantissa.scaleb(exponent)


@pytest.mark.parametrize(
    ("written", "fraction"),
    [("½", "1/2"), (" ¾", "3/4"), ("⅞", "7/8"), ("⅓", "1/3"), (" 5/16", "5/16"), ("³⁄₁₆", "3/16"), ("¹¹/32", "11/32")],
)
def test_fractions_round_trip(written, fraction):
    for whole in range(120):
        number = parse_number(f"{whole}{written}")
        assert number.text == f"{whole} {fraction}"
        assert float(number.value) == pytest.approx(whole + Fraction(fraction), rel=1e-13)


@pytest.mark.parametrize(
    ("written", "text", "value"),
    [
        ("25.00-", "-25.00", "-25.00"),
        ("420-", "-420", "-420"),
        ("1990-", "1990", "1990"),
        ("4.-", "4", "4"),
        ("(818.62)", "(818.62)", None),
        ("(-3.5)", "(-3.5)", "-3.5"),
        ("$3⁵⁹", "3.59", "3.59"),
        ("3¹⁹ €", "3.19", "3.19"),
        ("$1,299⁹⁹", "1,299.99", "1299.99"),
        ("162¹²", "162", "162"),
        ("1.3×10⁻⁴", "1.3e-4", "0.00013"),
        ("1.3·10⁻⁴", "1.3e-4", "0.00013"),
        ("10⁻³", "1e-3", "0.001"),
        ("10⁶", "1e6", "1000000"),
        ("110⁶", "110", "110"),
        ("-1.5e-3", "-1.5e-3", "-0.0015"),
        ("½", "1/2", "0.5"),
        ("7/12", "7/12", None),
        ("3.141\u2009592\u200965", "3.14159265", "3.14159265"),
        ("1.250", "1.250", "1.250"),
        ("1,250", "1,250", None),
        ("0,125", "0,125", "0.125"),
        (".49", ".49", "0.49"),
        ("007", "007", "7"),
        ("-0.0", "-0.0", "0.0"),
        ("٣٫٤", "٣.٤", "3.4"),
        ("12:45", "12:45", None),
        ("27–45", "27-45", None),
        ("0.56-.74", "0.56-.74", None),
        ("12.05.2020", "12.05.2020", None),
    ],
)
def test_parse_number_gives_text_and_value(written, text, value):
    assert parse_number(written)[:2] == (text, value)


@pytest.mark.parametrize("text", ["", "-", "n.a.", "Table 3", "3rd", "1.35 - 1.42", "4 50", "²"])
def test_parse_number_rejects_anything_but_one_number(text):
    assert parse_number(text) is None


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("No.5", ["5"]),
        ("1.250.-", ["1.250"]),
        (",75", [",75"]),
        ("--45", ["45"]),
        ("Loss ....-45", ["-45"]),
        ("Index . . .45", ["45"]),
        ("12.3±0.5", ["12.3", "0.5"]),
        ("S0LD H2O", []),
        ("12-month", ["12"]),
        ("5%-10%", ["5%", "10%"]),
        ("$5-$10", ["5", "10"]),
        ("1.35 - 1.42", ["1.35", "1.42"]),
        ("Chapter - 5", ["5"]),
        ("Balance − 5", ["-5"]),
        ("3  - 5", ["3", "-5"]),
        ("4 839", ["4", "839"]),
        ("(905) 555-0168", ["(905)", "555-0168"]),
        ("(p.57)", ["57"]),
        ("(0.2, 0.9)", ["0.2", "0.9"]),
        ("p<0.05", ["<0.05"]),
        ("1 < 2", ["1", "2"]),
        ("5814656<<<80", ["5814656", "80"]),
        ("16°23'18\"", ["16", "23", "18"]),
        ("12 3/4/2020", ["12", "3/4/2020"]),
        ("March 19,2014", ["19", "2014"]),
        ("19,2014", ["19,2014"]),
        ("25 m2 and 4cm3", ["25", "4"]),
        (".69.98", ["69.98"]),
        ("8×10", ["8", "10"]),
    ],
)
def test_find_numbers_in_running_text(text, numbers):
    assert [number.text for number in find_numbers(text)] == numbers


def test_numbers_in_arbitrary_text_are_ordered_and_keep_every_digit():
    rng = random.Random(0)
    for _ in range(4000):
        text = "".join(rng.choices("0110123456789.,-+/:%()<≥$€*²⁵⁻½×e' \u2009—g", k=rng.randint(1, 12)))
        numbers, position = find_numbers(text), 0
        for number in numbers:
            assert position <= number.start < number.end <= len(text), text
            assert len(number.source_indices) == len(number.text)
            position = number.end
            compute_value(number.text)
        digit_indices = [index for index, character in enumerate(text) if character.isdecimal()]
        is_word = sum(map(str.isalpha, text)) > 1
        assert is_word or all(any(n.start <= index < n.end for n in numbers) for index in digit_indices), text


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["21.000", "3,5"], ","),
        (["1,250", "1,250,000"], "."),
        (["1,250", "17"], None),
        (["1.5", "2,5"], None),
        (["1.5", "2,5", "3.5", "4.5", "12:45"], "."),
    ],
)
def test_infer_decimal_separator(texts, expected):
    assert infer_decimal_separator(texts) == expected


@pytest.mark.parametrize(
    ("count", "prose", "expected"),
    [(10, "Number of pupils", "."), (9, "Number of pupils", None), (10, "Preis je Liter", None)],
)
def test_many_commas_in_english_are_group_separators(count, prose, expected):
    assert infer_column_separators([[f"45,61{index}" for index in range(count)]], [prose]) == [expected]


def test_replace_decimal_separator_keeps_possible_group_separators():
    texts = ["3,5", "0,125", "1,250", "1.250,5", "12:45"]
    assert [replace_decimal_separator(text, ".") for text in texts] == ["3.5", "0.125", "1,250", "1.250,5", "12:45"]


def test_value_key_ignores_only_spelling():
    assert len({compute_value_key(text) for text in (".5", ",5", "0,5", "+0.5")}) == 1
    assert compute_value_key("1,250.5") == compute_value_key("1.250,5") == compute_value_key("1250.5")
    distinct = ["5", "05", ".5", "-5", "(5)", "<5", "5%", "5.0", "1.250", "1,250", "1250"]
    assert len(set(map(compute_value_key, distinct))) == len(distinct)


@pytest.mark.parametrize(("likely", "unlikely"), [("SOLD", "S0LD"), ("105", "1O5"), ("25g", "25q"), ("0", "O")])
def test_lexical_prior_prefers_plain_numbers_and_words(likely, unlikely):
    assert compute_lexical_prior(likely) > 3 * compute_lexical_prior(unlikely)
