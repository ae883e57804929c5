"""Reading and serving write nothing outside their outputs, and open no connection."""

import io
import os
import subprocess
import sys

import psutil
import pytest

from support.processes import run_serve_command
from support.rendering import render_text

# Runs at the start of every Python process, spawned workers included.
AUDIT_HOOK = """
import os, sys

log = os.open({log_path!r}, os.O_WRONLY | os.O_APPEND)
os.write(log, b"started\\n")

def record_event(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        os.write(log, f"{{event}} {{arguments[1]}}\\n".encode())

sys.addaudithook(record_event)
"""


@pytest.fixture
def process_options(tmp_path):
    """Popen options that put the home, cache, temporary and current directories in `tmp_path / "root"`."""
    (root := tmp_path / "root").mkdir()
    (log_path := tmp_path / "audit.log").touch()
    (tmp_path / "sitecustomize.py").write_text(AUDIT_HOOK.format(log_path=str(log_path)))
    # ONNX Runtime also turns its telemetry off in what it takes for CI, so no other variable is inherited.
    environment = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(root))
    environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    render_text("2537").save(root / "crop.png")
    return {"cwd": root, "env": environment}


def list_names(directory):
    return {path.name for path in directory.iterdir()}


def read_audit_events(tmp_path):
    return set((tmp_path / "audit.log").read_text().splitlines())


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "digitlens", "read", "crop.png", "-o", "output/results.txt"],
        ["-m", "digitlens", "read", "crop.png", "--output-dir", "output", "--format", "text"],
        ["-c", "import digitlens as d; d.storage.write_text('output/results.txt', d.read('crop.png')[0].text)"],
    ],
    ids=["command", "worker process", "library"],
)
def test_read_writes_only_its_output_and_opens_no_connection(arguments, process_options, tmp_path):
    subprocess.run([sys.executable, *arguments], check=True, **process_options)
    assert (tmp_path / "root/output/results.txt").read_text().strip() == "2537"
    # ONNX Runtime's uploader is native code, which the audit hook can't see, but it starts by storing a device id.
    assert list_names(tmp_path / "root") == {"crop.png", "output"}
    assert read_audit_events(tmp_path) == {"started"}


def test_served_request_writes_only_in_work_directory_and_opens_no_connection(process_options, tmp_path):
    image = io.BytesIO((tmp_path / "root/crop.png").read_bytes())
    with run_serve_command("work", **process_options) as (client, process):
        (page,) = client.post("/api/read", files={"file": ("crop.png", image)}).raise_for_status().json()
        server = psutil.Process(process.pid)
        sockets = [socket for each in [server, *server.children(recursive=True)] for socket in each.net_connections()]
        assert {socket.laddr.port for socket in sockets} == {client.base_url.port}
    assert page["lines"][0]["text"] == "2537"
    assert list_names(tmp_path / "root") == {"crop.png", "work"}
    assert read_audit_events(tmp_path) == {"started"}
