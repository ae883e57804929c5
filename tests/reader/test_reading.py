import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import digitlens
from digitlens.document.records import Box, Character, Token
from digitlens.errors import InputError, ModelError
from digitlens.reader.detection.detector import DetectionResult
from digitlens.reader.regions import TextRegion
from digitlens.storage import write_model
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.rendered_text import crop_to_foreground
from digitlens.synthesis.scribe import Scribe
from support.rendering import render_text

PAGE = "4172 3845 2093\n5531 7264 1847\n3908 4425 7713\n2654 1370 5482"


def read(image, **options):
    (page,) = digitlens.read(image, **options)
    return page


def insert_spaces(text):
    return render_text(text.replace(" ", "    "), 28)


def get_foreground_box(image):
    return cv2.boundingRect((np.asarray(image.convert("L")) < 128).astype(np.uint8))


@pytest.mark.parametrize(
    "text",
    "-37.25 +4 .5 0.00 007 2,468.13 3.579,24 11111 80000 09:41 1:2500 24/12/1987 75%".split(),  # noqa: SIM905
)
def test_read_preserves_number_text(text):
    assert read(render_text(text)).text == text


@pytest.mark.parametrize("digit", "0123456789")
@pytest.mark.parametrize(("size", "margin"), [(30, 2), (420, 30)])
def test_read_single_digit_is_not_rotated(digit, size, margin):
    page = read(render_text(digit, size, margin))
    assert (page.text, page.rotation) == (digit, 0)


def test_read_full_height_stroke_returns_one():
    image = np.zeros((16, 16), np.uint8)
    image[:, 7:10] = 255
    assert read(image).text == "1"


@pytest.mark.parametrize("size", [11, 16, 60, 200])
def test_read_large_page_detects_any_text_size(size):
    sheet = Image.new("RGB", (1700, 2200), "white")
    sheet.paste(render_text("35724", size), (900, 1500))
    assert read(sheet).text == "35724"


def test_read_detects_mixed_text_sizes():
    sheet = Image.new("RGB", (900, 700), "white")
    sheet.paste(render_text("42", 220), (20, 20))
    sheet.paste(render_text("7315", 16), (500, 600))
    assert read(sheet).text == "42\n7315"


@pytest.mark.parametrize(
    ("foreground", "background"), [("white", "black"), ("#f0e000", "white"), ("#e02020", "#208830")]
)
def test_read_handles_any_text_colour(foreground, background):
    assert read(render_text("8352", foreground=foreground, background=background)).text == "8352"


@pytest.mark.parametrize("degrees", [90, 180, 270, 6, -12, 97])
def test_read_rotated_page_returns_source_boxes(degrees):
    image = insert_spaces(PAGE).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    page = read(image)
    assert page.text == PAGE
    assert page.rotation == pytest.approx(degrees, abs=1.5)
    boxed = np.zeros((image.height, image.width), bool)
    for box in (number.box for number in page.numbers):
        boxed[box.top : box.bottom, box.left : box.right] = True
    assert boxed[np.asarray(image.convert("L")) < 128].mean() > 0.93
    assert boxed.mean() < 0.5


@pytest.mark.parametrize("text", ["69", "96 66 99", "6090"])
def test_read_symmetric_digits_are_not_rotated(text):
    page = read(insert_spaces(text))
    assert (page.text, page.rotation) == (text, 0)


def test_read_omits_words_by_default():
    image = render_text("Paid   $9.00   for   12kg")
    assert read(image).text == "9.00 12"
    assert {"Paid", "for"} <= {word.text for word in read(image, words=True).words}


def test_read_digit_like_words_returns_no_numbers():
    assert read(render_text("SOLD   OIL   BOSS\nIsle   Zoo   loose")).numbers == []


