"""The data set records, and the validation that is common to all formats."""

import re
import unicodedata
from dataclasses import dataclass, replace
from decimal import Decimal
from math import isqrt
from typing import Any

import numpy as np

from digitlens.errors import InputError

MAX_BYTES = 4 << 30
_FULL_SCALES = (1, 16, 255, 65_535)
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})(\.0*)?|-?\d(\.\d+)?[eE]\+0\d", re.ASCII)
_PADDED_INTEGER = re.compile(r"[+-]?\d+(\.0*)?", re.ASCII)
_FULL_WIDTH_DIGITS = {0xFF10 + digit: str(digit) for digit in range(10)}

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, slots=True)
class Samples:
    """`images` is (n, height, width) or (n, height, width, channels). `labels` is (n,), or None if there are none.

    `files` has each image's path, if the images were read from image files.
    """

    images: np.ndarray
    labels: np.ndarray | None
    files: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, indices: slice | np.ndarray) -> "Samples":
        labels, files = (None if array is None else array[indices] for array in (self.labels, self.files))
        return Samples(self.images[indices], labels, files)


@dataclass(frozen=True, slots=True)
class Dataset:
    """Training and test samples, either of which may be empty. `notes` describe decisions made while loading."""

    name: str
    train: Samples
    test: Samples
    notes: tuple[str, ...] = ()

    @classmethod
    def from_splits(cls, name: str, train: Samples | None, test: Samples | None = None, *notes: str) -> "Dataset":
        """Build a data set from splits with matching shapes. A missing split becomes an empty one."""
        if train is None or test is None:
            samples = train or test
            if not samples:
                raise InputError("there are no images in it; check the path", source=name)
            return cls(name, train or samples[:0], test or samples[:0], notes)
        if train.images.shape[1:] != test.images.shape[1:]:
            shapes = " and ".join(describe_shape(part.images.shape[1:]) for part in (train, test))
            raise InputError(f"the training and test images differ in size ({shapes}); make them alike", source=name)
        if train.labels is not None and test.labels is not None and train.labels.dtype.kind != test.labels.dtype.kind:
            train, test = (replace(part, labels=np.asarray(part.labels, str)) for part in (train, test))
        if train.labels is not None and test.labels is not None and train.labels.dtype.kind == "U":
            _check_distinct_labels(name, np.union1d(train.labels, test.labels))
        return cls(name, train, test, notes)

    @property
    def all_samples(self) -> Samples:
        """The training samples followed by the test samples. Unlabelled test samples are omitted if the rest have
        labels.
        """
        if not self.train:
            return self.test
        if not self.test or (self.test.labels is None and self.train.labels is not None):
            return self.train
        labelled = self.train.labels is not None and self.test.labels is not None
        labels = np.concatenate([np.asarray(self.train.labels), np.asarray(self.test.labels)]) if labelled else None
        return Samples(np.concatenate([self.train.images, self.test.images]), labels)

    def merge_splits(self) -> "Dataset":
        """Return the same data with all samples in the training split."""
        return Dataset.from_splits(self.name, self.all_samples, None, *self.notes)


def describe_shape(shape: tuple[int, ...]) -> str:
    colour = "" if len(shape) == 2 else " colour" if shape[2] == 3 else f" {shape[2]}-channel"
    return f"{shape[1]} x {shape[0]}{colour}"


def infer_full_scale(peak: float) -> float:
    """Return the full-intensity value of data whose maximum is `peak`, allowing for resampling overshoot."""
    return next((scale for scale in _FULL_SCALES if peak <= 1.5 * scale), peak)


