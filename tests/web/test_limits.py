"""Body limits, timeouts, cancellation and scheduling."""

import http.client
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing

import httpx
import pytest
from PIL import Image

from digitlens.document.records import Page
from digitlens.parallel.threads import count_usable_cores
from digitlens.reader.pipeline import Reader
from digitlens.web import limits
from support.server import TIMEOUT_SECONDS, encode_images, wait_until

THREAD_COUNT = count_usable_cores()
SMALL_IMAGE = Image.new("1", (40, 30), 1)
CROP = encode_images(SMALL_IMAGE)
TIFF = encode_images(*[SMALL_IMAGE] * 3, format="TIFF")


class FakeRecognition:
    """Replaces the reading of a page: records its file name and number, and blocks on a file named `blocking`."""

    def __init__(self):
        self.calls, self.permits = [], threading.Semaphore(0)

    def __call__(self, frame, **options):
        self.calls.append((frame.source, frame.page))
        assert frame.source != "blocking" or self.permits.acquire(timeout=TIMEOUT_SECONDS)
        return Page(frame.source, frame.page, 1, 1)

    def wait_for_calls(self, count):
        wait_until(lambda: len(self.calls) >= count)

    def unblock_all(self):
        self.permits.release(10_000)


@pytest.fixture
def recognition(monkeypatch):
    recognition = FakeRecognition()
    monkeypatch.setattr(Reader, Reader.read_page.__name__, recognition)
    yield recognition
    recognition.unblock_all()


@pytest.fixture
def start_upload(client):
    """Return a function that sends a file to `/api/read` on a new connection, and returns that without waiting."""
    with ExitStack() as stack:

        def start_upload(name, content, *, send_body=True, declared_size=None):
            request = httpx.Request("POST", client.base_url, files={"file": (name, content)})
            body = request.read()
            headers = {"Content-Type": request.headers["Content-Type"], "Content-Length": declared_size or len(body)}
            connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, TIMEOUT_SECONDS)
            stack.enter_context(closing(connection))
            connection.request("POST", "/api/read", body if send_body else None, headers)
            connection.body = body
            return connection

        yield start_upload


def post_file(client, name="crop", content=CROP):
    return client.post("/api/read", files={"file": (name, content)})


def wait_for_upload_count(client, monkeypatch, count):
    """Wait until exactly `count` uploads are in progress, which shows in the limit at which another is refused."""

    def is_refused(limit):
        with monkeypatch.context() as patch:
            patch.setattr(limits, "MAX_CONCURRENT_UPLOADS", limit)
            return client.post("/api/read").status_code == 503

    wait_until(lambda: is_refused(count) and not is_refused(count + 1))


def test_oversized_upload_is_refused_before_its_body(start_upload):
    response = start_upload("big", CROP, send_body=False, declared_size=limits.MAX_UPLOAD_BYTES + 1).getresponse()
    assert response.status == 413
    assert b"256 MB" in response.read()


def test_chunked_body_is_refused_at_the_limit(client):
    chunks = (b" " * 65536 for _ in range(20))
    assert client.post("/api/draw", content=chunks, headers={"Content-Type": "application/json"}).status_code == 413


def test_stalled_upload_times_out_and_frees_its_slot(client, start_upload, recognition, monkeypatch):
    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(limits, "MAX_CONCURRENT_UPLOADS", 1)
    response = start_upload("stalled", CROP, send_body=False).getresponse()
    assert (response.status, response.will_close) == (408, True)
    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    assert wait_until(lambda: post_file(client).status_code == 200)


def test_trickling_upload_times_out(start_upload, monkeypatch):
    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 0.3)
    connection = start_upload("trickle", CROP, send_body=False)
    for byte in connection.body:
        connection.send(bytes([byte]))
        if select.select([connection.sock], [], [], 0.07)[0]:
            break
    assert connection.getresponse().status == 408


def test_slow_steady_upload_outlasts_the_timeout(start_upload, recognition, monkeypatch):
    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 1)
    connection = start_upload("slow", CROP + bytes(24_000), send_body=False)
    for offset in range(0, len(connection.body), 2000):
        time.sleep(0.1)
        connection.send(connection.body[offset : offset + 2000])
    assert connection.getresponse().status == 200


def test_uploads_over_the_concurrency_limit_get_503(client, recognition, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONCURRENT_UPLOADS", 3)
    with ThreadPoolExecutor(4) as executor:
        futures = [executor.submit(post_file, client, "blocking") for _ in range(4)]
        refused = next(as_completed(futures)).result()
        recognition.unblock_all()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert sorted(future.result().status_code for future in futures) == [200, 200, 200, 503]


@pytest.mark.parametrize("content", [CROP, TIFF], ids=["crop", "document"])
def test_disconnection_cancels_queued_and_remaining_pages(client, start_upload, recognition, monkeypatch, content):
    running = [start_upload("blocking", content) for _ in range(THREAD_COUNT)]
    recognition.wait_for_calls(THREAD_COUNT)
    queued = start_upload("queued", content)
    wait_for_upload_count(client, monkeypatch, THREAD_COUNT + 1)
    for connection in [*running, queued]:
        connection.close()
    wait_for_upload_count(client, monkeypatch, THREAD_COUNT)
    recognition.unblock_all()
    wait_for_upload_count(client, monkeypatch, 0)
    assert recognition.calls == [("blocking", 1)] * THREAD_COUNT


@pytest.mark.parametrize(
    "content",
    [TIFF, encode_images(SMALL_IMAGE, format="PDF"), encode_images(Image.new("1", (1200, 1200), 1))],
    ids=["many pages", "PDF", "many pixels"],
)
def test_crop_does_not_wait_for_small_but_slow_files(client, start_upload, recognition, content):
    assert len(content) < 10_000
    for _ in range(THREAD_COUNT):
        start_upload("blocking", content)
    recognition.wait_for_calls(THREAD_COUNT)
    assert post_file(client).json()[0]["source"] == "crop"


def test_documents_take_turns_by_page(client, start_upload, recognition, monkeypatch):
    wait_for_upload_count(client, monkeypatch, 0)
    for _ in range(THREAD_COUNT):
        start_upload("blocking", TIFF)
    recognition.wait_for_calls(THREAD_COUNT)
    short_upload = start_upload("short", encode_images(SMALL_IMAGE, format="PDF"))
    wait_for_upload_count(client, monkeypatch, THREAD_COUNT + 1)
    recognition.permits.release()  # One page of one long document completes.
    assert short_upload.getresponse().status == 200
    assert recognition.calls[THREAD_COUNT] == ("short", 1)
