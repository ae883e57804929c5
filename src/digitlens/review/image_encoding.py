"""Encoding pixel arrays in formats that a browser displays."""

import io
import math

import cv2
import numpy as np
from PIL import Image

# Mobile browsers cannot draw a larger image on a canvas.
_MAX_DISPLAY_PIXELS = 16_000_000
_MAX_DISPLAY_SIDE = 16_000
_MAX_LOSSLESS_PIXELS = 1_000_000


def encode_png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def encode_for_display(pixels: np.ndarray) -> tuple[bytes, str]:
    """Return the encoded image, downscaled to the display limits, and its media type.

    JPEG encodes much faster, but PNG is used for a small image, whose digits JPEG artefacts would obscure.
    """
    height, width = pixels.shape[:2]
    scale = min(1, math.sqrt(_MAX_DISPLAY_PIXELS / (width * height)), _MAX_DISPLAY_SIDE / max(width, height))
    if scale == 1 and width * height <= _MAX_LOSSLESS_PIXELS:
        return encode_png(pixels), "image/png"
    size = max(1, int(width * scale)), max(1, int(height * scale))
    buffer = io.BytesIO()
    Image.fromarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)).save(buffer, "JPEG", quality=92)
    return buffer.getvalue(), "image/jpeg"
