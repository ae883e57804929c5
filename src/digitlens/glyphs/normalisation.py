"""Normalisation of a glyph to the size, position, polarity and stroke width of a data set's images."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from digitlens.glyphs.foreground import extract_foreground
from digitlens.glyphs.segmentation import find_components
from digitlens.images import convert_to_greyscale

_WORKING_SIZE = 96  # glyphs are measured at about this many pixels, regardless of their input size
_EDGE_THRESHOLD = 0.35  # of a glyph's peak intensity


class _GlyphMetrics(NamedTuple):
    """A glyph's measurements, in its own pixels. Points are (x, y)."""

    size: np.ndarray
    box_centre: np.ndarray
    centroid: np.ndarray
    stroke_width: float


def _resize_image(image: np.ndarray, width: float, height: float) -> np.ndarray:
    size = max(1, round(width)), max(1, round(height))
    shrinking = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _resize_to_working_size(foreground: np.ndarray) -> np.ndarray:
    scale = _WORKING_SIZE / max(foreground.shape)
    return _resize_image(foreground, foreground.shape[1] * scale, foreground.shape[0] * scale)


def _measure_glyph(foreground: np.ndarray) -> _GlyphMetrics:
    mask = (foreground >= _EDGE_THRESHOLD * foreground.max()).astype(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    moments = cv2.moments(foreground)
    centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    perimeter = sum(
        cv2.arcLength(line, True) for line in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    )
    box_centre = np.array([left + width / 2, top + height / 2])
    return _GlyphMetrics(
        np.array([width, height], float), box_centre, centroid, 2 * float(mask.sum()) / max(perimeter, 1)
    )


def _measure_subpixel(foreground: np.ndarray) -> _GlyphMetrics:
    resampled = _resize_to_working_size(foreground)
    metrics, scale = _measure_glyph(resampled), np.divide(foreground.shape[::-1], resampled.shape[::-1])
    return _GlyphMetrics(
        metrics.size * scale, metrics.box_centre * scale, metrics.centroid * scale, metrics.stroke_width * scale.mean()
    )


@dataclass(frozen=True, slots=True)
class GlyphNormaliser:
    """The geometry and intensity of a data set's glyphs. Lengths are in its pixels, and levels on its scale."""

    shape: tuple[int, ...]
    background_level: float
    foreground_level: float
    glyph_size: tuple[float, float] | None  # the width and height that a glyph is scaled to fit; None for photographs
    centre: tuple[float, float] = (0, 0)
    by_centroid: bool = True  # if false, the centre of the bounding box is placed at `centre`
    stroke_width: float | None = None
    max_aspect_ratio: float = np.inf  # width over height; anything wider is more than one glyph

    @classmethod
    def fit(cls, examples: np.ndarray) -> GlyphNormaliser:
        """Estimate the parameters from `examples`, a stack of training images."""
        greyscale_images = examples.astype(np.float32).reshape(*examples.shape[:3], -1).mean(axis=3)
        low, high = float(greyscale_images.min()), float(greyscale_images.max())
        corners = greyscale_images[:, [0, 0, -1, -1], [0, -1, 0, -1]]
        background_level = float(np.median(corners))
        sign = 1 if high - background_level >= background_level - low else -1
        foregrounds = [image for image in (sign * (greyscale_images - background_level)).clip(0, None) if image.any()]
        if not foregrounds or np.mean(np.abs(corners - background_level) <= 0.15 * (high - low)) < 0.7:
            return cls(examples.shape[1:], low, high, None)
        peaks = [float(foreground.max()) for foreground in foregrounds]
        all_metrics = [
            _measure_subpixel((foreground - 0.1 * peak).clip(0, None))
            for foreground, peak in zip(foregrounds, peaks, strict=True)
        ]
        sizes, box_centres, centroids, stroke_widths = map(np.array, zip(*all_metrics, strict=True))
        by_centroid = bool(centroids.var(axis=0).sum() <= box_centres.var(axis=0).sum())
        full_sizes = sizes[sizes[:, 1] > 0.5 * np.median(sizes[:, 1])]  # excludes punctuation
        fits_square = full_sizes[:, 0].max() < 1.1 * full_sizes[:, 1].max()
        height = float(np.median(full_sizes.max(axis=1) if fits_square else full_sizes[:, 1]))
        return cls(
            examples.shape[1:],
            background_level,
            background_level + sign * float(np.median(peaks)),
            (min(max(height, float(full_sizes[:, 0].max())), greyscale_images.shape[2]), height),
            tuple(np.median(centroids if by_centroid else box_centres, axis=0).tolist()),
            by_centroid,
            float(np.median(stroke_widths)),
            1.2 * float((full_sizes[:, 0] / full_sizes[:, 1]).max()),
        )

    def normalise_foreground(self, foreground: np.ndarray, text_height: float = 0) -> np.ndarray:
        """Return the float32 normalised image of one glyph's `foreground`.

        A glyph much smaller than `text_height`, such as a point, retains its relative size.
        """
        assert self.glyph_size is not None
        resampled = _resize_to_working_size(np.pad(foreground, 1))
        metrics = _measure_glyph(resampled)
        scale = min(np.divide(self.glyph_size, metrics.size))
        if max(foreground.shape) < 0.6 * text_height:
            scale = min(scale, self.glyph_size[1] / text_height * (max(foreground.shape) + 2) / max(resampled.shape))
        elif (
            self.stroke_width and self.stroke_width < 0.3 * self.glyph_size[1]
        ):  # not for filled shapes, such as clothes
            resampled = _adjust_stroke_width(resampled, metrics, self.stroke_width / scale)
            scale = min(np.divide(self.glyph_size, _measure_glyph(resampled).size))
        # Supersampling by 4 positions the glyph to a quarter of a pixel.
        supersampled = _resize_image(resampled, resampled.shape[1] * scale * 4, resampled.shape[0] * scale * 4)
        metrics = _measure_glyph(supersampled)
        shift = np.multiply(self.centre, 4) - (metrics.centroid if self.by_centroid else metrics.box_centre)
        height, width = self.shape[:2]
        canvas = cv2.warpAffine(supersampled, np.c_[np.eye(2), shift], (4 * width, 4 * height))
        downsampled = _resize_image(canvas, width, height)
        contrast = self.foreground_level - self.background_level
        peak = max(float(downsampled.max()), 1e-6)
        return self._expand_channels(self.background_level + contrast * downsampled / peak)

    def normalise_image(self, pixels: np.ndarray) -> np.ndarray | None:
        """Normalise `pixels`, a uint8 greyscale or RGB image of one glyph in any size and polarity; None if blank."""
        peak = max(self.background_level, self.foreground_level)
        white = next((full_scale for full_scale in (1, 255) if peak <= 1.5 * full_scale), 65_535)
        if self.glyph_size is None:
            drop_colour = self.shape[2:] != (3,) and pixels.ndim == 3
            image = _resize_image(
                cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if drop_colour else pixels, *self.shape[1::-1]
            )
            return self._expand_channels(image * (white / 255))
        if pixels.shape == self.shape and self._is_normalised(pixels * (white / 255)):
            return self._expand_channels(pixels * (white / 255))
        greyscale_image = convert_to_greyscale(pixels)
        if (reduction := max(greyscale_image.shape) / 800) > 1:
            height, width = greyscale_image.shape
            greyscale_image = _resize_image(greyscale_image, width / reduction, height / reduction)
        foreground = extract_foreground(greyscale_image, max(greyscale_image.shape) / 2.5)
        components = sorted(find_components(foreground), key=lambda component: -component.foreground.sum())
        if not components:
            return None
        glyph = components[0]
        for component in components[1:]:
            gap = max(
                component.left - glyph.right,
                glyph.left - component.right,
                component.top - glyph.bottom,
                glyph.top - component.bottom,
            )
            if gap < 0.35 * max(glyph.foreground.shape):  # more distant components are noise or neighbours
                glyph = glyph.merge(component)
        return self.normalise_foreground(glyph.foreground)

    def _is_normalised(self, image: np.ndarray) -> bool:
        assert self.glyph_size is not None
        contrast = self.foreground_level - self.background_level
        foreground = (image.reshape(*self.shape[:2], -1).mean(axis=2) - self.background_level) / contrast
        if abs(np.median(foreground[[0, 0, -1, -1], [0, -1, 0, -1]])) > 0.1 or not 0.5 < foreground.max() < 1.5:
            return False
        metrics = _measure_subpixel(foreground.clip(0, None).astype(np.float32))
        offset = np.abs((metrics.centroid if self.by_centroid else metrics.box_centre) - self.centre).max()
        return bool(offset < 0.06 * max(self.shape[:2]) and 0.85 < max(metrics.size / self.glyph_size) < 1.15)

    def _expand_channels(self, image: np.ndarray) -> np.ndarray:
        if image.ndim < len(self.shape):
            image = np.dstack([image] * self.shape[2])
        return image.astype(np.float32)


def _adjust_stroke_width(foreground: np.ndarray, metrics: _GlyphMetrics, target_width: float) -> np.ndarray:
    """Dilate or erode `foreground` if its stroke width is far from `target_width`."""
    if 0.75 * target_width < metrics.stroke_width < 1.5 * target_width:
        return foreground
    growth = target_width - metrics.stroke_width
    kernel_size = 2 * round((growth if growth > 0 else -growth / 2) / 2) + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (kernel_size, kernel_size))
    adjusted = (cv2.dilate if growth > 0 else cv2.erode)(np.pad(foreground, kernel_size), kernel)
    return adjusted if adjusted.any() else foreground


MNIST_NORMALISER = GlyphNormaliser(
    (28, 28), background_level=0, foreground_level=255, glyph_size=(20, 20), centre=(14.5, 14.5)
)
