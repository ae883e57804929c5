"""Exporting the corrected pages of a work directory, and accounting for what a spreadsheet layout leaves out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from digitlens import images, output
from digitlens.batch import journal
from digitlens.corrections import runs
from digitlens.corrections.overlay import list_loose_lines
from digitlens.corrections.page_records import PageRecord, UploadSource
from digitlens.corrections.pages import apply_stored_edits, find_form_path, find_run_form_path, resolve_source_path
from digitlens.corrections.store import ReviewStore
from digitlens.document.records import Box, Cell, Failure, Line, Page, Table, Token
from digitlens.errors import InputError
from digitlens.review.pages import load_reading

LOOSE_NUMBERS_CAPTION = "Outside the tables"


@dataclass(frozen=True, slots=True)
class ExportRequest:
    """Selects all pages or, with `single_page`, only `page_id`.

    The form layout has one set of columns, so it covers the pages of one form: that of `page_id`, or the run's. With
    `include_loose`, the grid and cells layouts have an additional table for each page's numbers outside its tables.
    """

    format: output.Format
    layout: output.Layout
    page_id: int | None = None
    single_page: bool = False
    include_loose: bool = False


@dataclass(slots=True)
class Omissions:
    """Counts of what an export lacks."""

    numbers: int = 0  # outside every table or field
    other_pages: int = 0  # not read with the exported form
    failed_pages: int = 0


def export_results(store: ReviewStore, file: BinaryIO, request: ExportRequest) -> Omissions:
    """Write the corrected pages of `store` to `file`."""
    record = None if request.page_id is None else store.get_page(request.page_id)
    layout = request.layout if output.REGISTRY[request.format].has_layouts else "numbers"
    form_path = None
    if layout == "form" and not (form_path := find_form_path(store, record) if record else find_run_form_path(store)):
        raise InputError("layout 'form' needs a page that was read with a form; open one")
    totals, omissions = store.compute_totals(), Omissions()
    single_record = record if request.single_page else None
    if totals.pending and not single_record:
        raise InputError(f"pages are still being read ({totals.pending:,} pending); export when they are done")
    if request.format == "pdf":
        records = [single_record] if single_record else store.list_pages("reading", totals.pages, 0)
        records.sort(key=lambda record: isinstance(record.source, UploadSource))  # The run's pages come first.
        return _export_searchable_pdf(store, records, file)
    if single_record:
        results = iter([_load_result(store, single_record)])
    else:
        results, omissions.other_pages = _iterate_results(store, form_path), totals.pages

    def account_for(result: Page | Failure) -> Page | Failure:
        omissions.other_pages = max(omissions.other_pages - 1, 0)
        if isinstance(result, Failure):
            omissions.failed_pages += layout not in ("form", "display") and request.format != "jsonl"
        elif layout in ("grid", "cells", "form"):
            # The table layouts do not cover a form's values.
            lines = list_loose_lines(result if layout == "form" else replace(result, values=[]))
            if lines and request.include_loose and layout != "form":
                return replace(result, tables=[*result.tables, _tabulate_lines(lines)])
            omissions.numbers += sum(len(line.numbers) for line in lines)
        return result

    output.write_results(map(account_for, results), file, request.format, request.layout)
    return omissions


def _export_searchable_pdf(store: ReviewStore, records: list[PageRecord], file: BinaryIO) -> Omissions:
    """Write a copy of exactly the pages of `records` that could be read, with their corrected text."""
    from digitlens.output.searchable_pdf import write_searchable_pdf

    if not (readable_records := [record for record in records if not record.failure]):
        raise InputError("no page could be read, so the PDF would be empty; export another format")
    # Paths stand in for the pages' names, which two uploads may share.
    records_by_path = {record.source.path: record for record in readable_records}
    pages = (replace(_load_result(store, record), source=record.source.path) for record in readable_records)

    def open_source(page: Page) -> images.Document:
        record = records_by_path[page.source]
        return images.Document(resolve_source_path(store, record), record.name, password=store.password)

    write_searchable_pdf(pages, file, "numbers", open_source, drops_other_pages=True)
    return Omissions(failed_pages=len(records) - len(readable_records))


def _iterate_results(store: ReviewStore, form_path: Path | None) -> Iterator[Page | Failure]:
    """Yield the run's results and then the uploads': all of them, or those that are read with `form_path`."""
    if (store.directory / journal.JOURNAL_NAME).is_file() and form_path in (None, find_run_form_path(store)):
        with journal.open_journal(store.directory) as run_journal:
            yield from runs.iterate_corrected_results(store, run_journal)
    for record in store.list_uploaded_pages():
        if form_path in (None, find_form_path(store, record)):
            yield _load_result(store, record)


def _load_result(store: ReviewStore, record: PageRecord) -> Page | Failure:
    return record.failure or apply_stored_edits(store, record, load_reading(store, record)).page


def _tabulate_lines(lines: list[Line]) -> Table:
    """Return a table with a row for each of `lines`, and a cell for each token."""
    cells, column_count = [], max(len(line.tokens) for line in lines)
    for row, line in enumerate(lines):
        cells += [_build_cell(row, column, token) for column, token in enumerate(line.tokens)]
        cells += [Cell(row, column, "", line.box, 1.0, "blank") for column in range(len(line.tokens), column_count)]
    return Table(Box.from_boxes(line.box for line in lines), cells, caption=LOOSE_NUMBERS_CAPTION)


def _build_cell(row: int, column: int, token: Token) -> Cell:
    cell = Cell(row, column, token.text, token.box, token.confidence, "read" if token.is_number else "text")
    cell.value, cell.unit, cell.qualifier, cell.footnote = token.value, token.unit, token.qualifier, token.footnote
    for flag in token.flags:
        cell.add_flag(flag)
    return cell
