import cv2
import numpy as np
import pytest
from PIL import Image

from digitlens import Reader
from digitlens.document.records import Box
from digitlens.reader.tables import read_cells
from support.tables import STYLES, generate_cells, render_paragraph, render_table, simulate_photo, stack_images


@pytest.fixture(scope="module")
def reader():
    return Reader(threads=1)


def tables(reader, image, **options):
    return reader.read(image, table=True, **options)[0].tables


def get_statuses(table):
    return {(cell.row, cell.column): (cell.status, cell.reason) for cell in table.cells}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("camera", [{}, {"turn": 6, "keystone": 0.15, "bend": 0.02}], ids=["scanned", "photographed"])
def test_table_assigns_every_number_to_its_cell(reader, style, camera):
    rows = generate_cells(style, 5, 4, blanks=0.2)
    image = render_table(rows, style)
    assert [table.rows for table in tables(reader, simulate_photo(image, **camera) if camera else image)] == [rows]


def test_ruled_table_keeps_empty_rows_and_columns(reader):
    rows = [["", "", "", ""], ["", "42", "", "75"], ["", "", "", ""], ["", "36", "", "58"], ["", "", "", ""]]
    (table,) = tables(reader, render_table(rows))
    assert table.rows == rows
    assert [cell.status == "blank" for cell in table.cells] == [not text for row in rows for text in row]


@pytest.mark.parametrize("invert", [False, True], ids=["light", "dark"])
def test_table_with_low_contrast_lines_keeps_empty_column(reader, invert):
    rows = [[first, "", last] for first, last in generate_cells(3, 5, 2)]
    image = render_table(rows, size=15, rule=220)
    assert tables(reader, 255 - image if invert else image)[0].rows == rows


@pytest.mark.parametrize("style", ["grid", "plain"])
def test_table_keeps_words_by_default(reader, style):
    rows = [["Year", "Rate"], ["1984", "27.5"], ["1985", "36.2"], ["1986", "48.9"]]
    image = render_table(rows, style)
    (table,) = tables(reader, image)
    assert (table.rows, table.header_rows) == (rows, 1)
    (table,) = tables(reader, image, words=False)
    assert table.rows == [["", ""], *rows[1:]]
    assert get_statuses(table)[0, 0] == ("text", None)


@pytest.mark.parametrize("style", ["grid", "plain"])
def test_tables_are_separated_by_prose(reader, style):
    first, second = generate_cells(1, 3, 3), generate_cells(2, 4, 2)
    prose = render_paragraph(
        ["In 1998 the firm had 12 shops in all of the towns", "that are named in the list, and no more."]
    )
    assert [
        table.rows
        for table in tables(reader, stack_images(render_table(first, style), prose, render_table(second, style)))
    ] == [
        first,
        second,
    ]
    assert tables(reader, prose) == []


def test_table_thousands_space_is_not_column_gap(reader):
    rows = [["24", "3 250"], ["25", "47 680"], ["26", "5 924"], ["27", "68 375"]]
    (table,) = tables(reader, render_table(rows, "plain", padding=1.5))
    assert [[text.replace(" ", "") for text in row] for row in table.rows] == [[a, b.replace(" ", "")] for a, b in rows]


def test_table_format_outlier_is_flagged_unchanged(reader):
    rows = [["1905", "1906"], ["3.96", "4.77"], ["6.05", "2.70"], ["5.28", "89"], ["2.43", "5.62"], ["7.35", "3.48"]]
    rows += [["8.24", "6.53"], ["4.68", "9.27"]]
    (table,) = tables(reader, render_table(rows))
    assert table.rows == rows
    outliers = [index for index, (_, reason) in get_statuses(table).items() if reason and "unlike" in reason]
    assert outliers == [(3, 1)]
    assert get_statuses(table)[3, 1][0] == "doubtful"


