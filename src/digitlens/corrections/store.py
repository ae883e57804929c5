"""The review database of a work directory.

Decisions are keyed by the digest of a file's content and a page number, not by a row of `pages`. They therefore
survive a new reading, follow a file that is moved, and never apply to a different file with the same name.
"""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from digitlens.corrections.items import Action, Decision, GridEdit, ReviewItem
from digitlens.corrections.page_records import PageRecord, RunSource, Totals, UploadOptions, UploadSource
from digitlens.corrections.spatial_index import are_nested
from digitlens.document.codec import decode_page, encode_page
from digitlens.document.records import Box, Page
from digitlens.errors import InputError
from digitlens.storage.sqlite import Database

DATABASE_NAME = "review.sqlite"

# Script n upgrades schema version n to n + 1. Never change one that was released.
# In `pages`, `stamp` is a run's fingerprint and is NULL for an upload, and `record` is an encoded page. File names need
# not be valid Unicode, so `path` and `name` are blobs, and `error`, which may quote one, is JSON.
_MIGRATIONS = [
    """
    CREATE TABLE pages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB, number INTEGER, name BLOB, position INTEGER DEFAULT -1,
        stamp TEXT, digest TEXT, options TEXT, record BLOB, error TEXT, pending INTEGER DEFAULT 0,
        doubtful INTEGER DEFAULT 0, confidence REAL DEFAULT 1, unflagged INTEGER DEFAULT 0, reviewed INTEGER DEFAULT 0,
        UNIQUE (path, number)
    );
    CREATE INDEX pages_by_content ON pages (digest, number);
    CREATE INDEX pages_by_doubt ON pages (NOT doubtful, confidence, position, id);
    CREATE INDEX pages_by_position ON pages (position, id);
    CREATE TABLE decisions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT, size INTEGER, number INTEGER, box TEXT, text TEXT
    );
    CREATE INDEX decisions_by_page ON decisions (digest, number);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);
    """,
    "CREATE INDEX pages_waiting ON pages (stamp IS NOT NULL, NOT doubtful, confidence, position, id) WHERE pending;",
    # A row of `decisions` with a `grid`, which is an encoded page, is a grid edit: `text` is then its description.
    # Rows with the same `action` are undone together. `audited` marks the pages that the audit was drawn from.
    """
    ALTER TABLE decisions ADD action INTEGER;
    ALTER TABLE decisions ADD undone INTEGER DEFAULT 0;
    ALTER TABLE decisions ADD grid BLOB;
    ALTER TABLE decisions ADD edited_boxes TEXT;
    UPDATE decisions SET action = id;
    ALTER TABLE pages ADD failing INTEGER DEFAULT 0;
    ALTER TABLE pages ADD audited INTEGER DEFAULT 0;
    UPDATE pages SET audited = 1 WHERE id <= (
        SELECT max(json_extract(sample.value, '$[0]')) FROM notes, json_each(notes.value) AS sample WHERE name = 'audit'
    );
    """,
]

PageOrder = Literal["doubt", "reading"]

_SORT_KEYS = {"doubt": "NOT doubtful, confidence, position, id", "reading": "position, id"}
_RECORD_COLUMNS = (
    "id, path, stamp, options, number, name, digest, error, pending, doubtful, unflagged, reviewed, failing"
)
_ON_PAGE = "digest = ? AND number = ?"

# Decoding a dense page takes longer than all the rest of a decision.
_decode_page_cached = lru_cache(maxsize=8)(decode_page)


class MetadataKey(StrEnum):
    """The keys of the store's metadata. Their values are stored."""

    AUDIT_SAMPLES = "audit"
    FORMS = "forms"
    ADOPTED_MODEL = "model"
    TRAINING_RESULT = "lesson"
    RUN_FORM = "run's form"
    RUN_VALUE_OPTIONS = "run's value options"
    REVISION = "changes"
    PUBLISHED_REVISION = "changes published"


class NotFoundError(InputError):
    """A page or form that the work directory does not hold."""


class ConflictError(InputError):
    """A change that the work directory's current state rules out, such as one based on an outdated copy."""


