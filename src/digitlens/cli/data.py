"""`digitlens data`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from digitlens.cli.common_options import (
    Data,
    Json,
    LabelColumn,
    ReportDirectory,
    Seed,
    Size,
    Split,
    TestSize,
    check_png,
    check_report_directory,
    parse_size,
    print_notes,
    show_task_progress,
    write_report,
)
from digitlens.cli.console import print_status
from digitlens.errors import UsageError

data = Typer(help="Describe, draw, check and convert data sets.", rich_markup_mode=None)


@data.command()
def info(
    source: Data = "digits",
    test_size: TestSize = None,
    seed: Seed = 0,
    split: Split = None,
    size: Size = None,
    label_column: LabelColumn = None,
) -> None:
    """Print a data set's size, pixel range and class balance."""
    from digitlens import datasets
    from digitlens.evaluation.tables import describe_dataset

    with show_task_progress() as progress:
        dataset = datasets.read(source, size=parse_size(size), label_column=label_column, progress=progress)
    if len(dataset.all_samples) > 1:
        dataset = datasets.split_dataset(dataset, test_size, seed, split)
    print_notes(dataset.notes)
    print(describe_dataset(dataset))


@data.command()
def show(
    source: Data = "digits",
    output: Annotated[Path, Option("--output", "-o", metavar="PNG", help="Output image.")] = Path("samples.png"),
    count: Annotated[int, Option("--count", "-n", min=1, max=400, metavar="N", help="Number of images.")] = 10,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seed for the choice of images.")] = 0,
    size: Size = None,
    label_column: LabelColumn = None,
) -> None:
    """Draw random images with their labels, and the class balance."""
    from digitlens import datasets
    from digitlens.evaluation import figures
    from digitlens.storage import write_bytes

    check_png(output)
    with show_task_progress() as progress:
        dataset = datasets.read(source, size=parse_size(size), label_column=label_column, progress=progress)
    write_bytes(output, figures.draw_overview(dataset, count, seed), inputs=datasets.list_source_files(source))
    print_notes([*dataset.notes, f"Drew {output}"])


@data.command()
def check(
    source: Data = "digits",
    output: Annotated[Path | None, Option("--output", "-o", metavar="CSV", help="Write every finding here.")] = None,
    report: ReportDirectory = None,
    json: Json = False,
    size: Size = None,
    label_column: LabelColumn = None,
) -> None:
    """Rank suspect labels, duplicates, leaks between splits and outliers. --report adds galleries and the CSV."""
    from digitlens import datasets, storage
    from digitlens.evaluation.data_check import check_data

    inputs = datasets.list_source_files(source)
    check_report_directory(report)
    if output:
        if output.suffix.lower() != ".csv":
            raise UsageError("--output is a CSV file; end its name in .csv, or use --report", source=output)
        storage.check_output(output, inputs)
    with show_task_progress() as progress:
        dataset = datasets.read(source, size=parse_size(size), label_column=label_column, progress=progress)
        result = check_data(dataset, progress=progress)
    print_notes(result.notes)
    print(result.format_json() if json else f"{result}\n", end="")
    if output:
        storage.write_text(output, result.format_csv())
        print_status(f"Wrote {output}")
    write_report(result, report, inputs)
    if result.findings and not (output or report or json):
        print_status("--report DIRECTORY writes galleries, and a CSV file of every finding.")


@data.command()
def export(
    source: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="PATH", help="A .npz or .csv file, or a directory.")],
    format: Annotated[
        Literal["npz", "csv", "npy", "idx", "folders"] | None,
        Option("--format", "-f", help="Default: by the name of --output."),
    ] = None,
    scale: Annotated[bool, Option("--scale", help="Scale the pixels to 0-1.")] = False,
    test_size: TestSize = None,
    seed: Seed = 0,
    split: Split = None,
    size: Size = None,
    label_column: LabelColumn = None,
) -> None:
    """Convert a data set. It is split only if --test-size or --split asks."""
    from digitlens import datasets

    with show_task_progress() as progress:
        dataset = datasets.read(source, size=parse_size(size), label_column=label_column, progress=progress)
        if test_size is not None or split:
            dataset = datasets.split_dataset(dataset, test_size, seed, split)
        progress("Writing", 0, 0)
        output_paths = datasets.export(dataset, output, format, scale=scale, inputs=datasets.list_source_files(source))
    print_notes(dataset.notes)
    if dataset.train and dataset.test and output_paths[0].suffix.lower() == ".csv" and len(output_paths) == 1:
        print_status(
            "One CSV file holds both parts, training first; export to a directory with --format csv to separate them."
        )
    print_status(f"Wrote {', '.join(map(str, output_paths))}")
