"""Writers of plain text and JSON lines."""

import json
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from digitlens.document import Failure, Page, Token
from digitlens.output.rows import Layout
from digitlens.output.streams import filter_pages, write_chunks


def write_text(results: Iterable[Page | Failure], file: BinaryIO, layout: Layout) -> None:
    format_pages = _format_for_terminal if file.isatty() else _format_for_file
    write_chunks(format_pages(filter_pages(results)), file)


def write_json_lines(results: Iterable[Page | Failure], file: BinaryIO, layout: Layout) -> None:
    write_chunks((json.dumps(result.to_dict()) + "\n" for result in results), file)


def _format_for_file(pages: Iterable[Page]) -> Iterator[str]:
    """Separate `pages` with form feeds, and end with a newline unless the output is empty."""
    has_output = False
    for index, page in enumerate(pages):
        chunk = ("\f" if index else "") + page.text
        has_output = has_output or bool(chunk)
        yield chunk
    if has_output:
        yield "\n"


def _format_for_terminal(pages: Iterable[Page]) -> Iterator[str]:
    """Separate `pages` with their source names, and underline doubtful tokens in yellow."""
    for index, page in enumerate(pages):
        if index:
            name = "".join(filter(str.isprintable, page.source))
            yield f"\n--- {name}{f', page {page.page}' if page.page > 1 else ''}\n"
        yield "".join(" ".join(map(_highlight_token, line.tokens)) + "\n" for line in page.lines)


def _highlight_token(token: Token) -> str:
    return f"\x1b[4;33m{token.text}\x1b[0m" if token.doubtful else token.text
