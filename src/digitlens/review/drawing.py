"""Recognising pen strokes, and finding the training images that a k-NN model matched them to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from digitlens.corrections.spatial_index import compute_centre
from digitlens.document.records import Box, Token
from digitlens.reader.pipeline import Reader
from digitlens.reader.regions import TextRegion

if TYPE_CHECKING:
    from digitlens.glyphs.classifier import GlyphClassifier

type Stroke = Sequence[tuple[float, float]]

# Strokes are rendered at a fixed size, in pixels, so that the result does not depend on the scale of their points.
_TEXT_HEIGHT, _MAX_TEXT_WIDTH, _MARGIN, _STROKE_WIDTH = 64, 1200, 14, 4
_REGION_PADDING = 8
_SUBPIXEL_BITS = 4
_NEIGHBOUR_COUNT = 6
_DIGIT_GAP, _MIN_WORD_GAP = 0.3, 1.5  # in text heights
_SERIF = -0.22, 0.22  # from the top of a 1 to the start of its serif, in text heights


@dataclass(frozen=True, slots=True)
class Neighbour:
    """A training image, with its label and its distance from the query."""

    label: str
    distance: float
    pixels: np.ndarray


@dataclass(frozen=True, slots=True)
class DrawingResult:
    """`neighbours` are those of the character that was drawn last, and are empty unless the model is a pixel k-NN."""

    tokens: list[Token]
    neighbours: list[Neighbour]


def recognise_drawing(reader: Reader, strokes: Sequence[Stroke]) -> DrawingResult:
    """Recognise `strokes` of (x, y) points at any scale, as one line. Words are returned only if there is no number."""
    image, polylines = _render_strokes(_normalise_strokes([np.array(stroke, float) for stroke in strokes]))
    # The strokes give the text regions exactly, so the detector could only lose part of them.
    regions = []
    for indices in _group_strokes(polylines, _MIN_WORD_GAP * _TEXT_HEIGHT):
        xs = np.vstack([polylines[index] for index in indices])[:, 0]
        size = round(np.ptp(xs)) + 2 * _REGION_PADDING, _TEXT_HEIGHT + 2 * _REGION_PADDING
        regions.append(TextRegion.from_box(Box(round(xs.min()) - _REGION_PADDING, _MARGIN - _REGION_PADDING, *size)))
    tokens = reader.recognise_regions(image, regions)
    tokens = [token for token in tokens if token.is_number] or tokens
    classifier = getattr(reader.recogniser, "classifier", None)
    character_boxes = [character.box for token in tokens for character in token.characters]
    if classifier is None or not character_boxes:
        return DrawingResult(tokens, [])
    last_stroke_centre = polylines[-1].mean(axis=0)
    box = min(character_boxes, key=lambda box: math.dist(compute_centre(box), last_stroke_centre))
    glyph = image[max(box.top, 0) : box.bottom, max(box.left, 0) : box.right]
    return DrawingResult(tokens, _find_neighbours(classifier, np.pad(glyph, _MARGIN, constant_values=255)))


def _group_strokes(polylines: list[np.ndarray], min_gap: float) -> list[list[int]]:
    """Return the indices of `polylines` in groups, from left to right, with more than `min_gap` between groups."""
    groups: list[list[int]] = []
    right_edge = -math.inf
    for index in sorted(range(len(polylines)), key=lambda index: polylines[index][:, 0].min()):
        if polylines[index][:, 0].min() - right_edge > min_gap:
            groups.append([])
        groups[-1].append(index)
        right_edge = max(right_edge, polylines[index][:, 0].max())
    return groups


def _normalise_strokes(polylines: list[np.ndarray]) -> list[np.ndarray]:
    """Return `polylines` as they would be written on paper, which is what the recogniser is trained on.

    On a screen, people space digits as widely as words. A plain upright stroke would be taken for a ruling line, which
    a drawing never has, so it gets the serif of a 1.
    """
    height = np.ptp(np.vstack(polylines)[:, 1])
    normalised, original_right, right = list(polylines), None, 0.0
    for indices in _group_strokes(polylines, 0):
        points = np.vstack([polylines[index] for index in indices])
        gap = 0 if original_right is None else points[:, 0].min() - original_right
        original_right = points[:, 0].max()
        if len(indices) == 1 and _is_upright_stroke(points, height):
            points = points if points[0, 1] < points[-1, 1] else points[::-1]
            points = normalised[indices[0]] = np.vstack([points[0] + np.multiply(_SERIF, height), points])
        shift = right + (gap if gap > _MIN_WORD_GAP * height else min(gap, _DIGIT_GAP * height)) - points[:, 0].min()
        for index in indices:
            normalised[index] = normalised[index] + (shift, 0)
        right = points[:, 0].max() + shift
    return normalised


def _is_upright_stroke(points: np.ndarray, text_height: float) -> bool:
    dx, dy = np.abs(points[-1] - points[0])
    path_length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    is_straight = path_length < 1.1 * math.hypot(dx, dy) and np.ptp(points[:, 0]) < dx + 0.08 * dy
    return bool(is_straight and dy > 0.6 * text_height and dx < 0.25 * dy)


def _render_strokes(polylines: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a greyscale image of `polylines`, and them in its pixel coordinates."""
    points = np.vstack(polylines)
    width, height = np.ptp(points, axis=0)
    scale = min(_TEXT_HEIGHT / max(height, 1e-9), _MAX_TEXT_WIDTH / max(width, 1e-9))
    offset = _MARGIN, _MARGIN + (_TEXT_HEIGHT - height * scale) / 2
    polylines = [(polyline - points.min(axis=0)) * scale + offset for polyline in polylines]
    image = np.full((_TEXT_HEIGHT + 2 * _MARGIN, round(width * scale) + 2 * _MARGIN), 255, np.uint8)
    # Repeating the last point makes a one-point stroke render as a dot.
    paths = [np.rint(np.vstack([line, line[-1]]) * 2**_SUBPIXEL_BITS).astype(np.int32) for line in polylines]
    cv2.polylines(image, paths, False, (0,), _STROKE_WIDTH, cv2.LINE_AA, _SUBPIXEL_BITS)
    return image, polylines


def _find_neighbours(classifier: GlyphClassifier, glyph: np.ndarray) -> list[Neighbour]:
    from digitlens.classifiers.inspection import find_nearest_images  # This imports scikit-learn.

    query = classifier.normaliser.normalise_image(glyph)
    if query is None or not (matches := find_nearest_images(classifier.model, query[None], _NEIGHBOUR_COUNT)):
        return []
    (nearest,) = matches
    return [
        Neighbour(label, distance, image.clip(0, 255).astype(np.uint8).squeeze())
        for label, distance, image in zip(nearest.labels, nearest.distances, nearest.images, strict=True)
    ]
