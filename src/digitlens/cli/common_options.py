"""Options and output that the data set and classifier commands share."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from digitlens.cli.console import print_error, print_status, show_progress
from digitlens.errors import UsageError
from digitlens.recipes import RECIPES

if TYPE_CHECKING:
    from digitlens.evaluation.results import BaseReport, Report

DATA_HELP = "digits, mnist, fashion-mnist, cifar10, or the path of IDX, CSV, .npy or .npz files or class directories."
# The \b keeps the list's lines from being wrapped into a paragraph.
RECIPE_LIST = "\b\nRecipes:\n" + "\n".join(f"  {name:<17}{recipe.summary}" for name, recipe in RECIPES.items())

Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file from train.")]
TestSize = Annotated[float | None, Option(metavar="FRACTION|N", help="Hold out this fraction or count. Default: 0.3.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of the split.")]
Split = Annotated[
    Literal["stratified", "random", "ordered"] | None,
    Option(help="How to hold out; ordered takes the last images. Default: stratified."),
]
Size = Annotated[
    str | None, Option(metavar="WxH", help="The size of flat rows, or to scale class directories' images to.")
]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="A CSV's label column: its name, first, last or none.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a setting; may be repeated.")]
ReportDirectory = Annotated[
    Path | None, Option("--report", metavar="DIRECTORY", help="Write JSON, HTML and figures here.")
]
Json = Annotated[bool, Option("--json", help="Print the results as JSON.")]


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if (match := re.fullmatch(r"(\d{1,4})(?:\s*[xX\u00d7]\s*(\d{1,4}))?", text.strip())) and all(
        1 <= int(side) <= 4096 for side in match.groups("1")
    ):
        return int(match[1]), int(match[2] or match[1])
    raise UsageError(f"--size {text}: give width x height in pixels, each from 1 to 4096, such as 6x7")


@contextmanager
def show_task_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Show one progress bar for a whole command, and yield the callback with which each stage updates it."""
    log = logging.getLogger("digitlens")
    with show_progress("Loading") as advance:
        # Estimators log their memory needs and training progress.
        log.addHandler(handler := logging.StreamHandler())
        log.setLevel(logging.INFO)
        try:
            yield lambda task, done, total: advance(0, completed=done, total=total or 1, description=task)
        finally:
            log.removeHandler(handler)


def print_notes(notes: Iterable[str], failures: Iterable[str] = ()) -> None:
    for note in notes:
        print_status(note)
    for failure in failures:
        print_error(failure)


def check_png(path: Path | None) -> None:
    if path and path.suffix.lower() != ".png":
        raise UsageError("the output is a PNG image; end its name in .png", source=path)


def check_report_directory(directory: Path | None) -> None:
    from digitlens.storage import check_output

    if directory and directory.exists() and not directory.is_dir():
        raise UsageError("--report must be a directory, but this is a file", source=directory)
    if directory:
        check_output(directory / "report.json")


def write_report(report: BaseReport, directory: Path | None, inputs: list[Path]) -> None:
    if directory:
        print_status(f"The report is {report.write(directory, inputs)}")


def print_report(
    report: Report, directory: Path | None, json: bool, inputs: list[Path], by_class: bool = False
) -> None:
    """Print `report` as a table or as JSON, and write it to `directory` if given, without overwriting `inputs`."""
    from digitlens.evaluation import tables

    print_notes(report.notes, report.failures)
    if json:
        print(report.format_json(), end="")
    elif report.results:
        print(report)
        if by_class:
            print(f"\n{tables.format_table(tables.build_class_rows(report.results[0]))}")
    write_report(report, directory, inputs)
