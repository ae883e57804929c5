"""Grid repair, the sheet view and checks in the web page."""

import csv
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import (
    BROWSER_MARKS,
    drag_pointer,
    expect_table,
    to_canvas_points,
    wait_for_input_value,
)
from support.review import build_table_page, create_table_run, get_cell_box
from support.server import (
    GRID,
    build_page,
    create_form_run,
    wait_until,
)

pytestmark = BROWSER_MARKS


def test_sheet_with_a_lost_row_is_finished_and_exported_by_keyboard_alone(open_app, tmp_path):
    misread_rows = [GRID[0], ["77", *GRID[1][1:]], *GRID[2:]]
    page, _ = open_app(create_table_run(tmp_path, build_table_page(misread_rows, lost_row=3, doubtful=[(1, 0)])))
    wait_for_input_value(page, "77")
    page.keyboard.type(GRID[1][0])
    for key in ("Alt+g", "ArrowDown", "s"):
        page.keyboard.press(key)
    expect_table(page, GRID)
    for key in ("ArrowUp", "ArrowUp", "h"):
        page.keyboard.press(key)
    expect(page.locator("#results-panel .header td")).to_have_text(GRID[0])
    for key in ("Escape", "Alt+s", *"rrrrrr"):
        page.keyboard.press(key)
    expect(page.locator("#totals")).to_contain_text("24 reviewed")
    expect(page.locator("#remaining")).to_have_text("0 decisions left")

    def tab_to(name, key):
        for _ in range(20):
            page.keyboard.press(key)
            if page.evaluate("document.activeElement.textContent") == name:
                return
        pytest.fail(f"{name} can't be reached with {key}")

    tab_to("Export", "Shift+Tab")
    page.keyboard.press("Enter")
    tab_to("CSV", "Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert list(csv.reader(Path(download.value.path()).read_text().splitlines())) == GRID


def test_grid_is_repaired_with_the_mouse(open_app, tmp_path):
    reading, canvas = build_table_page(lost_row=3), "#page-viewer canvas"
    page, client = open_app(create_table_run(tmp_path, reading))

    def drag_on_page(*points):
        drag_pointer(page, canvas, to_canvas_points(page, canvas, (reading.width, reading.height), *points))

    page.get_by_role("button", name="Add a number").click()
    drag_on_page((195, 212), (220, 225), (255, 240))
    expect_table(page, GRID)
    wait_for_input_value(page, GRID[3][1])
    page.get_by_role("button", name="Grid", exact=True).click()
    box = get_cell_box(3, 1)
    drag_on_page((box.right, 226), (box.right + 10, 226), (box.right + 20, 226))
    wait_until(lambda: client.wait_for_items(1)[1]["box"][2] == pytest.approx(box.width + 20, abs=1))
    expect_table(page, GRID)
    page.get_by_role("button", name="Column").click()
    page.get_by_role("button", name="Merge right").click()
    expect_table(page, [[row[0], f"{row[1]} {row[2]}", row[3]] for row in GRID])
    page.locator("#grid-panel").get_by_role("button", name="Delete").click()
    expect(page.locator("#results-panel td")).to_have_count(12)
    page.locator("#grid-panel").get_by_role("button", name="Undo").click()
    expect(page.locator(".toast")).to_contain_text("Undone: delete a column")
    expect(page.locator("#results-panel td")).to_have_count(18)


def test_sheet_view_shows_crops_and_accepts_a_column_as_one_action(open_app, tmp_path):
    page, _ = open_app(create_table_run(tmp_path, build_table_page(doubtful=[(0, 1), (4, 1), (5, 3)])))
    expect(page.locator("#remaining")).to_have_text("3 decisions left")
    page.get_by_role("button", name="Sheet").click()
    expect(page.locator("#sheet-view [data-index]")).to_have_text([text for row in GRID for text in row])
    page.wait_for_function(
        """() => {
            const canvas = document.querySelector("#sheet-view canvas");
            if (!canvas.width) return false;
            const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
            return pixels.some((value, index) => index % 4 === 0 && value < 70 && pixels[index + 3]);
        }"""
    )
    page.keyboard.press("c")
    expect(page.locator("#sheet-view .accepted")).to_have_text([row[1] for row in GRID])
    expect(page.locator("#remaining")).to_have_text("1 decision left")
    wait_for_input_value(page, GRID[0][2])
    page.keyboard.press("Control+z")
    expect(page.locator("#remaining")).to_have_text("3 decisions left")


def test_value_that_settles_others_comes_first_and_checks_follow_its_correction(open_app, tmp_path):
    names = ["serial", "red", "blue", "a; b"]
    definition = {
        "reference": "a.png",
        "fields": [{"name": name, "box": [0, 0, 9, 9]} for name in names],
        "checks": [{"kind": "sum", "of": names[1:3], "total": names[3]}],
    }
    definition["fields"][0]["range"] = [100, 999]
    reading = build_page([("7", 0.05), ("21", 0.7), ("15", 0.6), "35"])
    page, _ = open_app(create_form_run(tmp_path, definition, reading))
    wait_for_input_value(page, "15")
    expect(page.locator("#item-checks")).to_contain_text("✗ The sum is 36")
    expect(page.locator("#item-reason")).to_contain_text("May settle")
    page.keyboard.type("14\n")
    wait_for_input_value(page, "7")
    expect(page.locator("#remaining")).to_have_text("1 decision left")
    page.locator("#results-panel td").nth(1).click()
    expect(page.locator("#item-checks")).to_have_text(re.compile("^✓"))