def test_table_cell_with_symbol_is_not_blank(reader):
    image = render_table([["25", "37"], ["48", ""], ["59", "62"]])
    left, top, width, height = tables(reader, image)[0].cells[3].box
    cv2.line(image, (left + width // 2 - 9, top + height // 2), (left + width // 2 + 9, top + height // 2), 0, 3)
    cell = tables(reader, image, words=False)[0].cells[3]
    assert (cell.text, cell.status) == ("", "text")


def test_table_crossed_out_value_is_flagged(reader):
    image = render_table(generate_cells(5, 4, 3), size=36)
    left, top, width, height = tables(reader, image)[0].cells[4].box
    for shift in (-4, 4):
        cv2.line(image, (left + 18, top + height // 2 + shift), (left + width - 18, top + height // 2 - shift), 0, 3)
    assert tables(reader, image)[0].cells[4].status == "doubtful"


def test_table_cell_boxes_use_source_coordinates(reader):
    rows = generate_cells(7, 6, 4)
    page = reader.read(np.rot90(render_table(rows), 2).copy(), table=True)[0]
    assert page.tables[0].rows == rows
    for cell, number in zip(page.tables[0].cells, page.numbers, strict=True):
        assert Box.from_boxes([cell.box, number.box]) == cell.box


@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (300, 300)])
def test_page_without_table_returns_none(reader, shape):
    assert tables(reader, np.full(shape, 255, np.uint8)) == []
    assert tables(reader, render_table([["42"]], "plain", margin=shape[0] // 10)) == []


def test_table_spanning_heading_is_not_split(reader):
    rows = generate_cells(4, 4, 3)
    image = render_table([["", "", "Total"], *rows], "headed", size=32)
    cv2.putText(image, "1984", (110, 90), cv2.FONT_HERSHEY_SIMPLEX, 1.1, 0, 2)
    headings, *body = tables(reader, image, words=False)[0].rows
    assert (sorted(headings), body) == (["", "", "1984"], rows)


def test_table_dots_have_text_status(reader):
    (table,) = tables(reader, render_table([["25.4", "37.2"], ["48.6", "..."], ["59.3", "62.8"]], size=36), words=False)
    assert (table.cells[3].text, table.cells[3].status) == ("", "text")


@pytest.mark.parametrize("size", [(330, 34_000), (34_000, 330)])
def test_table_is_found_on_very_long_page(reader, size):
    rows, page = [["35", "48"], ["72", "96"], ["53", "27"]], Image.new("L", size, 255)
    page.paste(Image.fromarray(render_table(rows)))
    assert [table.rows for table in tables(reader, page)] == [rows]


def test_lines_and_cells_show_the_same_reading(reader):
    rows = generate_cells(11, 8, 3)
    rows[4][1] = "7"
    image = render_table(rows, size=20, padding=0.15)
    page = reader.read(cv2.GaussianBlur(image, (0, 0), 1.3), table=True)[0]
    (table,) = page.tables
    in_cells = sorted((text, cell.doubtful) for cell in table.cells if cell.value for text in [cell.text])
    assert len(in_cells) > 20
    assert in_cells == sorted((number.text, number.doubtful) for number in page.numbers)


def test_tight_grid_has_one_digit_in_each_cell(reader):
    rng = np.random.default_rng(3)
    rows = rng.integers(2, 10, (5, 8)).astype(str).tolist()
    assert tables(reader, render_table(rows, pitch=1.1, padding=0.05, anchor="m"))[0].rows == rows


def test_range_in_a_column_of_decimals_is_left_as_written(reader):
    rows = [
        ["Oats", "1.27"],
        ["Rice", "2.48"],
        ["Salt", "1.35 - 1.42"],
        ["Wool", "3.65"],
        ["Hemp", "4.72"],
        ["Tea", "5.83"],
    ]
    assert tables(reader, render_table(rows))[0].rows[2][1].replace(" ", "") == "1.35-1.42"


def test_units_and_missing_marks_are_not_coerced_into_numbers(reader):
    rows = [["Oats", "248"], ["Rice", "25g"], ["Salt", "n.a."], ["Wool", "365"], ["Hemp", "472"], ["Tea", "583"]]
    assert [row[1] for row in tables(reader, render_table(rows))[0].rows] == [row[1] for row in rows]


def test_mesh_texture_has_no_table(reader):
    xs, ys = np.meshgrid(np.arange(400), np.arange(300))
    noise = np.random.default_rng(0).normal(0, 25, xs.shape)
    assert tables(reader, (200 - 150 * ((xs % 9 < 2) | (ys % 11 < 2)) + noise).clip(0, 255).astype(np.uint8)) == []


def test_number_on_the_line_between_two_rows_is_flagged(reader):
    rows = generate_cells(6, 7, 4)
    image = render_table(rows, pitch=2)
    left, top, width, height = tables(reader, image)[0].cells[9].box
    inner = np.s_[left + 6 : left + width - 6]
    value = image[top + 8 : top + height - 8, inner].copy()
    for start in top, top + height:
        image[start + 8 : start + height - 8, inner] = 255
    target = image[top + 6 + height // 2 :][: len(value), inner]
    target[:] = np.minimum(target, value)
    cells = tables(reader, image)[0].cells
    assert [cell.doubtful for cell in cells if cell.column == 1 and cell.text][2:4] == [True, False]


def test_rings_of_a_mesh_are_no_table(reader):
    assert tables(reader, render_table([["000", "00", "0000"]] * 5, "plain")) == []


def test_slanted_dashes_are_not_read_as_digits(reader):
    rows = generate_cells(2, 5, 3)
    rows[1][1] = rows[3][2] = ""
    image = render_table(rows)
    for index, rise in (4, 5), (11, 9):
        left, top, width, height = tables(reader, image)[0].cells[index].box
        x, y = left + width // 2, top + height // 2
        cv2.line(image, (x - 22, y + rise), (x + 22, y - rise), 60, 2, cv2.LINE_AA)
    (table,) = tables(reader, image)
    assert table.rows == [[text or "-" for text in row] for row in rows]
    assert not any(cell.doubtful for cell in table.cells)


def test_two_distant_numbers_in_a_cell_are_not_joined(reader):
    image = render_table([["249", "260"], ["371", "382"], ["493", "504"]], size=24)
    boxes = [Box.from_boxes(cell.box for cell in tables(reader, image)[0].cells[:2])]
    (cell,) = read_cells(reader.recognise_page(image), boxes, reader.recogniser)
    assert (cell.text, cell.doubtful) == ("249 260", True)
