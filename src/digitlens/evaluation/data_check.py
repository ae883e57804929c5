"""Finding suspect labels, duplicates, leaks between splits and outliers in a data set."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np

from digitlens.datasets import Samples
from digitlens.evaluation import sample_scores
from digitlens.evaluation.data_findings import DataCheck, Finding, Kind, Sample
from digitlens.evaluation.experiments import DataSource, resolve_dataset
from digitlens.evaluation.sample_scores import Embedding
from digitlens.evaluation.scoring import Progress, ignore_progress, require_labels
from digitlens.features import Pixels

_MIN_DISTINCT_IMAGES = 20
_OUTLIER_THRESHOLD = 3.5  # Iglewicz and Hoaglin's cut-off for a robust z-score


def check_data(data: DataSource, *, progress: Progress = ignore_progress) -> DataCheck:
    """Check every split of `data`, a `Dataset`, a name, a path or (images, labels), as it is stored."""
    data = resolve_dataset(data)
    splits = {name: part for name, part in (("train", data.train), ("test", data.test)) if part}
    for part in splits.values():
        if part.labels is not None:
            require_labels(part, data.name)
    samples = [sample for name, part in splits.items() for sample in _list_samples(name, part)]
    images = np.concatenate([Pixels().fit_transform(part.images) for part in splits.values()])
    # Identical images are scored once, so that they don't vouch for each other.
    originals = _find_first_occurrences(hashlib.sha256(image.data).digest() for image in images)
    distinct, positions = np.unique(originals, return_inverse=True)
    findings = [
        _build_duplicate(samples[index], samples[originals[index]], 1.0)
        for index in np.flatnonzero(originals != np.arange(len(samples)))
    ]
    notes = list(data.notes)
    if len(distinct) < _MIN_DISTINCT_IMAGES:
        notes.append(f"With fewer than {_MIN_DISTINCT_IMAGES} distinct images, only identical ones are looked for.")
    else:
        pixels, features = sample_scores.embed_images(images[distinct], progress)
        progress("Checking labels", 0, 0)
        label_findings, note = _check_labels(samples, positions, features)
        notes.append(note)
        progress("Finding duplicates and outliers", 0, 0)
        findings += [*label_findings, *_find_near_duplicates([samples[index] for index in distinct], pixels, features)]
        scores = np.maximum(*map(sample_scores.compute_outlier_scores, (pixels, features)))[positions]
        findings += [
            Finding(Kind.OUTLIER, float(scores[index]), samples[index])
            for index in np.flatnonzero(scores > _OUTLIER_THRESHOLD)
        ]
    findings.sort(key=lambda finding: (list(Kind).index(finding.kind), -finding.score))
    return DataCheck(data, findings, notes)


def _list_samples(split: str, part: Samples) -> Iterator[Sample]:
    labels, files = ([None] * len(part) if array is None else map(str, array) for array in (part.labels, part.files))
    return (Sample(split, index, *fields) for index, fields in enumerate(zip(labels, files, strict=True)))


def _find_first_occurrences(keys: Iterable[object]) -> np.ndarray:
    """Return, for each of `keys`, the index of the first equal one."""
    first_indices: dict[object, int] = {}
    return np.array([first_indices.setdefault(key, index) for index, key in enumerate(keys)], np.int64)


def _build_duplicate(sample: Sample, original: Sample, similarity: float) -> Finding:
    return Finding(
        Kind.DUPLICATE if sample.split == original.split else Kind.LEAK, similarity, sample, original=original
    )


def _find_near_duplicates(samples: list[Sample], *embeddings: Embedding) -> Iterator[Finding]:
    """Yield each of `samples` that resembles an earlier one in any of `embeddings`, with the earliest of them."""
    originals, similarities = np.stack([sample_scores.find_near_duplicates(item) for item in embeddings], axis=1)
    for index in np.flatnonzero(originals.min(axis=0) < np.arange(len(samples))):
        choice = originals[:, index].argmin()
        similarity = min(float(similarities[choice, index]), 0.9999)  # 1 is for identical images
        yield _build_duplicate(samples[index], samples[int(originals[choice, index])], similarity)


def _check_labels(samples: list[Sample], positions: np.ndarray, features: Embedding) -> tuple[list[Finding], str]:
    """Return the samples whose label is not the leave-one-out prediction, and a note on that model's reliability.

    `positions` gives each sample's row in `features`.
    """
    labelled = np.flatnonzero([sample.label is not None for sample in samples])
    classes, codes = np.unique([str(samples[index].label) for index in labelled], return_inverse=True)
    if len(classes) < 2:
        return [], "The labels are not checked, since there are fewer than two classes."
    pairs, pair_indices = np.unique(np.c_[positions[labelled], codes], axis=0, return_inverse=True)
    results = sample_scores.predict_leave_one_out(features.coordinates[pairs[:, 0]], pairs[:, 1])
    other_codes, margins = (values[pair_indices] for values in results)
    findings = [
        Finding(Kind.LABEL, float(margins[index]), samples[labelled[index]], str(classes[other_codes[index]]))
        for index in np.flatnonzero(margins > 0)
    ]
    return findings, (
        f"Leave-one-out predictions agree with {np.mean(margins <= 0):.2%} of the labels. "
        "The rest are suspect: wrong labels tend to rank first, and hard images last."
    )
