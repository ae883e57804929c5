"""Separates a PDF page's text from its other content, and measures which characters a viewer shows.

A character is visible where rendering the page without it changes pixels. This one test covers rendering modes,
transparency, clipping, hidden layers, text in the background's colour, and anything drawn over the text.
The caller holds the PDFium lock.
"""

import ctypes
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from digitlens.images.pdf_glyphs import extract_glyphs, get_font_key, get_page_to_pixel_matrix
from digitlens.images.text_layer import MIN_INK_LEVEL, Glyphs, TextLayer

_UNPAINTED_MODES = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
_MAX_GROUP_COUNT = 6
_OVERLAP_CELL_SIZE = 4  # pixels
_SIDE_FRACTION = 0.3  # of a box's width or height
_SAMPLE_XS, _SAMPLE_YS = np.array([0.1, 0.27, 0.5, 0.73, 0.9]), np.array([0.04, 0.2, 0.4, 0.6, 0.8, 0.96])


def extract_text_layer(
    page: pdfium.PdfPage,
    text_objects: list[pdfium.PdfObject],
    pixels: np.ndarray,
    render: Callable[[], np.ndarray],
    verification_cache: dict[Any, Any],
) -> TextLayer | None:
    """Return the text layer of `page`, or None if it has no visible text. `pixels` is the result of `render`."""
    objects = {ctypes.addressof(item.raw.contents): item.raw for item in text_objects}
    unpainted = {
        address for address, item in objects.items() if raw.FPDFTextObj_GetTextRenderMode(item) in _UNPAINTED_MODES
    }
    if len(unpainted) == len(objects):
        return None
    height, width = pixels.shape[:2]
    matrix = get_page_to_pixel_matrix(page, width, height)
    fonts: dict[int, int] = {}

    @contextmanager
    def deactivate_objects(addresses: Collection[int]) -> Iterator[None]:
        for address in addresses:
            raw.FPDFPageObj_SetIsActive(objects[address], False)
        yield
        for address in addresses:
            raw.FPDFPageObj_SetIsActive(objects[address], True)

    def extract_without(excluded: set[int]) -> tuple[Glyphs, np.ndarray]:
        with deactivate_objects(excluded):
            glyphs, addresses = extract_glyphs(page, matrix, fonts)
        is_included = np.isin(addresses, list(objects.keys() - excluded))
        return glyphs[is_included], addresses[is_included]

    def render_without(excluded: Collection[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the page without the `excluded` objects, and the greyscale difference that they make."""
        with deactivate_objects(excluded):
            rendering = render()
        difference = cv2.absdiff(pixels, rendering)
        return rendering, difference if difference.ndim == 2 else cv2.cvtColor(difference, cv2.COLOR_RGB2GRAY)

    def measure_visibility(glyphs: Glyphs, addresses: np.ndarray) -> np.ndarray:
        visibility = _measure_ink_sides(glyphs, ink)
        # Where objects overlap, the ink of one would count for the other, so those are measured again separately.
        has_ink = visibility > 0
        for group in _group_overlapping_objects(glyphs[has_ink], addresses[has_ink], width, height):
            rows = np.isin(addresses, group)
            visibility[rows] = _measure_ink_sides(glyphs[rows], render_without(group)[1])
        return visibility

    glyphs, addresses = extract_without(unpainted)
    background, ink = render_without(objects.keys() - unpainted)
    visibility = measure_visibility(glyphs, addresses)
    if hidden := set(addresses[visibility == 0].tolist()):
        # PDFium omits a character that repeats an earlier one at the same position, even if only the later is visible.
        others, other_addresses = extract_without(unpainted | hidden)
        rows = np.isin(addresses, list(hidden))
        if rows.sum() + len(others) > len(glyphs):
            glyphs, addresses = glyphs[rows] + others, np.r_[addresses[rows], other_addresses]
            visibility = measure_visibility(glyphs, addresses)
    if not visibility.any():
        return None
    font_keys = list(map(get_font_key, fonts))
    has_hidden_colour = not all(_is_black_or_white(objects[key]) for key in set(addresses[visibility == 0].tolist()))
    glyphs = replace(glyphs, visibility=visibility)
    return TextLayer(glyphs, font_keys, background, ink, verification_cache, has_hidden_colour)


def _is_black_or_white(text_object: Any) -> bool:
    """Return whether `text_object` is only filled, in a colour whose contrast with any other survives greyscale."""
    channels = [ctypes.c_uint() for _ in "RGBA"]
    is_filled = raw.FPDFTextObj_GetTextRenderMode(text_object) == raw.FPDF_TEXTRENDERMODE_FILL
    has_colour = is_filled and raw.FPDFPageObj_GetFillColor(text_object, *channels)
    return bool(has_colour) and {channel.value for channel in channels[:3]} in ({0}, {255})


def _measure_ink_sides(glyphs: Glyphs, ink: np.ndarray) -> np.ndarray:
    """Return the fraction of the four sides of each glyph's box that has `ink`. An outline touches all four."""
    # A grid of samples finds ink on every side of nearly all glyphs, so only the others are searched exhaustively.
    lefts, tops, rights, bottoms = glyphs.boxes.T[:, None]
    xs = np.floor(lefts + _SAMPLE_XS[:, None] * (rights - lefts)).clip(0, ink.shape[1] - 1).astype(np.int32)
    ys = np.floor(tops + _SAMPLE_YS[:, None] * (bottoms - tops)).clip(0, len(ink) - 1).astype(np.int32)
    samples = ink.ravel().take(ys[:, None] * ink.shape[1] + xs) > MIN_INK_LEVEL
    sides = samples[:, :2], samples[:, -2:], samples[:2], samples[-2:]
    is_on_page = (glyphs.boxes[:, :2] >= 0).all(1) & (glyphs.boxes[:, 2:] <= ink.shape[::-1]).all(1)
    fractions = (np.all([side.any((0, 1)) for side in sides], axis=0) & is_on_page).astype(float)

    def has_ink(*edges: float) -> bool:
        left, top, right, bottom = (max(edge, 0) for edge in edges)
        return ink[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].max(initial=0) > MIN_INK_LEVEL

    is_oblique = glyphs.is_oblique
    for row in np.flatnonzero(fractions == 0).tolist():
        left, top, right, bottom = glyphs.boxes[row].tolist()
        if not has_ink(left, top, right, bottom):
            continue
        # Glyphs are aligned to the pixel grid when rendered, so a side is at least 2 pixels thick.
        dx, dy = (min(max(_SIDE_FRACTION * length, 2), length) for length in (right - left, bottom - top))
        side_count = (
            int(has_ink(left, top, left + dx, bottom))
            + has_ink(right - dx, top, right, bottom)
            + has_ink(left, top, right, top + dy)
            + has_ink(left, bottom - dy, right, bottom)
        )
        fractions[row] = 1 if is_oblique[row] else max(side_count, 1) / 4
    return fractions


def _group_overlapping_objects(glyphs: Glyphs, addresses: np.ndarray, width: int, height: int) -> list[list[int]]:
    """Partition the text objects that overlap others into groups within which none overlap.

    Objects overlap when a value is covered and typed again, or under a watermark. Their bounds enclose only the middle
    half of each glyph, so that adjacent objects and lines do not overlap.
    """
    objects, object_indices = np.unique(addresses, return_inverse=True)
    centres, extents = (glyphs.boxes[:, :2] + glyphs.boxes[:, 2:]) / 2, (glyphs.boxes[:, 2:] - glyphs.boxes[:, :2]) / 4
    lows, highs = np.full((len(objects), 2), np.inf), np.zeros((len(objects), 2))
    np.minimum.at(lows, object_indices, centres - extents)
    np.maximum.at(highs, object_indices, centres + extents)
    bounds = np.rint(np.hstack([lows, highs]).clip(0, [width, height] * 2) / _OVERLAP_CELL_SIZE).astype(int).tolist()
    occupancy = np.zeros((height // _OVERLAP_CELL_SIZE + 2, width // _OVERLAP_CELL_SIZE + 2), np.uint8)
    assignments = []
    for address, (left, top, right, bottom) in zip(objects.tolist(), bounds, strict=True):
        cells = occupancy[top : max(bottom, top + 1), left : max(right, left + 1)]
        used_bits = int(np.bitwise_or.reduce(cells, axis=None))
        bit = min(~used_bits & (used_bits + 1), 1 << (_MAX_GROUP_COUNT - 1))
        cells |= bit
        assignments.append((address, bit, cells))
    groups: dict[int, list[int]] = {}
    if occupancy.max() > 1:
        for address, bit, cells in assignments:
            if (cells != bit).any():
                groups.setdefault(bit, []).append(address)
    return list(groups.values())
