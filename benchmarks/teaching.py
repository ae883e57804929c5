"""Accuracy before and after `digitlens teach`, as a Markdown table.

    python benchmarks/teaching.py --pages DIRECTORY --kannada KANNADA.npz [TASK...]

cheques, weather_cells  Train on the `teach` rows of that directory in --pages; count the `test` rows whose digits are
                        all right. Then read `receipts` with the same model: values right, a comma being a point.
book                    Train on one generated 75 dpi page of English prose, and read the next.
scan                    Train on the first three lines of scikit-image's `page`, and read the next three.
kannada                 Train on 400 lines composed from 5,000 of the first 7,000 glyphs. Read 300 lines from the
                        other 2,000, and 300 from the file's last 3,000.

The last three are scored by characters: 1 - edit distance / length, spaces and line ends included.
"""

import argparse
import csv
import re
import sys
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from commands import measure_median_run, print_row
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from rapidfuzz.distance import Levenshtein

from digitlens import Reader

TASKS = ("cheques", "weather_cells", "book", "scan", "kannada")
# Model-labelled.
SCAN_LINES = """Region-based segmentation
Let us first determine markers of the coins and the
background. These markers are pixels that we can label
unambiguously as either object or background. Here,
the markers are found at the two extreme parts of the
histogram of grey values:""".splitlines()
BOOK_LINES = 38


class Task(NamedTuple):
    label_directory: Path
    scores: dict[str, Callable[[Reader], tuple[int, int]]]  # correct count and total count


def count_correct_files(directory: Path, normalise: Callable[[str], str], reader: Reader) -> tuple[int, int]:
    with (directory / "truth.tsv").open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        scored = [row for row in rows if row.get("split", "test") == "test"]
    correct_count = sum(
        normalise(reader.read(directory / row["file"])[0].text) == normalise(row["text"]) for row in scored
    )
    return correct_count, len(scored)


def count_correct_characters(pairs: list[tuple[str, str]]) -> tuple[int, int]:
    total = sum(len(truth) for truth, _ in pairs)
    return max(0, total - sum(Levenshtein.distance(*pair) for pair in pairs)), total


def build_crops_task(pages: Path, name: str) -> Task:
    digits = partial(count_correct_files, pages / name, partial(re.sub, r"\D", ""))
    values = partial(count_correct_files, pages / "receipts", lambda text: " ".join(text.replace(",", ".").split()))
    return Task(pages / name, {name: digits, f"receipts, taught {name}": values})


def get_prose_lines() -> list[str]:
    """The plain sentences of Python's own help, each once."""
    sentences = re.split(r"(?<=\.) ", " ".join(" ".join(topics.values()).split()))
    plain = dict.fromkeys(
        sentence for sentence in sentences if re.fullmatch(r"[A-Z][A-Za-z0-9 ,;:()-]{40,}\.", sentence)
    )
    return textwrap.wrap(" ".join(plain), 66)


def render_book_page(lines: list[str], font: str, rng: np.random.Generator) -> Image.Image:
    """A 6 by 9 inch page in 11 point type, printed at 300 dpi and scanned a little askew at 75."""
    page, face = Image.new("L", (1800, 2700), 235), ImageFont.truetype(font, 11 / 72 * 300)
    for index, line in enumerate(lines):
        ImageDraw.Draw(page).text((200, 200 + 59 * index), line, 25, face)
    page = page.rotate(rng.uniform(-0.5, 0.5), Image.Resampling.BICUBIC, fillcolor=235)
    pixels = np.asarray(page.filter(ImageFilter.GaussianBlur(1.2)).reduce(4))
    return Image.fromarray((pixels + rng.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8))


def build_book_task(directory: Path, font: str) -> Task:
    lines, rng = get_prose_lines(), np.random.default_rng(0)
    training_lines, test_lines = lines[:BOOK_LINES], lines[BOOK_LINES : 2 * BOOK_LINES]
    render_book_page(training_lines, font, rng).save(directory / "page.png")
    (directory / "page.txt").write_text("\n".join(training_lines), encoding="utf-8")
    page, truth = render_book_page(test_lines, font, rng), "\n".join(test_lines)
    return Task(
        directory, {"book": lambda reader: count_correct_characters([(truth, reader.read(page, words=True)[0].text)])}
    )


