"""Values, units, table structure and check results, in the formats that have layouts."""

import csv
import io
import re
import sys
from xml.etree import ElementTree

import openpyxl
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt

from digitlens import output
from digitlens.document import Box, Failure, Line, Page, Token, Value
from digitlens.errors import MissingExtraError, UsageError
from support.records import REPORT, REPORT_SPANS, Pipe, build_table, build_table_page, write_to_bytes

BOX = Box(1, 2, 3, 4)
REPORT_PAGE = build_table_page(
    build_table(REPORT, header_rows=2, spans=REPORT_SPANS, decimal=".", caption="P&L", doubtful=["12"])
)
BOUND = Token("<0.05", 0.99, BOX, value="0.05", unit="mg", qualifier="<", footnote="*")
PHOTO_RESULTS = [
    Page("a.jpg", 1, 9, 8, lines=[Line([BOUND])], captured_at="2026-03-01T07:30:00"),
    Page("empty.jpg", 1, 9, 8),
    Failure("bad.jpg", "the file ends early"),
]
FORM_PAGE = Page(
    "a.png",
    1,
    9,
    8,
    values=[
        Value("station", "007", BOX, 1, "read", value="7"),
        Value("max", "1,250", BOX, 1, "read", value="1250", table="t", row=1, row_kind="day", confirmed_by=["sum"]),
        Value("max", "28.7", BOX, 1, "read", value="28.7", table="t", row=2, row_kind="sum", repaired_from="23.7"),
    ],
)


def read_records(results, layout):
    return list(csv.DictReader(write_to_bytes(results, "csv", layout).decode("utf-8-sig").splitlines()))


def read_worksheet(results, layout="grid"):
    return openpyxl.load_workbook(io.BytesIO(write_to_bytes(results, "xlsx", layout))).active


def render_markdown(results, layout="grid"):
    html = MarkdownIt("gfm-like", {"linkify": False}).render(write_to_bytes(results, "markdown", layout).decode())
    return ElementTree.fromstring(f"<div>{html}</div>")


def test_numbers_layout_appends_quantity_columns_and_has_row_for_empty_page():
    number, empty = read_records(PHOTO_RESULTS, "numbers")
    assert list(number.items())[10:] == [
        ("height", "4"),
        ("value", "0.05"),
        ("unit", "mg"),
        ("qualifier", "<"),
        ("footnote", "*"),
    ]
    assert list(empty.values())[:7] == ["empty.jpg", "1", "0", "", "0.0", "true", "no number was found"]
    assert [cell.value for cell in read_worksheet(PHOTO_RESULTS, "numbers")[2][11:]] == [0.05, "mg", "<", "*"]


def test_display_layout_has_row_for_each_photo():
    records = read_records(PHOTO_RESULTS, "display")
    assert [(record["source"], record["captured_at"], record["value"], record["reason"]) for record in records] == [
        ("a.jpg", "2026-03-01T07:30:00", "0.05", ""),
        ("empty.jpg", "", "", "no number was found"),
        ("bad.jpg", "", "", "the file ends early"),
    ]


def test_form_sheet_has_row_kinds_and_check_results():
    assert write_to_bytes([Failure("b.png", "damaged"), FORM_PAGE], "csv", "form").decode().splitlines() == [
        "source,page,row,row_kind,station,max,status,notes,confirmed_by,repaired_from",
        "b.png,,,,,,failed,damaged,,",
        'a.png,1,1,day,007,"1,250",read,,max: sum,',
        "a.png,1,2,sum,007,28.7,read,,,max: 23.7",
    ]
    assert [cell.value for cell in read_worksheet([FORM_PAGE], "form")[2][4:6]] == ["007", 1250]


@pytest.mark.parametrize(
    ("options", "expected_by_text"),
    [
        (
            {},
            {
                "0": (0, "0"), "0.00": (0, "0.00"), "-129.590": (-129.59, "0.000"), ".7": (0.7, "#.0"),
                "1,722.10": (1722.1, "#,##0.00"), "1.812,67": (1812.67, "#,##0.00"), "+5": (5, '"+"0'),
                "50%": (50, '0"%"'), "<0.05": (0.05, '"<"0.00'), "-1.5e-3": (-0.0015, "0.0E+0"),
                "16½": (16.5, "# ?/2"), "-$25.00": (-25, '"$"0.00'), "25 kg": (25, '0" kg"'),
                "<-5": (-5, '0;"<-"0'), "-0.0": (0, '"-"0.0'),
            },
        ),
        ({"decimal": ","}, {"21.000": (21000, "#,##0"), "1,250": (1.25, "0.000")}),
        ({"decimal": "."}, {"21.000": (21, "0.000"), "1,250": (1250, "#,##0")}),
        ({"parentheses": "negative"}, {"(420)": (-420, '0;"("0")"')}),
    ],
)  # fmt: skip
def test_xlsx_numeric_cell_holds_value_and_displays_as_written(options, expected_by_text):
    cells = read_worksheet([build_table_page(build_table([list(expected_by_text)], **options))])[1]
    assert [(cell.value, cell.number_format) for cell in cells] == list(expected_by_text.values())


