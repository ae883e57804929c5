"""The notation stages, on tokens laid out from text, so that no test here depends on a model."""

# ruff: noqa: RUF001

import random
import re

import cv2
import numpy as np
import pytest

from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Box, Cell, Character, Page, Table
from digitlens.reader.layout.numbers import assign_values, flag_truncated_numbers, resolve_notation
from digitlens.reader.layout.reading_order import arrange_lines
from digitlens.reader.number_tokens import split_word
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.recognition.candidates import pool_candidates
from digitlens.reader.recognition.ctc import Hypothesis

PITCH, HEIGHT, LINE_PITCH, MARGIN = 12, 20, 40, 60


def lay_out_tokens(text, confidence=0.99, jitter=0, left=MARGIN):
    """Return the tokens of monospaced `text`. `jitter` moves every other character up, as in handwriting."""
    tokens = []
    for row, line in enumerate(text.splitlines()):
        for word in re.finditer(r"[^ ]+", line):
            characters = []
            for column, symbol in enumerate(word[0], word.start()):
                top, height = MARGIN + row * LINE_PITCH - jitter * (column % 2), HEIGHT
                if symbol in "-—":
                    top, height = top + 9, 2
                characters.append(Character(symbol, confidence, Box(left + column * PITCH, top, PITCH - 1, height)))
            tokens += split_word(characters, confidence)
    return tokens


def build_page(tokens, image=None):
    return RecognisedPage(np.full((800, 800), 255, np.uint8) if image is None else image, 0, 0.0, [], tokens)


def resolve_numbers(text, pattern=None, **keywords):
    matches = re.compile(pattern).fullmatch if pattern else None
    page = resolve_notation(build_page(lay_out_tokens(text, **keywords)), None, matches)
    return [token for line in arrange_lines(page.tokens) for token in line.numbers]


def compute_values(text, **options):
    page = Page("page.png", 1, 800, 800, lines=arrange_lines(resolve_numbers(text)))
    assign_values(page, **options)
    return [number.value for number in page.numbers]


def test_candidates_are_pooled_by_value():
    def compute_probability(*texts):
        return pool_candidates([Hypothesis(text, 1 / len(texts), ()) for text in texts], "")[0].probability

    assert compute_probability("-1,5", "-$1.5", "1.5-", "-1.5*") > 0.99
    for other in ("15", "-1.5", "(1.5)", "<1.5"):
        assert compute_probability("1.5", other) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- 25.00", [("-25.00", None)]),
        ("Change    - $ 25.00", [("-25.00", "$")]),
        ("$ 5", [("5", "$")]),
        ("Size 25 m²", [("25", "m²")]),
        ("16 1/2", [("16 1/2", None)]),
        ("9 ¾ kg", [("9 3/4", "kg")]),
        ("1.3 × 10⁻⁴", [("1.3e-4", None)]),
        ("1.3 × 10²", [("1.3e2", None)]),
        ("Result: ≥ 124", [("≥124", None)]),
        ("( 7.5 )", [("(7.5)", None)]),
        ("4 907 948", [("4907948", None)]),
        ("2 050,5", [("2050,5", None)]),
        ("21 732 €", [("21732", "€")]),
        ("21 732      13 400", [("21732", None), ("13400", None)]),
        ("457 343", [("457", None), ("343", None)]),
        ("4     039", [("4", None), ("039", None)]),
        ("1 555 123 4567", [("1", None), ("555", None), ("123", None), ("4567", None)]),
        ("1.35 - 1.42", [("1.35", None), ("1.42", None)]),
        ("Chapter - 5", [("5", None)]),
        ("-     25", [("25", None)]),
        ("March 19,2014", [("19", None), ("2014", None)]),
        ("16     1/2", [("16", None), ("1/2", None)]),
    ],
)
def test_spaced_numbers_are_joined(text, expected):
    numbers = resolve_numbers(text)
    assert [(number.text, number.unit) for number in numbers] == expected
    assert not any(number.doubtful for number in numbers)
    assert all("".join(character.text for character in number.characters) == number.text for number in numbers)


def test_joining_keeps_every_digit():
    rng = random.Random(0)
    words = ["-", "+", "$", "<", "(", ")", "5", "12", "050", "345", "1/2", "1.5", ".25", "kg", "of", "*", " ", "   "]
    for _ in range(300):
        text = "\n".join(" ".join(rng.choices(words, k=6)) for _ in range(3))
        assert re.findall(r"\d", " ".join(number.text for number in resolve_numbers(text))) == re.findall(r"\d", text)


@pytest.mark.parametrize("text", ["- 15 countries", "Balance - 25.00"])
def test_dash_that_may_be_punctuation_is_flagged(text):
    (number,) = resolve_numbers(text)
    assert number.flags == (Flag.AMBIGUOUS_SIGN,)


def test_pattern_keeps_parts_separate_and_flags_a_lost_sign():
    assert [number.text for number in resolve_numbers("4 907 948", r"\d{1,3}")] == ["4", "907", "948"]
    assert [(n.text, n.flags) for n in resolve_numbers("- 25", r"\d+")] == [("25", (Flag.PATTERN_MISMATCH,))]


