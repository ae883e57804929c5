"""Reading the pending pages in the background. The queue is in the review store, so it survives a restart."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from digitlens.batch import ReadOptions
from digitlens.batch.tasks import Task, collect_result, configure_worker, run_task
from digitlens.corrections.page_records import PageRecord
from digitlens.corrections.pages import apply_and_count_edits, resolve_source_path
from digitlens.corrections.runs import mark_page_changed
from digitlens.corrections.store import NotFoundError, ReviewStore
from digitlens.document.records import Page
from digitlens.errors import DigitlensError
from digitlens.parallel.processes import ProcessExecutor
from digitlens.parallel.threads import count_usable_cores
from digitlens.review.audit import invalidate_audit
from digitlens.review.pages import has_reading

_POLL_INTERVAL_SECONDS = 0.1
_TASKS_PER_WORKER = 2

_logger = logging.getLogger(__name__)


class ReadQueue:
    """Reads the pending pages of `store` in worker processes, so that a hang or crash does not affect the server.

    `get_options` returns the options to read a page with.
    """

    def __init__(self, store: ReviewStore, get_options: Callable[[PageRecord], ReadOptions]) -> None:
        self._store, self._get_options = store, get_options
        self._executor = ProcessExecutor(count_usable_cores(), configure_worker)
        self._notified, self._is_closing = threading.Event(), False
        self._thread = threading.Thread(target=self._process_queue, name="read-queue", daemon=True)
        self._thread.start()
        self.notify()

    def notify(self) -> None:
        """Signal that pages may have been enqueued in the store."""
        self._notified.set()

    def close(self) -> None:
        """Stop reading. Unfinished pages stay pending."""
        self._is_closing = True
        self.notify()
        self._thread.join()
        self._executor.close()

    def _process_queue(self) -> None:
        batch_size = _TASKS_PER_WORKER * self._executor.worker_count
        while self._notified.wait() and not self._is_closing:
            self._notified.clear()
            try:
                while not self._is_closing and (records := self._store.list_pending_pages(batch_size)):
                    self._read_batch(records)
            except DigitlensError as error:  # The store is not writable. The next notification retries.
                _logger.error("digitlens: %s", error)

    def _read_batch(self, records: list[PageRecord]) -> None:
        submitted, threads = [], max(1, self._executor.worker_count // len(records))  # A lone page gets every core.
        for record in records:
            try:
                path = resolve_source_path(self._store, record)
                task = Task(record.name, str(path), self._get_options(record), page=record.page_number)
                submitted.append((record, task, self._executor.submit(run_task, task, threads)))
            except DigitlensError as error:
                self._save_failure(record, error.cause if error.source == record.name else str(error))
        for record, task, job in submitted:
            while not job.wait_until_done(_POLL_INTERVAL_SECONDS):
                if self._is_closing:
                    return
            try:
                result = collect_result(task, job).result
            except Exception as error:  # If the page stayed pending, it would block the queue.
                self._save_failure(record, str(error))
                continue
            if isinstance(result, Page):
                self._save_reading(record, result)
            elif result:
                self._save_failure(record, result.error)

    def _save_failure(self, record: PageRecord, error: str) -> None:
        if has_reading(self._store, record):
            _logger.warning("digitlens: %s keeps its earlier reading: %s", record.name, error)
        self._store.save_failure(record.id, error)

    def _save_reading(self, record: PageRecord, page: Page) -> None:
        # The page may have been deleted, or have gained a digest, while it was being read.
        with suppress(NotFoundError), self._store.transaction():
            current_record = self._store.get_page(record.id)
            self._store.save_reading(record, page)
            invalidate_audit(self._store, record.id)
            apply_and_count_edits(self._store, current_record, page)
            mark_page_changed(self._store, record)
