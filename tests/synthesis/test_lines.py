# ruff: noqa: RUF001

import gzip
import re
import struct
from itertools import pairwise

import numpy as np
import pytest

from digitlens.errors import InputError
from digitlens.imageops import preprocessing
from digitlens.synthesis.alphabet import ALPHABET, SUPERSCRIPT_DIGITS, THIN_SPACE, normalise_label
from digitlens.synthesis.config import STYLE_WEIGHTS, LineMixture
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.glyph_sets import extract_skeleton
from digitlens.synthesis.lexicon import MAX_LABEL_LENGTH, Lexicon
from digitlens.synthesis.lines import draw_line
from digitlens.synthesis.notation_texts import sample_notation
from digitlens.synthesis.pages import Stock, draw_page
from digitlens.synthesis.rendered_text import BASELINE, DIGIT_HEIGHT
from digitlens.synthesis.scribe import Scribe
from support.rendering import render_text


@pytest.fixture(scope="module")
def renderer(tmp_path_factory):
    """A renderer with Pillow's font and ten-glyph fixtures in the file formats of the real glyph sets."""
    directory, labels = tmp_path_factory.mktemp("glyphs"), np.arange(10, dtype=np.uint8)
    dark = np.array([render_text(str(label), 30, 4).convert("L").resize((28, 28)) for label in labels])
    (directory / "mnist").mkdir()
    (directory / "mnist/train-images-idx3-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">4I", 0x803, 10, 28, 28) + (255 - dark).tobytes())
    )
    (directory / "mnist/train-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">2I", 0x801, 10) + labels.tobytes())
    )
    np.savez(directory / "swiss.npz", images=dark, labels=labels)
    for name in ("optdigits32", "semeion"):
        np.savez(directory / name, images=255 - dark, labels=labels)
    np.savez(directory / "nist_sd19.npz", images=dark, labels=labels, classes=labels.astype(str))
    strokes = {"stroke_offsets": np.arange(0, 51, 5), "glyph_offsets": np.arange(11), "labels": labels}
    strokes["points"] = np.random.default_rng(0).uniform(0, 100, (50, 2))
    np.savez(directory / "pendigits.npz", **{f"train_{name}": value for name, value in strokes.items()})
    return Scribe(directory, font_directories=[])


@pytest.fixture(scope="module")
def lines(renderer):
    rng = Dice(3)
    return [draw_line(rng, renderer) for _ in range(500)]


def get_widths(rendered, character):
    """Return the width of each occurrence of `character`, in digit heights."""
    boxes = rendered.boxes[[c == character for c in rendered.text]]
    return ((boxes[:, 2] - boxes[:, 0]) / DIGIT_HEIGHT).tolist()


def test_generator_same_seed_gives_same_pixels(renderer):
    def generate_pixels(seed):
        rng, text_cache = Dice(seed), Stock(renderer)
        samples = [draw_line(rng, renderer) for _ in range(20)]
        samples += [draw_page(rng, text_cache, 120, 160) for _ in range(10)]
        return [sample.pixels.tobytes() for sample in samples]

    assert generate_pixels(1) == generate_pixels(1) != generate_pixels(2)


def test_draw_line_labels_are_normalised(lines):
    assert [normalise_label(line.text) for line in lines] == [line.text for line in lines]


def test_draw_line_labelled_characters_lie_inside_crop(lines):
    for line in lines:
        assert (len(line.pixels), len(line.boxes)) == (preprocessing.LINE_HEIGHT, len(line.text))
        if line.condition == "upright":
            centres = (line.boxes[:, :2] + line.boxes[:, 2:]) / 2
            assert ((centres > -1) & (centres < np.add(line.pixels.shape[::-1], 1))).all(), line.text


def test_draw_line_width_allows_ctc_alignment(lines):
    for line in lines:
        repeat_count = sum(first == second for first, second in pairwise(line.text))
        assert line.pixels.shape[1] // preprocessing.TIME_STEP_WIDTH >= len(line.text) + repeat_count


@pytest.mark.parametrize("condition", ["empty", "mirrored"])
def test_draw_line_without_readable_text_has_empty_label(renderer, condition):
    rng, mixture = Dice(0), LineMixture(conditions={condition: 1})
    assert {draw_line(rng, renderer, mixture=mixture).text for _ in range(20)} == {""}


