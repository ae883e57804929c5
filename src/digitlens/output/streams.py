"""The input and output streams that writers share."""

from collections.abc import Iterable, Iterator
from typing import IO

from digitlens.document import Failure, Page


def filter_pages(results: Iterable[Page | Failure]) -> Iterator[Page]:
    return (result for result in results if isinstance(result, Page))


def encode_text(text: str) -> bytes:
    """Return `text` as UTF-8, escaping the lone surrogates of a file name that isn't valid Unicode."""
    return text.encode(errors="backslashreplace")


def write_chunks(chunks: Iterable[str], file: IO[bytes]) -> None:
    """Write and flush each of `chunks` before the next is requested."""
    for chunk in chunks:
        file.write(encode_text(chunk))
        file.flush()
