"""Extraction of a labelled glyph data set from a transcribed page."""

import io
import unicodedata
from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from digitlens.datasets import Samples, Size
from digitlens.datasets.records import check_byte_count, validate_labels
from digitlens.errors import InputError
from digitlens.glyphs import MNIST_NORMALISER, Glyph, estimate_text_height, extract_foreground, find_lines
from digitlens.images import PageImage, convert_to_greyscale
from digitlens.storage import StrPath, read_text

MAX_TRANSCRIPTION_BYTES = 1 << 20
# Faint glyphs fragment at a high threshold and adjacent ones merge at a low one, so several are tried.
_FOREGROUND_THRESHOLDS = (0.16, 0.12, 0.25, 0.09, 0.35, 0.45, 0.55)
_WINDOW_LENGTH = 24  # consecutive glyphs over which labels are checked against shapes
_MISMATCH_HINT = "correct the transcription, or inspect the segmentation with --annotate"

type Lines = list[list[Glyph]]


@dataclass(frozen=True, slots=True)
class Segmentation:
    """A page's glyphs by line. `error` is set if they cannot be paired with the transcription's `labels`."""

    greyscale_image: np.ndarray
    foreground: np.ndarray
    lines: Lines
    labels: list[str]
    error: InputError | None


def read_transcription(path: StrPath) -> list[list[str]]:
    """Return the characters of each non-empty line of `path`, without spaces and with combining marks attached."""
    text = unicodedata.normalize("NFC", read_text(path, MAX_TRANSCRIPTION_BYTES))
    lines = [characters for line in text.splitlines() if (characters := _split_graphemes(line))]
    if not lines:
        raise InputError("the transcription is empty; type the page's characters, a line for each line", source=path)
    return lines


def _split_graphemes(line: str) -> list[str]:
    characters: list[str] = []
    for character in line:
        category = unicodedata.category(character)
        if category.startswith("M") and characters:
            characters[-1] += character
        elif not character.isspace() and category not in ("Cc", "Cf"):
            characters.append(character)
    return characters


def segment_page(page: PageImage, transcription: list[list[str]]) -> Segmentation:
    """Segment `page` into as many glyphs as `transcription` has: per line if line counts agree, otherwise in total."""
    greyscale_image = convert_to_greyscale(page.pixels)
    foreground = extract_foreground(
        greyscale_image, min(min(greyscale_image.shape) / 2, max(greyscale_image.shape) / 20)
    )
    expected_counts, labels = [len(line) for line in transcription], [label for line in transcription for label in line]
    has_punctuation = not all(label[0].isalnum() for label in labels)
    candidates: list[Lines] = []
    for threshold in _FOREGROUND_THRESHOLDS:
        candidates.append(
            [line if has_punctuation else _remove_noise(line) for line in find_lines(foreground, threshold)]
        )
        lines = _select_lines(candidates, expected_counts)
        actual_counts = [len(line) for line in lines]
        problem = _describe_count_mismatch(actual_counts, expected_counts) or _detect_misalignment(lines, labels)
        if problem is None:
            return Segmentation(greyscale_image, foreground, lines, labels, None)
    error = InputError(f"{problem}; {_MISMATCH_HINT}", source=page.source)
    return Segmentation(greyscale_image, foreground, lines, labels, error)


def _remove_noise(line: list[Glyph]) -> list[Glyph]:
    """Remove glyphs under half the text height, which are noise on a page without punctuation."""
    min_size = 0.5 * estimate_text_height(line)
    return [glyph for glyph in line if max(glyph.width, glyph.height) >= min_size]


def _select_lines(candidates: list[Lines], expected_counts: list[int]) -> Lines:
    """Select each line from `candidates`: one with the expected glyph count, or else with the most frequent count."""
    aligned = [lines for lines in candidates if len(lines) == len(expected_counts)]
    modal_count = Counter(map(len, candidates)).most_common(1)[0][0]
    selected_lines = []
    for number, versions in enumerate(zip(*aligned or [a for a in candidates if len(a) == modal_count], strict=True)):
        counts = Counter(map(len, versions))
        count = (
            expected_counts[number] if aligned and expected_counts[number] in counts else counts.most_common(1)[0][0]
        )
        selected_lines.append(next(line for line in versions if len(line) == count))
    return selected_lines


