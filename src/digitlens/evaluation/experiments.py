"""Training one recipe, and saving, loading and evaluating its model."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from digitlens import datasets, recipes
from digitlens.classifiers import saving
from digitlens.datasets import Dataset, Samples
from digitlens.datasets.records import validate_samples
from digitlens.errors import InputError, UsageError
from digitlens.evaluation import scoring
from digitlens.evaluation.results import Accuracy, Report, Training
from digitlens.evaluation.scoring import Progress, ignore_progress, translate_errors
from digitlens.storage import StrPath

_TRAINING_SAMPLE_SIZE = 5000  # images on which training accuracy is measured

type DataSource = Dataset | StrPath | tuple[ArrayLike, ArrayLike | None]


def resolve_dataset(data: DataSource) -> Dataset:
    """Return the data set that `data` is, names, or holds as a pair of images and labels."""
    match data:
        case Dataset():
            return data
        case str() | os.PathLike():
            return datasets.read(data)
        case (images, labels):
            if labels is not None and np.asarray(labels).dtype == object:  # as from a pandas column
                labels = np.asarray(labels, str)
            return Dataset.from_splits("the arrays", validate_samples("the arrays", np.asarray(images), labels))
    raise UsageError(f"data must be a Dataset, a name, a path or (images, labels), got {type(data).__name__}")


def train_recipe(
    recipe: str, data: Dataset, settings: Mapping[str, Any] | None = None, progress: Progress = ignore_progress
) -> tuple[Any, Training]:
    """Fit a recipe on `data.train`."""
    model = recipes.make(recipe, **(settings or {}))
    labels = require_training_labels(data)
    progress(f"Training {recipe}", 0, 0)
    with translate_errors(data.name):
        started = time.perf_counter()
        model.fit(data.train.images, labels)
        seconds = time.perf_counter() - started
        accuracy = compute_accuracy(model, subsample(data.train, _TRAINING_SAMPLE_SIZE))
    serialisable_settings = {
        name: value if isinstance(value, str | int | float | None) else repr(value)
        for name, value in (settings or {}).items()
    }
    return model, Training(recipe, serialisable_settings, data.name, len(labels), seconds, accuracy)


def require_training_labels(data: Dataset) -> np.ndarray:
    labels = scoring.require_labels(data.train, data.name)
    if (labels == labels[0]).all():
        raise InputError(f"every training label is {labels[0]}; give at least two classes", source=data.name)
    return labels


def subsample(samples: Samples, max_count: int) -> Samples:
    return (
        samples
        if len(samples) <= max_count
        else samples[np.random.default_rng(0).permutation(len(samples))[:max_count]]
    )


def compute_accuracy(model: Any, samples: Samples) -> Accuracy:
    error_mask = scoring.find_errors(
        np.asarray(samples.labels), scoring.apply_in_batches(model.predict, samples.images)
    )
    return Accuracy.from_counts(int(error_mask.sum()), len(samples))


def save_model(model: Any, training: Training, path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    saving.save(model, path, about=asdict(training), inputs=inputs)


def load_model(path: StrPath) -> tuple[Any, Training | None]:
    """Return the model at `path`, and its training record, which is None unless `save_model` stored one."""
    model, about = saving.load(path), saving.read_about(path)
    try:
        accuracy = Accuracy.from_counts(int(about["accuracy"]["errors"]), int(about["accuracy"]["count"]))
        fields = (str(about["recipe"]), dict(about["settings"]), str(about["data"]), int(about["count"]))
        return model, Training(*fields, float(about["fit_seconds"]), accuracy)
    except KeyError, TypeError, ValueError, ArithmeticError:
        return model, None


def evaluate_model(
    model: Any, data: Dataset, training: Training | None = None, progress: Progress = ignore_progress
) -> Report:
    """Score a fitted `model` on `data`, on the samples that `scoring.select_test_samples` chooses."""
    test, notes = scoring.select_test_samples(model, data)
    result = scoring.score_model(model, test, training.recipe if training else "model", data.name, progress)
    result.training = training
    notes += scoring.list_warnings(result, model)
    return Report(data.name, test.images.shape[1:], [result], [*data.notes, *notes], test_images=test.images)
