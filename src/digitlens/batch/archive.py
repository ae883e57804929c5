"""Resumable runs: each page is stored in a journal as it is read, and the results file is written from the journal."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, fields
from itertools import starmap
from pathlib import Path
from typing import get_args

import digitlens
from digitlens import output, storage
from digitlens.batch.journal import Journal, PlannedFile, open_journal
from digitlens.batch.options import ReadOptions, validate_options
from digitlens.batch.output_directory import FAILURES_NAME, get_results_path, lock_output_directory, write_results
from digitlens.batch.scheduling import ProgressCallback, create_isolated_runner
from digitlens.batch.sources import STDIN, Paths, TaskBuilder, find_sources, list_paths
from digitlens.batch.summary import RunSummary
from digitlens.batch.tasks import ReaderFactory, create_reader, load_reader, probe_options
from digitlens.document.records import Failure
from digitlens.errors import InputError, UsageError
from digitlens.storage import fingerprints

__all__ = ["read_archive"]

_logger = logging.getLogger(__name__)


def read_archive(
    paths: Paths,
    directory: storage.StrPath,
    options: ReadOptions | None = None,
    *,
    format: output.Format = "jsonl",
    layout: output.Layout = "numbers",
    jobs: int | None = None,
    scheduler: str | None = None,
    on_progress: ProgressCallback | None = None,
    on_failure: Callable[[Failure], None] | None = None,
    reader_factory: ReaderFactory = create_reader,
) -> RunSummary:
    """Read the pages of `paths` that `directory` does not yet hold for these `options`, then write its results file.

    If no page can be read, the results of an earlier run are left unchanged. The other parameters are as for
    `read_files`. Workers are spawned, so a script must call this under `if __name__ == "__main__"`.
    """
    input_paths, directory, options = list_paths(paths), Path(directory), (options or ReadOptions()).resolve_paths()
    validate_options(options, jobs)
    _validate_arguments(input_paths, format, layout)
    output.REGISTRY[format].load_writer()  # Reports a missing extra before any page is read.
    options = options.adapt_to_format(format)
    probe_options(load_reader(options.model, factory=reader_factory), options)
    builder = TaskBuilder(input_paths, options, reader_factory)
    results_pdf = os.path.abspath(get_results_path(directory, "pdf"))  # noqa: PTH100 (this also normalises it)
    for path in (get_results_path(directory, format), directory / FAILURES_NAME):
        storage.check_output(path, [*input_paths, *options.list_auxiliary_files()])
    with lock_output_directory(directory), open_journal(directory, create=True) as journal:
        if has_earlier_results := journal.has_pages(include_stale=True):
            journal.back_up_plan()
        settings = _collect_settings(options)
        settings_digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]
        journal.plan_files(
            _plan_file(journal, source, builder.resolve_path(source), settings_digest)
            for source in find_sources(input_paths)
            if os.path.abspath(source) != results_pdf  # noqa: PTH100 (`directory` may lie among the inputs)
        )
        journal.set_metadata("settings", settings)
        if unread_count := sum(1 for _ in journal.iterate_unread()):
            steps = starmap(builder.build_step, journal.iterate_unread())
            with closing(create_isolated_runner(jobs, scheduler)) as runner:
                for task, task_result in runner.run_steps(steps, unread_count, on_progress):
                    assert task_result.result is not None
                    journal.record_result(task.path, task_result.result, task_result.page_count)
                    if on_failure and isinstance(task_result.result, Failure):
                        on_failure(task_result.result)
        if has_earlier_results and not journal.has_pages():
            summary = RunSummary(failures=sum(1 for _ in journal.iterate_failures()))
            journal.restore_plan()
            _logger.warning("No input could be read, so the results in %s are unchanged.", directory)
            return summary
        return write_results(
            directory, journal, format, layout, join_tables=options.join_tables, password=options.password
        )


def rewrite_results(directory: Path, password: str | None = None) -> Path:
    """Rewrite the results file of the finished run in `directory` with its corrections, and return its path."""
    with lock_output_directory(directory), open_journal(directory) as journal:
        if not (published := journal.get_metadata("published")) or any(journal.iterate_unread()):
            cause = "the run is unfinished; 'digitlens read' will add the corrections as it ends"
            raise InputError(cause, source=directory)
        path = get_results_path(directory, published["format"])
        if path.exists() and not fingerprints.matches_fingerprint(path, published["files"].get(path.name)):
            cause = "the file was changed after the run; move it aside to get the corrected results"
            raise InputError(cause, source=path)
        summary = write_results(
            directory,
            journal,
            published["format"],
            published["layout"],
            join_tables=published.get("join_tables", False),
            password=password,
        )
        if published["layout"] in ("grid", "cells") and output.REGISTRY[published["format"]].has_layouts:
            for message in summary.describe_table_omissions(writes_only_tables=True):
                _logger.warning("%s", message)
        return path


def _validate_arguments(paths: list[str], format: str, layout: str) -> None:
    if STDIN in paths:
        raise UsageError("standard input can't be resumed; save it as a file, or use --output")
    for name, value, choices in (("format", format, output.SUFFIXES), ("layout", layout, get_args(output.Layout))):
        if value not in choices:
            raise UsageError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def _plan_file(journal: Journal, source: str, path: str, settings_digest: str) -> PlannedFile:
    """Return the journal's row for `path`. Its stamp changes only if its content or `settings_digest` has."""
    previous_stamp, previous_fingerprint = journal.get_stamp(path)
    fingerprint = fingerprints.compute_fingerprint(path, previous_fingerprint)
    if previous_stamp and fingerprints.has_equal_content(fingerprint, previous_fingerprint):
        first_fingerprint = previous_stamp.partition(" ")[2]
    else:
        first_fingerprint = fingerprint
    stamp = f"{settings_digest} {first_fingerprint}"
    return PlannedFile(source, path, stamp, None if fingerprint == first_fingerprint else fingerprint)


def _collect_settings(options: ReadOptions) -> dict[str, object]:
    """Return, as JSON data, everything besides its file that the result of a page depends on."""
    digests = [fingerprints.compute_digest(path) for path in (*_find_bundled_data(), *options.list_auxiliary_files())]
    settings = asdict(options)
    del settings["password"], settings["join_tables"]
    if not options.table:
        settings["words"] = bool(options.words)
    # An unset keyword-only option is omitted, so that adding an option to ReadOptions invalidates no stored page.
    unset_names = {option.name for option in fields(options) if option.kw_only and not settings.get(option.name)}
    settings = {name: value for name, value in settings.items() if name not in unset_names}
    return {"version": digitlens.__version__, "weights": digests, **json.loads(json.dumps(settings, default=str))}


def _find_bundled_data() -> Iterator[Path]:
    """Yield, in a fixed order, every data file of the package apart from the assets of the web page."""
    for directory, subdirectories, names in Path(digitlens.__file__).parent.walk():
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__", "static"})
        yield from (directory / name for name in sorted(names) if not name.endswith((".py", ".pyc", ".typed")))
