import json
import math
from zipfile import ZipFile

import cv2
import numpy as np
import pytest

from digitlens.imageops.preprocessing import DETECTOR_STRIDE, TARGET_TEXT_HEIGHT
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.scribe import Scribe
from digitlens.synthesis.word_boxes import Word
from digitlens.training.detector_targets import compute_targets
from digitlens.training.real_pages import RealImages, annotate_page

GROUPS = [f"writer{index}" for index in range(20)]


def draw_digit_blocks(pixels, left, top, count, size=(9, 16)):
    """Draw `count` hollow rectangles in a row, and return their bounding box."""
    pitch = size[0] + 4
    for x in range(left, left + count * pitch, pitch):
        cv2.rectangle(pixels, (x, top), (x + size[0] - 1, top + size[1] - 1), 30)
    return left, top, left + count * pitch - 4, top + size[1]


def draw_annotated_page():
    """Return a page with one number and one line of text, its line records and the box of the number."""
    pixels, lines = np.full((1400, 500), 220, np.uint8), []
    boxes = {"385": draw_digit_blocks(pixels, 60, 300, 3), "vente": draw_digit_blocks(pixels, 200, 300, 5)}
    for text, (left, top, right, bottom) in boxes.items():
        outline = Word.from_box(text, (left - 8, top - 9, right + 12, bottom + 5)).corners.tolist()
        lines.append({"text": text, "baseline": [[left, bottom], [right, bottom]], "outline": outline})
    return pixels, lines, boxes["385"]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("training")
    (directory / "notary_pages").mkdir()
    (directory / "lines").mkdir()
    pixels, lines, _ = draw_annotated_page()
    records = [{"file": f"{group}_1.png", "lines": lines} for group in GROUPS]
    for record in records:
        cv2.imwrite(directory / "notary_pages" / record["file"], pixels)
    (directory / "notary_pages/lines.jsonl").write_text("\n".join(map(json.dumps, records)))
    cell = np.full((20, 46), 220, np.uint8)
    draw_digit_blocks(cell, 14, 5, 2, (7, 10))
    for name in ("notaries", "daily_rainfall", "water_meters", "meter_wheels", "lcd_digits"):
        with ZipFile(directory / f"lines/{name}.zip", "w") as archive:
            archive.writestr("cell.png", cv2.imencode(".png", cell)[1].tobytes())
            rows = [f"cell.png\t{index:02}\t{group}" for index, group in enumerate(GROUPS)]
            archive.writestr("truth.tsv", "\n".join(["file\ttext\tgroup", *rows]))
    return directory


def test_compute_targets_exact_word_encodes_its_centre_line_and_height():
    targets, weights = compute_targets([Word.from_box("123", (40, 30, 100, 54))], (96, 128))
    rows, columns = np.nonzero(targets[0])
    assert (rows + 0.5) * DETECTOR_STRIDE + targets[3, rows, columns] * 24 == pytest.approx(42)
    assert targets[4, rows, columns] == pytest.approx(math.log(24 / TARGET_TEXT_HEIGHT))
    assert (columns.min() * DETECTOR_STRIDE, (columns.max() + 1) * DETECTOR_STRIDE) == (32, 108)
    assert weights[:, rows, columns].all()


def test_compute_targets_vertical_word_is_sideways_text_only():
    word = Word.from_box("123", (40, 30, 100, 54))
    horizontal, _ = compute_targets([word], (128, 128))
    vertical, weights = compute_targets([Word("123", word.corners[:, ::-1])], (128, 128))
    assert np.array_equal(vertical[2], horizontal[0].T)
    assert not vertical[0].any()
    assert not weights[3:].any()


@pytest.mark.parametrize(("supervision", "is_positive"), [("approximate", True), ("ignored", False)])
def test_compute_targets_inexact_word_supervises_neither_geometry_nor_its_edges(supervision, is_positive):
    targets, weights = compute_targets([Word.from_box("123", (40, 30, 100, 54), supervision)], (96, 128))
    assert (targets[0] * weights[0]).any() == is_positive
    assert not weights[3:].any()
    assert not weights[0, 32 // DETECTOR_STRIDE, 10:25].any()
    assert weights[0, :5].all()


def test_annotate_page_measures_numbers_and_approximates_other_text():
    pixels, lines, expected_box = draw_annotated_page()
    words, digit_height = annotate_page(pixels, lines)
    words_by_text = {word.text: word for word in words}
    assert words_by_text["385"].corners[[0, 2]].ravel() == pytest.approx(expected_box)
    assert (words_by_text["385"].supervision, words_by_text["vente"].supervision) == ("exact", "approximate")
    assert digit_height == 16


def test_real_images_training_and_validation_share_no_group(data_directory):
    def sample_labels(validation):
        images, rng = RealImages(data_directory, validation), Dice(1)
        return {images.sample_line_crop(rng).words[0].text for _ in range(200)}

    training_labels, validation_labels = sample_labels(False), sample_labels(True)
    assert (len(training_labels), len(validation_labels)) == (18, 2)
    assert training_labels.isdisjoint(validation_labels)


def test_page_tile_source_every_source_gives_finite_tiles_with_text(data_directory):
    pytest.importorskip("torch")
    from digitlens.training.page_batches import TILE_SHAPE, PageTileSource

    source, rng = PageTileSource(Scribe(None, []), data_directory), Dice(2)
    for name in source.source_weights:
        pixels, targets, weights = map(np.stack, zip(*(source.sample(rng, name) for _ in range(8)), strict=True))
        assert (pixels.shape[1:], pixels.dtype) == (TILE_SHAPE, np.float32)
        assert (
            targets.shape == weights.shape == (8, 6, TILE_SHAPE[0] // DETECTOR_STRIDE, TILE_SHAPE[1] // DETECTOR_STRIDE)
        )
        assert all(np.isfinite(array).all() for array in (pixels, targets, weights))
        assert (targets[:, 0] * weights[:, 0]).any(), name
