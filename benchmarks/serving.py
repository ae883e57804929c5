"""Time `digitlens serve`: crops over HTTP, and the page in Chromium.

    python benchmarks/serving.py crops [--requests 4000] [--clients 8]
    python benchmarks/serving.py page [--work DIRECTORY]     # reusing DIRECTORY skips reading the page

The clients and the browser share the machine with the server. Every input is generated here.
"""

import argparse
import http.client
import io
import json
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

import psutil
from PIL import Image, ImageDraw, ImageFont

WARM_UP_REQUESTS = 200  # enough to start the worker processes
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]

# Records the time from an event of `type` until the frame after element `id` has changed.
LATENCY_SCRIPT = """([type, id]) => {
    window.latencies = [];
    let startTime;
    addEventListener(type, (event) => (startTime = event.timeStamp), true);
    new MutationObserver(() => {
        const from = startTime;
        startTime = undefined;
        if (from) requestAnimationFrame(() => setTimeout(() => latencies.push(performance.now() - from)));
    }).observe(document.getElementById(id), {childList: true});
}"""


@contextmanager
def run_server(directory):
    """Yield the URL that `digitlens serve` prints, and its process."""
    command = [sys.executable, "-m", "digitlens", "serve", directory, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip(), psutil.Process(process.pid)
        finally:
            process.terminate()


class Client(http.client.HTTPConnection):
    """A minimal client, which leaves the CPU to the server."""

    def __init__(self, url):
        super().__init__(urlsplit(url).netloc)
        self._authorisation = f"Bearer {unquote(url.partition('#token=')[2])}"

    def call_api(self, method, path, body=None, content_type="multipart/form-data; boundary=boundary"):
        self.request(method, f"/api/{path}", body, {"Content-Type": content_type, "Authorization": self._authorisation})
        response = self.getresponse()
        content = response.read()
        assert response.status < 300, content
        return json.loads(content) if response.getheader("Content-Type") == "application/json" and content else content


def encode_png(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def encode_multipart(content):
    header = b'--boundary\r\nContent-Disposition: form-data; name="file"; filename="drawn.png"\r\n\r\n'
    return header + content + b"\r\n--boundary--\r\n"


def format_latencies(milliseconds):
    return f"median {median(milliseconds):.0f} ms, 95th percentile {quantiles(milliseconds, n=20)[-1]:.0f} ms"


def benchmark_crops(directory, options):
    samples = []
    for _ in range(500):
        text, size = str(random.randrange(10 ** random.randint(1, 6))), random.randint(20, 48)
        image = Image.new("L", (round(size * (1 + 0.6 * len(text))), round(1.6 * size)), 255)
        ImageDraw.Draw(image).text((size / 2, size / 5), text, 0, ImageFont.load_default(size))
        samples.append((text, encode_multipart(encode_png(image))))

    def send_requests(count):
        with closing(Client(url)) as client:
            for text, body in random.choices(samples, k=count):
                start_time = time.perf_counter()
                (page,) = client.call_api("POST", "read", body)
                measurements.append(
                    (1000 * (time.perf_counter() - start_time), [line["text"] for line in page["lines"]] == [text])
                )

    with run_server(directory) as (url, process), ThreadPoolExecutor(options.clients) as clients:
        measurements, memory = [], []
        list(clients.map(send_requests, [WARM_UP_REQUESTS // options.clients] * options.clients))
        measurements.clear()
        start_time = time.perf_counter()
        for _ in range(10):
            list(clients.map(send_requests, [options.requests // options.clients // 10] * options.clients))
            memory.append(sum(member.memory_info().rss for member in [process, *process.children()]) >> 20)
        seconds = time.perf_counter() - start_time
    latencies, matches = zip(*measurements, strict=True)
    print(f"{len(measurements):,} crops from {options.clients} clients: {len(measurements) / seconds:.0f} a second")
    print(f"  a request: {format_latencies(latencies)}; {sum(matches) / len(matches):.1%} read correctly")
    print(f"  the memory of the server and its workers after each tenth, MB: {' '.join(map(str, memory))}")


def render_dense_page():
    image, font = Image.new("L", (3600, 3300), 255), ImageFont.load_default(20)
    for index in range(5000):
        position = 40 + 70 * (index % 50), 40 + 32 * (index // 50)
        ImageDraw.Draw(image).text(position, str(random.randrange(100, 1000)), 0, font)
    return image


def benchmark_page(directory, options):
    from playwright.sync_api import sync_playwright

    with run_server(directory) as (url, _), closing(Client(url)) as client, sync_playwright() as playwright:
        if not client.call_api("GET", "pages"):
            client.close()  # Otherwise the idle connection would time out while the page is rendered.
            client.call_api("POST", "uploads", encode_multipart(encode_png(render_dense_page())))
        while client.call_api("GET", "workspace")["totals"]["pending"]:
            time.sleep(0.2)
        time_decisions(client)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        tab = browser.new_page(viewport={"width": 1360, "height": 800})
        tab.set_default_timeout(300_000)
        tab.goto(url)
        tab.get_by_role("link", name="Draw", exact=True).click()
        tab.wait_for_selector("#results-panel [data-index]", state="attached")
        time_strokes(tab)
        time_review(tab)


def time_decisions(client):
    items, latencies = client.call_api("GET", "pages/1")["items"], []
    for item in items[-20:]:
        start_time = time.perf_counter()
        client.call_api("POST", "pages/1/decisions", json.dumps({"box": item["box"], "text": "1"}), "application/json")
        latencies.append(1000 * (time.perf_counter() - start_time))
    print(f"Saving a decision on a page of {len(items):,} numbers: {format_latencies(latencies)}")


def time_strokes(tab):
    tab.evaluate(LATENCY_SCRIPT, ["pointerup", "draw-note"])
    bounds = tab.locator("#draw-canvas").bounding_box()
    for stroke in range(30):
        if stroke % 6 == 0:
            tab.keyboard.press("Escape")
        left, top = bounds["x"] + 60 + 110 * (stroke % 6), bounds["y"] + 70
        tab.mouse.move(left, top)
        tab.mouse.down()
        tab.mouse.move(left + 80, top, steps=2)
        tab.mouse.move(left + 30, top + 140, steps=2)
        tab.mouse.up()
        tab.wait_for_timeout(120)
    print(f"From pen-up to the reading on screen, for 1 to 6 digits: {format_latencies(tab.evaluate('latencies'))}")


def time_review(tab):
    tab.evaluate("history.replaceState(null, '', '#review')")
    tab.reload()
    tab.wait_for_selector("#results-panel [data-index]")
    print(f"Loading that page in the browser: {tab.evaluate('performance.now()') / 1000:.1f} s")
    tab.locator("#results-panel [data-index]").first.click()
    tab.evaluate(LATENCY_SCRIPT, ["keydown", "item-location"])
    for _ in range(100):
        tab.keyboard.press("Enter")
        tab.wait_for_timeout(300)
    print(f"  from Enter to the next value on screen: {format_latencies(tab.evaluate('latencies'))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["crops", "page"])
    parser.add_argument("--requests", type=int, default=4000)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--work", help="the work directory; default: a temporary one")
    options = parser.parse_args()
    random.seed(0)
    with TemporaryDirectory() as temporary_directory:
        {"crops": benchmark_crops, "page": benchmark_page}[options.benchmark](
            options.work or temporary_directory, options
        )
