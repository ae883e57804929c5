"""Removes the unlit segments of a liquid-crystal display, which show as faint 8s before the reading."""

import re
from collections.abc import Sequence

import numpy as np

from digitlens.document.records import Box, Token

_LEADING_EIGHTS = re.compile(r"(?:8[.,]?)+(?=\d)")
_MAX_CONTRAST_RATIO = 0.33  # of unlit segments to lit ones


def remove_ghost_segments(tokens: Sequence[Token], image: np.ndarray) -> None:
    """Remove from each number the leading 8s, and their points, that are far fainter in `image` than its digits."""
    for token in tokens:
        if not (token.is_number and token.confidence < 1 and (eights := _LEADING_EIGHTS.match(token.text))):
            continue
        if len(token.characters) != len(token.text):
            continue
        digits = [
            (index, character.box) for index, character in enumerate(token.characters) if character.text.isdecimal()
        ]
        max_contrast = _MAX_CONTRAST_RATIO * min(
            _measure_contrast(image, box, 0) for index, box in digits if index >= eights.end()
        )
        start = next(i for i, box in digits if i >= eights.end() or _measure_contrast(image, box, 0.2) >= max_contrast)
        if start:
            token.text, token.characters, token.alternatives = token.text[start:], token.characters[start:], []
            token.box, token.evidence = Box.from_boxes(character.box for character in token.characters), None


def _measure_contrast(image: np.ndarray, box: Box, inset: float) -> float:
    """Return the range of grey levels in `box`, less the fraction `inset` of its width at each side."""
    margin = round(inset * box.width)
    area = image[max(box.top, 0) : max(box.bottom, 0), max(box.left + margin, 0) : max(box.right - margin, 0)]
    return float(np.ptp(area)) if area.size else 0.0
