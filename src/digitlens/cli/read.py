"""`digitlens read`."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal, get_args

from typer import Argument, Context, Exit, Option

from digitlens.cli.arguments import PasswordFile, expand_wildcards, parse_region, read_password
from digitlens.cli.console import print_error, print_status, show_progress
from digitlens.cli.tuning import tune_process_for_reading
from digitlens.errors import UsageError

if TYPE_CHECKING:
    from digitlens.batch import ReadOptions
    from digitlens.batch.summary import RunSummary
    from digitlens.document.records import Failure
    from digitlens.output import Layout

# Duplicates `output.Format`, because importing that package would slow `--help`.
Format = Literal["text", "jsonl", "csv", "xlsx", "markdown", "parquet", "tsv", "hocr", "alto", "pdf"]


def read(
    context: Context,
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Images, PDFs, directories, or - for standard input.")
    ],
    format: Annotated[
        Format | None,
        Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help=f"{', '.join(get_args(Format))}. Default: by the name of --output; jsonl for --output-dir; "
            "csv for --form and --display; else text.",
        ),
    ] = None,
    table: Annotated[bool, Option("--table", help="Find tables; spreadsheets then hold their grids.")] = False,
    cells: Annotated[bool, Option("--cells", help="As --table, but spreadsheets have a row per cell.")] = False,
    join_tables: Annotated[bool, Option("--join-tables", help="As --table, continuing tables across pages.")] = False,
    words: Annotated[
        bool | None,
        Option("--words/--no-words", help="Keep words everywhere, or nowhere. Default: in tables.", show_default=False),
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, Option(metavar="MARK", help="The decimal mark: '.' or ','. Default: inferred.")
    ] = None,
    parentheses: Annotated[Literal["negative"] | None, Option(help="What (420) means. Default: no value.")] = None,
    repair: Annotated[bool, Option("--repair", help="Correct the values that totals or checks settle.")] = False,
    display: Annotated[bool, Option("--display", help="Read each photo's main display, with its time.")] = False,
    pattern: Annotated[str | None, Option(metavar="REGEX", help=r"The numbers' shape, such as '\d{2}\.\d'.")] = None,
    region: Annotated[str | None, Option(metavar="LEFT,TOP,WIDTH,HEIGHT", help="Read only these pixels.")] = None,
    form: Annotated[Path | None, Option(metavar="FILE", help="Read the fields that this form file names.")] = None,
    password_file: PasswordFile = None,
    model: Annotated[Path | None, Option("--model", "-m", metavar="FILE", help="A model from teach or train.")] = None,
    annotate: Annotated[Path | None, Option(metavar="DIR", help="Draw the results on each page, here.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")] = None,
    output_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the run and its results here, so that it can resume.")
    ] = None,
    jobs: Annotated[int | None, Option("--jobs", "-j", min=1, metavar="N", help="Cores to use. Default: all.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Read on this Dask cluster.")] = None,
) -> None:
    """Read the numbers in images and PDFs."""
    tune_process_for_reading()
    from digitlens.batch import ReadOptions
    from digitlens.batch.tasks import create_reader
    from digitlens.output import REGISTRY, infer_format

    if output and output_dir:
        raise UsageError("--output and --output-dir are alternatives; give one of them")
    options = ReadOptions(
        model=model,
        words=words,
        table=table or cells or join_tables,
        pattern=pattern,
        region=None if region is None else parse_region(region),
        annotate=annotate,
        form=form,
        decimal=decimal,
        parentheses=parentheses,
        repair=repair,
        display=display,
        join_tables=join_tables,
        password=read_password(password_file),
    )
    layout: Layout = (
        "form" if form else "cells" if cells else "grid" if options.table else "display" if display else "numbers"
    )
    # Pillow's warnings concern malformed metadata and need no action. Damaged pixel data raises an error.
    warnings.filterwarnings("ignore", module="PIL")
    paths = expand_wildcards(paths)
    execution = {"jobs": jobs, "scheduler": scheduler, "reader_factory": context.obj or create_reader}
    if output_dir:
        format = format or "jsonl"
        summary = _read_to_directory(paths, options, output_dir, format, layout, execution)
    else:
        if output:
            _refuse_image_output(output, format)
        format = format or infer_format(output or "") or ("csv" if form or display else "text")
        summary = _read_to_file(paths, options, output, format, layout, execution)
    if options.table:
        for message in summary.describe_table_omissions(writes_only_tables=REGISTRY[format].has_layouts):
            print_status(message)
    if summary.failures:
        raise Exit(1)


def _refuse_image_output(path: Path, format: Format | None) -> None:
    """Raise UsageError if `path` may be a scan, as the first match of `-o *.png` is when the output name is omitted."""
    from digitlens.images import SUFFIXES

    if path.suffix.lower() == ".pdf" and format in (None, "pdf"):
        if format is None and path.exists():
            raise UsageError("this PDF exists, and may be a scan; add --format pdf to replace it", source=path)
    elif path.suffix.lower() in SUFFIXES:
        cause = "results aren't an image, and may not replace one; for annotated images use --annotate"
        raise UsageError(cause, source=path)


class _DiscardOutput(Exception):
    """Leaves the block of `_open_output` without replacing the output file."""


def _read_to_file(
    paths: list[str],
    options: ReadOptions,
    output_path: Path | None,
    format: Format,
    layout: Layout,
    execution: dict[str, Any],
) -> RunSummary:
    """Stream the results to `output_path`, or to stdout. If no page can be read, an existing file is unchanged."""
    from digitlens import images, output
    from digitlens.batch import read_files
    from digitlens.batch.options import validate_options
    from digitlens.batch.sources import is_stream
    from digitlens.batch.summary import RunSummary

    is_terminal = output_path is None and sys.stdout.isatty()
    if is_terminal and output.REGISTRY[format].is_binary:
        raise UsageError(f"{format} can't be shown on a terminal; add --output NAME{output.SUFFIXES[format]}")
    if format == "pdf" and (pipe := next(filter(is_stream, paths), None)):
        raise UsageError("the pdf format reads each input twice; save the stream as a file", source=pipe)
    validate_options(options, execution["jobs"])
    # The writer joins the tables, since most formats can do so without holding a table's pages.
    join_tables, options = options.join_tables, replace(options.adapt_to_format(format), join_tables=False)
    summary = RunSummary()
    with (
        _track_reading(show=not is_terminal) as on_progress,
        closing(read_files(paths, options, on_progress=on_progress, **execution)) as results,
        suppress(_DiscardOutput),
        _open_output(output_path, paths, options) as file,
    ):
        output.write_results(
            summary.count_results(results, _print_failure),
            file,
            format,
            layout,
            join_tables=join_tables,
            open_source=lambda page: images.Document(page.source, password=options.password),
        )
        if not summary.pages and output_path and output_path.is_file() and output_path.stat().st_size:
            print_status(f"No input could be read, so {output_path} is unchanged.")
            raise _DiscardOutput
    if summary.doubtful or (summary.pages and not summary.numbers and not options.words):
        print_status(f"{summary}.")
    return summary


@contextmanager
def _open_output(output_path: Path | None, paths: list[str], options: ReadOptions) -> Iterator[BinaryIO]:
    if output_path is None:
        yield sys.stdout.buffer
        return

    from itertools import chain

    from digitlens.batch.sources import find_sources
    from digitlens.storage import atomic_write

    with atomic_write(output_path, inputs=chain(options.list_auxiliary_files(), find_sources(paths))) as file:
        yield file


def _read_to_directory(
    paths: list[str], options: ReadOptions, directory: Path, format: Format, layout: Layout, execution: dict[str, Any]
) -> RunSummary:
    from digitlens.batch.archive import read_archive
    from digitlens.batch.output_directory import get_results_path

    with _track_reading() as on_progress:
        callbacks: dict[str, Any] = {"on_progress": on_progress, "on_failure": _print_failure}
        summary = read_archive(paths, directory, options, format=format, layout=layout, **execution | callbacks)
    print_status(f"{summary}. Results are in {get_results_path(directory, format)}" if summary.pages else f"{summary}.")
    return summary


@contextmanager
def _track_reading(show: bool = True) -> Iterator[Callable[[int, int], None]]:
    with show_progress("Reading", show=show) as advance:
        yield lambda done, total: advance(completed=done, total=total)


def _print_failure(failure: Failure) -> None:
    print_error(str(failure))
