"""Estimates where the text and its characters lie in real crops, with the bundled reader and forced alignment."""

import json
from functools import cache
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

import numpy as np

from digitlens.imageops.preprocessing import TIME_STEP_WIDTH, normalise_line
from digitlens.reader.detection.detector import Detector
from digitlens.reader.recognition.alignment import force_align
from digitlens.reader.recognition.recogniser import Recogniser
from digitlens.reader.regions import LineCrop, TextRegion
from digitlens.storage import write_text
from digitlens.training.corpus import RealLine, read_corpus
from digitlens.training.real_lines import LineGeometry

_SEGMENTABLE_CHARACTERS = set("0123456789.,")
_HALF_CHARACTER_WIDTH = 11  # in columns of a normalised line


@cache
def _load_bundled_models() -> tuple[Detector, Recogniser]:
    return Detector(), Recogniser()


def _find_boundaries(line: np.ndarray, centres: np.ndarray) -> list[int]:
    """Return the columns with the least foreground between consecutive character `centres`, and both outer ends."""
    profile = normalise_line(line)[4:-4].clip(0).sum(0)
    boundaries = [int(centres[0]) - _HALF_CHARACTER_WIDTH]
    for left, right in pairwise(centres):
        first = min(int(0.7 * left + 0.3 * right), len(profile) - 1)
        boundaries.append(first + int(profile[first : int(0.3 * left + 0.7 * right) + 2].argmin()))
    return [*boundaries, int(centres[-1]) + _HALF_CHARACTER_WIDTH]


def estimate_geometry(line: RealLine) -> LineGeometry:
    """Return the framing of `line`. A plain number gets the one, of those detected, under which it aligns best."""
    image = line.decode_image()
    height = len(image)
    regions = _load_bundled_models()[0].detect(image)
    central = [r for r in regions if 0.25 < r.ys.mean() / height < 0.75 and r.height > 0.22 * height]
    centre_y, text_height = height / 2, 0.6 * height
    if central:
        measurements = [(region.ys.mean(), min(region.height, height)) for region in central]
        centre_y, text_height = np.average(measurements, 0, [region.length + 1 for region in central]).tolist()
    if not set(line.text) <= _SEGMENTABLE_CHARACTERS:
        return LineGeometry(centre_y, text_height)
    framings = [(centre_y, text_height)]
    if len(regions) > 1 or not central:
        framings += [(float(region.ys.mean()), float(region.height)) for region in regions]
    return max((_align_text(image, line.text, *framing) for framing in framings), key=attrgetter("log_probability"))


def _align_text(image: np.ndarray, text: str, centre_y: float, text_height: float) -> LineGeometry:
    recogniser, width = _load_bundled_models()[1], image.shape[1]
    inset = min(0.2 * text_height, width / 2 - 1)
    region = TextRegion(np.array([inset, width - inset]), np.full(2, centre_y), text_height)
    slant = float(np.clip(LineCrop(image, region).slant, -0.3, 0.8))
    crop = LineCrop(image, region, 1.0, slant)
    probabilities = recogniser.predict_emissions(crop.pixels).probabilities
    labels = [recogniser.classes[character] for character in text]
    log_probability, steps = force_align(probabilities, labels)
    point_log_odds = 0.0
    if text[0] == "." and len(labels) > 1:
        point_log_odds = log_probability - force_align(probabilities, labels[1:])[0]
    boundaries = [crop.to_page_x(column) for column in _find_boundaries(crop.pixels, (steps + 0.5) * TIME_STEP_WIDTH)]
    return LineGeometry(
        centre_y, text_height, slant, [float(x) for x in boundaries], log_probability / len(labels), point_log_odds
    )


def write_geometries(corpus_directory: Path, output: Path) -> None:
    """Save the geometry of every line in `corpus_directory` as a JSON object keyed by `RealLine.key`."""
    write_text(output, json.dumps({line.key: estimate_geometry(line) for line in read_corpus(corpus_directory)}))
