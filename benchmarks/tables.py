"""Time table reading on scanned images, beside img2table with RapidOCR.

    python benchmarks/tables.py --img2table PYTHON IMAGE...

PYTHON belongs to an environment with `img2table[rapidocr]` and `onnxruntime`. Both programs run on one thread with
their models loaded. Times are CPU time, and include decoding the image.
"""

import argparse
import json
import time
from pathlib import Path

import cv2
from commands import measure_median_run, print_row

from digitlens import Reader


def measure_digitlens(paths: list[Path]) -> list[dict]:
    cv2.setNumThreads(1)
    reader, results = Reader(threads=1), []
    for path in [paths[0], *paths]:
        start = time.process_time()
        pages = reader.read(path, table=True)
        cell_count = sum(bool(cell.text) for page in pages for table in page.tables for cell in table.cells)
        results.append({"seconds": time.process_time() - start, "cell_count": cell_count})
    return results[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--img2table", metavar="PYTHON", type=Path)
    parser.add_argument("images", nargs="+", type=Path)
    arguments = parser.parse_args()
    results = {"digitlens": measure_digitlens(arguments.images)}
    if arguments.img2table:
        command = [arguments.img2table, Path(__file__).with_name("img2table_peer.py"), *arguments.images]
        results["img2table with RapidOCR"] = list(map(json.loads, measure_median_run(command).stdout.splitlines()))
    print_row("Reader", "CPU time per page", "Relative", "Cells with text", heading=True)
    seconds = {name: sum(page["seconds"] for page in pages) / len(pages) for name, pages in results.items()}
    for name, pages in results.items():
        relative, cell_count = seconds[name] / seconds["digitlens"], sum(page["cell_count"] for page in pages)
        print_row(name, f"{seconds[name]:.3f} s", f"{relative:.1f}", cell_count)


if __name__ == "__main__":
    main()
