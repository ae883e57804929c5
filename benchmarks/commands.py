"""Helpers that the benchmarks share: measuring the time and memory of a command, and printing tables."""

import compileall
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import digitlens

READ_COMMAND = [sys.executable, "-m", "digitlens", "read"]


class CommandResult(NamedTuple):
    stdout: str
    stderr: str
    status: int
    seconds: float
    cpu_seconds: float
    peak_megabytes: float  # peak resident memory of its largest process


def measure_command(command: list) -> CommandResult:
    """Run `command` to completion and measure it."""
    with TemporaryFile("w+", encoding="utf-8") as output, TemporaryFile("w+", errors="replace") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        peak_megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return CommandResult(
            output.read(), errors.read(), process.returncode, seconds, usage.ru_utime + usage.ru_stime, peak_megabytes
        )


def measure_median_run(command: list, repeats: int = 1, max_repeated_seconds: float = math.inf) -> CommandResult:
    """Run `command` `repeats` times, or once if it is slower than `max_repeated_seconds`, and return the median run.

    Exit if any run fails.
    """
    runs = [measure_command(command)]
    if runs[0].seconds <= max_repeated_seconds:
        runs += [measure_command(command) for _ in range(repeats - 1)]
    for result in runs:
        if result.status:
            sys.exit(f"{' '.join(map(str, command[:6]))} ... failed:\n{result.stderr}")
    return sorted(runs, key=lambda result: result.seconds)[len(runs) // 2]


def compile_digitlens() -> None:
    """Compile digitlens to bytecode, as pip does for the competing packages but not for an editable install."""
    compileall.compile_dir(Path(digitlens.__file__).parent, quiet=1)


def print_row(*cells: object, heading: bool = False) -> None:
    """Print `cells` as a row of a Markdown table, followed by the delimiter row if it is the `heading`."""
    print("| " + " | ".join(map(str, cells)) + " |" + ("\n|" + "---|" * len(cells)) * heading, flush=True)
