"""Forced alignment of a page's text regions with its transcription. Ambiguous parts are excluded."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from digitlens.document.records import Token
from digitlens.reader.detection.merging import MAX_DUPLICATE_HEIGHT_RATIO, compute_weighted_median, estimate_skew
from digitlens.reader.layout.reading_order import group_into_lines
from digitlens.reader.pipeline import Reader
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.regions import LineCrop, TextRegion
from digitlens.teaching.records import LabelledLine, build_line_sample

MAX_LINES = 2000
MAX_LINE_LENGTH = 2000

_MIN_SIMILARITY = 0.5  # at which a prediction confirms a label
_MIN_CONTRADICTION_CONFIDENCE = 0.93  # per character
_MAX_INDEL_LENGTH = 2  # A longer run of inserted or deleted characters is not a recognition error.
_SEPARATORS = str.maketrans("", "", ".,")
_COMMAS_AS_POINTS = str.maketrans(",", ".")


@dataclass(frozen=True)
class _RecognisedRegion:
    """A text region and the tokens that the base model recognises in it."""

    strip: TextRegion
    tokens: list[Token]

    def get_text(self, with_words: bool) -> str:
        return " ".join(token.text for token in self.tokens if with_words or token.is_number)


type Row = list[_RecognisedRegion]


def has_words(text: str) -> bool:
    """Return whether `text` contains characters other than those of plain numbers."""
    return bool(re.search(r"[^0-9 .,:/%+-]", text))


def _get_row_text(row: Row, text: str) -> str:
    """Return the recognised text of `row`, including words only if the label `text` has some."""
    return " ".join(filter(None, (region.get_text(has_words(text)) for region in row)))


def strip_separators(text: str) -> str:
    """Return `text` without points, commas and spaces."""
    return text.translate(_SEPARATORS).replace(" ", "")


def _compute_similarity(row: Row, text: str) -> float:
    return Levenshtein.normalized_similarity(strip_separators(_get_row_text(row, text)), strip_separators(text))


def _compute_row_length(row: Row) -> float:
    """Return the total length of the regions in `row`, in text heights."""
    return sum(region.strip.length / region.strip.height for region in row)


def _merge_regions(row: Row) -> _RecognisedRegion:
    if len(row) == 1:
        return row[0]
    xs, ys = np.hstack([[region.strip.xs, region.strip.ys] for region in row])
    order = np.argsort(xs)
    strip = TextRegion(xs[order], ys[order], float(np.median([region.strip.height for region in row])))
    return _RecognisedRegion(strip, [token for region in row for token in region.tokens])


class ForcedAligner:
    """Extracts labelled lines from pages. `alphabet` holds the output characters of the recogniser in `reader`."""

    def __init__(self, reader: Reader, alphabet: str) -> None:
        self._reader, self._alphabet = reader, set(alphabet)

    def align(
        self, greyscale_image: np.ndarray, lines: Sequence[str], omits_separators: bool
    ) -> tuple[list[LabelledLine], list[str]]:
        """Return the labelled lines of a page, and a message for each of the transcription's `lines` that failed."""
        texts = {number: line for number, line in enumerate(lines, 1) if line}
        if len(texts) > MAX_LINES or max(map(len, lines), default=0) > MAX_LINE_LENGTH:
            return [], [f"a page may have {MAX_LINES} lines of {MAX_LINE_LENGTH} characters; check the transcription"]
        if not texts:
            return [], []
        page = self._detect_regions(greyscale_image, " ".join(lines))
        rows = self._group_into_rows(page)
        if not rows:
            return [], ["no text was detected; crop it closer or scan it more clearly"]
        rows_by_line = self._pair_lines(rows, list(texts.values()))
        if not rows_by_line and len(texts) > 1:
            return [], [f"none of its {len(texts)} lines matches the {len(rows)} found in the image; check the pair"]
        labelled_lines, problems = [], []
        for index, (number, text) in enumerate(texts.items()):
            pairs, problem = self._align_row(rows_by_line.get(index), text, is_only_line=len(texts) == 1)
            for region, label in pairs:
                sample = build_line_sample(LineCrop(page.image, region.strip).pixels, label)
                if sample is None:
                    problem = f"'{_truncate_text(label)}' is too long for the detected text"
                    continue
                words = any(len(t.text) > 1 and t.text.isalpha() and t.confidence > 0.5 for t in region.tokens)
                labelled_lines.append(LabelledLine(sample, omits_separators, words and not has_words(text)))
            if problem:
                problems.append(problem if len(texts) == 1 else f"line {number}: {problem}")
        return labelled_lines, problems

    def read_numbers(self, greyscale_image: np.ndarray) -> list[str]:
        """Return the texts of the numbers that the base model recognises on a page."""
        return [token.text for token in self._reader.recognise_page(greyscale_image).tokens if token.is_number]

    def _is_out_of_alphabet(self, text: str) -> bool:
        """Return whether so much of `text` is outside the alphabet that predictions cannot guide alignment."""
        return sum(character not in self._alphabet for character in text) > 0.3 * len(text.replace(" ", ""))

    def _detect_regions(self, greyscale_image: np.ndarray, text: str) -> RecognisedPage:
        """Return the reader's result for a page, or the detector's regions if the reader cannot read `text`.

        The reader discards unreadable text as noise, or takes it for rotated text.
        """
        if not self._is_out_of_alphabet(text) and (page := self._reader.recognise_page(greyscale_image)).regions:
            character_counts = Counter(character for token in page.tokens for character in token.text)
            characters = strip_separators(text)
            match_count = (character_counts & Counter(characters)).total()
            if not page.quarter_turns or match_count > _MIN_SIMILARITY * len(characters):
                return page
        strips = self._reader.detector.detect(greyscale_image)
        if strips:
            heights, lengths = np.array([(strip.height, strip.length) for strip in strips]).T
            median_height = compute_weighted_median(heights, lengths)
            strips = [
                strip
                for strip in strips
                if 1 / MAX_DUPLICATE_HEIGHT_RATIO < strip.height / median_height < MAX_DUPLICATE_HEIGHT_RATIO
            ]
        return RecognisedPage(greyscale_image, 0, estimate_skew(strips), strips, [])

    def _group_into_rows(self, page: RecognisedPage) -> list[Row]:
        if not page.regions:
            return []
        regions = [
            _RecognisedRegion(strip, self._reader.recogniser.recognise(page.image, strip)) for strip in page.regions
        ]
        endpoints = np.array([(s.xs[0], s.ys[0], s.xs[-1], s.ys[-1], s.height) for s in page.regions])
        return [
            [regions[index] for index in row]
            for row in group_into_lines(endpoints, page.skew, max_vertical_offset=0.62, size_ratio=3.5)
        ]

    def _contradicts(self, row: Row, text: str) -> bool:
        """Return whether `row` is confidently recognised as another text than `text`, beyond a few characters."""
        tokens = [token for region in row for token in region.tokens]
        count = sum(len(token.text) for token in tokens)
        if not count or self._is_out_of_alphabet(text) or _compute_similarity(row, text) >= _MIN_SIMILARITY:
            return False
        mean_confidence = sum(len(token.text) * token.confidence ** (1 / len(token.text)) for token in tokens) / count
        distance = Levenshtein.distance(strip_separators(_get_row_text(row, text)), strip_separators(text))
        return mean_confidence > _MIN_CONTRADICTION_CONFIDENCE and distance > _MAX_INDEL_LENGTH

    def _pair_lines(self, rows: list[Row], texts: list[str]) -> dict[int, Row]:
        """Map indices of `texts` to `rows`: by similarity or, where predictions are uninformative, by order."""
        predictions = [
            [strip_separators(" ".join(region.get_text(words) for region in row)) for row in rows]
            for words in (False, True)
        ]
        stripped_texts = [strip_separators(text) for text in texts]
        number_similarities, word_similarities = (
            cdist(stripped_texts, choices, scorer=Levenshtein.normalized_similarity) for choices in predictions
        )
        similarities = np.where([[has_words(text)] for text in texts], word_similarities, number_similarities)
        anchors = find_monotonic_matching(similarities - (_MIN_SIMILARITY - 1e-3))
        is_readable = len(anchors) > len(texts) / 3
        if not is_readable:
            anchors = []  # So few matches are coincidental.
        rows_by_line = {line: rows[row] for line, row in anchors}
        for (line, row), (next_line, next_row) in pairwise([(-1, -1), *anchors, (len(texts), len(rows))]):
            between = texts[line + 1 : next_line]
            if between and (not is_readable or all(map(self._is_out_of_alphabet, between))):
                rows_by_line |= enumerate(self._pair_by_order(rows[row + 1 : next_row], between), line + 1)
        return rows_by_line

    def _pair_by_order(self, rows: list[Row], texts: list[str]) -> list[Row]:
        """Return one row per text if their counts and lengths agree, ignoring noise-sized rows; otherwise []."""
        if len(rows) > len(texts):
            shortest = sorted(map(_compute_row_length, rows))[-len(texts)]
            rows = [row for row in rows if _compute_row_length(row) > 0.6 * shortest]
        if len(rows) != len(texts):
            return []
        if len(texts) == 1:
            return rows
        pitches = np.array(
            [(_compute_row_length(row) + 0.5) / (len(text) + 0.5) for row, text in zip(rows, texts, strict=True)]
        )
        is_outlier = np.abs(np.log(pitches / np.median(pitches))) > 0.5
        contradiction_count = sum(map(self._contradicts, rows, texts, strict=False))
        return [] if max(is_outlier.sum(), contradiction_count) > 0.2 * len(texts) else rows

    def _align_row(
        self, row: Row | None, text: str, is_only_line: bool
    ) -> tuple[list[tuple[_RecognisedRegion, str]], str]:
        """Return the regions of `row` with their labels, and a message if part of `text` is unassigned."""
        excerpt = _truncate_text(text)
        if any(unicodedata.bidirectional(character) in ("R", "AL") for character in text):
            return [], f"'{excerpt}' runs from right to left, which is not supported; transcribe only its numbers"
        if row is None:
            return [], f"'{excerpt}' was not found in the image"
        if self._contradicts(row, text):
            return [], f"the image reads '{_truncate_text(_get_row_text(row, text))}', not '{excerpt}'; check the label"
        if self._is_out_of_alphabet(text) or _compute_similarity(row, text) < _MIN_SIMILARITY:
            merged_region = _merge_regions(row)
            if 0.15 < (_compute_row_length(row) + 0.5) / len(text) < 2.5:
                return [(merged_region, text)], ""
            return [], f"'{excerpt}' has the wrong length for the detected text"
        pairs, unassigned_text = _assign_text_to_regions(row, text)
        can_merge = is_only_line and not (pairs and " " in text)
        if unassigned_text and can_merge and _have_similar_length(_get_row_text(row, text), text):
            return [(_merge_regions(row), text)], ""
        return pairs, unassigned_text and f"no unambiguous position for '{_truncate_text(unassigned_text)}'"


