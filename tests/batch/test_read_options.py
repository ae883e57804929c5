"""How options reach the reader, the journal and the output."""

import json
from pathlib import Path

import pytest

import digitlens
from digitlens.batch import ReadOptions, read_files
from digitlens.batch.archive import read_archive, rewrite_results
from digitlens.batch.journal import open_journal
from digitlens.cli import main
from support.batch_runs import pop_levels_read, write_scan
from support.fake_reader import ECHOES_OPTIONS, HAS_TABLE, FakeReader
from support.pdfs import build_text_pdf, encrypt_pdf, show_text

JOINED_CSV = "Day,Rain\n1,0.5\n2,0.5\n"


@pytest.fixture
def run_read(capsys):
    """Return a function that runs `digitlens read` in this process, and returns its status, stdout and stderr."""
    return lambda *arguments: (main(["read", *arguments], reader_factory=FakeReader), *capsys.readouterr())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], {"words": None, "decimal": None, "parentheses": None, "repair": False, "display": False, "table": False}),
        (["--decimal", ",", "--parentheses", "negative"], {"decimal": ",", "parentheses": "negative"}),
        (["--join-tables", "--repair", "--no-words"], {"table": True, "repair": True, "words": False}),
        (["--display"], {"display": True}),
    ],
)
def test_options_reach_the_reader(run_read, arguments, expected):
    write_scan("a.png", ECHOES_OPTIONS)
    assert json.loads(run_read("a.png", "-f", "text", *arguments)[1]).items() >= expected.items()


def test_display_defaults_to_csv_with_capture_time(run_read):
    write_scan("a.png", 1)
    header, _ = run_read("a.png", "--display")[1].splitlines()
    assert header.endswith(",captured_at")


def test_table_output_names_the_pages_that_it_omits_numbers_from(run_read):
    write_scan("table.png", HAS_TABLE)
    write_scan("prose.tif", *[1] * 12)
    *_, stderr = run_read("table.png", "prose.tif", "--table", "-f", "csv", "--region", "500,500,5,5")
    no_table, omitted = stderr.splitlines()
    assert no_table.startswith("No table was found on prose.tif, prose.tif page 2, ")
    assert no_table.endswith("page 10 and 2 other pages.")
    assert omitted.startswith("The output omits 13 numbers in no table, on table.png, prose.tif, ")
    assert run_read("table.png", "--table", "-f", "csv")[2] == ""
    assert run_read("table.png", "--table", "-f", "jsonl", "--region", "500,500,5,5")[2] == ""


def test_join_tables_applies_to_stdout_and_read_files(run_read):
    write_scan("a.tif", HAS_TABLE, HAS_TABLE)
    assert run_read("a.tif", "--join-tables", "-f", "csv") == (0, JOINED_CSV, "")
    pages = read_files("a.tif", ReadOptions(table=True, join_tables=True), reader_factory=FakeReader)
    assert [[table.row_count for table in page.tables] for page in pages] == [[3], []]


def test_join_tables_rereads_nothing_and_survives_a_rewrite():
    write_scan("a.tif", HAS_TABLE, HAS_TABLE)
    for join_tables, expected_levels in ((False, [HAS_TABLE] * 2), (True, [])):
        options = ReadOptions(table=True, join_tables=join_tables)
        read_archive("a.tif", "out", options, format="csv", layout="grid", jobs=1, reader_factory=FakeReader)
        assert pop_levels_read() == expected_levels
    assert Path("out/results.csv").read_text() == JOINED_CSV
    assert rewrite_results(Path("out")).read_text() == JOINED_CSV


def test_default_options_have_the_settings_of_a_version_1_run():
    write_scan("a.png", 1)
    read_archive("a.png", "out", jobs=1, reader_factory=FakeReader)
    with open_journal("out") as journal:
        settings = list(journal.get_metadata("settings").items())
    expected = dict.fromkeys(["model", "words", "table", "pattern", "region", "annotate", "form"])
    assert settings[2:] == list((expected | {"words": False, "table": False}).items())


def test_existing_pdf_is_not_replaced_by_an_inferred_format(run_read):
    write_scan("a.pdf", 1)
    write_scan("b.pdf", 2)
    content = Path("a.pdf").read_bytes()
    status, _, stderr = run_read("-o", "a.pdf", "b.pdf")
    assert (status, Path("a.pdf").read_bytes()) == (2, content)
    assert "may be a scan" in stderr


def test_password_opens_pdf_and_is_stored_nowhere(run_read):
    password = "open sesame "
    Path("a.pdf").write_bytes(encrypt_pdf(build_text_pdf(show_text("125")), password))
    Path("password").write_text(f"{password}\r\nsecond line", encoding="utf-8-sig")
    status, _, stderr = run_read("a.pdf")
    assert status == 1
    assert "--password-file" in stderr
    status, stdout, stderr = run_read("a.pdf", "--password-file", "password", "--output-dir", "out", "-j", "1")
    assert status == 0
    stored_bytes = b"".join(path.read_bytes() for path in Path("out").iterdir())
    assert b"sesame" not in stored_bytes + (stdout + stderr + repr(ReadOptions(password=password))).encode()


def test_searchable_pdf_in_input_directory_is_not_read_by_a_rerun(monkeypatch):
    write_scan("a.png", 1)
    for _ in range(2):
        assert read_archive(".", "out", format="pdf", jobs=1, reader_factory=FakeReader).pages == 1
    monkeypatch.chdir("out")
    assert len(list(digitlens.images.frames(rewrite_results(Path())))) == 1
