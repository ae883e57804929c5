"""What the review store holds about each page, apart from its reading and decisions."""

from dataclasses import dataclass

from digitlens.document.records import Failure


@dataclass(frozen=True, slots=True)
class UploadOptions:
    """How an upload is read. `form` is the id of a stored form, and overrides `table` and `pattern`.

    The field names are stored as JSON keys.
    """

    table: bool = False
    words: bool = False
    pattern: str | None = None
    form: int | None = None


@dataclass(frozen=True, slots=True)
class UploadSource:
    """A file that was copied to `path`, which is relative to the work directory."""

    path: str
    options: UploadOptions


@dataclass(frozen=True, slots=True)
class RunSource:
    """An input of the batch run, at the absolute `path`. `fingerprint` covers its content and the settings."""

    path: str
    fingerprint: str


type PageSource = UploadSource | RunSource


@dataclass(frozen=True, slots=True)
class PageRecord:
    """Page `page_number` of `source`, whose display name is `name`. Page 0 stands for a file that failed to open."""

    id: int
    source: PageSource
    page_number: int
    name: str
    digest: str | None  # SHA-256 of the file; for a run's input, None until a decision needs it
    error: str | None
    pending_requests: int  # read requests since the page was last read; not 0 while it is queued
    doubtful_count: int
    unflagged_count: int
    reviewed_count: int
    failing_count: int  # reviewed items that still fail a check

    @property
    def failure(self) -> Failure | None:
        return None if self.error is None else Failure(self.name, self.error, self.page_number or None)


@dataclass(frozen=True, slots=True)
class Totals:
    """Counts over the whole store: the first four are of pages, and the last four of items."""

    pages: int
    pending: int
    failed: int
    uploaded: int
    doubtful: int
    unflagged: int
    reviewed: int
    failing: int
