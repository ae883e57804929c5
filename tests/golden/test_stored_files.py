"""Files stored by digitlens 0.1.0 load with the contents that it loaded from them. `generate.py` wrote them."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import digitlens
from digitlens.batch.journal import open_journal
from support.processes import run_serve_command
from support.rendering import render_text

ARCHIVE = Path(__file__).with_name("version-1.zip")
EXPECTED = json.loads(zipfile.Path(ARCHIVE, "expected.json").read_bytes())


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("golden")
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="module")
def work_client(directory):
    with run_serve_command(directory / "work") as (client, _):
        yield client


def assert_contains(actual, expected, path="root"):
    """Assert that two JSON values are equal, except for keys that only `actual` has."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, path
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path


def fetch_export(client):
    return [json.loads(line) for line in client.get("/api/export?format=jsonl").raise_for_status().iter_lines()]


def test_classifier_files_cover_all_19_stored_classes(directory):
    classes = set()
    for path in (directory / "classifiers").iterdir():
        payload = zipfile.Path(path, "estimator.skops").read_bytes()
        schema = zipfile.Path(io.BytesIO(payload), "schema.json").read_text()
        classes.update(re.findall(r'"__class__": "(\w+)",\s*"__module__": "digitlens\.', schema))
    assert len(classes) == 19


@pytest.mark.parametrize("name", EXPECTED["classifiers"])
def test_classifier_predicts_as_when_saved(directory, name):
    model, queries = digitlens.load(directory / f"classifiers/{name}.model"), np.load(directory / "queries.npy")
    expected = EXPECTED["classifiers"][name]
    assert model.predict(queries).tolist() == expected["labels"]
    if expected["probabilities"]:
        np.testing.assert_allclose(model.predict_proba(queries), expected["probabilities"], atol=5e-3)


@pytest.mark.parametrize("text", ["2537", "9046"])
def test_taught_reader_reads_printed_digits(directory, text):
    (page,) = digitlens.Reader(directory / "taught.model").read(render_text(text))
    assert page.text == text


@pytest.mark.parametrize("name", EXPECTED["journals"])
def test_journal_yields_stored_results(directory, name):
    with open_journal(directory / name) as journal:
        entries = [[path, result.to_dict()] for path, result in journal.entries()]
    assert_contains(entries, EXPECTED["journals"][name])


def test_run_directory_exports_stored_corrections(directory):
    with run_serve_command(directory / "run") as (client, _):
        pages = fetch_export(client)
    assert_contains(pages, EXPECTED["run"]["export"])
    assert "77.7" in [cell["text"] for page in pages for table in page.get("tables", []) for cell in table["cells"]]


def test_work_directory_exports_tables_and_form_values(work_client):
    table_page, form_page = pages = fetch_export(work_client)
    assert_contains(pages, EXPECTED["work"]["export"])
    assert table_page["tables"][0]["rows"][0][:2] == ["239", ""]
    assert form_page["fields"]["heat"] == "13"


@pytest.mark.parametrize("route", ["audit", "forms/1"])
def test_work_directory_keeps_audit_and_form(work_client, route):
    assert_contains(work_client.get(f"/api/{route}").raise_for_status().json(), EXPECTED["work"][route])


def test_work_directory_keeps_teaching_result_and_totals(work_client):
    overview, expected = work_client.get("/api/workspace").raise_for_status().json(), EXPECTED["work"]["workspace"]
    assert_contains(overview, {key: expected[key] for key in ("totals", "teaching")})
    assert overview["teaching"]["outcome"]["taught"] > 0
    assert Path(overview["model"]).name == "taught-1.model"
