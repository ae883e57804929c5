"""Groups tokens into lines, in reading order."""

import math
from bisect import bisect_left, insort
from collections.abc import Sequence

import numpy as np

from digitlens.document.records import Line, Token

_GAP_COST, _MAX_COSTED_GAP = 0.004, 25  # Between equally close lines, the gap in text heights decides.


def group_into_lines(
    ends: np.ndarray, skew: float, max_vertical_offset: float, gap: float = math.inf, size_ratio: float = math.inf
) -> list[list[int]]:
    """Group `ends`, rows of (left x, left y, right x, right y, height), into lines; return their indices, top down.

    From left to right, each item joins the line whose last item is vertically closest after removing `skew`, within the
    limits on vertical offset and `gap` (both in text heights) and on `size_ratio`. Comparing with the last item only
    allows curved lines.
    """
    groups: list[list[int]] = []
    # The (y, group index, right x, height) of each line's end, sorted, so that only nearby lines are compared.
    line_ends: list[tuple[float, int, float, float]] = []
    rows, max_height = ends.tolist(), 0.0
    for index in np.argsort(ends[:, 0], kind="stable").tolist():
        left, left_y, right, right_y, height = rows[index]
        y, end_y, max_height = left_y - left * skew, right_y - right * skew, max(max_height, height)
        radius = (max_vertical_offset + _GAP_COST * _MAX_COSTED_GAP) * min(max_height, size_ratio * height)
        first, stop = bisect_left(line_ends, (y - radius,)), bisect_left(line_ends, (y + radius, math.inf))
        best_cost, best_offset, best = math.inf, math.inf, None
        for line_end in line_ends[first:stop]:
            line_y, _, line_x, line_height = line_end
            smaller, larger = (height, line_height) if height < line_height else (line_height, height)
            line_gap = (left - line_x) / larger
            if line_gap > gap * size_ratio:  # No later item can join this line.
                del line_ends[bisect_left(line_ends, line_end)]
            elif line_gap <= gap and larger <= size_ratio * smaller:
                offset = abs(line_y - y) / larger
                if (cost := offset + _GAP_COST * min(max(line_gap, 0), _MAX_COSTED_GAP)) < best_cost:
                    best_cost, best_offset, best = cost, offset, line_end
        if best is None or best_offset > max_vertical_offset:
            insort(line_ends, (end_y, len(groups), right, height))
            groups.append([index])
            continue
        line_y, group_index, line_x, line_height = line_ends.pop(bisect_left(line_ends, best))
        # A short item's y is noisy, so it updates the line's y with a lower weight.
        weight = min(1.0, 0.5 + (right - left) / (8 * height))
        line_y, line_height = line_y + weight * (end_y - line_y), line_height + weight * (height - line_height)
        insort(line_ends, (line_y, group_index, max(line_x, right), line_height))
        groups[group_index].append(index)
    deskewed_ys = (ends[:, 1] - ends[:, 0] * skew).tolist()
    return sorted(groups, key=lambda members: sum(deskewed_ys[index] for index in members) / len(members))


def _get_endpoints(token: Token) -> tuple[float, ...]:
    """Return the ends of the centre line of `token`, and its text height, which is NaN for punctuation."""
    box, boxes = token.box, [character.box for character in token.characters if character.text.isalnum()]
    if not boxes or abs(boxes[-1].top - boxes[0].top) > box.width:  # The latter is sideways text.
        is_punctuation = bool(token.characters) and not boxes and box.height < 2 * box.width
        centre = box.top + box.height / 2
        return box.left, centre, box.right, centre, math.nan if is_punctuation else box.height
    first, last = boxes[0], boxes[-1]
    height = max(box.height for box in boxes)
    return box.left, first.top + first.height / 2, box.right, last.top + last.height / 2, height


def arrange_lines(tokens: Sequence[Token], skew: float = 0.0) -> list[Line]:
    """Group `tokens` into lines in reading order, on a page whose text has the slope `skew`."""
    if len(tokens) < 2:
        return [Line([token]) for token in tokens]
    ends = np.array([_get_endpoints(token) for token in tokens])
    if (is_punctuation := np.isnan(ends[:, 4])).any():  # A dash or a star joins a line as if it had the usual height.
        heights = [token.box.width for token in tokens] if is_punctuation.all() else ends[~is_punctuation, 4]
        ends[is_punctuation, 4] = np.median(heights)
    groups = group_into_lines(ends, skew, max_vertical_offset=0.62, size_ratio=3.5)
    return [Line([tokens[index] for index in members]) for members in groups]
