"""Flags numbers that the edge of the page, its binding or the requested region may have cut."""

from collections.abc import Sequence
from statistics import median

import cv2
import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Token
from digitlens.images import convert_to_greyscale
from digitlens.notation import compute_value_key
from digitlens.reader.detection.detector import is_line_crop
from digitlens.reader.layout.numbers.joining import join_numbers
from digitlens.reader.layout.orientation import rotate_image
from digitlens.reader.number_tokens import measure_height
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.recognition.cascade import RegionRecogniser
from digitlens.reader.regions import TextRegion

# Distances in digit heights.
_TOUCHING_MARGIN = 0.03
_MAX_SIDE_MARGIN = 0.4  # At a wider margin, a further character would show.
_MAX_TRIMMED_MARGIN = 1.0
_MAX_REGION_MARGIN, _CONTEXT = 1.0, 3.0
_MAX_POINT_WIDTH = 0.4
_SHADOW_WIDTH = 12

_MIN_PAGE_NUMBER_COUNT = 10
_MAX_SHADOW_BRIGHTNESS = 0.8  # relative to the paper beside it


def flag_truncated_numbers(page: RecognisedPage, pixels: np.ndarray, area: Box, recogniser: RegionRecogniser) -> None:
    """Flag the numbers of `page` that continue, or may continue, beyond `area`: the part of `pixels` that was read."""
    numbers = [token for token in page.tokens if token.is_number and token.confidence < 1]
    if not numbers or (is_line_crop(pixels.shape) and (area.height, area.width) == pixels.shape[:2]):
        return
    height, width = page.image.shape
    # Each array has the left, top, right and bottom side of the upright page in its last axis.
    boxes = np.array([(t.box.left, t.box.top, width - t.box.right, height - t.box.bottom) for t in page.tokens])
    heights = np.array([measure_height(number) for number in numbers])
    margins = boxes[[token.is_number and token.confidence < 1 for token in page.tokens]] / heights[:, None]
    outside = np.roll(
        [area.left, area.top, pixels.shape[1] - area.right, pixels.shape[0] - area.bottom], page.quarter_turns
    )
    # An image that was trimmed to its text has a narrow margin on the opposite side too.
    is_trimmed = np.roll(boxes.min(0), 2) <= _MAX_TRIMMED_MARGIN * median(heights.tolist())
    touching_margin = _TOUCHING_MARGIN if len(numbers) >= _MIN_PAGE_NUMBER_COUNT else -np.inf
    max_margins = np.where(is_trimmed, [touching_margin, -np.inf] * 2, [_MAX_SIDE_MARGIN, _TOUCHING_MARGIN] * 2)
    if not is_line_crop(pixels.shape):  # A line crop is expected to be tight.
        is_at_page_edge = ((outside == 0) & (margins <= max_margins)).any(1)
        for index in np.flatnonzero(is_at_page_edge | _find_numbers_in_binding(page.image, numbers, heights)):
            numbers[index].add_flag(Flag.CUT_OFF)
    near_region_edge = np.flatnonzero(((outside > 0) & (margins <= [_MAX_REGION_MARGIN, 0.1] * 2)).any(1))
    if len(near_region_edge):
        padding = np.minimum(outside, round(_CONTEXT * heights[near_region_edge].max()))
        left, top, right, bottom = np.roll(padding, -page.quarter_turns)
        context = pixels[area.top - top : area.bottom + bottom, area.left - left : area.right + right]
        image = rotate_image(convert_to_greyscale(context), page.quarter_turns)
        for index in near_region_edge:
            number = numbers[index]
            box = number.box._replace(left=number.box.left + int(padding[0]), top=number.box.top + int(padding[1]))
            if not _is_complete(number, box, image, recogniser):
                number.add_flag(Flag.CUT_OFF)


def _find_numbers_in_binding(image: np.ndarray, numbers: Sequence[Token], heights: np.ndarray) -> np.ndarray:
    """Return a mask of the `numbers` that lie in the shadow of a binding and are shorter than the page's usual."""
    lengths = np.array([len(number.text) for number in numbers])
    is_short = lengths < median(lengths.tolist())
    if len(numbers) < _MIN_PAGE_NUMBER_COUNT or not is_short.any():
        return np.zeros(len(numbers), bool)
    step = max(1, int(median(heights.tolist())) // 2)  # Below, two samples make a digit height.
    paper = np.quantile(image[:: max(1, len(image) // 64), ::step], 0.75, axis=0)
    paper = cv2.medianBlur(paper.astype(np.uint8)[None], 3)  # removes ruling lines
    window = np.ones((1, 4 * _SHADOW_WIDTH + 1))
    brightness, darkest = (paper / cv2.dilate(paper, window).clip(1))[0], cv2.erode(paper, window)[0]
    # A shadow fades gradually, whereas a shaded column has a sharp edge.
    is_penumbra = (brightness > _MAX_SHADOW_BRIGHTNESS) & (brightness < 0.95)
    is_gradual = cv2.boxFilter(is_penumbra[None].astype(np.float32), -1, window.shape[::-1], normalize=False)[0] >= 4
    is_shadow = (brightness <= _MAX_SHADOW_BRIGHTNESS) & is_gradual & (paper[0] <= 1.04 * darkest)
    spans = (slice(max(number.box.left // step - 2, 0), max(number.box.right // step + 3, 0)) for number in numbers)
    return is_short & [is_shadow[span].any() for span in spans] if is_shadow.any() else np.zeros(len(numbers), bool)


def _is_complete(number: Token, box: Box, image: np.ndarray, recogniser: RegionRecogniser) -> bool:
    """Return whether `number`, at `box` in `image`, is read the same with its surroundings."""
    height = measure_height(number)
    xs = np.clip([box.left - _CONTEXT * height, box.right + _CONTEXT * height], 0, image.shape[1])
    tokens = join_numbers(recogniser.recognise(image, TextRegion(xs, np.full(2, box.top + box.height / 2), height)))
    margin = _MAX_POINT_WIDTH * height
    nearby = [t for t in tokens if t.is_number and t.box.left < box.right + margin and box.left - margin < t.box.right]
    return [_get_key(token) for token in nearby] == [_get_key(number)]


def _get_key(token: Token) -> str:
    return compute_value_key(token.text).replace(".", "").replace(",", "")
