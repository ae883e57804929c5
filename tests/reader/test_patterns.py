import itertools
import json
import random
import re

import numpy as np
import pytest

import digitlens
from digitlens.cli import main
from digitlens.document.flags import Flag
from digitlens.document.records import Box, Token
from digitlens.errors import UsageError
from digitlens.reader.recognition.automaton import Automaton
from digitlens.reader.recognition.cascade import Cascade, ConstrainedRecogniser
from digitlens.reader.regions import TextRegion
from support.recognisers import ScriptedRecogniser
from support.rendering import render_text

TEMPERATURE = r"\d{2}\.\d"
BLANK_LINE = np.full((32, 400), 255, np.uint8), TextRegion.from_box(Box(0, 0, 400, 32))


def read(symbols, pattern):
    return ConstrainedRecogniser(Cascade(ScriptedRecogniser(symbols)), pattern).recognise(*BLANK_LINE)


def summarise_tokens(tokens):
    return [(token.text, token.reason) for token in tokens if token.is_number]


def generate_pattern(rng, depth=0):
    if depth == 2 or rng.random() < 0.3:
        atom = rng.choice(["1", "2", r"\.", r"\d", "[1.]", "[^1]", "."])
    else:
        parts = [generate_pattern(rng, depth + 1) for _ in range(2)]
        atom = "(" + rng.choice(["", "|"]).join(parts) + ")"
    return atom + rng.choice(["", "", "?", "*", "+", "{2}", "{0,2}", "+?"])


def test_automaton_matches_re():
    rng = random.Random(0)
    texts = ["".join(text) for length in range(1, 5) for text in itertools.product("12.", repeat=length)]
    for _ in range(120):
        pattern = rng.choice(["{}", "^{}$"]).format(generate_pattern(rng))
        automaton = Automaton(pattern, "12.")
        matching = [text for text in texts if re.fullmatch(pattern, text)]
        assert [text for text in texts if automaton.matches(text)] == matching, pattern
        assert all(automaton.accepts_prefix(text[:end]) for text in matching for end in range(len(text)))


@pytest.mark.parametrize(
    ("pattern", "expected_message"),
    [
        (r"(\d)\1", "backreference"),
        (r"(?=1)\d", "lookahead"),
        (r"(?<!1)\d", "lookbehind"),
        (r"\b\d", "word boundary"),
        (r"\d++", "possessive"),
        (r"\d{2", "can't read '{'"),
        (r"(\d", "not a regular expression"),
        (r"(\d{999}){999}", "smaller counts"),
        (r"((){9999}){9999}", "smaller counts"),
        (r"\d+Ω", "can't read 'Ω'"),
        ("", "matches no characters"),
    ],
)
def test_automaton_with_unsupported_pattern_names_construct(pattern, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        digitlens.read(render_text("12"), pattern=pattern)


def test_pattern_selects_most_probable_match():
    rng = random.Random(1)
    for _ in range(25):
        symbols = []
        for _ in range(3):
            weights = np.array([rng.uniform(0.2, 1) for _ in range(3)])
            symbols.append(dict(zip(["1", "7", rng.choice("0489")], weights / weights.sum(), strict=True)))
        readings = {
            "".join(text): np.prod([symbol[c] for symbol, c in zip(symbols, text, strict=True)])
            for text in itertools.product(*symbols)
        }
        pattern = r"[0-4]\d[5-9]"
        (token,) = read(symbols, pattern)
        assert token.text == max((text for text in readings if re.fullmatch(pattern, text)), key=readings.get)


def test_pattern_resolves_ambiguous_character():
    (token,) = read([{"7": 0.55, "1": 0.45}, "2"], r"[0-2]\d")
    assert (token.text, token.doubtful) == ("12", False)
    assert [character.text for character in token.characters] == ["1", "2"]


@pytest.mark.parametrize("written", ["125", "12,5", "12 5", ["1", "2", {"7": 0.99, ".": 0.01}, "5"]])
def test_pattern_flags_forced_match(written):
    (token,) = read(written, TEMPERATURE)
    assert (token.text, token.reason) == ("12.5", Flag.PATTERN_MISMATCH)
    assert token.confidence < 0.9


def test_pattern_offers_unconstrained_text_as_alternative():
    assert read("125", TEMPERATURE)[0].alternatives[0].text == "125"


@pytest.mark.parametrize("written", ["1898", "-12.5", "112.5", "12.55", "7"])
def test_pattern_flags_mismatch_without_changing_it(written):
    assert summarise_tokens(read(written, TEMPERATURE)) == [(written, Flag.PATTERN_MISMATCH)]


def test_pattern_leaves_words_unchanged():
    tokens = read("Total $12.5 13.4kg 1898 20.1%", TEMPERATURE)
    assert summarise_tokens(tokens) == [("12.5", None), ("13.4", None), ("1898", Flag.PATTERN_MISMATCH), ("20.1", None)]
    assert [token.text for token in tokens if not token.is_number] == ["Total", "$", "kg", "%"]


@pytest.mark.parametrize(
    ("written", "pattern", "numbers"),
    [
        ("1 2 3 4", r"\d{4}", ["1234"]),
        ("12 34", r"\d+", ["12", "34"]),
        ("12.5 13.4", r"\d+.\d", ["12.5", "13.4"]),
        ("12 345 and 7", r"\d{1,3}( \d{3})*", ["12 345", "7"]),
        ("Ref AB1234.", r"[A-Z]{2}\d{4}", ["AB1234"]),
        ("Ref AB 1234", r"(?i)[a-z]{2}\d{4}", ["AB1234"]),
    ],
)
def test_pattern_determines_token_boundaries(written, pattern, numbers):
    assert summarise_tokens(read(written, pattern)) == [(number, None) for number in numbers]


def test_pattern_does_not_match_part_of_longer_number():
    assert summarise_tokens(read("1 2 3 4 5", r"\d{4}")) == [(digit, Flag.PATTERN_MISMATCH) for digit in "12345"]


def test_pattern_validates_non_ctc_recogniser():
    class Other:
        def recognise(self, image, region):
            return [Token(text, 1.0, Box(0, 0, 1, 1)) for text in ("12.5", "125")]

    assert summarise_tokens(ConstrainedRecogniser(Other(), TEMPERATURE).recognise(*BLANK_LINE)) == [
        ("12.5", None),
        ("125", Flag.PATTERN_MISMATCH),
    ]


def test_read_command_applies_pattern(tmp_path, capsys):
    render_text("23.5\n68924").save(tmp_path / "page.png")
    assert main(["read", str(tmp_path / "page.png"), "--pattern", TEMPERATURE, "-f", "jsonl", "-j", "1"]) == 0
    fitting, other = (line["numbers"][0] for line in json.loads(capsys.readouterr().out)["lines"])
    assert (fitting["text"], fitting["doubtful"], other["doubtful"]) == ("23.5", False, True)
