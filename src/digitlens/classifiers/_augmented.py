"""Training on deformed copies of the hard images, in place of as many easy images."""

from collections.abc import Iterator
from math import ceil
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from digitlens.classifiers._base import ImageClassifier
from digitlens.classifiers._kernel_tiles import split_range
from digitlens.datasets.records import infer_image_shape
from digitlens.features._base import check_range

_MIN_TRAINING_SIZE = 100
_MAX_PROBE_SIZE, _MAX_PROBE_VALUES = 4000, 100_000_000  # rows, and values in all of them
_RETAINED_INTERVAL = 10  # every tenth image of each class is retained however easy it is
# Thresholds on the held-out probability of an image's own label.
_MIN_EASY_PROBABILITY, _MAX_MISLABELLED_PROBABILITY = 0.95, 0.01
_BLOCK_VALUES = 20_000_000

_COSINE, _SINE = np.cos(np.radians(10)), np.sin(np.radians(10))
_LINEAR_MAPS = [
    *(np.array([[_COSINE, -sign * _SINE], [sign * _SINE, _COSINE]]) for sign in (1, -1)),
    *(np.array([[1, shear], [0, 1]]) for shear in (0.2, -0.2)),
    *(np.diag([width, 1]) for width in (1.2, 0.8)),
]
_MORPHOLOGY_OPERATIONS = (cv2.MORPH_DILATE, cv2.MORPH_ERODE)
_COPY_COUNT = len(_LINEAR_MAPS) + len(_MORPHOLOGY_OPERATIONS)


class AugmentedClassifier(ImageClassifier):
    """Trains `estimator` with eight deformed copies of each hard image, in place of as many easy images.

    Copies are rotated, sheared, stretched, thickened and thinned. Small probe models tell hard images from easy
    ones. The number of training rows never changes, so data with few easy images gets few copies.

    Parameters
    ----------
    estimator : a classifier with `predict_proba`, or a pipeline that ends in one. The earlier steps of a pipeline
        are fitted on the original images.
    hard_fraction : the largest fraction of the images to copy. 0 trains on the original images.

    Attributes
    ----------
    estimator_ : the fitted `estimator`, which makes the predictions.
    hard_indices_, removed_indices_ : the training images that were copied, and those that were left out.
    """

    def __init__(self, estimator: Any, hard_fraction: float = 1 / 15) -> None:
        self.estimator = estimator
        self.hard_fraction = hard_fraction

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_range("hard_fraction", self.hard_fraction, 0, 1)
        pixels, codes = self._validate_training_data(X, y)
        model = clone(self.estimator)
        steps = model.steps if isinstance(model, Pipeline) else [("classifier", model)]
        extractor, classifier = Pipeline([*steps[:-1], ("identity", "passthrough")]), steps[-1][1]
        rows = extractor.fit_transform(self._restore_shape(pixels), codes)
        hard, removed = _select_rows(classifier, rows, codes, int(self.hard_fraction * len(rows)))
        if len(hard):
            shape = self.image_shape_ or infer_image_shape(pixels.shape[1]) or (1, pixels.shape[1])
            copies = np.array([list(_generate_copies(pixels[index].reshape(shape))) for index in hard])
            copy_rows = extractor.transform(self._restore_shape(copies.reshape(len(removed), -1)))
            if np.may_share_memory(rows, pixels) or rows.dtype != copy_rows.dtype:
                rows = rows.astype(copy_rows.dtype)
            rows[removed], codes[removed] = copy_rows, codes[hard].repeat(_COPY_COUNT)
        classifier.fit(rows, self.classes_[codes])
        if isinstance(model, Pipeline):
            model.steps[:-1] = extractor.steps[:-1]
        self.estimator_, self.hard_indices_, self.removed_indices_ = model, hard, removed
        return self

    def _restore_shape(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(len(rows), *self.image_shape_) if self.image_shape_ else rows

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        images = self._restore_shape(self._validate_queries(X))
        return self.estimator_.predict_proba(images)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        images = self._restore_shape(self._validate_queries(X))
        return self.estimator_.decision_function(images)


def _select_rows(
    classifier: Any, rows: np.ndarray, codes: np.ndarray, max_hard_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the hardest rows, and of `_COPY_COUNT` times as many of the easiest."""
    if not max_hard_count or len(rows) < _MIN_TRAINING_SIZE:
        return np.empty(0, int), np.empty(0, int)
    shuffled = np.random.default_rng(0).permutation(len(rows))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    probabilities = _compute_held_out_probabilities(classifier, rows, codes, by_class)
    is_easy = probabilities >= _MIN_EASY_PROBABILITY
    is_hard = ~is_easy & (probabilities > _MAX_MISLABELLED_PROBABILITY)
    ranks_in_class = np.arange(len(rows)) - np.searchsorted(codes[by_class], codes[by_class])
    is_easy[by_class[ranks_in_class % _RETAINED_INTERVAL == 0]] = False
    order = np.argsort(probabilities, kind="stable")
    hard = order[is_hard[order]][: min(max_hard_count, is_easy.sum() // _COPY_COUNT)]
    return hard, order[is_easy[order]][::-1][: _COPY_COUNT * len(hard)]


def _compute_held_out_probabilities(
    classifier: Any, rows: np.ndarray, codes: np.ndarray, by_class: np.ndarray
) -> np.ndarray:
    """Return the probability of each row's label, from one of two probe models that was not trained on that row.

    `by_class` lists the row indices class by class, so that a regular sample of it is stratified.
    """
    interval = max(2, ceil(len(rows) / _MAX_PROBE_SIZE), ceil(rows.size / _MAX_PROBE_VALUES))
    first, second = by_class[::interval], by_class[1::interval]
    probabilities = np.zeros(len(rows))
    for training, queries in ((first, np.setdiff1d(by_class, first)), (second, first)):
        probe = clone(classifier).fit(rows[training], codes[training])
        for span in split_range(len(queries), max(1, _BLOCK_VALUES // rows[0].size)):
            is_own_class = codes[queries[span], None] == probe.classes_
            probabilities[queries[span]] = (probe.predict_proba(rows[queries[span]]) * is_own_class).sum(axis=1)
    return probabilities


def _generate_copies(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `_COPY_COUNT` float32 deformations of `image`, which is (height, width) or (height, width, channels)."""
    image, size = image.astype(np.float32), image.shape[1::-1]
    centre = (np.array(size) - 1) / 2
    for linear_map in _LINEAR_MAPS:
        matrix = np.c_[linear_map, centre - linear_map @ centre]
        yield cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REPLICATE).reshape(image.shape)
    for operation in _MORPHOLOGY_OPERATIONS:  # the mean with the original moves edges by half a pixel
        morphed = cv2.morphologyEx(image, operation, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        yield (image + morphed.reshape(image.shape)) / 2
