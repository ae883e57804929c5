"""The source file, form file and corrected result of a stored page."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from digitlens.corrections.form_checks import rerun_checks
from digitlens.corrections.grids import apply_grid_edits
from digitlens.corrections.items import ReviewedPage
from digitlens.corrections.overlay import apply_decisions
from digitlens.corrections.page_records import PageRecord, RunSource
from digitlens.corrections.store import MetadataKey, ReviewStore
from digitlens.corrections.typed_values import ValueRules
from digitlens.document.records import Box, Page
from digitlens.errors import InputError
from digitlens.forms.definition import load_form
from digitlens.storage.fingerprints import compute_digest, get_digest, matches_fingerprint


def resolve_source_path(store: ReviewStore, record: PageRecord) -> Path:
    """Return the path of the page's file. Raise InputError if its content is no longer what the run read."""
    source = record.source
    path = store.directory / source.path
    if isinstance(source, RunSource) and not matches_fingerprint(path, source.fingerprint, record.digest):
        raise InputError(
            "the file has changed or gone since it was read; run 'digitlens read' again", source=record.name
        )
    return path


def ensure_digest(store: ReviewStore, record: PageRecord) -> PageRecord:
    """Return `record` with its digest, which is stored first if it is missing."""
    if record.digest is not None:
        return record
    path = resolve_source_path(store, record)
    digest = get_journal_digest(record) or compute_digest(path)
    store.set_digest(record.source.path, digest)
    return replace(record, digest=digest)


def get_journal_digest(record: PageRecord) -> str | None:
    """Return the digest that the run recorded for the page's file. A version-1 run recorded none."""
    return get_digest(record.source.fingerprint) if isinstance(record.source, RunSource) else None


def apply_stored_edits(store: ReviewStore, record: PageRecord, reading: Page) -> ReviewedPage:
    """Return `reading`, the uncorrected page of `record`, with its grid edits and decisions, and checked again."""
    decisions, grid_edits = store.list_decisions(record), store.list_grid_edits(record)
    page = apply_grid_edits(replace(reading, source=record.name), grid_edits)
    rules = _load_value_rules(store, record)

    def run_checks(page: Page, reviewed_boxes: set[Box]) -> tuple[Page, dict[Box, int]]:
        checked_page, counts = rerun_checks(page, rules.form, reviewed_boxes, has_grid_edits=bool(grid_edits))
        # Reading evaluates the checks with more evidence than is stored, so its flags stay until there is an edit.
        return checked_page if decisions or grid_edits else page, counts

    return apply_decisions(page, decisions, rules, run_checks)


def apply_and_count_edits(store: ReviewStore, record: PageRecord, reading: Page) -> ReviewedPage:
    """Return `apply_stored_edits(store, record, reading)`, and update the page's stored counts from it."""
    with store.transaction():
        result = apply_stored_edits(store, record, reading)
        store.update_counts(record.id, result.items)
    return result


def _load_value_rules(store: ReviewStore, record: PageRecord) -> ValueRules:
    if isinstance(record.source, RunSource):
        rules = ValueRules(**store.get_metadata(MetadataKey.RUN_VALUE_OPTIONS) or {})
    else:
        rules = ValueRules(pattern=record.source.options.pattern)
    if form_path := find_form_path(store, record):
        with suppress(InputError):  # If the form file is unreadable, the page keeps its original check results.
            return replace(rules, form=load_form(form_path).apply_options(rules.decimal, repair=False), pattern=None)
    return rules


def find_form_path(store: ReviewStore, record: PageRecord) -> Path | None:
    """Return the form file that the page is read with, if any."""
    if isinstance(record.source, RunSource):
        return find_run_form_path(store)
    form_id = record.source.options.form
    return None if form_id is None else find_stored_form_path(store, form_id)


def find_stored_form_path(store: ReviewStore, form_id: int) -> Path | None:
    """Return the form file of the work directory's form `form_id`, or None if it was never saved."""
    paths = get_form_directory(store, form_id).glob("*.toml")
    return min(paths, key=lambda path: (len(path.name), path.name), default=None)  # A backup has a longer name.


def find_run_form_path(store: ReviewStore) -> Path | None:
    return Path(path) if (path := store.get_metadata(MetadataKey.RUN_FORM)) else None


def get_form_directory(store: ReviewStore, form_id: int) -> Path:
    return store.directory / "forms" / str(form_id)
