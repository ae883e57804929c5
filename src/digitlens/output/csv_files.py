"""The writer of CSV."""

import codecs
import sys
from collections.abc import Iterable, Iterator
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile
from typing import BinaryIO

from digitlens.document import Failure, Page
from digitlens.notation.csv_escaping import format_csv
from digitlens.output.rows import Layout, Row, format_field, generate_rows
from digitlens.output.streams import encode_text, filter_pages, write_chunks

_MAX_BUFFER_BYTES = 16 << 20


def write_csv(results: Iterable[Page | Failure], file: BinaryIO, layout: Layout) -> None:
    """Write UTF-8. Stdout and pipes are streamed; any other `file` gets a byte order mark unless it is all ASCII.

    Without the mark, Excel decodes the file in a legacy code page. ASCII is the same in those, and needs none.
    """
    chunks = _format_results(results, layout)
    if file is getattr(sys.stdout, "buffer", None) or not file.seekable():
        write_chunks(chunks, file)
        return
    with SpooledTemporaryFile(_MAX_BUFFER_BYTES) as buffer:
        is_ascii = True
        for chunk in map(encode_text, chunks):
            is_ascii = is_ascii and chunk.isascii()
            buffer.write(chunk)
        if not is_ascii:
            file.write(codecs.BOM_UTF8)
        buffer.seek(0)
        copyfileobj(buffer, file)


def _format_results(results: Iterable[Page | Failure], layout: Layout) -> Iterator[str]:
    if layout != "grid":
        yield from map(_format_rows, generate_rows(results, layout))
        return
    for index, table in enumerate(table for page in filter_pages(results) for table in page.tables):
        yield _format_rows([[], *table.rows] if index and not table.is_continuation else table.rows)


def _format_rows(rows: Iterable[Row]) -> str:
    return format_csv(map(format_field, row) for row in rows)
