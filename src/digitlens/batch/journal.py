"""The SQLite file in which a run stores every page. Runs resume from it, and reviews open it.

Each file has a *stamp*: the digest of the run's settings, a space, and the file's fingerprint when its content was
first seen. A page is stored with that stamp, and is current only while its file's stamp is equal. So no stale result
is returned, and a run started with a wrong option replaces only the pages that it rereads.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from digitlens.batch.summary import count_items
from digitlens.document.codec import PageDecodeError, decode_page, encode_page
from digitlens.document.records import Failure, Page
from digitlens.errors import InputError
from digitlens.storage import StrPath
from digitlens.storage.sqlite import Database

__all__ = ["open_journal"]

JOURNAL_NAME = "journal.sqlite"

# Paths are blobs, because a file name need not be valid Unicode. `position` is NULL for a file outside the latest run.
_MIGRATIONS = (
    """
    CREATE TABLE files (id INTEGER PRIMARY KEY, path BLOB UNIQUE, source BLOB, position INTEGER UNIQUE, stamp TEXT);
    CREATE TABLE pages (
        file INTEGER, page INTEGER, stamp TEXT, page_count INTEGER,
        doubtful INTEGER, confidence REAL, unflagged INTEGER, error TEXT, record BLOB,
        PRIMARY KEY (file, page)
    );
    CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT)
    """,
    "ALTER TABLE files ADD COLUMN fingerprint TEXT",
)
_CURRENT_PAGES = "files CROSS JOIN pages ON file = id AND pages.stamp = files.stamp WHERE position IS NOT NULL"


class Entry(NamedTuple):
    """A result, with the absolute path of its file."""

    path: str
    result: Page | Failure


class PlannedFile(NamedTuple):
    """An input of a run. `fingerprint` is its latest one, if that differs from the one in `stamp`."""

    source: str
    path: str
    stamp: str
    fingerprint: str | None = None


class Journal:
    """An open journal, from `open_journal`."""

    def __init__(self, database: Database) -> None:
        self._database, self._connection = database, database.connection

    def plan_files(self, files: Iterable[tuple[Any, ...]]) -> None:
        """Make `files`, each with the fields of a PlannedFile, the inputs of the run.

        A repeated path counts once. Stored failures are deleted, so that they are retried.
        """
        rows = (
            (position, os.fsencode(file.source), os.fsencode(file.path), file.stamp, file.fingerprint)
            for position, file in enumerate(PlannedFile(*fields) for fields in files)
        )
        with self._database.transaction() as connection:
            connection.execute("UPDATE files SET position = NULL")
            connection.execute("DELETE FROM pages WHERE error IS NOT NULL")
            connection.executemany(
                "INSERT INTO files (position, source, path, stamp, fingerprint) VALUES (?1, ?2, ?3, ?4, ?5) "
                "ON CONFLICT (path) DO UPDATE SET (position, source, stamp, fingerprint) = (?1, ?2, ?4, ?5) "
                "WHERE position IS NULL",
                rows,
            )

    def back_up_plan(self) -> None:
        """Copy the inputs, failures and metadata to temporary tables, for `restore_plan`. Call it at most once."""
        self._connection.executescript(
            "CREATE TEMP TABLE saved_files AS SELECT * FROM files;"
            "CREATE TEMP TABLE saved_failures AS SELECT * FROM pages WHERE error IS NOT NULL;"
            "CREATE TEMP TABLE saved_notes AS SELECT * FROM notes;"
        )

    def restore_plan(self) -> None:
        """Revert the inputs, failures and metadata to their state at `back_up_plan`."""
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM files")
            connection.execute("INSERT INTO files SELECT * FROM saved_files")
            connection.execute("DELETE FROM pages WHERE error IS NOT NULL")
            connection.execute("REPLACE INTO pages SELECT * FROM saved_failures")
            connection.execute("REPLACE INTO notes SELECT * FROM saved_notes")

    def get_stamp(self, path: str) -> tuple[str | None, str | None]:
        """Return the stamp and latest fingerprint that were last planned for `path`."""
        query = "SELECT stamp, coalesce(fingerprint, stamp) FROM files WHERE path = ?"
        return self._connection.execute(query, (os.fsencode(path),)).fetchone() or (None, None)

    def iterate_unread(self) -> Iterator[tuple[str, int | None]]:
        """Yield the (source, page) pairs that remain to be read. `page` is None for a file with no stored page."""
        last_position = -1
        # Fetched in batches, because an open query would prevent checkpoints of the write-ahead log.
        while rows := self._connection.execute(
            "SELECT position, source, max(page_count), group_concat(page) FROM files "
            "LEFT JOIN pages ON file = id AND pages.stamp = files.stamp "
            "WHERE position > ? GROUP BY position ORDER BY position LIMIT 500",
            (last_position,),
        ).fetchall():
            for _, source, page_count, stored_pages in rows:
                if stored_pages is None:
                    yield os.fsdecode(source), None
                elif stored_pages != "0":  # A failure of the whole file is stored as page 0.
                    missing_pages = set(range(1, page_count + 1)) - set(map(int, stored_pages.split(",")))
                    yield from ((os.fsdecode(source), page) for page in sorted(missing_pages))
            last_position = rows[-1][0]

    def record_result(self, path: str, result: Page | Failure, page_count: int) -> None:
        """Commit `result` for the file at `path`, replacing any earlier result of that page."""
        if isinstance(result, Page):
            counts, encoded = count_items(result), encode_page(replace(result, source="")).encode()
            values: tuple[Any, ...] = (counts.doubtful, counts.min_doubtful_confidence, counts.unflagged, None, encoded)
        else:
            values = (0, 1.0, 0, json.dumps(result.error), None)
        self._database.execute(
            "REPLACE INTO pages SELECT id, ?, stamp, ?, ?, ?, ?, ?, ? FROM files WHERE path = ?",
            *(result.page or 0, page_count, *values, os.fsencode(path)),
        )

    def has_pages(self, *, include_stale: bool = False) -> bool:
        """Return whether a page of the planned files was read, or with `include_stale`, a page of any run."""
        rows = "pages WHERE true" if include_stale else _CURRENT_PAGES
        return bool(self._database.execute(f"SELECT 1 FROM {rows} AND error IS NULL LIMIT 1"))

    def entries(self) -> Iterator[Entry]:
        """Yield the current results, in input order."""
        return self._query_entries("ORDER BY position, page")

    def iterate_failures(self) -> Iterator[Entry]:
        """Yield the current failures, in input order."""
        return self._query_entries("AND error IS NOT NULL ORDER BY position, page")

    def iterate_summaries(self) -> Iterator[tuple[Any, ...]]:
        """Yield the stored columns of every current page except its record, which is slow to decode."""
        columns = "path, page, pages.stamp, source, position, error, doubtful, confidence, unflagged"
        return self._connection.execute(f"SELECT {columns} FROM {_CURRENT_PAGES}")

    def get_entry(self, path: str, page: int) -> Entry | None:
        """Return the current result for `page` of the file at `path`, or None."""
        return next(self._query_entries("AND path = ? AND page = ?", os.fsencode(path), page), None)

    def map_sources_to_paths(self) -> dict[str, str]:
        """Return the absolute path of each input, by the name that its results carry."""
        rows = self._connection.execute("SELECT source, path FROM files WHERE position IS NOT NULL")
        return {os.fsdecode(source): os.fsdecode(path) for source, path in rows}

    def _query_entries(self, clause: str, *parameters: object) -> Iterator[Entry]:
        query = f"SELECT path, source, page, error, record FROM {_CURRENT_PAGES} {clause}"
        for path, source, page, error, record in self._connection.execute(query, parameters):
            if error is None:
                result: Page | Failure = replace(self._decode_record(record), source=os.fsdecode(source))
            else:
                result = Failure(os.fsdecode(source), json.loads(error), page or None)
            yield Entry(os.fsdecode(path), result)

    def _decode_record(self, record: bytes) -> Page:
        try:
            return decode_page(record)
        except PageDecodeError as error:
            raise self._database.build_corruption_error(error.cause) from error

    def get_metadata(self, name: str) -> Any:
        """Return the JSON metadata stored under `name`, such as "settings", or None."""
        return self._database.get_metadata(name)

    def set_metadata(self, name: str, value: Any) -> None:
        self._database.set_metadata(name, value)


@contextmanager
def open_journal(directory: StrPath, *, create: bool = False) -> Iterator[Journal]:
    """Open the journal in the output `directory`. It can be read while a run writes to it."""
    path = Path(directory) / JOURNAL_NAME
    if not (create or path.is_file()):
        raise InputError("no run is kept here; make one with 'digitlens read --output-dir'", source=directory)
    recovery_hint = "delete it to restart the run"
    with Database(path, _MIGRATIONS, description="journal", recovery_hint=recovery_hint, durable=False) as database:
        yield Journal(database)
