"""Building error and file responses."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

_CHUNK_BYTES = 1 << 20


def build_error_response(status_code: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # Not JSONResponse, which fails on a file name that is not valid Unicode.
    return Response(json.dumps({"detail": detail}), status_code, headers, "application/json")


@contextmanager
def open_response_buffer() -> Iterator[BinaryIO]:
    """Yield a spooled file for `build_file_response`. It is closed here only if the block raises.

    A body is buffered completely before it is sent, so that an error while writing it still gets its status code.
    """
    buffer = SpooledTemporaryFile(_CHUNK_BYTES)  # noqa: SIM115
    try:
        yield cast(BinaryIO, buffer)
    except BaseException:
        buffer.close()
        raise


def build_file_response(buffer: BinaryIO, media_type: str, download_name: str | None = None) -> Response:
    """Return a response that sends what was written to `buffer`, and then closes it."""
    headers = {"Content-Disposition": f'attachment; filename="{quote(download_name)}"'} if download_name else {}
    byte_count, chunks = buffer.tell(), _read_chunks(buffer)
    if byte_count <= _CHUNK_BYTES:
        return Response(b"".join(chunks), headers=headers, media_type=media_type)
    return StreamingResponse(chunks, headers=headers | {"Content-Length": str(byte_count)}, media_type=media_type)


def _read_chunks(buffer: BinaryIO) -> Iterator[bytes]:
    with buffer:
        buffer.seek(0)
        yield from iter(partial(buffer.read, _CHUNK_BYTES), b"")
