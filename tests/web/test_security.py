"""Tokens, host and origin checks, and security headers."""

import pytest

from digitlens.errors import UsageError
from digitlens.web.security import AccessPolicy
from support.rendering import render_text
from support.server import encode_images, run_server

FILES = {"file": ("crop.png", encode_images(render_text("2537")))}
TOKEN = "a-token-for-the-tests"


def test_default_server_requires_token_on_every_stateful_route(client):
    open_paths = set()
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method in operations:
            if client.request_without_token(method, path.replace("{id}", "1")).status_code != 401:
                open_paths.add(path)
    assert open_paths == {"/api/read", "/api/draw"}
    assert client.get("/api/export", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.get("/api/export").status_code == 200


def test_default_server_reads_without_token(client):
    (page,) = client.request_without_token("POST", "/api/read", files=FILES).json()
    assert page["lines"][0]["text"] == "2537"


def test_explicit_token_is_required_for_read_under_any_host_name(tmp_path):
    with run_server(tmp_path, token=TOKEN) as client:
        for authorisation, expected_status in [("", 401), ("Bearer wrong", 401), (f"Bearer {TOKEN}", 200)]:
            headers = {"Authorization": authorisation, "Host": "scanner.example"}
            assert client.post("/api/read", files=FILES, headers=headers).status_code == expected_status


@pytest.mark.parametrize(
    ("host", "expected_local"),
    [("127.0.0.1", True), ("localhost", True), ("::1", True), ("0.0.0.0", False), ("::", False), ("", False)],
)
def test_policy_without_token_generates_one_and_is_local_only_on_loopback(host, expected_local):
    policy = AccessPolicy.from_options(host)
    assert policy.is_local == expected_local
    assert len(policy.token) >= 32
    assert policy.token != AccessPolicy.from_options(host).token


@pytest.mark.parametrize("token", ["", "short", "long enough, but with spaces"])
def test_policy_invalid_token_raises(token):
    with pytest.raises(UsageError, match="16 or more"):
        AccessPolicy.from_options("127.0.0.1", token)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_cross_site_request_returns_403_and_changes_nothing(client, headers):
    assert client.get("/api/workspace", headers=headers).status_code == 403
    assert client.post("/api/read", files=FILES, headers=headers).status_code == 403
    assert client.post("/api/uploads", files=FILES, headers=headers).status_code == 403
    assert client.get("/api/pages", headers={"Host": f"localhost:{client.base_url.port}"}).json() == []


def test_page_forbids_framing_and_external_resources(client):
    directives = client.get("/").headers["Content-Security-Policy"].split("; ")
    assert {"default-src 'self'", "frame-ancestors 'none'"} <= set(directives)
    assert client.get("/docs").status_code == client.get("/redoc").status_code == 404