def _truncate_text(text: str) -> str:
    return text if len(text) <= 40 else text[:37] + "..."


def find_monotonic_matching(gains: np.ndarray) -> list[tuple[int, int]]:
    """Return the order-preserving (row, column) pairs that maximise the sum of `gains`."""
    scores = np.zeros(np.add(gains.shape, 1))
    for row, gain in enumerate(gains):
        scores[row + 1, 1:] = np.maximum.accumulate(np.maximum(scores[row, 1:], scores[row, :-1] + gain))
    pairs, (row, column) = [], gains.shape
    while row and column:
        if scores[row, column] == scores[row - 1, column]:
            row -= 1
        elif scores[row, column] == scores[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            pairs.append((row, column))
    return pairs[::-1]


def _have_similar_length(prediction: str, label: str) -> bool:
    return abs(len(strip_separators(prediction)) - len(strip_separators(label))) <= _MAX_INDEL_LENGTH + len(label) // 20


def _is_misreading(prediction: str, label: str) -> bool:
    """Return whether the edits between `prediction` and `label` are few and short enough to be recognition errors."""
    prediction, label = strip_separators(prediction), strip_separators(label)
    steps = Levenshtein.opcodes(prediction, label)
    indel_lengths = (abs((step.src_end - step.src_start) - (step.dest_end - step.dest_start)) for step in steps)
    is_close = Levenshtein.distance(prediction, label) <= max(1, (1 - _MIN_SIMILARITY) * len(label))
    return is_close and max(indel_lengths, default=0) <= _MAX_INDEL_LENGTH and _have_similar_length(prediction, label)


def _assign_text_to_regions(row: Row, text: str) -> tuple[list[tuple[_RecognisedRegion, str]], str]:
    """Divide `text` among the regions of `row`. Return the unambiguous pairs, and the unassigned text."""
    row = [region for region in row if region.get_text(has_words(text))]
    predictions = [region.get_text(has_words(text)) for region in row]
    spans = list(_align_spans(predictions, text))
    pairs, unassigned = [], list(text)
    for index, (region, prediction, (start, end)) in enumerate(zip(row, predictions, spans, strict=True)):
        label = text[start:end]
        before = spans[index - 1][1] if index else 0
        after = spans[index + 1][0] if index + 1 < len(spans) else len(text)
        if not label or before > start or after < end:
            continue
        # A misread region is located only by its neighbours, so no adjacent text may be missing or extra.
        has_adjacent_anchors = not (text[before:start] + text[end:after]).strip() and all(
            first < last for first, last in spans[max(index - 1, 0) : index + 2]
        )
        is_word_aligned = not (text[start - 1 : start] + text[end : end + 1]).strip()
        is_exact = strip_separators(prediction) == strip_separators(label)
        if is_exact or (has_adjacent_anchors and is_word_aligned and _is_misreading(prediction, label)):
            pairs.append((region, label))
            unassigned[start:end] = " " * len(label)
    return pairs, " ".join("".join(unassigned).split())


def _align_spans(predictions: list[str], text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of `text` for each of `predictions`, extended to word boundaries unless a neighbour overlaps."""
    joined = " ".join(predictions).translate(_COMMAS_AS_POINTS)
    region_indices = [index for index, prediction in enumerate(predictions) for _ in prediction + " "]
    matched_indices: list[list[int]] = [[] for _ in predictions]
    for step in Levenshtein.opcodes(joined, text.translate(_COMMAS_AS_POINTS)):
        for source, text_index in zip(
            range(step.src_start, step.src_end), range(step.dest_start, step.dest_end), strict=False
        ):
            if joined[source] != " " != text[text_index]:
                matched_indices[region_indices[source]].append(text_index)
    used_indices, position = {text_index for indices in matched_indices for text_index in indices}, 0
    for indices in matched_indices:
        if not indices:
            yield position, position
            continue
        start, end = text.rfind(" ", 0, indices[0]) + 1, (text + " ").index(" ", indices[-1])
        start = indices[0] if used_indices.intersection(range(start, indices[0])) else start
        position = indices[-1] + 1 if used_indices.intersection(range(indices[-1] + 1, end)) else end
        yield start, position
