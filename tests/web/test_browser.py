"""Reviewing, drawing and teaching in the web page."""

import csv
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from digitlens.corrections.store import ReviewStore
from digitlens.document.records import Box
from support.browser import (
    BROWSER_MARKS,
    choose_files,
    drag_pointer,
    export_text,
    to_canvas_points,
    wait_for_input_value,
)
from support.rendering import render_text
from support.server import (
    GRID,
    SEVEN_STROKES,
    build_page,
    create_form_run,
    create_run,
    encode_images,
    render_ruled_table,
    wait_until,
)

pytestmark = BROWSER_MARKS

# The largest change of a channel when a viewer's canvas, which is updated in parts, is redrawn in full.
MEASURE_REDRAW_DIFFERENCE = """async (canvas) => {
    const getPixels = async () => {
        await new Promise(requestAnimationFrame);
        return canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    };
    const before = await getPixels();
    canvas.dispatchEvent(new PointerEvent("pointercancel"));
    return (await getPixels()).reduce((max, value, index) => Math.max(max, Math.abs(value - before[index])), 0);
}"""


def test_draw_view_updates_after_stroke_undo_and_clear(open_app, tmp_path):
    page, _ = open_app(tmp_path, "Draw")
    reading, seven = page.locator("#draw-text"), SEVEN_STROKES[0][::3]
    expect(page.locator("#draw-canvas")).to_be_visible()
    drag_pointer(page, "#draw-canvas", seven)
    expect(reading).to_have_text("7")
    drag_pointer(page, "#draw-canvas", [(x + 100, y) for x, y in seven])
    expect(reading).to_have_text("77")
    expect(page.locator("#draw-candidates b").first).to_have_text("77")
    page.get_by_role("button", name="Undo").click()
    expect(reading).to_have_text("7")
    page.get_by_role("button", name="Clear").click()
    expect(reading).to_be_empty()


def test_table_correction_survives_reload_and_is_exported(open_app, tmp_path):
    page, _ = open_app(tmp_path)
    name, image = "<img src=x onerror=alert(1)>.png", render_ruled_table()
    choose_files(page, "Choose files", **{name: image})
    cells = page.locator("#results-panel td")
    expect(cells).to_have_text([text for row in GRID for text in row])
    expect(page.locator("#page-name")).to_have_text(name)

    ((x, y),) = to_canvas_points(page, "#page-viewer canvas", image.size, (30 + 130 * 2.5, 30 + 56 * 1.5))
    page.locator("#page-viewer canvas").click(position={"x": x, "y": y})
    expect(page.locator("#results-panel .selected")).to_have_text(GRID[1][2])
    page.keyboard.type("4.45\n")
    expect(page.locator("#totals")).to_contain_text("1 reviewed")
    assert page.locator("#page-viewer canvas").evaluate(MEASURE_REDRAW_DIFFERENCE) < 8
    page.reload()
    expect(cells.nth(6)).to_have_text("4.45")
    expected_rows = [[*row[:2], "4.45", row[3]] if index == 1 else row for index, row in enumerate(GRID)]
    assert list(csv.reader(export_text(page, "CSV").splitlines())) == expected_rows


@pytest.mark.slow
def test_teach_view_trains_and_reports_accuracy(open_app, tmp_path):
    pytest.importorskip("torch")
    page, client = open_app(tmp_path)
    choose_files(page, "Choose files", **{"table.png": render_ruled_table()})
    expect(page.locator("#results-panel td")).to_have_count(24)
    for item in client.wait_for_items(1)[:-2]:
        client.add_decision(1, item, item["text"])
    page.reload()
    page.get_by_role("link", name="Teach").click()
    page.get_by_label("Time to spend").select_option("10")
    page.get_by_role("button", name="Teach").click()
    expect(page.locator("#teach-progress")).to_be_visible()
    expect(page.locator("#teach-progress")).to_be_hidden()
    expect(page.locator("#teach-error")).to_have_text("")
    expect(page.locator("#teach-scores")).to_have_text(re.compile(r"Before[\d.]+%After[\d.]+%"))
    state = wait_until(lambda: (state := client.get("/api/workspace").json())["totals"]["pending"] == 0 and state)
    outcome = state["teaching"]["outcome"]
    assert Path(outcome["model"]).is_file()
    assert state["model"] == (outcome["model"] if outcome["adopted"] else None)
    for name in ("taught-1.model", "The bundled reader"):
        page.get_by_label("Model in use").select_option(label=name)
        expect(page.locator("#model")).to_contain_text(name.removeprefix("The b"))
    wait_until(lambda: not client.get("/api/workspace").json()["totals"]["pending"])
    page.get_by_role("link", name="Review").click()
    assert list(csv.reader(export_text(page, "CSV").splitlines()))[:5] == GRID[:5]


