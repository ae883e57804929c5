"""Reads a huge archive of tiny files, killed once and interrupted once, and checks that every page is output once.

One file in 50 is a born-digital PDF. The archive and the run are written to DIRECTORY.
"""

import argparse
import io
import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
from commands import READ_COMMAND, measure_median_run, print_row
from PIL import Image, ImageDraw, ImageFont

from digitlens.images.pdf_syntax import build_pdf

PDF_INTERVAL = 50


def encode_png(text: str) -> bytes:
    image, file = Image.new("L", (44, 36), 255), io.BytesIO()
    ImageDraw.Draw(image).text((8, 3), text, 0, ImageFont.load_default(24))
    image.save(file, "PNG")
    return file.getvalue()


def encode_pdf(text: str) -> bytes:
    resources = "/Font<</Sans<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
    return build_pdf((44, 36), f"BT/Sans 14 Tf 12 12 Td({text})Tj ET".encode(), resources, [])


def generate_archive(directory: Path, count: int) -> list[str]:
    """Write `count` files, 1,000 per subdirectory with repeating names. Each shows the last two digits of its name."""
    encodings = [
        ("png", encode_png(f"{number:02}")) if number % PDF_INTERVAL else ("pdf", encode_pdf(f"{number:02}"))
        for number in range(100)
    ]
    paths = []
    for index in range(count):
        suffix, content = encodings[index % 100]
        path = directory / str(index // 1000) / f"{index % 1000:03}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        paths.append(str(path))
    return paths


def count_stored_pages(output_directory: Path) -> int:
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{output_directory}/journal.sqlite?mode=ro", uri=True)) as connection,
    ):
        return connection.execute("SELECT count(*) FROM pages").fetchone()[0]
    return 0


def measure_run(
    command: list, output_directory: Path, stop_signal: signal.Signals | None = None, stop_count: float = 0
) -> None:
    """Run `command` and print its cost. Send it `stop_signal`, if given, once it has stored `stop_count` pages."""
    process = psutil.Popen(
        command, stderr=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    initial_count, cpu_seconds, peak_memory = count_stored_pages(output_directory), {}, {}
    while process.poll() is None:
        with suppress(psutil.Error):
            for member in [process, *process.children()]:
                cpu_seconds[member.pid] = sum(member.cpu_times()[:2])
                peak_memory[member.pid] = max(peak_memory.get(member.pid, 0), member.memory_info().rss / 1e6)
        if stop_signal and count_stored_pages(output_directory) >= stop_count:
            process.send_signal(stop_signal)
            process.wait()
        time.sleep(2)
    final_count, command_memory = count_stored_pages(output_directory), peak_memory.pop(process.pid)
    print_row(
        f"{initial_count:,} to {final_count:,}",
        stop_signal.name if stop_signal else f"status {process.returncode}",
        f"{1000 * sum(cpu_seconds.values()) / (final_count - initial_count):.1f} ms",
        f"{command_memory:.0f} MB",
        f"{max(peak_memory.values()):.0f} MB",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--files", type=int, default=100_000)
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True)
    scans, output_directory = arguments.directory / "scans", arguments.directory / "run"
    sources = generate_archive(scans, arguments.files)
    command = [*READ_COMMAND, scans, "--output-dir", output_directory, "--jobs", "2"]

    print_row("Pages", "Ended by", "CPU time a page", "The command's peak memory", "A worker's", heading=True)
    measure_run(command, output_directory, signal.SIGKILL, 0.1 * arguments.files)
    measure_run(command, output_directory, signal.SIGINT, 0.2 * arguments.files)
    measure_run(command, output_directory)
    print(f"\nA rerun with nothing to read: {measure_median_run(command).cpu_seconds:.1f} s of CPU time.")

    with (output_directory / "results.jsonl").open() as lines:
        pages = [(page["source"], [line["text"] for line in page["lines"]]) for page in map(json.loads, lines)]
    if [source for source, _ in pages] != sources:
        sys.exit("The results do not hold every file once, in order.")
    correct_count = sum(texts == [source[-6:-4]] for source, texts in pages)
    print(f"All {len(pages):,} files appear once, in order; {correct_count:,} were read correctly.")


if __name__ == "__main__":
    main()
