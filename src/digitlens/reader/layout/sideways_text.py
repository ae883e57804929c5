"""Reads vertical text on an upright page, such as a rotated column header or a note in the margin."""

from collections.abc import Callable, Sequence

import numpy as np

from digitlens.document.records import Box, Character, Token
from digitlens.reader.layout.numbers import join_numbers
from digitlens.reader.layout.orientation import RecogniseRegions, measure_legibility, rotate_image, unrotate_box
from digitlens.reader.regions import TextRegion

_MAX_ATTEMPTS = 200
_SIDE_MARGIN, _END_MARGIN = 1.5, 1.5  # around a kernel, in kernel widths
_MIN_LEGIBLE_COUNT, _MIN_LEGIBLE_FRACTION = 1.5, 0.75


def read_sideways_text(
    image: np.ndarray,
    kernels: Sequence[Box],
    tokens: Sequence[Token],
    detect: Callable[[np.ndarray], list[TextRegion]],
    recognise: RecogniseRegions,
) -> list[Token]:
    """Return `tokens` with those at the detector's sideways `kernels` replaced, where a rotation is more legible."""
    boxes = np.array([token.box for token in tokens]).reshape(-1, 4)
    is_kept, is_visited, sideways_tokens = np.ones(len(tokens), bool), np.zeros(len(kernels), bool), []
    kernel_boxes = np.array(kernels)
    for index, kernel in enumerate(kernels[:_MAX_ATTEMPTS]):
        if is_visited[index]:
            continue
        # The words of one line have separate kernels.
        is_in_line = ~is_visited & _find_overlapping(kernel_boxes, _pad_box(kernel, 0, 2 * kernel.width))
        line = Box.from_boxes(kernels[member] for member in np.flatnonzero(is_in_line).tolist())
        is_visited |= is_in_line
        is_covered = is_kept & _find_overlapping(boxes, _pad_box(line, line.width // 2, 0))
        covered = [tokens[member] for member in np.flatnonzero(is_covered).tolist()]
        if any(len(token.text) > 1 and token.box.width > token.box.height and not token.doubtful for token in covered):
            continue  # From afar, a column of upright text resembles a vertical line of text.
        rotated = _read_line(image, line, detect, recognise)
        legible_count, fraction = measure_legibility(rotated)
        upright_count, _ = measure_legibility([token for token in covered if not token.doubtful])
        # Lone characters are what a column of upright numbers looks like from the side.
        has_word = any(len(token.text) > 1 for token in rotated)
        if (
            has_word
            and legible_count > max(_MIN_LEGIBLE_COUNT, 1.2 * upright_count)
            and fraction >= _MIN_LEGIBLE_FRACTION
        ):
            is_kept &= ~is_covered
            sideways_tokens += rotated
    return [token for token, keep in zip(tokens, is_kept, strict=True) if keep] + sideways_tokens


def _pad_box(box: Box, horizontal: int, vertical: int) -> Box:
    left, top = max(box.left - horizontal, 0), max(box.top - vertical, 0)
    return Box(left, top, box.right + horizontal - left, box.bottom + vertical - top)


def _find_overlapping(boxes: np.ndarray, box: Box) -> np.ndarray:
    return ((boxes[:, :2] < (box.right, box.bottom)) & (boxes[:, :2] + boxes[:, 2:] > box[:2])).all(1)


def _read_line(
    image: np.ndarray, line: Box, detect: Callable[[np.ndarray], list[TextRegion]], recognise: RecogniseRegions
) -> list[Token]:
    """Return the tokens at the kernel `line`, read upwards or downwards, with boxes in the pixels of `image`."""
    area = _pad_box(line, round(_SIDE_MARGIN * line.width) + 4, round(_END_MARGIN * line.width) + 4)
    crop = image[area.top : area.bottom, area.left : area.right]
    upwards, centre = rotate_image(crop, 1), line.left + line.width / 2 - area.left
    regions = [region for region in detect(upwards) if abs(region.ys.mean() - centre) < region.height / 2]
    readings = {1: recognise(upwards, regions)}
    readings[3] = recognise(rotate_image(crop, 3), [region.rotate_180(*upwards.shape) for region in regions[::-1]])
    # Upwards is the usual direction, so it wins for symmetric text such as 986.
    quarter_turns = 3 if measure_legibility(readings[3])[0] > 1.05 * measure_legibility(readings[1])[0] else 1
    tokens = join_numbers(readings[quarter_turns])
    for token in tokens:
        items: list[Token | Character] = [token, *token.characters]
        for item in items:
            box = unrotate_box(item.box, quarter_turns, *upwards.shape)
            item.box = box._replace(left=box.left + area.left, top=box.top + area.top)
    return tokens
