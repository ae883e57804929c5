"""The base class of the classifiers, and parameter validation."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from digitlens.errors import UsageError


class ImageClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of flat rows or image stacks. Subclasses implement `fit` and `predict_proba`."""

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each image or row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Set `classes_` and `image_shape_`, and return `X` as flat rows with each label's index in `classes_`."""
        X, self.image_shape_ = _flatten_images(X)
        rows, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return rows, codes

    def _validate_queries(self, X: ArrayLike) -> np.ndarray:
        """Return `X` as flat rows, after checking its shape against the training data."""
        check_is_fitted(self)
        X, shape = _flatten_images(X)
        if shape and self.image_shape_ and shape[:2] != self.image_shape_[:2]:
            raise ValueError(f"the images have shape {shape}, but the training images had shape {self.image_shape_}")
        return validate_data(self, X, reset=False)


def _flatten_images(X: Any) -> tuple[Any, tuple[int, ...] | None]:
    """Return `X` as flat rows, and its image shape, which is None if `X` was already flat."""
    if isinstance(X, list | tuple):
        X = np.asarray(X)
    if getattr(X, "ndim", 2) in (3, 4):
        return np.reshape(X, (len(X), np.prod(X.shape[1:]))), tuple(X.shape[1:])
    return X, None


def check_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise UsageError(f"{name} must be an integer of at least {minimum}, got {value!r}")


def check_positive(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise UsageError(f"{name} must be a finite number greater than 0, got {value!r}")