def test_read_ruled_noisy_page_returns_no_numbers():
    noise = np.random.default_rng(1).normal(215, 6, (500, 700))
    sheet = Image.fromarray(noise.clip(0, 255).astype(np.uint8))
    draw, chance = ImageDraw.Draw(sheet), random.Random(1)
    for x in range(40, 600, 70):
        draw.rectangle((x, 60, x + 70, 140), outline=20, width=2)
    for y in range(200, 500, 45):
        draw.line((0, y, 700, y), 110)
    for _ in range(12):
        draw.circle((chance.randrange(700), chance.randrange(500)), 1.5, 30)
    assert read(sheet).numbers == []


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1), (3, 3), (2, 40000)])
def test_read_degenerate_size_returns_blank_page(shape):
    assert read(np.random.default_rng(0).integers(250, 256, shape, np.uint8)).numbers == []


def test_read_boxes_match_foreground():
    image = render_text("40785", 60)
    (number,) = read(image).numbers
    assert number.box == pytest.approx(get_foreground_box(image), abs=6)
    columns = np.flatnonzero(np.diff((np.asarray(image.convert("L")) < 128).any(0))).reshape(-1, 2)
    assert [character.text for character in number.characters] == list("40785")
    for character, (left, right) in zip(number.characters, columns, strict=True):
        assert (character.box.left, character.box.right) == pytest.approx((left, right), abs=6)
        assert 0.9 < character.confidence <= 1


def test_read_region_returns_page_coordinates():
    sheet = Image.new("RGB", (600, 400), "white")
    sheet.paste(render_text("523"), (20, 20))
    sheet.paste(render_text("847"), (380, 270))
    (number,) = read(sheet, region=(350, 250, 400, 400)).numbers
    assert number.text == "847"
    assert number.box == pytest.approx(read(sheet).numbers[1].box, abs=4)
    with pytest.raises(InputError, match="region misses"):
        read(sheet, region=(600, 0, 10, 10))


def test_read_dense_page_keeps_reading_order():
    chance = random.Random(2)
    text = "\n".join(" ".join(str(chance.randrange(100, 1000)) for _ in range(22)) for _ in range(30))
    assert read(render_text(text.replace(" ", "   "), 17)).text == text


def test_read_blended_digits_are_flagged_with_alternative():
    three, eight = (np.asarray(render_text(digit, 40).resize((60, 70)).convert("L"), float) for digit in "38")
    readings = [
        read((three * (1 - share) + eight * share).astype(np.uint8)).numbers[0] for share in np.linspace(0, 1, 41)
    ]
    assert [(number.text, number.doubtful) for number in (readings[0], readings[-1])] == [("3", False), ("8", False)]
    torn = min(readings, key=lambda number: number.confidence)
    assert torn.doubtful
    assert {torn.text, torn.alternatives[0].text} == {"3", "8"}


@pytest.mark.parametrize(("score", "expected"), [(0.68, [("6", True)]), (0.56, [])])
def test_read_illegible_crop_is_flagged_if_detected(score, expected):
    reader, box = digitlens.Reader(), Box(30, 10, 14, 20)
    region = replace(TextRegion.from_box(Box(0, 0, 120, 40)), score=score)
    prediction = Token("6", 0.04, box, [Character("6", 0.1, box)], flags=("low confidence",))
    reader.detector = SimpleNamespace(detect_text=lambda grey: DetectionResult([region], 0))
    reader.recogniser = SimpleNamespace(recognise=lambda grey, region: [prediction])
    (page,) = reader.read(np.random.default_rng(0).integers(100, 200, (40, 120), np.uint8))
    assert [(number.text, number.doubtful) for number in page.numbers] == expected


def test_read_recognises_handwriting():
    rng, renderer = Dice(5), Scribe(font_directories=[])
    texts = [str(rng.randrange(100, 100000)) for _ in range(150)]
    actual = [read(255 - renderer.render_text(rng, "hand", text).mask).text.replace(" ", "") for text in texts]
    assert sum(a == b for a, b in zip(actual, texts, strict=True)) >= 0.75 * len(texts)


