"""The scores behind the data check: for each image, how suspect its label is, and how close or far the others are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.stats import median_abs_deviation
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from digitlens.classifiers._search import NeighbourIndex
from digitlens.evaluation.scoring import Progress
from digitlens.features import InkOnBlack, LogGabor, MomentNormaliser, Resize

_MAX_SIDE = 40
_AXIS_SAMPLE_SIZE, _AXIS_COUNT = 3000, 120
_BATCH_SIZE = 2000
_CENTRE_COUNT, _RIDGE_PENALTY = 1500, 0.04
_LOCAL_NEIGHBOUR_COUNT = 10
_MAX_DUPLICATE_RATIO = 0.25  # of the distance to the last of those neighbours
_REFERENCE_SIZE, _REFERENCE_FRACTION = 1000, 0.03


@dataclass(frozen=True, slots=True)
class Embedding:
    """Each image's `coordinates` on the leading principal axes, and the squared norm of what they omit."""

    coordinates: np.ndarray
    squared_residuals: np.ndarray


def _sample_rows(rows: np.ndarray, max_count: int) -> np.ndarray:
    return rows[np.random.default_rng(0).permutation(len(rows))[:max_count]]


def embed_images(images: np.ndarray, progress: Progress) -> tuple[Embedding, Embedding]:
    """Return embeddings of the pixels of the 0-255 `images`, and of their log-Gabor features.

    The first tolerates noise and compression. The second tolerates changes of position, size, slant and contrast.
    """
    factor = _MAX_SIDE / max(images.shape[1:3])
    resizing = [Resize(max(factor, 0.05)) if factor < 1 else "passthrough"]
    glyph_steps = [InkOnBlack(), MomentNormaliser(), LogGabor(signed=True, pooling="soft")]
    return (
        _project_images(images, make_pipeline(*resizing, InkOnBlack()), "Embedding pixels", progress),
        _project_images(images, make_pipeline(*resizing, *glyph_steps), "Embedding features", progress),
    )


def _project_images(images: np.ndarray, transformer: Any, task: str, progress: Progress) -> Embedding:
    sample = transformer.fit_transform(_sample_rows(images, _AXIS_SAMPLE_SIZE))
    sample = sample.reshape(len(sample), -1).astype(np.float32, copy=False)
    centre = sample.mean(axis=0)
    # With as many axes as images, each image would have an axis of its own and no residual.
    axes = randomized_svd(sample - centre, min(_AXIS_COUNT, len(sample) // 2), n_iter=2, random_state=0)[2]
    coordinates, squared_norms = np.empty((len(images), len(axes)), np.float32), np.empty(len(images), np.float32)
    for batch in gen_batches(len(images), _BATCH_SIZE):
        progress(task, batch.start, len(images))
        rows = transformer.transform(images[batch]).reshape(-1, len(centre)) - centre
        coordinates[batch], squared_norms[batch] = rows @ axes.T, np.vecdot(rows, rows)
    return Embedding(coordinates, (squared_norms - np.vecdot(coordinates, coordinates)).clip(0))


def predict_leave_one_out(rows: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best class other than its own, `codes`, and that class's margin over its own.

    The scores are those of a kernel ridge regression on one-hot labels (Nystrom approximation) fitted without the row,
    in closed form: a residual r becomes r / (1 - leverage).
    """
    rows, one_hot = rows.astype(np.float64), np.eye(codes.max() + 1)
    centres, gamma = _sample_rows(rows, _CENTRE_COUNT), 0.25 / (rows.var(axis=0).sum() or 1)
    system = _RIDGE_PENALTY * rbf_kernel(centres, gamma=gamma) + 1e-10 * len(rows) * np.eye(len(centres))
    moments = np.zeros((len(centres), len(one_hot)))
    for batch in gen_batches(len(rows), _BATCH_SIZE):
        kernel = rbf_kernel(rows[batch], centres, gamma)
        system += kernel.T @ kernel
        moments += kernel.T @ one_hot[codes[batch]]
    factor = cholesky(system, lower=True)
    weights = solve_triangular(factor, moments, lower=True)
    other_codes, margins = np.empty_like(codes), np.empty(len(rows))
    for batch in gen_batches(len(rows), _BATCH_SIZE):
        whitened = solve_triangular(factor, rbf_kernel(rows[batch], centres, gamma).T, lower=True).T
        targets = one_hot[codes[batch]]
        scores = targets - (targets - whitened @ weights) / (1 - np.vecdot(whitened, whitened))[:, None]
        other_scores = np.where(targets, -np.inf, scores)
        other_codes[batch], margins[batch] = other_scores.argmax(axis=1), other_scores.max(axis=1) - scores[targets > 0]
    return other_codes, margins


def find_near_duplicates(embedding: Embedding) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest index among each image's near duplicates, or its own, and their similarity, from 0 to 1.

    The similarity is 1 minus their distance over the image's distance to its tenth neighbour.
    """
    rows = embedding.coordinates
    distances, indices = NeighbourIndex(rows).search(rows, min(_LOCAL_NEIGHBOUR_COUNT + 1, len(rows)))
    # Two images with the same coordinates still differ by at least the difference of their residuals' norms.
    residual_norms = np.sqrt(embedding.squared_residuals)
    ratios = np.hypot(distances, residual_norms[indices] - residual_norms[:, None]) / distances[:, -1:].clip(1e-12)
    own_indices = np.arange(len(rows))
    candidates = np.where(ratios < _MAX_DUPLICATE_RATIO, indices, len(rows))
    ranks = candidates.argmin(axis=1)
    return np.minimum(candidates[own_indices, ranks], own_indices), 1 - ratios[own_indices, ranks]


def compute_outlier_scores(embedding: Embedding) -> np.ndarray:
    """Return each image's higher robust z-score: of the radius that contains 3% of the images, or of its log residual.

    A fraction, unlike a fixed number of neighbours, also exposes a cluster of similar outliers. The residual exposes
    noise, which can lie near the centre of the data.
    """
    reference = _sample_rows(embedding.coordinates, _REFERENCE_SIZE)
    k = 2 + int(_REFERENCE_FRACTION * len(reference))
    distances = NeighbourIndex(reference).search(embedding.coordinates, k)[0][:, -1]
    radii = np.sqrt(np.square(distances) + embedding.squared_residuals)
    log_residuals = np.log(embedding.squared_residuals + 1e-3 * reference.var(axis=0).sum() + 1e-12)
    return np.maximum(_compute_z_scores(radii, 0.05 * np.median(radii) + 1e-12), _compute_z_scores(log_residuals, 0.2))


def _compute_z_scores(values: np.ndarray, min_deviation: float) -> np.ndarray:
    """Return robust z-scores. `min_deviation` keeps small differences small in uniform data, such as one font."""
    return (values - np.median(values)) / max(median_abs_deviation(values, scale="normal"), min_deviation)