def test_draw_line_follows_mixture(renderer):
    rng, mixture = Dice(0), LineMixture({"type": 1}, {"upright": 1}, printed_texts={"digit": 1})
    assert all(re.fullmatch("[0-9]", draw_line(rng, renderer, mixture=mixture).text) for _ in range(30))


@pytest.mark.parametrize(("styles", "message"), [({"crayon": 1}, "crayon"), ({"hand": 0}, "positive sum")])
def test_line_mixture_invalid_weights_raise(styles, message):
    with pytest.raises(ValueError, match=message):
        LineMixture(styles=styles)


@pytest.mark.parametrize("style", STYLE_WEIGHTS)
def test_render_text_boxes_contain_foreground(renderer, style):
    rng = Dice(4)
    for rendered in (renderer.render_text(rng, style, "3.8.5") for _ in range(10)):  # The points prevent ligatures.
        in_box = np.zeros(rendered.mask.shape, bool)
        for left, top, right, bottom in (rendered.boxes + np.array([-3, -3, 3, 3])).clip(0).astype(int):
            assert rendered.mask[top:bottom, left:right].any()
            in_box[top:bottom, left:right] = True
        assert rendered.mask[in_box].sum() > 0.85 * rendered.mask.sum()


@pytest.mark.parametrize(("text", "expected"), [("₹ 5", "5"), ("③", "3"), ("2¾", "2¾"), ("○ ● ✓", "○ ● ✓")])
def test_render_type_missing_glyph_is_composed_or_unlabelled(renderer, text, expected):
    assert renderer.render_type(Dice(0), text).text == expected


def test_render_type_superscripts_are_small_and_raised(renderer):
    rng = Dice(1)
    for superscript in SUPERSCRIPT_DIGITS:
        _, top, _, bottom = renderer.render_type(rng, "7" + superscript, clean=True).boxes[1]
        assert bottom - top < 0.8 * DIGIT_HEIGHT
        assert bottom < BASELINE - 0.3 * DIGIT_HEIGHT


def test_render_type_thin_space_is_narrower_than_ambiguous_space(renderer):
    rng = Dice(2)
    thin, plain = (
        [width for _ in range(40) for width in get_widths(renderer.render_type(rng, f"12{space}345", True), space)]
        for space in (THIN_SPACE, " ")
    )
    assert max(thin) < min(plain)


def test_render_handwriting_filler_is_longer_than_minus(renderer):
    rng = Dice(2)
    rendered = [renderer.render_text(rng, "hand", "-5—") for _ in range(60)]
    minus, filler = (np.array([get_widths(line, dash) for line in rendered]) for dash in "-—")
    assert np.median(minus) < 0.85 < np.quantile(filler, 0.1)


def test_sample_notation_covers_every_added_symbol():
    rng, lexicon = Dice(0), Lexicon()
    sampled = {c for _ in range(12_000) for c in normalise_label(sample_notation(rng, lexicon))}
    assert {c for c in ALPHABET[ALPHABET.index("@") + 1 :] if not c.isalpha()} <= sampled


def test_lexicon_word_list_supplies_only_spellable_words(tmp_path):
    (tmp_path / "words").write_text("Zürich\nМосква\n", encoding="utf-8")
    rng, lexicon = Dice(0), Lexicon(tmp_path / "words")
    labels = [lexicon.sample_label(rng) for _ in range(300)]
    assert any("Zürich" in label for label in labels)
    assert all(normalise_label(label) and len(label) <= MAX_LABEL_LENGTH for label in labels)


def test_alphabet_has_no_duplicates():
    assert len(set(ALPHABET)) == len(ALPHABET)


@pytest.mark.parametrize(
    ("text", "expected"),
    [(" −3·5  m² ", "-3.5 m²"), ("1\u202f000’", f"1{THIN_SPACE}000'"), ("e\u0301ſt", "ést"), ("", ""), ("5 Ж", None)],
)
def test_normalise_label_maps_variants_or_returns_none(text, expected):
    assert normalise_label(text) == expected


def test_extract_skeleton_thick_ring_gives_circle():
    ring = np.abs(np.hypot(*np.ogrid[-14:15, -14:15]) - 10) < 3
    radii = np.hypot(*(np.vstack(extract_skeleton(ring.astype(np.uint8) * 255)) - 0.5).T)
    assert radii == pytest.approx(np.full(len(radii), 0.5), abs=0.06)


def test_scribe_missing_glyph_set_names_file(tmp_path):
    with pytest.raises(InputError, match="train-images-idx3-ubyte"):
        Scribe(tmp_path)
