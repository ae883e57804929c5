"""Uploads, decisions, audits and forms in a work directory."""

import csv
import io
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from PIL import Image

from digitlens.batch.journal import open_journal
from digitlens.corrections.items import Decision
from digitlens.corrections.page_records import UploadOptions, UploadSource
from digitlens.corrections.store import ReviewStore
from digitlens.document.records import Box
from digitlens.errors import InputError
from digitlens.reader.network import WEIGHTS_DIRECTORY
from digitlens.review.editing import add_decisions, load_reviewed_page, toggle_action
from digitlens.review.training_jobs import should_adopt
from digitlens.review.workspace import Workspace
from support.rendering import render_text
from support.server import (
    build_page,
    create_form_run,
    create_run,
    encode_images,
    run_server,
    run_server_process,
    wait_until,
)


def upload_file(client, name, content):
    return client.post("/api/uploads", files={"file": (name, content)}).raise_for_status().json()["id"]


def export_csv_rows(client, **parameters):
    return list(csv.DictReader(io.StringIO(client.export_results(format="csv", **parameters).decode("utf-8-sig"))))


@pytest.fixture(scope="module")
def unmodified_run(tmp_path_factory):
    """A client of a run with the single number 1, for requests that must not change it."""
    with run_server(create_run(tmp_path_factory.mktemp("run"), a=build_page(["1"]))) as client:
        yield client


@pytest.mark.slow
def test_uploads_and_decisions_survive_a_killed_server(tmp_path):
    with run_server_process(tmp_path) as (client, _):
        page_id = upload_file(client, "a.tif", encode_images(render_text("2537"), render_text("48"), format="TIFF"))
        client.add_decision(page_id, client.wait_for_items(page_id)[0], "11")
    with run_server(tmp_path) as client:
        client.wait_for_items(page_id + 1)
        assert client.export_results() == b"11\f48\n"


def test_file_name_and_typed_value_stay_text(tmp_path):
    name = "../../=named.png"
    with run_server(tmp_path / "a/work") as client:
        page_id = upload_file(client, name, encode_images(render_text("2537")))
        client.add_decision(page_id, client.wait_for_items(page_id)[0], "=1+1")
        (row,) = export_csv_rows(client)
        workbook = openpyxl.load_workbook(io.BytesIO(client.export_results(format="xlsx", page=page_id, alone=True)))
    assert (row["source"], row["text"]) == (name, "'=1+1")
    assert (workbook.active["D2"].value, workbook.active["D2"].data_type) == ("=1+1", "s")
    assert not list(tmp_path.rglob("*named*"))


def test_delete_upload_removes_its_pages_and_file(tmp_path):
    with run_server(tmp_path) as client:
        page_id = upload_file(client, "a.tif", encode_images(render_text("1"), render_text("2"), format="TIFF"))
        client.delete(f"/api/pages/{page_id}").raise_for_status()
        assert (client.list_pages(), client.get(f"/api/pages/{page_id}").status_code) == ([], 404)
    assert not list((tmp_path / "uploads").iterdir())


def test_read_queue_interleaves_uploads_before_run_pages(tmp_path):
    Workspace(create_run(tmp_path, run=build_page(["1"]))).close()
    with ReviewStore(tmp_path) as store:
        store.enqueue_readable_pages()
        for name, page_count in [("long", 3), ("short", 1)]:
            store.add_upload(UploadSource(name, UploadOptions()), name, name, page_count)
        order = [(record.name, record.page_number) for record in store.list_pending_pages(10)]
        assert len(store.list_pending_pages(2)) == 2
    assert order == [("long", 1), ("short", 1), ("long", 2), ("long", 3), ("run.png", 1)]


@pytest.mark.parametrize(
    ("content", "fields", "expected_status"),
    [(b"words", {}, 422), (None, {"pattern": "("}, 422), (None, {"form": 3}, 404)],
)
def test_invalid_upload_is_refused(unmodified_run, content, fields, expected_status):
    files = {"file": content or encode_images(render_text("1"))}
    assert unmodified_run.post("/api/uploads", files=files, data=fields).status_code == expected_status
    assert len(unmodified_run.list_pages()) == 1


@pytest.mark.parametrize(
    ("change", "expected_detail"),
    [
        ({"text": "1" * 201}, "at most 200 characters, got 201"),
        ({"text": "\0"}, "printable"),
        ({"box": [0, 0, 0, 5]}, "non-empty"),
        ({"box": [-1, 0, 5, 5]}, "within the 160 x 110 page"),
        ({"box": [0, 0, 9**30, 5]}, "within the 160 x 110 page"),
        ({"page": 2}, "page: Extra inputs"),
    ],
)
def test_invalid_decision_is_refused(unmodified_run, change, expected_detail):
    response = unmodified_run.post("/api/pages/1/decisions", json={"box": [20, 20, 44, 18], "text": "2"} | change)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]
    assert unmodified_run.export_results() == b"1\n"


