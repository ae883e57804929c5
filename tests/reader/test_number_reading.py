"""Notation from pixels to values, with the bundled models."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import digitlens
from digitlens.document.flags import Flag
from support.rendering import render_text


@pytest.fixture(scope="module")
def reader():
    return digitlens.Reader()


def read_numbers(reader, image, **options):
    (page,) = reader.read(image, **options)
    return page.numbers


def test_signs_brackets_and_bounds_reach_the_values(reader):
    numbers = read_numbers(reader, render_text("-$25.00\n(125.50)\n86.40-\n<0.05"), parentheses="negative")
    assert [(number.text, number.value, number.unit, number.qualifier) for number in numbers] == [
        ("-25.00", "-25.00", "$", None),
        ("(125.50)", "-125.50", None, None),
        ("-86.40", "-86.40", None, None),
        ("<0.05", "0.05", None, "<"),
    ]


@pytest.mark.parametrize("angle", [0, 90, 180])
def test_number_cut_by_the_region_is_flagged(reader, angle):
    image = render_text("48213.75\n97124.46\n35671.92", margin=80)
    (page,) = reader.read(image)
    characters = page.numbers[0].characters
    for left, is_cut in ((characters[2].box.left - 1, True), (characters[0].box.left - 6, False)):
        mask = Image.new("1", image.size)
        mask.paste(1, (left, 0, *image.size))
        left, top, right, bottom = mask.rotate(angle, expand=True).getbbox()
        numbers = read_numbers(reader, image.rotate(angle, expand=True), region=(left, top, right - left, bottom - top))
        assert [Flag.CUT_OFF in number.flags for number in numbers] == [is_cut] * 3


@pytest.mark.parametrize("angle", [90, 270])
def test_sideways_text_on_an_upright_page_is_read(reader, angle):
    page = Image.new("RGB", (600, 500), "white")
    page.paste(render_text("Apples 511\nBarley 719\nCopper 794", 28), (20, 20))
    sideways = render_text("4275", 28).rotate(angle, expand=True)
    page.paste(sideways, (450, 320))
    numbers = read_numbers(reader, page)
    assert [number.text for number in numbers] == ["511", "719", "794", "4275"]
    left, top, right, bottom = ImageOps.invert(sideways).getbbox()
    assert np.allclose(numbers[-1].box, (450 + left, 320 + top, right - left, bottom - top), atol=5)


@pytest.mark.parametrize("is_mirrored", [True, False])
def test_faint_text_is_dropped_only_if_mirrored(reader, is_mirrored):
    page, faint_texts = Image.new("RGB", (600, 300), "white"), ["243.56", "374.26", "5745"]
    page.paste(render_text("515.95\n371.00\n893.79", 28), (20, 20))
    faint = render_text("\n".join(faint_texts), 28, foreground="#c4c4c4")
    page.paste(ImageOps.mirror(faint) if is_mirrored else faint, (350, 40))
    expected = {"515.95", "371.00", "893.79", *([] if is_mirrored else faint_texts)}
    assert {number.text for number in read_numbers(reader, page)} == expected


@pytest.mark.parametrize("side", [1, -1])
def test_text_on_an_arc_is_read(reader, side):
    text, page = "37415194236", Image.new("L", (360, 360), 255)
    for index, digit in enumerate(text):
        angle = (index - 5) * 0.17
        mask = ImageOps.invert(render_text(digit, 30).convert("L"))
        mask = mask.rotate(side * np.degrees(angle), Image.Resampling.BICUBIC, expand=True)
        x, y = 180 + 115 * np.sin(angle), 180 + side * 115 * np.cos(angle)
        page.paste(0, (round(x - mask.width / 2), round(y - mask.height / 2)), mask)
    (number,) = read_numbers(reader, page)
    assert number.text == text
    left, top, right, bottom = ImageOps.invert(page).getbbox()
    assert np.allclose(number.box, (left, top, right - left, bottom - top), atol=10)


def test_word_read_by_a_digit_classifier_is_flagged(run_cli):
    lines = [" ".join("0123456789")] * 5
    render_text("\n".join(lines)).save("digits.png")
    Path("digits.txt").write_text("\n".join(lines))
    assert run_cli("cut", "digits.png", "digits.txt", "-o", "digits.npz")[0] == 0
    assert run_cli("train", "svm", "digits.npz", "-o", "digits.model")[0] == 0
    numbers = read_numbers(digitlens.Reader("digits.model"), render_text("SOLD   1250"))
    assert [number.text for number in numbers if not number.doubtful] == ["1250"]
    assert Flag.MAY_BE_WORD in numbers[0].flags
