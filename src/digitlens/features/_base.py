"""The base class of the image transformers, parameter validation and shared array operations."""

from collections.abc import Callable, Collection
from math import prod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from digitlens.datasets.records import describe_shape, validate_samples
from digitlens.errors import InputError, UsageError
from digitlens.features._threads import run_in_blocks


class ImageTransformer(TransformerMixin, BaseEstimator):
    """Takes (n, height, width), (n, height, width, channels) or flat rows. Subclasses define `_transform_images`."""

    @property
    def n_features_in_(self) -> int:
        """The number of values in one training image."""
        return prod(self.image_shape_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        images = validate_samples("the training images", _convert_to_array(X)).images
        if not len(images):
            raise InputError("there are no training images; give at least one")
        self.image_shape_ = images.shape[1:]
        self._fit_images(images)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        X = _convert_to_array(X)
        if X.ndim == 2:
            if X.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                    f"features as input: the model was trained on {describe_shape(self.image_shape_)} images"
                )
            X = X.reshape(len(X), *self.image_shape_)
        images = validate_samples("the images", X).images
        if images.shape[1:] != self.image_shape_:
            actual, expected = (describe_shape(shape) for shape in (images.shape[1:], self.image_shape_))
            raise InputError(
                f"the images are {actual}, but the model was trained on {expected}; give images of that size"
            )
        return self._transform_images(images)

    def _fit_images(self, images: np.ndarray) -> None:
        """Validate the parameters and set the fitted attributes."""

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def _convert_to_array(X: ArrayLike) -> np.ndarray:
    """Return `X` as a dense numeric array of two or more dimensions."""
    try:
        return check_array(X, allow_nd=True, ensure_all_finite=False, ensure_min_samples=0)
    except ValueError as error:
        raise InputError(str(error)) from error


def check_range(name: str, value: Any, minimum: float, maximum: float, integer: bool = False) -> None:
    is_number = isinstance(value, Integral if integer else Real) and not isinstance(value, bool)
    if not (is_number and minimum <= value <= maximum):
        expected = "an integer" if integer else "a number"
        raise UsageError(f"{name} must be {expected} from {minimum:g} to {maximum:g}, got {value!r}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise UsageError(f"{name} must be one of {', '.join(map(str, choices))}, got {value!r}")


def convert_to_channels_first(images: np.ndarray) -> np.ndarray:
    """Return `images` as float32 (n, channels, height, width)."""
    return np.moveaxis(images.reshape(*images.shape[:3], -1), 3, 1).astype(np.float32)


def apply_root_normalisation(features: np.ndarray) -> np.ndarray:
    """Return the square roots of `features` in L2-normalised rows, so that no feature or image dominates."""
    roots = np.sqrt(features)
    return roots / np.maximum(np.linalg.norm(roots, axis=1, keepdims=True), 1e-12)


def extract_in_blocks(
    extract: Callable[[np.ndarray], np.ndarray], images: np.ndarray, block_size: int, features: np.ndarray | None = None
) -> np.ndarray:
    """Return one feature row per image, calling `extract` in parallel on blocks of up to `block_size` images.

    The rows are written to `features`, if it is given.
    """
    if features is None:
        features = np.empty((len(images), extract(images[:1]).shape[1]), np.float32)

    def extract_block(span: slice) -> None:
        features[span] = extract(images[span])

    run_in_blocks(extract_block, len(images), max(1, block_size))
    return features
