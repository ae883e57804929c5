import csv
import io
import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
from PIL import Image, ImageDraw

from digitlens import Reader
from digitlens.errors import InputError
from digitlens.forms.definition import load_form, parse_form, save_form
from digitlens.forms.reading import FormReader
from support.score_form import EXAMPLE, FIELDS, FORM, SCORES, render_filled_form
from support.tables import generate_cells, render_paragraph, render_table, simulate_photo, stack_images

TEXTS = [*FIELDS.values(), *(text for row in SCORES for text in row)]


def render_other_layout():
    table = {"name": "laps", "box": [320, 570, 800, 560], "rows": 7, "columns": [{"name": name} for name in "abc"]}
    form = parse_form({"reference": "none", "tables": [table]})
    return np.array(runpy.run_path(str(EXAMPLE / "draw.py"))["draw_form"](form))


@pytest.fixture(scope="module")
def reader():
    return Reader(threads=1)


@pytest.fixture(scope="module")
def form_reader(reader):
    return FormReader(EXAMPLE / "form.toml", reader)


def create_form_reader(directory, reference, reader, **content):
    Image.fromarray(reference).save(directory / "reference.png")
    save_form(parse_form({"reference": "reference.png", **content}), directory / "form.toml")
    return FormReader(directory / "form.toml", reader)


@pytest.mark.parametrize(
    "distortion", [{}, {"turn": -7}, {"turn": 183}, {"turn": 90}, {"turn": 4, "keystone": 0.2, "bend": 0.008}], ids=str
)
def test_form_reader_photographed_page_reads_every_field(form_reader, distortion):
    (page,) = form_reader.read(simulate_photo(render_filled_form(), **distortion))
    assert [value.text for value in page.values] == TEXTS
    assert [value.status == "blank" for value in page.values] == [not text for text in TEXTS]
    assert not any(value.failed_checks for value in page.values)
    assert abs((page.rotation - distortion.get("turn", 0) + 180) % 360 - 180) < 2


def test_form_reader_shifted_page_shifts_boxes(form_reader):
    (page,) = form_reader.read(np.pad(render_filled_form(), ((70, 0), (30, 0)), constant_values=255))
    assert page.fields["seconds"].box == pytest.approx((930, 400, 220, 76), abs=3)


def test_form_reader_text_crossing_ruling_line_stays_in_its_cell(form_reader):
    assert [value.text for value in form_reader.read(render_filled_form(upward_offset=30))[0].values] == TEXTS


def test_form_reader_undersized_or_touching_digits_are_kept(form_reader):
    page = Image.fromarray(render_filled_form(scores=[["42", "", "8", "75"], ["36", "", "", ""]]))
    canvas = ImageDraw.Draw(page)
    canvas.ellipse((611, 652, 625, 670), outline=30, width=3)
    canvas.line((410, 676, 410, 724), 30, 2)
    assert [value.text for value in form_reader.read(page)[0].values][4:9] == ["42", "0", "8", "75", "36"]


def test_form_reader_blank_form_flags_only_required_field(form_reader):
    (page,) = form_reader.read(EXAMPLE / FORM.reference)
    assert page.numbers == []
    assert [(value.name, value.reason) for value in page.values if value.status != "blank"] == [
        ("competitor", "required, but has no number")
    ]


def test_form_reader_other_layout_is_refused(form_reader):
    for image in (
        render_other_layout(),
        render_table(generate_cells(0, 9, 5)),
        np.full((900, 700), 255, np.uint8),
        np.zeros((2, 9), np.uint8),
    ):
        with pytest.raises(InputError, match=r"not the layout of form\.toml"):
            form_reader.read(image)


def test_form_reader_cropped_field_is_doubtful(form_reader):
    assert "outside the image" in form_reader.read(render_filled_form()[:, :1040])[0].fields["seconds"].reason


def test_form_reader_filled_reference_contributes_no_values(reader, tmp_path):
    content = FORM.model_dump(exclude={"reference"})
    scores = [[str(11 + 4 * row + column) for column in range(4)] for row in range(6)]
    reference = render_filled_form(FIELDS | {"heat": "23"}, scores)
    form_reader = create_form_reader(tmp_path, reference, reader, **content)
    assert [value.text for value in form_reader.read(render_filled_form())[0].values] == TEXTS
    assert form_reader.read(reference)[0].fields["heat"].text == "23"


def test_form_reader_preprinted_text_in_box_is_ignored(reader, tmp_path):
    def render_mark_sheet(first, second):
        rows = [["Reading", f"{first}     /20"], ["Writing", f"{second}     /20"], ["Comments", "                 "]]
        return stack_images(render_paragraph(["Marks for the spring term"], 40), render_table(rows, size=40, pitch=2))

    blank = render_mark_sheet("", "")
    fields = [{"name": name, "box": [305, top, blank.shape[1] - 360, 80]} for name, top in (("a", 142), ("b", 222))]
    form_reader = create_form_reader(tmp_path, blank, reader, fields=fields)
    assert [
        (value.text, value.status == "blank") for value in form_reader.read(render_mark_sheet("7", ""))[0].values
    ] == [
        ("7", False),
        ("", True),
    ]


