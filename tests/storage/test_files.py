import errno
import io
import os
import signal
import subprocess
import sys

import pytest

from digitlens import storage
from digitlens.errors import DigitlensError, UsageError


@pytest.fixture(autouse=True, params=["unnamed", "named"])
def temporary_file_kind(request, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


def test_atomic_write_interrupted_keeps_only_old_file(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), storage.atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_write_text_through_symlink_keeps_link_and_mode(tmp_path):
    path, link = tmp_path / "new" / "out.txt", tmp_path / "link"
    storage.write_text(path, "one")
    path.chmod(0o600)
    link.symlink_to(path)
    storage.write_text(link, "twö")
    assert path.read_bytes() == "twö".encode()
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("make_alias", [os.symlink, os.link])
def test_write_bytes_to_linked_input_is_refused(tmp_path, make_alias):
    scan = tmp_path / "scan.png"
    scan.write_bytes(b"pixels")
    make_alias(scan, tmp_path / "alias")
    with pytest.raises(UsageError, match="one of the inputs"):
        storage.write_bytes(tmp_path / "alias", b"", inputs=["absent", scan])
    assert scan.read_bytes() == b"pixels"


def test_check_output_creates_no_file(tmp_path):
    storage.check_output(tmp_path / "out.model")
    assert not list(tmp_path.iterdir())
    with pytest.raises(UsageError, match="is a directory"):
        storage.check_output(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs O_TMPFILE")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_atomic_write_killed_leaves_no_temporary_file(tmp_path, signal_name):
    script = f"""
import signal, digitlens
with digitlens.storage.atomic_write("out.csv") as file:
    file.write(b"partial")
    file.flush()
    signal.raise_signal(signal.{signal_name})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.Signals[signal_name]
    assert not list(tmp_path.iterdir())


def test_atomic_write_locked_target_saves_under_another_name(tmp_path, monkeypatch):
    def deny_replace(source, target):  # Windows does this while Excel has `target` open.
        raise PermissionError(errno.EACCES, "Access is denied", os.fspath(source))

    monkeypatch.setattr(os, "replace", deny_replace)
    (tmp_path / "out.xlsx").write_text("open")
    (tmp_path / "out.new-1.xlsx").write_text("earlier")
    with pytest.raises(DigitlensError, match=r"saved as .*out\.new-2\.xlsx"):
        storage.write_text(tmp_path / "out.xlsx", "finished")
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"out.xlsx": "open", "out.new-1.xlsx": "earlier", "out.new-2.xlsx": "finished"}


def test_atomic_write_commits_file_closed_by_caller(tmp_path):
    with storage.atomic_write(tmp_path / "out.txt") as file, io.TextIOWrapper(file) as text:
        text.write("12")
    assert (tmp_path / "out.txt").read_text() == "12"


@pytest.mark.parametrize(
    ("name", "text", "encoding"), [("a.CSV", "ö", "utf-8-sig"), ("a.csv", "o", "ascii"), ("a.toml", "ö", "utf-8")]
)
def test_write_text_adds_bom_only_to_non_ascii_csv(tmp_path, name, text, encoding):
    storage.write_text(tmp_path / name, text)
    assert (tmp_path / name).read_bytes() == text.encode(encoding)
