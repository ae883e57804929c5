"""Times every command, the main Python calls and every HTTP route, on usual inputs and on ten times as much.

inputs.py draws the inputs into DIRECTORY, which grows to over 2 GB; those already there are used again.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
from commands import compile_digitlens, measure_median_run, print_row
from serving import Client, encode_multipart, run_server

# Each may use what an earlier one has left in out/.
READING_COMMANDS = [
    "--help",
    "read cards.pdf",
    "read report.pdf --table -o out/report.csv",
    "read scan.jpg --display",
    "read scan.jpg --table --annotate out",
    "read dense.png --table -o out/dense.xlsx",
    "read noise.png --table",
    "read crops --pattern '\\d{4}'",
    "read forms --form form/form.toml",
    "teach crops -o out/taught.model --steps 5",
    "cut dense.png dense.txt -o out/glyphs.npz",
]
CLASSIFIER_COMMANDS = [
    "data export train.csv -o out/data -f npy",
    "data info out/data",
    "data show out/data -o out/samples.png",
    "data check out/data -o out/findings.csv",
    "tune knn out/data --grid k=1,3 --folds 2",
    "train 1nn out/data --test-size 1000 -o out/1nn.model",
    "evaluate out/1nn.model out/data",
    "export out/1nn.model -o out/1nn.onnx",
    "predict out/1nn.model crops",
    "read scan.jpg --model out/1nn.model",
    "compare out/data -r 1nn --test-size 1000 --report out/report",
]
CALLS = [
    "digitlens.read(PIL.Image.open('scan.jpg'))",
    "data = digitlens.datasets.load('out/data', test_size=1000)",
    "model = digitlens.recipes.make('1nn').fit(data.train.images, data.train.labels)",
    "model.predict(data.test.images)",
    "digitlens.save(model, 'out/saved.model')",
    "digitlens.load('out/saved.model')",
]
TIMING_SCRIPT = """
import sys, time, PIL.Image, digitlens
for call in sys.argv[1:]:
    start = time.perf_counter(), time.process_time()
    exec(call)
    print(time.perf_counter() - start[0], time.process_time() - start[1])
"""


def time_commands(commands: list[str]):
    for command in commands:
        run = measure_median_run([sys.executable, "-m", "digitlens", *shlex.split(command)])
        yield command, (run.seconds, run.cpu_seconds, run.peak_megabytes)


def time_calls():
    for call, line in zip(
        CALLS, measure_median_run([sys.executable, "-c", TIMING_SCRIPT, *CALLS]).stdout.splitlines(), strict=True
    ):
        yield call.split(" = ")[-1], (*map(float, line.split()), None)


class RouteTimer:
    """Sends requests to a server, and records the cost of each to the server and its workers."""

    def __init__(self, client: Client, process: psutil.Process) -> None:
        self.client, self.process, self.costs = client, process, []

    def get_cpu_seconds(self) -> float:
        return sum(sum(member.cpu_times()[:4]) for member in [self.process, *self.process.children()])

    def time_request(self, request: str, body: dict | Path | None = None, note: str = ""):
        label = f"{request} {body.name if isinstance(body, Path) else note}".strip()
        options = (
            [encode_multipart(body.read_bytes())] if isinstance(body, Path) else [json.dumps(body), "application/json"]
        )
        start, cpu = time.perf_counter(), self.get_cpu_seconds()
        response = self.client.call_api(*request.split(), *options if body else ())
        while request == "POST uploads" and self.client.call_api("GET", "workspace")["totals"]["pending"]:
            time.sleep(0.2)
        cost = time.perf_counter() - start, self.get_cpu_seconds() - cpu, self.process.memory_info().rss / 1e6
        self.costs.append((label, cost))
        return response


def time_page_routes():
    with run_server("out/work") as (address, process), closing(Client(address)) as client:
        send = (routes := RouteTimer(client, process)).time_request
        send("POST read", Path("scan.jpg"))
        send("POST draw", {"strokes": [[(x, 0), (x + 8, 0), (x + 3, 14)] for x in range(0, 60, 12)]})
        send("POST uploads", Path("dense.png"))
        items = send("GET pages/1")["items"]
        send("GET pages/1/image")
        send("POST pages/1/decisions", {"box": items[0]["box"], "text": items[0]["text"]})
        send("GET labelled")
        send("POST teaching")
        send("DELETE teaching")
        send("DELETE pages/1/decisions/last")
        send("GET export?format=xlsx")
        send("GET export?format=pdf")
        send("DELETE pages/1")
        send("POST forms", Path("scan.jpg"))
        send("PUT forms/1", {"fields": [{"name": "a", "box": [10, 10, 300, 200]}]})
        for path in ("forms/1", "forms/1/image", "forms/1/files"):
            send(f"GET {path}")
    return routes.costs


def time_run_routes():
    shutil.copytree("run", "out/run")
    start = time.perf_counter()
    with run_server("out/run") as (address, process), closing(Client(address)) as client:
        routes = RouteTimer(client, process)
        client.call_api("GET", "workspace")
        yield "serve run", (time.perf_counter() - start, routes.get_cpu_seconds(), process.memory_info().rss / 1e6)
        for request in (
            *("GET workspace", "POST workspace/refresh", "GET pages?offset=9000", "GET pages/next?after=7"),
            *("POST audit", "GET audit", "GET export?format=csv", "POST workspace/results"),
        ):
            routes.time_request(request, note="(run)")
    yield from routes.costs


PARTS = {
    "reading": partial(time_commands, READING_COMMANDS),
    "classifiers": partial(time_commands, CLASSIFIER_COMMANDS),
    "calls": time_calls,
    "page": time_page_routes,
    "run": time_run_routes,
}


def format_cost(cost: tuple) -> str:
    seconds, cpu_seconds, megabytes = cost
    return f"{seconds:.2f} s ({cpu_seconds:.2f} s)" + (f", {megabytes:,.0f} MB" if megabytes else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="calls needs classifiers to have run")
    parser.add_argument("--times", nargs="+", type=int, default=[1, 10])
    arguments = parser.parse_args()
    compile_digitlens()
    directories = [arguments.directory.absolute() / str(times) for times in arguments.times]
    for directory in directories:
        if not directory.exists():  # drawn by another process, because a child's peak memory starts from its parent's
            subprocess.run(
                [sys.executable, Path(__file__).with_name("inputs.py"), directory, directory.name], check=True
            )
        for stale in ("work", "run"):
            shutil.rmtree(directory / "out" / stale, ignore_errors=True)
    print_row("Elapsed time (CPU time), memory", *(f"{times} x" for times in arguments.times), heading=True)
    for part in arguments.parts:
        columns = []
        for directory in directories:
            os.chdir(directory)
            columns.append(dict(PARTS[part]()))
        for label in columns[0]:
            print_row(f"`{label}`", *(format_cost(column[label]) for column in columns))


if __name__ == "__main__":
    main()
