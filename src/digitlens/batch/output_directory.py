"""The files that a run writes beside its journal: the lock, the results and the list of failures."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import count
from pathlib import Path

from digitlens import images, output, storage
from digitlens.batch.journal import Journal
from digitlens.batch.summary import RunSummary
from digitlens.corrections.runs import iterate_final_results
from digitlens.document.records import Page
from digitlens.errors import DigitlensError
from digitlens.storage.fingerprints import compute_fingerprint, matches_fingerprint

FAILURES_NAME = "failures.txt"
_LOCK_NAME = ".lock"
_logger = logging.getLogger(__name__)


def get_results_path(directory: storage.StrPath, format: output.Format) -> Path:
    return Path(directory) / f"results{output.SUFFIXES[format]}"


def write_results(
    directory: Path,
    journal: Journal,
    format: output.Format,
    layout: output.Layout,
    *,
    join_tables: bool,
    password: str | None = None,
) -> RunSummary:
    """Write the results file and the list of failures from `journal`, and delete the outdated ones.

    Only a file that a run wrote, and that is unmodified since, is replaced or deleted.
    """
    summary = RunSummary()
    results_path, failures_path = get_results_path(directory, format), directory / FAILURES_NAME
    fingerprints = (journal.get_metadata("published") or {}).get("files", {})

    def is_unmodified(path: Path) -> bool:
        return matches_fingerprint(path, fingerprints.get(path.name))

    def back_up_if_modified(path: Path) -> None:
        if path.is_file() and not is_unmodified(path):
            backup_path = next(p for n in count(1) if not (p := path.with_stem(f"{path.stem}.edited-{n}")).exists())
            path.rename(backup_path)
            _logger.warning("%s has content that the run did not write, so it is kept as %s", path, backup_path.name)

    get_paths_by_source = cache(journal.map_sources_to_paths)

    def open_source(page: Page) -> images.Document:
        return images.Document(get_paths_by_source()[page.source], page.source, password=password)

    written_paths = [results_path]
    with storage.atomic_write(results_path) as file:
        results = summary.count_results(iterate_final_results(directory, journal))
        output.write_results(results, file, format, layout, join_tables=join_tables, open_source=open_source)
        back_up_if_modified(results_path)
    if summary.failures:
        written_paths.append(failures_path)
        with storage.atomic_write(failures_path) as file:
            file.writelines(os.fsencode(f"{entry.result}\n") for entry in journal.iterate_failures())
            back_up_if_modified(failures_path)
    for path in [failures_path, *(get_results_path(directory, other) for other in output.SUFFIXES)]:
        if path not in written_paths and is_unmodified(path):
            path.unlink()
    files = {path.name: compute_fingerprint(path) for path in written_paths}
    journal.set_metadata("published", {"format": format, "layout": layout, "join_tables": join_tables, "files": files})
    return summary


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Exclude other runs from `directory`, and delete the temporary files of a run that was killed.

    The lock is SQLite's, which is portable and is released whenever the process ends.
    """
    path = directory / _LOCK_NAME
    try:
        if path.is_file() and path.stat().st_size:
            os.truncate(path, 0)  # The lock is an empty database, so any content is corruption.
        connection = sqlite3.connect(path, timeout=0)
    except sqlite3.OperationalError as error:
        raise _build_lock_error(path, error) from error
    with closing(connection):
        try:
            connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            raise _build_lock_error(path, error) from error
        for temporary_path in directory.glob(storage.TEMPORARY_FILE_PATTERN):
            temporary_path.unlink()
        yield


def _build_lock_error(path: Path, error: sqlite3.OperationalError) -> DigitlensError:
    if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
        return DigitlensError(
            "another run is writing here; wait for it, or choose another directory", source=path.parent
        )
    return DigitlensError(f"cannot lock this file ({error}); check its permissions, or delete it", source=path)