class ReviewStore(Database):
    """The database in `directory`. Threads may share it, and a batch run may open it while a server has it open.

    `password` opens the encrypted PDFs among its pages' files, and is never stored.
    """

    def __init__(self, directory: Path, password: str | None = None) -> None:
        super().__init__(
            directory / DATABASE_NAME, _MIGRATIONS, description="review", recovery_hint="restore it from a backup"
        )
        self.directory, self.password = directory, password

    # Pages

    def get_page(self, page_id: int) -> PageRecord:
        if record := self._select_first_page("WHERE id = ?", page_id):
            return record
        raise NotFoundError(f"there is no page {page_id} in the work directory; reload to list the current pages")

    def find_page(self, path: str, page_number: int) -> PageRecord | None:
        return self._select_first_page("WHERE path = ? AND number = ?", os.fsencode(path), page_number)

    def find_next_doubtful_page(self, order: PageOrder, after_id: int | None) -> PageRecord | None:
        """Return the first page with doubtful items that follows page `after_id` in `order`, wrapping around."""
        keys = _SORT_KEYS[order].removeprefix("NOT doubtful, ")
        where = "WHERE (NOT doubtful) = 0"  # SQLite uses an expression index only for the identical expression.
        follows = f"({keys}) > (SELECT {keys} FROM pages WHERE id = ?)"
        next_page = self._select_first_page(f"{where} AND {follows} ORDER BY {keys}", after_id)
        return next_page or self._select_first_page(f"{where} ORDER BY {keys}")

    def list_pages(self, order: PageOrder = "reading", limit: int = -1, offset: int = 0) -> list[PageRecord]:
        return self._select_pages(f"ORDER BY {_SORT_KEYS[order]} LIMIT ? OFFSET ?", limit, offset)

    def list_pending_pages(self, limit: int) -> list[PageRecord]:
        """Return up to `limit` pages to read next.

        Uploads precede the run's pages, because a user is waiting for them. They are ordered by page number, so that
        a long document does not delay a short one.
        """
        clause = "WHERE pending AND (stamp IS NOT NULL) = ? ORDER BY {} LIMIT ?"
        uploads = self._select_pages(clause.format(f"number, {_SORT_KEYS['doubt']}"), False, limit)
        return uploads + self._select_pages(clause.format(_SORT_KEYS["doubt"]), True, limit - len(uploads))

    def list_uploaded_pages(self) -> list[PageRecord]:
        return self._select_pages("WHERE stamp IS NULL ORDER BY id")

    def list_pages_with_decisions(self) -> list[PageRecord]:
        return self._select_pages(
            "WHERE (digest, number) IN (SELECT digest, number FROM decisions) ORDER BY position, id"
        )

    def list_files_without_digest(self) -> list[PageRecord]:
        """Return one page of each readable file that has no digest."""
        return self._select_pages("WHERE digest IS NULL AND error IS NULL GROUP BY path")

    def compute_totals(self) -> Totals:
        page_counts = "count(*), total(pending > 0), count(error), total(stamp IS NULL)"
        item_counts = "total(doubtful), total(unflagged), total(reviewed), total(failing)"
        return Totals(*map(int, self.execute(f"SELECT {page_counts}, {item_counts} FROM pages")[0]))

    def mark_audited_pages(self) -> None:
        """Record that the audit covers the current readings of all pages."""
        self.execute("UPDATE pages SET audited = unflagged > 0")

    def count_audited_values(self) -> int:
        """Count the unflagged, unreviewed values on the pages that the audit covers."""
        return int(self.execute("SELECT total(unflagged) FROM pages WHERE audited")[0][0])

    def add_upload(self, source: UploadSource, digest: str, name: str, page_count: int) -> PageRecord:
        """Queue the pages of `source`, and return the first. A file that is already stored keeps its page ids."""
        path, options = os.fsencode(source.path), json.dumps(asdict(source.options))
        with self.transaction() as connection:
            connection.executemany(
                "INSERT INTO pages (path, number, name, digest, options, pending) VALUES (?, ?, ?, ?, ?, 1) "
                "ON CONFLICT DO UPDATE SET name = excluded.name, options = excluded.options, pending = pending + 1, "
                "record = NULL, error = NULL, doubtful = 0, confidence = 1, unflagged = 0, reviewed = 0, failing = 0",
                [(path, number, os.fsencode(name), digest, options) for number in range(1, page_count + 1)],
            )
            return self._select_pages("WHERE path = ? AND number = 1", path)[0]

    def delete_upload(self, record: PageRecord) -> None:
        """Delete all pages of the file of `record`, and its decisions unless the run has a file of equal content."""
        with self.transaction():
            self.execute("DELETE FROM pages WHERE path = ?", os.fsencode(record.source.path))
            if not self.execute("SELECT 1 FROM pages WHERE digest = ?", record.digest):
                self.execute("DELETE FROM decisions WHERE digest = ?", record.digest)

    def upsert_run_pages(self, rows: Iterable[tuple[Any, ...]]) -> None:
        """Make the run's pages equal `rows`, which have the columns below. A page with a new fingerprint is reset."""
        columns = "path, number, stamp, name, position, error, doubtful, confidence, unflagged"
        with self.transaction() as connection:
            connection.execute(f"CREATE TEMP TABLE IF NOT EXISTS run ({columns}, PRIMARY KEY (path, number))")
            connection.executemany("INSERT INTO run VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            connection.execute(
                "DELETE FROM pages WHERE stamp IS NOT NULL AND NOT EXISTS (SELECT 1 FROM run "
                "WHERE (run.path, run.number, run.stamp) = (+pages.path, +pages.number, pages.stamp) "
                "AND (run.error IS NULL) = (pages.error IS NULL))"
            )
            connection.execute(
                f"INSERT INTO pages ({columns}) SELECT * FROM run WHERE true ORDER BY position, number "
                "ON CONFLICT DO UPDATE SET name = excluded.name, position = excluded.position "
                "WHERE (name, position) != (excluded.name, excluded.position)"
            )
            connection.execute("DELETE FROM run")

    def set_digest(self, path: str, digest: str) -> None:
        self.execute("UPDATE pages SET digest = ? WHERE path = ?", digest, os.fsencode(path))

    def _select_pages(self, clause: str, *parameters: object) -> list[PageRecord]:
        rows = self.execute(f"SELECT {_RECORD_COLUMNS} FROM pages {clause}", *parameters)
        return [_decode_record(row) for row in rows]

    def _select_first_page(self, clause: str, *parameters: object) -> PageRecord | None:
        return next(iter(self._select_pages(f"{clause} LIMIT 1", *parameters)), None)

    # Readings

    def load_reading(self, page_id: int) -> Page | None:
        """Return the stored reading, which is cached and must not be modified.

        A run's page has none until the server reads it again: its reading is in the journal.
        """
        rows = self.execute("SELECT record FROM pages WHERE id = ? AND record IS NOT NULL", page_id)
        return _decode_page_cached(rows[0][0]) if rows else None

    def enqueue_page(self, page_id: int) -> None:
        self.execute("UPDATE pages SET pending = pending + 1 WHERE id = ?", page_id)

    def enqueue_readable_pages(self) -> None:
        self.execute("UPDATE pages SET pending = pending + 1 WHERE error IS NULL")

    def save_reading(self, record: PageRecord, page: Page) -> None:
        """Store `page`. It stays queued if it was enqueued again after `record` was fetched."""
        self.execute(
            "UPDATE pages SET record = ?, error = NULL, audited = 0, pending = iif(pending = ?, 0, pending) "
            "WHERE id = ?",
            encode_page(replace(page, source="")).encode(),
            record.pending_requests,
            record.id,
        )

    def save_failure(self, page_id: int, error: str) -> None:
        """Dequeue the page, and store `error` unless the page has an earlier reading."""
        self.execute(
            "UPDATE pages SET error = iif(record IS NULL AND stamp IS NULL, ?, error), pending = 0 WHERE id = ?",
            json.dumps(error),
            page_id,
        )

    def update_counts(self, page_id: int, items: Sequence[ReviewItem]) -> None:
        """Store the counts of `items` by state, and the lowest confidence among the doubtful ones."""
        confidences = [item.confidence for item in items if item.state == "doubtful"]
        self.execute(
            "UPDATE pages SET (doubtful, confidence, unflagged, reviewed, failing) = (?1, ?2, ?3, ?4, ?5) "
            "WHERE id = ?6 AND (doubtful, confidence, unflagged, reviewed, failing) != (?1, ?2, ?3, ?4, ?5)",
            len(confidences),
            min(confidences, default=1.0),
            sum(item.state == "read" for item in items),
            sum(item.is_reviewed for item in items),
            sum(item.is_reviewed for item in items if item.failed_checks),
            page_id,
        )

    # Decisions

    def list_decisions(self, record: PageRecord) -> list[Decision]:
        """Return the decisions on the page, oldest first."""
        rows = self._select_edits(record, "box, text", "NOT undone AND grid IS NULL ORDER BY id")
        return [Decision(_decode_box(box), text) for box, text in rows]

    def list_grid_edits(self, record: PageRecord) -> list[GridEdit]:
        """Return the latest edit of each table on the page. Their content is cached and must not be modified."""
        edits: list[GridEdit] = []
        for edit_id, box in self._select_edits(record, "id, box", "NOT undone AND grid IS NOT NULL ORDER BY id DESC"):
            region = _decode_box(box)
            if not any(are_nested(region, edit.region) for edit in edits):
                ((grid, boxes),) = self.execute("SELECT grid, edited_boxes FROM decisions WHERE id = ?", edit_id)
                edits.append(GridEdit(region, _decode_page_cached(grid), [Box(*box) for box in json.loads(boxes)]))
        return edits

    def add_action(
        self,
        record: PageRecord,
        file_size: int,
        decisions: Sequence[Decision],
        grid_edit: GridEdit | None = None,
        description: str = "",
    ) -> None:
        """Store `decisions`, and `grid_edit` with its `description`, as one action. Undone actions are discarded."""
        rows: list[tuple[Any, ...]] = [(json.dumps(box), text, None, None) for box, text in decisions]
        if grid_edit:
            region, content, edited_boxes = grid_edit
            rows.append((json.dumps(region), description, encode_page(content).encode(), json.dumps(edited_boxes)))
        with self.transaction() as connection:
            self.execute(f"DELETE FROM decisions WHERE {_ON_PAGE} AND undone", record.digest, record.page_number)
            action_id = (self._find_action_id(record, is_undone=False) or 0) + 1
            connection.executemany(
                "INSERT INTO decisions (digest, size, number, action, box, text, grid, edited_boxes) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                [(record.digest, file_size, record.page_number, action_id, *row) for row in rows],
            )

    def has_action(self, record: PageRecord, *, is_undone: bool) -> bool:
        return self._find_action_id(record, is_undone=is_undone) is not None

    def toggle_action(self, record: PageRecord, *, is_undone: bool) -> Action | None:
        """Undo the page's latest action or, with `is_undone`, redo its earliest undone one. Return it, if any."""
        with self.transaction():
            rows = self.execute(
                f"UPDATE decisions SET undone = NOT undone WHERE {_ON_PAGE} AND action = ? "
                "RETURNING box, iif(grid IS NULL, NULL, text)",
                record.digest,
                record.page_number,
                self._find_action_id(record, is_undone=is_undone),
            )
        description = next((description for _, description in rows if description), None)
        return Action([_decode_box(box) for box, _ in rows], description) if rows else None

    def _find_action_id(self, record: PageRecord, *, is_undone: bool) -> int | None:
        """Return the id of the action that redo (with `is_undone`) or undo would apply to."""
        columns, clause = ("min(action)", "undone") if is_undone else ("max(action)", "NOT undone")
        action_id: int | None = self._select_edits(record, columns, clause)[0][0]
        return action_id

    def _select_edits(self, record: PageRecord, columns: str, clause: str) -> list[Any]:
        query = f"SELECT {columns} FROM decisions WHERE {_ON_PAGE} AND {clause}"
        return self.execute(query, record.digest, record.page_number)

    def list_reviewed_files(self) -> list[tuple[str, int]]:
        """Return the digest and size in bytes of each file that has decisions."""
        return self.execute("SELECT DISTINCT digest, size FROM decisions")


def _decode_box(stored: str) -> Box:
    return Box(*json.loads(stored))


def _decode_record(row: tuple[Any, ...]) -> PageRecord:
    page_id, path, fingerprint, options, page_number, name, digest, error, *counts = row
    source = (
        UploadSource(os.fsdecode(path), UploadOptions(**json.loads(options or "{}")))
        if fingerprint is None
        else RunSource(os.fsdecode(path), fingerprint)
    )
    return PageRecord(page_id, source, page_number, os.fsdecode(name), digest, error and json.loads(error), *counts)
