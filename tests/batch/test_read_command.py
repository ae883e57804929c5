"""`digitlens read` to stdout or to one file, with the fake reader."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from digitlens.batch import ReadOptions, read_files
from digitlens.batch.archive import read_archive
from digitlens.document.records import Box
from digitlens.errors import UsageError
from support.batch_runs import (
    TIMEOUT_SECONDS,
    parse_results,
    pop_levels_read,
    read_log,
    run_read,
    start_interruptible_read,
    wait_for_blocked_worker,
    write_scan,
)
from support.fake_reader import BLOCKS, DOUBTFUL, RAISES, FakeReader


def test_read_mixed_inputs_reports_pages_and_failures_in_order():
    for level in range(40):
        write_scan(f"scans/{level}.png", level)
    write_scan("book.tif", 50, RAISES, DOUBTFUL)
    write_scan("piped.tif", 60, 61)
    Path("empty").mkdir()
    piped = subprocess.Popen(["cat", "piped.tif"], stdout=subprocess.PIPE)
    with piped:
        status, stdout, stderr = run_read(
            "book.tif", "gone.png", "scans", "empty", "-", "-fjsonl", "-j3", stdin=piped.stdout
        )
    assert status == 1
    assert parse_results(stdout) == [
        ("book.tif", "50"),
        ("book.tif", "the reader failed on it (ZeroDivisionError())"),
        ("book.tif", "200"),
        ("gone.png", "no such file or directory"),
        *[(f"scans/{level}.png", str(level)) for level in range(40)],
        ("empty", "the directory contains no images or PDFs"),
        ("-", "60"),
        ("-", "61"),
    ]
    assert stderr.splitlines()[1].startswith("digitlens: gone.png: no such file")
    assert stderr.splitlines()[3:] == ["44 numbers on 44 pages, 1 doubtful; 3 inputs failed."]
    assert [event for event, _ in read_log()].count("load") == 1


def test_read_equal_file_names_get_distinct_annotations():
    write_scan("scans/a/x.png", 1)
    write_scan("scans/b/x.png", 2)
    write_scan("scans/b/x.tif", 3, 4)
    for _ in range(2):
        assert run_read("scans", "-o", "all.CSV", "--annotate", "scans", "--region", "2, 3, 4, 5") == (0, "", "")
        assert pop_levels_read() == [1, 2, 3, 4]
    assert Path("all.CSV").read_text().splitlines()[1] == "scans/a/x.png,1,1,1,0.999,false,,2,3,4,5,,,,"
    annotations = sorted(str(path).removesuffix(".annotated.png") for path in Path("scans").rglob("*.annotated.png"))
    assert annotations == ["scans/a/x.png", "scans/b/x.png", "scans/b/x.tif.1", "scans/b/x.tif.2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--format", "doc"], "'doc' is not one of"),
        (["--region", "1,2,3"], "not a rectangle"),
        (["--output", "link"], "one of the inputs"),
        (["--output", "other.png"], "aren't an image"),
        (["--pattern", "(", "--output-dir", "out"], "a bad pattern"),
        (["--form", "form.toml", "--cells", "-o", "new/a.csv"], "cannot be combined with table"),
        (["--repair"], "needs table or form"),
        (["--display", "--table"], "cannot be combined with table"),
        (["--decimal", ";"], "';' is not one of"),
        (["-", "--format", "pdf"], "save the stream as a file"),
        (["a.annotated.png", "--annotate", "."], "might overwrite"),
    ],
)
def test_read_invalid_arguments_print_one_line_without_side_effects(arguments, cause):
    write_scan("a.png", 1)
    Path("link").symlink_to("a.png")
    status, stdout, stderr = run_read("a.png", *arguments)
    assert (status, stdout, len(stderr.splitlines())) == (2, "", 1)
    assert cause in stderr
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "link", "log"]


def test_read_broken_pipe_exits_silently():
    write_scan("a.png", 1)
    read_end, write_end = os.pipe()
    os.close(read_end)
    assert run_read("a.png", stdout=write_end) == (141, None, "")
    os.close(write_end)


@pytest.mark.parametrize("stream", [0, 1, 2])
def test_read_closed_standard_stream_still_writes_results(stream):
    write_scan("a.png", 1)
    status, stdout, _ = run_read(
        "a.png", "-", "-o", "a.json", stdin=subprocess.DEVNULL, preexec_fn=lambda: os.close(stream)
    )
    assert (status, stdout) == (1, "")
    assert parse_results(Path("a.json").read_text()) == [("a.png", "1"), ("-", "the file is empty")]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_read_full_stdout_prints_one_line():
    write_scan("a.png", 1)
    with Path("/dev/full").open("w") as full:
        status, _, stderr = run_read("a.png", stdout=full)
    assert (status, stderr) == (1, "digitlens: no space left on device; free some space and run the command again\n")


def test_read_no_readable_input_keeps_existing_output():
    Path("damaged.png").write_text("not an image")
    Path("earlier.csv").write_text("earlier results")
    status, _, stderr = run_read("mistyped", "damaged.png", "-o", "earlier.csv")
    assert (status, stderr.splitlines()[-1]) == (1, "No input could be read, so earlier.csv is unchanged.")
    assert Path("earlier.csv").read_text() == "earlier results"
    assert not list(Path().glob("*.part"))


def test_read_unexpanded_wildcard_reads_matches():
    for level, name in enumerate(["[a]/2.png", "[a]/1.png", "[a]/3.tif"]):
        write_scan(name, level)
    assert parse_results(run_read("[a]/*.png", "*.jpg", "-fjsonl")[1]) == [
        ("[a]/1.png", "1"),
        ("[a]/2.png", "0"),
        ("*.jpg", "no such file or directory"),
    ]


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name
)
def test_read_signal_during_unending_page_exits_cleanly(signal_number):
    write_scan("a.png", BLOCKS)
    Path("a.csv").write_text("earlier results")
    with start_interruptible_read("a.png", "-o", "a.csv") as process:
        try:
            wait_for_blocked_worker()
            process.send_signal(signal_number)
            stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1]
        finally:
            process.kill()
    assert (process.returncode, len(stderr.splitlines())) == (128 + signal_number, 1)
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "a.png", "log"]
    assert Path("a.csv").read_text() == "earlier results"


def test_read_files_single_path_is_not_iterated():
    write_scan("a.png", 7)
    assert [page.text for page in read_files("a.png", reader_factory=FakeReader)] == ["7"]


@pytest.mark.parametrize("conflict", [{"table": True}, {"pattern": "1"}, {"region": Box(0, 0, 9, 9)}], ids=str)
def test_library_form_with_conflicting_option_is_refused(conflict):
    options = ReadOptions(form=Path("form.toml"), **conflict)
    with pytest.raises(UsageError, match=f"cannot be combined with {next(iter(conflict))}"):
        read_files(["a.png"], options)
    with pytest.raises(UsageError, match="cannot be combined"):
        read_archive(["a.png"], "out", options)
