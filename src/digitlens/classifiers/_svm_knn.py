"""SVM-KNN (Zhang, Berg, Maire and Malik, 2006)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.decomposition import PCA

from digitlens.classifiers._base import check_count, check_positive
from digitlens.classifiers._knn import NeighbourClassifier
from digitlens.classifiers._local_svm import compute_local_margins
from digitlens.classifiers._search import NeighbourIndex, convert_for_search
from digitlens.features._threads import run_in_blocks

_MARGIN_TO_LOGIT = 4.0
_VALUES_PER_BATCH = 200_000


class SVMKNNClassifier(NeighbourClassifier):
    """Finds a query's neighbours; if their labels differ, classifies it with an RBF SVM trained on them.

    Parameters
    ----------
    n_neighbors : the size of a neighbourhood, or the training size if that is less. 2 is equivalent to 1-NN.
    C : the SVM's penalty, as in scikit-learn's `SVC`.
    gamma : the kernel is exp(-gamma * squared distance). "local" takes 1 / the neighbourhood's mean squared
        distance, which suits any pixel scale.
    n_components : principal components to work in, or as many as the data has. None keeps the pixels.
    n_jobs : threads; None uses every core.
    """

    def __init__(
        self,
        n_neighbors: int = 80,
        *,
        C: float = 10.0,
        gamma: float | str = "local",
        n_components: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.C = C
        self.gamma = gamma
        self.n_components = n_components
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index `X`: (n, features), (n, height, width) or (n, height, width, channels)."""
        check_count("n_neighbors", self.n_neighbors)
        check_positive("C", self.C)
        if self.gamma != "local":
            check_positive('gamma, if not "local",', self.gamma)
        rows, self.codes_ = self._validate_training_data(X, y)
        self.pca_ = None
        if self.n_components is not None:
            check_count("n_components", self.n_components)
            self.pca_ = PCA(min(self.n_components, *rows.shape), random_state=0)
            rows = self.pca_.fit_transform(rows.astype(np.float32 if rows.dtype == np.uint8 else np.float64))
            rows = rows.astype(np.float32)
        self.index_ = NeighbourIndex(rows, n_jobs=self.n_jobs)
        self.n_neighbors_ = min(self.n_neighbors, len(rows))
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the softmax of each class's lowest one-vs-one margin; a class that no neighbour has gets 0."""
        queries = self._validate_queries(X)
        rows, k, class_count = self.index_.rows, self.n_neighbors_, len(self.classes_)
        margins = np.empty((len(queries), class_count))
        gamma = None if self.gamma == "local" else float(self.gamma)
        # `codes_` may come from a file: NumPy indexing checks its range, which compiled code does not.
        codes = np.arange(class_count)[self.codes_]

        def classify_block(block: slice) -> None:
            _, indices = self.index_.search(convert_for_search(queries[block]), k, n_jobs=1)
            indices = np.take_along_axis(indices, codes[indices].argsort(axis=1, kind="stable"), axis=1)
            neighbour_classes = codes[indices]
            margins[block] = np.where(neighbour_classes[:, :1] == np.arange(class_count), 0, -np.inf)
            mixed_indices = np.flatnonzero(neighbour_classes[:, 0] != neighbour_classes[:, -1])
            batch_size = max(1, _VALUES_PER_BATCH // (k * max(k, rows.shape[1])))
            for batch in (
                mixed_indices[start : start + batch_size] for start in range(0, len(mixed_indices), batch_size)
            ):
                offsets = rows[indices[batch]] - queries[block][batch, None].astype(np.float64)
                margins[block][batch] = compute_local_margins(
                    offsets, neighbour_classes[batch], class_count, float(self.C), gamma
                )

        run_in_blocks(classify_block, len(queries), 1000, self.n_jobs)
        return softmax(_MARGIN_TO_LOGIT * margins, axis=1)

    def get_training_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the flat training images at `indices`, reconstructed from their principal components if any."""
        rows = super().get_training_rows(indices)
        return rows if self.pca_ is None else self.pca_.inverse_transform(rows)

    def _validate_queries(self, X: ArrayLike) -> np.ndarray:
        rows = super()._validate_queries(X)
        # Rounding to float32 hides the last bits of the product, which vary with the size of the batch.
        return rows if self.pca_ is None else self.pca_.transform(rows.astype(np.float64)).astype(np.float32)
