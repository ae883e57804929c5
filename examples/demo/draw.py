"""Draw the sheet that `make demo` reads: a printed form, filled in by a simulated pen and photographed.

Run `python examples/demo/draw.py`. The pen shapes are defined here and are not in the reader's training data.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.interpolate import CubicSpline

HEADINGS = ["Day", "Time", "Low", "High", "Rain", "Pressure"]
ROWS = [
    ["Mon", "07:45", "-2.5", "6.8", "0.0", "1024"],
    ["Tue", "08:10", "0.4", "9.1", "3.6", "1017"],
    ["Wed", "07:30", "3.9", "11.5", "12.7", "998"],
    ["Thu", "09:05", "5.2", "13.0", "8.4", "1003"],
    ["Fri", "07:56", "-1.8", "7.6", "0.5", "1029"],
]

# Each character is some strokes, and each stroke is x y pairs in a box 60 wide and 100 tall. A stroke is smooth,
# so a corner is where one ends and the next begins.
GLYPH_STROKES = {
    "0": ["34 0 10 18 3 60 24 100 50 78 55 30 36 2 22 8"],
    "1": ["14 20 24 11 33 0", "33 0 31 50 29 100"],
    "2": ["6 22 28 0 52 22 34 62 4 98", "4 98 30 96 58 98"],
    "3": ["7 12 30 0 49 20 22 46", "22 46 53 68 32 99 3 88"],
    "4": ["20 0 12 34 2 66", "2 66 30 65 60 63", "45 16 44 60 42 102"],
    "5": ["13 2 11 24 8 45", "8 45 34 39 53 68 30 99 3 89", "13 2 34 1 56 0"],
    "6": ["45 0 17 28 5 72 27 100 51 76 33 52 7 68"],
    "7": ["3 3 30 2 57 0", "57 0 36 48 22 100"],
    "8": ["48 12 28 0 9 20 30 48 51 76 28 100 6 78 28 49 50 16"],
    "9": ["50 12 28 0 5 25 24 48 51 18", "51 10 49 56 40 100"],
    "-": ["6 56 26 55 46 54"],
    ".": ["8 94 12 96 9 99"],
    ":": ["10 30 14 32 11 35", "8 76 12 78 9 81"],
}

SIZE, OVERSAMPLING = (1040, 700), 3
LEFT, TOP, COLUMN_WIDTH, ROW_HEIGHT = 70, 160, 150, 78
BACKGROUND_COLOUR, HEADER_COLOUR, LINE_COLOUR, PRINT_COLOUR, PEN_COLOUR = (
    (251, 248, 239),
    (226, 235, 232),
    (150, 176, 172),
    (42, 66, 70),
    (28, 46, 128),
)


def draw_handwriting(draw, text, centre, rng):
    """Draw `text` around `centre` as simulated handwriting, with random jitter from `rng`."""
    advances = [32 if character in ".:" else 62 if character == "1" else 74 for character in text]
    x, scale = -sum(advances) / 2, rng.uniform(0.33, 0.36)
    for character, advance in zip(text, advances, strict=True):
        shear = np.array([[1, 0], [-0.16, 1]]) + rng.normal(0, 0.03, (2, 2))
        shift = np.array([x + 8, rng.normal(0, 2.5)])
        for stroke in GLYPH_STROKES[character]:
            knots = np.array(stroke.split(), float).reshape(-1, 2) - (0, 50)
            knots[1:-1] += rng.normal(0, 1.5, knots[1:-1].shape)
            arc_length = np.r_[0, np.sqrt(np.linalg.norm(np.diff(knots, axis=0), axis=1)).cumsum()]
            path = CubicSpline(arc_length / arc_length[-1], knots)(np.linspace(0, 1, 200))
            radii = OVERSAMPLING * (1.25 + 0.3 * np.sin(np.linspace(0, np.pi, 200))) * (1.3 if advance == 32 else 1)
            for point, radius in zip(OVERSAMPLING * ((path @ shear + shift) * scale + centre), radii, strict=True):
                draw.circle(tuple(point), radius, PEN_COLOUR)
        x += advance


def fill_in_form(rng):
    page = Image.new("RGB", tuple(OVERSAMPLING * side for side in SIZE), BACKGROUND_COLOUR)
    draw = ImageDraw.Draw(page)

    def get_cell_origin(column, row):
        return OVERSAMPLING * (LEFT + column * COLUMN_WIDTH), OVERSAMPLING * (TOP + row * ROW_HEIGHT)

    def draw_printed_text(text, position, size, anchor):
        draw.text(position, text, PRINT_COLOUR, ImageFont.load_default(OVERSAMPLING * size), anchor)

    columns, rows = len(HEADINGS), len(ROWS) + 1
    draw_printed_text("Weather log", get_cell_origin(0, -0.6), 50, "ls")
    draw_printed_text("Harbour station", get_cell_origin(columns, -0.6), 26, "rs")
    draw.rectangle([get_cell_origin(0, 0), get_cell_origin(columns, 1)], HEADER_COLOUR)
    for row in range(rows + 1):
        draw.line([get_cell_origin(0, row), get_cell_origin(columns, row)], LINE_COLOUR, 4)
    for column in range(columns + 1):
        draw.line([get_cell_origin(column, 0), get_cell_origin(column, rows)], LINE_COLOUR, 4)
    for row, texts in enumerate([HEADINGS, *ROWS]):
        for column, text in enumerate(texts):
            centre = get_cell_origin(column + 0.5, row + 0.5)
            if text.isalpha():
                draw_printed_text(text, centre, 27, "mm")
            else:
                draw_handwriting(draw, text, np.array(centre) / OVERSAMPLING + rng.normal(0, 2, 2), rng)
    return np.asarray(page.resize(SIZE, Image.Resampling.LANCZOS))


def simulate_photograph(page, rng):
    """Return `page` with a small rotation, uneven lighting and noise."""
    rotation = cv2.getRotationMatrix2D((SIZE[0] / 2, SIZE[1] / 2), 1.2, 1)
    rotated = cv2.warpAffine(page, rotation, SIZE, flags=cv2.INTER_CUBIC, borderValue=BACKGROUND_COLOUR)
    y, x = np.mgrid[0 : 1 : SIZE[1] * 1j, 0 : 1 : SIZE[0] * 1j]
    light = 1 - 0.09 * (x**2 + y**2) + rng.normal(0, 0.006, y.shape)
    return Image.fromarray((rotated * light[..., None]).clip(0, 255).astype(np.uint8))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    simulate_photograph(fill_in_form(rng), rng).save(Path(__file__).with_name("weather-log.jpg"), quality=85)