@pytest.mark.parametrize(("text", "printed", "handwritten"), [("420-", "-420", "420"), ("—35", "-35", "35")])
def test_dash_is_a_sign_in_print_and_a_filler_by_hand(text, printed, handwritten):
    assert [resolve_numbers(text, jitter=jitter)[0].text for jitter in (0, 5)] == [printed, handwritten]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4 50", ["4.50?"]),
        ("Total   4 50", ["4?", "50?"]),
        ("27 00", ["27.00?"]),
        ("7.10\n4 50\n8.25", ["7.10", "4.50?", "8.25"]),
        ("4      50", ["4", "50"]),
        ("12 34 56", ["12", "34", "56"]),
        ("1.5 2.5\n3.5 4.5\n28.427.4", ["1.5", "2.5", "3.5", "4.5", "28.4?", "27.4?"]),
        ("1.25\n2.50\n3.75\n425\n5.00", ["1.25", "2.50", "3.75", "425?", "5.00"]),
        ("1998\n11.25\n12.50\n13.75\n15.00", ["1998", "11.25", "12.50", "13.75", "15.00"]),
        ("1.25\n2,50\n3.75\n4.00", ["1.25", "2.50", "3.75", "4.00"]),
        ("1.25      5.5\n2,50      6.5\n          7.5", ["1.25", "5.5", "2.50", "6.5", "7.5"]),
        ("0.125\n1,250\n0.875\n2.000", ["0.125", "1.250", "0.875", "2.000"]),
        ("1.25\n1,250\n3.75\n4.00", ["1.25", "1,250", "3.75", "4.00"]),
    ],
)
def test_page_decides_decimal_points(text, expected):
    assert [number.text + "?" * number.doubtful for number in resolve_numbers(text)] == expected


def test_text_layer_is_never_rewritten_or_flagged():
    text = "1.25\n2,50\n3.75\n4 50\n425\n5.00"
    assert [(n.text, n.doubtful) for n in resolve_numbers(text, confidence=1.0)] == [(t, False) for t in text.split()]


@pytest.mark.parametrize(("column", "other"), [("125 250 3.75 400 512", "375"), ("1.2 2.5 37 4.0 5.1", "3.7")])
def test_column_selects_the_alternative_with_its_format(column, other):
    tokens = lay_out_tokens(column.replace(" ", "\n"))
    tokens[2].alternatives = [Alternative("9" + other, 0.3), Alternative(other, 0.2)]
    odd = resolve_notation(build_page(tokens)).tokens[2]
    assert (odd.text, odd.flags, odd.alternatives[0].text) == (other, (Flag.FORMAT_COERCED,), column.split()[2])


@pytest.mark.parametrize(("tail_top", "expected"), [(70, ["2.97"]), (88, ["2.97", "1"])])
def test_tail_of_a_digit_is_no_number(tail_top, expected):
    tokens = lay_out_tokens("2.97") + split_word([Character("1", 0.9, Box(94, 84, 8, 20))], 0.9)
    image = np.full((200, 200), 255, np.uint8)
    cv2.line(image, (106, 60), (103, 78), 0, 2)
    cv2.line(image, (104 if tail_top < 80 else 100, tail_top), (95, 103), 0, 2)
    assert [token.text for token in resolve_notation(build_page(tokens, image)).tokens] == expected


def draw_digits(tokens, levels=None):
    """Return a page on which each digit of `tokens` is a ring, of its grey level in `levels` or else black."""
    image = np.full((200, 300), 255, np.uint8)
    for index, character in enumerate(character for token in tokens for character in token.characters):
        left, top, width, height = character.box
        if character.text.isdecimal():
            cv2.rectangle(
                image, (left + 3, top + 1), (left + width - 4, top + height - 2), (levels or {}).get(index, 0)
            )
    return image


@pytest.mark.parametrize(
    ("text", "marks", "expected"),
    [
        ("553", [(80, 69, 92, 71)], "-553"),
        ("553", [(40, 69, 92, 71)], "553"),
        ("553", [(60, 69, 72, 71), (80, 69, 92, 71)], "553"),
        ("553", [(80, 78, 92, 80)], "553"),
        ("-671", [(100, 69, 109, 71)], "-671"),
        ("-671", [(30, 69, 109, 71)], "671"),
        (".740", [(104, 77, 107, 80)], ".740"),
        (".740", [(left, 77, left + 3, 80) for left in (68, 80, 92, 104)], "740"),
    ],
)
def test_ink_before_a_number_decides_its_prefix(text, marks, expected):
    tokens = lay_out_tokens(text, left=100)
    image = draw_digits(tokens)
    for left, top, right, bottom in marks:
        image[top:bottom, left:right] = 0
    assert [token.text for token in resolve_notation(build_page(tokens, image)).tokens] == [expected]


