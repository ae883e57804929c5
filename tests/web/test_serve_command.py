"""Errors that prevent `digitlens serve` from starting."""

import sqlite3
from contextlib import closing

import pytest

from digitlens import cli


@pytest.fixture
def get_error(capsys):
    """Return a function that runs `serve` with arguments, and returns its one-line error message."""

    def get_error(*arguments):
        assert cli.main(["serve", "--port", "0", *map(str, arguments)]) != 0
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return get_error


def test_serve_port_in_use_fails(get_error, client, tmp_path):
    assert "already in use" in get_error(tmp_path, "--port", client.base_url.port)


def test_serve_missing_model_fails(get_error, tmp_path):
    assert "give the path of a model" in get_error(tmp_path, "--model", tmp_path / "none")


def test_serve_file_as_directory_fails(get_error, tmp_path):
    (tmp_path / "scan.png").touch()
    assert "scan.png: this is a file" in get_error(tmp_path / "scan.png")


def test_serve_newer_database_fails(get_error, tmp_path):
    with closing(sqlite3.connect(tmp_path / "review.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "newer digitlens" in get_error(tmp_path)


def test_serve_corrupt_database_fails_and_keeps_it(get_error, tmp_path):
    content = "not a database" * 50
    (tmp_path / "review.sqlite").write_text(content)
    assert "damaged" in get_error(tmp_path)
    assert (tmp_path / "review.sqlite").read_text() == content
