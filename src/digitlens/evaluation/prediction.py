"""Labelling a data set or image files with a saved model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.svm import SVC

from digitlens import datasets, images
from digitlens.classifiers.inspection import NearestImages, find_nearest_images, get_final_estimator, is_neighbour_model
from digitlens.datasets import Samples, Size
from digitlens.errors import InputError, UsageError
from digitlens.evaluation import scoring
from digitlens.evaluation.scoring import Progress, ignore_progress
from digitlens.glyphs import GlyphClassifier, predict_class_probabilities
from digitlens.notation.csv_escaping import format_csv

_NOT_EXPLAINABLE = "--explain needs a model that keeps its training images; train 1nn, knn, knn-deform or svm-knn"


@dataclass(slots=True)
class Queries:
    """The images to label. `files` holds each image's path, and is None for a data set."""

    source: str
    samples: Samples
    files: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Explanation:
    """A query's true label, if known, its predicted label, and its nearest training images."""

    true: str | None
    predicted: str
    nearest: NearestImages


def load_queries(
    model: Any,
    sources: Sequence[str],
    size: Size | None = None,
    label_column: str | None = None,
    progress: Progress = ignore_progress,
) -> Queries:
    """Load `sources`: one data set (its test part, if it has one), or any number of image files and directories."""
    if len(sources) > 1 or _is_image_source(Path(sources[0])):
        return _load_glyph_images(model, sources, progress)
    data = datasets.read(sources[0], size=size, label_column=label_column, progress=progress)
    notes = [f"Predicting the test part of {data.name}."] if data.train and data.test else []
    return Queries(data.name, data.test or data.train, notes=[*data.notes, *notes])


def _is_image_source(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in images.SUFFIXES
    return not datasets.contains_data_files(path) and any(images.find_images(path))


def _load_glyph_images(model: Any, sources: Sequence[str], progress: Progress) -> Queries:
    framing = GlyphClassifier(model).normaliser
    files = [file for source in sources for file in (images.find_images(source) if Path(source).is_dir() else [source])]
    framed, failures = {}, []
    for index, file in enumerate(files):
        progress("Framing", index, len(files))
        try:
            if (image := framing.normalise_image(images.frame(file).pixels)) is None:
                raise InputError("the image is blank; give an image of one character", source=file)
            framed[os.fspath(file)] = image
        except InputError as error:
            failures.append(str(error))
    stack = np.array(list(framed.values()), np.float32).reshape(len(framed), *framing.shape)
    return Queries(", ".join(sources[:3]), Samples(stack, None), list(framed), failures=failures)


def predict_labels(model: Any, queries: Queries, progress: Progress = ignore_progress) -> np.ndarray:
    with scoring.translate_errors(queries.source):
        return (
            scoring.apply_in_batches(model.predict, queries.samples.images, progress)
            if queries.samples
            else np.empty(0, str)
        )


def predict_probabilities(
    model: Any, queries: Queries, progress: Progress = ignore_progress
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that `predict_labels` would, and the (n, classes) probabilities."""
    if not queries.samples:
        return np.empty(0, str), np.empty((0, len(model.classes_)))
    with scoring.translate_errors(queries.source):
        probabilities = scoring.apply_in_batches(
            partial(predict_class_probabilities, model), queries.samples.images, progress
        )
    if isinstance(get_final_estimator(model), SVC):  # its label is a one-vs-one vote, not the argmax
        return predict_labels(model, queries, progress), probabilities
    return model.classes_[probabilities.argmax(axis=1)], probabilities


def format_lines(queries: Queries, labels: np.ndarray) -> str:
    """Return one label per line. With several image files, each line starts with the path and a tab."""
    if queries.files is None or len(queries.files) + len(queries.failures) == 1:
        return "".join(f"{label}\n" for label in labels)
    return "".join(f"{file}\t{label}\n" for file, label in zip(queries.files, labels, strict=True))


def format_submission(queries: Queries, labels: np.ndarray, probabilities: Mapping[Any, np.ndarray]) -> str:
    """Return CSV in Kaggle's format, with a column for each class in `probabilities`.

    For image files, `ImageId` is the path instead of a number.
    """
    names = range(1, len(labels) + 1) if queries.files is None else queries.files
    columns = ((f"{value:.6g}" for value in column) for column in probabilities.values())
    return format_csv([("ImageId", "Label", *probabilities), *zip(names, labels, *columns, strict=True)])


def check_output_path(path: Path | None) -> None:
    # `-o *.png`, with the output name omitted, would otherwise overwrite the first image.
    if path and path.suffix.lower() in images.SUFFIXES:
        raise UsageError("--output is text and may not replace an image; for a figure use --explain", source=path)


def check_explainable(model: Any) -> None:
    if not is_neighbour_model(model):
        raise UsageError(_NOT_EXPLAINABLE)


def explain_predictions(model: Any, samples: Samples, neighbour_count: int = 5) -> list[Explanation]:
    """Return the prediction for each of `samples`, with its `neighbour_count` nearest training images."""
    matches = find_nearest_images(model, samples.images, neighbour_count)
    if matches is None:
        raise UsageError(_NOT_EXPLAINABLE)
    true_labels = [None] * len(samples) if samples.labels is None else list(map(str, samples.labels))
    return list(map(Explanation, true_labels, map(str, model.predict(samples.images)), matches, strict=True))