def _detect_misalignment(lines: Lines, labels: list[str]) -> str | None:
    """Return a message if a run of glyphs does not resemble the class means of its `labels`.

    An extra and a missing glyph cancel in the count, but shift every label between them.
    """
    thumbnails = np.array(
        [cv2.resize(g.foreground, (8, 8), interpolation=cv2.INTER_AREA) for line in lines for g in line]
    )
    features = thumbnails.reshape(len(labels), -1)
    features = features / np.linalg.norm(features, axis=1, keepdims=True)
    names, codes = np.unique(labels, return_inverse=True)
    means = np.zeros((len(names), features.shape[1]), np.float32)
    np.add.at(means, codes, features)
    matches_label = (features @ means.T / np.linalg.norm(means, axis=1)).argmax(axis=1) == codes
    if len(labels) < 4 * _WINDOW_LENGTH:
        return None
    match_fractions = np.convolve(matches_label, np.ones(_WINDOW_LENGTH) / _WINDOW_LENGTH, "valid")
    if matches_label.mean() < 0.25:
        return "the glyphs look unlike their characters throughout, as if the text were another page's"
    if match_fractions.min() < 0.3 * np.quantile(match_fractions, 0.75):
        first = int(np.argmax(match_fractions < 0.3 * np.quantile(match_fractions, 0.75))) + _WINDOW_LENGTH // 2
        line = np.searchsorted(np.cumsum([len(line) for line in lines]), first, side="right") + 1
        return f"from about line {line} the glyphs look unlike their characters, as if one were missed or added"
    return None


def _describe_count_mismatch(actual_counts: list[int], expected_counts: list[int]) -> str | None:
    differences = [
        (line, *counts)
        for line, counts in enumerate(zip(actual_counts, expected_counts, strict=False), 1)
        if len(set(counts)) > 1
    ]
    if sum(actual_counts) == sum(expected_counts) and (len(actual_counts) != len(expected_counts) or not differences):
        return None
    if len(actual_counts) == len(expected_counts):
        line, glyphs, characters = differences[0]
        others = f" ({len(differences) - 1} more lines differ)" if len(differences) > 1 else ""
        return f"line {line} has {glyphs} glyphs, but its transcription has {characters} characters{others}"
    totals = (
        f"{sum(actual_counts):,} glyphs in {len(actual_counts)} lines, "
        f"but {sum(expected_counts):,} characters in {len(expected_counts)}"
    )
    if len(expected_counts) > 1 and max(expected_counts) > 1 and differences:
        totals += f", differing from line {differences[0][0]}"
    elif actual_counts:
        modal_count = Counter(actual_counts).most_common(1)[0][0]
        outlier_lines = [line for line, count in enumerate(actual_counts[:-1], 1) if count != modal_count]
        if 0 < len(outlier_lines) < 0.3 * len(actual_counts):
            line = outlier_lines[0]
            totals += f"; line {line} has {actual_counts[line - 1]} glyphs where most have {modal_count}"
    return f"the page and the transcription differ: {totals}"


def extract_samples(segmentation: Segmentation, size: Size | None = None) -> Samples:
    """Return light-on-black glyph images: normalised as in MNIST or, given `size`, cropped at the page's scale."""
    if segmentation.error:
        raise segmentation.error
    if size:
        check_byte_count("crops of that size", len(segmentation.labels) * size[0] * size[1])
        images = [
            255 * _crop_fixed_size(segmentation.foreground, glyph, size)
            for line in segmentation.lines
            for glyph in line
        ]
    else:
        heights = map(estimate_text_height, segmentation.lines)
        images = [
            MNIST_NORMALISER.normalise_foreground(g.foreground, h)
            for line, h in zip(segmentation.lines, heights, strict=True)
            for g in line
        ]
    return Samples(
        np.rint(images).astype(np.uint8), validate_labels("the transcription", np.array(segmentation.labels))
    )


def _crop_fixed_size(foreground: np.ndarray, glyph: Glyph, size: Size) -> np.ndarray:
    """Return a crop of `size`, centred on the centroid of `glyph` with subpixel precision."""
    moments = cv2.moments(glyph.foreground)
    centre = glyph.left + moments["m10"] / moments["m00"], glyph.top + moments["m01"] / moments["m00"]
    crop = cv2.getRectSubPix(foreground, size, centre)
    return crop / max(float(crop.max()), 1e-6)


def render_annotation(segmentation: Segmentation) -> bytes:
    """Return a PNG of the page with each glyph's bounding box, and each line's number and glyph count."""
    height = (
        estimate_text_height([glyph for line in segmentation.lines for glyph in line]) if segmentation.lines else 20
    )
    scale = max(1, min(round(24 / height), 4000 // max(segmentation.greyscale_image.shape)))
    margin, font_scale = round(5 * height * scale), height * scale / 36
    enlarged = cv2.resize(segmentation.greyscale_image, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
    canvas = cv2.cvtColor(np.pad(enlarged, ((0, 0), (0, margin)), constant_values=255), cv2.COLOR_GRAY2RGB)
    for number, line in enumerate(segmentation.lines, 1):
        colour = (200, 30, 30) if number % 2 else (20, 90, 210)
        for glyph in line:
            corners = (glyph.left * scale, glyph.top * scale), (glyph.right * scale - 1, glyph.bottom * scale - 1)
            cv2.rectangle(canvas, *corners, colour)
        text_origin = enlarged.shape[1] + 4, line[-1].bottom * scale - scale
        cv2.putText(
            canvas, f"{number}: {len(line)}", text_origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, colour, 1, cv2.LINE_AA
        )
    png = io.BytesIO()
    Image.fromarray(canvas).save(png, "PNG", compress_level=3)
    return png.getvalue()
