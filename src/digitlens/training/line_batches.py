"""Collates labelled lines into batches for the recogniser."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from digitlens.imageops.preprocessing import LINE_HEIGHT, TEXT_ATTRIBUTES, TIME_STEP_WIDTH, normalise_line
from digitlens.nets.recogniser import LineBatch
from digitlens.synthesis.lines import LineSample

# Few distinct shapes keep the convolution library's cache warm.
BUCKET_WIDTHS = (32, 48, 64, 80, 96, 112, 128, 160, 192, 256, 352, 512)
_CALIBRATION_WIDTH, _MAX_CALIBRATION_INPUTS = 1024, 40


def collate_lines(samples: Sequence[LineSample], alphabet: str, width: int) -> LineBatch:
    """Return `samples` as one batch that is `width` columns wide. A sample with no boxes supervises its text alone."""
    count, step_count = len(samples), width // TIME_STEP_WIDTH
    lines = np.zeros((count, 1, LINE_HEIGHT, width), np.float32)
    lengths = np.full(count, -1, np.int16)
    labels, centres = np.zeros((2, count, step_count), np.int16)
    edges = np.full((count, step_count, 4), np.nan, np.float32)
    conditions = np.full((count, step_count, len(TEXT_ATTRIBUTES)), np.nan, np.float32)
    origins = np.full((step_count, 4), LINE_HEIGHT / 2)
    origins[:, ::2] = (np.arange(step_count)[:, None] + 0.5) * TIME_STEP_WIDTH
    for row, sample in enumerate(samples):
        column_count = sample.pixels.shape[1]
        lines[row, 0, :, :column_count] = normalise_line(sample.pixels)
        if sample.text:
            conditions[row, 1 : column_count // TIME_STEP_WIDTH - 1] = [
                sample.condition == name for name in TEXT_ATTRIBUTES
            ]
        if sample.condition in ("upside-down", "sideways") or len(sample.text) > step_count:
            continue
        classes = [alphabet.index(character) + 1 for character in sample.text]
        labels[row, : len(classes)], lengths[row] = classes, len(classes)
        if len(sample.boxes):
            steps = (
                ((sample.boxes[:, 0] + sample.boxes[:, 2]) / 2 // TIME_STEP_WIDTH).astype(int).clip(0, step_count - 1)
            )
            centres[row, steps] = classes
            for nearby in (np.maximum(steps - 1, 0), np.minimum(steps + 1, step_count - 1), steps):
                edges[row, nearby] = (sample.boxes - origins[nearby]) / (LINE_HEIGHT / 2)
    return LineBatch(lines, labels, lengths, centres, edges, conditions)


def bucket_by_width(samples: Iterable[LineSample], column_count: int) -> Iterator[tuple[list[LineSample], int]]:
    """Yield groups of about `column_count` pixel columns in all, each with a width that holds its lines."""
    buckets: dict[int, list[LineSample]] = {}
    for sample in samples:
        required = sample.pixels.shape[1]
        width = next((width for width in BUCKET_WIDTHS if width >= required), -(-required // 128) * 128)
        buckets.setdefault(width, []).append(sample)
        if (len(buckets[width]) + 1) * width > column_count:
            yield buckets.pop(width), width


def generate_line_batches(samples: Iterable[LineSample], alphabet: str, column_count: int) -> Iterator[LineBatch]:
    return (collate_lines(group, alphabet, width) for group, width in bucket_by_width(samples, column_count))


def build_calibration_inputs(lines: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the first of `lines`, concatenated into network inputs that set the ranges of an 8-bit copy."""
    joined = np.hstack([normalise_line(line) for line in lines])[:, : _MAX_CALIBRATION_INPUTS * _CALIBRATION_WIDTH]
    return np.array_split(joined, -(-joined.shape[1] // _CALIBRATION_WIDTH), axis=1)
