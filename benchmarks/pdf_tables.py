"""Time and accuracy of table extraction from born-digital PDFs, beside pdfplumber's and Camelot's, on one core.

    python benchmarks/pdf_tables.py DIRECTORY --peer-python PYTHON [--engine NAME]... [--verbose]

DIRECTORY has one-page PDFs, each with a CSV of the same name that holds one of its tables. PYTHON has pdfplumber and
camelot-py installed. Accuracy is the F1 score of adjacency relations, as in the ICDAR 2013 table competition: each
non-empty cell's text paired with the next one to its right and below. The page's best-matching table is scored.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import unicodedata
from collections import Counter
from itertools import pairwise, zip_longest
from pathlib import Path

from commands import print_row

ENGINES = ("digitlens", "pdfplumber lines", "pdfplumber text", "camelot lattice", "camelot stream", "camelot hybrid")
DEFAULT_ENGINES = ("digitlens", "pdfplumber lines", "camelot lattice", "camelot stream")


def count_relations(rows):
    """Return the adjacency relations of a table. Only letters and digits are compared."""
    grid = [["".join(filter(str.isalnum, unicodedata.normalize("NFKC", cell or ""))) for cell in row] for row in rows]
    return Counter(
        (axis, *pair)
        for axis, lines in enumerate((grid, zip_longest(*grid)))
        for line in lines
        for pair in pairwise(filter(None, line))
    )


def compute_f1(expected_rows, tables):
    expected = count_relations(expected_rows)
    scores = (
        2 * (expected & found).total() / (expected.total() + found.total()) for found in map(count_relations, tables)
    )
    return max(scores, default=0.0)


def run_engine(engine, python, paths):
    command = [python, Path(__file__).with_name("pdf_table_engines.py"), engine, *paths]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--engine", action="append", choices=ENGINES)
    parser.add_argument("--verbose", action="store_true", help="print each page's score and time")
    options = parser.parse_args()
    paths = sorted(options.directory.glob("*.pdf"))
    truths = [list(csv.reader(path.with_suffix(".csv").read_text("utf-8").splitlines(True))) for path in paths]
    print_row("Engine", "Mean CPU time a page", "Median", "Mean F1", "Exact tables", heading=True)
    for engine in options.engine or DEFAULT_ENGINES:
        results = run_engine(engine, sys.executable if engine == "digitlens" else options.peer_python, paths)
        scores = [compute_f1(truth, result["tables"]) for truth, result in zip(truths, results, strict=True)]
        times = [1000 * result["seconds"] for result in results]
        mean_time, median_time = (f"{average(times):.0f} ms" for average in (statistics.mean, statistics.median))
        print_row(
            engine, mean_time, median_time, f"{statistics.mean(scores):.3f}", f"{scores.count(1)} of {len(paths)}"
        )
        if options.verbose:
            for path, score, milliseconds in zip(paths, scores, times, strict=True):
                print(f"  {path.name}: F1 {score:.3f}, {milliseconds:.0f} ms", file=sys.stderr)


if __name__ == "__main__":
    main()
