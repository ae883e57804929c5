"""Flags the touching ring markers of a plot, which are read as `8` or `00`."""

from collections.abc import Sequence

import cv2
import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Token
from digitlens.reader.number_tokens import get_digit_boxes

_MIN_SUSPECT_FRACTION = 0.25  # of a page's numbers; below it the page is not searched for rings
_MIN_RING_COUNT, _MIN_DIAMETER = 4, 6
_MIN_FILL, _MAX_FILL = 0.15, 0.65  # of a ring's bounding box
_MIN_WIDTH_RATIO, _MAX_WIDTH_RATIO = 0.7, 2.0  # of a digit to a ring; a cluster of rings is wider than one


def flag_ring_markers(tokens: Sequence[Token], image: np.ndarray) -> None:
    """Flag the numbers of only zeros and eights that are as wide as several unread rings in `image`."""
    numbers = [token for token in tokens if token.is_number]
    suspects = [number for number in numbers if not number.text.strip("08") and number.confidence < 1]
    if len(suspects) <= _MIN_SUSPECT_FRACTION * len(numbers):
        return
    diameters = _measure_unread_rings(tokens, image)
    for number in suspects:
        ratios = np.median([box.width for box in get_digit_boxes(number)]) / diameters
        if ((ratios > _MIN_WIDTH_RATIO) & (ratios < _MAX_WIDTH_RATIO)).sum() >= _MIN_RING_COUNT:
            number.add_flag(Flag.MAY_BE_RINGS)


def _measure_unread_rings(tokens: Sequence[Token], image: np.ndarray) -> np.ndarray:
    """Return the diameters of the round, hollow components of `image` that lie in no letter or digit of `tokens`."""
    mask = cv2.threshold(image, 0, 1, cv2.THRESH_OTSU)[1]
    ink = mask if cv2.mean(mask)[0] < 0.5 else 1 - mask
    for box in (token.box for token in tokens if any(map(str.isalnum, token.text))):
        ink[max(box.top, 0) : max(box.bottom, 0), max(box.left, 0) : max(box.right, 0)] = 0
    lefts, tops, widths, heights, areas = cv2.connectedComponentsWithStats(ink)[2][1:].T
    is_round = (widths >= _MIN_DIAMETER) & (np.abs(widths - heights) <= 0.1 * widths + 1)
    is_hollow = (ink[tops + heights // 2, lefts + widths // 2] == 0) & (ink[tops, lefts] == 0)
    fill = areas / (widths * heights)
    return widths[is_round & is_hollow & (fill > _MIN_FILL) & (fill < _MAX_FILL)]
