"""Text detection: a small fully convolutional network run over an image pyramid."""

import math
from collections.abc import Sequence
from copy import copy
from itertools import product
from typing import NamedTuple, Self

import cv2
import numpy as np

from digitlens.document.records import Box
from digitlens.imageops.preprocessing import (
    DETECTOR_SIZE_MULTIPLE,
    DETECTOR_STRIDE,
    TARGET_TEXT_HEIGHT,
    normalise_page,
)
from digitlens.parallel.threads import map_in_threads
from digitlens.reader.detection.kernels import (
    KERNEL,
    LOG_HEIGHT,
    SIDEWAYS,
    SLOPE,
    SMALL_TEXT,
    extract_regions,
    extract_sideways_boxes,
)
from digitlens.reader.detection.merging import merge_adjacent_regions, suppress_duplicates
from digitlens.reader.network import WEIGHTS_DIRECTORY, Network, read_runnable_model
from digitlens.reader.regions import TextRegion
from digitlens.storage import StrPath

_SCALE_STEP = 2.5
_FULL_SEARCH_PIXELS = 2_000_000  # Finer scales are searched only where small text is predicted.
_MAX_ZOOM, _MAX_ZOOMED_PIXELS = 2.0, 60_000_000
_COARSEST_SIDE = 44
_MIN_PIXELS_TO_HALVE, _MIN_COARSE_SEARCH_PIXELS = 500_000, 500_000
_MIN_RELIABLE_HEIGHT = 16  # of text, in the pixels of a pyramid level
_MAX_LINE_CROP_HEIGHT = 160
# Regions within these gaps, in text heights, are merged, and the recogniser decides whether there is a space.
_PAGE_GAP, _LINE_CROP_GAP = 1.0, 1.8
_TILE, _OVERLAP = 512, 48
_MIN_KERNEL_LOGIT, _MIN_SMALL_TEXT_LOGIT = -0.4, 0.4
_PARTIAL_DETECTION_SCORE, _COMPLETE_DETECTION_SCORE = 0.66, 0.82


def is_line_crop(shape: tuple[int, ...]) -> bool:
    """Return whether an image of `shape` is small enough to be a crop of one line."""
    return shape[0] <= _MAX_LINE_CROP_HEIGHT


def _choose_pyramid_scales(height: int, width: int) -> list[float]:
    """Return the scales that are searched exhaustively, coarsest first."""
    if is_line_crop((height, width)):
        return [min(_COARSEST_SIDE / height, max(1.0, math.sqrt(_FULL_SEARCH_PIXELS / (height * width))))]
    scales = [min(1.0, math.sqrt(_FULL_SEARCH_PIXELS / (height * width)))]
    while min(height, 1.6 * width) * scales[0] > 1.3 * _COARSEST_SIDE:
        scales.insert(0, scales[0] / _SCALE_STEP)
    return scales


def compute_min_coarse_height(shape: tuple[int, ...]) -> float | None:
    """Return the least text height that `Detector.copy_coarse` finds reliably, or None if it would save little."""
    if math.prod(shape) < _MIN_COARSE_SEARCH_PIXELS or len(scales := _choose_pyramid_scales(*shape)) < 2:
        return None
    return _MIN_RELIABLE_HEIGHT / scales[-2]


