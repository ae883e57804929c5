"""The listening socket and the Uvicorn server."""

import asyncio
import logging
import mimetypes
import socket
from urllib.parse import quote

import uvicorn

from digitlens.errors import DigitlensError
from digitlens.review.workspace import Workspace
from digitlens.web.app import create_app
from digitlens.web.security import AccessPolicy

_MAX_CONNECTIONS = 512
_SHUTDOWN_TIMEOUT_SECONDS = 5


def create_listener(host: str, port: int) -> socket.socket:
    """Return a socket that listens on `host` and `port`. Port 0 selects a free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise DigitlensError(f"{cause}; choose another with --port or --host", source=f"{host} port {port}") from error
    # With Nagle's algorithm, each response body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def build_url(listener: socket.socket, token: str) -> str:
    """Return the page's URL. `token` is in the fragment, which browsers do not send, so no access log records it."""
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/#token={quote(token, safe='')}"


def create_server(workspace: Workspace, policy: AccessPolicy) -> uvicorn.Server:
    """Return a server, to be started with `run([listener])`."""
    mimetypes.add_type("text/javascript", ".js")  # The Windows registry may give a type that browsers reject.
    config = uvicorn.Config(
        create_app(workspace, policy),
        log_level="error",
        access_log=False,
        ws="none",
        proxy_headers=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    logging.getLogger("uvicorn.error").addFilter(_should_log)
    return uvicorn.Server(config)


def _should_log(record: logging.LogRecord) -> bool:
    """Return False for the traceback of a request that was cancelled by shutdown."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
