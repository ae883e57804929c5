"""Labels that come with a position: a form's known values, a region's transcription, and a run's results."""

import random
from pathlib import Path

import pytest
from PIL import Image

from digitlens import Reader
from digitlens.batch import ReadOptions
from digitlens.batch.archive import read_archive
from digitlens.batch.teaching import teach_from_run
from digitlens.cli import main
from digitlens.document.records import Box, Cell, Page, Table
from digitlens.errors import InputError
from digitlens.forms.definition import parse_form, save_form
from digitlens.forms.reading import FormReader
from digitlens.synthesis.alphabet import ALPHABET
from digitlens.teaching.alignment import ForcedAligner
from digitlens.teaching.known_values import find_known_pages, locate_known_values
from digitlens.teaching.located_values import extract_located_lines
from digitlens.teaching.records import LocatedPage, LocatedValue
from digitlens.teaching.run_labels import select_reliable_values
from digitlens.teaching.samples import extract_labelled_lines
from digitlens.teaching.transcriptions import LabelledInputs, find_labelled_images
from support.rendering import render_text
from support.tables import render_table

_rng = random.Random(0)
ROWS = [[str(_rng.randint(200, 999)) for _ in range(5)] for _ in range(4)]
ROWS[1][2] = "280"
KNOWN = [[f"{int(text) / 10:g}" for text in row[2:4]] for row in ROWS]  # as a spreadsheet saves them: 28, not 28.0
LABELS = [text for row in ROWS for text in row[2:4]]


@pytest.fixture(scope="module")
def reader():
    return Reader(threads=1)


@pytest.fixture
def directory(tmp_path):
    """A page of five columns, and a form for its third and fourth."""
    Image.fromarray(render_table(ROWS)).save(tmp_path / "page.png")
    columns = [{"name": "Wet", "position": 3, "decimals": 1}, {"name": "Dry", "position": 4, "decimals": 1}]
    save_form(parse_form({"tables": [{"name": "t", "columns": columns}]}), tmp_path / "form.toml")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("page.csv", [",".join(row) for row in KNOWN]),
        ("page.csv", ["Readings", "DRY;wet", *(";".join(row[::-1]).replace(".", ",") for row in KNOWN)]),
        ("all.csv", ["source,wet,dry,status", "page.png,1,1,doubtful", *(f"page.png,{a},{b},read" for a, b in KNOWN)]),
    ],
)
def test_known_values_label_only_the_columns_of_the_form(reader, directory, name, lines):
    (directory / name).write_text("\n".join(lines))
    form_reader, source = FormReader(directory / "form.toml", reader), directory / name.replace("page.csv", "page.png")
    (known,) = find_known_pages([source], form_reader.form, LabelledInputs())
    (page,) = locate_known_values(known, form_reader)
    assert [line.sample.text for line in extract_located_lines(page, reader)] == LABELS


def test_known_values_of_another_page_give_no_labels(reader, directory):
    (directory / "page.csv").write_text("11.1,10.1\n10.1,11.1\n")
    form_reader = FormReader(directory / "form.toml", reader)
    (known,) = find_known_pages([directory], form_reader.form, LabelledInputs())
    assert not any(isinstance(item, LocatedPage) for item in locate_known_values(known, form_reader))


def test_transcription_of_a_region_labels_its_values(reader, directory):
    (directory / "page.txt").write_text("\n".join(" ".join(row[2:4]) for row in ROWS))
    cells = reader.read(directory / "page.png", table=True)[0].tables[0].cells
    region = Box.from_boxes(cell.box for cell in cells if cell.column in (2, 3))
    items, aligner = find_labelled_images([directory]).items, ForcedAligner(reader, ALPHABET)
    lines = extract_labelled_lines(items, aligner, False, lambda fraction: None, region)
    assert [word for line in lines for word in line.sample.text.split()] == LABELS


def test_select_reliable_values_excludes_doubtful_and_unverified():
    def create_cell(text, confidence, status="read", **keywords):
        return Cell(0, 0, text, Box(0, 0, 9, 9), confidence, status, **keywords)

    cells = [
        create_cell("1", 0.999),
        create_cell("2", 0.2, "corrected"),
        create_cell("3", 0.6, confirmed_by=["sum"]),
        create_cell("4", 0.92),
        create_cell("5", 0.999, "doubtful", confirmed_by=["sum"]),
        create_cell("16 1/2", 0.999),
    ]
    page = Page("a.png", 1, 9, 9, tables=[Table(Box(0, 0, 9, 9), cells)])
    (selected,) = select_reliable_values([(Path("a.png"), page)], None)
    assert [value.text for value in selected.values] == ["1", "2", "3"]


@pytest.mark.slow
def test_teach_from_run_needs_no_labels_but_unchanged_files(directory, capsys):
    read_archive([directory / "page.png"], directory / "run", ReadOptions(table=True), jobs=1)
    assert main(["teach", "--from-run", str(directory / "run"), "-o", str(directory / "m.model"), "--steps", "2"]) == 0
    assert "Trained on" in capsys.readouterr().out
    assert Reader(directory / "m.model").read(directory / "page.png", table=True)[0].tables[0].rows == ROWS
    Image.fromarray(render_table(ROWS[::-1])).save(directory / "page.png")
    with pytest.raises(InputError, match="has changed since the run"):
        teach_from_run(directory / "run", directory / "other.model")


def test_located_values_in_one_token_each_give_a_sample(reader, tmp_path):
    render_text("482915").save(tmp_path / "joined.png")
    characters = reader.read(tmp_path / "joined.png")[0].numbers[0].characters
    values = [
        LocatedValue(Box.from_boxes(each.box for each in characters[start : start + 3]), text, omits_separators=True)
        for start, text in ((0, "482"), (3, "915"))
    ]
    lines = extract_located_lines(LocatedPage(tmp_path / "joined.png", 1, values), reader)
    assert [line.sample.text for line in lines] == ["482", "915"]
