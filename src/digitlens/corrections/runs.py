"""Joining a review to the batch run in the same directory. The run's journal is only read."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from digitlens.corrections import pages
from digitlens.corrections.overlay import apply_decisions
from digitlens.corrections.page_records import PageRecord, RunSource
from digitlens.corrections.store import DATABASE_NAME, MetadataKey, ReviewStore
from digitlens.document.records import Failure, Page
from digitlens.errors import InputError
from digitlens.images import MAX_PAGES


class RunJournal(Protocol):
    """The methods of `digitlens.batch.journal.Journal` that a review uses. An entry is a path and a result."""

    def entries(self) -> Iterator[tuple[str, Page | Failure]]: ...

    def get_entry(self, path: str, page_number: int, /) -> tuple[str, Page | Failure] | None: ...

    def iterate_summaries(self) -> Iterator[tuple[Any, ...]]: ...

    def get_metadata(self, key: str, /) -> Any: ...


def iterate_final_results(directory: Path, journal: RunJournal) -> Iterator[Page | Failure]:
    """Yield the results in `journal`. If `directory` holds a review, apply it and mark it as published."""
    if not (directory / DATABASE_NAME).is_file():
        yield from (result for _, result in journal.entries())
        return
    with closing(ReviewStore(directory)) as store:
        revision = store.get_metadata(MetadataKey.REVISION)
        yield from iterate_corrected_results(store, journal)
        store.set_metadata(MetadataKey.PUBLISHED_REVISION, revision)


def iterate_corrected_results(store: ReviewStore, journal: RunJournal) -> Iterator[Page | Failure]:
    """Yield the results in `journal`, with the newer readings and the decisions in `store` applied."""
    sync_from_journal(store, journal)
    for path, result in journal.entries():
        record = store.find_page(path, result.page or 0)
        if record and isinstance(result, Page):
            reading = store.load_reading(record.id) or result
            if record.digest:
                result = pages.apply_stored_edits(store, record, reading).page
            elif reading is not result or reading.tables:  # The overlay makes the lines agree with the tables.
                result = apply_decisions(replace(reading, source=result.source), []).page
        yield result


def sync_from_journal(store: ReviewStore, journal: RunJournal) -> None:
    """Make the run's pages in `store` those of `journal`, and link each to the decisions on its content."""
    settings = journal.get_metadata("settings") or {}
    store.set_metadata(MetadataKey.RUN_FORM, settings.get("form"))
    value_options = {name: settings.get(name) for name in ("pattern", "decimal", "parentheses")}
    store.set_metadata(MetadataKey.RUN_VALUE_OPTIONS, value_options)
    store.upsert_run_pages(
        (path, page_number, fingerprint, name, file_index * (MAX_PAGES + 1) + page_number, *details)
        for path, page_number, fingerprint, name, file_index, *details in journal.iterate_summaries()
    )
    _link_decisions(store)
    for record in store.list_pages_with_decisions():
        if not isinstance(record.source, RunSource) or record.error is not None or record.reviewed_count:
            continue
        # The page was linked just now, so its counts are still the journal's.
        reading = store.load_reading(record.id) or load_journal_reading(journal, record.source.path, record.page_number)
        if reading:
            pages.apply_and_count_edits(store, record, reading)


def _link_decisions(store: ReviewStore) -> None:
    """Store the digest of each file that may have decisions. A file is hashed only if its size matches one that has."""
    if not (reviewed_files := store.list_reviewed_files()):
        return
    digests, file_sizes = map(set, zip(*reviewed_files, strict=True))
    for record in store.list_files_without_digest():
        if digest := pages.get_journal_digest(record):
            if digest in digests:
                store.set_digest(record.source.path, digest)
            continue
        with suppress(InputError, OSError):  # A file that has changed is linked after the next run.
            if Path(record.source.path).stat().st_size in file_sizes:
                pages.ensure_digest(store, record)


def load_journal_reading(journal: RunJournal, path: str, page_number: int) -> Page | None:
    _, result = journal.get_entry(path, page_number) or (None, None)
    return result if isinstance(result, Page) else None


def mark_page_changed(store: ReviewStore, record: PageRecord) -> None:
    """Mark the run's results file as outdated, if the page of `record` belongs to the run."""
    if isinstance(record.source, RunSource):
        with store.transaction():
            store.set_metadata(MetadataKey.REVISION, (store.get_metadata(MetadataKey.REVISION) or 0) + 1)


def has_unpublished_changes(store: ReviewStore) -> bool:
    """Return whether `store` has changes that the run's results file lacks."""
    return bool(store.get_metadata(MetadataKey.REVISION) != store.get_metadata(MetadataKey.PUBLISHED_REVISION))
