"""Extracts the characters of a PDF page and their geometry. The caller holds the PDFium lock."""

import ctypes
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from digitlens.images.limits import DecodeError
from digitlens.images.text_layer import Glyphs

MAX_PAGE_CHARACTERS = 1_000_000

_REPLACEMENT_CHARACTER = 0xFFFD
_WHITE_SPACE = [0x20, 0xA0, 0x202F, 0x205F, 0x3000, *range(0x2000, 0x200B)]
_LINE_END_HYPHEN = 2  # PDFium's code for a hyphen at the end of a line
_SOFT_HYPHEN = 0xAD
# The range of a font's tallest glyph, in font sizes. A Type 3 font may use any unit.
_PLAUSIBLE_GLYPH_HEIGHTS = (0.03, 2.5)
_DIGIT_HEIGHT = 0.7


@cache
def _bind_to_addresses(name: str) -> Callable[..., Any]:
    """Return PDFium's function `name` with integer addresses in place of pointers, which saves most of a call's cost.

    It keeps the GIL, since a call is far shorter than a thread switch.
    """
    function = getattr(raw, name)
    types = [ctypes.c_void_p if hasattr(kind, "contents") else kind for kind in (function.restype, *function.argtypes)]
    return ctypes.PYFUNCTYPE(*types)(ctypes.cast(function, ctypes.c_void_p).value or 0)


class _CharacterQueries:
    """Calls a function of a text page once for each of many character indices."""

    def __init__(self, text_page: pdfium.PdfTextPage) -> None:
        self._address = ctypes.cast(text_page.raw, ctypes.c_void_p).value

    def get_results(self, name: str, indices: Iterable[int]) -> list[Any]:
        return list(map(_bind_to_addresses(name), repeat(self._address), indices))

    def get_outputs(self, name: str, indices: list[int], column_count: int, dtype: type) -> np.ndarray:
        """Return a row for each index: the function's output parameters, or the members of its one output struct."""
        function = _bind_to_addresses(name)
        rows: np.ndarray = np.zeros((len(indices), column_count), dtype)
        start, parameter_count = rows.ctypes.data, len(getattr(raw, name).argtypes) - 2
        columns = [
            range(start + column * rows.itemsize, start + rows.nbytes, column_count * rows.itemsize)
            for column in range(parameter_count)
        ]
        list(map(function, repeat(self._address), indices, *columns))
        return np.nan_to_num(rows.astype(float), posinf=0, neginf=0)


def get_page_to_pixel_matrix(page: pdfium.PdfPage, width: int, height: int) -> np.ndarray:
    """Return the 3 x 2 matrix that maps (x, y, 1) on `page` to its rendering of `width` by `height` pixels."""
    corners, points = [(0, 0), (width, 0), (0, height)], []
    for corner in corners:
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDF_DeviceToPage(page, 0, 0, width, height, 0, *corner, x, y)
        points.append((x.value, y.value, 1))
    return np.linalg.solve(points, corners)


