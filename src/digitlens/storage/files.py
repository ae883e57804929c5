"""Atomic file writes, and size-limited reads of users' text files."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from digitlens.errors import DigitlensError, InputError, UsageError, describe_os_error

StrPath = str | os.PathLike[str]

# The glob pattern of temporary files, which a killed process may leave on a file system without O_TMPFILE.
TEMPORARY_FILE_PATTERN = ".digitlens-*.part"

_DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")


def refuse_overwrite(path: StrPath, inputs: Iterable[StrPath]) -> None:
    """Raise UsageError if `path` is the same file as one of `inputs`, under any name or link."""
    if not Path(path).is_file():
        return
    for source in inputs:
        if Path(source).exists() and Path(source).samefile(path):
            raise UsageError("this is one of the inputs; choose another name for the output", source=path)


def check_output(path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Raise the error that `atomic_write(path, inputs=inputs)` would raise on entry, before a long job starts."""
    with atomic_write(path, inputs=inputs, commit=False):
        pass


@contextmanager
def atomic_write(path: StrPath, *, inputs: Iterable[StrPath] = (), commit: bool = True) -> Iterator[BinaryIO]:
    """Yield a temporary binary file that replaces `path` if the block ends without an error and `commit` is true.

    Missing parent directories are created. `path` must not be one of `inputs`. If `path` is locked, as a workbook
    open in Excel is, the content is saved under another name, which the DigitlensError gives.
    """
    refuse_overwrite(path, inputs)
    if Path(path).is_dir():
        raise UsageError("this is a directory; give the name of a file to write", source=path)
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device such as /dev/null can be written to, but must not be replaced.
        with Path(path if commit else os.devnull).open("wb") as device:
            yield device
        return
    target = Path(path).resolve()
    temporary_path = target.with_name(TEMPORARY_FILE_PATTERN.replace("*", os.urandom(6).hex()))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _open_unnamed_file(target.parent) or temporary_path.open("xb") as handle:
            # A second file object, since the caller may close it, as a text wrapper does.
            with open(handle.fileno(), "wb", closefd=False) as file:
                yield file
            if not commit:
                return
            os.fsync(handle.fileno())
            if not temporary_path.exists():
                # Passing a `src_dir_fd`, which an absolute path overrides, selects linkat, which follows the symlink.
                os.link(_DESCRIPTOR_DIRECTORY / str(handle.fileno()), temporary_path, src_dir_fd=handle.fileno())
        _replace_file(temporary_path, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = os.fspath(path)  # Report the name that the user gave.
        raise
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def _open_unnamed_file(directory: Path) -> BinaryIO | None:
    """Open a file in `directory` that has no name until it is linked, so that no signal can leave it behind.

    Return None if the operating system or the file system doesn't support O_TMPFILE.
    """
    if hasattr(os, "O_TMPFILE") and _DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(directory, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _replace_file(temporary_path: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, temporary_path)
    try:
        temporary_path.replace(target)
    except PermissionError as error:
        candidates = (target.with_stem(f"{target.stem}.new-{number}") for number in count(1))
        fallback_path = temporary_path.rename(next(path for path in candidates if not path.exists()))
        raise DigitlensError(
            f"the file is open in another program or is protected, so the output was saved as {fallback_path}",
            source=target,
        ) from error


def write_bytes(path: StrPath, content: bytes, *, inputs: Iterable[StrPath] = ()) -> None:
    with atomic_write(path, inputs=inputs) as file:
        file.write(content)


def write_text(path: StrPath, text: str, *, inputs: Iterable[StrPath] = ()) -> None:
    """Write `text` as UTF-8. A CSV file that isn't ASCII gets the byte order mark without which Excel misreads it."""
    needs_bom = Path(path).suffix.lower() == ".csv" and not text.isascii()
    write_bytes(path, text.encode("utf-8-sig" if needs_bom else "utf-8"), inputs=inputs)


def read_text(path: StrPath, limit: int) -> str:
    """Return the content of a UTF-8 file of at most `limit` characters, or raise InputError."""
    encoding_error = InputError("not UTF-8 text; save it as UTF-8", source=path)
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError as error:
        raise encoding_error from error
    except OSError as error:
        raise InputError(describe_os_error(error), source=path) from error
    if "\0" in text:
        raise encoding_error
    if len(text) > limit:
        raise InputError(f"the file is over the limit of {limit >> 20} MB; split it", source=path)
    return text
