"""Reviewing a batch run, and publishing the corrections to its results file."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from digitlens import cli
from digitlens.storage.fingerprints import compute_fingerprint, get_file_signature
from support.rendering import render_text
from support.server import TIMEOUT_SECONDS, build_page, create_run, run_server, run_server_process

# Version-1 journals identify an input by its signature alone.
for_each_journal_version = pytest.mark.parametrize("fingerprint_function", [get_file_signature, compute_fingerprint])


def load_result_texts():
    return [json.loads(line)["lines"][0]["text"] for line in Path("out/results.jsonl").read_text().splitlines()]


def run_read_command(*options):
    assert cli.main(["read", "scans", "--output-dir", "out", "--jobs", "1", *options]) == 0
    return load_result_texts()


def correct_page(client, page_id, text):
    client.add_decision(page_id, client.wait_for_items(page_id)[0], text)


@pytest.fixture
def finished_run(tmp_path, monkeypatch):
    """Read `scans/a.png` and `scans/b.png` into `out`, in a new current directory."""
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    for name, text in {"a": "2537", "b": "48"}.items():
        render_text(text).save(f"scans/{name}.png")
    assert run_read_command() == ["2537", "48"]


@pytest.mark.usefixtures("finished_run")
def test_publish_after_chmod_writes_corrections():
    for path in [*Path("scans").iterdir(), Path("out/results.jsonl")]:
        path.chmod(0o640)
    with run_server("out") as client:
        correct_page(client, 1, "1111")
        assert client.get("/api/workspace").json()["unpublished"]
        client.post("/api/workspace/results").raise_for_status()
        assert not client.get("/api/workspace").json()["unpublished"]
    assert load_result_texts() == ["1111", "48"]


@pytest.mark.usefixtures("finished_run")
def test_publish_does_not_replace_edited_results():
    Path("out/results.jsonl").write_text("edited by hand")
    with run_server("out") as client:
        correct_page(client, 1, "1111")
        assert "changed after the run" in client.post("/api/workspace/results").json()["detail"]
    assert Path("out/results.jsonl").read_text() == "edited by hand"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
@pytest.mark.usefixtures("finished_run")
def test_serve_publishes_on_signal(signal_name):
    signal_number = getattr(signal, signal_name)
    previous_handler = signal.signal(signal_number, signal.SIG_DFL)  # The server would inherit SIG_IGN from nohup.
    try:
        with run_server_process("out", stderr=subprocess.PIPE) as (client, process):
            correct_page(client, 2, "22")
            if signal_name == "SIGHUP":
                process.stderr.close()  # Writes then fail, as they do on a closed terminal.
            process.send_signal(signal_number)
            exit_status = process.wait(TIMEOUT_SECONDS)
    finally:
        signal.signal(signal_number, previous_handler)
    assert load_result_texts() == ["2537", "22"]
    assert exit_status == 0 or signal_name == "SIGHUP"


@pytest.mark.slow
@pytest.mark.usefixtures("finished_run")
def test_rerun_applies_corrections_by_content():
    with run_server("out") as client:
        correct_page(client, 1, "1111")
        correct_page(client, 2, "22")
    assert run_read_command() == ["1111", "22"]
    Path("scans/a.png").rename("scans/z.png")
    render_text("75").save("scans/b.png")
    assert run_read_command("--words") == ["75", "1111"]


@for_each_journal_version
def test_input_with_changed_metadata_can_be_reviewed(tmp_path, fingerprint_function):
    with run_server(create_run(tmp_path, fingerprint_function, a=build_page(["1"]))) as client:
        Path(shutil.copy2(tmp_path / "a.png", tmp_path / "copy")).replace(tmp_path / "a.png")
        correct_page(client, 1, "2")
        os.utime(tmp_path / "a.png", (0, 0))
        assert client.get("/api/pages/1/image").status_code == 200
        assert client.export_results() == b"2\n"


@for_each_journal_version
def test_input_with_changed_content_is_refused(tmp_path, fingerprint_function):
    path = tmp_path / "a.png"
    with run_server(create_run(tmp_path, fingerprint_function, a=build_page(["1"]))) as client:
        correct_page(client, 1, "2")
        status = path.stat()
        path.write_bytes(path.read_bytes()[:-1] + b"\0")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert "a.png: the file has changed" in client.get("/api/pages/1/image").json()["detail"]


@for_each_journal_version
def test_decisions_follow_content_to_a_new_name(tmp_path, fingerprint_function):
    with run_server(create_run(tmp_path, fingerprint_function, a=build_page([("1", 0.5)]))) as client:
        correct_page(client, 1, "2")
        create_run(tmp_path, fingerprint_function, b=build_page([("1", 0.5)]))
        client.post("/api/workspace/refresh").raise_for_status()
        (summary,) = client.list_pages()
        assert (summary["name"], summary["doubtful"], summary["reviewed"]) == ("b.png", 0, 1)
        assert client.export_results() == b"2\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_non_unicode_file_name_can_be_reviewed(tmp_path):
    with run_server(create_run(tmp_path, **{os.fsdecode(b"caf\xe9"): build_page(["1"])})) as client:
        assert client.add_decision(1, client.wait_for_items(1)[0], "2")["summary"]["name"] == "caf\ufffd.png"
        assert client.export_results() == b"2\n"


@pytest.mark.usefixtures("finished_run")
def test_run_with_an_unreadable_file_is_published():
    Path("scans/c.png").write_bytes(b"\x89PNG\r\n\x1a\n truncated")
    Path("scans/d.png").symlink_to("missing.png")
    assert cli.main(["read", "scans", "--output-dir", "out", "--jobs", "1"]) != 0
    with run_server("out") as client:
        correct_page(client, 1, "1111")
        assert client.post("/api/workspace/results").json() == {"path": str(Path("out/results.jsonl").absolute())}
    assert json.loads(Path("out/results.jsonl").read_text().splitlines()[0])["lines"][0]["text"] == "1111"
