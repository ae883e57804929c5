from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

import digitlens
from digitlens import recipes
from digitlens.document.records import Box
from digitlens.glyphs import GlyphClassifier
from digitlens.reader.recognition.glyph_recogniser import GlyphRecogniser
from digitlens.reader.regions import TextRegion


def generate_lines(alphabet, seed=0, lines=8, length=30):
    return ["".join(row) for row in np.random.default_rng(seed).choice(list(alphabet), (lines, length))]


def render_page(lines, size=24, tracking=0.12):
    font, max_length = ImageFont.load_default(size), max(map(len, lines))
    page = Image.new(
        "L", (round(size * (max_length * (0.7 + tracking) + 2)), round(size * (1.6 * len(lines) + 1.4))), 235
    )
    for row, line in enumerate(lines):
        x = size
        for character in line:
            ImageDraw.Draw(page).text((round(x), size + round(1.6 * size * row)), character, 30, font)
            x += font.getlength(character) + tracking * size
    return page


def add_shading(page):
    noise = np.random.default_rng(0).normal(0, 3, page.size[::-1])
    return Image.fromarray((np.array(page) * np.linspace(0.55, 1, page.width) + noise).clip(0, 255).astype(np.uint8))


DEGRADATIONS = {
    "clean": lambda page: page,
    "negative": ImageOps.invert,
    "shaded": add_shading,
    "sloping": lambda page: page.rotate(2.5, Image.Resampling.BICUBIC, expand=True, fillcolor=235),
    "framed": lambda page: ImageOps.expand(ImageOps.expand(page, 3, 0), 9, 235),
    "small and blurred": lambda page: page.filter(ImageFilter.GaussianBlur(0.5)).reduce(2),
}


@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_cut_degraded_page_labels_every_glyph(run_cli, degradation):
    lines = generate_lines("0123456789")
    DEGRADATIONS[degradation](render_page(lines, tracking=0.2)).save("p.png")
    Path("p.txt").write_text("\n".join(lines))
    assert run_cli("cut", "p.png", "p.txt", "-o", "g.npz")[0] == 0
    data = np.load("g.npz")
    assert "".join(map(str, data["labels"])) == "".join(lines)
    model = recipes.make("1nn").fit(data["images"][:180], data["labels"][:180])
    assert model.score(data["images"][180:], data["labels"][180:]) >= 0.98


@pytest.mark.parametrize(
    "format_text",
    [
        lambda lines: "\ufeff" + "\r\n\r\n".join(lines),
        lambda lines: " ".join("".join(lines)),
        lambda lines: "\n".join("".join(lines)),
    ],
)
def test_cut_fixed_size_accepts_any_transcription_layout(run_cli, format_text):
    lines = generate_lines("aeijAGTg7.,%=", lines=3, length=12)
    render_page(lines, 32).save("p.png")
    Path("p.txt").write_bytes(format_text(lines).encode())
    assert run_cli("cut", "p.png", "p.txt", "-o", "g.npz", "--size", "26x30")[0] == 0
    assert np.load("g.npz")["images"].shape == (36, 30, 26)
    assert "".join(np.load("g.npz")["labels"]) == "".join(lines)


@pytest.mark.parametrize(
    ("modify_lines", "message"),
    [
        (lambda lines: [*lines[:2], lines[2][1:], *lines[3:]], "line 3 has 30 glyphs, but its transcription has 29"),
        (lambda lines: lines[1:], "240 glyphs in 8 lines, but 210 characters in 7"),
        (lambda lines: ["".join([*lines[:3], "5", *lines[3:5], lines[5][1:], *lines[6:]])], "from about line 4"),
        (lambda lines: generate_lines("0123456789", seed=9), "unlike their characters"),
    ],
)
def test_cut_mismatched_transcription_fails_but_writes_annotation(run_cli, modify_lines, message):
    lines = generate_lines("0123456789")
    render_page(lines, tracking=0.2).save("p.png")
    Path("p.txt").write_text("\n".join(modify_lines(lines)))
    status, _, err = run_cli("cut", "p.png", "p.txt", "-o", "g.npz", "--annotate", "cuts.png")
    assert (status, message in err) == (1, True), err
    assert (Path("cuts.png").exists(), Path("g.npz").exists()) == (True, False)


@pytest.fixture
def model(run_cli):
    lines = generate_lines("0123456789")
    render_page(lines).save("p.png")
    Path("p.txt").write_text("\n".join(lines))
    assert (
        run_cli("cut", "p.png", "p.txt", "-o", "g.npz")[0] == run_cli("train", "knn", "g.npz", "-o", "m.model")[0] == 0
    )
    return "m.model"


def test_glyph_recogniser_returns_numbers_with_punctuation_and_boxes(model):
    greyscale_image = np.array(render_page(["-12.5  3,071  9:45"], 40, 0.04))
    rows, columns = np.nonzero(greyscale_image < 128)
    expected_box = Box(columns.min(), rows.min(), np.ptp(columns), np.ptp(rows))
    strip = TextRegion(np.array([expected_box.left, expected_box.right]), np.full(2, expected_box.top + 14.0), 28)
    tokens = GlyphRecogniser(GlyphClassifier(digitlens.load(model))).recognise(greyscale_image, strip)
    assert [token.text for token in tokens] == ["-12.5", "3,071", "9:45"]
    np.testing.assert_allclose(Box.from_boxes(token.box for token in tokens), expected_box, atol=4)


def test_read_accepts_classifier_model(run_cli, model):
    render_page(["40712  958", "3366  21"], 34, 0.04).save("other.png")
    assert run_cli("read", "other.png", "--model", model)[1].split() == ["40712", "958", "3366", "21"]
