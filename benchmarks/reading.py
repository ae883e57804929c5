"""Accuracy of `digitlens read`, beside Tesseract's and RapidOCR's, as a Markdown table.

    python benchmarks/reading.py --rapidocr PYTHON DIRECTORY...

Each directory has a truth.tsv with the columns `file` and `text`, in which \\n and \\f separate lines and pages.
Only the numbers in an engine's output count, and a comma counts as a point. The measures are:

    exact        files whose numbers are all right and in order
    digits only  the same, ignoring signs, separators and spaces
    characters   1 - edit distance / length, over the digits (sorted, where a `layout` column says `scattered`)
    values       numbers found anywhere on their page
"""

import argparse
import csv
import re
from collections import Counter
from pathlib import Path

from commands import print_row
from engines import Engine, add_engine_arguments, open_engines
from rapidfuzz.distance import Levenshtein


def extract_values(text: str) -> list[str]:
    return re.findall(r"[-+]?\.?[0-9]+(?:[./:-][0-9]+)*%?", text.replace(",", ".").replace("·", "."))


def score_texts(rows: list[dict[str, str]], texts: list[str]) -> list[str]:
    right, total = Counter(), Counter()
    for row, text in zip(rows, texts, strict=True):
        truth = re.sub(r"\\[nf]", " ", row["text"])
        order = sorted if row.get("layout") == "scattered" else list
        expected, actual = (order(extract_values(one)) for one in (truth, text))
        expected_digits, actual_digits = ("".join(order(re.findall("[0-9]", one))) for one in (truth, text))
        characters = max(0, len(expected_digits) - Levenshtein.distance(expected_digits, actual_digits))
        values = (Counter(expected) & Counter(actual)).total()
        right.update(
            dict(enumerate([int(expected == actual), int(expected_digits == actual_digits), characters, values]))
        )
        total.update(dict(enumerate([1, 1, len(expected_digits), len(expected)])))
    return [f"{right[measure] / total[measure]:.2%}" if total[measure] else "" for measure in range(4)]


def measure_accuracy(engines: list[Engine], directories: list[Path], limit: int | None) -> None:
    print_row("Set", "Files", "Engine", "Exact", "Digits only", "Characters", "Values", heading=True)
    for directory in directories:
        with (directory / "truth.tsv").open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[:limit]
        # The peers have to be told that an image is a crop, so where most are one line they get both chances.
        mostly_lines = sum("\\n" not in row["text"] for row in rows) > len(rows) / 2
        for engine in (engine for engine in engines if engine.for_pages or mostly_lines):
            texts = engine.read([directory / row["file"] for row in rows])
            print_row(directory.resolve().name, len(rows), engine.name, *score_texts(rows, texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIRECTORY")
    parser.add_argument("--limit", type=int, help="score only this many files of each directory")
    add_engine_arguments(parser)
    arguments = parser.parse_args()
    with open_engines(arguments) as engines:
        measure_accuracy(engines, arguments.directories, arguments.limit)


if __name__ == "__main__":
    main()
