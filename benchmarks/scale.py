"""What a resumable run and a Dask cluster add to each file, as a Markdown table, and whether their results are equal.

    python benchmarks/scale.py FILE [--files N] [READ_OPTION...]

FILE is copied N times. Give a small crop to see the overhead, or a page with `--table` or `--form` to compare results.
The cluster is a local one, with a worker for each core. "Per file" is what each file after the first adds.
"""

import argparse
import filecmp
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import READ_COMMAND, CommandResult, compile_digitlens, measure_median_run, print_row


def print_overhead(label: str, single_run: CommandResult, batch_run: CommandResult, file_count: int) -> None:
    wall, cpu = (
        1000 * (getattr(batch_run, name) - getattr(single_run, name)) / (file_count - 1)
        for name in ("seconds", "cpu_seconds")
    )
    print_row(
        label, f"{single_run.seconds:.2f} s", f"{wall:.2f} ms", f"{cpu:.2f} ms", f"{batch_run.peak_megabytes:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--files", type=int, default=2000)
    arguments, read_options = parser.parse_known_args()
    compile_digitlens()
    # Commands are started from a small process, because a child's peak memory starts from its parent's.
    with TemporaryDirectory() as name, ProcessPoolExecutor(1) as launcher:
        work_directory = Path(name)
        for index in range(arguments.files):
            directory = work_directory / "scans" / str(index // 1000)
            directory.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(arguments.file, directory / f"{index}{arguments.file.suffix}")

        def measure_overhead(label: str, output: str | None, *options: str) -> None:
            runs = []
            for source in (arguments.file, work_directory / "scans"):
                destination = ["--output-dir", work_directory / f"{output}-{source.name}"] if output else ["-fjsonl"]
                runs.append(
                    launcher.submit(
                        measure_median_run, [*READ_COMMAND, source, *destination, *options, *read_options]
                    ).result()
                )
            print_overhead(label, *runs, arguments.files)

        print(f"{arguments.files:,} files, {os.cpu_count()} cores.\n")
        print_row("Run", "One file", "Per file", "Command's CPU time per file", "Largest process", heading=True)
        measure_overhead("to stdout", None)
        measure_overhead("`--output-dir`", "local")
        measure_overhead("again, with nothing left to read", "local")

        from distributed import LocalCluster

        addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=os.cpu_count(), threads_per_worker=1, **addresses) as cluster:
            measure_median_run(
                [*READ_COMMAND, *[arguments.file] * 8, "--scheduler", cluster.scheduler_address]
            )  # loads the model
            measure_overhead("`--output-dir --scheduler`", "cluster", "--scheduler", cluster.scheduler_address)
        if not filecmp.cmp(
            *(work_directory / f"{mode}-scans" / "results.jsonl" for mode in ("local", "cluster")), False
        ):
            sys.exit("The cluster's results differ from the local run's.")
        print("\nThe cluster's results equal the local run's.")


if __name__ == "__main__":
    main()
