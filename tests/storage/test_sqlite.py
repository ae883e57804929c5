import pytest

from digitlens.errors import DigitlensError, InputError
from digitlens.storage.sqlite import Database

MIGRATIONS = ["CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);", "CREATE TABLE pages (number INTEGER)"]


def open_database(directory, migrations=MIGRATIONS, **options):
    return Database(directory / "a.sqlite", migrations, description="journal", recovery_hint="delete it", **options)


def test_migration_keeps_existing_metadata(tmp_path):
    with open_database(tmp_path, MIGRATIONS[:1]) as database:
        database.set_metadata("settings", {"words": True})
    with open_database(tmp_path) as database:
        assert (database.get_metadata("settings"), database.get_metadata("missing")) == ({"words": True}, None)
        assert database.execute("SELECT count(*) FROM pages") == [(0,)]


def test_failed_migration_is_rolled_back(tmp_path):
    with pytest.raises(DigitlensError, match="syntax error"):
        open_database(tmp_path, [MIGRATIONS[0], MIGRATIONS[1] + "; NONSENSE"])
    with open_database(tmp_path) as database:
        assert database.execute("PRAGMA user_version") == [(2,)]


def test_newer_schema_is_refused(tmp_path):
    open_database(tmp_path).close()
    with pytest.raises(InputError, match="newer digitlens"):
        open_database(tmp_path, MIGRATIONS[:1])


def test_corrupt_file_is_reported_and_unchanged(tmp_path):
    (tmp_path / "a.sqlite").write_bytes(b"text" * 100)
    with pytest.raises(InputError, match=r"journal is damaged .*; delete it") as raised:
        open_database(tmp_path)
    assert raised.value.source == str(tmp_path / "a.sqlite")
    assert (tmp_path / "a.sqlite").read_bytes() == b"text" * 100


def test_failed_transaction_rolls_back_nested_writes(tmp_path):
    with open_database(tmp_path) as database:
        with pytest.raises(KeyError), database.transaction():
            database.set_metadata("model", "a.model")
            raise KeyError
        assert database.get_metadata("model") is None


def test_private_database_and_its_log_are_owner_only(tmp_path):
    with open_database(tmp_path, private=True):
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["a.sqlite", "a.sqlite-wal", "a.sqlite-shm"], 0o600)
