"""Compares rendered glyphs with the characters that their font declares, by template matching and with no network."""

import string
import unicodedata
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from digitlens import images
from digitlens.images.pdf_syntax import build_pdf
from digitlens.images.text_layer import Glyphs
from digitlens.notation.symbols import normalise_symbols

# PDFium has these fonts built in.
_TEMPLATE_FONTS = (
    "Helvetica",
    "Helvetica-Bold",
    "Helvetica-Oblique",
    "Times-Roman",
    "Times-Bold",
    "Times-Italic",
    "Courier",
)
_TEMPLATE_CHARACTERS = string.digits + string.ascii_letters + "$%()+/<=>£€¥±×"  # noqa: RUF001
_TILE_WIDTH, _TILE_HEIGHT = 10, 14
_MAX_REMAP_ROWS = 30_000  # OpenCV's limit is 32,767.
_ASPECT_WEIGHT = 0.2
# How far below the best score of a digit the declared character's may be.
_DIGIT_MARGIN, _LETTER_MARGIN = 0.02, 0.25
_MIN_DIGIT_SCORE = 0.45
_DIGIT_MATCH_SCORE = 0.7
_MIN_REPEAT_SCORE = 0.85  # the correlation between two renderings of one outline
_HOMOGLYPHS = ("0OoDQ", "1lIiJ/", "5Ss", "9gq", "2Zz", "8B", "6bG")
_MIN_SYMBOL_SCORE = 0.25
# The range of heights, in font sizes, of the marks that are too small for a template.
_MARK_HEIGHTS = {".": (0, 0.3), ",": (0.1, 0.5), ":": (0.3, 0.8), ";": (0.42, 1), "-": (0, 0.25)}
_MAX_DASH_HEIGHT, _MIN_DASH_WIDTH = 0.13, 0.2
_FLAT_CATEGORIES = ("Pd", "Pc", "Sk", "So", "Lm", "Lo", "Mn")  # Unicode's categories that include a flat stroke


class ShapeMismatch(NamedTuple):
    """Glyphs of one font that declare the same character, and have the same best template, which is another one."""

    font_index: int
    declared: str
    observed: str
    rows: list[int]


class _Shapes(NamedTuple):
    features: np.ndarray  # (glyphs, tile pixels)
    log_aspects: np.ndarray


