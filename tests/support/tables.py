"""Tables rendered with Pillow, with known ground truth."""

import random
from itertools import accumulate

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Rows = list[list[str]]
STYLES = ("grid", "inner", "columns", "lined", "headed", "plain", "striped")


def generate_cells(seed, rows, columns, blanks=0.0):
    """Return random cell texts with one format per column. No row or column is entirely blank."""
    rng = random.Random(seed)
    formats = [rng.choice(["{:.0f}", "{:.1f}", "{:.2f}"]) for _ in range(columns)]
    return [
        [
            "" if row and column and rng.random() < blanks else number_format.format(rng.uniform(20, 900))
            for column, number_format in enumerate(formats)
        ]
        for row in range(rows)
    ]


def render_table(rows, style="grid", size=28, pitch=1.7, padding=0.7, anchor="r", rule=0, margin=50):
    font = ImageFont.load_default(size)
    widths = [max(size, *map(font.getlength, column)) + 2 * padding * size for column in zip(*rows, strict=True)]
    xs = list(accumulate(widths, initial=margin))
    ys = [margin + row * pitch * size for row in range(len(rows) + 1)]
    image = Image.new("L", (round(xs[-1]) + margin, round(ys[-1]) + margin), 255)
    drawer, width = ImageDraw.Draw(image), max(1, size // 16)
    if style == "striped":
        for top, bottom in zip(ys[::2], ys[1::2], strict=False):
            drawer.rectangle((xs[0], top, xs[-1], bottom), 220)
    headed = [ys[0], ys[1], ys[-1]]
    for y in {"grid": ys, "inner": ys[1:-1], "lined": ys, "columns": headed, "headed": headed}.get(style, []):
        drawer.line((xs[0], y, xs[-1], y), rule, width)
    for x in {"grid": xs, "inner": xs[1:-1], "columns": xs}.get(style, []):
        drawer.line((x, ys[0], x, ys[-1]), rule, width)
    for texts, top in zip(rows, ys, strict=False):
        for text, left, right in zip(texts, xs, xs[1:], strict=False):
            x = {"l": left + padding * size, "m": (left + right) / 2, "r": right - padding * size}[anchor]
            drawer.text((x, top + pitch * size / 2), text, 0, font, anchor + "m")
    return np.array(image)


def render_paragraph(lines, size=28):
    return render_table([[line] for line in lines], "plain", size, 1.3, anchor="l", margin=20)


def stack_images(*parts):
    width = max(part.shape[1] for part in parts)
    return np.vstack([np.pad(part, ((0, 0), (0, width - part.shape[1])), constant_values=255) for part in parts])


def simulate_photo(image, turn=0.0, keystone=0.0, bend=0.0):
    """Rotate `image` by `turn` degrees, narrow its top by `keystone` and bend it by `bend` (fractions of its width)."""
    image = np.pad(image, max(image.shape) // 8, constant_values=255)
    height, width = image.shape
    xs, ys = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    image = cv2.remap(image, xs, ys - bend * width * np.sin(xs / width * np.pi), cv2.INTER_LINEAR, borderValue=255)
    corners = np.float32([(0, 0), (width, 0), (width, height), (0, height)])
    matrix = cv2.getPerspectiveTransform(
        corners, corners + np.float32([(1, 0), (-1, 0), (0, 0), (0, 0)]) * keystone * width / 2
    )
    matrix = np.vstack([cv2.getRotationMatrix2D((width / 2, height / 2), turn, 1), (0, 0, 1)]) @ matrix
    image = cv2.warpPerspective(image, matrix, (width, height), borderValue=255)
    shaded = (40 + 0.75 * image) * (1 - 0.3 * xs / width) + np.random.default_rng(0).normal(0, 3, image.shape)
    return shaded.clip(0, 255).astype(np.uint8)
