import pytest
from PIL import Image

import digitlens
from support.rendering import render_text


def compose_photo(*placements):
    """Return a white image with each (text, font size, left, top) on it."""
    photo = Image.new("L", (900, 500), 255)
    for text, size, left, top in placements:
        photo.paste(render_text(text, size=size).convert("L"), (left, top))
    return photo


def test_read_display_returns_only_the_largest_number():
    photo = compose_photo(("Serial 20481933", 22, 300, 20), ("385.07", 90, 150, 130), ("230 V", 22, 300, 420))
    (page,) = digitlens.read(photo, display=True)
    assert [(number.text, number.doubtful) for number in page.numbers] == [("385.07", False)]


def test_read_display_with_two_similar_numbers_is_flagged():
    (page,) = digitlens.read(compose_photo(("385.07", 70, 150, 20), ("642.95", 70, 150, 260)), display=True)
    assert [number.reason for number in page.numbers] == ["more than one number"]


def test_read_display_without_numbers_is_empty():
    assert digitlens.read(compose_photo(("Litres", 60, 150, 130)), display=True)[0].numbers == []


@pytest.mark.parametrize("size", [20, 120])
def test_read_display_in_a_large_photo_finds_digits_of_any_size(size):
    photo = Image.new("L", (1600, 1200), 255)
    photo.paste(compose_photo(("385.07", size, 150, 130)), (300, 400))
    (number,) = digitlens.read(photo, display=True)[0].numbers
    assert number.text == "385.07"
    assert 450 < number.box.left < 450 + 2 * size