def test_delete_run_page_is_refused(unmodified_run):
    assert unmodified_run.delete("/api/pages/1").status_code == 422
    assert unmodified_run.get("/api/pages/1/image").status_code == 200


def test_page_order_follows_lowest_remaining_confidence(tmp_path):
    pages = {"high": build_page(["1"]), "mid": build_page([("2", 0.8)]), "low": build_page([("3", 0.3), ("4", 0.85)])}
    with run_server(create_run(tmp_path, **pages)) as client:

        def list_names(**parameters):
            return [page["name"] for page in client.list_pages(**parameters)]

        def get_next_id(**parameters):
            return client.get("/api/pages/next", params=parameters).json()["id"]

        assert list_names() == ["low.png", "mid.png", "high.png"]
        assert list_names(order="reading", offset=1, limit=1) == ["mid.png"]
        assert [get_next_id(), get_next_id(after=3), get_next_id(after=2)] == [3, 2, 3]
        client.add_decision(3, client.wait_for_items(3)[0], "8")
        assert list_names() == ["mid.png", "low.png", "high.png"]


def test_undo_reverts_decisions_latest_first(tmp_path):
    with run_server(create_run(tmp_path, a=build_page([("3", 0.3)]))) as client:
        for text in ("8", "9"):
            client.add_decision(1, client.wait_for_items(1)[0], text)
        items = [client.delete("/api/pages/1/decisions/last").json()["items"][0] for _ in range(2)]
    assert [(item["text"], item["state"]) for item in items] == [("8", "corrected"), ("3", "doubtful")]


def test_audit_samples_unflagged_values_and_estimates_error_rate(tmp_path):
    pages = {"a": build_page([("0", 0.5), *"12345"], "678"), "b": build_page(*["123456"] * 7)}
    with run_server(create_run(tmp_path, **pages)) as client:
        population = client.post("/api/audit?size=1000").json()["waiting"]
        assert len({(sample["page"], *sample["box"]) for sample in population}) == 50
        assert {"page": 1, "box": list(pages["a"].numbers[0].box)} not in population
        for index, sample in enumerate(client.post("/api/audit?size=12").json()["waiting"][:10]):
            item = next(item for item in client.wait_for_items(sample["page"]) if item["box"] == sample["box"])
            client.add_decision(sample["page"], item, ["", "99"][index] if index < 2 else item["text"])
        audit = client.get("/api/audit").json()
    assert [audit[key] for key in ("size", "checked", "errors", "unflagged")] == [12, 10, 2, 40]
    assert audit["estimate"] == pytest.approx({"rate": 0.2, "low": 0.0567, "high": 0.5098}, abs=1e-4)


def test_audit_estimate_does_not_cover_pages_that_are_added_later(tmp_path):
    pages = {"a": build_page("123")}
    with run_server(create_run(tmp_path, **pages)) as client:
        client.add_decision(1, client.post("/api/audit?size=1").json()["waiting"][0], "9")
        create_run(tmp_path, **pages, b=build_page("4567"))
        client.post("/api/workspace/refresh").raise_for_status()
        audits = [client.get("/api/audit").json(), client.post("/api/audit").json()]
    assert [(audit["unflagged"], audit["uncovered"]) for audit in audits] == [(2, 4), (6, 0)]


@pytest.fixture
def form_client(tmp_path):
    """A client of a form page that reads red + blue = total as 2 + 3 = 32, with 30 as an alternative for blue."""
    definition = {
        "reference": "a.png",
        "fields": [{"name": name, "box": [0, 0, 9, 9]} for name in ("red", "blue", "total")],
        "checks": [{"kind": "sum", "of": ["red", "blue"], "total": "total"}],
    }
    with run_server(create_form_run(tmp_path, definition, build_page(["2", ("3", 0.5), "32"]))) as client:
        yield client


def test_correction_that_satisfies_a_check_clears_its_flags(form_client):
    red, blue, _ = form_client.wait_for_items(1)
    assert (blue["name"], blue["suggestion"], red["state"]) == ("blue", "30", "read")
    items = form_client.add_decision(1, blue, "30")["items"]
    assert [item["state"] for item in items] == ["read", "corrected", "read"]
    (row,) = export_csv_rows(form_client, layout="form")
    assert (row["blue"], row["status"], row["notes"]) == ("30", "corrected", "")


