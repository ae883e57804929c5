"""Access to the final estimator of a fitted pipeline, and to the training images that a k-NN model stores."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from digitlens.classifiers._knn import NeighbourClassifier


@dataclass(frozen=True, slots=True)
class NearestImages:
    """A query image and its nearest training images, nearest first, all after the pipeline's preprocessing."""

    query: np.ndarray
    images: np.ndarray
    labels: list[str]
    distances: list[float]


def get_final_estimator(model: Any) -> Any:
    """Return the last step of `model` if it is a pipeline, and otherwise `model` itself."""
    return model.steps[-1][1] if hasattr(model, "steps") and isinstance(model.steps, list) else model


def is_neighbour_model(model: Any) -> bool:
    """Return whether the final estimator of `model` stores its training rows and has `kneighbors`."""
    return isinstance(get_final_estimator(model), NeighbourClassifier)


def preprocess_images(model: Any, images: np.ndarray) -> np.ndarray:
    """Return `images` transformed by every step of `model` before its final estimator."""
    return model[:-1].transform(images) if get_final_estimator(model) is not model and len(model) > 1 else images


def find_nearest_images(model: Any, images: np.ndarray, count: int) -> list[NearestImages] | None:
    """Return up to `count` nearest training images for each of `images`, an (n, height, width[, channels]) stack.

    Return None if `model` is not a nearest-neighbour model, or if it searches features instead of pixels.
    """
    if not is_neighbour_model(model):
        return None
    classifier = get_final_estimator(model)
    shape = classifier.image_shape_ or images.shape[1:]
    if prod(shape) != classifier.n_features_in_:
        return None
    queries = preprocess_images(model, images)
    distances, indices = classifier.kneighbors(queries, min(count, len(classifier.codes_)))
    return [
        NearestImages(
            query.reshape(shape),
            classifier.get_training_rows(query_indices).reshape(-1, *shape),
            [str(label) for label in classifier.classes_[classifier.codes_[query_indices]]],
            query_distances.tolist(),
        )
        for query, query_indices, query_distances in zip(queries, indices, distances, strict=True)
    ]
