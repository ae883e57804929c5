"""Dewarping: estimates the warp that makes a page's rows horizontal and its columns vertical."""

import math
from dataclasses import replace

import cv2
import numpy as np

from digitlens.document.records import Box
from digitlens.imageops.warps import MeshWarp, create_mesh_nodes, fit_smooth_field, resize_image, sample_mesh
from digitlens.reader.tables.token_boxes import TokenBoxes

TEXT_HEIGHT = 14  # in pixels of the dewarped page
_MAX_PIXELS = 6_000_000
_MAX_SIDE = 30_000  # just under OpenCV's limit for a warp
_MAX_SLOPE = 0.45
_MAX_ASPECT_RATIO = 16  # length divided by width
_NEIGHBOUR_WINDOW = 60  # tokens tried as the neighbour of each


def _measure_slopes(
    starts: np.ndarray, ends: np.ndarray, axis: int, weight: float | np.ndarray, skew: float
) -> np.ndarray:
    """Return (x, y, slope, weight) for the segments from `starts` to `ends` that are roughly parallel to `axis`."""
    run, rise = (ends - starts)[:, axis], (ends - starts)[:, 1 - axis]
    slopes = rise / np.where(run == 0, 1e-9, run)
    chords = np.column_stack([(starts + ends) / 2, slopes, np.abs(run) / TEXT_HEIGHT * weight])
    return chords[np.abs(slopes - (-skew if axis else skew)) < _MAX_SLOPE]


