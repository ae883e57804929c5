import pytest

from digitlens.document.records import Alternative, Box, Token
from digitlens.reader.detection.false_positives import RecognisedRegion
from digitlens.reader.layout.lone_digits import recover_lone_digits
from digitlens.reader.regions import TextRegion

BOX = Box(0, 0, 20, 20)


@pytest.mark.parametrize(("others", "expected"), [("1 2 3 4 5", ("0", True)), ("75 76 77 78 79", ("○", False))])
def test_recover_lone_digits_ring_becomes_flagged_zero_only_among_single_digits(others, expected):
    ring = Token("○", 0.8, BOX, alternatives=[Alternative("0", 0.2)], is_number=False)
    tokens = [*(Token(text, 0.99, BOX) for text in others.split()), ring]
    (result,) = recover_lone_digits([RecognisedRegion(TextRegion.from_box(BOX), tokens)])
    assert (result.tokens[-1].text, result.tokens[-1].doubtful) == expected
