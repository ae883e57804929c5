"""The input of the table structure network: a page's tokens, their nearest neighbours, and features of both.

Lengths are in text heights, that is, heights of a typical digit on the page.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

MASK_SCALE = 4  # pixels per text height in the masks of ruling lines
NEIGHBOUR_COUNT = 8  # left, right, then three above and three below: at the left end, the right end and off axis
NODE_FEATURE_COUNT, EDGE_FEATURE_COUNT = 97, 44


class NodeOutput(IntEnum):
    """The network's logits for a token."""

    IN_TABLE = 0  # in a cell or in the caption
    CAPTION = 1
    HEADER = 2
    SPANS_COLUMNS = 3  # its cell does, or the token joins the text of several cells
    SPANS_ROWS = 4
    LINES_ARE_BORDERS = 5  # false on squared or lined paper


class EdgeOutput(IntEnum):
    """The network's logits for a token and one of its neighbours."""

    SAME_TABLE = 0
    SAME_CELL = 1
    SAME_ROW = 2
    SAME_COLUMN = 3


class PageGeometry(NamedTuple):
    """All that structure recognition uses of a page. `boxes` has rows of (left, top, right, bottom)."""

    texts: Sequence[str]
    boxes: np.ndarray
    is_number: np.ndarray
    confidences: np.ndarray  # per character
    horizontal_lines: np.ndarray  # boolean masks at MASK_SCALE
    vertical_lines: np.ndarray


class TokenGraph(NamedTuple):
    nodes: np.ndarray  # (tokens, NODE_FEATURE_COUNT)
    neighbours: np.ndarray  # (tokens, NEIGHBOUR_COUNT); a missing neighbour is the token itself
    edges: np.ndarray  # (tokens, NEIGHBOUR_COUNT, EDGE_FEATURE_COUNT)


_TEXT_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"\d",
        r"\d[.,]\d",
        r"\d[-/:]\d",
        r"^(1[89]|20)\d\d\W*$",
        r"^\d{3}(\D|$)",
        r"^\W+$",
        r"^[$€£¥]",
        r"^[(\[]",
        r"[)\]]$",
        r"\.$",
        r":$",
        r"[-–,;/&]$",  # noqa: RUF001
        r"(?i)^(tab(\.|le|el|la)|exhibit|cuadro)",
        r"(?i)^(notes?|sources?|fig(\.|ure))\W*$",
    )
]


@lru_cache(16384)
def _describe_text(text: str) -> bytes:
    """Return the length of `text` and its binary features, one in each byte."""
    matches = (pattern.search(text) is not None for pattern in _TEXT_PATTERNS)
    return bytes((min(len(text), 255), text[0].isupper(), text[0].islower(), text.isupper(), *matches))


