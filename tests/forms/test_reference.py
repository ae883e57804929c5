"""Forms with a reference image: registration on hard layouts, writing that is hard to see, and marks."""

import random
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from digitlens import Reader
from digitlens.document.flags import Flag
from digitlens.forms.definition import load_form, parse_form, save_form
from digitlens.forms.reading import FormReader
from support.tables import simulate_photo

EXAMPLE = Path(__file__).parents[2] / "examples" / "score_form"
draw_form = runpy.run_path(str(EXAMPLE / "draw.py"))["draw_form"]
FIELDS = [{"name": "a", "box": [120, 330, 220, 76]}, {"name": "b", "box": [620, 330, 220, 76]}]


@pytest.fixture(scope="module")
def reader():
    return Reader(threads=1)


def create_form_reader(directory, reference, reader, **content):
    reference.save(directory / "reference.png")
    save_form(parse_form({"reference": "reference.png", **content}), directory / "form.toml")
    return FormReader(directory / "form.toml", reader)


def draw_grid(row_count, column_count, seed=None):
    """Return a grid of 90 x 40 cells with a title. With a `seed`, every cell holds a number; return those too."""
    page = Image.new("L", (200 + 90 * column_count, 200 + 40 * row_count), 255)
    canvas, font, rng = ImageDraw.Draw(page), ImageFont.load_default(26), random.Random(seed)
    canvas.text((100, 40), "Station log, daily readings", 0, font)
    texts = [[str(rng.randint(200, 999)) for _ in range(column_count)] for _ in range(row_count)]
    for row, column in np.ndindex(row_count, column_count):
        left, top = 100 + 90 * column, 100 + 40 * row
        canvas.rectangle((left, top, left + 90, top + 40), outline=0, width=1)
        if seed is not None:
            canvas.text((left + 45 + rng.randint(-9, 9), top + 20), texts[row][column], 0, font, "mm")
    return page, texts


@pytest.mark.parametrize(
    ("shape", "angle", "reference_seed"), [((80, 16), 2, None), ((40, 20), -1, None), ((30, 12), 1, 7)]
)
def test_form_reader_dense_grid_does_not_slip(reader, tmp_path, shape, angle, reference_seed):
    """The form covers one row near the far corner, so on a filled reference it omits most of the writing."""
    row, column = shape[0] - 3, shape[1] - 4
    columns = [{"name": name} for name in "abc"]
    table = {"name": "t", "box": [100 + 90 * column, 100 + 40 * row, 270, 40], "rows": 1, "columns": columns}
    reference, _ = draw_grid(*shape, reference_seed)
    form_reader = create_form_reader(tmp_path, reference, reader, tables=[table], filled=reference_seed is not None)
    page, texts = draw_grid(*shape, seed=1)
    (result,) = form_reader.read(page.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255))
    assert [value.text for value in result.values] == texts[row][column : column + 3]
    assert not {Flag.SLIPPED_GRID, Flag.POOR_REGISTRATION} & set(result.values[0].flags)


def test_form_reader_other_title_is_flagged_but_a_stamp_is_not(reader):
    form, form_reader = load_form(EXAMPLE / "form.toml"), FormReader(EXAMPLE / "form.toml", reader)
    (result,) = form_reader.read(draw_form(form, "Penalties to be deducted"))
    assert all(Flag.REPLACED_TEXT in value.flags for value in result.values)
    stamped = draw_form(form)
    ImageDraw.Draw(stamped).text((130, 105), "RECEIVED", 90, ImageFont.load_default(90))
    assert not any(Flag.REPLACED_TEXT in value.flags for value in form_reader.read(stamped)[0].values)


@pytest.mark.parametrize(
    ("shade", "box"),
    [(232, [620, 330, 220, 76]), (30, [580, 290, 300, 156]), (30, [620, 290, 220, 76]), (30, [620, 375, 220, 76])],
    ids=["faint", "oversized box", "box above", "box below"],
)
def test_form_reader_legible_number_is_never_silently_blank(reader, tmp_path, shade, box):
    blank = draw_form(parse_form({"reference": "none", "fields": FIELDS}))
    page = blank.copy()
    for centre, text, fill in (((230, 368), "45", 30), ((730, 368), "275", shade)):
        ImageDraw.Draw(page).text(centre, text, fill, ImageFont.load_default(48), "mm")
    form_reader = create_form_reader(tmp_path, blank, reader, fields=[FIELDS[0], {"name": "b", "box": box}])
    value = form_reader.read(page)[0].fields["b"]
    assert value.text == "275" or value.doubtful


def test_form_reader_check_boxes_and_bubbles(reader, tmp_path):
    boxes = [{"name": f"box{n}", "kind": "checkbox", "box": [120 + 200 * n, 330, 40, 40]} for n in range(4)]
    blank = draw_form(parse_form({"reference": "none", "fields": boxes}))
    for row, column in np.ndindex(4, 5):
        centre = 430 + 60 * column, 530 + 60 * row
        ImageDraw.Draw(blank).circle(centre, 20, outline=0, width=2)
        ImageDraw.Draw(blank).text(centre, "ABCDE"[column], 0, ImageFont.load_default(20), "mm")
    page = blank.copy()
    canvas = ImageDraw.Draw(page)
    canvas.line([(126, 350), (137, 364), (168, 320)], 40, 3)
    canvas.rectangle((522, 332, 558, 368), 60)
    canvas.rectangle((728, 338, 752, 362), 215)  # erased
    for row, column in [(0, 2), (2, 0), (2, 4), (3, 1)]:
        canvas.circle((430 + 60 * column, 530 + 60 * row), 17, 50)
    column = {"name": "answer", "kind": "bubbles", "options": list("ABCDE")}
    table = {"name": "questions", "box": [400, 500, 300, 240], "rows": 4, "columns": [column]}
    form_reader = create_form_reader(tmp_path, blank, reader, fields=boxes, tables=[table])
    (result,) = form_reader.read(simulate_photo(np.array(page), turn=3))
    assert [(value.text, value.status) for value in result.values] == [
        *[("1", "read"), ("0", "read"), ("1", "read"), ("0", "doubtful")],
        *[("C", "read"), ("", "blank"), ("A E", "doubtful"), ("B", "read")],
    ]
