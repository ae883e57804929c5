"""Classifier model files: a skops payload in the project's container. Loading one runs no code from it."""

import io
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from digitlens.classifiers._convnet import ConvNetClassifier, get_session
from digitlens.errors import ModelError
from digitlens.storage import MAX_MODEL_BYTES, StrPath, read_model, write_model

KIND = "classifier"
PAYLOAD_VERSION = 1
_PAYLOAD_NAME = "estimator.skops"

# Apart from these, skops trusts only plain data and scikit-learn's estimators.
_TRUSTED_TYPES = [
    "digitlens.classifiers._augmented.AugmentedClassifier",
    "digitlens.classifiers._convnet.ConvNetClassifier",
    "digitlens.classifiers._deformation.DeformationKNNClassifier",
    "digitlens.classifiers._knn.KNNClassifier",
    "digitlens.classifiers._knn.KNNClassifierCV",
    "digitlens.classifiers._kriging.KrigingClassifier",
    "digitlens.classifiers._search.NeighbourIndex",
    "digitlens.classifiers._svm_knn.SVMKNNClassifier",
    "digitlens.classifiers._views.ViewsClassifier",
    "digitlens.classifiers._vote.VoteClassifier",
    "digitlens.features._axes.PrincipalAxes",
    "digitlens.features._deformations.Deskew",
    "digitlens.features._deformations.FitBox",
    "digitlens.features._deformations.InkOnBlack",
    "digitlens.features._deformations.MomentNormaliser",
    "digitlens.features._deformations.Resize",
    "digitlens.features._deformations.Shear",
    "digitlens.features._gabor.LogGabor",
    "digitlens.features._patches.PatchCodes",
    "digitlens.features._pixels.Pixels",
    "sklearn.tree._tree.Tree",
]


@cache
def _import_skops() -> Any:
    # skops imports every scikit-learn module. One imports PyTorch, which takes seconds and is optional.
    torch_module = "sklearn.externals.array_api_compat.torch"
    sys.modules.setdefault(torch_module, None)  # type: ignore[arg-type]
    try:
        import skops.io
    finally:
        if sys.modules[torch_module] is None:
            del sys.modules[torch_module]
    return skops.io


def save(
    model: BaseEstimator, path: StrPath, *, about: Mapping[str, Any] | None = None, inputs: Iterable[StrPath] = ()
) -> None:
    """Write a fitted classifier or pipeline. `about` is kept in the manifest, and must be JSON-serialisable."""
    check_is_fitted(model)
    payload = _import_skops().dumps(model)
    if untrusted_types := set(_import_skops().get_untrusted_types(data=payload)) - set(_TRUSTED_TYPES):
        raise ModelError(
            f"the model holds {min(untrusted_types)}, which cannot be loaded safely; remove it", source=path
        )
    metadata = {"payload_version": PAYLOAD_VERSION, "about": dict(about or {})}
    write_model(path, KIND, metadata, {_PAYLOAD_NAME: payload}, inputs=inputs)


def read_about(path: StrPath) -> dict[str, Any]:
    """Return the `about` mapping that `save` stored at `path`."""
    about = read_model(path, KIND, only=()).metadata.get("about")
    return about if isinstance(about, dict) else {}


def load(path: StrPath) -> Any:
    """Read a classifier that `save` or `digitlens train` wrote."""
    file = read_model(path, KIND)
    version, payload = file.metadata.get("payload_version"), file.get_payload(_PAYLOAD_NAME)
    if isinstance(version, int) and version > PAYLOAD_VERSION:
        raise ModelError("the model was saved by a newer digitlens; upgrade digitlens", source=path)
    try:
        with zipfile.ZipFile(io.BytesIO(payload)) as archive:
            _require(sum(member.file_size for member in archive.infolist()) <= MAX_MODEL_BYTES)
        model = _import_skops().loads(payload, trusted=_TRUSTED_TYPES)
        _require(is_classifier(model) and len(model.classes_) > 0)
        for estimator in _iterate_estimators(model):
            _check_bounds(estimator)
            _check_networks(estimator)
    except _import_skops().exceptions.UntrustedTypesFoundException as error:
        untrusted_type = min(
            set(_import_skops().get_untrusted_types(data=payload)) - set(_TRUSTED_TYPES), default="(unknown)"
        )
        raise ModelError(f"the model holds the untrusted type {untrusted_type}; train it again", source=path) from error
    except MemoryError:
        raise
    except Exception as error:  # a damaged payload can fail in any way
        raise ModelError("the model is damaged; copy or train it again", source=path) from error
    return model


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("the payload is inconsistent")


def _iterate_estimators(item: object) -> Iterator[BaseEstimator]:
    if isinstance(item, BaseEstimator):
        yield item
        item = vars(item)
    if isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
        for member in item:
            yield from _iterate_estimators(member)


def _check_networks(estimator: Any) -> None:
    if isinstance(estimator, ConvNetClassifier):
        for network in getattr(estimator, "networks_", ()):
            _require(isinstance(network, bytes))  # ONNX Runtime would treat a string as a path
            get_session(network)


def _check_bounds(estimator: Any) -> None:
    """Validate the indices and sizes in `estimator` that scikit-learn's compiled code uses without bounds checks."""
    if hasattr(estimator, "tree_"):
        tree = estimator.tree_
        _require(0 < tree.node_count <= tree.capacity)
        internal_nodes = np.flatnonzero(tree.children_left != -1)
        for children in (tree.children_left[internal_nodes], tree.children_right[internal_nodes]):
            _require(((children > internal_nodes) & (children < tree.node_count)).all())
        _require(
            ((tree.feature[internal_nodes] >= 0) & (tree.feature[internal_nodes] < estimator.n_features_in_)).all()
        )
    if isinstance(estimator, SVC) and hasattr(estimator, "support_"):
        class_count, vector_count = len(estimator.n_support_), len(estimator.support_)
        _require(estimator.kernel != "precomputed" and (estimator.n_support_ >= 0).all())
        _require(estimator.support_vectors_.shape == (vector_count, estimator.n_features_in_))
        _require(
            estimator._dual_coef_.shape == (class_count - 1, vector_count)
            and estimator.n_support_.sum() == vector_count
        )
        _require(estimator._intercept_.shape == (class_count * (class_count - 1) // 2,))
