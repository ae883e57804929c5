"""Dimensionality reduction for large training sets, whose kernel matrix costs time in proportion to row length."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, validate_data

from digitlens.features._base import check_range
from digitlens.features._memory import resolve_budget

_SAMPLE_SIZE = 8000


class PrincipalAxes(TransformerMixin, BaseEstimator):
    """Projects rows on the leading principal axes of a sample of them.

    Parameters
    ----------
    n_components : the number of axes. None passes the rows on unchanged.
    above : training sets of up to this many rows pass unchanged too.
    memory : gigabytes, of which the sample takes at most half. None takes 60% of the available memory.
    """

    memory: float | None = None  # the default for model files that lack this attribute

    def __init__(self, n_components: int | None = 400, above: int = 10_000, *, memory: float | None = None) -> None:
        self.n_components = n_components
        self.above = above
        self.memory = memory

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        check_range("above", self.above, 0, np.inf, integer=True)
        rows, self.axes_ = validate_data(self, X, dtype=(np.float64, np.float32)), None
        if self.n_components is not None:
            check_range("n_components", self.n_components, 1, np.inf, integer=True)
            if len(rows) > self.above and rows.shape[1] > self.n_components:
                sample_size = max(
                    self.n_components, min(_SAMPLE_SIZE, resolve_budget(self.memory) // 2 // rows[0].nbytes)
                )
                sample = rows[np.random.default_rng(0).permutation(len(rows))[:sample_size]]
                sample -= sample.mean(axis=0)
                self.axes_ = randomized_svd(sample, self.n_components, n_iter=1, transpose=False, random_state=0)[2]
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=(np.float64, np.float32))
        return rows if self.axes_ is None else rows @ self.axes_.T
