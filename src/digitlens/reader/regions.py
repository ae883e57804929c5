"""Text regions, which the detector outputs, and the rectified crops of them that the recogniser reads."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from digitlens.document.records import Box
from digitlens.imageops.preprocessing import LINE_HEIGHT, TEXT_HEIGHT_FRACTION
from digitlens.imageops.warps import MeshWarp

SIDE_MARGIN = 0.4  # in text heights
_MAX_REMAP_COLUMNS = 4096  # OpenCV's remap is limited to 32,767
_CORNER_INDICES = np.array([[0, 2, 2, 0], [1, 1, 3, 3]])  # of each corner's x and y, in (left, top, right, bottom)


@dataclass(frozen=True, slots=True)
class TextRegion:
    """A run of text: its centre polyline (`xs`, `ys`), its `height` in pixels, and the detector's `score`."""

    xs: np.ndarray
    ys: np.ndarray
    height: float
    slope: float = 0.0
    score: float = 1.0

    @classmethod
    def from_box(cls, box: Box, text_fraction: float = TEXT_HEIGHT_FRACTION) -> TextRegion:
        """Return the region whose crop is `box`, for text that occupies the given fraction of the box's height."""
        height = box.height * text_fraction
        inset = min(SIDE_MARGIN * height, box.width / 2 - 0.25)
        return cls(np.array([box.left + inset, box.right - inset]), np.full(2, box.top + box.height / 2), height)

    @property
    def length(self) -> float:
        return float(self.xs[-1] - self.xs[0])

    @property
    def box(self) -> Box:
        top, bottom = self.ys.min() - self.height / 2, self.ys.max() + self.height / 2
        return Box(round(self.xs[0]), round(top), max(1, round(self.length)), max(1, round(bottom - top)))

    def interpolate_y(self, xs: np.ndarray) -> np.ndarray:
        """Return the centre line's y at `xs`. Beyond its ends it continues with `slope`."""
        return np.interp(xs, self.xs, self.ys - self.slope * self.xs) + self.slope * xs

    def slice_x(self, left: float, right: float) -> TextRegion:
        """Return this region cut or extended to the x range from `left` to `right`."""
        xs = np.array([left, *self.xs[(self.xs > left) & (self.xs < right)], right])
        return replace(self, xs=xs, ys=self.interpolate_y(xs))

    def rotate_180(self, height: int, width: int) -> TextRegion:
        """Return this region after its page of `height` by `width` is rotated by 180 degrees."""
        return replace(self, xs=width - self.xs[::-1], ys=height - self.ys[::-1])


