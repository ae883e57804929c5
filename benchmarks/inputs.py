"""Generates the sweep's inputs in DIRECTORY, at TIMES the default size: inputs.py DIRECTORY TIMES"""

import math
import shutil
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pypdfium2 as pdfium
from PIL import Image, ImageDraw, ImageFont

from digitlens import datasets
from digitlens.batch.journal import open_journal
from digitlens.document.records import Box, Line, Page, Token
from digitlens.images.pdf_syntax import build_pdf

FORM = Path(__file__).parents[1] / "examples" / "score_form"
random = np.random.default_rng(0)


@cache
def render_glyph(digit: str, size: int) -> np.ndarray:
    picture = Image.new("L", (round(0.58 * size), round(1.6 * size)), 255)
    ImageDraw.Draw(picture).text((0, 0.2 * size), digit, 0, ImageFont.load_default(size))
    return np.asarray(picture)


def render_page(rows: int, columns: int, size: int) -> tuple[Image.Image, str]:
    """Numbers of four digits, and their text."""
    lines = [" ".join(map(str, row)) for row in random.integers(1000, 10_000, (rows, columns))]
    pixels = np.vstack([np.hstack([render_glyph(digit, size) for digit in line.replace(" ", "   ")]) for line in lines])
    return Image.fromarray(np.pad(pixels, size, constant_values=255)), "\n".join(lines)


def draw_pages(directory: Path, times: int) -> None:
    side = math.sqrt(times)
    cards = [render_page(5, 4, 24)[0] for _ in range(50 * times)]
    cards[0].save(directory / "cards.pdf", save_all=True, append_images=cards[1:], resolution=150)
    scan = render_page(20, 10, round(85 * side))[0]
    grain = random.integers(0, 24, (scan.height, scan.width), np.uint8)
    Image.fromarray(np.asarray(scan).clip(30, 225) + grain).convert("RGB").save(directory / "scan.jpg")
    dense, text = render_page(*((50, 20) if times == 1 else (20 * times, 50)), 20)
    dense.save(directory / "dense.png")
    (directory / "dense.txt").write_text(text)
    noise = random.integers(0, 256, (round(1000 * side),) * 2, np.uint8)
    Image.fromarray(noise).save(directory / "noise.png", compress_level=0)


def write_report(path: Path, page_count: int) -> None:
    """A born-digital PDF. Each page has a table of 20 rows and 5 columns, and a row of totals."""
    with closing(pdfium.PdfDocument.new()) as document:
        for _ in range(page_count):
            rows = random.integers(100, 1000, (20, 5))
            content = "".join(
                f"BT/Sans 10 Tf {60 + 80 * column} {700 - 16 * row} Td({number})Tj ET\n"
                for (row, column), number in np.ndenumerate(np.vstack([rows, rows.sum(0)]))
            )
            resources = "/Font<</Sans<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
            with closing(pdfium.PdfDocument(build_pdf((595, 842), content.encode(), resources, []))) as page:
                document.import_pages(page)
        document.save(path)


def draw_crops(directory: Path, times: int) -> None:
    directory.mkdir()
    for index in range(100 * times):
        crop, text = render_page(1, 1, 20 + index % 16)
        crop.save(directory / f"{index}.png")
        (directory / f"{index}.gt.txt").write_text(text)


def copy_forms(directory: Path, times: int) -> None:
    shutil.copytree(FORM, directory / "form")
    (directory / "forms").mkdir()
    for index in range(2 * times):
        shutil.copyfile(FORM / "score-form.png", directory / "forms" / f"{index}.png")


def write_run(directory: Path, times: int) -> None:
    """The journal of a finished run, with one number on each page. Its files don't exist."""
    directory.mkdir()
    paths = [f"/archive/{index}.png" for index in range(10_000 * times)]
    with open_journal(directory, create=True) as journal:
        journal.plan_files((path, path, "stamp") for path in paths)
        for path, confidence in zip(paths, random.random(len(paths)).tolist(), strict=True):
            token = Token("1", confidence, Box(0, 0, 9, 9), flags=("low confidence",) if confidence < 0.9 else ())
            journal.record_result(path, Page(path, 1, 10, 10, lines=[Line([token])]), 1)
        journal.set_metadata("published", {"format": "jsonl", "layout": "numbers", "files": {}})


def write_table(path: Path, times: int) -> None:
    """Kaggle's layout and size. Each row is a top and a bottom half of like digits, so that few rows are equal."""
    digits = datasets.read("digits").all_samples
    large = [np.pad(Image.fromarray(15 * image).resize((20, 20)), 4).reshape(2, -1) for image in digits.images]
    halves = [[",".join(map(str, half.tolist())) for half in image] for image in large]
    alike = [np.flatnonzero(digits.labels == label) for label in range(10)]
    with path.open("w") as file:
        print("label", *(f"pixel{index}" for index in range(784)), sep=",", file=file)
        for label in random.integers(0, 10, 42_000 * times).tolist():
            top, bottom = alike[label][random.integers(0, len(alike[label]), 2)]
            print(label, halves[top][0], halves[bottom][1], sep=",", file=file)


if __name__ == "__main__":
    directory, times = Path(sys.argv[1]), int(sys.argv[2])
    directory.mkdir(parents=True)
    draw_pages(directory, times)
    write_report(directory / "report.pdf", 20 * times)
    draw_crops(directory / "crops", times)
    copy_forms(directory, times)
    write_run(directory / "run", times)
    write_table(directory / "train.csv", times)
