"""A work directory: its run, its uploads and the model that reads them."""

import hashlib
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

from pydantic import TypeAdapter

from digitlens import images, storage
from digitlens.batch import ReadOptions, archive, journal
from digitlens.batch.tasks import load_reader, probe_options
from digitlens.corrections import runs
from digitlens.corrections.page_records import PageRecord, UploadOptions, UploadSource
from digitlens.corrections.store import MetadataKey, NotFoundError, ReviewStore
from digitlens.errors import InputError, UsageError
from digitlens.parallel.threads import count_usable_cores
from digitlens.reader.pipeline import Reader
from digitlens.review.form_store import FormStore
from digitlens.review.read_queue import ReadQueue
from digitlens.storage.fingerprints import get_file_signature


class Workspace:
    """Opens or creates `directory`, including the batch run that it may hold. Threads may share an instance.

    `model` overrides the run's model and any adopted one, and `password` opens encrypted PDFs. Pages are read in
    spawned processes, so a script must create the workspace under `if __name__ == "__main__"`.
    """

    def __init__(self, directory: storage.StrPath, model: Path | None = None, password: str | None = None) -> None:
        self.directory, self._explicit_model = Path(directory).absolute(), model and model.absolute()
        if model:
            load_reader(self._explicit_model, count_usable_cores())  # Fails before anything is created.
        if self.directory.is_file():
            raise UsageError("this is a file; give a work directory, and add the file in the page", source=directory)
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.store = ReviewStore(self.directory, password)
        self.forms = FormStore(self.store)
        self._adopted_model = None if model else self._find_adopted_model()
        self._run_options = ReadOptions()
        self._journal_signatures: list[str] = []
        self._publish_lock = threading.Lock()
        self.sync_run()
        self._read_queue = ReadQueue(self.store, self.get_page_options)

    def close(self) -> None:
        self._read_queue.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # The model

    @property
    def model(self) -> Path | None:
        """The model in use, or None for the bundled one."""
        return self._adopted_model or self.base_model

    @property
    def base_model(self) -> Path | None:
        """The model that training jobs start from: the constructor's, else the run's, else None."""
        return self._explicit_model or self._run_options.model

    @property
    def reader(self) -> Reader:
        return load_reader(self.model, count_usable_cores())

    def list_taught_models(self) -> list[Path]:
        """Return the models that training jobs wrote, oldest first."""
        return sorted(self.directory.glob("taught-*.model"), key=lambda path: (len(path.name), path.name))

    def adopt_model(self, path: Path | None) -> None:
        """Use the taught model at `path`, or else the base model, now and after a restart. All pages are read again."""
        if path is not None and path not in self.list_taught_models():
            raise NotFoundError(f"there is no taught model {path.name!r} in the work directory")
        load_reader(path or self.base_model, count_usable_cores())  # Fails before anything changes.
        with self.store.transaction():
            self.store.set_metadata(MetadataKey.ADOPTED_MODEL, path and path.name)
            self._adopted_model = path
            self.store.enqueue_readable_pages()
        self._read_queue.notify()

    def _find_adopted_model(self) -> Path | None:
        name = self.store.get_metadata(MetadataKey.ADOPTED_MODEL)
        return path if name and (path := self.directory / name).is_file() else None

    # The run

    @property
    def has_run(self) -> bool:
        return (self.directory / journal.JOURNAL_NAME).is_file()

    @property
    def has_unpublished_changes(self) -> bool:
        return runs.has_unpublished_changes(self.store)

    def sync_run(self) -> None:
        """Update the store from the run's journal, if that has changed since the last call."""
        signatures = [get_file_signature(self.directory / (journal.JOURNAL_NAME + suffix)) for suffix in ("", "-wal")]
        if self.has_run and signatures != self._journal_signatures:
            with journal.open_journal(self.directory) as run_journal:
                options = TypeAdapter(ReadOptions).validate_python(run_journal.get_metadata("settings") or {})
                self._run_options = replace(options, annotate=None)
                runs.sync_from_journal(self.store, run_journal)
            self._journal_signatures = signatures

    def publish_results(self) -> Path:
        """Rewrite the run's results file with the corrections, and return its path."""
        with self._publish_lock:  # At shutdown, a request may still be publishing.
            return archive.rewrite_results(self.directory, self.store.password)

    # Uploads

    def add_upload(self, file: IO[bytes], name: str, options: UploadOptions) -> PageRecord:
        """Store a copy of `file`, enqueue its pages, and return the first. `name` is never used as a path."""
        probe_options(self.reader, self._build_read_options(options))
        with images.Document(file, name, password=self.store.password) as document:
            page_count = document.page_count
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        source = UploadSource(f"uploads/{digest}", options)
        if not (self.directory / source.path).is_file():
            file.seek(0)
            with storage.atomic_write(self.directory / source.path) as destination:
                shutil.copyfileobj(file, destination)
        record = self.store.add_upload(source, digest, name, page_count)
        self._read_queue.notify()
        return record

    def delete_upload(self, page_id: int) -> None:
        """Delete the upload that contains page `page_id`, and the decisions on it."""
        record = self.store.get_page(page_id)
        if not isinstance(record.source, UploadSource):
            raise InputError("this page belongs to the run; run 'digitlens read' again without it", source=record.name)
        self.store.delete_upload(record)
        (self.directory / record.source.path).unlink(missing_ok=True)

    def save_form(self, form_id: int, definition: dict[str, Any], revision: str | None = None) -> str:
        """Save `definition` as `FormStore.save_definition` does, and enqueue the uploads that are read with it."""
        new_revision = self.forms.save_definition(form_id, definition, self.reader, revision)
        with self.store.transaction():
            for record in self.store.list_uploaded_pages():
                if isinstance(record.source, UploadSource) and record.source.options.form == form_id:
                    self.store.enqueue_page(record.id)
        self._read_queue.notify()
        return new_revision

    def get_page_options(self, record: PageRecord) -> ReadOptions:
        source = record.source
        options = self._build_read_options(source.options) if isinstance(source, UploadSource) else self._run_options
        return replace(options, model=self.model, password=self.store.password)

    def _build_read_options(self, options: UploadOptions) -> ReadOptions:
        if options.form is not None:
            return ReadOptions(model=self.model, words=options.words, form=self.forms.get_definition_path(options.form))
        return ReadOptions(model=self.model, words=options.words or None, table=options.table, pattern=options.pattern)
