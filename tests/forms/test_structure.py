import random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from digitlens import Reader
from digitlens.document.flags import Flag
from digitlens.document.records import Box, Token, Value
from digitlens.errors import InputError
from digitlens.forms.definition import FieldSpec, parse_form, save_form
from digitlens.forms.fields import FieldReader
from digitlens.forms.merged_rows import split_merged_rows
from digitlens.forms.reading import FormReader
from digitlens.forms.table_rows import ValueRow
from digitlens.forms.table_selection import TableRow
from digitlens.reader.cell_content import extract_cell_content
from digitlens.reader.tables import RecognisedCell, RecognisedTable
from digitlens.reader.tables.cell_results import CellResult
from support.tables import render_paragraph, render_table

NAMES = ("max", "min", "mean")
CHECKS = [
    {"kind": "mean", "table": "days", "rows": "day", "of": ["max", "min"], "total": "mean"},
    {"kind": "sum", "table": "days", "rows": "day", "total_row": "total"},
]


def generate_rows():
    rng, rows = random.Random(0), []
    for length in (3, 4):
        extremes = [(2 * rng.randint(120, 170), 2 * rng.randint(60, 100)) for _ in range(length)]
        days = np.array([(high, low, (high + low) // 2) for high, low in extremes])
        rows += [*days.tolist(), days.sum(0).tolist()]
    return rows


ROWS = generate_rows()
EXPECTED = [f"{value / 10:.1f}" for row in ROWS for value in row]


@pytest.fixture(scope="module")
def reader():
    return Reader(threads=1)


@pytest.fixture(scope="module")
def page():
    """A table whose three columns of interest lie between two others, with no decimal points."""
    rng = random.Random(1)
    rows = [[str(value) for value in (rng.randint(200, 299), *row, rng.randint(200, 299))] for row in ROWS]
    return render_table([["Wet", "Max", "Min", "Mean", "Dry"], *rows])


def create_form_reader(directory, reader, positions=(None,) * 3, checks=CHECKS, **content):
    columns = [{"name": name, "decimals": 1, "position": each} for name, each in zip(NAMES, positions, strict=True)]
    table = {"name": "days", "row_pattern": "(day{3,6} total)+", "columns": columns}
    save_form(parse_form({"tables": [table], "checks": checks, **content}), directory / "form.toml")
    return FormReader(directory / "form.toml", reader)


def test_form_reader_without_reference_finds_columns_by_their_checks(reader, page, tmp_path):
    Image.fromarray(np.rot90(page)).save(path := tmp_path / "042_1969.png")
    form_reader = create_form_reader(tmp_path, reader, file_name=r"(?P<station>\d+)_(?P<year>\d{4})")
    (result,) = form_reader.read(path)
    cells = result.values[2:]
    assert {name: value.text for name, value in result.fields.items()} == {"station": "042", "year": "1969"}
    assert [value.text for value in cells] == [value.value for value in cells] == EXPECTED
    assert [value.row_kind for value in cells[::3]] == ["day"] * 3 + ["total"] + ["day"] * 4 + ["total"]
    assert not any(value.doubtful or value.evidence for value in result.values)
    assert cells[0].box.top > cells[1].box.top and cells[0].box.left < cells[3].box.left


def test_form_reader_ambiguous_columns_are_flagged_until_positions_are_given(reader, page, tmp_path):
    (result,) = create_form_reader(tmp_path, reader, checks=CHECKS[1:]).read(page)
    assert all(Flag.AMBIGUOUS_COLUMNS in value.flags for value in result.values)
    (result,) = create_form_reader(tmp_path, reader, (2, 3, 4), CHECKS[1:], file_name=r"(?P<year>\d{4})").read(page)
    assert [value.text for value in result.values] == ["", *EXPECTED]
    assert [value.reason for value in result.values if value.doubtful] == [Flag.FILE_NAME_MISMATCH]


def test_form_reader_page_without_table_is_refused(reader, tmp_path):
    with pytest.raises(InputError, match="no table fits the columns of 'days'"):
        create_form_reader(tmp_path, reader).read(render_paragraph(["No readings were taken in 1969"], 36))


def test_split_merged_rows_separates_only_a_row_with_two_lines(reader):
    lines = [["278"], ["304"], ["286", "259"], ["263"]]
    contents, cells = [], []
    for index, texts in enumerate(lines):
        image = Image.new("L", (140, 130))
        for line, text in enumerate(texts):
            ImageDraw.Draw(image).text((70, 45 + 36 * line), text, 220, ImageFont.load_default(40), "mm")
        contents.append(extract_cell_content(np.array(image), Box(0, 0, 140, 130), 30, 20))
        cells.append([RecognisedCell(index, 0, Box(0, 80 * index, 140, 80 if index > 1 else 40), CellResult([]))])
    table = RecognisedTable(None, cells, lambda cell: contents[cell[0]])
    rows = [ValueRow([Value("x", "?", cell.box, 0.1, "doubtful")]) for (cell,) in cells]
    field_reader = FieldReader(FieldSpec(name="x", decimals=1), reader.recogniser, words=False)
    result = split_merged_rows([TableRow(table, row) for row in cells], rows, [field_reader])
    assert [row.values[0].text for row in result] == ["?", "?", "28.6", "25.9", "?"]


@pytest.mark.parametrize(("text", "expected"), [("SO", "doubtful"), ("absent", "text")])
def test_field_reader_flags_only_words_that_resemble_digits(reader, text, expected):
    field_reader, box = FieldReader(FieldSpec(name="x", range=[0, 99]), reader.recogniser, False), Box(0, 0, 40, 20)
    assert field_reader.build_value(CellResult([Token(text, 0.99, box, is_number=False)]), box).status == expected
