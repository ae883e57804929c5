"""The screen's data, every export and a run's results hold the same values."""

import csv
import io
import json
import random
import re
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pypdf
import pytest

from digitlens.batch import output_directory
from digitlens.batch.journal import open_journal
from digitlens.document.records import Box, Line, Token
from support.pdfs import build_text_pdf, encrypt_pdf, show_text
from support.review import build_table_page, create_table_run, list_grid_texts
from support.server import GRID, build_page, create_form_run, create_run, run_server

LOOSE_BOXES = [Box(40 + 90 * index, 4, 60, 20) for index in range(4)]  # above the table
STEP_COUNT = 14


def generate_reading(rng):
    """Return a reading of GRID with errors, whose lines may disagree with its table, as version 1 stored them."""
    rows = [[rng.choice([text, text, f"{text[0]}.{text[1:]}", ""]) for text in row] for row in GRID]
    doubtful = {(rng.randrange(6), rng.randrange(4)) for _ in range(6)}
    page = build_table_page(rows, rng.choice([None, 2, 4]), doubtful)
    for token in page.numbers:
        token.text, token.flags = rng.choice([(token.text, token.flags)] * 4 + [("28.4527.48", ()), ("39", ())])
    page.lines.insert(0, Line([Token("77", 0.6, LOOSE_BOXES[0], flags=("low confidence",), value="77")]))
    if rng.random() < 0.2:  # a run without --table
        page.tables = []
        for token in page.numbers:
            token.value = token.text if token.text.count(".") < 2 else None
    return page


def parse_csv(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))


def select_column(rows, name):
    return [row[rows[0].index(name)] for row in rows[1:]]


def list_numbers(texts):
    return sorted(word for text in texts for word in text.split())


def assert_exports_match(client, detail, directory):
    items = [item for item in detail["items"] if item["text"] and item["state"] != "text"]
    numbers = list_numbers(item["text"] for item in items if re.search(r"\d", item["text"]))
    doubtful_numbers = list_numbers(
        item["text"] for item in items if item["state"] == "doubtful" or item.get("failed_checks")
    )
    number_rows = parse_csv(client.export_results(format="csv"))
    alto = ElementTree.fromstring(client.export_results(format="alto"))
    record = json.loads(client.export_results(format="jsonl"))
    exported_texts = {
        "text": [client.export_results().decode()],
        "csv": select_column(number_rows, "text"),
        "jsonl": [number["text"] for line in record["lines"] for number in line["numbers"]],
        "tsv": [line.split("\t")[-1] for line in client.export_results(format="tsv").decode().splitlines()[1:]],
        "hocr": re.findall(r"ocrx_word[^>]*>([^<]*)", client.export_results(format="hocr").decode()),
        "alto": [element.get("CONTENT") for element in alto.findall(".//{*}String")],
    }
    assert {name: list_numbers(texts) for name, texts in exported_texts.items()} == dict.fromkeys(
        exported_texts, numbers
    )
    flags = zip(exported_texts["csv"], select_column(number_rows, "doubtful"), strict=True)
    assert list_numbers(text for text, flag in flags if flag == "true") == [n for n in doubtful_numbers if n in numbers]

    grid = list_grid_texts(detail)
    assert [table["rows"] for table in record["tables"]] == [grid] * bool(grid)
    assert parse_csv(client.export_results(format="csv", layout="grid")) == grid
    all_texts = list_numbers(item["text"] for item in detail["items"])
    cell_rows = parse_csv(client.export_results(format="csv", layout="cells", loose=True))
    assert list_numbers(select_column(cell_rows, "text")) == all_texts
    for text, value in zip(select_column(cell_rows, "text"), select_column(cell_rows, "value"), strict=True):
        assert not re.fullmatch(r"\d*\.?\d+", text) or Decimal(value) == Decimal(text)
    if grid:
        workbook = openpyxl.load_workbook(io.BytesIO(client.export_results(format="xlsx", layout="grid")))
        for cell, text in zip_cells(workbook.worksheets[0], grid):
            assert cell.value in (text, text or None) or Fraction(str(cell.value)) == Fraction(text)

    client.post("/api/workspace/results").raise_for_status()
    assert json.loads(Path(directory, "results.jsonl").read_text()) == record


def zip_cells(worksheet, rows):
    for row, texts in enumerate(rows, 1):
        yield from ((worksheet.cell(row, column), text) for column, text in enumerate(texts, 1))


def finish_run(directory, reading, settings):
    with open_journal(create_table_run(directory, reading, settings=settings)) as journal:
        output_directory.write_results(directory, journal, "jsonl", "numbers", join_tables=False)


