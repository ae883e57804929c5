"""Reading a file into the JSON of `POST /api/read`. Worker processes import this module, so it avoids FastAPI."""

import io
import json
from collections.abc import Generator
from typing import IO

from digitlens import images
from digitlens.batch.options import ReadOptions
from digitlens.batch.tasks import load_reader
from digitlens.document import Page, joining


def write_pages(file: IO[bytes], name: str, options: ReadOptions, threads: int, buffer: IO[bytes]) -> Generator[int]:
    """Write the JSON array of the pages of `file` to `buffer`, yielding the number of each page but the first."""
    reader, held_pages = load_reader(options.model, threads), []
    with images.Document(file, name, password=options.password, prefer_greyscale=True) as document:
        for page_number in range(1, document.page_count + 1):
            if page_number > 1:
                yield page_number
            page = reader.read_page(document.decode_page(page_number), **options.get_page_keywords())
            if options.join_tables:
                held_pages.append(page)
            else:
                _append_page(buffer, page)
    for page in joining.join_tables(held_pages):
        _append_page(buffer, page)
    buffer.write(b"]")


def encode_pages(content: bytes, name: str, options: ReadOptions, threads: int) -> bytes:
    """Return the JSON array of the pages of the small file `content`."""
    buffer = io.BytesIO()
    list(write_pages(io.BytesIO(content), name, options, threads, buffer))
    return buffer.getvalue()


def _append_page(buffer: IO[bytes], page: Page) -> None:
    """Append `page` to the JSON array in `buffer`, which page 1 opens."""
    buffer.write((b"," if page.page > 1 else b"[") + json.dumps(page.to_dict()).encode())
