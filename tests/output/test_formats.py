import codecs
import csv
import io
import json
import sys
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest

from digitlens import output
from digitlens.document import Box, Failure, Line, Page, Token, Value
from digitlens.errors import InputError, UsageError
from digitlens.output import annotation
from support.records import Pipe, build_table, write_to_bytes
from support.rendering import render_text

UNSAFE_NAME = "=1+1 <b> 'März' \"&\x01.png"


FIRST_PAGE = Page(
    UNSAFE_NAME,
    1,
    200,
    150,
    lines=[
        Line(
            [
                Token("-12.5", 0.998, Box(10, 30, 50, 30), value="-12.5"),
                Token("<kg>", 0.9, Box(70, 32, 40, 30), is_number=False),
            ]
        ),
        Line([Token("007", 0.4, Box(12, 100, 40, 30), flags=("faint",))]),
    ],
    tables=[build_table([["1,5", ""], ["89", "-4.70"]], doubtful=["89"]), build_table([["3"]])],
    dpi=300,
    with_words=True,
)
LAST_PAGE = Page("b.pdf", 2, 80, 60, 90, [Line([Token("12:45", 1.0, Box(1, 2, 3, 4))])])
RESULTS = [FIRST_PAGE, Failure("bad.png", "the file ends early"), Page("b.pdf", 1, 80, 60), LAST_PAGE]


def read_csv_rows(layout, results=RESULTS):
    return list(csv.reader(io.StringIO(write_to_bytes(results, "csv", layout).decode("utf-8-sig"))))


def read_workbook(layout, results=RESULTS):
    return openpyxl.load_workbook(io.BytesIO(write_to_bytes(results, "xlsx", layout)))


def test_text_has_a_form_feed_between_pages():
    assert write_to_bytes(RESULTS, "text") == b"-12.5 <kg>\n007\f\f12:45\n"
    assert write_to_bytes([Page("blank", 1, 9, 9)], "text") == b""


def test_text_on_terminal_highlights_doubtful_tokens():
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    output.write_results(RESULTS, screen := Terminal())
    assert screen.getvalue() == b"-12.5 <kg>\n\x1b[4;33m007\x1b[0m\n\n--- b.pdf\n\n--- b.pdf, page 2\n12:45\n"


def test_jsonl_has_a_line_for_every_page_and_failure():
    first, failure, blank, _ = map(json.loads, write_to_bytes(RESULTS, "jsonl").splitlines())
    assert (first["source"], first["lines"][1]["numbers"][0]["doubtful"], blank["lines"]) == (UNSAFE_NAME, True, [])
    assert failure == {"source": "bad.png", "error": "the file ends early"}


@pytest.mark.parametrize("format", ["text", "jsonl", "csv", "markdown", "tsv", "hocr"])
def test_write_to_pipe_streams_each_page(format):
    file, snapshots = Pipe(), []

    def generate_pages():
        yield FIRST_PAGE
        snapshots.append(file.getvalue())

    output.write_results(generate_pages(), file, format)
    assert b"007" in snapshots[0]


def test_tsv_has_tesseracts_levels():
    rows = [line.split("\t") for line in write_to_bytes(RESULTS, "tsv").decode().splitlines()]
    assert {len(row) for row in rows} == {12}
    assert [" ".join(row).strip() for row in rows[:10]] == [
        "level page_num block_num par_num line_num word_num left top width height conf text",
        "1 1 0 0 0 0 0 0 200 150 -1",
        "2 1 1 0 0 0 10 30 100 100 -1",
        "3 1 1 1 0 0 10 30 100 100 -1",
        "4 1 1 1 1 0 10 30 100 32 -1",
        "5 1 1 1 1 1 10 30 50 30 99.80 -12.5",
        "5 1 1 1 1 2 70 32 40 30 90.00 <kg>",
        "4 1 1 1 2 0 12 100 40 30 -1",
        "5 1 1 1 2 1 12 100 40 30 40.00 007",
        "1 2 0 0 0 0 0 0 80 60 -1",
    ]


def test_hocr_is_well_formed_with_escaped_text():
    root = ElementTree.fromstring(write_to_bytes(RESULTS, "hocr"))
    pages, words = root.findall(".//*[@class='ocr_page']"), root.findall(".//*[@class='ocrx_word']")
    name = "=1+1 <b> 'März' \\\"& .png"
    assert pages[0].get("title") == f'image "{name}"; bbox 0 0 200 150; ppageno 0; scan_res 300 300'
    assert [word.text for word in words] == ["-12.5", "<kg>", "007", "12:45"]
    assert [word.get("data-doubtful") for word in words] == [None, None, "faint", None]
    assert words[0].get("title") == "bbox 10 30 60 60; x_wconf 100"
    assert pages[2].find(".//*[@class='ocr_line']").get("title") == "bbox 1 2 4 6; textangle 90"
    ids = [element.get("id") for element in root.findall(".//*[@id]")]
    assert len(ids) == len(set(ids))