def apply_random_action(rng, client, directory, detail, history):
    """Apply an action, check its direct effect, and return the page. `history` has the page before each action."""
    page_url, items = f"/api/pages/{detail['summary']['id']}", detail["items"]
    cells = [item for item in items if "cell" in item]
    match rng.choice(["decide"] * 4 + ["add", "undo", "grid", "grid", "reread"]):
        case "undo" if detail.get("can_undo"):
            undone = client.delete(f"{page_url}/decisions/last").raise_for_status().json()
            assert not history or undone["items"] == history.pop()["items"]
            return undone
        case "reread":
            finish_run(directory, generate_reading(rng), f"settings{rng.random()}")
            client.post("/api/workspace/refresh").raise_for_status()
            history.clear()
            return client.get(f"/api/pages/{client.list_pages()[0]['id']}").json()
        case "grid" if cells:
            kind, axis = rng.choice(["insert", "delete", "split", "merge", "move"]), rng.choice(["row", "column"])
            operation = {"kind": kind, "axis": axis, "cell": rng.choice(cells)["box"], "offset": 7}
            if (response := client.post(f"{page_url}/grid", json=operation)).status_code == 422:
                return detail
            history.append(detail)
            return response.raise_for_status().json()
        case action:
            item = {"box": list(rng.choice(LOOSE_BOXES)), "text": "5"} if action == "add" else rng.choice(items)
            text = rng.choice([item["text"], "", str(rng.randrange(999)), ".39"])
            history.append(detail)
            detail = client.add_decision(detail["summary"]["id"], item, text)
            assert [other["text"] for other in detail["items"] if other["box"] == item["box"]] in (
                [text],
                [] if not text else None,
            )
            return detail


@pytest.mark.parametrize("seed", range(3))
def test_exports_match_the_screen_after_random_actions_and_restarts(tmp_path, seed):
    rng, detail, history = random.Random(seed), None, []
    finish_run(tmp_path, generate_reading(rng), "settings")
    for _ in range(2):
        with run_server(tmp_path) as client:
            restored = client.get(f"/api/pages/{client.list_pages()[0]['id']}").json()
            assert detail is None or restored["items"] == detail["items"]
            detail = restored
            for _ in range(STEP_COUNT // 2):
                detail = apply_random_action(rng, client, tmp_path, detail, history)
                assert_exports_match(client, detail, tmp_path)


def test_numbers_outside_tables_are_included_or_counted(tmp_path):
    with run_server(create_run(tmp_path, a=build_table_page([["1", "2"]]), b=build_page(["3", "4"], ["5"]))) as client:
        client.add_decision(1, {"box": LOOSE_BOXES[0]}, "9")
        parameters = {"format": "csv", "layout": "grid"}
        complete, partial = (client.get("/api/export", params=parameters | {"loose": flag}) for flag in (True, False))
    assert parse_csv(complete.content) == [["1", "2"], [], ["9"], [], ["3", "4"], ["5", ""]]
    assert [json.loads(response.headers["Digitlens-Omitted"])["numbers"] for response in (complete, partial)] == [0, 4]


@pytest.mark.parametrize(
    ("settings", "text"),
    [({"pattern": r"\d+"}, "abc"), ({"required": True}, ""), ({"decimal": "."}, "210,5"), ({}, ".8o9")],
)
def test_typed_text_that_violates_its_field_is_saved_with_a_failed_check(tmp_path, settings, text):
    definition = {"reference": "a.png", "fields": [{"name": "level", "box": [0, 0, 9, 9], **settings}]}
    with run_server(create_form_run(tmp_path, definition, build_page(["210"]))) as client:
        detail = client.add_decision(1, client.wait_for_items(1)[0], text)
        (value,) = json.loads(client.export_results(format="jsonl"))["values"]
        assert (value["text"], value["status"], detail["summary"]["failing"]) == (text, "doubtful", 1)
        assert value["failed_checks"] == detail["items"][0]["failed_checks"]
        assert client.add_decision(1, detail["items"][0], "211")["summary"]["failing"] == 0


def list_pdf_texts(content, password=None):
    return [page.extract_text().split() for page in pypdf.PdfReader(io.BytesIO(content), password=password).pages]


def test_export_pdf_has_the_corrections_of_each_selected_page(tmp_path):
    create_run(tmp_path, a=build_page(["12", ("34", 0.5)]))
    writer, two_pages = pypdf.PdfWriter(), io.BytesIO()
    for text in ("501", "502"):
        writer.append(io.BytesIO(build_text_pdf(show_text(text))))
    writer.write(two_pages)
    with run_server(tmp_path, password="secret") as client:
        client.add_decision(1, client.wait_for_items(1)[1], "84")
        for content in (encrypt_pdf(two_pages.getvalue(), "secret"), build_text_pdf(show_text("603"))):
            client.post("/api/uploads", files={"file": ("same name.pdf", content)}).raise_for_status()
        assert [client.wait_for_items(page_id)[0]["text"] for page_id in (2, 3, 4)] == ["501", "502", "603"]
        assert client.get("/api/pages/3/image").status_code == 200
        assert list_pdf_texts(client.export_results(format="pdf")) == [["12", "84"], ["501"], ["502"], ["603"]]
        assert list_pdf_texts(client.export_results(format="pdf", page=3, alone=True)) == [["502"]]
        # The stateless route needs no token, so it must not use the server's password.
        assert client.post("/api/read", files={"file": encrypt_pdf(content, "secret")}).status_code == 422
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
