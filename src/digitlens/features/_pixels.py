"""Pixel scale normalisation, the first step of every recipe."""

import hashlib

import numpy as np
from sklearn.utils import Tags

from digitlens.datasets.records import infer_full_scale
from digitlens.errors import InputError
from digitlens.features._base import ImageTransformer

_EXAMPLE_COUNT = 128
_ROUNDING_TOLERANCE = 0.02  # grey levels; covers 0-1 values saved with four decimals
_BLOCK_SIZE = 1000


class Pixels(ImageTransformer):
    """Scales pixels to 0-255 from 0-1, 0-16, 0-255 or 16 bits, and raises `InputError` on any other mismatch.

    Integer grey levels are returned as uint8, so a model's predictions are identical on every scale.

    Parameters
    ----------
    flat : return one row per image, as scikit-learn's own classifiers need.

    Attributes
    ----------
    examples_ : up to 128 training images, from which the framing of new images is learned.
    fingerprints_ : a hash of each training image, by which evaluation detects train/test overlap.
    """

    def __init__(self, flat: bool = False) -> None:
        self.flat = flat

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _fit_images(self, images: np.ndarray) -> None:
        peaks = images.reshape(len(images), -1).max(axis=1)
        self.lowest_, self.faintest_, self.highest_ = float(images.min()), float(peaks.min()), float(peaks.max())
        self.examples_ = images[np.random.default_rng(0).permutation(len(images))[:_EXAMPLE_COUNT]]
        self.fingerprints_ = _hash_images(self._rescale_images(images))

    def compute_fingerprints(self, images: np.ndarray) -> np.ndarray:
        """Return a 64-bit hash of each image's grey levels."""
        return _hash_images(self.transform(images))

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        rescaled = self._rescale_images(images)
        return rescaled.reshape(len(images), self.n_features_in_) if self.flat else rescaled

    def _rescale_images(self, images: np.ndarray) -> np.ndarray:
        if not images.size:
            return images
        scale = self._infer_scale(float(images.min()), float(images.max()))
        if scale == 255 and images.dtype == np.uint8:
            return images
        quantised = np.empty(images.shape, np.uint8)
        for start in range(0, len(images), _BLOCK_SIZE):
            levels = images[start : start + _BLOCK_SIZE] * np.float32(255 / scale)
            rounded = np.rint(levels).clip(0, 255)
            if np.abs(levels - rounded).max() > _ROUNDING_TOLERANCE:
                return images * np.float32(255 / scale)
            quantised[start : start + _BLOCK_SIZE] = rounded
        return quantised

    def _infer_scale(self, low: float, high: float) -> float:
        """Return the full-scale intensity of a batch whose values range from `low` to `high`."""
        training_max = max(self.highest_, -self.lowest_)
        training_scale, batch_scale = infer_full_scale(training_max), infer_full_scale(max(high, -low))
        signed, was_signed = low < -0.25 * batch_scale, self.lowest_ < -0.25 * training_scale
        if low == high == 0 or (
            batch_scale == training_scale and (was_signed or not signed) and not (was_signed and low == 0)
        ):
            return training_scale
        if signed == was_signed:
            if 1.5 < high <= training_max and high >= self.faintest_ / 2:  # low-contrast images, as in training
                return training_scale
            if training_max >= 0.9 * training_scale and high / batch_scale >= 0.5 * self.faintest_ / training_scale:
                return batch_scale
        raise InputError(
            f"the pixel scales differ: these images range from {low:g} to {high:g}, and the training images from "
            f"{self.lowest_:g} to {self.highest_:g}; use the same scale for both"
        )


def _hash_images(images: np.ndarray) -> np.ndarray:
    def round_levels(image: np.ndarray) -> np.ndarray:
        if image.dtype == np.uint8:
            return image
        # Plain rounding would split values that lie on a half, such as 8 of 16, by their last bit.
        return np.floor(image + 0.51).astype(np.int64).astype(np.uint8)

    return np.frombuffer(b"".join(hashlib.sha256(round_levels(image).data).digest()[:8] for image in images), "<u8")
