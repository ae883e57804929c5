"""Time and memory of `digitlens read`, beside Tesseract's and RapidOCR's, as a Markdown table.

    python benchmarks/speed.py --rapidocr PYTHON --crops DIRECTORY... --tables DIRECTORY... --displays DIRECTORY

Times are of whole commands, start-up included: on a set's first file, and on the whole set. "Each further file" is
their difference for one file. A command is repeated, and its median time taken, unless it takes over 5 seconds.
The peers are told when an image is a crop, and find no tables. Memory is the peak of the largest process.
"""

import argparse
import os
from pathlib import Path
from typing import NamedTuple

from commands import CommandResult, measure_median_run, print_row
from engines import Engine, add_engine_arguments, open_engines

MAX_REPEATED_SECONDS = 5


class Task(NamedTuple):
    """A kind of input: the options that digitlens gets, and how many files of each directory are read."""

    options: list[str]
    file_count: int


TASKS = {
    "crops": Task([], 1000),
    "pages": Task([], 4),
    "tables": Task(["--table"], 4),
    "displays": Task(["--display"], 24),
}


def list_images(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix.lower() in (".png", ".jpg", ".jpeg"))


def measure_engine(engine: Engine, files: list[Path], options: list[str], repeats: int) -> CommandResult:
    command = engine.build_command(files) + (options if engine.name == "digitlens" else [])
    return measure_median_run(command, repeats, MAX_REPEATED_SECONDS)


def compare_engines(engines: list[Engine], name: str, files: list[Path], options: list[str], repeats: int) -> None:
    """Print a row for each of `engines`, with the ratio of each time to that of the first engine."""
    baseline = None
    for engine in engines:
        first = whole = measure_engine(engine, files[:1], options, repeats)
        times = [first.seconds]
        if len(files) > 1:
            whole = measure_engine(engine, files, options, repeats)
            times += [whole.seconds, (whole.seconds - first.seconds) / (len(files) - 1)]
        ratios = [f" ({a / b:.1f}x)" for a, b in zip(times, baseline, strict=True)] if baseline else [""] * len(times)
        cells = [format_duration(seconds) + ratio for seconds, ratio in zip(times, ratios, strict=True)]
        print_row(name, len(files), engine.name, *[*cells, "", ""][:3], f"{whole.peak_megabytes:.0f} MB")
        baseline = baseline or times


def format_duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for kind, task in TASKS.items():
        description = f"images, or directories of which the first {task.file_count} are read {' '.join(task.options)}"
        parser.add_argument(f"--{kind}", nargs="+", type=Path, default=[], metavar="PATH", help=description)
    parser.add_argument("--repeats", type=int, default=3)
    add_engine_arguments(parser)
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores.\n")
    print_row("Set", "Files", "Engine", "The first file", "All", "Each further file", "Memory", heading=True)
    with open_engines(arguments) as all_engines:
        for kind, task in TASKS.items():
            engines = [engine for engine in all_engines if (engine.for_crops if kind == "crops" else engine.for_pages)]
            for path in getattr(arguments, kind):
                name, files = " ".join([path.name, *task.options]), list_images(path)[: task.file_count]
                compare_engines(engines, name, files, task.options, arguments.repeats)


if __name__ == "__main__":
    main()
