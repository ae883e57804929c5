"""Real servers on loopback, their clients, and generated inputs for the review, API and browser tests."""

import io
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import httpx
from PIL import Image, ImageDraw, ImageFont

from digitlens.batch.journal import open_journal
from digitlens.document.records import Alternative, Box, Line, Page, Token, Value
from digitlens.forms.checks import apply_checks
from digitlens.forms.definition import parse_form, save_form
from digitlens.review.workspace import Workspace
from digitlens.storage.fingerprints import compute_fingerprint
from digitlens.web.security import AccessPolicy
from digitlens.web.server import build_url, create_listener, create_server

TIMEOUT_SECONDS = 240  # Only a failing test waits this long.
GRID = [[f"{(37 * row + 11) * (column + 3) + 205}" for column in range(4)] for row in range(6)]
SEVEN_STROKES = [
    [(100 + 4 * step, 60) for step in range(20)] + [(180 - 2.5 * step, 60 + 7 * step) for step in range(20)]
]


class ApiClient(httpx.Client):
    """A client of the server that printed `page_url`, which sends the token in that URL."""

    def __init__(self, page_url):
        base_url, _, token = page_url.partition("/#token=")
        headers = {"Authorization": f"Bearer {unquote(token)}"}
        # Without `verify=False`, each client would load the CA certificates, which plain HTTP does not need.
        super().__init__(base_url=base_url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False, verify=False)
        self.page_url = page_url

    def request_without_token(self, method, path, **options):
        request = self.build_request(method, path, **options)
        del request.headers["Authorization"]
        return self.send(request)

    def list_pages(self, **parameters):
        return self.get("/api/pages", params=parameters).raise_for_status().json()

    def wait_for_items(self, page_id):
        return wait_until(lambda: self.get(f"/api/pages/{page_id}").raise_for_status().json().get("items"))

    def add_decision(self, page_id, item, text):
        body = {"box": item["box"], "text": text}
        return self.post(f"/api/pages/{page_id}/decisions", json=body).raise_for_status().json()

    def export_results(self, **parameters):
        return self.get("/api/export", params=parameters).raise_for_status().content


@contextmanager
def run_server(directory, model=None, token=None, password=None):
    """Yield a client of a server that runs on a thread."""
    policy = AccessPolicy.from_options("127.0.0.1", token)
    with create_listener("127.0.0.1", 0) as listener, Workspace(directory, model, password) as workspace:
        server = create_server(workspace, policy)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            with ApiClient(build_url(listener, policy.token)) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def run_server_process(directory, **popen_options):
    """Yield a client of `digitlens serve` with default options, and its process, which is killed at the end."""
    command = [sys.executable, "-m", "digitlens", "serve", directory, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen_options) as process:
        try:
            with ApiClient(process.stdout.readline().strip()) as client:
                yield client, process
        finally:
            process.kill()


def wait_until(condition, interval_seconds=0.03):
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(interval_seconds)
    return result


def encode_images(*images, format="PNG"):
    """Return the content of a file with one page for each of `images`."""
    buffer = io.BytesIO()
    images[0].save(buffer, format, **({"save_all": True, "append_images": images[1:]} if images[1:] else {}))
    return buffer.getvalue()


def render_ruled_table(rows=GRID):
    """Render `rows` as a ruled table whose cells are 130 by 56 pixels, starting at (30, 30)."""
    image = Image.new("L", (60 + 130 * len(rows[0]), 60 + 56 * len(rows)), 255)
    draw = ImageDraw.Draw(image)
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            left, top = 30 + 130 * column, 30 + 56 * row
            draw.rectangle((left, top, left + 130, top + 56), outline=90)
            draw.text((left + 65, top + 28), text, 0, ImageFont.load_default(28), "mm")
    return image


def build_page(*lines):
    """Return a reading whose numbers are each given as a text or (text, confidence). Below 0.9 is doubtful."""

    def build_token(row, column, number):
        text, confidence = (number, 0.999) if isinstance(number, str) else number
        box = Box(20 + 60 * column, 20 + 30 * row, 44, 18)
        if confidence < 0.9:
            return Token(text, confidence, box, [], [Alternative(f"{text}0", 0.1)], flags=("low confidence",))
        return Token(text, confidence, box)

    page_lines = [
        Line([build_token(row, column, number) for column, number in enumerate(line)]) for row, line in enumerate(lines)
    ]
    return Page("", 1, 100 + 60 * max(map(len, lines)), 80 + 30 * len(lines), lines=page_lines)


def create_run(directory, fingerprint_function=compute_fingerprint, images=None, settings="settings", **pages):
    """Create a run in `directory` whose journal holds `pages`, each with an input file named by its key.

    That file is the page's numbers, unless `images` has the key. A rerun with other `settings` replaces the readings.
    """
    Path(directory).mkdir(exist_ok=True)
    paths = {name: Path(directory, f"{name}.png").absolute() for name in pages}
    font = ImageFont.load_default(16)
    for name, page in pages.items():
        image = Image.new("L", (page.width, page.height), 255)
        draw = ImageDraw.Draw(image)
        for token in page.numbers:
            draw.text(token.box[:2], token.text, 0, font)
        content = encode_images((images or {}).get(name, image))
        if not paths[name].exists() or paths[name].read_bytes() != content:
            paths[name].write_bytes(content)
    with open_journal(directory, create=True) as journal:
        journal.plan_files(
            (path.name, str(path), f"{settings} {fingerprint_function(path)}") for path in paths.values()
        )
        for name, page in pages.items():
            journal.record_result(str(paths[name]), page, 1)
    return directory


@contextmanager
def attach_form(directory, definition, page):
    """Check the values of `page` with the form `definition`, and make it the form of the run that the block creates."""
    form = parse_form(definition)
    save_form(form, directory / "form.toml")
    apply_checks(form, page.values)
    yield
    with open_journal(directory) as journal:
        journal.set_metadata("settings", {"form": str(directory / "form.toml")})


def create_form_run(directory, definition, page):
    """Create a run of one `page`, whose numbers are the fields of the form `definition`, in order."""
    page.values = [
        Value(field["name"], token.text, token.box, token.confidence, "read", alternatives=token.alternatives)
        for field, token in zip(definition["fields"], page.numbers, strict=True)
    ]
    with attach_form(directory, definition, page):
        return create_run(directory, a=page)
