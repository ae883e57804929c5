"""Accuracy and speed of reading forms, on generated copies of the example score form.

    python benchmarks/forms.py PENDIGITS.npz DIRECTORY [--count 200] [--misses] [--repair] [--harsh]

Digits are strokes by pendigits' test writers, whom the reader never trained on. A page has one slant and pen. Text
crosses the boxes' edges, and some fields and rows stay blank. Each page is shifted, skewed, warped in perspective,
sometimes rotated by 180 degrees, and degraded by lighting, blur, noise and compression. Pages are cached in DIRECTORY.

With --harsh the glyphs are also squeezed, overlapped, clogged and faded as for training, some until illegible.
"""

import argparse
import json
import runpy
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from commands import print_row

from digitlens import DigitlensError, Reader
from digitlens.forms.definition import Form, load_form, parse_form
from digitlens.forms.reading import FormReader
from digitlens.reader.regions import TextRegion
from digitlens.synthesis.degradation import degrade_image
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.glyph_sets import Trajectories
from digitlens.synthesis.handwriting import HandwritingStyle, create_template_source, render_handwriting
from digitlens.synthesis.rendered_text import DIGIT_HEIGHT, RenderedText, composite_patch, crop_to_foreground

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "score_form"
OTHER_FORM_COUNT = 10


class Writers(NamedTuple):
    glyphs: Trajectories
    harsh: bool


def append_check_digit(digits: str) -> str:
    doubled = [sum(divmod(int(digit) * (2 - index % 2), 10)) for index, digit in enumerate(reversed(digits))]
    return f"{digits}{-sum(doubled) % 10}"


def sample_texts(rng: Dice) -> list[str]:
    """Return random texts that pass the form's checks, in the order of `Page.values`."""
    cells = []
    for _ in range(6):
        attempted = rng.bernoulli(0.85)
        points = [rng.randint(0, maximum) if attempted and rng.bernoulli(0.93) else None for maximum in (50, 30, 20)]
        cells += [*points, sum(filter(None, points)) if attempted else None]
    heat = rng.randint(1, 40) if rng.bernoulli(0.85) else None
    seconds = f"{rng.uniform(5, 300):.1f}" if rng.bernoulli(0.85) else None
    competitor = append_check_digit(f"{rng.randrange(100_000):05}")
    values = [competitor, heat, seconds, sum(filter(None, cells[3::4])), *cells]
    return ["" if value is None else str(value) for value in values]


def assign_boxes(form: Form, texts: list[str]) -> list[tuple[str, tuple[float, ...]]]:
    """Return (text, box) pairs for `texts`, with one pair for each digit of a comb field."""
    boxes = [(field.box, field.comb) for field in form.fields]
    for table in form.tables:
        left, top, width, height = table.box
        cell_width, cell_height = width / len(table.columns), height / table.rows
        corners = [
            (left + c * cell_width, top + r * cell_height) for r in range(table.rows) for c in range(len(table.columns))
        ]
        boxes += [((x, y, cell_width, cell_height), None) for x, y in corners]
    assignments = []
    for text, ((left, top, width, height), comb) in zip(texts, boxes, strict=False):
        parts = list(text) if comb else [text]
        assignments += [
            (part, (left + i * width / len(parts), top, width / len(parts), height)) for i, part in enumerate(parts)
        ]
    return [(text, box) for text, box in assignments if text]


def render_value(rng: Dice, style_seed: int, text: str, writers: Writers) -> RenderedText:
    """Render `text` with newly sampled glyphs. `style_seed` fixes the slant and pen for a whole page."""
    get_template_strokes = create_template_source(Dice(style_seed))

    def sample_strokes(_: Dice, character: str) -> list[np.ndarray]:
        return (
            writers.glyphs.sample_strokes(rng, character)
            if character.isdigit()
            else get_template_strokes(rng, character)
        )

    style = replace(
        HandwritingStyle.sample(Dice(style_seed)), distortion_strength=0, one_extra_height=0, initial_extra_height=0
    )
    if not writers.harsh:
        style = replace(style, width=style.width**0.3, slant=style.slant / 2, gap=max(style.gap, 0.08))
        style = replace(style, stroke_width=0.025 + style.stroke_width / 2, zero_size=style.zero_size**0.5)
    return render_handwriting(Dice(f"pen {style_seed}"), text, sample_strokes, fixed_style=style)


