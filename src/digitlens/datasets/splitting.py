"""Train/test splitting."""

from dataclasses import replace
from math import ceil

import numpy as np

from digitlens.datasets.records import Dataset
from digitlens.errors import InputError, UsageError

SPLITS = ("stratified", "random", "ordered")
DEFAULT_TEST_FRACTION = 0.3


def split_dataset(data: Dataset, test_size: float | None = None, seed: int = 0, split: str | None = None) -> Dataset:
    """Return `data` with a test split: its own labelled one, unless there is none or `test_size` or `split` is
    given.
    """
    if split not in (None, *SPLITS):
        raise UsageError(f"split must be one of {', '.join(SPLITS)}, got {split!r}")
    if not 0 <= seed < 2**32:
        raise UsageError(f"seed must be from 0 to {2**32 - 1}, got {seed}")
    has_test_split = bool(data.train and data.test) and data.test.labels is not None
    samples = data.train or data.test
    if samples.labels is None:
        return replace(data, train=samples[:0], test=data.test or samples)
    if has_test_split and test_size is None and split is None:
        return data
    count, split = _compute_test_count(data.name, len(samples), test_size), split or "stratified"
    train, test = _split_indices(samples.labels, count, seed, split)
    method = "the last ones" if split == "ordered" else f"{split}, seed {seed}"
    reason = (
        f"Its own test part is left out of {data.name}" if has_test_split else f"{data.name} has no labelled test part"
    )
    note = f"{reason}, so {len(test):,} of {len(samples):,} images are held out for testing ({method})."
    return Dataset(data.name, samples[train], samples[test], (*data.notes, note))


def _compute_test_count(name: str, total: int, test_size: float | None) -> int:
    size = DEFAULT_TEST_FRACTION if test_size is None else test_size
    if not (0 < size < 1 or (size >= 1 and float(size).is_integer())):
        raise UsageError(f"the test size must be a fraction between 0 and 1 or an image count, got {size:g}")
    count = ceil(size * total) if size < 1 else int(size)
    if count >= total:
        raise InputError(
            f"holding out {count:,} of {total:,} images leaves none to train on; hold out fewer", source=name
        )
    return count


def _split_indices(labels: np.ndarray, count: int, seed: int, split: str) -> tuple[np.ndarray, np.ndarray]:
    indices = np.arange(len(labels))
    if split == "ordered":
        return indices[:-count], indices[-count:]
    from sklearn.model_selection import train_test_split

    if split == "random":
        return tuple(train_test_split(indices, test_size=count, random_state=seed))
    _, codes, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    eligible, class_count = indices[class_sizes[codes] > 1], np.count_nonzero(class_sizes > 1)
    if not class_count <= count <= len(eligible) - class_count:
        # Not every class can be in both splits, so maximise the number of classes in the training split.
        order = np.random.default_rng(seed).permutation(indices)
        first_per_class = order[np.unique(codes[order], return_index=True)[1]]
        order = np.concatenate([first_per_class, order[~np.isin(order, first_per_class)]])
        return order[:-count], order[-count:]
    train, test = train_test_split(eligible, test_size=count, random_state=seed, stratify=codes[eligible])
    return np.concatenate([train, indices[class_sizes[codes] == 1]]), test