def _detect_segments(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the endpoints of straight edges, split into segments of similar length, and a weight for each.

    A short edge weighs less, since it may be a handwritten dash or stroke, and those share a slant.
    """
    zoom = max(2.0, math.sqrt(image.size / 200_000))
    small = resize_image(image, 1 / zoom)
    detail = cv2.addWeighted(small, 3, cv2.blur(small, (15, 15)), -3, 128)
    matches = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE, 0.8).detect(detail)[0]
    lines = np.empty((0, 4)) if matches is None else matches.reshape(-1, 4) * zoom
    lengths = np.hypot(*(lines[:, 2:] - lines[:, :2]).T)
    pieces = np.where(lengths > 2 * TEXT_HEIGHT, np.ceil(lengths / (8 * TEXT_HEIGHT)), 0).astype(int)
    steps = np.repeat((lines[:, 2:] - lines[:, :2]) / pieces.clip(1)[:, None], pieces, axis=0)
    ranks = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    starts = np.repeat(lines[:, :2], pieces, axis=0) + steps * ranks[:, None]
    return starts, starts + steps, np.repeat((lengths / (8 * TEXT_HEIGHT)).clip(max=1) ** 2, pieces)


def _pair_neighbours(token_boxes: TokenBoxes, axis: int, skew: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres of each token and of the next similar token in its row (`axis` 0) or column (`axis` 1)."""
    centres = np.column_stack([token_boxes.centre_x, token_boxes.centre_y])
    along, across = (centres @ np.array([[1, -skew], [skew, 1]])).T[:: -1 if axis else 1]
    # After sorting by band, a token's neighbour is within a fixed window, which keeps the search linear.
    order = np.lexsort((along, across // (2 * TEXT_HEIGHT)))
    others = order[
        (np.argsort(order)[:, None] + np.arange(-_NEIGHBOUR_WINDOW, 2 * _NEIGHBOUR_WINDOW)).clip(0, len(order) - 1)
    ]
    ahead, aside = along[others] - along[:, None], np.abs(across[others] - across[:, None])
    height = token_boxes.height[:, None]
    fits = (ahead > height) & (ahead < 16 * height) & (np.abs(token_boxes.height[others] - height) < 0.35 * height)
    if axis:
        fits &= (
            (token_boxes.length[others] == token_boxes.length[:, None]) & (ahead < 6 * height) & (aside < 0.35 * ahead)
        )
        fits &= token_boxes.is_number[others] & token_boxes.is_number[:, None] & (aside < 1.2 * height)
    else:
        fits &= aside < np.minimum(0.2 * height + 0.06 * ahead, 0.75 * height)
    best = np.where(fits, ahead + 3 * aside, np.inf).argmin(1)
    matches = fits.any(1)
    return centres[matches], centres[others[np.arange(len(order)), best][matches]]


def _estimate_mesh(image: np.ndarray, token_boxes: TokenBoxes, skew: float) -> np.ndarray:
    """Fit smooth fields of row slope and column shear, and integrate both from the centre of the page."""
    size, (starts, ends, weights) = np.array(image.shape[::-1], float), _detect_segments(image)
    fields = [np.full((2, 2), -skew)]
    for axis in (0, 1):
        chords = _measure_slopes(starts, ends, axis, weights, skew)
        if len(token_boxes) > 1:
            chords = np.vstack([chords, _measure_slopes(*_pair_neighbours(token_boxes, axis, skew), axis, 0.25, skew)])
        # Without evidence, rows have the page's skew and columns are square to the rows.
        chords[:, 2] += sample_mesh(fields[-1], chords[:, :2], size)
        change = fit_smooth_field(chords, size, (0.001, 0.3, 5.0), (0.3, 0.1, 0.05, 0.03))
        # Integrated along a very long page, even a small slope would leave the page.
        max_slope = 0.7 if size[axis] < _MAX_ASPECT_RATIO * size[1 - axis] else 0.0
        fields.append((change - (fields[-1] if axis else -skew)).clip(-max_slope, max_slope))
    margins = np.array([np.abs(fields[2]).max(), np.abs(fields[1]).max()]) * size[::-1] / 2 + TEXT_HEIGHT
    mesh = regular_mesh = create_mesh_nodes(*(size + 2 * margins)) - margins
    for _ in range(4):  # Fixed-point iteration: each field is sampled on the previous mesh.
        rises, shears = (sample_mesh(field, mesh.reshape(-1, 2), size).reshape(mesh.shape[:2]) for field in fields[1:])
        mesh = regular_mesh + np.dstack(
            [_integrate_slopes(shears.T, mesh[..., 1].T).T, _integrate_slopes(rises, mesh[..., 0])]
        )
    return mesh


class DewarpedPage(MeshWarp):
    """A page dewarped to dark-on-light text of TEXT_HEIGHT pixels, with its `token_boxes` in those coordinates."""

    def __init__(self, page: np.ndarray, token_boxes: TokenBoxes, skew: float) -> None:
        max_scale = min(2.0, math.sqrt(_MAX_PIXELS / page.size), _MAX_SIDE / max(page.shape))
        scale = min(TEXT_HEIGHT / token_boxes.text_height, max_scale)
        small, scaled = resize_image(page, scale), token_boxes.scale(scale)
        super().__init__(_estimate_mesh(small, scaled[scaled.character_confidence > 0.6], skew) / scale)
        detail = small[::2, ::2].astype(np.float32)
        detail -= cv2.blur(detail, (TEXT_HEIGHT, TEXT_HEIGHT))
        self._page, self._light_on_dark = page, float((detail * detail * detail).mean()) > 0
        self.image = self.render(255 - small if self._light_on_dark else small, scale)
        self.page_mask = self.render(np.ones_like(small), scale, cv2.BORDER_CONSTANT)
        centre_x, centre_y = self.from_page(np.column_stack([token_boxes.centre_x, token_boxes.centre_y])).T
        half_width = (token_boxes.right - token_boxes.left) * (scale / 2)
        self.token_boxes = replace(scaled, left=centre_x - half_width, right=centre_x + half_width, centre_y=centre_y)

    def extract_cell_patch(self, box: Box, zoom: float) -> np.ndarray:
        """Render `box` of the dewarped page from the source image, magnified by `zoom`."""
        pixels = self.extract_patch(self._page, box, zoom)
        return 255 - pixels if self._light_on_dark else pixels


def _integrate_slopes(slopes: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Integrate each row of `slopes` over `along`, from the centre of the row."""
    offsets = np.cumsum(np.diff(along) * (slopes[:, 1:] + slopes[:, :-1]) / 2, axis=1)
    offsets = np.pad(offsets, ((0, 0), (1, 0)))
    return offsets - offsets[:, offsets.shape[1] // 2, None]