def test_reviewed_values_that_fail_a_check_are_flagged_only_in_the_export(form_client):
    for item, text in zip(form_client.wait_for_items(1), ["2", "4", "32"], strict=True):
        page = form_client.add_decision(1, item, text)
    assert (page["summary"]["doubtful"], page["items"][2]["failed_checks"]) == (0, ["the sum is 6, but total is 32"])
    (row,) = export_csv_rows(form_client, layout="form")
    assert (row["status"], row["notes"]) == ("doubtful", "total: the sum is 6, but total is 32")


def test_unusable_form_is_refused_under_its_own_name(tmp_path):
    with run_server(tmp_path) as client:
        client.post("/api/forms", files={"file": ("blank.png", encode_images(render_text("1")))}).raise_for_status()
        response = client.put("/api/forms/1", json={"fields": [{"name": "total", "box": [0, 0, 9000, 9]}]})
        assert response.json()["detail"].startswith("blank.png: field 'total': box")
        assert client.get("/api/forms/1").json() == {}


def test_labelled_set_holds_upright_crop_of_each_reviewed_value(tmp_path):
    from digitlens.teaching.transcriptions import find_labelled_images

    page = build_page(["1", "2", "3", "4"])
    page.rotation = 90
    with run_server(create_run(tmp_path / "run", a=page)) as client:
        for item, text in zip(client.wait_for_items(1), ["1", "../7", ""], strict=False):
            client.add_decision(1, item, text)
        zipfile.ZipFile(io.BytesIO(client.get("/api/labelled").content)).extractall(tmp_path)
    labelled = find_labelled_images([tmp_path / "labelled"])
    assert ([item.pages for item in labelled.items], labelled.skipped) == ([[["1"]], [["../7"]]], [])
    with Image.open(labelled.items[0].image) as image:
        assert image.height > image.width
        assert image.getextrema()[0] < 128


@pytest.mark.parametrize(
    ("sample_count", "before", "after", "expected"),
    [(0, 0, 0, False), (4, 1, 1, False), (4, 0.75, 1, False), (8, 0.5, 0.75, True), (50, 0.9, 0.8, False)],
)
def test_model_is_adopted_only_on_a_clear_gain(sample_count, before, after, expected):
    assert should_adopt(sample_count, before, after) is expected


def test_cancelled_training_job_keeps_the_model(tmp_path):
    pytest.importorskip("torch")
    with run_server(create_run(tmp_path, a=build_page(["1"]))) as client:
        client.add_decision(1, client.wait_for_items(1)[0], "1")
        client.post("/api/teaching?seconds=3600").raise_for_status()
        assert "already running" in client.post("/api/teaching").json()["detail"]
        wait_until(lambda: client.get("/api/workspace").json()["teaching"]["stage"].startswith("Loading"))
        client.delete("/api/teaching").raise_for_status()
        state = client.get("/api/workspace").json()
    assert (state["model"], state["teaching"]["running"], state["teaching"]["error"]) == (None, False, None)
    assert not list(tmp_path.glob("*.model"))


def test_adopted_model_rereads_pages_and_keeps_corrections(tmp_path):
    create_run(tmp_path, a=build_page(["2537"], ["4816"]))
    wrong_reading = build_page(["0"], ["0"])
    with open_journal(tmp_path) as journal:
        journal.record_result(str(tmp_path / "a.png"), wrong_reading, 1)
    model_path = Path(shutil.copy(WEIGHTS_DIRECTORY / "recogniser.model", tmp_path / "taught-1.model"))
    with Workspace(tmp_path) as workspace:
        assert add_decisions(workspace.store, 1, [Decision(wrong_reading.numbers[0].box, "99")]).page.text == "99\n0"
        workspace.adopt_model(model_path)
        wait_until(lambda: not workspace.store.compute_totals().pending)
        assert load_reviewed_page(workspace.store, 1).page.text == "99\n4816"
    with Workspace(tmp_path) as workspace:
        assert workspace.model == model_path
        with pytest.raises(InputError, match="no taught model"):
            workspace.adopt_model(tmp_path / "a.png")
        workspace.adopt_model(None)
    with Workspace(tmp_path) as workspace:
        assert workspace.model is None


def test_schema_version_1_database_is_migrated(tmp_path):
    with closing(sqlite3.connect(tmp_path / "review.sqlite")) as connection:
        connection.executescript(Path(__file__).with_name("review_v1.sql").read_text())
    with Workspace(tmp_path) as workspace:
        page, items = load_reviewed_page(workspace.store, 1)
        assert toggle_action(workspace.store, 1, redo=False).reviewed_page.page.text == "125 8"
    assert (page.source, page.text) == ("old.png", "12.5 8")
    assert (items[0].box, items[0].reading) == (Box(10, 10, 40, 20), "125")
