"""Segmentation of a foreground map into lines and glyphs."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

FOREGROUND_THRESHOLD = 0.16
_MIN_MASS_FRACTION = 0.02  # of a typical glyph's foreground mass; a full stop has about three times as much
_SLOPES = np.tan(np.radians(sorted(np.arange(-5, 5.01, 0.1), key=abs)))


@dataclass(frozen=True, slots=True)
class Glyph:
    """A bounding box and the glyph's foreground within it, excluding that of its neighbours."""

    left: int
    top: int
    foreground: np.ndarray

    @property
    def width(self) -> int:
        return self.foreground.shape[1]

    @property
    def height(self) -> int:
        return self.foreground.shape[0]

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def bottom(self) -> int:
        return self.top + self.height

    def merge(self, other: Glyph) -> Glyph:
        left, top = min(self.left, other.left), min(self.top, other.top)
        ink = np.zeros((max(self.bottom, other.bottom) - top, max(self.right, other.right) - left), np.float32)
        for part in (self, other):
            window = ink[part.top - top : part.bottom - top, part.left - left : part.right - left]
            np.maximum(window, part.foreground, out=window)
        return Glyph(left, top, ink)

    def split(self, count: int) -> list[Glyph]:
        """Split into `count` glyphs of similar width, at local minima of the vertical projection profile."""
        profile, pitch = self.foreground.sum(axis=0), self.width / count
        cuts = [0]
        for nominal_cut in np.arange(1, count) * pitch:
            start = max(cuts[-1] + 1, round(nominal_cut - 0.3 * pitch))
            cuts.append(start + int(profile[start : round(nominal_cut + 0.3 * pitch) + 1].argmin()))
        parts = []
        for start, end in zip(cuts, [*cuts[1:], self.width], strict=True):
            if (rows := np.flatnonzero(self.foreground[:, start:end].any(axis=1))).size:
                ink = self.foreground[rows[0] : rows[-1] + 1, start:end]
                parts.append(Glyph(self.left + start, self.top + int(rows[0]), ink))
        return parts


def estimate_text_height(glyphs: list[Glyph]) -> float:
    """Return the height of the taller `glyphs` (digits and capitals), ignoring punctuation."""
    heights = np.array([glyph.height for glyph in glyphs])
    return float(np.quantile(heights[heights > 0.4 * np.quantile(heights, 0.98)], 0.75))


def find_components(foreground: np.ndarray, threshold: float = FOREGROUND_THRESHOLD) -> list[Glyph]:
    """Return the connected components above `threshold`, except noise, each with a one-pixel antialiased border."""
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(
        (foreground > threshold).astype(np.uint8), connectivity=8
    )
    masses = np.bincount(labels.astype(np.intp).ravel(), foreground.ravel(), count)[1:]
    if not masses.size:
        return []
    sorted_masses = np.sort(masses)
    typical_mass = sorted_masses[np.searchsorted(np.cumsum(np.sqrt(sorted_masses)), np.sqrt(sorted_masses).sum() / 2)]
    components = []
    for label in np.flatnonzero(masses >= _MIN_MASS_FRACTION * typical_mass) + 1:
        left, top, width, height = boxes[label, :4].tolist()
        area = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
        component_mask = labels[area] == label
        if foreground[area][component_mask].max() > threshold + 0.1:
            dilated_mask = cv2.dilate(component_mask.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
            components.append(
                Glyph(
                    area[1].start,
                    area[0].start,
                    foreground[area] * (component_mask | (dilated_mask & (labels[area] == 0))),
                )
            )
    return components


def find_glyphs(components: list[Glyph]) -> list[Glyph]:
    """Merge one line's `components` into glyphs, from left to right. An i or a % has several components."""
    glyphs: list[Glyph] = []
    height = estimate_text_height(components) if components else 0
    for component in sorted(components, key=lambda component: component.left):
        glyphs.append(component)
        while len(glyphs) > 1 and _should_merge(glyphs[-2], glyphs[-1], height):
            glyphs[-2:] = [glyphs[-2].merge(glyphs[-1])]
    return _merge_fragments(glyphs)


def _merge_fragments(glyphs: list[Glyph]) -> list[Glyph]:
    """Merge neighbours whose gap is under half the median gap, if the result is no wider than a glyph."""
    if len(glyphs) < 8:
        return glyphs
    median_gap = np.median([second.left - first.right + 2 for first, second in pairwise(glyphs)])
    max_width = np.quantile([glyph.width for glyph in glyphs], 0.9)
    merged = glyphs[:1]
    for glyph in glyphs[1:]:
        last = merged[-1]
        if glyph.left - last.right + 2 <= median_gap / 2 and glyph.right - last.left <= max_width:
            merged[-1] = last.merge(glyph)
        else:
            merged.append(glyph)
    return merged


def _should_merge(first: Glyph, second: Glyph, height: float) -> bool:
    """Return whether two components overlap in most columns, or are adjacent and jointly narrow."""
    # Subtracting 2 removes the antialiased borders.
    overlap = min(first.right, second.right) - max(first.left, second.left) - 2
    merged_width = max(first.right, second.right) - min(first.left, second.left) - 2
    min_width = min(first.width, second.width) - 2
    return overlap > 0.5 * max(1, min_width) or (overlap >= 0 and merged_width <= 0.75 * (height - 2))


def find_lines(foreground: np.ndarray, threshold: float = FOREGROUND_THRESHOLD) -> list[list[Glyph]]:
    """Return a page's glyphs by line. Skew may be up to 5 degrees; ruling lines and page edges are ignored."""
    components = find_components(foreground, threshold)
    if not components:
        return []
    height = float(np.quantile([component.height for component in components], 0.7))
    components = [
        component for component in components if component.height < 4 * height and component.width < 12 * height
    ]
    if not components:
        return []
    xs, ys, heights = np.array([(p.left + p.width / 2, p.top + p.height / 2, p.height) for p in components]).T
    is_tall = heights > 0.5 * height
    ys = ys - xs * _estimate_slope(xs[is_tall], ys[is_tall], height)
    ys -= ys.min() - heights.max()
    # Only the centres of tall components count, so that descenders and dots don't bridge two lines.
    profile = np.zeros(int(ys.max() + heights.max()) + 2, bool)
    for y, size in zip(ys[is_tall], heights[is_tall], strict=True):
        profile[int(y - size / 5) : int(y + size / 5) + 1] = True
    starts, ends = np.flatnonzero(np.diff(profile, prepend=False, append=False)).reshape(-1, 2).T
    lines: list[list[Glyph]] = [[] for _ in starts]
    for component, y in zip(components, ys, strict=True):
        gaps = np.maximum(starts - y, y - ends)
        if gaps.size and gaps.min() < 0.7 * height:
            lines[gaps.argmin()].append(component)
    return [find_glyphs(line) for line in lines]


def _estimate_slope(xs: np.ndarray, ys: np.ndarray, height: float) -> float:
    """Return the slope that gives the component centres (`xs`, `ys`) the sharpest projection profile."""

    def compute_sharpness(slope: float) -> float:
        positions = (ys - xs * slope) / (height / 8)
        counts = np.convolve(np.bincount((positions - positions.min()).astype(int)), (1, 2, 3, 2, 1))
        return float(counts @ counts)

    return float(max(_SLOPES, key=compute_sharpness)) if len(xs) > 2 else 0.0