def test_run_is_reviewable_by_keyboard(open_app, tmp_path):
    run = create_run(
        tmp_path, a=build_page([("11", 0.8), "12"]), b=build_page([("21", 0.7), ("22", 0.2)], [("23", 0.5), "24"])
    )
    page, _ = open_app(run)
    wait_for_input_value(page, "22")
    page.keyboard.press("Enter")
    wait_for_input_value(page, "23")
    page.keyboard.type("<b>\n")
    wait_for_input_value(page, "21")
    page.keyboard.press("Control+Enter")
    wait_for_input_value(page, "11")
    page.keyboard.press("Control+z")
    wait_for_input_value(page, "21")
    expect(page.locator("#results-panel span")).to_have_text(["21", "22", "<b>", "24"])
    page.keyboard.press("ArrowDown")
    wait_for_input_value(page, "11")
    page.keyboard.press("Control+Enter")
    wait_for_input_value(page, "21")
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect(page.locator("#summary-title")).to_contain_text("No doubtful values are left")
    assert export_text(page, "Text") == "110 12\f22\n<b> 24\n"


def test_audit_shows_progress_and_error_rate(open_app, tmp_path):
    page, _ = open_app(create_run(tmp_path, a=build_page([("11", 0.8), "12"]), b=build_page(["24"])))
    wait_for_input_value(page, "11")
    page.get_by_role("button", name="Audit").click()
    for checked, typed in enumerate(["\n", "9\n"]):
        expect(page.locator("#audit-count")).to_have_text(f"Audit: {checked} of 2 checked")
        wait_for_input_value(page, re.compile("12|24"))
        page.keyboard.type(typed)
    expect(page.locator("#audit-estimate")).to_contain_text("1 wrong: an error rate of 50%")


def test_phone_viewport_supports_adding_and_deleting_numbers(open_app, tmp_path):
    token, reading = "a+token/for#the-tests", build_page(["1", "2"])
    phone = {"viewport": {"width": 390, "height": 664}, "color_scheme": "dark"}
    page, _ = open_app(create_run(tmp_path, a=reading), token=token, **phone)
    page.locator("#results-panel span").first.click()
    expect(page.get_by_role("button", name="Accept", exact=True)).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Delete").dblclick()
    wait_for_input_value(page, "2")
    page.get_by_role("button", name="Add a number").click()
    canvas = "#page-viewer canvas"
    drag_pointer(
        page, canvas, to_canvas_points(page, canvas, (reading.width, reading.height), (150, 19), (170, 30), (190, 40))
    )
    page.keyboard.type("3\n")
    expect(page.locator("#results-panel span")).to_have_count(3)
    page.reload()
    assert export_text(page, "Text") == "2 3\n"
    assert "token" not in page.url
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_failed_decision_is_reported_and_rolled_back(open_app, tmp_path):
    page, _ = open_app(create_run(tmp_path, a=build_page([("1", 0.2), ("2", 0.4)])))
    wait_for_input_value(page, "1")
    page.route("**/decisions/batch", lambda route: route.abort())
    page.keyboard.type("7\n")
    expect(page.locator(".toast")).to_contain_text('"7" was not saved')
    wait_for_input_value(page, "1")
    expect(page.locator("#results-panel span")).to_have_text(["1", "2"])


