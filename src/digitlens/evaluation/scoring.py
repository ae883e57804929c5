"""Scoring a fitted model on labelled images."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from digitlens.classifiers.inspection import get_final_estimator, is_neighbour_model, preprocess_images
from digitlens.datasets import Dataset, Samples
from digitlens.errors import InputError, UsageError
from digitlens.evaluation.results import Accuracy, ClassScore, KSelection, Misclassification, Overlap, Result
from digitlens.features import Pixels
from digitlens.glyphs import predict_class_probabilities

type Progress = Callable[[str, int, int], object]  # called with the task, the completed count and the total

MAX_CLASSES = 4000
MAX_LISTED_ERRORS = 200  # the most that a result lists; the confusion matrix counts all
_BATCH_SIZE = 5000
_RUNNER_UP_NEIGHBOURS = 200


def ignore_progress(task: str, done: int, total: int) -> None:
    pass


@contextmanager
def translate_errors(source: object) -> Iterator[None]:
    """Convert an estimator's `ValueError` into a `UsageError`, or into an `InputError` with `source`."""
    from sklearn.utils._param_validation import InvalidParameterError

    try:
        yield
    except UsageError:
        raise
    except InvalidParameterError as error:
        raise UsageError(str(error)) from error
    except ValueError as error:
        raise InputError(str(error), source=source) from error


def require_labels(samples: Samples, source: object) -> np.ndarray:
    if samples.labels is None or not len(samples):
        raise InputError("the images have no labels; give labelled ones, or use 'digitlens predict'", source=source)
    if (classes := len(np.unique(samples.labels))) > MAX_CLASSES:
        raise InputError(
            f"{classes:,} classes exceed the limit of {MAX_CLASSES:,}; check the label column", source=source
        )
    return samples.labels


def apply_in_batches(
    predict: Callable[[np.ndarray], np.ndarray],
    images: np.ndarray,
    progress: Progress = ignore_progress,
    task: str = "Predicting",
) -> np.ndarray:
    parts = []
    for start in range(0, len(images), _BATCH_SIZE):
        progress(task, start, len(images))
        parts.append(predict(images[start : start + _BATCH_SIZE]))
    return np.concatenate(parts)