def find_shape_mismatches(glyphs: Glyphs, ink: np.ndarray) -> list[ShapeMismatch]:
    """Return the `glyphs` whose shape in `ink` does not confirm their character. Many are merely an unusual design.

    Each outline is compared once, at its largest size.
    """
    order = np.argsort(-glyphs.sizes, kind="stable")
    keys = _identify_outlines(glyphs[order], ink)
    _, first_indices, sample_indices = np.unique(keys, return_index=True, return_inverse=True)
    rows = order[first_indices]
    sample = glyphs[rows]
    is_digit = (sample.code_points >= ord("0")) & (sample.code_points <= ord("9"))
    text = normalise_symbols("".join(map(chr, sample.code_points.tolist())))
    classes = np.array([_TEMPLATE_CHARACTERS.find(character) for character in text])
    scores = _score_shapes(sample, ink)
    declared_scores, digit_scores = scores[np.arange(len(rows)), classes], scores[:, :10].max(1)
    observed, best_digits = scores.argmax(1), scores[:, :10].argmax(1)

    is_mismatch = is_digit & (declared_scores < np.maximum(digit_scores - _DIGIT_MARGIN, _MIN_DIGIT_SCORE))
    is_mismatch |= is_digit & (declared_scores < scores.max(1) - _LETTER_MARGIN)
    is_mismatch &= [not is_homoglyph(a, _TEMPLATE_CHARACTERS[b]) for a, b in zip(text, observed, strict=True)]
    is_like_digit = ~is_digit & (digit_scores > _DIGIT_MATCH_SCORE) & (digit_scores > scores.max(1) - 0.1)
    is_mismatch |= is_like_digit & (classes >= 0) & (declared_scores < digit_scores - _LETTER_MARGIN)
    extents = _get_extents(sample) / sample.sizes[:, None]
    is_mismatch |= [not _has_plausible_extents(c, *extent) for c, extent in zip(text, extents.tolist(), strict=True)]
    is_symbol = (classes >= 0) & [not character.isalnum() for character in text]
    is_mismatch |= is_symbol & (declared_scores < np.minimum(_MIN_SYMBOL_SCORE, scores.max(1) - _LETTER_MARGIN))
    is_mismatch = np.where(sample.is_oblique, is_digit, is_mismatch)
    is_letter = (classes >= 10) & ~sample.is_oblique
    is_other_letter = is_letter & (declared_scores < scores.max(1) - _LETTER_MARGIN)
    for font_index in np.unique(sample.font_indices):
        in_font = sample.font_indices == font_index
        if is_other_letter[in_font].sum() > max(0.5 * is_letter[in_font].sum(), 2):  # a scrambled alphabet
            is_mismatch |= in_font & is_other_letter
        # A few letters of other scripts resemble digits, but not most of the ten.
        is_unknown_digit = in_font & is_like_digit & (classes < 0) & (extents[:, 1] > 0.4) & (observed < 10)
        if len(set(best_digits[is_unknown_digit])) >= 4:
            is_mismatch |= is_unknown_digit

    groups: dict[tuple[int, str, str], list[int]] = {}
    for index in np.flatnonzero(is_mismatch).tolist():
        key = int(sample.font_indices[index]), text[index], _TEMPLATE_CHARACTERS[observed[index]]
        groups.setdefault(key, []).extend(order[sample_indices == index].tolist())
    return [ShapeMismatch(*key, members) for key, members in groups.items()]


def _identify_outlines(glyphs: Glyphs, ink: np.ndarray) -> np.ndarray:
    """Return a key for each of `glyphs` that is equal only for the same outline with the same declared character.

    A font may declare one character for several outlines. Their exact extents distinguish most, and a digit that does
    not resemble the first one with its extents gets a key of its own.
    """
    extents = np.rint(_get_extents(glyphs) / glyphs.sizes[:, None] * 1000).clip(0, 4095).astype(np.int64)
    keys = glyphs.font_indices << 40 | glyphs.code_points << 24 | extents[:, 0] << 12 | extents[:, 1]
    rows = np.flatnonzero((glyphs.code_points >= ord("0")) & (glyphs.code_points <= ord("9")) & ~glyphs.is_oblique)
    if len(rows):
        _, first_indices, inverse = np.unique(keys[rows], return_index=True, return_inverse=True)
        features = _compute_features(glyphs[rows], ink).features
        rows = rows[np.einsum("ij,ij->i", features, features[first_indices[inverse]]) < _MIN_REPEAT_SCORE]
        keys[rows] = -1 - rows
    return keys


def _has_plausible_extents(character: str, width: float, height: float) -> bool:
    if character in _MARK_HEIGHTS:
        min_height, max_height = _MARK_HEIGHTS[character]
        return min_height <= height <= max_height and (character == "-" or width < 0.4)
    is_dash = height < _MAX_DASH_HEIGHT and width > _MIN_DASH_WIDTH
    return not is_dash or character in "~…" or unicodedata.category(character) in _FLAT_CATEGORIES


def is_homoglyph(first: str, second: str) -> bool:
    """Return whether some fonts draw the two characters alike."""
    return first.lower() == second.lower() or any(first in group and second in group for group in _HOMOGLYPHS)


def resembles_digit(glyph: Glyphs, ink: np.ndarray) -> bool:
    """Return whether the best template of the single `glyph` is a digit, or close to one."""
    scores = _score_shapes(glyph, ink)[0]
    return bool(scores[:10].max() > max(scores.max() - 0.1, _MIN_DIGIT_SCORE))


