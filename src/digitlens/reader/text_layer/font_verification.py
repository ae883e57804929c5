"""Decides which glyphs of a text layer show the characters that their fonts declare.

Template matching confirms nearly all of them. The recogniser settles the rest, once for each document.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto

import cv2
import numpy as np

from digitlens.document.records import Box, Token
from digitlens.images.text_layer import Glyphs, TextLayer
from digitlens.notation.symbols import lower_superscripts, normalise_symbols
from digitlens.reader.regions import TextRegion
from digitlens.reader.text_layer.glyph_shapes import ShapeMismatch, find_shape_mismatches, is_homoglyph
from digitlens.reader.text_layer.words import Word

RecogniseRegions = Callable[[np.ndarray, Sequence[TextRegion]], list[Token]]

_SAMPLE_COUNT = 3
_CONTEXT_GLYPH_COUNT = 6  # on each side
_CROP_FONT_SIZE, _CROP_MARGIN = 40, 30  # pixels
_DIGIT_HEIGHT = 0.7  # in font sizes
_MIN_CONTRADICTION_CONFIDENCE = 0.9


class _Verdict(Enum):
    CONFIRMED = auto()
    ILLEGIBLE = auto()  # The glyph is not trusted.
    CONTRADICTED = auto()  # No glyph of the font is trusted.


def find_untrusted_glyphs(layer: TextLayer, words: list[Word], recognise_regions: RecogniseRegions) -> np.ndarray:
    """Return a mask of the glyphs of `words` that may not be what their fonts declare."""
    glyphs, cache = layer.glyphs, layer.verification_cache
    is_untrusted = np.zeros(len(glyphs), bool)
    words_by_row = {row: word for word in words for row in word.rows}
    rows = np.array([*words_by_row], int)
    rows = rows[glyphs.visibility[rows] == 1]
    contradicted_fonts = set()
    for mismatch in find_shape_mismatches(glyphs[rows], layer.ink) if len(rows) else ():
        if mismatch.font_index in contradicted_fonts:
            continue
        mismatch = mismatch._replace(rows=rows[mismatch.rows].tolist())
        key = layer.font_keys[mismatch.font_index], mismatch.declared, mismatch.observed
        if key not in cache:
            cache[key] = _verify_mismatch(layer, mismatch, words_by_row, recognise_regions)
        is_untrusted[mismatch.rows] = cache[key] is not _Verdict.CONFIRMED
        if cache[key] is _Verdict.CONTRADICTED:
            contradicted_fonts.add(mismatch.font_index)
    return is_untrusted | np.isin(glyphs.font_indices, list(contradicted_fonts))


def _verify_mismatch(
    layer: TextLayer, mismatch: ShapeMismatch, words_by_row: dict[int, Word], recognise_regions: RecogniseRegions
) -> _Verdict:
    """Recognise a few of the words that contain the glyphs of `mismatch`, largest first."""
    verdict = _Verdict.ILLEGIBLE
    for row in sorted(mismatch.rows, key=lambda row: -layer.glyphs.sizes[row])[:_SAMPLE_COUNT]:
        word_rows = words_by_row[row].rows
        index = word_rows.index(row)
        context = layer.glyphs[word_rows[max(index - _CONTEXT_GLYPH_COUNT, 0) : index + _CONTEXT_GLYPH_COUNT + 1]]
        image, region, (left, right) = _crop_word(layer.ink, context, layer.glyphs[[row]])
        characters = [
            character
            for token in recognise_regions(image, [region])
            for character in token.characters
            if left <= character.box.left + character.box.width / 2 <= right
        ]
        texts = [normalise_symbols(lower_superscripts(character.text)) for character in characters]
        if any(is_homoglyph(text, mismatch.declared) for text in texts):
            return _Verdict.CONFIRMED
        if len(characters) == 1 and characters[0].confidence > _MIN_CONTRADICTION_CONFIDENCE:
            verdict = _Verdict.CONTRADICTED
    return verdict


def _crop_word(ink: np.ndarray, word: Glyphs, glyph: Glyphs) -> tuple[np.ndarray, TextRegion, tuple[float, float]]:
    """Return an upright image of `word` in the size of its single `glyph`, its region, and the x range of `glyph`."""
    (cosine, sine), scale = glyph.directions[0], _CROP_FONT_SIZE / glyph.sizes[0]
    rotation = scale * np.array([[cosine, sine], [-sine, cosine]])
    start, baseline = rotation @ glyph.origins[0]
    starts = word.origins @ rotation[0]
    left, length = starts.min(), round((starts + scale * word.advances).max() - starts.min())
    length = min(max(length, 1), 4 * _CONTEXT_GLYPH_COUNT * _CROP_FONT_SIZE)
    matrix = np.c_[rotation, (-left, _CROP_FONT_SIZE - baseline)]
    matrix[:, 2] += rotation.sum(1) / 2 - 0.5  # OpenCV's coordinates are those of pixel centres.
    crop = cv2.warpAffine(ink, matrix, (length, round(1.25 * _CROP_FONT_SIZE)), flags=cv2.INTER_CUBIC)
    image = np.pad(255 - crop * (255 / max(crop.max(), 1)), _CROP_MARGIN, constant_values=255).astype(np.uint8)
    height = round(_DIGIT_HEIGHT * _CROP_FONT_SIZE)
    box = Box(_CROP_MARGIN, _CROP_MARGIN + _CROP_FONT_SIZE - height, length, height)
    region = TextRegion(np.array([box.left, box.right], float), np.full(2, box.top + height / 2), height)
    glyph_left = _CROP_MARGIN + start - left
    return image, region, (glyph_left, glyph_left + scale * glyph.advances[0])
