"""Draws the printable score form from its form file: python examples/score_form/draw.py"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from digitlens.forms.definition import Form, load_form

EXAMPLE_DIRECTORY = Path(__file__).parent
A4_SIZE, DPI = (1240, 1754), 150
NOTES = (
    "Write one digit in each box of the competitor's number, and the time to a tenth of a second.",
    "Give up to 50 points for technique, 30 for style and 20 for difficulty.",
    "Leave a round blank if it was not attempted.",
)


def draw_form(form: Form, title: str = "Judge's score sheet") -> Image.Image:
    """Return a blank A4 page with the labelled fields and tables of `form`."""
    page = Image.new("L", A4_SIZE, 255)
    canvas = ImageDraw.Draw(page)

    def draw_text(x: float, y: float, text: str, size: int = 24, anchor: str = "ls") -> None:
        canvas.text((x, y), text, 0, ImageFont.load_default(size), anchor)

    def draw_grid(box: tuple[int, int, int, int], columns: int, rows: int) -> None:
        left, top, width, height = box
        for x in np.linspace(left, left + width, columns + 1):
            canvas.line((x, top, x, top + height), 0, 2)
        for y in np.linspace(top, top + height, rows + 1):
            canvas.line((left, y, left + width, y), 0, 2)

    draw_text(120, 170, title, 54)
    draw_text(1120, 170, "Form 7, page 1 of 1", anchor="rs")
    canvas.line((120, 205, 1120, 205), 0, 4)
    for field in form.fields:
        draw_grid(field.box, field.comb or 1, 1)
        draw_text(field.box[0], field.box[1] - 14, field.name.replace("_", " ").capitalize())
    for table in form.tables:
        left, top, width, height = table.box
        columns, rows = len(table.columns), table.rows or 1
        draw_grid(table.box, columns, rows)
        draw_grid((left, top - 60, width, 60), columns, 1)
        draw_grid((120, top, left - 120, height), 1, rows)
        for index, column in enumerate(table.columns):
            draw_text(left + (index + 0.5) * width / columns, top - 30, column.name.capitalize(), anchor="mm")
        for row in range(rows):
            draw_text(140, top + (row + 0.5) * height / rows, f"Round {row + 1}", anchor="lm")
    for line, note in enumerate(NOTES):
        draw_text(120, 1400 + 36 * line, note, 22)
    draw_text(120, 1620, "Judge's signature")
    canvas.line((330, 1622, 800, 1622), 0, 2)
    return page


if __name__ == "__main__":
    form = load_form(EXAMPLE_DIRECTORY / "form.toml")
    draw_form(form).save(EXAMPLE_DIRECTORY / form.reference, dpi=(DPI, DPI), optimize=True)
