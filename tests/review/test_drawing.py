"""Recognising pen strokes."""

import numpy as np
import pytest

from digitlens.reader.pipeline import Reader
from digitlens.review.drawing import recognise_drawing


def trace_arc(x, y, radius, start_degrees, end_degrees):
    angles = np.radians(np.linspace(start_degrees, end_degrees, 20))
    return list(zip(x + radius * np.cos(angles), y + radius * np.sin(angles), strict=True))


# One stroke for each digit, 100 high.
STROKES = {
    "1": [(0, 0), (0, 100)],
    "2": [*trace_arc(28, 28, 28, 180, 400), (0, 100), (60, 100)],
    "3": [*trace_arc(25, 25, 25, 200, 450), *trace_arc(25, 75, 25, 270, 520)],
    "7": [(0, 0), (60, 0), (18, 100)],
    "9": [*trace_arc(26, 26, 26, 360, 0), (50, 100)],
}


def draw_number(text, gap):
    strokes, left = [], 0
    for digit in text:
        strokes.append(np.add(STROKES[digit], (left, 0)))
        left = strokes[-1][:, 0].max() + gap
    return strokes


@pytest.fixture(scope="module")
def reader():
    return Reader()


@pytest.mark.parametrize("gap", [25, 60])
@pytest.mark.parametrize("text", ["372", "911", "1", "117"])
def test_digits_form_one_number_however_widely_they_are_spaced(reader, text, gap):
    assert [token.text for token in recognise_drawing(reader, draw_number(text, gap)).tokens] == [text]


def test_gap_of_two_heights_separates_numbers(reader):
    assert [token.text for token in recognise_drawing(reader, draw_number("37", 200)).tokens] == ["3", "7"]
