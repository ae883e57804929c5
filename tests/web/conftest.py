from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from support.browser import CHROMIUM, OFFLINE_FLAGS
from support.server import TIMEOUT_SECONDS, run_server


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A client of a shared server, whose work directory the tests must leave empty."""
    with run_server(tmp_path_factory.mktemp("work")) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "REQUIRE_CHROMIUM is set, but there is no chromium on PATH"
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*OFFLINE_FLAGS, "--disable-gpu", "--no-first-run"]
        )


@pytest.fixture
def open_app(browser):
    """Return a function that serves a directory and opens its page. A script error or external request fails."""
    failures = []
    with ExitStack() as stack:

        def open_page(directory, view=None, token=None, **context_options):
            client = stack.enter_context(run_server(directory, token=token))
            page = stack.enter_context(browser.new_context(**context_options)).new_page()
            page.set_default_timeout(1000 * TIMEOUT_SECONDS)
            page.on("pageerror", lambda error: failures.append(error))
            page.on("request", lambda request: str(client.base_url) in request.url or failures.append(request.url))
            page.goto(client.page_url)
            if view:
                page.get_by_role("link", name=view, exact=True).click()
            return page, client

        yield open_page
    assert not failures