@pytest.mark.parametrize("size", [16, 24, 40])
def test_read_keeps_single_spaced_numbers_separate(size):
    rng = random.Random(size)
    rows = [[str(rng.randrange(10 ** rng.randint(2, 4))) for _ in range(6)] for _ in range(8)]
    image, font = Image.new("L", (18 * size, 14 * size), 255), ImageFont.load_default(size)
    for line, row in enumerate(rows):
        x = size
        for text in row:
            ImageDraw.Draw(image).text((x, size * (1 + 1.5 * line)), text, 0, font)
            x += font.getlength(text) + 0.28 * size  # Helvetica's space; this face's own is unusually thin.
    page = read(image)
    written = [text for row in rows for text in row]
    assert not [number.text for number in page.numbers if number.text not in written and not number.doubtful]
    assert sum(number.text in written for number in page.numbers) >= 44


@pytest.mark.parametrize("stretch", [0.5, 2.2])
def test_read_recognises_horizontally_scaled_print(stretch):
    image = render_text("4096.85", 40)
    assert read(image.resize((round(image.width * stretch), image.height))).text == "4096.85"


def test_read_ambiguous_decimal_separator_is_one_reading():
    point, comma = (
        np.asarray(render_text(f"38{mark}5", 40).convert("L").crop((0, 0, 115, 68)), float) for mark in ".,"
    )
    for share in np.linspace(0, 1, 11):
        (number,) = read((point * (1 - share) + comma * share).astype(np.uint8)).numbers
        assert number.text.replace(",", ".") == "38.5"
        assert number.confidence > 0.8
        assert not {"38.5", "38,5"} & {alternative.text for alternative in number.alternatives}


def test_read_price_without_point_is_flagged():
    (price,) = read(render_text("14 50")).numbers
    assert (price.text, price.doubtful) == ("14.50", True)
    whole, cents = read(render_text("Total  14 50")).numbers
    assert (whole.text, cents.text, whole.alternatives[0].text) == ("14", "50", "14.50")
    assert whole.doubtful
    assert not any(number.doubtful for number in read(render_text("14     50")).numbers)


def test_read_is_independent_of_thread_count():
    images = [insert_spaces(PAGE), render_text("12.5"), render_text("3", 300)] * 3
    alone, shared = digitlens.Reader(threads=1), digitlens.Reader(threads=3)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(shared.read, images)) == [alone.read(image) for image in images]


def test_reader_with_corrupt_network_raises_model_error(tmp_path):
    write_model(tmp_path / "bad.model", "recogniser", {"alphabet": " 01"}, {"network.onnx": b"not a network"})
    with pytest.raises(ModelError, match="damaged"):
        digitlens.Reader(tmp_path / "bad.model")


def test_read_imports_no_heavy_library(tmp_path):
    render_text("12").save(tmp_path / "a.png")
    code = "import sys, digitlens; digitlens.read(sys.argv[1]); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "a.png"], capture_output=True, text=True, check=True
    )
    assert not {"torch", "sklearn", "numba", "matplotlib", "scipy"} & set(result.stdout.split())


def test_read_preserves_digits_at_any_spacing():
    rng, renderer = Dice(6), Scribe(font_directories=[])
    for gap in range(0, 40, 2):
        digits = [
            np.pad(crop_to_foreground(renderer.render_text(rng, "type", digit).mask)[0], ((0, 0), (0, gap + 3)))
            for digit in "73524"
        ]
        line = np.hstack([cv2.resize(digit, (digit.shape[1], 32)) for digit in digits])
        assert read(255 - np.pad(line, 20)).text.replace(" ", "") == "73524"


@pytest.mark.parametrize("degrees", [-18, 18])
def test_read_keeps_sloping_number_above_smaller_text(degrees):
    image = Image.new("L", (800, 600), 255)
    ImageDraw.Draw(image).text((150, 240), "40793528", 0, font_size=96)
    for left in (160, 470):
        ImageDraw.Draw(image).text((left, 360), "1526", 0, font_size=26)
    page = read(image.rotate(degrees, Image.Resampling.BICUBIC, fillcolor=255))
    assert sorted(number.text for number in page.numbers) == ["1526", "1526", "40793528"]
