"""Proposes a cell's own region to the recogniser wherever the page's tokens do not account for the cell."""

from collections.abc import Mapping
from functools import cache, partial

import numpy as np

from digitlens.document.flags import Flag
from digitlens.parallel.threads import map_in_threads
from digitlens.reader.cell_content import CellContent
from digitlens.reader.recognition.cascade import ConstrainedRecogniser, RegionRecogniser
from digitlens.reader.tables.assignment import Assignment
from digitlens.reader.tables.cell_images import CellImages
from digitlens.reader.tables.cell_results import CellResult
from digitlens.reader.tables.structure import CellIndex
from digitlens.reader.tables.token_boxes import Bounds
from digitlens.reader.tables.validation import ColumnFormats

_MIN_SCORE = 0.7  # below which a cell is recognised on its own
_MIN_RIVAL_SCORE = 0.3
_MIN_LONE_DIGIT_CONFIDENCE = 0.4  # of a digit outside its column's format; below it, the content is a mark
_AMBIGUOUS_FLAGS = (Flag.MULTIPLE_NUMBERS, Flag.STRAY_LETTER)


class CellRecogniser:
    """Recognises the cells of one table. `cell_bounds` has an entry for each cell that no merged cell covers."""

    def __init__(
        self,
        images: CellImages,
        cell_bounds: Mapping[CellIndex, Bounds],
        recogniser: RegionRecogniser,
        thread_count: int,
    ) -> None:
        self._images, self._cell_bounds, self._recogniser = images, cell_bounds, recogniser
        self._thread_count = thread_count
        self._constrain_recogniser = cache(partial(ConstrainedRecogniser, recogniser))
        self.get_content = cache(self._extract_content)

    def _extract_content(self, cell: CellIndex) -> CellContent | None:
        return self._images.extract_content(self._cell_bounds[cell]) if cell in self._cell_bounds else None

    def _recognise_cell(self, cell: CellIndex, pattern: str | None = None) -> CellResult:
        """Recognise `cell` on its own, constrained to any `pattern`. The boxes of the result are on the page."""
        if not (content := self.get_content(cell)):
            return CellResult([])
        result = CellResult.from_content(content, self._constrain_recogniser(pattern) if pattern else self._recogniser)
        self._images.map_tokens_to_page(result.tokens, self._cell_bounds[cell])
        return result

    def _recognise_cells(self, cells: list[CellIndex]) -> dict[CellIndex, CellResult]:
        return dict(zip(cells, map_in_threads(self._recognise_cell, cells, self._thread_count), strict=True))

    def recognise_missing_cells(self, results: dict[CellIndex, CellResult], assignment: Assignment) -> set[CellIndex]:
        """Recognise the cells that have foreground but no token, or that share a token, and return them."""
        has_foreground = self._images.detect_foreground(np.array(list(self._cell_bounds.values())))
        entered = {cell for cells in assignment.overflowing.values() for cell in cells}
        cells = assignment.joined_cells | {
            cell
            for cell, is_marked in zip(self._cell_bounds, has_foreground.tolist(), strict=True)
            if is_marked and cell not in results and cell not in entered
        }
        results.update(self._recognise_cells(sorted(cells)))
        return cells

    def improve_doubtful_cells(
        self, results: dict[CellIndex, CellResult], formats: ColumnFormats, skipped: set[CellIndex]
    ) -> None:
        """Replace each doubtful result by that of the cell's own region, if it is better, except in `skipped`."""
        candidates = [
            cell
            for cell, result in results.items()
            if result.may_be_number
            and result.reason not in (Flag.CROSSED_OUT, Flag.OVERFLOWS)
            and _compute_score(result, cell, formats) < _MIN_SCORE
            and (formats.get_format(cell) or not result.has_distant_numbers)
        ]
        for cell, second in self._recognise_cells([cell for cell in candidates if cell not in skipped]).items():
            results[cell] = _select_result(results[cell], second, cell, formats)
        for cell in candidates:
            results[cell] = self._resolve_symbols(results[cell], cell, formats)

    def _resolve_symbols(self, result: CellResult, cell: CellIndex, formats: ColumnFormats) -> CellResult:
        """Return `result`, unless its column's format shows that a symbol in it is a digit, or a digit is a symbol."""
        number_format = formats.get_format(cell)
        if not number_format or (result.numbers and number_format.matches_format(result.number)):
            return result
        if len(result.text) == len(result.number) == 1 and result.confidence < _MIN_LONE_DIGIT_CONFIDENCE:
            return CellResult([], has_foreground=True, reason=Flag.UNREADABLE)
        if number_format.pattern and result.may_be_number and (result.has_attached_symbol or not result.numbers):
            digits = self._recognise_cell(cell, number_format.pattern)
            has_same_length = len(digits.number) == sum(len(token.text) for token in result.tokens)
            if has_same_length and digits.text == digits.number and number_format.matches_format(digits.number):
                digits.reason = Flag.FORMAT_COERCED
                return digits
        return result


def _select_result(first: CellResult, second: CellResult, cell: CellIndex, formats: ColumnFormats) -> CellResult:
    """Return the better of a cell's result on the page and its result on its own, flagged if both are credible."""
    if second.text == "-" and first.confidence < _MIN_SCORE:
        return second
    first_score, second_score = _compute_score(first, cell, formats), _compute_score(second, cell, formats)
    best = second if second_score > first_score else first
    if first.number != second.number and (
        min(first_score, second_score) > _MIN_RIVAL_SCORE or first.has_distant_numbers
    ):
        best.reason = best.reason or Flag.CONFLICTING_RESULTS
    return best


def _compute_score(result: CellResult, cell: CellIndex, formats: ColumnFormats) -> float:
    """Return the confidence of `result`, reduced unless it is one number in the format of its column."""
    if not result.numbers or formats.is_outlier(cell, result.number):
        return 0.05 * result.confidence
    return result.confidence * (0.2 if result.reason in _AMBIGUOUS_FLAGS else 1)
