"""Limits on the size and transfer time of request bodies, and on the number of concurrent uploads."""

import asyncio
import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from digitlens.web.responses import build_error_response

MAX_UPLOAD_BYTES = 256 << 20
MAX_JSON_BYTES = 1 << 20
MAX_CONCURRENT_UPLOADS = 64
BODY_TIMEOUT_SECONDS = 10.0
MIN_BYTES_PER_SECOND = 1024

_UPLOAD_PATHS = frozenset({"/api/read", "/api/uploads", "/api/forms", "/api/forms/preview"})


class LimitsMiddleware:
    """Rejects a request by its headers where possible, and otherwise as soon as its body exceeds a limit."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._upload_count = app, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        is_upload = scope["method"] == "POST" and scope["path"] in _UPLOAD_PATHS
        is_multipart = "multipart/" in headers.get("content-type", "")
        max_bytes = MAX_UPLOAD_BYTES if is_upload and is_multipart else MAX_JSON_BYTES
        try:
            _check_body_size(int(headers.get("content-length", 0)), max_bytes)
            if is_upload and self._upload_count >= MAX_CONCURRENT_UPLOADS:
                raise HTTPException(503, "too many files are waiting to be read; try again", {"Retry-After": "1"})
        except HTTPException as error:
            return await build_error_response(error.status_code, error.detail, error.headers)(scope, receive, send)
        self._upload_count += is_upload
        try:
            await self._app(scope, _BodyLimiter(receive, max_bytes).receive, send)
        finally:
            self._upload_count -= is_upload


def _check_body_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        hint = "send it as the multipart field 'file'" if max_bytes == MAX_JSON_BYTES else "use 'digitlens read'"
        raise HTTPException(413, f"the request is over the limit of {max_bytes >> 20} MB; {hint}")


class _BodyLimiter:
    """Wraps `receive` to enforce `max_bytes` and the body timeout.

    The timeout is a token bucket: waiting drains it, and received bytes refill it at `MIN_BYTES_PER_SECOND`, up to
    `BODY_TIMEOUT_SECONDS`. So a slow link can send a large file, but neither a stall nor a trickle lasts.
    """

    def __init__(self, receive: Receive, max_bytes: int) -> None:
        self._receive, self._max_bytes = receive, max_bytes
        self._byte_count, self._timeout, self._is_complete = 0, BODY_TIMEOUT_SECONDS, False

    async def receive(self) -> Message:
        if self._is_complete:  # Only a disconnection can follow, at any time.
            return await self._receive()
        start_time = time.monotonic()
        try:
            async with asyncio.timeout(self._timeout):
                message = await self._receive()
        except TimeoutError:
            cause = f"the request body stalled after {self._byte_count:,} bytes; send it again"
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        chunk_size = len(message.get("body", b""))
        self._byte_count += chunk_size
        _check_body_size(self._byte_count, self._max_bytes)
        self._timeout += chunk_size / MIN_BYTES_PER_SECOND - (time.monotonic() - start_time)
        self._timeout = min(self._timeout, BODY_TIMEOUT_SECONDS)
        self._is_complete = not message.get("more_body", False)
        return message
