"""The form editor of the web page."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from digitlens.forms.definition import load_form
from support.browser import BROWSER_MARKS, choose_files, download_file, drag_pointer, export_text, to_canvas_points
from support.rendering import render_text
from support.server import GRID, render_ruled_table

pytestmark = BROWSER_MARKS


def test_form_drawn_in_editor_is_saved_and_checks_uploaded_pages(open_app, tmp_path):
    def render_score_form(*scores):
        rows = [["Harbour", "Bowls", "Club"], ["Home", "Away", "Total"], scores, ["Signed", "", "Umpire"]]
        return render_ruled_table(rows)

    page, _ = open_app(tmp_path, "Forms")
    blank, canvas = render_score_form("", "", ""), "#form-viewer canvas"
    choose_files(page, "Choose a reference image", **{"blank.png": blank})
    expect(page.locator(canvas)).to_be_visible()
    for column, name in enumerate(["home", "away", "total"]):
        left = 30 + 130 * column
        drag_pointer(
            page, canvas, to_canvas_points(page, canvas, blank.size, (left, 142), (left + 60, 170), (left + 130, 198))
        )
        page.keyboard.type(name)
    page.get_by_role("button", name="Add a check").click()
    page.get_by_label("Of these fields or columns").fill("home, awya")
    page.get_by_label("Equals field or column").fill("total")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#form-error")).to_contain_text("there is no field 'awya'")
    page.get_by_label("Of these fields or columns").fill("home, away")
    page.get_by_role("button", name="Save").click()
    zipfile.ZipFile(download_file(page, "Download")).extractall(tmp_path / "saved")
    form = load_form(tmp_path / "saved/blank.toml")
    assert [field.name for field in form.fields] == ["home", "away", "total"]
    assert form.fields[1].box == pytest.approx((160, 142, 130, 56), abs=2)
    assert (tmp_path / "saved" / form.reference).is_file()

    choose_files(page, "Read pages with this form", **{"match.png": render_score_form("21", "14", "36")})
    expect(page.locator("#results-panel tr")).to_have_text(["home21", "away14", "total36"])
    assert page.evaluate("new FormData(document.getElementById('read-options')).get('form')") == ""
    page.locator("#results-panel td").last.click()
    expect(page.locator("#item-location")).to_have_text("total")
    expect(page.locator("#item-checks")).to_contain_text("sum is 35, but total is 36")
    page.keyboard.type("35\n")
    expect(page.locator("#results-panel td").last).to_have_class(re.compile("corrected"))
    assert export_text(page, "CSV").splitlines()[1].startswith("match.png,1,21,14,35,")

    page.get_by_role("link", name="Forms").click()
    choose_files(page, "Read pages with this form", **{"other.png": render_text("2537")})
    expect(page.locator("#page-status")).to_contain_text("not the layout of blank.toml")
    assert export_text(page, "CSV").splitlines()[1].startswith("match.png,1,21,14,35,")
    page.get_by_role("button", name="Options").click()
    page.locator("#read-options").get_by_label("Form").select_option(label="blank.png")
    expect(page.locator("#active-options")).to_contain_text("read with the form blank.png")


def test_form_by_structure_is_previewed_saved_twice_renamed_and_deleted(open_app, tmp_path):
    rows = [["12", "40"], ["25", "31"], ["37", "26"], ["74", "97"]]
    page, client = open_app(tmp_path, "Forms")
    images = {"may.png": render_ruled_table(GRID), "june.png": render_ruled_table(rows)}
    choose_files(page, "Choose a reference image", **images)
    expect(page.locator(".toast")).to_contain_text("the other 1 file")
    page.get_by_role("button", name="Add a table by structure").click()
    page.get_by_label("Kinds of rows").fill("day+ total")
    page.get_by_role("button", name="Add a column").click()
    page.get_by_role("button", name="Add a check").click()
    check = page.locator("#form-checks")
    check.get_by_label("Of these fields or columns").fill("column 1, column 2")
    check.get_by_label("Kind of the rows checked").fill("day")
    check.get_by_label("Or equals row").fill("total")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview-results td")).to_have_text([text for row in rows for text in row])
    expect(page.locator("#preview-results th[scope=row]")).to_have_text(["day", "day", "day", "total"])
    assert client.get("/api/forms/1").json() == {}

    page.get_by_label("Name of the form").fill("Rain gauge")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#form-path")).to_contain_text("Rain-gauge.toml")
    page.get_by_text("Table: table 1").click()
    table_name, column_name = page.locator("#form-regions").get_by_label("Name").filter(visible=True).all()
    table_name.fill("days")
    column_name.fill("out")
    page.get_by_role("button", name="Save").click()
    zipfile.ZipFile(download_file(page, "Download")).extractall(tmp_path / "saved")
    form = load_form(tmp_path / "saved/Rain-gauge.toml")
    assert (form.reference, form.checks[0].table, form.checks[0].of) == (None, "days", ("column 1", "out"))

    client.put("/api/forms/1", json=client.get("/api/forms/1").json() | {"repair": True}).raise_for_status()
    table_name.fill("weeks")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#form-error")).to_contain_text("changed elsewhere")
    assert client.get("/api/forms/1").json()["tables"][0]["name"] == "days"
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("button", name="Choose a reference image")).to_be_visible()
    assert not list((tmp_path / "forms").iterdir())