def _resize_image(page_image: np.ndarray, scale: float) -> np.ndarray:
    size = max(1, round(page_image.shape[1] * scale)), max(1, round(page_image.shape[0] * scale))
    if scale >= 1 or page_image.size < _MIN_PIXELS_TO_HALVE:
        return cv2.resize(page_image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    # Bilinear steps of up to a half skip no pixel, and take a fifth of the time of area averaging.
    while (half_size := tuple(-(-side // 2) for side in page_image.shape[::-1])) > size:
        page_image = cv2.resize(page_image, (max(half_size[0], size[0]), max(half_size[1], size[1])))
    return cv2.resize(page_image, size)


def _extend_region(region: TextRegion, min_x: float, max_x: float) -> TextRegion:
    """Extend `region` within limits: a weak detection in a crop often covers only the darker part of a number."""
    extension, margin, (left, right) = 4 * region.height, 0.3 * region.height, region.xs[[0, -1]]
    return region.slice_x(
        min(left, max(left - extension, min_x + margin)), max(right, min(right + extension, max_x - margin))
    )


class DetectionResult(NamedTuple):
    regions: list[TextRegion]  # of roughly horizontal text, upright or upside down
    sideways_fraction: float  # of all detected text
    sideways_boxes: Sequence[Box] = ()  # the kernels of vertical text, which are narrower than it; best first


class _PyramidLevel(NamedTuple):
    """The detections at one scale."""

    ranked_regions: list[tuple[float, TextRegion]]  # priority and region, in page pixels
    small_text: np.ndarray  # (y, x) page positions to search at a finer scale
    horizontal_cell_count: int
    sideways_cell_count: int
    ranked_sideways_boxes: list[tuple[float, Box]]


def _select_tiles(shape: tuple[int, ...], focus_points: np.ndarray | None) -> Sequence[Sequence[int]]:
    """Return the (row, column) of every tile of an image of `shape`, or only of those at `focus_points`."""
    if focus_points is None:
        return list(product(*(range(-(-side // _TILE)) for side in shape)))
    last = (np.array(shape) - 1) // _TILE
    selected = np.zeros(last + 1, bool)
    for shift in product((-16, 16), repeat=2):
        selected[tuple(((focus_points + shift) // _TILE).clip(0, last).astype(int).T)] = True
    return np.argwhere(selected).tolist()


class Detector:
    def __init__(self, model: StrPath = WEIGHTS_DIRECTORY / "detector.model", threads: int = 1) -> None:
        self._network, self._threads = Network(read_runnable_model(model, "detector")), threads
        self._is_coarse = False

    def copy_coarse(self) -> Self:
        """Return a detector for large text only, which skips the finest scale and never zooms in."""
        detector = copy(self)
        detector._is_coarse = True
        return detector

    def detect(self, page_image: np.ndarray) -> list[TextRegion]:
        """Return the text regions of `page_image`, top to bottom."""
        return self.detect_text(page_image).regions

    def detect_text(self, page_image: np.ndarray) -> DetectionResult:
        """Return the text regions of `page_image`, and the fraction of its text that is sideways."""
        scales, images = _choose_pyramid_scales(*page_image.shape), [page_image]
        if self._is_coarse:
            scales = scales[:-1] or scales
        for scale in reversed(scales):  # Downsampling the previous level is faster than downsampling the page.
            images.insert(0, _resize_image(images[0], scale * max(page_image.shape) / max(images[0].shape)))
        levels, scale = [self._detect_at_scale(image, page_image.shape) for image in images[:-1]], scales[-1]
        max_zoom = min(_MAX_ZOOM, max(1.0, math.sqrt(_MAX_ZOOMED_PIXELS / page_image.size)))
        while scale < 0.7 * max_zoom and not self._is_coarse:
            small_text = levels[-1].small_text
            if not len(small_text) and (scale >= 0.5 or any(level.ranked_regions for level in levels)):
                break
            scale = min(scale * _SCALE_STEP, max_zoom)
            levels.append(
                self._detect_at_scale(
                    _resize_image(page_image, scale), page_image.shape, small_text if len(small_text) else None
                )
            )
        ranked_regions = sorted((pair for level in levels for pair in level.ranked_regions), key=lambda pair: -pair[0])
        regions = [region for _, region in ranked_regions]
        if len(levels) > 1:
            regions = suppress_duplicates(regions, page_image.shape)
        sideways = sum(level.sideways_cell_count for level in levels)
        fraction = sideways / (sideways + sum(level.horizontal_cell_count for level in levels) + 10)
        if not is_line_crop(page_image.shape):
            boxes = sorted((pair for level in levels for pair in level.ranked_sideways_boxes), reverse=True)
            return DetectionResult(merge_adjacent_regions(regions, _PAGE_GAP), fraction, [box for _, box in boxes])
        regions = merge_adjacent_regions(regions, _LINE_CROP_GAP)
        max_score = _COMPLETE_DETECTION_SCORE if len(regions) == 1 else _PARTIAL_DETECTION_SCORE
        for index, region in enumerate(regions):
            if region.score < max_score:
                left = max((other.xs[-1] for other in regions if other.xs[-1] < region.xs[0]), default=0)
                right = min(
                    (other.xs[0] for other in regions if other.xs[0] > region.xs[-1]), default=page_image.shape[1]
                )
                regions[index] = _extend_region(region, left, right)
        return DetectionResult(regions, fraction)

    def _detect_at_scale(
        self, image: np.ndarray, shape: tuple[int, ...], focus_points: np.ndarray | None = None
    ) -> _PyramidLevel:
        """Detect text in `image`, a resized page of `shape`, everywhere or only at `focus_points`."""
        zoom = np.array(image.shape) / shape
        tiles = _select_tiles(image.shape, None if focus_points is None else focus_points * zoom)
        cells = np.concatenate(map_in_threads(lambda tile: self._predict_tile(image, *tile), tiles, self._threads))
        ranked_regions = [
            (
                region.score - 0.3 * math.log(region.height / TARGET_TEXT_HEIGHT) ** 2,
                TextRegion(
                    region.xs / zoom[1], region.ys / zoom[0], region.height / zoom.item(0), region.slope, region.score
                ),
            )
            for region in extract_regions(cells[cells[:, KERNEL] > _MIN_KERNEL_LOGIT])
        ]
        is_confident = cells[:, KERNEL] > 1
        small_text = (cells[:, SMALL_TEXT] > _MIN_SMALL_TEXT_LOGIT) | (
            is_confident & (cells[:, LOG_HEIGHT] < math.log(11.5 / TARGET_TEXT_HEIGHT))
        )
        positions = (cells[small_text, :2] + 0.5) * DETECTOR_STRIDE / zoom
        sideways_cells = cells[cells[:, SIDEWAYS] > 0]
        sideways_boxes = extract_sideways_boxes(sideways_cells, zoom)
        return _PyramidLevel(ranked_regions, positions, int(is_confident.sum()), len(sideways_cells), sideways_boxes)

    def _predict_tile(self, image: np.ndarray, row: int, column: int) -> np.ndarray:
        """Return (row, column, *maps) for every cell with text in the tile of `image` at `row` and `column`."""
        top, left = max(row * _TILE - _OVERLAP, 0), max(column * _TILE - _OVERLAP, 0)
        tile = image[top : (row + 1) * _TILE + _OVERLAP, left : (column + 1) * _TILE + _OVERLAP]
        min_value, max_value = cv2.minMaxLoc(tile)[:2]
        if max_value - min_value < 4:
            return np.empty((0, SLOPE + 1))
        height, width = tile.shape
        padded = np.zeros(
            [
                -(-(side + 2 * DETECTOR_STRIDE) // DETECTOR_SIZE_MULTIPLE) * DETECTOR_SIZE_MULTIPLE
                for side in tile.shape
            ],
            np.float32,
        )
        padded[DETECTOR_STRIDE : DETECTOR_STRIDE + height, DETECTOR_STRIDE : DETECTOR_STRIDE + width] = normalise_page(
            tile
        )
        maps = self._network(padded)[0][:, 1 : 2 + height // DETECTOR_STRIDE, 1 : 2 + width // DETECTOR_STRIDE]
        side = _TILE // DETECTOR_STRIDE
        maps = maps[:, row * side - top // DETECTOR_STRIDE :, column * side - left // DETECTOR_STRIDE :][
            :, :side, :side
        ]
        rows, columns = np.nonzero((maps[0] > _MIN_KERNEL_LOGIT) | (maps[1] > _MIN_SMALL_TEXT_LOGIT) | (maps[2] > 0))
        return np.column_stack([rows + row * side, columns + column * side, maps[:, rows, columns].T])