def _cast_rays(
    low: np.ndarray, high: np.ndarray, along: np.ndarray, rays: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Return the first token that each of `rays` (tokens, count) hits beyond its token's entry in `starts`.

    Tokens extend from `low` to `high` across the rays, and lie at `along`. A ray that hits nothing gives its own token.
    """
    first_bands, last_bands = (low * MASK_SCALE).astype(int), (high * MASK_SCALE).astype(int)
    counts = last_bands - first_bands + 1
    owners = np.repeat(np.arange(len(low)), counts)
    bands = first_bands[owners] + np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    stride = 2 * (np.abs(starts).max() + np.abs(along).max()) + 1
    keys = bands * stride + along[owners]
    order = np.argsort(keys)
    ray_bands = (rays * MASK_SCALE).astype(int)
    hits = np.searchsorted(keys[order], ray_bands * stride + starts[:, None])
    entries = order[hits.clip(max=len(order) - 1)]
    return np.where((hits < len(order)) & (bands[entries] == ray_bands), owners[entries], np.arange(len(low))[:, None])


def _find_neighbours(boxes: np.ndarray) -> np.ndarray:
    left, top, right, bottom = boxes.T
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    indices = np.arange(len(boxes))

    def select_nearest(hits: np.ndarray, costs: np.ndarray) -> np.ndarray:
        return hits[indices, np.where(hits == indices[:, None], np.inf, costs).argmin(1)]

    neighbours = []
    for sign in (-1, 1):
        rays = y[:, None] + np.array([-0.7, -0.3, 0, 0.3, 0.7]) * height.clip(0.8, 1.5)[:, None]
        hits = _cast_rays(y - 0.35 * height, y + 0.35 * height, sign * x, rays, sign * x + 0.3 * width + 0.01)
        gaps, offsets = np.abs(x[hits] - x[:, None]) - (width[hits] + width[:, None]) / 2, np.abs(y[hits] - y[:, None])
        neighbours.append(select_nearest(hits, gaps + 6 * offsets**2 + 100 * ((gaps < 0) & (offsets > 0.5))))
    inside = left[:, None] + np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * width[:, None]
    distances = np.array([0.7, 1.5, 3, 5, 8, 12, 18])
    rays = np.hstack([inside, left[:, None] - distances, right[:, None] + distances])
    for sign in (-1, 1):
        hits = _cast_rays(left, right, sign * y, rays, sign * y + 0.55 * height.clip(0.8, 1.5))
        costs = np.abs(y[hits] - y[:, None])
        neighbours += [
            select_nearest(hits[:, :3], costs[:, :3] + (0, 0.3, 0.6)),
            select_nearest(hits[:, 2:5], costs[:, 2:5] + (0.6, 0.3, 0)),
            select_nearest(hits[:, 5:], costs[:, 5:] + 0.12 * np.tile(distances, 2)),
        ]
    return np.column_stack(neighbours)


def _integrate_page(page: PageGeometry) -> np.ndarray:
    """Return the integral image of four masks: tokens, numbers, and the horizontal and vertical lines, thinned."""
    masks = np.zeros((*page.horizontal_lines.shape, 4), np.uint8)
    text_masks = masks.view(np.uint16)[..., 0]  # the first two channels, filled by one assignment
    values = np.column_stack([np.ones(len(page.boxes)), page.is_number]).astype(np.uint8).view(np.uint16)[:, 0]
    corners = np.rint(page.boxes * MASK_SCALE).astype(int).clip(0).tolist()
    for (left, top, right, bottom), value in zip(corners, values.tolist(), strict=True):
        text_masks[top:bottom, left:right] = value
    masks[1:, :, 2] = page.horizontal_lines[1:] > page.horizontal_lines[:-1]
    masks[:, 1:, 3] = page.vertical_lines[:, 1:] > page.vertical_lines[:, :-1]
    return cv2.integral(masks)


def _measure_windows(integral: np.ndarray, windows: Sequence[tuple[np.ndarray, ...]]) -> np.ndarray:
    """Return the token and number densities and the two line counts in each of `windows` (left, top, right, bottom)."""
    height, width = integral.shape[:2]
    sides = np.empty((4, *np.broadcast_shapes(*(side.shape for side in windows[0])), len(windows)), np.float32)
    for index, window in enumerate(windows):
        for axis, side in enumerate(window):
            sides[axis, ..., index] = side
    left, top, right, bottom = (sides * MASK_SCALE + 0.5).astype(np.int32)
    left, top = left.clip(0, width - 2), top.clip(0, height - 2)
    right, bottom = right.clip(left + 1, width - 1), bottom.clip(top + 1, height - 1)
    flat = integral.reshape(-1, 4)
    sums = flat.take(bottom * width + right, 0) - flat.take(bottom * width + left, 0)
    sums += flat.take(top * width + left, 0) - flat.take(top * width + right, 0)
    widths, heights = (right - left).astype(np.float32), (bottom - top).astype(np.float32)
    areas = widths * heights / 4
    measures = sums.astype(np.float32) / np.stack([areas, areas, widths / 2, heights / 2], axis=-1)
    return np.log1p(measures).reshape(*left.shape[:-1], -1)


def build_token_graph(page: PageGeometry) -> TokenGraph:
    """Return the graph of `page`, which must have at least one token."""
    neighbours, integral = _find_neighbours(page.boxes), _integrate_page(page)
    left, top, right, bottom = page.boxes.T.astype(np.float32)
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    text_features = np.frombuffer(b"".join(map(_describe_text, page.texts)), np.uint8).reshape(len(x), -1)
    lengths = np.log(text_features[:, 0].astype(np.float32))
    windows = [(left + 0.3, top, right - 0.3, bottom)]
    for near, far in ((0, 1.2), (1.2, 6), (6, 80)):
        windows += [(left - far, top, left - near, bottom), (right + near, top, right + far, bottom)]
        windows += [(left, top - far, right, top - near), (left, bottom + near, right, bottom + far)]
    windows += [(left - 0.7, y - 6, left - 0.3, y + 6), (right + 0.3, y - 6, right + 0.7, y + 6)]
    windows += [(x - 40, y - 2.5, x + 40, y - 0.5), (x - 40, y + 0.5, x + 40, y + 2.5)]
    windows += [(left + 0.3, y - 8, right - 0.3, y + 8)]
    sizes = [lengths, np.log(width + 0.1), 2 * np.log(height + 0.1), np.log(width + 0.1) - lengths]
    nodes = np.column_stack(
        [
            *sizes,
            page.is_number,
            page.confidences,
            page.confidences < 0.6,
            text_features[:, 1:],
            _measure_windows(integral, windows),
            np.ones_like(x),
        ]
    )
    is_same_shape = (text_features[neighbours] == text_features[:, None]).all(2)
    differences = [values[neighbours] - values[:, None] for values in (x, y, left, right, top, bottom)]
    other_x, other_y, other_width, other_height = (values[neighbours] for values in (x, y, width, height))
    x, y, width, height = x[:, None], y[:, None], width[:, None], height[:, None]
    gap_x = np.abs(differences[0]) - (width + other_width) / 2
    gap_y = np.abs(differences[1]) - (height + other_height) / 2
    middle_x, middle_y = x + np.sign(differences[0]) * (width + gap_x) / 2, (y + other_y) / 2
    x0, x1, y0, y1 = np.minimum(x, other_x), np.maximum(x, other_x), np.minimum(y, other_y), np.maximum(y, other_y)
    windows = [
        (x0, y - 0.5, x1, y + 0.5),
        (x0, y - 5, x1, y + 5),
        (x - width / 2, y0, x + width / 2, y1),
        (x - 12, y0, x + 12, y1),
        (middle_x - 0.2, y - 8, middle_x + 0.2, y - 0.5),
        (middle_x - 0.2, y + 0.5, middle_x + 0.2, y + 8),
        (x - 15, middle_y - 0.15, x + 15, middle_y + 0.15),
    ]
    # The spacing relative to the token's other side separates rows from wrapped lines, and columns from words.
    opposite = [1, 0, 5, 6, 7, 2, 3, 4]
    geometry = [np.arcsinh(2 * values) / 2 for values in (*differences, gap_x, gap_y)]
    geometry += [np.tanh(3 * np.abs(differences[index])) for index in (0, 2, 3)]
    geometry += [np.tanh(2 * (np.abs(differences[1]) - np.abs(differences[1])[:, opposite]))]
    geometry += [np.tanh(gap_x - gap_x[:, opposite]), np.tanh(gap_x / np.maximum(height, other_height).clip(0.3))]
    exists = neighbours != np.arange(len(neighbours))[:, None]
    edges = np.concatenate(
        [np.stack([*geometry, is_same_shape, exists], axis=-1), _measure_windows(integral, windows)], axis=-1
    )
    return TokenGraph(nodes.astype(np.float32), neighbours, (edges * exists[..., None]).astype(np.float32))
