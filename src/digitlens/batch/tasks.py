"""The unit of work, and its execution by a worker. The same code runs on a thread, in a process and on a cluster."""

import io
import threading
import warnings
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from digitlens import images
from digitlens.batch.options import ReadOptions
from digitlens.document.records import Failure, Page
from digitlens.errors import DigitlensError, InputError
from digitlens.parallel.executors import Job, WorkerCrashError
from digitlens.storage.fingerprints import get_file_signature

if TYPE_CHECKING:
    from digitlens.forms.reading import FormReader
    from digitlens.reader.pipeline import Reader

# Called with a model file (None for the bundled model) and a thread count. It must be picklable and hashable.
type ReaderFactory = Callable[[Path | None, int], Reader]

_CRASH_CAUSE = "reading it crashed the worker; check that the file opens, or use fewer --jobs if memory ran out"


def create_reader(model: Path | None, threads: int) -> Reader:
    """The default ReaderFactory."""
    from digitlens.reader.pipeline import Reader

    return Reader(model=model, threads=threads)


@dataclass(frozen=True, slots=True)
class Task:
    """A request to read one `page`. If `page` is None, a single-page file is read and a longer one only counted.

    `source` is the name that results carry. `path` is absolute; for a pipe, `content` is read instead.
    `annotation_stem` is the annotated image's path relative to `options.annotate`, without page number and suffix.
    """

    source: str
    path: str
    options: ReadOptions
    annotation_stem: str = ""
    page: int | None = None
    content: bytes | None = field(default=None, repr=False)
    reader_factory: ReaderFactory = create_reader


@dataclass(frozen=True, slots=True)
class TaskResult:
    """`result` is None if the pages were only counted.

    `annotated_png` is returned instead of saved, because a worker may be killed in the middle of a write.
    """

    result: Page | Failure | None
    page_count: int = 1
    annotated_png: bytes | None = field(default=None, repr=False)


def build_failure(task: Task, cause: str, page_count: int = 1) -> TaskResult:
    return TaskResult(Failure(task.source, cause, task.page), page_count)


def describe_error(task: Task, error: InputError) -> str:
    """Return the message of `error` without the source and page of `task`, which a Failure stores separately."""
    return error.cause if error.source == task.source else str(error)


def collect_result(task: Task, job: Job[TaskResult]) -> TaskResult:
    """Wait for `job`, which runs `task`. A crash of its worker becomes a Failure."""
    try:
        return job.get_result()
    except WorkerCrashError:
        return build_failure(task, _CRASH_CAUSE)


def configure_worker() -> None:
    """Configure the imaging libraries in a worker process."""
    import cv2

    cv2.setNumThreads(1)  # There is already one worker per core.
    warnings.filterwarnings("ignore", module="PIL")


def run_task(task: Task, threads: int = 1) -> TaskResult:
    """Run `task` on `threads` threads.

    An error that is specific to the file is returned as a Failure. One that affects every file, such as a damaged
    model, is raised.
    """
    load = partial(_load_task_reader, task, threads)
    with ThreadPoolExecutor(1) as loader:  # Loads the networks while a large first page is being decoded.
        get_reader = loader.submit(load).result if threads > 1 else load
        task_result = _read_task_page(task, get_reader)
    get_reader()  # A loading error takes precedence over the file's own.
    return task_result


def _load_task_reader(task: Task, threads: int) -> Reader:
    reader = load_reader(task.options.model, threads, task.reader_factory)
    _load_form_reader(reader, task.options)
    return reader


def _read_task_page(task: Task, get_reader: Callable[[], Reader]) -> TaskResult:
    page_count = 1
    try:
        document = _open_document(task)
        page_count = document.page_count
        if page_count == 1:
            with document:
                frame = document.decode_page(task.page or 1)
        elif task.page is None:
            return TaskResult(None, page_count)
        else:
            frame = document.decode_page(task.page)
        page = _read_frame(get_reader(), frame, task.options)
    except InputError as error:
        return build_failure(task, describe_error(task, error), page_count)
    except DigitlensError:
        raise
    except MemoryError:
        return build_failure(task, "out of memory; scale it down or use fewer --jobs", page_count)
    except Exception as error:
        # One anomalous page must not end a run of thousands.
        return build_failure(task, f"the reader failed on it ({error!r}); please report this", page_count)
    return TaskResult(page, page_count, _encode_annotation(frame, page) if task.options.annotate else None)


def probe_options(reader: Reader, options: ReadOptions) -> None:
    """Raise the error that the form or pattern in `options` would cause on every page, before anything is stored."""
    if not _load_form_reader(reader, options):
        _read_frame(reader, images.frame(np.full((32, 32), 255, np.uint8)), replace(options, region=None))


def _read_frame(reader: Reader, frame: images.PageImage, options: ReadOptions) -> Page:
    if form_reader := _load_form_reader(reader, options):
        return form_reader.read_frame(frame)
    return reader.read_page(frame, **options.get_page_keywords())


def _encode_annotation(frame: images.PageImage, page: Page) -> bytes:
    from digitlens.output.annotation import annotate_page

    buffer = io.BytesIO()
    annotate_page(frame.pixels, page).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


_load_lock = threading.Lock()


def load_reader(model: Path | None, threads: int = 1, factory: ReaderFactory = create_reader) -> Reader:
    """Return the reader that all threads of this process share. It is reloaded only if the `model` file changes."""
    with _load_lock:
        return _get_cached_reader(factory, model, model and get_file_signature(model), threads)


@lru_cache(maxsize=1)
def _get_cached_reader(factory: ReaderFactory, model: Path | None, signature: str | None, threads: int) -> Reader:
    return factory(model, threads)


def _load_form_reader(reader: Reader, options: ReadOptions) -> FormReader | None:
    if options.form is None:
        return None
    keywords = {name: value for name, value in options.get_page_keywords().items() if value}
    with _load_lock:
        return _get_cached_form_reader(options.form, get_file_signature(options.form), reader, **keywords)


@lru_cache(maxsize=2)
def _get_cached_form_reader(form: Path, signature: str, reader: Reader, **keywords: Any) -> FormReader:
    from digitlens.forms.reading import FormReader

    return FormReader(form, reader, **keywords)


class _CachedDocument:
    """Closes `document` when this entry is replaced or its thread ends."""

    def __init__(self, key: object, document: images.Document) -> None:
        self.key, self.document = key, document
        weakref.finalize(self, document.close)


_thread_state = threading.local()


def _open_document(task: Task) -> images.Document:
    """Open the file of `task`. Each thread caches its last multi-page document, as seeking in a TIFF is linear."""
    options = task.options
    prefer_greyscale = not (options.form or options.annotate)
    key = (task.source, task.path, task.content or get_file_signature(task.path), options.password, prefer_greyscale)
    cached = getattr(_thread_state, "cached_document", None)
    if cached is not None and cached.key == key:
        return cached.document
    _thread_state.cached_document = None
    document = images.Document(
        task.path if task.content is None else task.content,
        task.source,
        password=options.password,
        prefer_greyscale=prefer_greyscale,
    )
    if document.page_count > 1:
        _thread_state.cached_document = _CachedDocument(key, document)
    return document