def test_dropped_and_pasted_files_are_uploaded_or_refused(open_app, tmp_path):
    page, _ = open_app(tmp_path)
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()
    dispatch_file_script = """([type, name, bytes]) => {
        const files = new DataTransfer();
        files.items.add(new File([new Uint8Array(bytes)], name));
        const Event = type === "drop" ? DragEvent : ClipboardEvent;
        dispatchEvent(new Event(type, {dataTransfer: files, clipboardData: files}));
    }"""
    page.evaluate(dispatch_file_script, ["drop", "notes.txt", list(b"words")])
    expect(page.locator(".toast")).to_contain_text("notes.txt: not an image or PDF")
    page.evaluate(dispatch_file_script, ["paste", "image.png", list(encode_images(render_text("2537")))])
    expect(page.locator("#results-panel [data-index]")).to_have_text(["2537"])


def test_suggestion_is_applied_only_when_clicked(open_app, tmp_path):
    fields = [{"name": "age", "box": [0, 0, 9, 9], "range": [18, 99]}]
    page, _ = open_app(create_form_run(tmp_path, {"reference": "a.png", "fields": fields}, build_page([("4", 0.5)])))
    wait_for_input_value(page, "4")
    expect(page.locator("#item-checks")).to_contain_text("Outside 18 to 99")
    page.locator(".suggested").click()
    expect(page.locator("#results-panel td")).to_have_text("40")


def test_page_without_token_explains_how_to_authenticate(open_app, tmp_path):
    page, _ = open_app(create_run(tmp_path, a=build_page(["1"])))
    expect(page.locator("#results-panel span")).to_have_text(["1"])
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.locator(".toast")).to_contain_text("open the whole address")
    expect(page.locator("#results-panel span")).to_have_count(0)


def test_undo_after_reload_shows_the_reverted_value_and_offers_redo(open_app, tmp_path):
    page, client = open_app(create_run(tmp_path, a=build_page([("1", 0.5), "2", "3"])))
    client.add_decision(1, client.wait_for_items(1)[2], "8")
    page.reload()
    wait_for_input_value(page, "1")
    page.keyboard.press("Control+z")
    wait_for_input_value(page, "3")
    expect(page.locator(".toast")).to_contain_text("Undone: change 3 to 8")
    page.locator(".toast").get_by_role("button", name="Redo").click()
    wait_for_input_value(page, "8")


def test_typed_text_is_saved_on_moving_and_exporting_and_outlives_a_reread(open_app, tmp_path):
    page, _ = open_app(create_run(tmp_path, a=build_page([("1", 0.5), "2", "3"])))
    wait_for_input_value(page, "1")
    page.keyboard.type("7")
    page.locator("#results-panel span").last.click()
    page.keyboard.type(".8o9")
    reread_page = build_page(["1", "2", "3"])
    reread_page.numbers[2].box = Box(137, 19, 48, 20)
    with ReviewStore(tmp_path) as store:
        store.save_reading(store.get_page(1), reread_page)
    page.evaluate("import('./static/review/session.js').then((session) => session.reloadPage())")
    wait_for_input_value(page, ".8o9")
    assert export_text(page, "Text") == "7 2 .8o9\n"
    expect(page.locator(".toast")).to_contain_text(".8o9 is not a number")
    expect(page.locator("#pages .badge")).to_have_text("✗")


def test_new_number_over_others_is_announced(open_app, tmp_path):
    reading = build_page(["1", "2", "3"])
    page, _ = open_app(create_run(tmp_path, a=reading))
    page.get_by_role("button", name="Add a number").click()
    canvas = "#page-viewer canvas"
    drag_pointer(
        page, canvas, to_canvas_points(page, canvas, (reading.width, reading.height), (15, 15), (60, 30), (128, 42))
    )
    expect(page.locator("#item-notice")).to_contain_text("replaces 1, 2")