def test_form_reader_table_without_row_count_detects_rows(reader, tmp_path):
    def render_logbook(year, count):
        rows = [[str(20 + row), f"{year % 7 + 2}.{37 + row}"] for row in range(count)]
        grid = render_table([["Day of month", "Rainfall, inches"], *rows, *[["", ""]] * (6 - count)], "columns")
        return stack_images(render_paragraph([f"Observatory logbook for {year}"], 36), grid), rows

    reference = render_logbook(1923, 6)[0]
    table = {"name": "days", "box": [50, 186, 445, 284], "columns": [{"name": "day"}, {"name": "rain", "width": 1.1}]}
    fields = [{"name": "year", "box": [300, 16, 270, 56], "pattern": r"\d{4}"}]
    image, rows = render_logbook(1958, 4)
    (page,) = create_form_reader(tmp_path, reference, reader, filled=True, fields=fields, tables=[table]).read(
        simulate_photo(image, 3)
    )
    assert [value.text for value in page.values] == ["1958", *(text for row in rows for text in row)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("comb = 6", "combs = 6", "field 'competitor': combs: no such setting"),
        ("[1, 40]", "[40, 1]", "field 'heat': range: give"),
        ("[620, 330, 170, 76]", "[620, 330, 170]", "field 'heat': box: "),
        ("[620, 330, 170, 76]", "[1200, 330, 170, 76]", "field 'heat': box: .* exceeds the"),
        (r"'\d{6}'", r"'(\d)\1'", "field 'competitor': .*isn't supported"),
        (r"'\d{6}'", r'"\d{6}"', "not valid TOML.*single quotes"),
        ("[0, 30]", "'low'", "table 'scores': column 'style': range: "),
        ('"heat"', '"seconds"', "'seconds' is used twice"),
        ('"heat"', '"status"', "'status' is one of the sheet's own columns"),
        ('of = ["total"]', 'of = ["totl"]', "check 2: there is no column 'totl'"),
        ("score-form.png", "lost.png", "reference: .*lost.png"),
    ],
)
def test_form_file_invalid_entry_is_named_in_error(reader, tmp_path, old, new, message):
    shutil.copy(EXAMPLE / FORM.reference, tmp_path)
    (tmp_path / "form.toml").write_text((EXAMPLE / "form.toml").read_text().replace(old, new))
    with pytest.raises(InputError, match=f"form.toml: .*{message}"):
        FormReader(tmp_path / "form.toml", reader)


def test_form_file_with_bom_and_crlf_round_trips(tmp_path):
    save_form(FORM, path := tmp_path / "form.toml")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_form(path) == FORM


@pytest.fixture(scope="module")
def scan_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scans")
    Image.fromarray(render_other_layout()).save(directory / "1.png")
    Image.fromarray(render_filled_form(FIELDS | {"grand_total": "146"})).save(directory / "2.png")
    return directory


def run_read(*arguments):
    command = [sys.executable, "-m", "digitlens", "read", "--jobs", "1", "--form", EXAMPLE / "form.toml"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)


def test_read_form_other_layout_gets_failed_row(scan_directory):
    result = run_read(scan_directory)
    failed_row, *rows = csv.DictReader(io.StringIO(result.stdout))
    assert (result.returncode, failed_row["status"], failed_row["competitor"]) == (1, "failed", "")
    assert "1.png: not the layout" in result.stderr
    assert list(failed_row) == [
        "source",
        "page",
        "row",
        *FIELDS,
        "technique",
        "style",
        "difficulty",
        "total",
        "status",
        "notes",
        "confirmed_by",
        "repaired_from",
    ]
    assert [list(row.values())[2:11] for row in rows] == [
        [str(number), "523845", "", "47.5", "146", *scores] for number, scores in enumerate(SCORES, 1)
    ]
    assert rows[0]["status"] == "doubtful"
    assert "the sum is 145, but grand_total is 146" in rows[0]["notes"]


def test_read_form_workbook_shades_failed_check(scan_directory, tmp_path):
    run_read(scan_directory / "2.png", "--output", tmp_path / "scores.xlsx")
    headings, first = list(openpyxl.load_workbook(tmp_path / "scores.xlsx").active.rows)[:2]
    cells = {heading.value: cell for heading, cell in zip(headings, first, strict=True)}
    assert (cells["seconds"].value, cells["grand_total"].value) == (47.5, 146)
    assert (cells["heat"].fill.fill_type, cells["grand_total"].fill.fill_type) == (None, "solid")


def test_read_form_resumable_run_stores_values(scan_directory, tmp_path):
    assert run_read(scan_directory / "2.png", "--output-dir", tmp_path).returncode == 0
    record = json.loads((tmp_path / "results.jsonl").read_text())
    assert record["fields"] == FIELDS | {"grand_total": "146"}
    assert record["values"][3]["failed_checks"] == ["the sum is 145, but grand_total is 146"]


def test_read_form_output_over_form_file_is_refused(scan_directory, tmp_path):
    copy = shutil.copy(EXAMPLE / "form.toml", tmp_path)
    result = run_read(scan_directory, "--form", copy, "--output", copy)
    assert (result.returncode, "one of the inputs" in result.stderr) == (2, True)