def find_errors(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return a mask of the wrong `predictions`. Labels are compared as strings, so that 7 equals "7"."""
    return labels.astype(str) != predictions.astype(str)


def _get_pixels_step(model: Any) -> Pixels | None:
    return model[0] if isinstance(model, Pipeline) and isinstance(model[0], Pixels) else None


def score_model(
    model: Any, test: Samples, name: str, source: object = "the test set", progress: Progress = ignore_progress
) -> Result:
    labels = require_labels(test, source)
    with translate_errors(source):
        started = time.perf_counter()
        predictions = apply_in_batches(model.predict, test.images, progress, f"Testing {name}")
        seconds = time.perf_counter() - started
        error_mask = find_errors(labels, predictions)
        error_indices = np.flatnonzero(error_mask)[:MAX_LISTED_ERRORS]
        runners_up = (
            _find_runners_up(model, test.images[error_indices], predictions[error_indices])
            if len(error_indices)
            else []
        )
        overlap = _measure_overlap(model, test.images, error_mask)
    mistakes = [
        Misclassification(int(index), str(labels[index]), str(predictions[index]), second)
        for index, second in zip(error_indices, runners_up, strict=True)
    ]
    classes, confusion = _score_classes(labels, predictions)
    accuracy = Accuracy.from_counts(int(error_mask.sum()), len(labels))
    return Result(name, accuracy, seconds, classes, confusion.tolist(), mistakes, overlap, _get_k_selection(model))


def _score_classes(labels: np.ndarray, predictions: np.ndarray) -> tuple[list[ClassScore], np.ndarray]:
    names, codes = np.unique(np.concatenate([labels, predictions]), return_inverse=True)
    confusion = np.zeros((len(names), len(names)), np.int64)
    np.add.at(confusion, (codes[: len(labels)], codes[len(labels) :]), 1)
    scores = [
        ClassScore(
            str(name), correct / max(predicted, 1), correct / max(count, 1), 2 * correct / (predicted + count), count
        )
        for name, correct, predicted, count in zip(
            names, confusion.diagonal().tolist(), confusion.sum(0).tolist(), confusion.sum(1).tolist(), strict=True
        )
    ]
    return scores, confusion


def _find_runners_up(model: Any, images: np.ndarray, predictions: np.ndarray) -> list[str | None]:
    """Return each image's second-best class. After a unanimous k-NN vote, it is the nearest other class."""
    scores = predict_class_probabilities(model, images)
    scores[model.classes_ == predictions[:, None]] = 0
    second_predictions = [str(model.classes_[row.argmax()]) if row.any() else None for row in scores]
    if None in second_predictions and is_neighbour_model(model):
        classifier, queries = get_final_estimator(model), preprocess_images(model, images)
        indices = classifier.kneighbors(
            queries, min(_RUNNER_UP_NEIGHBOURS, len(classifier.codes_)), return_distance=False
        )
        for index, neighbour_labels in enumerate(classifier.classes_[classifier.codes_[indices]]):
            other_labels = neighbour_labels[neighbour_labels != predictions[index]]
            second_predictions[index] = second_predictions[index] or (
                str(other_labels[0]) if len(other_labels) else None
            )
    return second_predictions


def _measure_overlap(model: Any, images: np.ndarray, error_mask: np.ndarray) -> Overlap | None:
    if (pixels := _get_pixels_step(model)) is None:
        return None
    unseen = ~np.isin(pixels.compute_fingerprints(images), pixels.fingerprints_)
    unseen_accuracy = Accuracy.from_counts(int(error_mask[unseen].sum()), int(unseen.sum())) if unseen.any() else None
    return Overlap(int((~unseen).sum()), unseen_accuracy)


def _get_k_selection(model: Any) -> KSelection | None:
    scores = getattr(get_final_estimator(model), "cv_scores_", np.empty(0))
    if not scores.size:
        return None
    return KSelection(
        get_final_estimator(model).n_neighbors_, scores.mean(axis=0).tolist(), scores.std(axis=0).tolist()
    )


def select_test_samples(model: Any, data: Dataset) -> tuple[Samples, list[str]]:
    """Return the samples to score `model` on, and notes for the user about that choice.

    They are `data.test` if it is labelled; else the images of `data.train` that `model` was not trained on, if it was
    trained on a subset of them; else all of `data.train`.
    """
    if data.test and (data.test.labels is not None or not data.train):
        return data.test, []
    samples, pixels = data.train, _get_pixels_step(model)
    if pixels is None or len(pixels.fingerprints_) >= len(samples):
        return samples, []
    with translate_errors(data.name):
        fingerprints = pixels.compute_fingerprints(samples.images).tolist()
    unmatched, unseen_indices = Counter(pixels.fingerprints_.tolist()), []
    for index, fingerprint in enumerate(fingerprints):
        if unmatched[fingerprint]:
            unmatched[fingerprint] -= 1
        else:
            unseen_indices.append(index)
    if unmatched.total():
        return samples, []
    note = f"The model was trained on part of {data.name} and is scored on the other {len(unseen_indices):,} images."
    return samples[np.array(unseen_indices)], [note]


def list_warnings(result: Result, model: Any) -> list[str]:
    notes = []
    if result.overlap and result.overlap.count:
        suffix = f"accuracy on the others is {result.overlap.unseen}" if result.overlap.unseen else "none is unseen"
        notes.append(
            f"{result.overlap.count:,} of {result.test.count:,} test images are also training images; {suffix}."
        )
    known = set(map(str, model.classes_))
    if unknown_labels := [score.label for score in result.classes if score.label not in known]:
        notes.append(
            f"Some test labels do not occur in training, and count as errors: {', '.join(unknown_labels[:10])}."
        )
    return notes