def test_point_on_a_dotted_line_is_kept_among_decimals():
    tokens = lay_out_tokens(".74\n1.25\n2.50\n3.75", left=100)
    image = draw_digits(tokens)
    for left in (68, 80, 92, 104):
        image[77:80, left : left + 3] = 0
    number = resolve_notation(build_page(tokens, image)).tokens[0]
    assert (number.text, number.flags) == (".74", (Flag.AMBIGUOUS_POINT,))


@pytest.mark.parametrize(("radius", "is_flagged"), [(5, True), (12, False)])
def test_eight_as_wide_as_the_rings_around_it_is_flagged(radius, is_flagged):
    tokens = lay_out_tokens("8")
    image = draw_digits(tokens)
    for x in range(100, 280, 40):
        cv2.circle(image, (x, 150), radius, 0)
    assert resolve_notation(build_page(tokens, image)).tokens[0].doubtful == is_flagged


@pytest.mark.parametrize(("level", "expected"), [(225, "84.4"), (100, "8.884.4")])
def test_faint_leading_eights_are_unlit_segments(level, expected):
    tokens = lay_out_tokens("8.884.4")
    assert resolve_notation(build_page(tokens, draw_digits(tokens, {0: level, 2: level}))).tokens[0].text == expected


@pytest.mark.parametrize(
    ("red_indices", "is_stamp", "expected"),
    [((4, 5), False, "0031.94"), (range(6), False, "003194"), ((3,), False, "003194"), ((4, 5), True, "003194")],
)
def test_red_wheels_are_decimals(red_indices, is_stamp, expected):
    tokens, pixels = lay_out_tokens("003194"), np.full((200, 200, 3), 255, np.uint8)
    for index, character in enumerate(tokens[0].characters):
        cell = pixels[character.box.top : character.box.bottom, character.box.left : character.box.right]
        cell[:, :5] = 20
        if index in red_indices:
            cell[:, slice(5, 8) if is_stamp else slice(5)] = 190, 30, 30
    assert resolve_notation(build_page(tokens), pixels).tokens[0].text == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1.250\n1,250", {}, ["1.250", None]),
        ("1.250", {"decimal": ","}, ["1250"]),
        ("1,250", {"decimal": ","}, ["1.250"]),
        ("21.000        3,5", {}, ["21000", "3.5"]),
        ("1.250      1.250\n2,5        2.5", {}, ["1250", "1.250", "2.5", "2.5"]),
        ("1.722\n875\n21.000", {}, ["1722", "875", "21000"]),
        ("100\n1.722\n2.875", {}, ["100", "1.722", "2.875"]),
        ("(8.5)     <0.05     12:45", {}, [None, "0.05", None]),
        ("(8.5)", {"parentheses": "negative"}, ["-8.5"]),
    ],
)
def test_values_follow_option_then_column_then_page(text, options, expected):
    assert compute_values(text, **options) == expected


def test_cells_get_values_and_one_separator():
    rows = [["Price", "Mass"], ["1.25", "1.500 kg"], ["2,50", "2,5*"], ["3.75", "<7"], ["(4.00)", "1 - 2"]]
    box = Box(0, 0, 1, 1)
    cells = [Cell(i, j, text, box, 0.99, "read") for i, row in enumerate(rows) for j, text in enumerate(row)]
    assign_values(Page("page.png", 1, 9, 9, tables=[Table(box, cells)]))
    assert [cell.value for cell in cells] == [None, None, "1.25", "1500", "2.50", "2.5", "3.75", "7", None, None]
    assert (cells[4].text, cells[3].unit, cells[5].footnote, cells[7].qualifier) == ("2.50", "kg", "*", "<")


def find_cut_numbers(tokens, image):
    flag_truncated_numbers(build_page(tokens, image), image, Box(0, 0, *image.shape[::-1]), None)
    return [token.text for token in tokens if Flag.CUT_OFF in token.flags]


@pytest.mark.parametrize(("shape", "expected"), [((400, 400), ["138"]), ((400, 135), []), ((100, 400), [])])
def test_number_at_the_edge_is_flagged_unless_the_image_is_trimmed(shape, expected):
    assert find_cut_numbers(lay_out_tokens("138   9.412", left=2), np.full(shape, 255, np.uint8)) == expected


@pytest.mark.parametrize(("shadow", "expected"), [("gradual", ["138"] * 5), ("sharp", []), ("none", [])])
def test_short_number_in_the_binding_is_flagged(shadow, expected):
    distances = np.abs(np.arange(600) - MARGIN)
    depth = {"gradual": np.exp(-distances / 70), "sharp": distances < 50, "none": 0 * distances}[shadow]
    image = np.tile(220 - 100 * depth, (400, 1)).astype(np.uint8)
    assert find_cut_numbers(lay_out_tokens("138     9.412   9.453\n" * 5), image) == expected


def test_dash_stays_on_its_line():
    assert [line.text for line in arrange_lines(lay_out_tokens("12    -    7\n-     3    4"))] == ["12 - 7", "- 3 4"]