def _get_extents(glyphs: Glyphs) -> np.ndarray:
    """Return the width and height of each glyph, along and across its baseline."""
    extents = glyphs.boxes[:, 2:] - glyphs.boxes[:, :2]
    return np.where(np.abs(glyphs.directions[:, :1]) > 0.7, extents, extents[:, ::-1])


def _compute_features(glyphs: Glyphs, ink: np.ndarray) -> _Shapes:
    """Return each glyph's upright tile of `ink`, with zero mean and unit norm, and the logarithm of its aspect."""
    extents = _get_extents(glyphs) + 1
    xs, ys = np.meshgrid(*((np.arange(side) + 0.5) / side - 0.5 for side in (_TILE_WIDTH, _TILE_HEIGHT)))
    grid = np.array([xs.ravel(), ys.ravel(), np.ones(xs.size)], np.float32)
    centres = (glyphs.boxes[:, :2] + glyphs.boxes[:, 2:]) / 2 - 0.5
    x_axes, y_axes = glyphs.directions * extents[:, :1], glyphs.directions[:, ::-1] * (-1, 1) * extents[:, 1:]
    maps = np.stack([x_axes.T, y_axes.T, centres.T], axis=2).astype(np.float32) @ grid
    chunks = np.array_split(maps, 1 + len(glyphs) // _MAX_REMAP_ROWS, axis=1)
    tiles = np.vstack([cv2.remap(ink, map_x, map_y, cv2.INTER_LINEAR) for map_x, map_y in chunks]).astype(np.float32)
    tiles = tiles @ _get_smoothing_matrix()
    tiles -= tiles.mean(1, keepdims=True)
    tiles /= np.linalg.norm(tiles, axis=1, keepdims=True) + 1e-6
    return _Shapes(tiles, np.log(extents[:, 0] / extents[:, 1]).astype(np.float32))


@cache
def _get_smoothing_matrix() -> np.ndarray:
    """Return the matrix that applies a Gaussian blur to a flattened tile."""
    kernels = [np.exp(-np.square(np.subtract.outer(*[np.arange(n)] * 2)) / 1.2) for n in (_TILE_HEIGHT, _TILE_WIDTH)]
    return np.kron(*(kernel / kernel.sum(0) for kernel in kernels)).astype(np.float32)


def _score_shapes(glyphs: Glyphs, ink: np.ndarray) -> np.ndarray:
    """Return the (glyphs, template characters) matrix of the best correlation with any template font."""
    templates, shapes = _load_templates(), _compute_features(glyphs, ink)
    # The penalty on the squared difference of the aspects is expanded, so that it is part of one matrix product.
    a, b = templates.log_aspects, shapes.log_aspects
    scores = (
        np.column_stack([templates.features, 2 * _ASPECT_WEIGHT * a, -_ASPECT_WEIGHT * a**2])
        @ np.column_stack([shapes.features, b, np.ones_like(b)]).T
    )
    return (scores.reshape(len(_TEMPLATE_FONTS), -1, len(glyphs)).max(0) - _ASPECT_WEIGHT * b**2).T


@cache
def _load_templates() -> _Shapes:
    """Render a specimen page, so that the templates pass through the same code as the glyphs that they match."""
    fonts = "".join(
        f"/{name}<</Type/Font/Subtype/Type1/BaseFont/{name}/Encoding/WinAnsiEncoding>>" for name in _TEMPLATE_FONTS
    )
    lines = "".join(f"/{name} 10 Tf<{_TEMPLATE_CHARACTERS.encode('cp1252').hex()}>' " for name in _TEMPLATE_FONTS)
    height = 14 * (len(_TEMPLATE_FONTS) + 1)
    content = f"BT 2 Tc 14 TL 5 {height} Td {lines}ET"
    specimen = build_pdf((660, height), content.encode(), f"/Font<<{fonts}>>")
    with images.Document(specimen, prefer_greyscale=True) as document:
        layer = document.decode_page(1).text_layer
    assert layer is not None
    return _compute_features(layer.glyphs, layer.ink)