def check_byte_count(source: object, count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(f"the data is over the limit of {MAX_BYTES >> 30} GB; use a part of it", source=source)


def infer_image_shape(length: int, size: Size | None = None) -> tuple[int, ...] | None:
    """Return the image shape of a flat row of `length` values: of `size` if given, else square. None if it differs."""
    for channels in (1, 3) if size is None else (1, 3, 4):
        width, height = size or (isqrt(length // channels),) * 2
        if length and width * height * channels == length:
            return (height, width) if channels == 1 else (height, width, channels)
    return None


def validate_samples(source: object, images: np.ndarray, labels: Any = None, size: Size | None = None) -> Samples:
    """Validate `images` and `labels`, and convert them from any common array layout to that of Samples."""
    images = _validate_images(source, images, size)
    if labels is None:
        return Samples(images, None)
    labels = validate_labels(source, np.asarray(labels))
    if len(labels) != len(images):
        raise InputError(f"{len(images):,} images have {len(labels):,} labels; give one label an image", source=source)
    return Samples(images, labels)


def _validate_images(source: object, images: np.ndarray, size: Size | None) -> np.ndarray:
    if images.dtype.kind not in "buif" or images.ndim not in (2, 3, 4) or 0 in images.shape[1:]:
        raise InputError(
            f"an array of shape {images.shape} and type {images.dtype} is not a stack of images; "
            "give numbers shaped (n, pixels), (n, height, width) or (n, height, width, channels)",
            source=source,
        )
    if images.ndim == 2:
        shape = infer_image_shape(images.shape[1], size)
        if size and not shape:
            raise InputError(
                f"rows of {images.shape[1]} pixels aren't {size[0]} x {size[1]}; correct --size", source=source
            )
        images = images.reshape(len(images), *(shape or (1, images.shape[1])))
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] > 4:
        images = np.moveaxis(images, 1, 3)  # PyTorch puts channels first
    if images.ndim == 4 and images.shape[3] == 1:
        images = images[..., 0]
    if images.dtype.kind == "f":
        finite = np.isfinite(images).all(axis=tuple(range(1, images.ndim)))
        if not finite.all():
            raise InputError(f"image {finite.argmin() + 1} holds NaN or infinity; correct or remove it", source=source)
    elif images.dtype != np.uint8 and images.size and images.min() >= 0 and images.max() <= 255:
        images = images.astype(np.uint8)
    return np.ascontiguousarray(images, images.dtype.newbyteorder("="))


def validate_labels(source: object, labels: np.ndarray) -> np.ndarray:
    """Return one label per sample: int64 if all `labels` are integers in any representation, otherwise text."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or labels.dtype.kind not in "buifSU":
        raise InputError(
            f"labels of shape {labels.shape} and type {labels.dtype}; give one label an image", source=source
        )
    if labels.dtype.kind in "bui":
        return labels.astype(np.int64)
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise InputError(
            f"image {np.isfinite(labels).argmin() + 1} has no label; add it or remove the image", source=source
        )
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8", "replace")
    names, positions = np.unique(labels.astype(str), return_inverse=True)
    numbers = [_parse_integer(name) for name in names]
    if None in numbers:
        _check_distinct_labels(source, names)
        return np.array([unicodedata.normalize("NFC", name) for name in names])[positions]
    return np.array(numbers, np.int64)[positions]


def _check_distinct_labels(source: object, names: np.ndarray) -> None:
    """Raise InputError if two of the text labels `names`, such as 0 and 00, denote the same integer."""
    names_by_value: dict[Decimal, str] = {}
    for name in names.tolist():
        if _PADDED_INTEGER.fullmatch(name) and (other := names_by_value.setdefault(Decimal(name), name)) != name:
            raise InputError(
                f"the labels {other!r} and {name!r} are the same number; write them identically, "
                "or add a letter to one if they are different classes",
                source=source,
            )


def _parse_integer(label: str) -> int | None:
    """Return the integer that a `label` such as 7, 7.0 or 7.00e+00 denotes; None for any other, including 007."""
    ascii_label = label.translate(_FULL_WIDTH_DIGITS)
    return int(number) if _INTEGER.fullmatch(ascii_label) and (number := Decimal(ascii_label)) == int(number) else None
