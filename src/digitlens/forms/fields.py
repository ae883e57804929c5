"""Recognising the content of one field, under the constraints of its FieldSpec."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import cv2
import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Box, Token, Value
from digitlens.forms.definition import FieldSpec
from digitlens.forms.formats import build_written_pattern, matches_format, normalise_text
from digitlens.forms.template import BOX_HEIGHT, FieldPatch
from digitlens.reader.cell_content import CellContent, extract_cell_content
from digitlens.reader.recognition.cascade import ConstrainedRecogniser, RegionRecogniser
from digitlens.reader.recognition.tokens import CONFIDENCE_THRESHOLD
from digitlens.reader.tables import RecognisedCell, RecognisedTable
from digitlens.reader.tables.cell_results import CellResult

_MIN_OVERLAP, _MAX_OVERLAP = 0.1, 0.7  # the fraction inside the box, for writing that crosses its edge
_MAX_GAP = 0.3  # in text heights
_DIGIT_LIKE_WORD = re.compile(r"[\dBCDGIOQSTUZbgloqsz/|]+")  # such as SO for 50


class StrokeStatistics(NamedTuple):
    """The typical text height, in patch pixels, and stroke intensity of a page's handwriting."""

    height: float
    intensity: float

    @classmethod
    def from_patches(cls, patches: list[FieldPatch]) -> Self:
        subset = patches[:: len(patches) // 24 + 1]
        contents = (
            extract_cell_content(patch.foreground, patch.box, 0.3 * BOX_HEIGHT, patch.min_intensity) for patch in subset
        )
        measurements = [(content.box.height, content.intensity) for content in contents if content]
        height, intensity = np.median(measurements or [(0, 0)], 0)
        return cls(float(np.clip(0.9 * height, 0.3 * BOX_HEIGHT, 0.7 * BOX_HEIGHT)), float(intensity))


class FieldReader:
    """Reads the values of one field or table column. Raises UsageError if `spec.pattern` is unsupported."""

    def __init__(self, spec: FieldSpec, recogniser: RegionRecogniser, words: bool) -> None:
        self._spec, self._recogniser, self._words = spec, recogniser, words
        self._pattern_decoder = ConstrainedRecogniser(recogniser, build_written_pattern(spec))
        self._has_format = bool(spec.pattern) or spec.decimals is not None
        self._expects_number = self._has_format or spec.range is not None
        self._digit_decoder = ConstrainedRecogniser(recogniser, r"\d")

    def read_patch(self, patch: FieldPatch, strokes: StrokeStatistics) -> CellResult:
        """Recognise the content of `patch`. The result has no tokens if the field is blank or only stained."""
        result = self._read_content(patch, strokes)
        if result.status == "blank":  # Writing may be far fainter than the print, so look again at the noise level.
            content = extract_cell_content(patch.foreground, patch.box, strokes.height, patch.noise_intensity)
            if content and _is_legible(faint := CellResult.from_content(content, self._recogniser)):
                faint.reason = Flag.FAINT_WRITING
                return faint
        if patch.is_isolated:
            whole_patch = Box(0, 0, *patch.foreground.shape[::-1])
            content = extract_cell_content(patch.foreground, whole_patch, strokes.height, patch.min_intensity)
            if content and _MIN_OVERLAP < _compute_overlap(content.box, patch.box) < _MAX_OVERLAP:
                overlapping = CellResult.from_content(content, self._recogniser)
                if len(overlapping.number) > len(result.number):
                    overlapping.reason = Flag.CROSSES_BOX
                    return overlapping
        return result

    def read_cell(self, table: RecognisedTable, cell: RecognisedCell) -> Value:
        """Return the value of a `cell` of a detected `table`, read again if it does not have the column's format."""
        result = cell.result
        if result.status != "blank" and not self._is_acceptable(result):
            result = self._refine_result(result, table.get_content((cell.row, cell.column)))
        return self.build_value(result, cell.box)

    def read_line(self, content: CellContent | None, box: Box) -> Value:
        """Return the value in the region of `content`, as the Value at `box`."""
        return self.build_value(
            CellResult.from_content(content, self._pattern_decoder) if content else CellResult([]), box
        )

    def _read_content(self, patch: FieldPatch, strokes: StrokeStatistics) -> CellResult:
        content = extract_cell_content(patch.foreground, patch.box, strokes.height, patch.min_intensity)
        if content is None:
            return CellResult([])
        if self._spec.comb:
            result = self._read_comb(patch, content, self._spec.comb)
        else:
            result = self._refine_result(CellResult.from_content(content, self._recogniser), content)
        # A stain is barely above the noise level, fainter than the page's handwriting, and seldom read as a number.
        is_faint = content.intensity < min(2.5 * patch.min_intensity, 0.5 * strokes.intensity) or (
            content.intensity < 1.2 * patch.min_intensity
            and not result.numbers
            and content.box.width < 1.5 * strokes.height
        )
        is_number = _is_legible(result) and content.box.width > 0.2 * strokes.height
        return CellResult([]) if is_faint and not is_number else result

    def _read_comb(self, patch: FieldPatch, content: CellContent, box_count: int) -> CellResult:
        """Read a field of `box_count` character boxes, and flag a text that disagrees with the boxes in use."""
        edges = np.linspace(patch.box.left, patch.box.right, box_count + 1).astype(int).tolist()
        boxes = [patch.box._replace(left=left, width=right - left) for left, right in pairwise(edges)]
        parts = [extract_cell_content(patch.foreground, box, content.text_height, patch.min_intensity) for box in boxes]
        used_indices = [index for index, part in enumerate(parts) if part]
        used_count, span = len(used_indices), used_indices[-1] - used_indices[0] + 1 if used_indices else 0
        result = self._read_digits([part for part in parts if part]) if 0 < used_count == span else None
        if result is None:  # Separators, signs and letters can be recognised only in context.
            result = self._refine_result(CellResult.from_content(_narrow_gaps(content), self._recogniser), content)
        if result.numbers and result.reason in (None, Flag.LOW_CONFIDENCE):
            if not sum(map(str.isalnum, result.number)) <= used_count <= len(result.number):
                result.reason = f"{used_count} of its boxes have ink"
            elif span > len(result.number):
                result.reason = Flag.SKIPPED_BOX
        return result

    def _read_digits(self, parts: list[CellContent]) -> CellResult | None:
        """Read each of `parts` as one digit. Return None if one is not, or the text does not match the pattern."""
        digits = []
        for part in parts:
            result = CellResult.from_content(part, self._recogniser)
            if len(result.number) != 1 or len(result.tokens) > 1:
                result = CellResult.from_content(part, self._digit_decoder)
            if len(result.number) != 1:
                return None
            digits.append(result.numbers[0])
        text, confidence = "".join(digit.text for digit in digits), math.prod(digit.confidence for digit in digits)
        alternatives = [
            Alternative(text[:index] + other.text + text[index + 1 :], confidence * other.confidence / digit.confidence)
            for index, digit in enumerate(digits)
            for other in digit.alternatives
            if len(other.text) == 1 and other.text.isdigit() and digit.confidence
        ]
        alternatives.sort(key=lambda alternative: -alternative.confidence)
        flags = (Flag.CROSSED_OUT,) if any(Flag.CROSSED_OUT in digit.flags for digit in digits) else ()
        token = Token(
            text, confidence, Box.from_boxes(digit.box for digit in digits), [], alternatives[:5], flags=flags
        )
        return CellResult([token]) if matches_format(self._spec, normalise_text(self._spec, text)) else None

    def _is_acceptable(self, result: CellResult) -> bool:
        """Return whether `result` is one number that matches the pattern, or is clearly no number."""
        if result.reason == Flag.CROSSED_OUT or not result.tokens:
            return True
        if not result.numbers:
            return not (self._has_format or result.may_be_number)
        is_one_value = len(result.numbers) == 1 or bool(self._spec.pattern)
        is_expected = self._spec.decimals is None or self._pattern_decoder.matches(result.number)
        return is_expected and is_one_value and matches_format(self._spec, normalise_text(self._spec, result.number))

    def _refine_result(self, result: CellResult, content: CellContent | None) -> CellResult:
        """Decode `content` under the pattern, unless the unconstrained `result` is acceptable. Return the better."""
        is_acceptable = self._is_acceptable(result)
        is_unambiguous = len(result.tokens) == 1 or not result.numbers
        if content is None or result.reason == Flag.CROSSED_OUT or (is_acceptable and is_unambiguous):
            return result
        has_label = any(len(token.text) > 2 and not token.is_number for token in result.tokens)
        constrained = CellResult.from_content(content if has_label else _narrow_gaps(content), self._pattern_decoder)
        if not (constrained.numbers and self._is_acceptable(constrained)):
            return result
        if is_acceptable and constrained.confidence <= result.confidence:
            return result
        if not self._spec.pattern and _has_wide_gap(result, content):
            constrained.reason = constrained.reason or Flag.CONFLICTING_RESULTS
        return constrained

    def build_value(self, result: CellResult, box: Box) -> Value:
        """Return `result` as the Value at `box` on the page, flagged if it violates the format or `required`."""
        number, cell = normalise_text(self._spec, result.number), result.to_cell(0, 0, box, self._words)
        text = cell.text if self._words and len(result.tokens) > len(result.numbers) else number
        value = Value(self._spec.name, text, box, result.confidence, cell.status, flags=cell.flags)
        if len(result.numbers) == 1:
            (token,) = result.numbers
            value.evidence, value.unit, value.footnote = token.evidence, token.unit, token.footnote
            # Spellings that differ only in the decimal mark are one reading, so their probabilities add up.
            probabilities = defaultdict[str, float](float)
            for alternative in token.alternatives:
                probabilities[normalise_text(self._spec, alternative.text)] += alternative.confidence
            value.confidence = min(1.0, value.confidence + probabilities.pop(number, 0))
            value.alternatives = [
                Alternative(*item) for item in probabilities.items() if matches_format(self._spec, item[0])
            ]
            forced_flags = {Flag.PATTERN_MISMATCH, Flag.FORMAT_COERCED}.intersection(value.flags)
            if forced_flags and self._has_format and matches_format(self._spec, number):
                value.add_flag(Flag.LOW_CONFIDENCE)  # The match was forced, which checks can still confirm.
                value.remove_flags(*forced_flags)
            if value.confidence >= CONFIDENCE_THRESHOLD:
                value.remove_flags(Flag.LOW_CONFIDENCE)
            if token.footnote and token.footnote.isdecimal():  # In handwriting, a raised digit is rarely a footnote.
                value.add_flag(Flag.RAISED_DIGIT)
            if self._spec.decimals:
                value.remove_flags(Flag.FADED_POINT)
        if self._has_format:  # The form states the format, so that of the neighbouring cells does not matter.
            value.remove_flags(Flag.FORMAT_OUTLIER)
        if self._expects_number and value.status == "text" and _DIGIT_LIKE_WORD.fullmatch(result.text):
            value.add_flag(Flag.UNREADABLE)
        if number and not matches_format(self._spec, number):
            value.add_flag(Flag.PATTERN_MISMATCH)
        if not text and self._spec.required:
            value.add_flag(Flag.MISSING_REQUIRED_VALUE)
        return value


def _is_legible(result: CellResult) -> bool:
    """Return whether `result` is unlikely to be a stain, which may be read as one digit but rarely as several."""
    return result.confidence * len(result.number) > 0.7


def _compute_overlap(box: Box, other: Box) -> float:
    """Return the fraction of `box` that lies in `other`."""
    width = min(box.right, other.right) - max(box.left, other.left)
    height = min(box.bottom, other.bottom) - max(box.top, other.top)
    return max(width, 0) * max(height, 0) / (box.width * box.height)


def _narrow_gaps(content: CellContent) -> CellContent:
    """Return `content` with gaps narrowed to `_MAX_GAP`, so that widely spaced digits are read as one number."""
    occupied_columns = content.column_mask.astype(np.uint8)[None]
    is_kept = cv2.dilate(occupied_columns, np.ones((1, int(_MAX_GAP * content.region.height) | 1), np.uint8))[0] > 0
    is_kept[: content.box.left] = is_kept[content.box.right :] = True
    region = replace(content.region, xs=content.region.xs - (0, np.count_nonzero(~is_kept)))
    return content._replace(image=np.ascontiguousarray(content.image[:, is_kept]), region=region)


def _has_wide_gap(result: CellResult, content: CellContent) -> bool:
    gaps = (right.box.left - left.box.right for left, right in pairwise(result.numbers))
    return any(gap > 1.2 * content.region.height for gap in gaps)
