"""Access control: host and origin checks, bearer tokens, and the response headers that isolate the page."""

import ipaddress
import secrets
from dataclasses import dataclass
from typing import Self

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from digitlens.errors import UsageError
from digitlens.web.responses import build_error_response

MIN_TOKEN_LENGTH = 16

# The routes that neither read nor write the work directory's pages. All other API routes always need the token.
_STATELESS_PATHS = frozenset({"/api/read", "/api/draw"})
_SECURITY_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True, slots=True)
class AccessPolicy:
    """API requests must carry `token`, because other users of this computer can connect even to a loopback address.

    With `is_local`, requests must be addressed to a loopback host name, and the stateless routes need no token.
    """

    token: str
    is_local: bool = False

    @classmethod
    def from_options(cls, host: str, token: str | None = None) -> Self:
        """Return the policy for a server bound to `host`. Without a `token`, generate one, and be local on loopback."""
        if token is None:
            return cls(secrets.token_urlsafe(24), is_local=_is_loopback(host))
        if len(token) < MIN_TOKEN_LENGTH or not all("!" <= character <= "~" for character in token):
            raise UsageError(f"token must have {MIN_TOKEN_LENGTH} or more printable ASCII characters, and no spaces")
        return cls(token)

    def is_authenticated(self, headers: Headers) -> bool:
        supplied_token = headers.get("authorization", "").removeprefix("Bearer ")
        return secrets.compare_digest(supplied_token.encode(), self.token.encode())

    def check_request(self, path: str, headers: Headers) -> None:
        """Raise HTTPException if a request for `path` with `headers` is not allowed."""
        host = headers.get("host", "")
        # Prevents DNS rebinding, in which another site's name resolves to this computer.
        if self.is_local and not _is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
            raise HTTPException(403, "this server answers only as localhost; start it with --token to use another name")
        if not path.startswith("/api/"):
            return
        is_cross_origin = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        if is_cross_origin or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise HTTPException(403, "other web sites may not use this server")
        if not (self.is_local and path in _STATELESS_PATHS) and not self.is_authenticated(headers):
            hint = "open the whole address that it printed, or send 'Authorization: Bearer TOKEN'"
            raise HTTPException(401, f"this server needs its token; {hint}", {"WWW-Authenticate": "Bearer"})


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class SecurityMiddleware:
    """Enforces `policy` before any of a request's body is read, and adds the security headers to each response."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy) -> None:
        self._app, self._policy = app, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        handler = self._app
        if scope["type"] == "http":
            try:
                self._policy.check_request(scope["path"], Headers(scope=scope))
            except HTTPException as error:
                handler = build_error_response(error.status_code, error.detail, error.headers)
        await handler(scope, receive, send_with_headers)
