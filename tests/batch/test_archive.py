"""Resumable runs, with the fake reader."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import digitlens
from digitlens.batch import ReadOptions
from digitlens.batch.archive import read_archive, rewrite_results
from digitlens.batch.journal import open_journal
from digitlens.batch.summary import count_items
from digitlens.document.records import Box, Cell, Line, Page, Table, Token
from digitlens.errors import UsageError
from digitlens.storage import fingerprints
from support.batch_runs import (
    ARCHIVE_ARGUMENTS,
    TIMEOUT_SECONDS,
    list_journal_entries,
    list_result_texts,
    parse_results,
    pop_levels_read,
    run_read,
    start_interruptible_read,
    wait_for_blocked_worker,
    wait_until,
    write_scan,
)
from support.fake_reader import BLOCKS, CRASHES, DOUBTFUL, RAISES, FakeReader


def run_archive(paths="scans", options=None, directory="out", **arguments):
    return read_archive(paths, directory, options, jobs=1, reader_factory=FakeReader, **arguments)


def list_stamps():
    with open_journal("out") as journal:
        return [summary[2] for summary in journal.iterate_summaries()]


def test_archive_results_equal_streamed_results():
    non_unicode_name = os.fsdecode(b"scans/b/M\xe4rz.png") if sys.platform == "linux" else "scans/b/März.png"
    for name, levels in {
        "scans/a/x.png": [1],
        "scans/b/x.png": [2],
        non_unicode_name: [3],
        "scans/c.tif": [4, 5],
    }.items():
        write_scan(name, *levels)
    assert run_read(*ARCHIVE_ARGUMENTS, "--words", "scans/a/x.png")[0] == 0
    assert pop_levels_read() == [1, 2, 3, 4, 5]
    assert Path("out/results.jsonl").read_text() == run_read("scans", "-fjsonl", "--words")[1]


def test_rerun_reads_only_edited_files():
    for level in (1, 2, 3):
        write_scan(f"scans/{level}.bmp", level)
    run_archive()
    pop_levels_read()
    status = Path("scans/1.bmp").stat()
    write_scan("scans/1.bmp", 6)  # The size and mtime stay the same.
    os.utime("scans/1.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("scans/2.bmp").unlink()
    run_archive(format="text")
    assert pop_levels_read() == [6]
    assert [path.read_text() for path in Path("out").glob("results*")] == ["6\f3\n"]


def test_rerun_changed_model_or_option_reads_again():
    write_scan("scans/a.png", 1)
    for suffix, words, expected in [("a", True, "1a mm"), ("b", True, "1b mm"), ("b", False, "1b")]:
        Path("model").write_text(suffix)
        run_archive(options=ReadOptions(model=Path("model"), words=words))
        assert list_result_texts() == [expected]


def test_rerun_changed_bundled_weights_reads_again(monkeypatch):
    write_scan("scans/a.png", 1)
    Path("package/any/directory").mkdir(parents=True)
    monkeypatch.setattr(digitlens, "__file__", str(Path("package/__init__.py").absolute()))
    for weights, expected_levels in [("a", [1]), ("a", []), ("b", [1])]:
        Path("package/any/directory/weights.bin").write_text(weights)
        run_archive()
        assert pop_levels_read() == expected_levels


def test_rerun_changed_metadata_is_no_edit(monkeypatch):
    write_scan("scans/a.png", 1)
    run_archive()
    pop_levels_read()
    stamps = list_stamps()
    for name in ("scans", "out"):
        shutil.copytree(Path(name).rename(f"{name}.original"), name, copy_function=shutil.copyfile)
    Path("scans/a.png").chmod(0o400)
    assert rewrite_results(Path("out")) == Path("out/results.jsonl")
    run_archive()
    assert (pop_levels_read(), list_stamps()) == ([], stamps)
    assert [path.name for path in Path("out").glob("results*")] == ["results.jsonl"]

    hashed_names = []
    compute_digest = fingerprints.compute_digest
    monkeypatch.setattr(
        fingerprints, "compute_digest", lambda p: hashed_names.append(Path(p).name) or compute_digest(p)
    )
    run_archive()
    assert "results.jsonl" in hashed_names
    assert "a.png" not in hashed_names


def test_rerun_version_1_journal_keeps_its_pages():
    write_scan("scans/a.png", 1)
    run_archive()
    pop_levels_read()
    stamp = f"{list_stamps()[0].split()[0]} {fingerprints.get_file_signature('scans/a.png')}"
    published = {"format": "jsonl", "layout": "numbers"}
    published["files"] = {"results.jsonl": fingerprints.get_file_signature("out/results.jsonl")}
    with closing(sqlite3.connect("out/journal.sqlite")) as connection:
        connection.executescript(
            f"UPDATE files SET stamp = '{stamp}'; UPDATE pages SET stamp = '{stamp}';"
            f"REPLACE INTO notes VALUES ('published', '{json.dumps(published)}');"
            "ALTER TABLE files DROP COLUMN fingerprint; PRAGMA user_version = 1;"
        )
    Path("out/results.jsonl").chmod(0o600)
    run_archive()
    os.utime("scans/a.png", (0, 0))
    run_archive()
    assert (pop_levels_read(), list_stamps(), list_result_texts()) == ([], [stamp], ["1"])
    assert not list(Path("out").glob("*edited*"))


@pytest.mark.parametrize("rerun_path", ["scans", "mistyped", "damaged.png"])
def test_rerun_no_readable_input_keeps_the_earlier_run(rerun_path):
    write_scan("scans/a.tif", 1, RAISES)
    Path("damaged.png").write_text("not an image")
    run_archive()
    entries, files = list_journal_entries(), {path: path.read_bytes() for path in Path("out").glob("[rf]*")}
    Path("scans").rename("unmounted")
    Path("scans").mkdir()
    summary = run_archive(rerun_path, ReadOptions(words=True), format="csv")
    assert (summary.pages, summary.failures) == (0, 1)
    assert {path: path.read_bytes() for path in Path("out").glob("[rf]*")} == files
    assert list_journal_entries() == entries
    with open_journal("out") as journal:
        assert journal.get_metadata("settings")["words"] is False


def test_archive_users_files_are_renamed_not_overwritten(caplog):
    Path("out").mkdir()
    for name in ("results.jsonl", "failures.txt"):
        Path("out", name).write_text(f"the user's {name}")
    write_scan("scans/a.tif", 1, RAISES)
    for _ in range(2):
        run_archive()
    assert {path.name: path.read_text() for path in Path("out").glob("*edited*")} == {
        "results.edited-1.jsonl": "the user's results.jsonl",
        "failures.edited-1.txt": "the user's failures.txt",
    }
    assert "kept as failures.edited-1.txt" in caplog.text
    assert Path("out/failures.txt").read_text().startswith("scans/a.tif: page 2: ")


def test_archive_damaged_lock_file_is_recovered():
    write_scan("scans/a.png", 1)
    Path("out").mkdir()
    Path("out/.lock").write_bytes(b"not a database" * 100)
    assert run_archive().pages == 1


def test_archive_unknown_format_is_refused_before_reading():
    with pytest.raises(UsageError, match=r"format must be one of .*'doc'"):
        run_archive(format="doc")
    assert not Path("out").exists()


def test_journal_counts_doubtful_cells_plus_doubtful_numbers_outside_them():
    inside, empty, outside = Box(0, 0, 20, 20), Box(20, 0, 20, 20), Box(0, 60, 20, 20)
    tokens = [Token("1", 0.5, inside, flags=("faint",)), Token("2", 0.4, outside, flags=("faint",))]
    cells = [Cell(0, 0, "1", inside, 0.5, "doubtful"), Cell(0, 1, "", empty, 0.3, "doubtful")]
    page = Page("a", 1, 100, 100, lines=[Line(tokens)], tables=[Table(Box(0, 0, 40, 20), cells)])
    with open_journal(".", create=True) as journal:
        journal.plan_files([("a", "/a", "stamp")])
        journal.record_result("/a", page, 1)
        assert [summary[-3:] for summary in journal.iterate_summaries()] == [(3, 0.3, 0)]


@pytest.mark.slow
def test_archive_worker_crash_fails_only_its_page():
    write_scan("scans/1.tif", 1, CRASHES, DOUBTFUL)
    for level in range(2, 30):
        write_scan(f"scans/{level}.png", level)
    assert run_read(*ARCHIVE_ARGUMENTS)[0] == 1
    assert list_result_texts() == ["1", "reading it crashed the worker", "200", *map(str, range(2, 30))]
    assert Path("out/failures.txt").read_text().startswith("scans/1.tif: page 2: reading it crashed")
    with open_journal("out") as journal:
        path, page = list(journal.entries())[2]
        assert (path, page.page, page.numbers[0].reason) == (str(Path("scans/1.tif").absolute()), 3, "faint")
        assert journal.get_entry(path, 1).result.text == "1"
    write_scan("scans/1.tif", 1)
    assert run_read(*ARCHIVE_ARGUMENTS)[0] == 0
    assert not Path("out/failures.txt").exists()


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name
)
def test_archive_interrupted_run_resumes_within_a_file(signal_number):
    levels = [1, 2, BLOCKS, *range(3, 40)]
    write_scan("scans/book.tif", *levels)
    process = start_interruptible_read(*ARCHIVE_ARGUMENTS)
    wait_for_blocked_worker()
    wait_until(lambda: len(list_journal_entries()) == 2)
    if signal_number == signal.SIGINT:
        os.killpg(process.pid, signal_number)  # A terminal signals the whole process group.
    else:
        with pytest.raises(digitlens.DigitlensError, match="another run is writing here"):
            run_archive()
        process.send_signal(signal_number)
    stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1]  # Also waits for the workers, which share the pipe.
    if signal_number != signal.SIGKILL:
        assert (process.returncode, len(stderr.splitlines())) == (128 + signal_number, 1)
    assert not Path("out/results.jsonl").exists()
    Path("unblock").touch()
    pop_levels_read()
    assert run_archive().failures == 0
    assert pop_levels_read() == sorted(levels[2:])
    assert list_result_texts() == list(map(str, levels))


def test_archive_full_disk_is_reported_then_resumed():
    write_scan("scans/book.tif", *range(60))
    status, _, stderr = run_read(
        *ARCHIVE_ARGUMENTS, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))
    )
    assert (status, len(stderr.splitlines())) == (1, 1)
    assert "free space" in stderr
    assert 0 < len(list_journal_entries()) < 60
    assert run_read(*ARCHIVE_ARGUMENTS)[0] == 0
    assert list_result_texts() == list(map(str, range(60)))


def test_republish_run_with_unreadable_file_counts_as_finished():
    write_scan("scans/a.png", 1)
    Path("scans/b.png").write_text("not an image")
    assert run_archive().failures == 1
    Path("out/results.jsonl").unlink()
    rewrite_results(Path("out"))
    assert [source for source, _ in parse_results()] == ["scans/a.png", "scans/b.png"]


def test_count_items_page_without_tables_agrees_with_review():
    box = Box(0, 60, 20, 20)
    tokens = [
        Token("1", 0.4, box, flags=("faint",)),
        Token("2", 0.3, box),
        Token("mm", 0.1, box, flags=("faint",), is_number=False),
    ]
    page = Page("a", 1, 100, 100, lines=[Line(tokens)])
    page_with_empty_table = Page("a", 1, 100, 100, lines=[Line(tokens)], tables=[Table(Box(0, 0, 9, 9), [])])
    assert count_items(page) == count_items(page_with_empty_table) == (1, 0.4, 1, 0, 2)
