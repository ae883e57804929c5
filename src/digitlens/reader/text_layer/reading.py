"""Combines a page's trusted text with the recognition of whatever else it shows."""

from collections.abc import Callable
from dataclasses import replace
from itertools import repeat

import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Character, Token
from digitlens.images import convert_to_greyscale
from digitlens.images.text_layer import Glyphs, TextLayer
from digitlens.notation import find_numbers
from digitlens.parallel.blas import limit_blas_threads
from digitlens.reader.detection.detector import is_line_crop
from digitlens.reader.layout.orientation import rotate_image, unrotate_box
from digitlens.reader.number_tokens import split_word
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.text_layer.font_verification import RecogniseRegions, find_untrusted_glyphs
from digitlens.reader.text_layer.glyph_shapes import resembles_digit
from digitlens.reader.text_layer.pattern_matching import apply_pattern
from digitlens.reader.text_layer.residual import copy_boxes, find_marks, is_struck_through
from digitlens.reader.text_layer.words import Word, group_into_words, measure_word_gap

RecognisePage = Callable[[np.ndarray], RecognisedPage]

_UNKNOWN_CHARACTER = "\ufffd"
_MAX_SIGN_GAP = 0.5  # in font sizes
_CROP_MARGIN = 96  # pixels


@limit_blas_threads()
def read_text_layer(
    layer: TextLayer,
    pixels: np.ndarray,
    area: Box,
    pattern: str | None,
    recognise_page: RecognisePage,
    recognise_regions: RecogniseRegions,
) -> RecognisedPage:
    """Read the `area` of a page that has a text `layer`, and whose rendering is `pixels`.

    `recognise_page` is called only if the area shows more than trusted text, ruling lines and fills, and
    `recognise_regions` only for a font whose glyphs the templates do not confirm.
    """
    window = np.s_[area.top : area.bottom, area.left : area.right]
    image = convert_to_greyscale(pixels[window])
    glyphs, origin = layer.glyphs, (area.left, area.top)
    centres = (glyphs.boxes[:, :2] + glyphs.boxes[:, 2:]) / 2
    is_shown = (glyphs.visibility > 0) & ((centres >= origin) & (centres < (area.right, area.bottom))).all(1)
    if not (words := group_into_words(glyphs, is_shown)):
        return recognise_page(image)
    rows = np.array([row for word in words for row in word.rows])
    word_starts = np.cumsum([0, *(len(word.rows) for word in words[:-1])])
    edges = np.hstack([np.floor(glyphs.boxes[:, :2] + 0.25), np.ceil(glyphs.boxes[:, 2:] - 0.25)]) - origin * 2
    edges = edges.clip(0, (area.width, area.height) * 2).astype(int)
    word_edges = np.hstack(
        [np.minimum.reduceat(edges[rows, :2], word_starts), np.maximum.reduceat(edges[rows, 2:], word_starts)]
    )

    is_clipped = np.logical_or.reduceat(_find_clipped_glyphs(glyphs)[rows], word_starts)
    is_misencoded = np.logical_or.reduceat(find_untrusted_glyphs(layer, words, recognise_regions)[rows], word_starts)
    is_trusted = ~is_clipped & ~is_misencoded & [_has_known_text(word, layer) for word in words]
    _distrust_adjacent_numbers(words, glyphs, is_trusted)
    trusted_boxes, untrusted_boxes = _create_boxes(word_edges[is_trusted]), _create_boxes(word_edges[~is_trusted])
    glyph_boxes = _create_boxes(edges)
    trusted_words = [words[index] for index in np.flatnonzero(is_trusted)]
    tokens_by_word = [
        _build_tokens(word, box, glyph_boxes) for word, box in zip(trusted_words, trusted_boxes, strict=True)
    ]
    if pattern is None:
        tokens = [token for word_tokens in tokens_by_word for token in word_tokens]
    else:
        tokens = apply_pattern(pattern, trusted_words, tokens_by_word, glyphs, glyph_boxes)

    graphics = pixels[window].copy()
    copy_boxes(layer.background[window], graphics, trusted_boxes)
    copy_boxes(pixels[window], graphics, untrusted_boxes)
    graphics = convert_to_greyscale(graphics)
    quarter_turns = _estimate_quarter_turns(glyphs.directions[is_shown])
    page = RecognisedPage(image, 0, 0.0, [], tokens, graphics)
    if marks := find_marks(graphics) + untrusted_boxes:
        residual = _recognise_marks(graphics, marks, quarter_turns, recognise_page)
        page, quarter_turns = _merge_pages(page, quarter_turns, residual, _create_boxes(word_edges[is_clipped]))
    page = _rotate_page(page, quarter_turns)
    if page.graphics is not None:
        for token in tokens:
            if token.is_number and is_struck_through(page.graphics, token.box):
                token.add_flag(Flag.CROSSED_OUT)
    return page


def _create_boxes(edges: np.ndarray) -> list[Box]:
    columns = np.hstack([edges[:, :2], (edges[:, 2:] - edges[:, :2]).clip(1)]).T.tolist()
    # A page has thousands of glyphs, and this takes a third of the time of `Box._make`.
    return list(map(tuple.__new__, repeat(Box), zip(*columns, strict=True)))


def _build_tokens(word: Word, word_box: Box, glyph_boxes: list[Box]) -> list[Token]:
    """Return the numbers in `word` and the text between them. `glyph_boxes` is indexed by `word.rows`."""
    if word.text == _UNKNOWN_CHARACTER:
        return []
    characters = list(map(Character, word.text, repeat(1.0), map(glyph_boxes.__getitem__, word.rows)))
    if not (numbers := not word.text.isalpha() and find_numbers(word.text)):
        return [Token(word.text, 1.0, word_box, characters, is_number=False)]
    tokens = split_word(characters, 1.0, numbers)
    for is_hidden, token in (word.is_start_hidden, tokens[0]), (word.is_end_hidden, tokens[-1]):
        if is_hidden and token.is_number:
            token.add_flag(Flag.CUT_OFF)
    return tokens