class LineCrop:
    """A `region` of `image` rectified to `height` rows, with the mapping back to page coordinates.

    `stretch` scales the width, and `shear` removes that much rightward slant.
    """

    def __init__(
        self, image: np.ndarray, region: TextRegion, stretch: float = 1.0, shear: float = 0.0, height: int = LINE_HEIGHT
    ) -> None:
        self._region, self._shear, self._height = region, shear, height
        self._step = region.height / (height * TEXT_HEIGHT_FRACTION)  # page pixels per crop row
        self._cosine = 1 / math.hypot(1, region.slope)
        self._stride = self._step * self._cosine / stretch  # page pixels per crop column
        self._left = max(region.xs[0] - SIDE_MARGIN * region.height, -0.15 * region.height)
        right = min(region.xs[-1] + SIDE_MARGIN * region.height, image.shape[1] + 0.15 * region.height)
        width = max(12, round((right - self._left) / self._stride))
        centre_xs = self._left + np.arange(0.5, width) * self._stride
        chunks = [
            self._sample(image, centre_xs[start : start + _MAX_REMAP_COLUMNS])
            for start in range(0, width, _MAX_REMAP_COLUMNS)
        ]
        self.pixels = chunks[0] if len(chunks) == 1 else np.hstack(chunks)

    @cached_property
    def slant(self) -> float:
        """The mean horizontal displacement of near-vertical strokes per unit of height; positive to the right."""
        smoothed = cv2.GaussianBlur(self.pixels.astype(np.float32), (0, 0), 1)[6:-6]
        dx, dy = cv2.Sobel(smoothed, -1, 1, 0), cv2.Sobel(smoothed, -1, 0, 1)
        steep = dx * (np.abs(dx) > 0.8 * np.abs(dy))
        return 1.3 * float((steep * dy).sum() / ((steep * dx).sum() + 1e-6))  # Curved strokes bias the mean low.

    def to_page_x(self, column: float) -> float:
        return self._left + column * self._stride

    def _sample(self, image: np.ndarray, centre_xs: np.ndarray) -> np.ndarray:
        """Return the crop's columns whose centres are at `centre_xs` in `image`."""
        centre_ys = self._region.interpolate_y(centre_xs)
        row_height, lean = self._step * self._cosine, self._region.slope + self._shear
        y_margin = row_height * (self._height - 1) / 2
        x_margin = y_margin * abs(lean)
        min_y, max_y = cv2.minMaxLoc(centre_ys)[:2]
        top, bottom = _get_padded_range(min_y - y_margin, max_y + y_margin, image.shape[0])
        left, right = _get_padded_range(centre_xs[0] - x_margin, centre_xs[-1] + x_margin, image.shape[1])
        area = downsampled = image[top:bottom, left:right]
        if max(self._step, self._stride) > 1.15:  # Anti-aliasing preserves thin strokes.
            dx, dy = max(self._stride / self._cosine, 1), max(self._step, 1)
            size = max(1, round(area.shape[1] / dx)), max(1, round(area.shape[0] / dy))
            downsampled = cv2.resize(area, size, interpolation=cv2.INTER_AREA)
        x_scale, y_scale = downsampled.shape[1] / area.shape[1], downsampled.shape[0] / area.shape[0]
        xs = (centre_xs * x_scale - (left * x_scale + 0.5)).astype(np.float32)
        ys = (centre_ys * y_scale - (top * y_scale + 0.5)).astype(np.float32)
        row_offsets = np.arange((1 - self._height) / 2, self._height / 2, dtype=np.float32)[:, None]
        xs, ys = xs - row_offsets * float(row_height * lean * x_scale), ys + row_offsets * float(row_height * y_scale)
        middle_row = downsampled[len(downsampled) // 2]
        samples = np.concatenate([downsampled[0], downsampled[-1], downsampled[:, 0], downsampled[:, -1], middle_row])
        samples.sort(kind="stable")  # a radix sort
        background = (float(samples[len(samples) // 2]),)
        return cv2.remap(downsampled, xs, ys, cv2.INTER_CUBIC, borderMode=cv2.BORDER_CONSTANT, borderValue=background)

    def map_boxes_to_page(self, edges: np.ndarray) -> np.ndarray:
        """Map `edges`, rows of (left, top, right, bottom) in the crop, to page rows of (left, top, width, height)."""
        # The first axis runs over the corners, so that the reductions work on contiguous rows.
        columns, rows = edges.T.astype(float)[_CORNER_INDICES]
        centre_xs, dy = self._left + columns * self._stride, (rows - self._height / 2) * (self._step * self._cosine)
        xs, ys = centre_xs - dy * (self._region.slope + self._shear), self._region.interpolate_y(centre_xs) + dy
        corners = np.rint([xs, ys]).astype(int)
        low = corners.min(1)
        return np.concatenate([low, np.maximum(corners.max(1) - low, 1)]).T


def _get_padded_range(low: float, high: float, size: int) -> tuple[int, int]:
    """Return the non-empty index range, on an axis of `size`, that bicubic sampling from `low` to `high` needs."""
    return min(max(int(low) - 2, 0), size - 1), max(int(high) + 3, 1)


def unwarp_boxes(warp: MeshWarp, boxes: np.ndarray) -> list[Box]:
    """Return the page boxes that enclose `boxes`, which are rows of (left, top, right, bottom) in `warp`'s view."""
    corners = warp.to_page(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)).reshape(-1, 4, 2)
    low, high = np.rint(corners.min(1)), np.rint(corners.max(1))
    return [Box(*row) for row in np.hstack([low, (high - low).clip(1)]).astype(int).tolist()]
