"""Draws a page's results on its image, for visual inspection."""

import math
from functools import lru_cache
from statistics import median

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from digitlens.document import Page, Token

NUMBER_COLOUR = (0, 135, 80)
DOUBTFUL_COLOUR = (225, 85, 0)
WORD_COLOUR = (105, 110, 125)
CELL_COLOUR = (50, 110, 220)

# Small text is upscaled so that its labels are legible, and a large scan is downscaled so that it opens quickly.
_MIN_TEXT_HEIGHT = 24
_MAX_PIXELS = 16_000_000
_LABEL_HEIGHT_FRACTION, _LABEL_SIZE_RANGE = 0.5, (12, 64)


def annotate_page(pixels: np.ndarray, page: Page) -> Image.Image:
    """Return `pixels` with a labelled box for each token of `page`, and a blue box for each table cell.

    A number is green, a word is grey, and a doubtful token is orange with a `?`.
    """
    tokens = [token for line in page.lines for token in line.tokens]
    median_height = median([_get_text_height(token, page) for token in tokens] or [_MIN_TEXT_HEIGHT])
    height, width = pixels.shape[:2]
    scale = min(max(1, _MIN_TEXT_HEIGHT / median_height), math.sqrt(_MAX_PIXELS / (width * height)))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    resized_image = Image.fromarray(
        cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    )

    label_size = int(np.clip(_LABEL_HEIGHT_FRACTION * median_height * scale, *_LABEL_SIZE_RANGE))
    line_width = max(1, label_size // 8)
    # A tight crop has no space for a label above its number, so the image is padded at the top.
    margin = max([0, *(label_size + line_width - round(token.box.top * scale) for token in tokens)])
    canvas = Image.new("RGB", (size[0], size[1] + margin), "white")
    canvas.paste(resized_image, (0, margin))
    draw = ImageDraw.Draw(canvas)

    def compute_corners(left: int, top: int, width: int, height: int) -> tuple[float, float, float, float]:
        return left * scale, top * scale + margin, (left + width) * scale, (top + height) * scale + margin

    cells = [cell for table in page.tables for cell in table.cells]
    for cell in sorted(cells, key=lambda cell: cell.status == "doubtful"):
        doubtful = cell.status == "doubtful"
        draw.rectangle(
            compute_corners(*cell.box),
            outline=DOUBTFUL_COLOUR if doubtful else CELL_COLOUR,
            width=line_width if doubtful else 1,
        )
    for token in sorted(tokens, key=lambda token: token.doubtful):  # Doubtful tokens are drawn on top.
        _draw_token(draw, token, compute_corners(*token.box), label_size, line_width)
    return canvas


def _get_text_height(token: Token, page: Page) -> int:
    sideways = round(page.rotation / 90) % 2
    return max(1, token.box.width if sideways else token.box.height)


def _draw_token(
    draw: ImageDraw.ImageDraw, token: Token, corners: tuple[float, float, float, float], size: int, line_width: int
) -> None:
    colour = DOUBTFUL_COLOUR if token.doubtful else NUMBER_COLOUR if token.is_number else WORD_COLOUR
    label, font = token.text + " ?" * token.doubtful, _load_font(size)
    left, top, right, bottom = corners
    draw.rectangle(
        (left - line_width, top - line_width, right + line_width, bottom + line_width), outline=colour, width=line_width
    )
    length = font.getlength(label) + size / 2
    left = max(0, min(left - line_width, draw.im.size[0] - length))
    draw.rectangle((left, top - line_width - size, left + length, top - line_width), fill=colour)
    draw.text((left + size / 4, top - line_width - size * 0.14), label, "white", font, anchor="ls")


@lru_cache(maxsize=8)
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
