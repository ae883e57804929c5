import re

import cv2
import numpy as np
import pytest

from digitlens.imageops.preprocessing import LINE_HEIGHT
from digitlens.synthesis import page_layouts
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.display_lines import draw_display_line
from digitlens.synthesis.display_panels import Panel, draw_counter_panel, draw_segment_panel
from digitlens.synthesis.display_scenes import draw_display_scene
from digitlens.synthesis.page_canvas import PageCanvas
from digitlens.synthesis.pages import Stock
from digitlens.synthesis.scribe import Scribe
from digitlens.synthesis.segments import render_segments
from digitlens.synthesis.word_boxes import Word, split_words


@pytest.fixture(scope="module")
def renderer():
    return Scribe(None, [])


def compute_word_mask(words, shape):
    mask = np.zeros(shape, np.uint8)
    for word in words:
        cv2.fillConvexPoly(mask, word.corners.round().astype(np.int32), 1)
    return mask.astype(bool)


def test_display_line_any_seed_frames_every_digit_of_one_reading(renderer):
    rng = Dice(1)
    for line in (draw_display_line(rng, renderer) for _ in range(120)):
        assert re.fullmatch(r"-?\d+([.:]\d+)?", line.text)
        assert (line.pixels.dtype, len(line.pixels), len(line.boxes)) == (np.uint8, LINE_HEIGHT, len(line.text))
        digit_boxes = line.boxes[[character.isdigit() for character in line.text]]
        centres = (digit_boxes[:, :2] + digit_boxes[:, 2:]) / 2
        assert ((centres > 0) & (centres < line.pixels.shape[::-1])).all()
        assert (np.diff(centres[:, 0]) > 0).all()


def test_display_line_same_seed_gives_same_pixels(renderer):
    first, second, other = (draw_display_line(Dice(seed), renderer).pixels.tobytes() for seed in (1, 1, 2))
    assert first == second != other


@pytest.mark.parametrize("draw_panel", [draw_segment_panel, draw_counter_panel])
def test_panel_with_wide_gaps_has_one_word_spanning_all_characters(renderer, draw_panel):
    rng = Dice(2)
    for panel in (draw_panel(rng, renderer) for _ in range(40)):
        (reading,) = (word for word in panel.words if word.supervision == "exact")
        assert reading.corners[[0, 2], 0] == pytest.approx([panel.boxes[:, 0].min(), panel.boxes[:, 2].max()])


def test_render_segments_with_unlit_cells_keeps_them_faint_and_outside_the_boxes():
    rng, peaks = Dice(3), []
    for rendered in (render_segments(rng, "44", 1.0, unlit_cell_count=2) for _ in range(40)):
        peaks.append(rendered.mask[:, : max(1, int(rendered.boxes[0, 0]) - 6)].max() / rendered.mask.max())
    assert 0.03 < max(peaks) < 0.4


@pytest.mark.parametrize("text_height", [12, 30])
def test_display_scene_any_view_puts_the_word_on_the_reading(renderer, text_height):
    pixels = np.full((60, 120), 255, np.uint8)
    pixels[14:46, 20:100] = 0
    panel = Panel(pixels, [Word.from_box("reading", (20, 14, 100, 46))], np.empty((0, 4)), 25)
    rng, text_cache = Dice(4), Stock(renderer)
    intensities = []
    for _ in range(15):
        scene = draw_display_scene(rng, text_cache, lambda: panel, 192, 256, text_height)
        for word in scene.words:
            if word.text == "reading" and ((word.corners > 0) & (word.corners < (256, 192))).all():
                intensities.append(np.median(scene.pixels[compute_word_mask([word], scene.pixels.shape)]))
                assert 0.5 * text_height < word.height < 1.3 * text_height
    assert len(intensities) > 8
    assert max(intensities) < 40


def test_draw_rotated_text_word_box_contains_the_foreground(renderer):
    canvas = PageCanvas(Dice(5), Stock(renderer), 150, 100, "type", "phrase")
    canvas.draw_rotated_text(renderer.render_text(Dice(5), "type", "2587"), 30, 20, 20)
    mask = compute_word_mask(canvas.words, canvas.text_layer.shape)
    assert canvas.text_layer[mask].sum() > 0.9 * canvas.text_layer.sum()


def test_split_words_leader_dots_and_rings_belong_to_no_word():
    text = "○ab....1.5✓ -"
    boxes = np.array([(index, 0, index + 1, 9) for index in range(len(text))])
    words = split_words(text, boxes, 0, 9)
    assert [(word.text, *word.corners[:2, 0]) for word in words] == [("ab", 1, 3), ("1.5", 7, 10)]


def test_layout_without_text_draws_distractors_but_no_words(renderer):
    canvases = [PageCanvas(Dice(seed), Stock(renderer), 96, 128, "type", "phrase") for seed in range(30)]
    for canvas in canvases:
        page_layouts.draw_without_text(canvas, 20)
    assert not any(canvas.words for canvas in canvases)
    assert sum(canvas.distractor_layer.any() for canvas in canvases) > 20
