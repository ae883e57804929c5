"""Draws photos of an invented weather logbook: python examples/logbook/draw.py DIRECTORY

Temperatures are in tenths of a degree, with no decimal point. On the last page, the writer's second sum of `max` is
wrong by one degree.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from digitlens.synthesis.dice import Dice
from digitlens.synthesis.glyph_templates import TEMPLATES, sample_strokes
from digitlens.synthesis.handwriting import HandwritingStyle, render_handwriting
from digitlens.synthesis.rendered_text import DIGIT_HEIGHT, composite_patch, crop_to_foreground

DAY_COUNTS = {"2024-05": 31, "2024-06": 30, "2024-07": 31}
HEADINGS = ("Day", "Max", "Min", "Mean", "Remarks")
LEFT, TOP, COLUMN_WIDTH, ROW_HEIGHT, TEXT_HEIGHT = 70, 150, 160, 50, 29
STYLE = HandwritingStyle(
    width=1.0,
    slant=0.2,
    gap=0.15,
    size_jitter=0.05,
    size_trend=0,
    zero_size=0.9,
    zero_width=1,
    descent=0.1,
    point_rise=0,
    ligature_probability=0,
    distortion_strength=0.2,
    one_extra_height=0,
    initial_extra_height=0,
    stroke_width=0.08,
)


def sample_rows(rng: Dice, day_count: int) -> list[list[str]]:
    """Return a month's rows as they are written: three runs of days, each followed by its sums."""
    rows = []
    for days in (range(1, 11), range(11, 21), range(21, day_count + 1)):
        extremes = [(rng.randint(170, 290), rng.randint(70, 160)) for _ in days]
        temperatures = np.array([(maximum, minimum, (maximum + minimum) // 2) for maximum, minimum in extremes])
        rows += [[str(day), *map(str, values)] for day, values in zip(days, temperatures, strict=True)]
        rows.append(["Sum", *map(str, temperatures.sum(0))])
    return rows


def sample_digit_strokes(rng: Dice, digit: str) -> list[np.ndarray]:
    return sample_strokes(rng, TEMPLATES[digit][0], 0.03)


def draw_page(rng: Dice, title: str, rows: list[list[str]]) -> np.ndarray:
    """Return the ink of a ruled page on which the days are printed and the temperatures are handwritten."""
    right, bottom = LEFT + COLUMN_WIDTH * len(HEADINGS), TOP + ROW_HEIGHT * (len(rows) + 1)
    page = Image.new("L", (right + LEFT, bottom + LEFT))
    canvas, font = ImageDraw.Draw(page), ImageFont.load_default(30)
    canvas.text((LEFT, TOP - 40), title, 230, font, "ls")
    for x in range(LEFT, right + 1, COLUMN_WIDTH):
        canvas.line((x, TOP, x, bottom), 170, 2)
    for y in range(TOP, bottom + 1, ROW_HEIGHT):
        canvas.line((LEFT, y, right, y), 170, 2)
    for index, texts in enumerate([HEADINGS, *(row[:1] for row in rows)]):
        for column, text in enumerate(texts):
            canvas.text((LEFT + (column + 0.5) * COLUMN_WIDTH, TOP + (index + 0.5) * ROW_HEIGHT), text, 230, font, "mm")
    foreground = np.array(page)
    for index, row in enumerate(rows, 1):
        for column, text in enumerate(row[1:], 1):
            patch = crop_to_foreground(render_handwriting(rng, text, sample_digit_strokes, fixed_style=STYLE).mask)[0]
            scale = min(TEXT_HEIGHT / DIGIT_HEIGHT, 0.85 * COLUMN_WIDTH / patch.shape[1])
            patch = cv2.resize(patch, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            x = LEFT + (column + 0.5) * COLUMN_WIDTH - patch.shape[1] / 2 + rng.uniform_symmetric(8)
            y = TOP + (index + 0.5) * ROW_HEIGHT - patch.shape[0] / 2 + rng.uniform_symmetric(4)
            composite_patch(foreground, patch, x, y)
    return foreground


def simulate_photo(rng: Dice, foreground: np.ndarray) -> Image.Image:
    """Return the page in slight perspective, unevenly lit, blurred and noisy."""
    height, width = foreground.shape
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    moved = corners + np.array([[rng.uniform_symmetric(25) for _ in "xy"] for _ in corners], np.float32)
    warped = cv2.warpPerspective(foreground, cv2.getPerspectiveTransform(corners, moved), (width, height))
    lighting = np.linspace(225, 170, width) * np.linspace(1, 0.9, height)[:, None]
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, 3, foreground.shape)
    return Image.fromarray((lighting * (1 - cv2.GaussianBlur(warped, (0, 0), 0.9) / 320) + noise).astype(np.uint8))


def draw_logbook(directory: Path) -> dict[Path, list[list[str]]]:
    """Write one photo for each month to `directory`, and return the rows that are written on each."""
    directory.mkdir(parents=True, exist_ok=True)
    pages = {}
    for month, day_count in DAY_COUNTS.items():
        rng = Dice(month)
        pages[path := directory / f"harbour_{month}.jpg"] = rows = sample_rows(rng, day_count)
        if len(pages) == len(DAY_COUNTS):
            rows[21][1] = str(int(rows[21][1]) + 10)
        simulate_photo(rng, draw_page(rng, "Harbour station: air temperature", rows)).save(path, quality=85)
    return pages


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    draw_logbook(parser.parse_args().directory)
