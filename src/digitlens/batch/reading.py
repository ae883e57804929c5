"""Reading files into a stream of pages."""

from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

from digitlens import images
from digitlens.batch.options import ReadOptions, validate_options
from digitlens.batch.scheduling import ProgressCallback, TaskRunner, create_isolated_runner
from digitlens.batch.sources import Paths, TaskBuilder, find_sources, list_paths
from digitlens.batch.tasks import ReaderFactory, create_reader
from digitlens.document.joining import join_tables
from digitlens.document.records import Failure, Page
from digitlens.errors import InputError
from digitlens.parallel.threads import ThreadExecutor, count_usable_cores

# Threads start immediately but share the GIL, so a job of more than about a second is worth starting processes.
_MIN_PAGES_FOR_PROCESSES, _MIN_BYTES_FOR_PROCESSES = 300, 2_000_000
_MIN_DOCUMENT_PAGES_FOR_PROCESSES = 30  # in PDF and TIFF files, whose pages are seldom crops


def read_files(
    paths: Paths,
    options: ReadOptions | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_progress: ProgressCallback | None = None,
    reader_factory: ReaderFactory = create_reader,
) -> Generator[Page | Failure]:
    """Yield every page of `paths` (files, directories or `-`) in order, read on `jobs` cores or a Dask `scheduler`.

    Conflicting `options` raise UsageError at the call. Each worker process gets its reader from `reader_factory`.
    A long job is read in spawned processes, so a script must call this under `if __name__ == "__main__"`.
    """
    input_paths, options = list_paths(paths), options or ReadOptions()
    validate_options(options, jobs)
    builder = TaskBuilder(input_paths, options, reader_factory)

    def generate_results() -> Generator[Page | Failure]:
        sources = list(find_sources(input_paths))
        runner = (
            create_isolated_runner(jobs, scheduler)
            if scheduler
            else _create_local_runner(sources, jobs, options.password)
        )
        with closing(runner):
            steps = runner.run_steps(map(builder.build_step, sources), len(sources), on_progress)
            results = (task_result.result for _, task_result in steps if task_result.result)
            yield from join_tables(results) if options.join_tables else results

    return generate_results()


def _create_local_runner(sources: list[str], jobs: int | None, password: str | None) -> TaskRunner:
    """Return a runner with one core per page, or several if `sources` has fewer pages than there are cores."""
    core_count, page_count = jobs or count_usable_cores(), len(sources)
    is_long = page_count >= _MIN_PAGES_FOR_PROCESSES
    if core_count > 1 and not is_long:
        page_count = sum(_count_pages(source, password) for source in sources)
        is_long = (
            page_count - len(sources) >= _MIN_DOCUMENT_PAGES_FOR_PROCESSES
            or sum(map(_get_file_size, sources)) >= _MIN_BYTES_FOR_PROCESSES
        )
    if is_long and 1 < core_count <= page_count:
        return create_isolated_runner(core_count, None)
    worker_count = max(1, min(core_count, page_count))
    return TaskRunner(ThreadExecutor(worker_count), threads_per_task=core_count // worker_count)


def _get_file_size(source: str) -> int:
    with suppress(OSError):
        return Path(source).stat().st_size
    return 0


def _count_pages(source: str, password: str | None) -> int:
    with suppress(InputError, OSError):  # The task that reads `source` reports the error.
        if source.lower().endswith((".pdf", ".tif", ".tiff")) and Path(source).is_file():
            with images.Document(source, password=password) as document:
                return document.page_count
    return 1
