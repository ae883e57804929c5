"""A recogniser that segments a region into glyphs and classifies each one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Box, Character, Token
from digitlens.errors import ModelError
from digitlens.glyphs import (
    Glyph,
    GlyphClassifier,
    estimate_text_height,
    extract_foreground,
    find_components,
    find_glyphs,
)
from digitlens.imageops.preprocessing import LINE_HEIGHT, TEXT_HEIGHT_FRACTION
from digitlens.reader.number_tokens import split_word
from digitlens.reader.recognition.cascade import RegionRecogniser
from digitlens.reader.recognition.tokens import CONFIDENCE_THRESHOLD
from digitlens.reader.regions import LineCrop, TextRegion

_PUNCTUATION_CONFIDENCE = 0.95
_MIN_ADVANCE = 0.55  # minimum advance width of a digit, in text heights
_PRINTED_SPACE, _WRITTEN_SPACE = 0.31, 0.7  # of the text's height


class _GlyphResult(NamedTuple):
    character: Character
    alternative: Alternative | None


class GlyphRecogniser:
    """Recognises separated characters. Punctuation that `classifier` lacks is identified by size and position.

    A classifier of digits reads any letter as a digit, so `word_recogniser` is asked whether a number is a word.
    """

    def __init__(self, classifier: GlyphClassifier, word_recogniser: RegionRecogniser | None = None) -> None:
        if classifier.normaliser.glyph_size is None:
            raise ModelError("the model was trained on photographs; to read, give one trained on characters on paper")
        self.classifier, self._word_recogniser = classifier, word_recogniser

    def recognise(self, image: np.ndarray, region: TextRegion) -> list[Token]:
        crop = LineCrop(image, region)
        glyphs = self._segment_line(crop.pixels)
        if not glyphs:
            return []
        results = self._classify_glyphs(glyphs, crop)
        ends = [0, *(index for index, spaced in enumerate(_detect_spaces(glyphs), 1) if spaced), len(glyphs)]
        tokens = [token for start, end in pairwise(ends) for token in _build_tokens(results[start:end])]
        if self._word_recogniser and any(token.is_number and not token.doubtful for token in tokens):
            _flag_words(tokens, self._word_recogniser.recognise(image, region))
        return tokens

    def _segment_line(self, line: np.ndarray) -> list[Glyph]:
        margin = LINE_HEIGHT * (1 - TEXT_HEIGHT_FRACTION) / 2
        # Components confined to the top or bottom margin are ruling lines or parts of adjacent lines.
        parts = [
            p
            for p in find_components(extract_foreground(line, LINE_HEIGHT))
            if p.bottom > margin + 1 and p.top < LINE_HEIGHT - margin
        ]
        glyphs = find_glyphs(parts)
        if not glyphs:
            return []
        height, max_aspect = estimate_text_height(glyphs), max(self.classifier.normaliser.max_aspect_ratio, 0.8)
        segments = []
        for glyph in glyphs:
            touching = glyph.height > 0.6 * height and glyph.width > max_aspect * max(glyph.height, height)
            segments += (
                glyph.split(max(2, ceil(glyph.width / height / min(max_aspect, 0.9) - 0.3))) if touching else [glyph]
            )
        return segments

    def _classify_glyphs(self, glyphs: list[Glyph], crop: LineCrop) -> list[_GlyphResult]:
        height, classes = estimate_text_height(glyphs), self.classifier.classes
        baseline = float(np.median([glyph.bottom for glyph in glyphs if glyph.height > 0.6 * height]))
        edges = np.array([(g.left + 1, g.top + 1, g.right - 1, g.bottom - 1) for g in glyphs])
        boxes = [Box(*row) for row in crop.map_boxes_to_page(edges).tolist()]
        scores = self.classifier.predict_probabilities(
            [self.classifier.normaliser.normalise_foreground(glyph.foreground, height) for glyph in glyphs]
        )
        results = []
        for glyph, box, row in zip(glyphs, boxes, scores, strict=True):
            punctuation = _classify_punctuation(glyph, height, baseline)
            if punctuation and punctuation not in classes:
                results.append(_GlyphResult(Character(punctuation, _PUNCTUATION_CONFIDENCE, box), None))
                continue
            first, second = np.argsort(-row, kind="stable")[:2]
            alternative = Alternative(classes[second], float(row[second])) if row[second] > 0.01 else None
            results.append(_GlyphResult(Character(classes[first], float(row[first]), box), alternative))
        return results


def _classify_punctuation(glyph: Glyph, height: float, baseline: float) -> str | None:
    if glyph.height > 0.55 * height:
        has_foreground = glyph.foreground.max(axis=1) > 0.3
        is_colon = glyph.width < 0.35 * height and glyph.height < 0.85 * height and has_foreground.mean() < 0.6
        return ":" if is_colon else None
    if glyph.width > 1.5 * glyph.height:
        return "-"
    return "," if glyph.bottom > baseline + 0.1 * height or glyph.height > 1.3 * glyph.width else "."


def _detect_spaces(glyphs: list[Glyph]) -> Iterator[bool]:
    """Yield whether a space follows each glyph but the last. Handwriting (an uneven baseline) needs wider gaps."""
    trimmed = [_trim_glyph(glyph) for glyph in glyphs]
    height = estimate_text_height(trimmed)
    bottoms = np.array([trimmed_glyph.bottom for trimmed_glyph in trimmed if trimmed_glyph.height > 0.6 * height])
    is_printed = np.median(np.abs(bottoms - np.median(bottoms))) < 0.05 * height
    # Printed digits, including 1, have equal advance widths.
    median_width = (
        float(np.median([trimmed_glyph.width for trimmed_glyph in trimmed if trimmed_glyph.height > 0.6 * height]))
        if is_printed
        else 0
    )

    def compute_side_bearing(trimmed_glyph: Glyph) -> float:
        advance = max(_MIN_ADVANCE * height, median_width) if trimmed_glyph.height > 0.6 * height else 0.3 * height
        return max(0.0, advance - trimmed_glyph.width) / 2

    for first, second in pairwise(trimmed):
        gap = second.left - first.right - compute_side_bearing(first) - compute_side_bearing(second)
        yield gap > (_PRINTED_SPACE if is_printed else _WRITTEN_SPACE) * height


def _trim_glyph(glyph: Glyph) -> Glyph:
    """Crop `glyph` to its high-intensity pixels: blur would make the gaps in small print appear narrower."""
    rows, columns = np.nonzero(glyph.foreground >= 0.4 * glyph.foreground.max())
    top, left = int(rows.min()), int(columns.min())
    return Glyph(glyph.left + left, glyph.top + top, glyph.foreground[top : rows.max() + 1, left : columns.max() + 1])


def _build_tokens(word: list[_GlyphResult]) -> Iterator[Token]:
    # A label may have several code points, and `split_word` takes one for each character.
    characters = [replace(result.character, text=symbol) for result in word for symbol in result.character.text]
    for token in split_word(characters, 1.0):
        boxes = {character.box for character in token.characters}
        part = [result for result in word if result.character.box in boxes]
        token.confidence = prod(result.character.confidence for result in part)
        alternatives = [
            Alternative(
                "".join(alternative.text if other is character else other.text for other, _ in part),
                token.confidence * alternative.confidence / character.confidence,
            )
            for character, alternative in part
            if alternative
        ]
        token.alternatives = sorted(alternatives, key=lambda alternative: -alternative.confidence)[:3]
        if token.confidence < CONFIDENCE_THRESHOLD:
            token.add_flag(Flag.LOW_CONFIDENCE)
        yield token


def _flag_words(tokens: list[Token], references: list[Token]) -> None:
    """Flag the numbers among `tokens` that overlap a confidently read word of `references`, and no number of them."""
    for token in tokens:
        overlapping = [r for r in references if r.box.left < token.box.right and token.box.left < r.box.right]
        if token.is_number and overlapping and not any(other.is_number or other.doubtful for other in overlapping):
            token.add_flag(Flag.MAY_BE_WORD)
