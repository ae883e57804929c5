"""SQLite databases with schema migrations, transactions, key-value metadata and errors that name the file."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from digitlens.errors import DigitlensError, InputError, describe_os_error
from digitlens.storage.files import StrPath

BUSY_TIMEOUT_SECONDS = 60


class Database:
    """A connection in write-ahead-log mode, which threads may share while other processes have the file open.

    The file at `path` is created if it is missing, readable by its owner only if `private`. `migrations[n]` is the SQL
    script that upgrades schema version n to n + 1; a released script must never change. `description` names the file
    in errors ("journal"), and `recovery_hint` says what to do if it is corrupt. With `durable=False`, commits are
    faster, and a power cut may lose the latest ones but cannot corrupt the file.

    As a context manager, it translates the SQLite errors raised in the block and closes the connection at the end.
    """

    def __init__(
        self,
        path: StrPath,
        migrations: Sequence[str],
        *,
        description: str,
        recovery_hint: str,
        durable: bool = True,
        private: bool = False,
    ) -> None:
        self.path = Path(path)
        self._description, self._recovery_hint = description, recovery_hint
        self._lock = threading.RLock()
        self._transaction_depth = 0
        if private:
            _create_private_file(self.path)
        with self.translate_errors():
            self.connection = sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_SECONDS, check_same_thread=False)
            try:
                self._migrate_schema(migrations)
                self.connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            except BaseException:
                self.connection.close()
                raise

    def _migrate_schema(self, migrations: Sequence[str]) -> None:
        version = self._get_schema_version()
        if version > len(migrations):
            raise InputError(
                f"the {self._description} was saved by a newer digitlens (schema version {version}); upgrade digitlens",
                source=self.path,
            )
        if version < len(migrations):
            self.connection.execute("PRAGMA journal_mode = WAL")  # The mode is stored in the file.
        for next_version, script in enumerate(migrations[version:], version + 1):
            try:
                self.connection.executescript(
                    f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {next_version}; COMMIT;"
                )
            except sqlite3.OperationalError:
                self.connection.rollback()
                if self._get_schema_version() < next_version:  # Otherwise another process has just applied `script`.
                    raise

    def _get_schema_version(self) -> int:
        return int(self.connection.execute("PRAGMA user_version").fetchone()[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if isinstance(error, sqlite3.DatabaseError):
            with self.translate_errors():
                raise error

    def close(self) -> None:
        with self._lock:
            self.connection.close()

    def build_corruption_error(self, detail: object) -> InputError:
        """Return the error that reports the file as corrupt, with `detail` as the evidence."""
        return InputError(f"the {self._description} is damaged ({detail}); {self._recovery_hint}", source=self.path)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise DigitlensError for an I/O or locking failure in the block, and InputError for a corrupt file."""
        try:
            yield
        except sqlite3.OperationalError as error:
            raise DigitlensError(
                f"{error}; check free space and permissions, then run the command again", source=self.path
            ) from error
        except sqlite3.DatabaseError as error:
            raise self.build_corruption_error(error) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit the block's statements together, or roll them back. A nested block joins the outermost one."""
        with self._lock, self.translate_errors():
            self._transaction_depth += 1
            try:
                if self._transaction_depth > 1:
                    yield self.connection
                else:
                    with self.connection:
                        yield self.connection
            finally:
                self._transaction_depth -= 1

    def execute(self, statement: str, *parameters: object) -> list[Any]:
        """Run `statement` in a transaction and return all its rows. To stream rows, use `connection`."""
        with self.transaction() as connection:
            return connection.execute(statement, parameters).fetchall()

    def get_metadata(self, key: str) -> Any:
        """Return the JSON value stored under `key` in the schema's table `notes (name, value)`, or None."""
        rows = self.execute("SELECT value FROM notes WHERE name = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def set_metadata(self, key: str, value: Any) -> None:
        self.execute("REPLACE INTO notes VALUES (?, ?)", key, json.dumps(value))


def _create_private_file(path: Path) -> None:
    """Create `path` with mode 0600, which SQLite copies to the write-ahead log. An existing file is unchanged."""
    try:
        # Closing any descriptor of an existing database would release this process's POSIX locks on it.
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except OSError as error:
        raise DigitlensError(describe_os_error(error), source=path) from error
