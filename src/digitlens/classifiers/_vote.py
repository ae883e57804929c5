"""Soft-voting ensembles."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from digitlens.classifiers._base import check_positive
from digitlens.errors import UsageError


class BaseEnsemble(ClassifierMixin, BaseEstimator):
    """Averages its members' log-probabilities. Subclasses define `weights` and `_build_members`."""

    weights: Sequence[float] | None
    _member_parameter = "members"

    def _build_members(self) -> list[Any]:
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        """The number of input features of the first member."""
        estimator = self.members_[0]
        while isinstance(estimator, Pipeline):
            estimator = next(step for _, step in estimator.steps if step not in (None, "passthrough"))
        return estimator.n_features_in_

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        members = self._build_members()
        weights = [1] * len(members) if self.weights is None else np.atleast_1d(self.weights).tolist()
        if not members or len(weights) != len(members):
            counts = f"{len(members)} {self._member_parameter} but {len(weights)} weights"
            raise UsageError(f"there are {counts}; give one each, or weights=none")
        for weight in weights:
            check_positive("each of weights", weight)
        self.shares_ = np.divide(weights, sum(weights))
        self.members_ = [member.fit(X, y) for member in members]
        self.classes_ = self.members_[0].classes_
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        log_probabilities = [
            np.log(member.predict_proba(X).astype(np.float64).clip(1e-300)) for member in self.members_
        ]
        return softmax(np.tensordot(self.shares_, log_probabilities, 1), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class VoteClassifier(BaseEnsemble):
    """Trains each of `members` on all the data, and takes the weighted mean of their log-probabilities.

    Parameters
    ----------
    members : classifiers or pipelines with `predict_proba`.
    weights : one for each member. None weights them equally.
    """

    def __init__(self, members: Sequence[Any], weights: Sequence[float] | None = None) -> None:
        self.members = members
        self.weights = weights

    def _build_members(self) -> list[Any]:
        return [clone(member) for member in self.members]
