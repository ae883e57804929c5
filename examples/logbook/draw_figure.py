"""Draws a logbook photo beside what `--table` reads in it: python examples/logbook/draw_figure.py PHOTO OUTPUT.png

The figure shows the first run of rows that has a doubtful total.
"""

import argparse
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import digitlens
from digitlens.document.records import Box, Cell

WIDTH, HEIGHT, MARGIN, ROW_COUNT = 1400, 520, 20, 11
ROW_HEIGHT, COLUMN_WIDTH, TABLE_LEFT = 40, 100, 640
GREEN, AMBER, DARK_AMBER, GREY = "#d5f0da", "#ffd880", "#8a5a00", "#59636e"
FONT, SMALL_FONT = ImageFont.load_default(23), ImageFont.load_default(19)


def get_colour(cell: Cell) -> str:
    return AMBER if cell.doubtful else GREEN if cell.confirmed_by else "white"


def draw_figure(photo_path: Path) -> Image.Image:
    (table,) = digitlens.read(photo_path, table=True)[0].tables
    doubtful = next(cell for cell in table.cells if cell.failed_checks)
    first_row, columns = doubtful.row - ROW_COUNT + 1, {cell.column for cell in table.cells if cell.value}
    cells = [c for c in table.cells if c.column in columns and (c.row == 0 or first_row <= c.row <= doubtful.row)]
    figure = Image.new("RGB", (WIDTH, HEIGHT), "white")
    canvas, box = ImageDraw.Draw(figure), Box.from_boxes(cell.box for cell in cells if cell.row)

    photo = Image.open(photo_path).crop((box.left, box.top, box.right, box.bottom))
    photo.thumbnail((WIDTH, ROW_COUNT * ROW_HEIGHT))
    figure.paste(photo, (MARGIN, MARGIN + ROW_HEIGHT))
    canvas.text((MARGIN, MARGIN + ROW_HEIGHT / 2), f"digitlens read {photo_path.name} --table", GREY, SMALL_FONT, "lm")
    tail, tip, y = MARGIN + photo.width + 25, TABLE_LEFT - 25, (HEIGHT + ROW_HEIGHT) / 2
    canvas.line((tail, y, tip - 15, y), GREY, 6)
    canvas.polygon([(tip, y), (tip - 24, y - 15), (tip - 24, y + 15)], GREY)

    for cell in cells:
        left = TABLE_LEFT + cell.column * COLUMN_WIDTH
        top = MARGIN + max(cell.row - first_row + 1, 0) * ROW_HEIGHT
        canvas.rectangle((left, top, left + COLUMN_WIDTH, top + ROW_HEIGHT), get_colour(cell), "#c4cbd2")
        canvas.text((left + COLUMN_WIDTH - 16, top + ROW_HEIGHT / 2), cell.text, "black", FONT, "rm")

    left = TABLE_LEFT + len(columns) * COLUMN_WIDTH + 2 * MARGIN
    confirmed_count = sum(bool(cell.confirmed_by) for cell in cells)
    for top, colour, heading, note in (
        (MARGIN + ROW_HEIGHT, GREEN, f"{confirmed_count} confirmed", "by the page's own\nsums and means"),
        (
            HEIGHT - MARGIN - 2.5 * ROW_HEIGHT,
            AMBER,
            "Flagged for review",
            str(doubtful.reason).replace(" but ", " but\n"),
        ),
    ):
        canvas.rectangle((left, top + 4, left + 22, top + 26), colour, "#c4cbd2")
        canvas.text((left + 34, top), heading, DARK_AMBER if colour == AMBER else "black", FONT)
        canvas.text((left + 34, top + 36), note, GREY, SMALL_FONT, spacing=8)
    return figure.quantize(200)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="harbour_2024-07.jpg, from draw.py")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    draw_figure(arguments.photo).save(arguments.output, optimize=True)
