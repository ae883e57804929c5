"""Converting the paths that a user names into tasks."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from digitlens import images
from digitlens.batch.options import ReadOptions
from digitlens.batch.tasks import ReaderFactory, Task, TaskResult, build_failure, describe_error
from digitlens.errors import InputError, UsageError, describe_os_error
from digitlens.storage import StrPath

STDIN = "-"

type Paths = StrPath | Iterable[StrPath]
# A task with its result, or with None if it has not run yet.
type Step = tuple[Task, TaskResult | None]


def list_paths(paths: Paths) -> list[str]:
    """Return `paths`, which may be a single path, as a list of strings."""
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def is_stream(path: str) -> bool:
    """Return whether `path` is standard input, a pipe or a device, whose bytes can be read only once."""
    return path == STDIN or (Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir())


def find_sources(paths: Sequence[str]) -> Iterator[str]:
    """Yield each file in `paths` and the images in each directory. An empty or unreadable one is yielded itself."""
    for path in paths:
        if path == STDIN or not os.path.isdir(path):  # noqa: PTH112 (constructing a Path costs more than the check)
            yield path
            continue
        listing_errors: list[OSError] = []
        has_images = False
        for source in images.find_images(path, listing_errors.append):
            has_images = True
            yield source
        yield from [error.filename for error in listing_errors] or ([] if has_images else [path])


class TaskBuilder:
    """Builds the tasks of one run. Annotated images mirror the directory tree of `paths`, so names cannot collide."""

    def __init__(self, paths: Sequence[str], options: ReadOptions, reader_factory: ReaderFactory) -> None:
        self._options, self._reader_factory = options.resolve_paths(), reader_factory
        self._working_directory = Path.cwd()
        self._input_root = _find_input_root(paths, self._options.annotate) if self._options.annotate else None

    def resolve_path(self, source: str) -> str:
        """Return the absolute path of `source`."""
        return str(self._working_directory / source)

    def build_step(self, source: str, page: int | None = None) -> Step:
        """Return the task that reads `page` of `source`, with its result if it has already failed.

        A pipe is drained here, because its bytes can be read only once and only by this process.
        """
        path = self.resolve_path(source)
        stem = os.path.relpath(path, self._input_root) if self._input_root and source != STDIN else "stdin"
        task = Task(source, path, self._options, stem, page, reader_factory=self._reader_factory)
        try:
            if source == STDIN:
                return replace(task, content=images.read_stream(sys.stdin.buffer, source)), None
            if Path(path).is_file():
                return task, None
            if Path(path).is_dir():
                next(Path(path).iterdir(), None)  # Raises OSError if the directory is unreadable.
                return task, build_failure(task, "the directory contains no images or PDFs; check the path")
            with Path(path).open("rb") as pipe:
                return replace(task, content=images.read_stream(pipe, source)), None
        except InputError as error:
            return task, build_failure(task, describe_error(task, error))
        except OSError as error:
            return task, build_failure(task, describe_os_error(error))


def _find_input_root(paths: Sequence[str], annotation_directory: Path) -> str:
    """Return the deepest directory that contains all `paths`. Raise UsageError if an annotation could replace one."""
    inputs = [Path(os.path.normpath(Path(path).absolute())) for path in paths if path != STDIN]
    for path in inputs:
        is_annotation = path.name.endswith(images.ANNOTATED_SUFFIX)
        if is_annotation and path.resolve().is_relative_to(annotation_directory.resolve()):
            raise UsageError("--annotate might overwrite this input; omit it or choose another directory", source=path)
    return os.path.commonpath([path if path.is_dir() else path.parent for path in inputs] or [Path.cwd()])
