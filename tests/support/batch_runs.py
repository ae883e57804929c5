"""Helpers that run `digitlens read` with the fake reader, in the current directory."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

from PIL import Image

from digitlens.batch.journal import open_journal
from support.fake_reader import BLOCKS

TIMEOUT_SECONDS = 120
ARCHIVE_ARGUMENTS = ["scans", "--output-dir", "out", "--jobs", "2"]


def write_scan(name, *levels):
    """Write an image with one uniform page for each grey level."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    first, *rest = (Image.new("L", (12, 8), level) for level in levels)
    first.save(name, **({"save_all": True, "append_images": rest} if rest else {}))


def start_read(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
    return subprocess.Popen([sys.executable, "-m", "support.fake_reader", "read", *arguments], **options)


def start_interruptible_read(*arguments):
    """Start in a new process group, with default signal handlers: a background job or `nohup` ignores some."""

    def reset_signals():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    return start_read(*arguments, start_new_session=True, preexec_fn=reset_signals)


def run_read(*arguments, **options):
    """Return the exit status, stdout and stderr."""
    process = start_read(*arguments, **options)
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert "Traceback" not in stderr
    return process.returncode, stdout, stderr


def read_log():
    """Return the fake reader's (event, process ID) pairs."""
    return [line.split() for line in Path("log").read_text().splitlines()]


def pop_levels_read():
    """Return the grey levels that were read since the last call, sorted."""
    levels = sorted(int(event) for event, _ in read_log() if event != "load")
    Path("log").write_text("")
    return levels


def parse_results(text=None):
    """Return (source, text or cause of failure) for each JSON line of `text`, by default the run's results file."""
    records = map(json.loads, (Path("out/results.jsonl").read_text() if text is None else text).splitlines())
    return [(r["source"], r["lines"][0]["text"] if "lines" in r else r["error"].split(";")[0]) for r in records]


def list_result_texts():
    return [text for _, text in parse_results()]


def list_journal_entries():
    with open_journal("out") as journal:
        return list(journal.entries())


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_blocked_worker():
    """Return the ID of the process that is reading a BLOCKS page."""
    wait_until(lambda: str(BLOCKS) in dict(read_log()))
    return int(dict(read_log())[str(BLOCKS)])
