"""Loading the image and reading of a stored page, from the review store or from the run's journal."""

from functools import lru_cache
from pathlib import Path

from digitlens import images
from digitlens.batch.journal import open_journal
from digitlens.corrections.page_records import PageRecord, RunSource, UploadSource
from digitlens.corrections.pages import resolve_source_path
from digitlens.corrections.runs import load_journal_reading
from digitlens.corrections.store import ReviewStore
from digitlens.document.records import Page
from digitlens.errors import InputError


def load_page_image(store: ReviewStore, record: PageRecord) -> images.PageImage:
    return images.frame(resolve_source_path(store, record), record.page_number, record.name, password=store.password)


def has_reading(store: ReviewStore, record: PageRecord) -> bool:
    """Return whether the page has been read successfully at least once."""
    if record.error is not None:
        return False
    may_be_unread = isinstance(record.source, UploadSource) and record.pending_requests > 0
    return not may_be_unread or store.load_reading(record.id) is not None


def load_reading(store: ReviewStore, record: PageRecord) -> Page:
    """Return the latest reading, which is cached and must not be modified. Raise InputError if there is none."""
    if reading := store.load_reading(record.id):
        return reading
    if failure := record.failure:
        raise InputError(failure.error, source=failure.source, page=failure.page)
    if isinstance(record.source, UploadSource):
        raise InputError("the page has not been read yet; try again in a moment", source=record.name)
    return _load_run_reading(store.directory, record.source, record.page_number)


@lru_cache(maxsize=2)  # The key includes the fingerprint in `source`, so a rerun invalidates it.
def _load_run_reading(directory: Path, source: RunSource, page_number: int) -> Page:
    with open_journal(directory) as journal:
        if reading := load_journal_reading(journal, source.path, page_number):
            return reading
    raise InputError("the run is reading this page again; reload in a moment", source=source.path)
