"""The command lines of digitlens and of its peers, and the parsing of their output.

Tesseract is used if it is on the PATH, and is held to one thread. RapidOCR brings its own OpenCV, so give it an
environment of its own (`pip install rapidocr onnxruntime`).
"""

import argparse
import json
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import READ_COMMAND, compile_digitlens, measure_command, measure_median_run


@dataclass(frozen=True)
class Engine:
    name: str
    build_command: Callable[[list[Path]], list]
    parse_output: Callable[[str, list[Path]], list[str]]
    for_pages: bool = True
    for_crops: bool = True

    def read(self, files: list[Path]) -> list[str]:
        """Return a text for each file. A batch on which the engine fails is bisected to isolate the failing file."""
        texts = self.parse_output(measure_command(self.build_command(files)).stdout, files)
        if len(texts) == len(files):
            return texts
        if len(files) == 1:
            return ["\f".join(texts)]
        return self.read(files[: len(files) // 2]) + self.read(files[len(files) // 2 :])


def parse_digitlens_output(output: str, files: list[Path]) -> list[str]:
    pages = defaultdict(list)
    for record in map(json.loads, output.splitlines()):
        pages[record["source"]].append("\n".join(line["text"] for line in record.get("lines", [])))
    return ["\f".join(pages[str(file)]) for file in files]


def build_tesseract_command(temporary_directory: Path, mode: int, files: list[Path]) -> list:
    listing = temporary_directory / "files.txt"
    listing.write_text("".join(f"{file}\n" for file in files), encoding="utf-8")
    source = listing if len(files) > 1 else files[0]
    return ["env", "OMP_THREAD_LIMIT=1", "tesseract", source, "stdout", "--psm", str(mode)]


def find_engines(temporary_directory: Path, rapidocr: str | None) -> list[Engine]:
    """Return digitlens, then each peer's modes. `rapidocr` is the Python of an environment that has RapidOCR."""
    engines = [Engine("digitlens", lambda files: [*READ_COMMAND, "--format", "jsonl", *files], parse_digitlens_output)]
    if shutil.which("tesseract"):
        version = measure_command(["tesseract", "--version"]).stdout.split()[1]
        for mode in (6, 7):  # one block of text; one line
            command = partial(build_tesseract_command, temporary_directory, mode)
            name = f"Tesseract {version} --psm {mode}"
            engines.append(Engine(name, command, lambda output, _: output.split("\f"), mode == 6, mode == 7))
    if rapidocr:
        version = measure_median_run(
            [rapidocr, "-c", "import importlib.metadata as m; print(m.version('rapidocr'))"]
        ).stdout
        for mode in ("page", "crop"):
            start = [rapidocr, Path(__file__).with_name("rapidocr_peer.py"), mode]
            name = f"RapidOCR {version.strip()}, {mode} mode"
            engines.append(Engine(name, start.__add__, parse_json_output, mode == "page", mode == "crop"))
    return engines


def parse_json_output(output: str, _: list[Path]) -> list[str]:
    return [json.loads(line) for line in output.splitlines()]


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rapidocr", metavar="PYTHON", help="a Python that has RapidOCR")
    parser.add_argument("--engine", default="", metavar="TEXT", help="only the engines whose names contain this")


@contextmanager
def open_engines(arguments: argparse.Namespace) -> Iterator[list[Engine]]:
    """Yield the engines that the options of `add_engine_arguments` select."""
    compile_digitlens()
    with TemporaryDirectory() as name:
        yield [engine for engine in find_engines(Path(name), arguments.rapidocr) if arguments.engine in engine.name]
