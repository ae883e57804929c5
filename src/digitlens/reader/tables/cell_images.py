"""Isolates the pixels of a table's cells from its ruling lines and from the neighbouring cells."""

from collections.abc import Sequence

import cv2
import numpy as np

from digitlens.document.records import Box, Character, Token
from digitlens.imageops.foreground import compute_black_hat, remove_ruling_lines
from digitlens.imageops.morphology import create_box_kernel
from digitlens.reader.cell_content import CellContent, extract_cell_content
from digitlens.reader.regions import unwarp_boxes
from digitlens.reader.tables.dewarping import DewarpedPage
from digitlens.reader.tables.ruling_lines import RulingLines
from digitlens.reader.tables.token_boxes import Bounds, TokenBoxes

_PATCH_ZOOM = 2  # relative to the dewarped page


class CellImages:
    """The cells within `bounds` of a `dewarped` page. All bounds are in its pixels."""

    def __init__(self, dewarped: DewarpedPage, ruling_lines: RulingLines, bounds: Bounds) -> None:
        self._dewarped, self._ruling_lines = dewarped, ruling_lines
        token_boxes = dewarped.token_boxes[dewarped.token_boxes.is_inside(bounds)]
        self._height = (token_boxes if len(token_boxes) else dewarped.token_boxes).text_height
        left, top = (
            min(max(round(side), 0), limit - 1) for side, limit in zip(bounds, dewarped.image.shape[::-1], strict=False)
        )
        area = np.s_[top : max(round(bounds.bottom), top) + 1, left : max(round(bounds.right), left) + 1]
        self._origin = np.array([left, top, left, top])
        foreground = cv2.blur(compute_black_hat(dewarped.image[area], self._height), (2, 2))
        foreground[
            cv2.dilate(ruling_lines.horizontal[area] | ruling_lines.vertical[area], create_box_kernel(5, 5)) > 0
        ] = 0
        self._min_intensity = self._estimate_threshold(foreground, token_boxes)
        self._integral = cv2.integral((foreground > self._min_intensity).astype(np.uint8) * dewarped.page_mask[area])

    def _estimate_threshold(self, foreground: np.ndarray, token_boxes: TokenBoxes) -> float:
        """Return the intensity that separates content from noise."""
        sampled = (token_boxes.corners[:: len(token_boxes) // 60 + 1] - self._origin).clip(0).astype(int).tolist()
        intensity = np.median([int(foreground[y0:y1, x0:x1].max(initial=0)) for x0, y0, x1, y1 in sampled] or [100])
        return float(max(0.33 * intensity, 3 * np.median(foreground[::3, ::3]) + 4))

    def detect_foreground(self, cells: np.ndarray) -> np.ndarray:
        """Return whether each of `cells`, rows of (left, top, right, bottom), has more than noise in it."""
        limits = np.tile(self._integral.shape[::-1], 2) - 1
        left, top, right, bottom = np.rint(cells - self._origin).astype(int).clip(0, limits).T
        sums = self._integral
        return sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left] > 0.02 * self._height**2

    def _compute_patch_box(self, cell: Bounds) -> Box:
        margin, (height, width) = round(0.9 * self._height), self._dewarped.image.shape
        left, top = max(int(cell.left) - margin, 0), max(int(cell.top) - margin, 0)
        return Box(left, top, min(int(cell.right) + margin, width) - left, min(int(cell.bottom) + margin, height) - top)

    def extract_content(self, cell: Bounds) -> CellContent | None:
        patch_box = self._compute_patch_box(cell)
        if patch_box.width <= 0 or patch_box.height <= 0:
            return None
        patch = self._dewarped.extract_cell_patch(patch_box, _PATCH_ZOOM)
        area = np.s_[patch_box.top : patch_box.bottom, patch_box.left : patch_box.right]
        left, top, right, bottom = np.subtract(cell, patch_box[:2] * 2).tolist()
        vertical_lines = self._ruling_lines.vertical[area].copy()
        vertical_lines[:, round(left) + 5 : max(round(right) - 5, 0)] = 0  # Within a cell, these are strokes.
        horizontal, vertical = (
            cv2.dilate(cv2.resize(mask, patch.shape[::-1]), create_box_kernel(3, 3)) > 0
            for mask in (self._ruling_lines.horizontal[area], vertical_lines)
        )
        height = self._height * _PATCH_ZOOM
        black_hat = compute_black_hat(patch, height)
        foreground = remove_ruling_lines(black_hat, horizontal, vertical, round(0.45 * height), self._min_intensity)
        box = Box(*(round(side * _PATCH_ZOOM) for side in (left, top, right - left, bottom - top)))
        return extract_cell_content(
            foreground, box, height, self._min_intensity, keep_dots=True, lines=black_hat * horizontal
        )

    def map_tokens_to_page(self, tokens: Sequence[Token], cell: Bounds) -> None:
        """Move the boxes of `tokens` from the content image of `cell` to the page."""
        items: list[Token | Character] = [*tokens, *{id(c): c for token in tokens for c in token.characters}.values()]
        corners = np.array([(*item.box[:2], item.box.right, item.box.bottom) for item in items]).reshape(-1, 4)
        boxes = unwarp_boxes(self._dewarped, corners / _PATCH_ZOOM + self._compute_patch_box(cell)[:2] * 2)
        for item, box in zip(items, boxes, strict=True):
            item.box = box