def build_scan_task(directory: Path) -> Task:
    from skimage.data import page

    Image.fromarray(page()).save(directory / "page.png")
    (directory / "page.txt").write_text("\n".join(SCAN_LINES[:3]), encoding="utf-8")

    def score(reader: Reader) -> tuple[int, int]:
        predictions = reader.read(page(), words=True)[0].text.split("\n")
        return count_correct_characters(
            [(line, min(predictions, key=partial(Levenshtein.distance, line))) for line in SCAN_LINES[3:]]
        )

    return Task(directory, {"scan": score})


def render_kannada_line(images: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> tuple[Image.Image, str]:
    indices = rng.integers(len(images), size=rng.integers(3, 9))
    parts = []
    for glyph in images[indices]:
        columns = np.flatnonzero(glyph.max(0) > 30)
        parts.append(np.pad(glyph[:, columns[0] : columns[-1] + 1], ((0, 0), (0, rng.integers(1, 7)))))
    text = "".join(chr(ord("\N{KANNADA DIGIT ZERO}") + int(label)) for label in labels[indices])
    return Image.fromarray(255 - np.pad(np.hstack(parts), ((4, 4), (10, 6)))), text


def build_kannada_task(directory: Path, glyphs: Path) -> Task:
    data, rng = np.load(glyphs), np.random.default_rng(0)
    images, labels = data["images"], data["labels"]
    training_indices, held_out = np.split(rng.permutation(7000), [5000])
    for index in range(400):
        image, text = render_kannada_line(images[training_indices], labels[training_indices], rng)
        image.save(directory / f"{index}.png")
        (directory / f"{index}.gt.txt").write_text(text, encoding="utf-8")

    def score(test_lines: list[tuple[Image.Image, str]], reader: Reader) -> tuple[int, int]:
        return count_correct_characters([(text, reader.read(image)[0].text) for image, text in test_lines])

    pools = {"kannada, unseen glyphs": held_out, "kannada, last 3,000": np.arange(7000, len(images))}
    lines = {
        name: [render_kannada_line(images[pool], labels[pool], rng) for _ in range(300)] for name, pool in pools.items()
    }
    return Task(directory, {name: partial(score, test_lines) for name, test_lines in lines.items()})


def run_task(task: Task, model: Path, options: list[str]) -> None:
    result = measure_median_run(
        [sys.executable, "-m", "digitlens", "teach", task.label_directory, "-o", model, *options]
    )
    print(result.stdout, file=sys.stderr)
    for name, score in task.scores.items():
        (before, total), (after, _) = score(Reader()), score(Reader(model))
        times = f"{result.seconds:.0f} s", f"{result.cpu_seconds:.0f} s"
        print_row(name, total, f"{before / total:.1%}", f"{after / total:.1%}", *times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"{', '.join(TASKS)}; by default, all")
    parser.add_argument("--pages", type=Path, help="the directory that holds cheques, weather_cells and receipts")
    parser.add_argument("--kannada", type=Path, help="Kannada-MNIST's test set, as `images` and `labels`")
    parser.add_argument("--font", default="LiberationSerif-Regular.ttf", help="the book's typeface")
    parser.add_argument("--seconds", help="passed on to teach")
    parser.add_argument("--steps", help="passed on to teach")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="keep the images and models here")
    arguments = parser.parse_args()
    names = arguments.tasks or TASKS
    if unknown := set(names) - set(TASKS):
        parser.error(f"no such task: {', '.join(unknown)}")
    if (not arguments.pages and {*TASKS[:2]} & {*names}) or (not arguments.kannada and "kannada" in names):
        parser.error("cheques and weather_cells need --pages, and kannada needs --kannada")
    task_builders = {
        "book": partial(build_book_task, font=arguments.font),
        "scan": build_scan_task,
        "kannada": partial(build_kannada_task, glyphs=arguments.kannada),
    }
    options = [f"--{name}={value}" for name in ("seconds", "steps") if (value := getattr(arguments, name))]
    print_row("Task", "Out of", "Before", "After", "Wall time", "CPU time", heading=True)
    with TemporaryDirectory() as temporary_directory:
        for name in names:
            (directory := Path(arguments.keep or temporary_directory, name)).mkdir(parents=True, exist_ok=True)
            task = task_builders[name](directory) if name in task_builders else build_crops_task(arguments.pages, name)
            run_task(task, directory.with_suffix(".model"), options)


if __name__ == "__main__":
    main()
