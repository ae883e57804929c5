"""The example score form, filled in with values that pass its checks."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from digitlens.forms.definition import load_form

EXAMPLE = Path(__file__).parents[2] / "examples" / "score_form"
FORM = load_form(EXAMPLE / "form.toml")
FIELDS = {"competitor": "523845", "heat": "", "seconds": "47.5", "grand_total": "145"}
SCORES = [["42", "25", "8", "75"], ["", "", "", ""], ["36", "28", "6", "70"], *[["", "", "", ""]] * 3]


def render_filled_form(fields=FIELDS, scores=SCORES, upward_offset=0):
    page = Image.open(EXAMPLE / FORM.reference).copy()
    canvas, font = ImageDraw.Draw(page), ImageFont.load_default(48)
    for field in FORM.fields:
        left, top, width, height = field.box
        parts = list(fields[field.name]) if field.comb else [fields[field.name]]
        for index, part in enumerate(parts):
            canvas.text((left + (index + 0.5) * width / (field.comb or 1), top + height / 2), part, 30, font, "mm")
    for row, texts in enumerate(scores):
        for column, text in enumerate(texts):
            canvas.text((420 + 200 * column, 660 + 80 * row - upward_offset), text, 30, font, "mm")
    return np.array(page)
