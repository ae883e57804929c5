"""The ruling lines of a form or page, at working size: extraction, outline, and alignment of two sets of lines."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from digitlens.imageops.morphology import create_box_kernel

SHORT_LINE_LENGTH = 25
LONG_LINE_LENGTH = 51  # longer than a pen stroke
_MIN_LINE_INTENSITY = 22
_MIN_GRID_AREA_FRACTION = 0.15
_MAX_SKIPPED_LINES = 4
_MAX_LINE_WEIGHT = 2.5
_OFFSET_SCALE = 70  # A shift of this many pixels must match one more line to be preferred.
_SLOPES = np.linspace(-0.06, 0.06, 49)


def extract_lines(foreground: np.ndarray, width: float, height: float) -> np.ndarray:
    """Return the runs of `foreground` of at least `width` x `height` (one of which is 1), allowing a slight slope."""
    dilated = cv2.dilate(foreground, create_box_kernel(3, 1) if height > width else create_box_kernel(1, 3))
    return cv2.min(
        foreground, cv2.morphologyEx(dilated, cv2.MORPH_OPEN, create_box_kernel(int(width) | 1, int(height) | 1))
    )


def extract_ruling_lines(foreground: np.ndarray, min_length: int = SHORT_LINE_LENGTH) -> np.ndarray:
    """Return the horizontal and vertical lines of `foreground`. A word is wider than tall, hence the two lengths."""
    return cv2.max(extract_lines(foreground, min_length + 6, 1), extract_lines(foreground, 1, min_length))


def mask_ruled_area(foreground: np.ndarray) -> np.ndarray:
    """Return a mask of the convex hull of the long ruling lines in `foreground`, with a margin."""
    lines = cv2.inRange(extract_ruling_lines(foreground, LONG_LINE_LENGTH), _MIN_LINE_INTENSITY, 255)
    if lines.any():
        cv2.fillConvexPoly(lines, cv2.convexHull(cv2.findNonZero(lines)), 255)
    return cv2.dilate(lines, create_box_kernel(9, 9))


def find_grid_corners(foreground: np.ndarray) -> np.ndarray | None:
    """Return the corners, clockwise from the top left, of the largest closed grid, if it fills much of the image."""
    lines = cv2.dilate(cv2.inRange(extract_ruling_lines(foreground), _MIN_LINE_INTENSITY, 255), create_box_kernel(3, 3))
    contours, _ = cv2.findContours(lines, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    contour = max(contours, key=cv2.contourArea, default=None)
    if contour is None or cv2.contourArea(contour) < _MIN_GRID_AREA_FRACTION * foreground.size:
        return None
    if len(hull := cv2.convexHull(contour)) < 4:
        return None
    corners = cv2.approxPolyN(hull, 4, ensure_convex=False).reshape(-1, 2).astype(np.float32)
    offsets = corners - corners.mean(0)
    corners = corners[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]
    return np.roll(corners, -corners.sum(1).argmin(), 0)


def estimate_shear(foreground: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 transform, about the image's centre, that makes its long ruling lines parallel to the axes."""
    matrix, centre = np.eye(3), np.array(foreground.shape[::-1]) / 2
    for axis, size in enumerate([(1, SHORT_LINE_LENGTH), (SHORT_LINE_LENGTH, 1)]):
        points = np.argwhere(extract_lines(foreground, *size) > 50)[:, ::-1] - centre
        if len(points):
            across, along = points[:, axis] + 2 * centre.max(), points[:, 1 - axis]
            sharpness = [np.square(np.bincount((across + slope * along).astype(int))).sum() for slope in _SLOPES]
            slope = _SLOPES[np.argmax(sharpness)]
            matrix[axis, [1 - axis, 2]] = slope, -slope * centre[1 - axis]
    return matrix


class LineSequence(NamedTuple):
    """Parallel ruling lines in order, with `weights` that grow with length and darkness and have a median of 1."""

    positions: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_foreground(cls, foreground: np.ndarray, axis: int) -> Self:
        """Find the vertical (`axis` 0) or horizontal (`axis` 1) lines as peaks of their projection profile."""
        lines = extract_lines(cv2.transpose(foreground) if axis else foreground, 1, LONG_LINE_LENGTH)
        mask = cv2.dilate(cv2.inRange(lines, _MIN_LINE_INTENSITY, 255), create_box_kernel(5, 1))
        profile = cv2.GaussianBlur(mask.sum(0, keepdims=True) / 255, (0, 0), 1.5)
        is_peak = (profile == cv2.dilate(profile, create_box_kernel(9, 1))) & (np.diff(profile, prepend=0) > 0)
        positions = np.flatnonzero(is_peak & (profile > max(0.2 * profile.max(), LONG_LINE_LENGTH / 2)))
        strengths = np.sqrt(cv2.blur(lines.sum(0, keepdims=True, dtype=float), (7, 1))[0, positions])
        weights = (strengths / np.median(strengths)).clip(0, _MAX_LINE_WEIGHT) if len(positions) else strengths
        return cls(positions.astype(float), weights)

    def match_lines(self, other: Self) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of corresponding lines here and in `other`, found by dynamic programming.

        Each matched pair is rewarded, and each change of spacing penalised. So a regular grid is matched from end to
        end, whereas local correlation matches it equally well one row or column off.
        """
        if not len(self.positions) or not len(other.positions):
            return np.empty(0), np.empty(0)
        rewards = np.minimum.outer(self.weights, other.weights)
        offsets = np.abs(np.subtract.outer(self.positions, other.positions))
        scores = rewards - 0.003 * offsets - (offsets / _OFFSET_SCALE) ** 2
        predecessors = np.full(scores.shape, -1)
        indices = np.arange(len(other.positions))
        previous = indices - np.arange(1, _MAX_SKIPPED_LINES + 2)[:, None]
        other_gaps = np.where(previous >= 0, other.positions - other.positions[previous.clip(0)], np.inf)
        for index, position in enumerate(self.positions):
            for earlier in range(max(index - _MAX_SKIPPED_LINES - 1, 0), index):
                gap = position - self.positions[earlier]
                penalties = 0.5 * ((other_gaps - gap) / (0.2 * gap + 3)) ** 2
                totals = scores[earlier, previous.clip(0)] + rewards[index] - penalties
                is_better = totals.max(0) > scores[index]
                scores[index, is_better] = totals.max(0)[is_better]
                predecessors[index, is_better] = (earlier * len(indices) + previous[totals.argmax(0), indices])[
                    is_better
                ]
        path = [int(scores.argmax())]
        while predecessors.flat[path[-1]] >= 0:
            path.append(int(predecessors.flat[path[-1]]))
        own_indices, other_indices = np.divmod(path[::-1], len(indices))
        return self.positions[own_indices], other.positions[other_indices]