def measure_baseline(reader: Reader, writers: Writers, count: int) -> tuple[int, int]:
    """Return the correct and total counts for such values when cropped exactly, without a form or degradation."""
    rng, correct, total = Dice(0), 0, 0
    for style_seed in range(count):
        for text in filter(None, sample_texts(rng)[1:]):
            rendered = render_value(rng, style_seed, text, writers)
            left, top, right_edge, bottom = rendered.extent
            region = TextRegion(np.array([left, right_edge]), np.full(2, (top + bottom) / 2), bottom - top)
            correct += "".join(token.text for token in reader.recognise_regions(255 - rendered.mask, [region])) == text
            total += 1
    return correct, total


def fill_form(rng: Dice, blank: np.ndarray, form: Form, texts: list[str], writers: Writers) -> np.ndarray:
    foreground = 255 - blank
    size, shade, style_seed = rng.uniform(0.42, 0.62), rng.uniform(0.6, 1), rng.getrandbits(32)
    for text, (left, top, width, height) in assign_boxes(form, texts):
        patch = crop_to_foreground(render_value(rng, style_seed, text, writers).mask)[0]
        scale = min(size * height / DIGIT_HEIGHT * rng.uniform(0.9, 1.1), 0.92 * width / patch.shape[1])
        patch = cv2.resize(cv2.convertScaleAbs(patch, alpha=shade), None, fx=scale, fy=scale)
        margin = np.array([width, height]) - patch.shape[::-1]
        x, y = margin / 2 + [rng.uniform_symmetric(0.4 * margin[0]), rng.uniform_symmetric(0.3 * margin[1])]
        if rng.bernoulli(0.15):  # over the box's top or bottom edge
            y = rng.choice([-1, 1]) * (margin[1] / 2 + rng.uniform(0.02, 0.18) * patch.shape[0]) + margin[1] / 2
        composite_patch(foreground, patch, left + x, top + y)
    return foreground


def simulate_photo(rng: Dice, foreground: np.ndarray, harsh: bool) -> np.ndarray:
    height, width = foreground.shape
    scale, perspective = rng.uniform(0.7, 1.15), rng.choice([0, 0.03, 0.06])
    size = round(width * scale * 1.2), round(height * scale * 1.15)
    corners = np.float32([(0, 0), (width, 0), (width, height), (0, height)])
    moved = corners + np.float32([[rng.uniform_symmetric(perspective * width) for _ in "xy"] for _ in corners])
    rotation = cv2.getRotationMatrix2D(
        (width / 2, height / 2), rng.uniform_symmetric(6) + 180 * rng.bernoulli(0.2), scale
    )
    rotation[:, 2] += (np.array(size) - (width, height)) / 2 + [rng.uniform_symmetric(40), rng.uniform_symmetric(40)]
    matrix = np.vstack([rotation, (0, 0, 1)]) @ cv2.getPerspectiveTransform(corners, moved)
    foreground = cv2.warpPerspective(foreground, matrix, size)
    image = degrade_image(rng, foreground, 38 * scale, 16, is_faint=not harsh)
    if image[foreground > 100].mean() > image[foreground == 0].mean():  # Undo a random inversion.
        image = 255 - image
    background_mask = cv2.warpPerspective(np.zeros((height, width), np.uint8), matrix, size, borderValue=1) > 0
    return np.where(background_mask, image * rng.uniform(0.3, 1), image).astype(np.uint8)


def sample_other_form(rng: Dice) -> Form:
    """Return a hard negative: a form with other boxes, which is drawn with the same heading and notes."""
    columns = [{"name": name} for name in rng.sample(["speed", "grace", "faults", "bonus", "time"], rng.choice([3, 5]))]
    rows = rng.randint(4, 8)
    table = {"name": "scores", "box": [320, rng.randint(540, 640), 800, 80 * rows], "rows": rows, "columns": columns}
    fields = [
        {"name": "team", "box": [120, 330, 300, 76]},
        {"name": "lane", "box": [rng.randint(500, 800), 330, 200, 76]},
    ]
    return parse_form({"reference": "none", "fields": fields, "tables": [table]})


