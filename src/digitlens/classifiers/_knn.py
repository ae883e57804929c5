"""k-nearest-neighbour classifiers on the exact search."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from digitlens.classifiers._base import ImageClassifier, check_count
from digitlens.classifiers._search import NeighbourIndex, convert_for_search
from digitlens.features._base import check_choice

type Weights = str | Callable[[np.ndarray], np.ndarray] | None

# scikit-learn's names for the metrics. Its default, "minkowski", has p = 2.
_METRICS = {
    "euclidean": "euclidean",
    "cosine": "cosine",
    "manhattan": "manhattan",
    "minkowski": "euclidean",
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
}


class NeighbourClassifier(ImageClassifier):
    """Stores the training rows in `index_` and their class indices in `codes_`, and predicts by neighbour voting."""

    index_: NeighbourIndex
    codes_: np.ndarray
    n_neighbors_: int
    weights: Weights
    tie_break = "first"  # the default for model files that lack this attribute

    def kneighbors(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return distances and training row indices, both (n, n_neighbors), nearest first.

        Ties go to the lower index. If `X` is None, the queries are the training rows, each excluded from its own
        result.
        """
        check_is_fitted(self)
        k = self.n_neighbors_ if n_neighbors is None else n_neighbors
        check_count("n_neighbors", k)
        if X is not None:
            distances, indices = self._search(self._validate_queries(X), k)
        else:
            distances, indices = self._search(self.index_.rows, k + 1)
            keep_mask = indices != np.arange(len(indices))[:, None]
            keep_mask[keep_mask.all(axis=1), -1] = False  # duplicates of a row can displace it from its own result
            distances, indices = distances[keep_mask].reshape(-1, k), indices[keep_mask].reshape(-1, k)
        return (distances, indices) if return_distance else indices

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each class's fraction of the neighbours' votes, (n, classes).

        With `tie_break="nearest"`, the winner of a tie is one ulp higher, so that `argmax` agrees with `predict`.
        """
        distances, indices = self._search(self._validate_queries(X), self.n_neighbors_)
        return self._compute_vote_fractions(distances, self.codes_[indices])

    def get_training_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the flat training images at `indices`, as returned by `kneighbors`."""
        return self.index_.rows[indices]

    def _compute_vote_fractions(self, distances: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return (n, classes) vote fractions from the neighbours' `distances` and class `codes`, nearest first."""
        vote_weights = _compute_vote_weights(distances, self.weights)
        fractions = np.zeros((len(codes), len(self.classes_)))
        np.add.at(fractions, (np.arange(len(codes))[:, None], codes), vote_weights)
        fractions /= vote_weights.sum(axis=1, keepdims=True)
        if self.tie_break == "nearest":
            tied = np.flatnonzero(np.count_nonzero(fractions == fractions.max(axis=1, keepdims=True), axis=1) > 1)
            winners = codes[tied, fractions[tied[:, None], codes[tied]].argmax(axis=1)]
            fractions[tied, winners] = np.nextafter(fractions[tied, winners], 1)
        return fractions

    def _search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.index_.search(convert_for_search(queries), k, self.n_jobs)


def check_weights(weights: Weights) -> None:
    if weights is not None and not callable(weights):
        check_choice("weights", weights, ("uniform", "distance", "linear"))


def check_tie_break(tie_break: str) -> None:
    check_choice("tie_break", tie_break, ("first", "nearest"))


def _compute_vote_weights(distances: np.ndarray, weights: Weights) -> np.ndarray:
    if callable(weights):
        return np.asarray(weights(distances))
    if weights == "linear":
        margins = distances[:, -1:] - distances
        return np.where(margins[:, :1] > 0, margins, 1.0)
    if weights != "distance":
        return np.ones_like(distances)
    identical = distances == 0
    with np.errstate(divide="ignore"):
        return np.where(identical.any(axis=1, keepdims=True), identical, 1 / distances)


class KNNClassifier(NeighbourClassifier):
    """Exact k-nearest-neighbour voting, with the predictions of scikit-learn's `KNeighborsClassifier`.

    Parameters
    ----------
    n_neighbors : how many neighbours vote.
    weights : "uniform", "distance" (votes of 1 / distance), "linear" (Dudani's votes, which fall linearly to 0 at the
        last neighbour), or a function from distances to votes.
    metric : "euclidean", "cosine" or "manhattan".
    tie_break : which of the classes with the most votes wins: "first", in sorted order as in scikit-learn, or
        "nearest", the one with the nearest neighbour, which makes predictions independent of the class names.
    n_jobs : threads; None uses every core. Results do not depend on it.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        metric: str = "euclidean",
        tie_break: str = "first",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.tie_break = tie_break
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index `X`: (n, features), (n, height, width) or (n, height, width, channels). `X` is not copied."""
        check_count("n_neighbors", self.n_neighbors)
        check_weights(self.weights)
        check_tie_break(self.tie_break)
        check_choice("metric", self.metric, _METRICS)
        rows, self.codes_ = self._validate_training_data(X, y)
        self.index_ = NeighbourIndex(rows, _METRICS[self.metric], self.n_jobs)
        self.n_neighbors_ = self.n_neighbors
        return self


class KNNClassifierCV(NeighbourClassifier):
    """`KNNClassifier` that chooses k by cross-validation, with one search per fold for all values of k.

    Parameters
    ----------
    max_neighbors : k is tried from 1 to this, or to the size of the smallest training fold.
    cv : a number of stratified folds, or any scikit-learn splitter. Classes too small for that many get fewer
        folds, and with one sample per class k is 1.
    n_neighbors : if given, this is k, and there is no cross-validation.
    weights, metric, tie_break, n_jobs : as for `KNNClassifier`.

    Attributes
    ----------
    n_neighbors_ : the k with the best mean accuracy; the smallest, if several tie.
    cv_scores_ : (folds, k) accuracy on each held-out fold, for k = 1, 2, ...
    """

    n_neighbors: int | None = None  # the default for model files that lack this attribute

    def __init__(
        self,
        max_neighbors: int = 15,
        *,
        cv: Any = 5,
        n_neighbors: int | None = None,
        weights: Weights = "uniform",
        metric: str = "euclidean",
        tie_break: str = "first",
        n_jobs: int | None = None,
    ) -> None:
        self.max_neighbors = max_neighbors
        self.cv = cv
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.tie_break = tie_break
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Score every k on held-out folds of `X`, then index all of it."""
        check_count("max_neighbors", self.max_neighbors)
        fixed_k = 1 if self.n_neighbors is None else self.n_neighbors
        check_count("n_neighbors", fixed_k)
        check_weights(self.weights)
        check_tie_break(self.tie_break)
        check_choice("metric", self.metric, _METRICS)
        rows, self.codes_ = self._validate_training_data(X, y)
        folds = self._split_folds(rows) if self.n_neighbors is None else []
        max_k = min([self.max_neighbors, *(len(train_indices) for train_indices, _ in folds)])
        self.cv_scores_ = np.array(
            [
                self._score_fold(rows, train_indices, validation_indices, max_k)
                for train_indices, validation_indices in folds
            ],
            ndmin=2,
        )
        self.n_neighbors_ = int(self.cv_scores_.mean(axis=0).argmax()) + 1 if folds else fixed_k
        self.index_ = NeighbourIndex(rows, _METRICS[self.metric], self.n_jobs)
        return self

    def _split_folds(self, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        cv = self.cv
        if isinstance(cv, int | float | str):
            check_count("cv", cv, minimum=2)
            cv = min(cv, np.bincount(self.codes_).max())
            if cv == 1:
                return []
        with warnings.catch_warnings():
            # A rare class is absent from some folds, which is harmless here.
            warnings.filterwarnings("ignore", "The least populated class")
            return list(check_cv(cv, self.codes_, classifier=True).split(rows, self.codes_))

    def _score_fold(
        self, rows: np.ndarray, train_indices: np.ndarray, validation_indices: np.ndarray, max_k: int
    ) -> list[float]:
        index = NeighbourIndex(rows[train_indices], _METRICS[self.metric], self.n_jobs)
        distances, indices = index.search(convert_for_search(rows[validation_indices]), max_k, self.n_jobs)
        codes, expected = self.codes_[train_indices][indices], self.codes_[validation_indices]
        return [
            np.mean(self._compute_vote_fractions(distances[:, :k], codes[:, :k]).argmax(axis=1) == expected)
            for k in range(1, max_k + 1)
        ]
