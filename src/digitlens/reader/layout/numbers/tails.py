"""Removes the tail of a handwritten 7 or 9 that was detected apart from its digit and read as a 1."""

from collections.abc import Sequence

import cv2
import numpy as np

from digitlens.document.records import Box, Token

_TAIL_TEXTS, _DESCENDING_DIGITS = ("1", "/", "|", "l"), "479"
_MAX_DISTANCE = 0.6  # from the digit's box to the tail's, in digit heights


def remove_digit_tails(tokens: Sequence[Token], image: np.ndarray) -> list[Token]:
    """Return `tokens` without the lone strokes whose ink in `image` continues a 4, 7 or 9 above them."""
    strokes = [token for token in tokens if token.text in _TAIL_TEXTS and token.confidence < 1]
    if not strokes:
        return list(tokens)
    digits = [c.box for t in tokens if len(t.text) > 1 for c in t.characters if c.text in _DESCENDING_DIGITS]
    lefts, tops, widths, heights = np.array(digits).reshape(-1, 4).T
    tails = set()
    for stroke in strokes:
        box = stroke.box
        is_below = (box.top + box.height / 2 > tops + heights) & (box.top < tops + (1 + _MAX_DISTANCE) * heights)
        is_aligned = (box.right > lefts - widths / 2) & (box.left < lefts + widths)
        if any(_is_connected(image, digits[index], box) for index in np.flatnonzero(is_below & is_aligned)):
            tails.add(id(stroke))
    return [token for token in tokens if id(token) not in tails]


def _is_connected(image: np.ndarray, digit: Box, stroke: Box) -> bool:
    """Return whether one connected stroke of ink runs from the middle of `digit` to the middle of `stroke`."""
    area = Box.from_boxes([digit, stroke])
    top, bottom = max(digit.top + digit.height // 2, 0), stroke.top + stroke.height // 2
    crop = image[top : max(bottom, 0), max(area.left, 0) : max(area.right, 0)]
    if not crop.size:
        return False
    mask = cv2.threshold(crop, 0, 1, cv2.THRESH_OTSU)[1]
    ink = mask if mask.mean() < 0.5 else 1 - mask
    is_rule = ink.mean(0) > 0.98  # A ruling line is vertical, whereas a tail slants.
    labels = cv2.connectedComponents(ink * ~is_rule)[1]
    return bool(np.intersect1d(labels[0], labels[-1]).any())