def generate_pages(directory: Path, count: int, writers: Writers) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    draw_form = runpy.run_path(str(EXAMPLE / "draw.py"))["draw_form"]
    form = load_form(EXAMPLE / "form.toml")
    blank = np.array(draw_form(form))
    for name in [f"form-{n:03}" for n in range(count)] + [f"other-{n}" for n in range(OTHER_FORM_COUNT)]:
        if not (directory / f"{name}.json").exists():
            rng = Dice(name)
            page_form = form if name.startswith("form") else sample_other_form(rng)
            texts = sample_texts(rng)
            foreground = fill_form(
                rng, blank if page_form is form else np.array(draw_form(page_form)), page_form, texts, writers
            )
            cv2.imwrite(
                directory / f"{name}.jpg",
                simulate_photo(rng, foreground, writers.harsh),
                [cv2.IMWRITE_JPEG_QUALITY, 90],
            )
            (directory / f"{name}.json").write_text(json.dumps(texts))


def measure_accuracy(directory: Path, count: int, writers: Writers, list_errors: bool, repair: bool) -> None:
    reader, counts, seconds = FormReader(EXAMPLE / "form.toml", Reader(threads=1), repair=repair), Counter(), []
    for path in [directory / f"form-{n:03}.jpg" for n in range(count)]:
        texts = json.loads(path.with_suffix(".json").read_text())
        counts.update(written=sum(map(bool, texts)), blanks=texts.count(""))
        start = time.process_time()
        try:
            values = reader.read(path)[0].values
        except DigitlensError as error:
            counts["refused"] += 1
            print(error)
            continue
        seconds.append(time.process_time() - start)
        for text, value in zip(texts, values, strict=True):
            correct = value.text == text if text else value.status == "blank"
            counts["right" if text else "blank"] += correct
            counts["doubtful"] += value.status == "doubtful"
            if not correct:
                counts.update(wrong=1, flagged=value.status == "doubtful", suggested=value.suggestion == text)
                if list_errors:
                    print(
                        path.name,
                        value.name,
                        value.row or "",
                        f"{text!r} as {value.text!r}",
                        value.status,
                        value.reason,
                    )
    for number in range(OTHER_FORM_COUNT):
        try:
            reader.read(directory / f"other-{number}.jpg")
        except DigitlensError:
            counts["rejected"] += 1

    def format_fraction(part: int, whole: int) -> str:
        return f"{part:,} of {whole:,} ({part / max(whole, 1):.2%})"

    fields = counts["written"] + counts["blanks"]
    print_row("Measure", "Result", heading=True)
    print_row("Fields right, blanks included", format_fraction(counts["right"] + counts["blank"], fields))
    print_row("Written fields right", format_fraction(counts["right"], counts["written"]))
    print_row(
        "The same kind of writing, clean and cut out exactly",
        format_fraction(*measure_baseline(Reader(threads=1), writers, count)),
    )
    print_row("Blanks reported as blank", format_fraction(counts["blank"], counts["blanks"]))
    print_row("Wrong values marked doubtful", format_fraction(counts["flagged"], counts["wrong"]))
    print_row("Wrong values with the right suggestion", format_fraction(counts["suggested"], counts["wrong"]))
    print_row("Fields marked doubtful", format_fraction(counts["doubtful"], fields))
    print_row("Pages of the form refused", format_fraction(counts["refused"], count))
    print_row("Pages of other forms refused", format_fraction(counts["rejected"], OTHER_FORM_COUNT))
    print_row("CPU time a page, decoding included", f"median {np.median(seconds):.2f} s, most {max(seconds):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("glyphs", type=Path, help="pendigits.npz, as for training the reader")
    parser.add_argument("directory", type=Path, help="where the generated pages are cached")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--misses", action="store_true", help="list every wrong value")
    parser.add_argument("--repair", action="store_true", help="read as with digitlens read --repair")
    parser.add_argument("--harsh", action="store_true", help="use a separate DIRECTORY for this")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    writers = Writers(Trajectories(options.glyphs, "test"), options.harsh)
    generate_pages(options.directory, options.count, writers)
    measure_accuracy(options.directory, options.count, writers, options.misses, options.repair)


if __name__ == "__main__":
    main()
