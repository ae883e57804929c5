"""Driving the web page in Chromium. Without it these tests are skipped, unless REQUIRE_CHROMIUM is set."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.server import encode_images

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

BROWSER_MARKS = [
    pytest.mark.browser,
    pytest.mark.skipif(not (CHROMIUM or os.environ.get("REQUIRE_CHROMIUM")), reason="needs chromium on PATH"),
]


def drag_pointer(page, selector, points):
    bounds = page.locator(selector).bounding_box()
    first, *rest = [(bounds["x"] + x, bounds["y"] + y) for x, y in points]
    page.mouse.move(*first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point)
    page.mouse.up()


def to_canvas_points(page, selector, size, *points):
    """Return the canvas coordinates of `points` on an image of `size`, while the viewer is zoomed to fit."""
    canvas = page.locator(selector).bounding_box()
    scale = min(4, 0.95 * canvas["width"] / size[0], 0.95 * canvas["height"] / size[1])
    return [
        (canvas["width"] / 2 + scale * (x - size[0] / 2), canvas["height"] / 2 + scale * (y - size[1] / 2))
        for x, y in points
    ]


def choose_files(page, button, **images):
    files = [{"name": name, "mimeType": "image/png", "buffer": encode_images(image)} for name, image in images.items()]
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(files)


def download_file(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button, exact=True).click()
    return Path(download.value.path())


def export_text(page, button):
    page.get_by_role("button", name="Export").click()
    return download_file(page, button).read_text("utf-8-sig")


def wait_for_input_value(page, text):
    expect(page.locator("#item-text")).to_have_value(text)
    expect(page.locator("#item-text")).to_be_editable()


def expect_table(page, rows):
    expect(page.locator("#results-panel td")).to_have_text([text for row in rows for text in row])
    expect(page.locator("#grid-panel")).not_to_have_attribute("aria-busy", "true")