def test_xlsx_text_that_a_number_would_alter_stays_text():
    texts = ["007", "1,722", "(420)", "12:47", "-", "1234567890123456", "1e+999", "=1+1", "೧.೨"]
    cells = read_worksheet([build_table_page(build_table([texts]))])[1]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in texts]


def test_xlsx_table_has_merged_cells_and_frozen_header():
    worksheet = read_worksheet([REPORT_PAGE])
    assert sorted(map(str, worksheet.merged_cells.ranges)) == ["A1:A2", "A3:A4", "B1:C1"]
    assert (worksheet.freeze_panes, worksheet["B1"].value, worksheet["B1"].font.b) == ("A3", "Sales", True)
    assert (worksheet["C4"].value, worksheet["C4"].comment.text) == (2.25, "footnote **")


def test_xlsx_span_hides_no_text_and_overlaps_no_other_span():
    rows, spans = [["a", "typed", "b"], ["c", "", ""]], {"a": (1, 2), "b": (2, 1), "c": (1, 3)}
    worksheet = read_worksheet([build_table_page(build_table(rows, spans=spans))])
    assert (list(map(str, worksheet.merged_cells.ranges)), worksheet["B1"].value) == (["C1:C2"], "typed")


def test_markdown_table_has_one_header_row_and_marks_doubtful_cells():
    root = render_markdown([REPORT_PAGE, REPORT_PAGE])
    assert [element.tag for element in root] == ["p", "table", "p", "table"]
    assert root.find("p/strong").text == "P&L"
    assert [[cell.text or "" for cell in row] for row in root[1].iter("tr")] == [
        ["Region", "Sales 2023", "Sales 2024", "Code", ""],
        ["North", "45,611", "-$1.50", "007", "<0.05"],
        ["", "—", "2.25**", "12 (?)", "n/a"],
        ["Total", "1,045,611", "", "..", "16 1/2"],
    ]


def test_markdown_keeps_markup_as_text():
    texts = ["a|b", "<img src=x>", "[a](b)", "*a*", "_a_ b_c", "`a`", "a\\", "&amp;", "~~a~~", "a\nb"]
    cells = render_markdown([build_table_page(build_table([texts]))]).iter("td")
    assert [(cell.text, len(cell)) for cell in cells] == [(re.sub(r"\s", " ", text), 0) for text in texts]
    assert render_markdown([FORM_PAGE], "form").findall(".//th")[-1].text == "repaired_from"


@pytest.mark.parametrize(
    ("results", "layout", "index", "expected"),
    [
        (
            [REPORT_PAGE],
            "grid",
            12,
            {"row": 2, "column": 2, "text": "-1.50", "value": -1.5, "unit": "$", "is_header": False},
        ),
        ([REPORT_PAGE], "cells", 1, {"text": "Sales", "value": None, "column_span": 2, "is_header": True}),
        ([FORM_PAGE], "form", 1, {"table": "t", "name": "max", "value": 1250, "confirmed_by": "sum"}),
        (PHOTO_RESULTS, "display", 2, {"page": None, "doubtful": True}),
        ([Page("\udcff.png", 1, 9, 8)], "numbers", 0, {"source": "\\udcff.png"}),
    ],
)
def test_parquet_on_pipe_has_typed_rows(results, layout, index, expected):
    output.write_results(results, pipe := Pipe(), "parquet", layout)
    assert pq.read_table(io.BytesIO(pipe.getvalue())).to_pylist()[index].items() >= expected.items()


def test_parquet_without_rows_has_its_schema():
    assert pq.read_table(io.BytesIO(write_to_bytes([], "parquet", "cells"))).schema.field("value").type == "double"


def test_parquet_without_pyarrow_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "digitlens.output.parquet", raising=False)
    with pytest.raises(MissingExtraError, match="dataframe"):
        write_to_bytes([], "parquet")


def test_pdf_never_opens_a_file_by_a_page_name_alone():
    with pytest.raises(UsageError, match="open_source"):
        write_to_bytes([REPORT_PAGE], "pdf")
