"""Token geometry as parallel arrays, the input of table structure recognition."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from digitlens.document.records import Token
from digitlens.reader.detection.merging import compute_weighted_median


class Bounds(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: Bounds, tolerance: float) -> bool:
        """Return whether the intersection with `other` is wider and taller than `tolerance`."""
        width = min(self.right, other.right) - max(self.left, other.left)
        return min(width, min(self.bottom, other.bottom) - max(self.top, other.top)) > tolerance


@dataclass(frozen=True, slots=True)
class TokenBoxes:
    """One entry for each token. `height` is the median height of its characters."""

    index: np.ndarray  # into the page's tokens
    left: np.ndarray
    right: np.ndarray
    centre_y: np.ndarray
    height: np.ndarray
    length: np.ndarray  # in characters
    character_confidence: np.ndarray  # from 0 to 1: the confidence for each character
    is_number: np.ndarray

    @classmethod
    def from_tokens(cls, tokens: Sequence[Token]) -> Self:
        rows = []
        for index, token in enumerate(tokens):
            box, length = token.box, len(token.text)
            heights = sorted(c.box.height for c in token.characters if c.text.isalnum())
            character_confidence = token.confidence ** (1 / length) if heights or token.confidence == 1 else 0.0
            height = heights[len(heights) // 2] if heights else box.height
            rows.append(
                (
                    index,
                    box.left,
                    box.right,
                    box.top + box.height / 2,
                    height,
                    length,
                    character_confidence,
                    token.is_number,
                )
            )
        indices, left, right, centre_y, text_heights, lengths, confidences, is_number = (
            np.array(rows, float).reshape(-1, 8).T
        )
        return cls(indices.astype(int), left, right, centre_y, text_heights, lengths, confidences, is_number > 0)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, selection: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[selection] for field in fields(self)))

    @property
    def centre_x(self) -> np.ndarray:
        return (self.left + self.right) / 2

    @property
    def text_height(self) -> float:
        """The weighted median height of the numbers. Larger ones weigh more, so that small print does not dominate."""
        weights = (
            (self.character_confidence**2 + 1e-3) * self.length * self.height**2 * np.where(self.is_number, 1, 0.1)
        )
        return compute_weighted_median(self.height, np.minimum(weights, 8 * np.quantile(weights, 0.75)))

    @property
    def corners(self) -> np.ndarray:
        """Rows of (left, top, right, bottom)."""
        return np.column_stack(
            [self.left, self.centre_y - self.height / 2, self.right, self.centre_y + self.height / 2]
        )

    def scale(self, factor: float) -> Self:
        lengths = {name: factor * getattr(self, name) for name in ("left", "right", "centre_y", "height")}
        return replace(self, **lengths)

    def is_inside(self, bounds: Bounds) -> np.ndarray:
        centre_x = self.centre_x
        return (
            (centre_x >= bounds.left)
            & (centre_x < bounds.right)
            & (self.centre_y >= bounds.top)
            & (self.centre_y < bounds.bottom)
        )


def sort_into_lines(corners: Sequence[Sequence[float]]) -> list[list[int]]:
    """Return the indices of `corners` (left, top, right, bottom) as lines of text, in reading order."""
    lines: list[list[int]] = []
    limit = -np.inf
    tolerance = 0.7 * max((bottom - top for _, top, _, bottom in corners), default=0)
    for y, index in sorted(((top + bottom) / 2, index) for index, (_, top, _, bottom) in enumerate(corners)):
        if y > limit:
            lines.append([])
        lines[-1].append(index)
        limit = y + tolerance
    return [sorted(line, key=lambda index: corners[index][0]) for line in lines]


def join_into_lines(texts: Sequence[str], corners: np.ndarray) -> list[str]:
    """Return the lines that `texts` form, with spaces except where a number touches its neighbour."""
    boxes, parts = corners.tolist(), []
    for line in sort_into_lines(boxes):
        parts.append(texts[line[0]])
        for before, after in pairwise(line):
            is_split_word = any(map(str.isdecimal, texts[before][-1] + texts[after][0]))
            parts[-1] += " " * (not is_split_word or boxes[after][0] - boxes[before][2] > 0.2) + texts[after]
    return parts
