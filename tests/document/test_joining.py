import csv
import io
import json

import openpyxl
import pytest

from digitlens import output
from digitlens.document import Failure, join_tables
from support.records import Pipe, build_table, build_table_page, write_to_bytes

HEADER = ["Station", "Rainfall 2023"]
FIRST_ROWS, SECOND_ROWS = [["Cork", "12.5"], ["Birr", "8.0"]], [["Sligo", "3.1"], ["Trim", "0.4"]]


def build_pages(*tables):
    return [build_table_page(table, page=number) for number, table in enumerate(tables, 1)]


def build_first_part():
    return build_table([HEADER, *FIRST_ROWS], header_rows=1, caption="Table 1. Rainfall")


def list_tables(results):
    return [table for result in results for table in getattr(result, "tables", [])]


@pytest.mark.parametrize(
    "continuation",
    [
        build_table([HEADER, *SECOND_ROWS], header_rows=1),
        build_table([["STATlON", "Rainfall 2023"], *SECOND_ROWS], header_rows=1, caption="Table 1 (continued)"),
        build_table([HEADER, *SECOND_ROWS], caption="Table 1. Rainfall"),
        build_table(SECOND_ROWS),
        build_table(SECOND_ROWS, header_rows=1),
    ],
    ids=["repeated", "misread", "undetected header", "no header", "data taken for a header"],
)
def test_continuation_joins_without_its_header(continuation):
    pages = build_pages(build_first_part(), continuation, continuation)
    before = [page.to_dict() for page in pages]
    first, second, third = join_tables(pages)
    (table,) = first.tables
    assert table.rows == [HEADER, *FIRST_ROWS, *SECOND_ROWS, *SECOND_ROWS]
    assert table.parts == [("a.pdf", 1, 0), ("a.pdf", 2, 3), ("a.pdf", 3, 5)]
    assert table.to_pandas()["Rainfall 2023"].sum() == pytest.approx(27.5)
    assert (second.page, second.tables, third.page, third.tables) == (2, [], 3, [])
    assert [page.to_dict() for page in pages] == before


@pytest.mark.parametrize(
    "other",
    [
        build_table([["Station", "Rainfall 2024"], *SECOND_ROWS], header_rows=1),
        build_table([["Station", "Sunshine"], *SECOND_ROWS], header_rows=1),
        build_table([HEADER, *SECOND_ROWS], header_rows=1, caption="Table 2. Rainfall"),
        build_table([[*row, "1"] for row in SECOND_ROWS]),
        build_table([row[::-1] for row in SECOND_ROWS]),
    ],
    ids=["year", "header", "caption", "column count", "column types"],
)
def test_different_table_stays_whole_and_separate(other):
    tables = list_tables(join_tables(build_pages(build_first_part(), other)))
    assert [table.rows for table in tables] == [[HEADER, *FIRST_ROWS], other.rows]


def test_first_rows_of_data_that_resemble_each_other_are_kept():
    rows = [["North site", "open", "1"], ["West", "shut", "2"]]
    similar_rows = [["South site", "open", "1"], ["East", "shut", "3"]]
    (table,) = list_tables(join_tables(build_pages(build_table(rows), build_table(similar_rows))))
    assert table.rows == rows + similar_rows


@pytest.mark.parametrize("gap", [Failure("a.pdf", "damaged", 2), build_table_page(page=2)])
def test_failed_or_tableless_page_ends_a_table(gap):
    first, last = build_pages(build_first_part(), build_first_part())
    results = list(join_tables([first, gap, last]))
    assert (results[1], len(list_tables(results))) == (gap, 2)


def test_only_last_and_first_tables_of_adjacent_pages_join():
    pages = [build_table_page(build_first_part(), build_first_part(), page=number) for number in (1, 2)]
    assert [table.row_count for table in list_tables(join_tables(pages))] == [3, 5, 3]


def test_formats_write_one_table():
    pages = build_pages(build_first_part(), build_table([HEADER, *SECOND_ROWS], header_rows=1))
    expected = [HEADER, *FIRST_ROWS, *SECOND_ROWS]

    def write(format, layout="grid"):
        return write_to_bytes(pages, format, layout, join_tables=True)

    assert list(csv.reader(write("csv").decode().splitlines())) == expected
    assert [[table["rows"] for table in json.loads(line)["tables"]] for line in write("jsonl").splitlines()] == [
        [expected],
        [],
    ]
    (worksheet,) = openpyxl.load_workbook(io.BytesIO(write("xlsx")))
    assert [cell.value for cell in worksheet["B"]] == ["Rainfall 2023", 12.5, 8, 3.1, 0.4]
    assert write("markdown").decode().endswith("| Birr | 8.0 |\n| Sligo | 3.1 |\n| Trim | 0.4 |\n")
    *_, last_cell = csv.DictReader(write("csv", "cells").decode().splitlines())
    assert [last_cell[key] for key in ("page", "table", "row", "text")] == ["2", "1", "4", "0.4"]


def test_csv_streams_each_part():
    file, snapshots = Pipe(), []

    def generate_pages():
        for page in build_pages(build_first_part(), build_table(SECOND_ROWS)):
            yield page
            snapshots.append(file.getvalue().count(b"\n"))

    output.write_results(generate_pages(), file, "csv", "grid", join_tables=True)
    assert snapshots == [3, 5]