def transform_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Map `boxes`, rows of two opposite corners, to rows of (left, top, right, bottom). `matrix` keeps the axes."""
    first, second = boxes[:, :2] @ matrix[:2] + matrix[2], boxes[:, 2:] @ matrix[:2] + matrix[2]
    return np.hstack([np.minimum(first, second), np.maximum(first, second)])


def extract_glyphs(page: pdfium.PdfPage, matrix: np.ndarray, fonts: dict[int, int]) -> tuple[Glyphs, np.ndarray]:
    """Return the glyphs of the active objects of `page`, mapped by `matrix`, and the address of each one's object.

    `fonts` maps the address of a font to its index, and new fonts are added to it.
    Every `visibility` is 1. Mirrored characters and those with an empty outline are omitted.
    """
    with closing(page.get_textpage()) as text_page:
        if (count := text_page.count_chars()) > MAX_PAGE_CHARACTERS:
            raise DecodeError(f"the page has more than the limit of {MAX_PAGE_CHARACTERS:,} characters; split it")
        queries = _CharacterQueries(text_page)
        code_points, preceding_spaces, indices = _read_code_points(queries, count)
        addresses = np.array([address or 0 for address in queries.get_results("FPDFText_GetTextObject", indices)], int)
        boxes = queries.get_outputs("FPDFText_GetCharBox", indices, 4, np.float64)[:, [0, 2, 1, 3]]
        cells = queries.get_outputs("FPDFText_GetLooseCharBox", indices, 4, np.float32)
        origins = queries.get_outputs("FPDFText_GetCharOrigin", indices, 2, np.float64) @ matrix[:2] + matrix[2]
        # The font and the matrix are properties of the text object, so they are read from its first character.
        objects, first_rows, object_indices = np.unique(addresses, return_index=True, return_inverse=True)
        first_indices = [indices[row] for row in first_rows]
        axes = queries.get_outputs("FPDFText_GetMatrix", first_indices, 6, np.float32)[:, :4].reshape(-1, 2, 2)
        font_sizes = np.nan_to_num(queries.get_results("FPDFText_GetFontSize", first_indices), posinf=0, neginf=0)
    font_addresses = map(_bind_to_addresses("FPDFTextObj_GetFont"), objects.tolist())
    font_indices = np.array([fonts.setdefault(address or 0, len(fonts)) for address in font_addresses], int)

    axes = axes @ matrix[:2] * font_sizes[:, None, None]
    widths = np.linalg.norm(axes[:, 0], axis=1).clip(1e-9)
    directions, sizes = (axes[:, 0] / widths[:, None])[object_indices], (-np.linalg.det(axes) / widths)[object_indices]
    boxes, cells = transform_boxes(boxes, matrix), transform_boxes(cells, matrix)
    # The characters of an /ActualText span divide its bounds between them, but all have its origin.
    shares_origin = np.r_[False, (np.diff(origins, axis=0) == 0).all(1) & np.diff(boxes, axis=0).any(1)][: len(boxes)]
    shares_origin &= (np.abs(cells - boxes) < 0.01).all(1)
    box_starts = np.minimum((boxes[:, :2] - origins) * directions, (boxes[:, 2:] - origins) * directions).sum(1)
    origins += directions * (box_starts * shares_origin)[:, None]
    advances = _compute_advances(boxes, cells, origins, directions)
    font_indices, visibility = font_indices[object_indices], np.ones(len(indices))
    glyphs = Glyphs(
        code_points, preceding_spaces, boxes, origins, directions, advances, sizes, font_indices, visibility
    )
    _normalise_font_sizes(glyphs, len(fonts))
    is_drawn = (sizes > 0) & (boxes[:, 2:] - boxes[:, :2] > 1e-3).all(1)
    return glyphs[is_drawn], addresses[is_drawn]


def _read_code_points(queries: _CharacterQueries, count: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Return the code points that are not white space, the white space before each, and their character indices."""
    code_points = np.array(queries.get_results("FPDFText_GetUnicode", range(count)), int)
    is_space = np.isin(code_points, [*_WHITE_SPACE, *b"\t\r\n"])
    # PDFium generates spaces and line breaks from gaps, by thresholds that split numbers with wide kerning.
    space_indices = np.flatnonzero(is_space)
    is_generated = np.array(queries.get_results("FPDFText_IsGenerated", space_indices.tolist()), bool)
    code_points[space_indices[is_generated]] = 0
    indices = np.flatnonzero(~is_space)
    preceding_spaces = np.r_[0, code_points * is_space][indices]
    code_points = code_points[indices]
    code_points[np.isin(code_points, (_LINE_END_HYPHEN, _SOFT_HYPHEN))] = ord("-")
    is_control = (code_points < 0x20) | ((code_points >= 0x7F) & (code_points < 0xA0))
    # Surrogates, private use characters and non-characters
    is_undefined = ((code_points >= 0xD800) & (code_points < 0xF900)) | (code_points > _REPLACEMENT_CHARACTER)
    code_points[is_control | is_undefined] = _REPLACEMENT_CHARACTER
    return code_points, preceding_spaces, indices.tolist()


def _compute_advances(boxes: np.ndarray, cells: np.ndarray, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return each character's advance, from its outline in `boxes` and its advance rectangle's bounds in `cells`."""
    centres = (((cells[:, :2] + cells[:, 2:]) / 2 - origins) * directions).sum(1)
    half_widths = np.abs((cells[:, 2:] - cells[:, :2]) / 2 * directions).sum(1)
    # A font without metrics has cells equal to its outlines, and an oblique cell's bounds are too wide. Both are
    # assumed to be symmetric about their centre.
    is_exact = (np.abs(directions).min(1) < 0.01) & (np.abs(cells - boxes) > 0.01).any(1)
    return np.where(is_exact, centres + half_widths, 2 * centres)


def _normalise_font_sizes(glyphs: Glyphs, font_count: int) -> None:
    """Rescale, in place, the `sizes` of each font whose glyphs are implausibly large or small for them."""
    heights = np.abs((glyphs.boxes[:, 2:] - glyphs.boxes[:, :2]) * glyphs.directions[:, ::-1]).sum(1)
    max_heights = np.zeros(font_count)
    np.maximum.at(max_heights, glyphs.font_indices, heights / glyphs.sizes.clip(1e-9))
    is_plausible = (max_heights > _PLAUSIBLE_GLYPH_HEIGHTS[0]) & (max_heights < _PLAUSIBLE_GLYPH_HEIGHTS[1])
    glyphs.sizes[:] *= np.where(is_plausible, 1, max_heights / _DIGIT_HEIGHT)[glyphs.font_indices]


def get_font_key(address: int) -> str:
    """Return the name and embedded size of the font at `address`. The address itself changes from page to page."""
    font = ctypes.cast(address, raw.FPDF_FONT)
    name, size = ctypes.create_string_buffer(256), ctypes.c_size_t()
    raw.FPDFFont_GetBaseFontName(font, name, len(name))
    raw.FPDFFont_GetFontData(font, None, 0, size)
    return f"{name.value.decode('latin-1')}:{size.value}"
