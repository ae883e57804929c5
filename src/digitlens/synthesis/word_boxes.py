"""Word-level annotations of an image: the ground truth of the text detector."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

# "exact": the box supervises presence and geometry. "approximate": there is text, but the box is an estimate.
# "ignored": the detector may report text in the box or not.
type Supervision = Literal["exact", "approximate", "ignored"]
_NON_TEXT = re.compile(r"\.{3,}|[○●✓]")  # Leader dots, rings and ticks separate words as spaces do.


@dataclass(frozen=True)
class Word:
    text: str
    corners: np.ndarray  # (4, 2), clockwise from the top left of the upright text
    supervision: Supervision = "exact"

    @classmethod
    def from_box(cls, text: str, box: Sequence[float] | np.ndarray, supervision: Supervision = "exact") -> "Word":
        """Return the word whose axis-aligned `box` is (left, top, right, bottom)."""
        left, top, right, bottom = box
        return cls(text, np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float), supervision)

    @property
    def height(self) -> float:
        """The distance between the midpoints of the top and bottom edges."""
        (x0, y0), (x1, y1), (x2, y2), (x3, y3) = self.corners.tolist()
        return math.hypot(x0 + x1 - x2 - x3, y0 + y1 - y2 - y3) / 2


@dataclass(frozen=True)
class PageSample:
    pixels: np.ndarray  # uint8 greyscale
    words: list[Word]


def split_words(text: str, boxes: np.ndarray, top: float, bottom: float) -> list[Word]:
    """Return the space-separated words of `text` that contain a letter or digit. `boxes` has a row per character."""
    words, start = [], 0
    lefts, rights = boxes[:, 0].tolist(), boxes[:, 2].tolist()
    for token in _NON_TEXT.sub(lambda match: " " * len(match[0]), text).split(" "):
        end = start + len(token)
        if any(character.isalnum() for character in token):
            words.append(Word.from_box(token, (min(lefts[start:end]), top, max(rights[start:end]), bottom)))
        start = end + 1
    return words


def scale_words(words: Sequence[Word], scale: float, dx: float, dy: float) -> list[Word]:
    """Return `words` scaled about the origin, then translated by (`dx`, `dy`)."""
    return [Word(word.text, word.corners * scale + (dx, dy), word.supervision) for word in words]


def transform_words(words: Sequence[Word], homography: np.ndarray) -> list[Word]:
    """Return `words` mapped through the 3 x 3 `homography`."""
    if not words:
        return []
    corners = cv2.perspectiveTransform(np.array([word.corners for word in words]), homography)
    return [Word(word.text, mapped, word.supervision) for word, mapped in zip(words, corners, strict=True)]
