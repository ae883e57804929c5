"""How far the reader's doubt can be trusted, on labelled crops, and how it reads sets of lone digits.

    python benchmarks/confidence.py --group printed A B --group handwritten C D --plot review.png --digits mnist

A crop is right if its numbers equal the truth, a comma counting as a point. In the directories named by
--digits-only just the digits are compared. A crop counts as flagged if any number is doubtful, or none is found.
"""

import argparse
import csv
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
from commands import print_row

import digitlens


def evaluate_directory(reader, directory: Path, digits_only: bool) -> np.ndarray:
    """A row of (right, flagged, confidence) for each crop."""

    def normalise_text(text: str) -> str:
        return re.sub(r"\D", "", text) if digits_only else " ".join(text.split()).replace(",", ".")

    with (directory / "truth.tsv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    results = []
    for row in rows:
        (page,) = reader.read(directory / row["file"])
        flagged = not page.numbers or any(number.doubtful for number in page.numbers)
        confidence = min((number.confidence for number in page.numbers), default=0)
        results.append((normalise_text(page.text) == normalise_text(row["text"]), flagged, confidence))
    return np.array(results, float)


def print_summary(name: str, results: np.ndarray) -> None:
    right, flagged, _ = results.T
    print_row(name, len(right), f"{right.mean():.1%}", f"{flagged.mean():.1%}", f"{right[flagged == 0].mean():.1%}")


def print_calibration(results: np.ndarray) -> None:
    right, _, confidence = results.T
    print_row("Confidence", "Crops", "Its mean", "Right", heading=True)
    for low, high in pairwise((0, 0.3, 0.6, 0.8, 0.9, 0.97, 1)):
        if (in_bin := (confidence > low) & (confidence <= high)).any():
            print_row(
                f"{low} to {high}", in_bin.sum(), f"{confidence[in_bin].mean():.1%}", f"{right[in_bin].mean():.1%}"
            )


def plot_calibration(groups: dict[str, np.ndarray], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, results in groups.items():
        right, flagged, _ = results[np.lexsort((results[:, 2], -results[:, 1]))].T
        left_wrong = np.cumsum(1 - right[::-1])[::-1] / np.arange(len(right), 0, -1) * 100
        shares, shown, default = np.arange(len(right)) / len(right) * 100, int(len(right) * 0.8), int(flagged.sum())
        (line,) = axes.plot(shares[:shown], left_wrong[:shown], label=name)
        axes.plot(shares[default : default + 1], left_wrong[default : default + 1], "o", color=line.get_color())
    axes.set(xlabel="Sent for review, least sure first (%); a dot marks the default", ylabel="Wrong among the rest (%)")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--group", nargs="+", action="append", default=[], metavar=("NAME", "DIRECTORY"))
    parser.add_argument("--digits-only", nargs="+", type=Path, default=[], metavar="DIRECTORY")
    parser.add_argument("--digits", nargs="+", default=[], metavar="DATA", help="data sets whose test images to read")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    reader, groups = digitlens.Reader(), {}
    if arguments.group:
        print_row("Set", "Crops", "Right", "Flagged", "Right, of those not flagged", heading=True)
    for name, *directories in arguments.group:
        results = {
            path: evaluate_directory(reader, path, path in arguments.digits_only) for path in map(Path, directories)
        }
        for path, result in results.items():
            print_summary(path.name, result)
        groups[name] = np.vstack(list(results.values()))
        print_summary(f"all {name}", groups[name])
    if groups:
        print_calibration(np.vstack(list(groups.values())))
    if arguments.plot:
        plot_calibration(groups, arguments.plot)
    for source in arguments.digits:
        test = digitlens.datasets.load(source).test
        right = [
            reader.read(image)[0].text == str(label) for image, label in zip(test.images, test.labels, strict=True)
        ]
        print(f"{source}: {np.mean(right):.2%} of {len(right)} test images")


if __name__ == "__main__":
    main()
