"""Reads text that is set on an arc, as on a seal, by unrolling the arc."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from digitlens.document.records import Box, Character, Token
from digitlens.reader.detection.false_positives import RecognisedRegion
from digitlens.reader.layout.orientation import RecogniseRegions, measure_legibility
from digitlens.reader.regions import TextRegion

_MAX_ATTEMPTS, _MAX_CONFIDENCE = 4, 0.7
_MIN_CHARACTER_COUNT, _MAX_COMPONENT_COUNT = 5, 300
_MIN_LEGIBLE_FRACTION = 0.85
# Lengths in text heights.
_SEARCH_MARGIN, _MAX_PITCH = 5, 1.7
_MIN_RADIUS, _MIN_SAGITTA, _MAX_RESIDUAL = 2.5, 0.35, 0.09


class _Arc(NamedTuple):
    """A text line from the angle `start` to `end` on a circle. Unrolled, its top faces the centre."""

    centre: np.ndarray
    radius: float
    start: float
    end: float
    text_height: float

    @property
    def shape(self) -> tuple[int, int]:
        return round(2 * self.text_height), round((self.start - self.end) * self.radius)

    def map_to_page(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        """Return the page points of the points (`xs`, `ys`) of the unrolled strip, with x and y in the last axis."""
        angles, radii = self.start - xs / self.radius, self.radius + ys - self.shape[0] / 2
        return self.centre + np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=-1)

    def contains(self, box: Box) -> bool:
        dx, dy = np.array([box.left + box.width / 2, box.top + box.height / 2]) - self.centre
        is_within_angles = (self.start - np.arctan2(dy, dx)) % (2 * np.pi) <= self.start - self.end
        return bool(is_within_angles and abs(np.hypot(dx, dy) - self.radius) < self.text_height)


def read_curved_text(
    image: np.ndarray, results: Sequence[RecognisedRegion], tokens: Sequence[Token], recognise: RecogniseRegions
) -> list[Token]:
    """Return `tokens`, with those replaced that lie on an arc through an illegible one of `results`."""
    illegible = [
        result.region
        for result in results
        if result.region.length > 3 * result.region.height
        and any(token.is_number and token.confidence < _MAX_CONFIDENCE for token in result.tokens)
    ]
    tokens, arcs = list(tokens), list[_Arc]()
    for region in sorted(illegible, key=lambda region: -region.length)[:_MAX_ATTEMPTS]:
        if any(arc.contains(region.box) for arc in arcs) or not (arc := _fit_arc(image, region)):
            continue
        arcs.append(arc)
        unrolled = _read_arc(image, arc, recognise)
        legible_count, fraction = measure_legibility(unrolled)
        straight_count, _ = measure_legibility([token for token in tokens if arc.contains(token.box)])
        if fraction >= _MIN_LEGIBLE_FRACTION and legible_count > straight_count:
            tokens = [token for token in tokens if not arc.contains(token.box)] + unrolled
    return tokens


def _find_character_chain(image: np.ndarray, region: TextRegion) -> np.ndarray:
    """Return the box centres of the character-sized components that form a chain through `region`."""
    box, height, margin = region.box, region.height, round(_SEARCH_MARGIN * region.height)
    left, top = max(box.left - margin, 0), max(box.top - margin, 0)
    mask = cv2.threshold(image[top : box.bottom + margin, left : box.right + margin], 0, 1, cv2.THRESH_OTSU)[1]
    statistics = cv2.connectedComponentsWithStats(mask if 2 * cv2.countNonZero(mask) < mask.size else 1 - mask)[2][1:]
    sizes = statistics[:, 2:4].max(1)
    boxes = statistics[(sizes > 0.55 * height) & (sizes < 1.5 * height)][:_MAX_COMPONENT_COUNT]
    centres = boxes[:, :2] + boxes[:, 2:4] / 2 + (left, top)
    xs, ys = centres.T
    is_member = (xs > box.left) & (xs < box.right) & (np.abs(ys - region.interpolate_y(xs)) < 0.6 * height)
    is_adjacent = np.square(xs[:, None] - xs) + np.square(ys[:, None] - ys) < (_MAX_PITCH * height) ** 2
    while (is_reached := is_adjacent[is_member].any(0)).sum() > is_member.sum():
        is_member = is_reached
    return centres[is_member]


def _fit_arc(image: np.ndarray, region: TextRegion) -> _Arc | None:
    """Return the arc on which the characters at `region` lie, or None if they lie on none."""
    points, height = _find_character_chain(image, region), region.height
    if len(points) < _MIN_CHARACTER_COUNT:
        return None
    # The algebraic circle fit, about the mean for numerical stability.
    mean = points.mean(0)
    design = np.column_stack([2 * (points - mean), np.ones(len(points))])
    centre = mean + np.linalg.lstsq(design, np.square(points - mean).sum(1))[0][:2]
    radii, directions = np.linalg.norm(points - centre, axis=1), (points - centre) @ np.array([1, 1j])
    radius, middle = float(radii.mean()), float(np.angle(directions.sum()))
    angles = np.angle(directions * np.exp(-1j * middle))
    sagitta = radius * (1 - np.cos(np.ptp(angles) / 2))
    if radius < _MIN_RADIUS * height or sagitta < _MIN_SAGITTA * height or radii.std() > _MAX_RESIDUAL * height:
        return None
    margin = height / radius
    return _Arc(centre, radius, middle + angles.max() + margin, middle + angles.min() - margin, height)


def _read_arc(image: np.ndarray, arc: _Arc, recognise: RecogniseRegions) -> list[Token]:
    """Return the tokens on `arc`, whether they face its centre or away, with boxes in the pixels of `image`."""
    (height, width), inset = arc.shape, arc.text_height / 2
    points = arc.map_to_page(*np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)) - 0.5
    strip = cv2.remap(image, points.astype(np.float32), np.empty(0), cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    region = TextRegion(np.array([inset, width - inset]), np.full(2, height / 2), arc.text_height)
    inward, outward = (recognise(view, [region]) for view in (strip, cv2.rotate(strip, cv2.ROTATE_180)))
    is_outward = measure_legibility(outward)[0] > measure_legibility(inward)[0]
    tokens = outward if is_outward else inward
    for token in tokens:
        items: list[Token | Character] = [*token.characters] or [token]
        for item in items:
            box = item.box
            xs, ys = np.array([box.left, box.right] * 2), np.repeat([box.top, box.bottom], 2)
            corners = arc.map_to_page(width - xs, height - ys) if is_outward else arc.map_to_page(xs, ys)
            item.box = Box(*cv2.boundingRect(corners.astype(np.float32)))
        token.box = Box.from_boxes(item.box for item in items)
    return tokens
