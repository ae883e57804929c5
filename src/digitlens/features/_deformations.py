"""Polarity and geometry transformers. All but `InkOnBlack` expect a background of 0, which that step ensures."""

from math import sqrt

import cv2
import numpy as np

from digitlens.features._base import ImageTransformer, check_range

type Pair = tuple[float, float]

_MAX_SLANT = 1.0  # a steeper slant is a dash, not a slanted stroke
_SAMPLE_SIZE = 1000
_TARGET_SIZE_FRACTION = 0.92  # of the median size, which leaves a margin around large glyphs
_MIN_DEVIATION = 0.3  # pixels; the standard deviation of a line one pixel wide


class InkOnBlack(ImageTransformer):
    """Inverts 0-255 images if the training images have a light background."""

    def _fit_images(self, images: np.ndarray) -> None:
        self.negate_ = bool(np.median(images[:, [0, 0, -1, -1], [0, -1, 0, -1]]) > 160)

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        return 255 - images if self.negate_ else images


def _convert_to_greyscale(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else image.mean(axis=2)


def _compute_moments(image: np.ndarray) -> tuple[Pair, float, Pair] | None:
    """Return the centroid, the slant, and the x and y standard deviations after deskewing; None if undefined."""
    raw = cv2.moments(_convert_to_greyscale(image))
    mass, mu20, mu11, mu02 = (raw[name] for name in ("m00", "mu20", "mu11", "mu02"))
    if mass <= 0 or mu02 <= 0:
        return None
    slant = min(max(mu11 / mu02, -_MAX_SLANT), _MAX_SLANT)
    deskewed_mu20 = max(mu20 - 2 * slant * mu11 + slant**2 * mu02, 0)
    return (raw["m10"] / mass, raw["m01"] / mass), slant, (sqrt(deskewed_mu20 / mass), sqrt(mu02 / mass))


class Deskew(ImageTransformer):
    """Removes each glyph's slant, estimated from its image moments, and centres it."""

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        height, width = images.shape[1:3]
        centre_x, centre_y = (width - 1) / 2, (height - 1) / 2
        deskewed = images.copy() if images.dtype == np.uint8 else images.astype(np.float32)
        for image in deskewed:
            if moments := _compute_moments(image):
                (x, y), slant, deviations = moments
                scale_x, scale_y = self._compute_scales(deviations)
                left, top = x - scale_x * centre_x - slant * scale_y * centre_y, y - scale_y * centre_y
                inverse_map = np.array([[scale_x, slant * scale_y, left], [0, scale_y, top]])
                image[:] = cv2.warpAffine(
                    image, inverse_map, (width, height), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
                )
        return deskewed

    def _compute_scales(self, deviations: Pair) -> Pair:
        """Return the x and y source pixels per output pixel for a glyph with standard deviations `deviations`."""
        return 1, 1


class MomentNormaliser(Deskew):
    """Deskews each glyph, scales it to the training glyphs' median size, and takes the root of its aspect ratio.

    If the training images have no blank background, as with photographs, images pass unchanged.
    """

    def _fit_images(self, images: np.ndarray) -> None:
        sample = images[:: -(-len(images) // _SAMPLE_SIZE)].astype(np.float32)
        sizes = [max(moments[2]) for image in sample if (moments := _compute_moments(image))]
        has_background = np.quantile(sample, 0.25) <= 0.05 * sample.max()
        self.spread_ = _TARGET_SIZE_FRACTION * float(np.median(sizes)) if sizes and has_background else None

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        return super()._transform_images(images) if self.spread_ else images

    def _compute_scales(self, deviations: Pair) -> Pair:
        assert self.spread_
        scale_x, scale_y = (
            sqrt(max(deviation, _MIN_DEVIATION) * max(*deviations, _MIN_DEVIATION)) / self.spread_
            for deviation in deviations
        )
        return scale_x, scale_y


def _resize_image(image: np.ndarray, factor: float) -> np.ndarray:
    size = max(1, round(image.shape[1] * factor)), max(1, round(image.shape[0] * factor))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR)


class Resize(ImageTransformer):
    """Enlarges or shrinks whole images by `factor`."""

    def __init__(self, factor: float = 1.0) -> None:
        self.factor = factor

    def _fit_images(self, images: np.ndarray) -> None:
        check_range("factor", self.factor, 0.05, 8)

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        return np.stack([_resize_image(image.astype(np.float32), self.factor) for image in images])


class FitBox(ImageTransformer):
    """Scales each glyph's bounding box, without stretching it, to the fraction `share` of the image, and centres it."""

    def __init__(self, share: float = 1.0) -> None:
        self.share = share

    def _fit_images(self, images: np.ndarray) -> None:
        check_range("share", self.share, 0.05, 1)

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        height, width = images.shape[1:3]
        output = np.zeros(images.shape, np.float32)
        for image, target in zip(images, output, strict=True):
            greyscale = _convert_to_greyscale(image)
            left, top, box_width, box_height = cv2.boundingRect((greyscale > 0.1 * greyscale.max()).astype(np.uint8))
            if box_width:
                glyph = image[top : top + box_height, left : left + box_width].astype(np.float32)
                glyph = _resize_image(glyph, self.share * min(width / box_width, height / box_height))
                top, left = (height - glyph.shape[0]) // 2, (width - glyph.shape[1]) // 2
                target[top : top + glyph.shape[0], left : left + glyph.shape[1]] = glyph
        return output


class Shear(ImageTransformer):
    """Shifts each row right by `amount` times its distance below the centre row, cropped to the image."""

    def __init__(self, amount: float = 0.0) -> None:
        self.amount = amount

    def _fit_images(self, images: np.ndarray) -> None:
        check_range("amount", self.amount, -2, 2)

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        height, width = images.shape[1:3]
        matrix = np.array([[1, self.amount, -self.amount * (height - 1) / 2], [0, 1, 0]])
        return np.stack([cv2.warpAffine(image.astype(np.float32), matrix, (width, height)) for image in images])