def _find_clipped_glyphs(glyphs: Glyphs) -> np.ndarray:
    """Return a mask of the digits and capitals of which a side is hidden. A row often clips commas and descenders."""
    code_points = glyphs.code_points
    is_full_height = ((code_points >= ord("0")) & (code_points <= ord("9"))) | (
        (code_points >= ord("A")) & (code_points <= ord("Z"))
    )
    return is_full_height & (glyphs.visibility < 1)


def _has_known_text(word: Word, layer: TextLayer) -> bool:
    """Return whether `word` needs no recognition. A single glyph with no character is usually a bullet or an icon."""
    if word.text == _UNKNOWN_CHARACTER:
        return not resembles_digit(layer.glyphs[word.rows], layer.ink)
    return not word.is_overprinted and _UNKNOWN_CHARACTER not in word.text


def _distrust_adjacent_numbers(words: list[Word], glyphs: Glyphs, is_trusted: np.ndarray) -> None:
    """Update `is_trusted`, so that a number is recognised together with an uncertain sign or operator beside it."""
    for index, word in enumerate(words):
        if len(word.text) <= 2 and (word.text == _UNKNOWN_CHARACTER or not is_trusted[index]):
            for left in range(max(index - 1, 0), min(index + 1, len(words) - 1)):
                neighbour = words[left if left < index else left + 1]
                is_close = measure_word_gap(words[left], words[left + 1], glyphs) < _MAX_SIGN_GAP
                if is_close and any(map(str.isdecimal, neighbour.text)):
                    is_trusted[left : left + 2] = False


def _estimate_quarter_turns(directions: np.ndarray) -> int:
    """Return the clockwise quarter turns that make most of the baseline `directions` point to the right."""
    turns = np.rint(np.arctan2(-directions[:, 1], directions[:, 0]) / (np.pi / 2)).astype(int) % 4
    return int(np.bincount(turns).argmax())


def _transform_tokens(tokens: list[Token], transform: Callable[[Box], Box]) -> None:
    for token in tokens:
        token.box = transform(token.box)
        for character in token.characters:
            character.box = transform(character.box)


def _recognise_marks(
    graphics: np.ndarray, marks: list[Box], quarter_turns: int, recognise_page: RecognisePage
) -> RecognisedPage:
    """Recognise the part of `graphics` that contains `marks`, starting from the orientation `quarter_turns`.

    The result has the orientation of that part, but its boxes are in the unrotated pixels of `graphics`.
    """
    bounds = Box.from_boxes(marks)
    left, top = max(bounds.left - _CROP_MARGIN, 0), max(bounds.top - _CROP_MARGIN, 0)
    crop = rotate_image(graphics[top : bounds.bottom + _CROP_MARGIN, left : bounds.right + _CROP_MARGIN], quarter_turns)
    if is_line_crop(crop.shape):  # A line crop is assumed to contain a number, but these marks may be a logo.
        crop = np.pad(crop, ((0, 2 * _CROP_MARGIN), (0, 0)), constant_values=np.median(crop))
        padding = 2 * _CROP_MARGIN
    else:
        padding = 0
    result = recognise_page(np.ascontiguousarray(crop))

    def map_to_graphics(box: Box) -> Box:
        box = unrotate_box(box, result.quarter_turns, *result.image.shape)
        box = unrotate_box(box, quarter_turns, crop.shape[0] - padding, crop.shape[1])
        return box._replace(left=box.left + left, top=box.top + top)

    _transform_tokens(result.tokens, map_to_graphics)
    return replace(result, quarter_turns=(quarter_turns + result.quarter_turns) % 4)


def _merge_pages(
    page: RecognisedPage, quarter_turns: int, residual: RecognisedPage, clipped_boxes: list[Box]
) -> tuple[RecognisedPage, int]:
    """Add the tokens of `residual` to `page`. Also return the quarter turns of the one that has more text."""
    coverage = np.zeros(page.image.shape, np.uint8)
    for token in page.tokens:
        for left, top, width, height in (
            [token.box] if token.box.width > token.box.height else [c.box for c in token.characters]
        ):
            coverage[top : top + height, left : left + width] = 1
    for left, top, width, height in clipped_boxes:
        coverage[top : top + height, left : left + width] = 2
    tokens = []
    for token in residual.tokens:
        box = token.box
        covered = coverage[max(box.top, 0) : max(box.bottom, 0), max(box.left, 0) : max(box.right, 0)]
        if covered.size and (covered == 1).mean() < 0.5:
            tokens.append(token)
            if token.is_number and (covered == 2).mean() > 0.2:
                token.add_flag(Flag.CUT_OFF)
    merged = replace(page, tokens=page.tokens + tokens)
    if sum(token.is_number for token in tokens) > sum(token.is_number for token in page.tokens):
        merged = replace(merged, graphics=None)
    if sum(len(token.text) for token in tokens) > sum(len(token.text) for token in page.tokens):
        return replace(merged, skew=residual.skew), residual.quarter_turns
    return merged, quarter_turns


def _rotate_page(page: RecognisedPage, quarter_turns: int) -> RecognisedPage:
    if not quarter_turns:
        return page
    height, width = page.image.shape
    _transform_tokens(page.tokens, lambda box: unrotate_box(box, 4 - quarter_turns, height, width))
    graphics = None if page.graphics is None else rotate_image(page.graphics, quarter_turns)
    return replace(page, image=rotate_image(page.image, quarter_turns), quarter_turns=quarter_turns, graphics=graphics)