def test_csv_layouts():
    header, *rows = read_csv_rows("numbers")
    assert dict(zip(header, rows[2], strict=True)) == {
        "source": "'" + UNSAFE_NAME, "page": "1", "line": "2", "text": "007", "confidence": "0.4",
        "doubtful": "true", "reason": "faint", "left": "12", "top": "100", "width": "40", "height": "30",
        "value": "", "unit": "", "qualifier": "", "footnote": "",
    }  # fmt: skip
    assert read_csv_rows("grid") == [["1,5", ""], ["89", "-4.70"], [], ["3"]]
    assert read_csv_rows("cells")[3][2:9] == ["1", "1", "0", "89", "0.9", "doubtful", "crossed out"]


def test_csv_escapes_formulas():
    numbers, formulas = ["-1", "+2.5", "-", "-1,722.10", "-5%"], ["=A1", "@SUM", "-A1", "+1+1"]
    page = Page("a", 1, 9, 9, tables=[build_table([numbers + formulas])])
    assert read_csv_rows("grid", [page]) == [numbers + ["'" + text for text in formulas]]


def test_xlsx_grid_has_worksheet_per_table_with_doubtful_cells_shaded():
    first, second = read_workbook("grid")
    assert (list(first.values), list(second.values)) == ([(1.5, None), (89, -4.7)], [(3,)])
    assert [cell.fill.patternType for cell in first[2]] == ["solid", None]
    assert first["A2"].comment.text == "crossed out"


def test_xlsx_list_over_row_limit_continues_on_next_worksheet(monkeypatch):
    monkeypatch.setattr("digitlens.output.workbook.MAX_WORKSHEET_ROWS", 4)
    first, second = read_workbook("numbers")
    assert [[row[3] for row in sheet.values] for sheet in (first, second)] == [
        ["text", -12.5, "<kg>", "007"],
        ["text", None, "12:45"],
    ]
    assert (first["A2"].data_type, first["D4"].fill.patternType) == ("s", "solid")
    assert first["A2"].value.startswith("=1+1")


def test_csv_file_has_bom_only_if_not_ascii():
    assert write_to_bytes([LAST_PAGE, FIRST_PAGE], "csv").startswith(codecs.BOM_UTF8 + b"source,page,")
    assert write_to_bytes([LAST_PAGE], "csv").startswith(b"source,page,")


def test_csv_on_stdout_has_no_bom(capsysbinary):
    output.write_results(RESULTS, sys.stdout.buffer, "csv")
    assert capsysbinary.readouterr().out == write_to_bytes(RESULTS, "csv").removeprefix(codecs.BOM_UTF8)


def test_tsv_escapes_formulas():
    numbers, formulas = ["-1", "+2.5", "-1.5e-3"], ["=1+1", "@SUM(A1)", "-E5", '"=1+1"']
    page = Page("a", 1, 9, 9, lines=[Line([Token(text, 1.0, Box(0, 0, 1, 1)) for text in numbers + formulas])])
    rows = [line.split("\t") for line in write_to_bytes([page], "tsv").decode().splitlines()]
    assert [row[-1] for row in rows if row[0] == "5"] == numbers + ["'" + text for text in formulas]


def test_xlsx_form_wider_than_worksheet_is_refused():
    values = [Value(f"field{index}", "1", Box(0, 0, 1, 1), 1.0, "read") for index in range(16_379)]
    worksheet = read_workbook("form", [Page("a", 1, 9, 9, values=values[1:])]).active
    assert worksheet["XFD1"].value == "repaired_from"
    with pytest.raises(InputError, match="at most 16,384 columns, got 16,385"):
        write_to_bytes([Page("a", 1, 9, 9, values=values)], "xlsx", "form")


@pytest.mark.parametrize(("name", "expected"), [("a.XLSX", "xlsx"), ("a.json", "jsonl"), ("a.log", None), ("", None)])
def test_format_is_inferred_from_suffix(name, expected):
    assert output.infer_format(name) == expected


@pytest.mark.parametrize("name", ["t.xls", "t.ODS", "t.xlsm"])
def test_read_command_refuses_unsupported_spreadsheet_suffix(run_cli, tmp_path, name):
    (tmp_path / name).write_text("ledger")
    render_text("12").save("crop.png")
    status, _, stderr = run_cli("read", "crop.png", "-o", name)
    assert (status, (tmp_path / name).read_text()) == (UsageError.exit_status, "ledger")
    assert "use the suffix .xlsx or .csv" in stderr


def test_annotation_colours_tokens_by_status():
    image = annotation.annotate_page(np.full((150, 200), 255, np.uint8), FIRST_PAGE)
    assert image.size == (200, 150)
    colours = [
        image.getpixel((token.box.left - 1, token.box.top + 15)) for token in [*FIRST_PAGE.numbers, *FIRST_PAGE.words]
    ]
    assert colours == [annotation.NUMBER_COLOUR, annotation.DOUBTFUL_COLOUR, annotation.WORD_COLOUR]
