"""Converters of scikit-learn's classifiers. They compute in float64, which `ai.onnx.ml` operators do not."""

from itertools import combinations

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from digitlens.exporting._conversion import (
    Batch,
    Prediction,
    build_refusal,
    compute_squared_distances,
    register_converter,
)
from digitlens.exporting._graph import Tensor
from digitlens.glyphs.classifier import DECISION_TO_LOGIT


@register_converter(DecisionTreeClassifier)
def _convert_tree(model: DecisionTreeClassifier, batch: Batch) -> Prediction:
    graph, tree, rows = batch.graph, model.tree_, batch.get_rows(np.float64)
    is_leaf = tree.children_left < 0
    # A leaf is its own child, so every row can descend `max_depth` levels.
    left, right = (
        graph.add_constant(np.where(is_leaf, np.arange(tree.node_count), children))
        for children in (tree.children_left, tree.children_right)
    )
    features, thresholds = graph.add_constant(tree.feature.clip(0)), graph.add_constant(tree.threshold)
    nodes = rows.slice(1, 0, 1).cast(np.int64) * 0
    for _ in range(min(tree.max_depth, tree.node_count)):
        goes_right = graph.GatherElements(rows, graph.Gather(features, nodes), axis=1) > graph.Gather(thresholds, nodes)
        nodes = graph.Where(goes_right, graph.Gather(right, nodes), graph.Gather(left, nodes))
    return Prediction(graph.Gather(graph.add_constant(tree.value[:, 0]), nodes.reshape(-1)))


@register_converter(LinearDiscriminantAnalysis)
def _convert_lda(model: LinearDiscriminantAnalysis, batch: Batch) -> Prediction:
    scores = batch.get_rows(np.float64) @ model.coef_.T + model.intercept_
    return Prediction.from_logits(scores * np.array([0, 1]) if len(model.classes_) == 2 else scores)


@register_converter(GaussianNB)
def _convert_gaussian_nb(model: GaussianNB, batch: Batch) -> Prediction:
    batch.graph.reserve_values(model.theta_.size)
    differences = batch.get_rows(np.float64).reshape(-1, 1, model.n_features_in_) - model.theta_
    offsets = np.log(model.class_prior_) - np.log(2 * np.pi * model.var_).sum(axis=1) / 2
    return Prediction.from_logits(offsets - (differences.square() / model.var_).sum(2, keepdims=False) / 2)


@register_converter(SVC)
def _convert_svc(model: SVC, batch: Batch) -> Prediction:
    """The label is libsvm's one-vs-one vote. The probabilities are those of `glyphs.predict_class_probabilities`."""
    if hasattr(model, "predict_proba") or model.decision_function_shape != "ovr":
        raise build_refusal(model, "probability and decision_function_shape must have their default values")
    graph, class_count = batch.graph, len(model.classes_)
    first, second = np.transpose(list(combinations(range(class_count), 2)))
    graph.reserve_values(class_count * class_count)
    # libsvm gives each support vector one coefficient for each other class.
    kernel, ends = _compute_kernel(model, batch.get_rows(np.float64)), np.cumsum(model.n_support_).tolist()
    parts = [
        kernel.slice(1, start, end) @ model._dual_coef_[:, start:end].T
        for start, end in zip([0, *ends], ends, strict=False)
    ]
    sums = graph.Concat(*parts, axis=1)
    margins = (
        graph.Gather(sums, first * (class_count - 1) + second - 1, axis=1)
        + graph.Gather(sums, second * (class_count - 1) + first, axis=1)
        + model._intercept_
    )
    signs = np.eye(class_count)[first] - np.eye(class_count)[second]
    votes, confidences = (margins > 0).cast(np.float64) @ signs + np.arange(class_count), margins @ signs
    decisions = confidences / 2 if class_count == 2 else votes + confidences / (3 * (graph.Abs(confidences) + 1))
    class_indices = None if model.break_ties else graph.ArgMax(votes, axis=1, keepdims=False)
    return Prediction(graph.Softmax(DECISION_TO_LOGIT * decisions), class_indices)


def _compute_kernel(model: SVC, rows: Tensor) -> Tensor:
    graph, vectors, gamma = rows.graph, model.support_vectors_, float(model._gamma)
    graph.reserve_values(len(vectors))
    match model.kernel:
        case "rbf":
            return graph.Exp(-gamma * compute_squared_distances(rows, vectors))
        case "linear":
            return rows @ vectors.T
        case "poly":
            return graph.Pow(gamma * (rows @ vectors.T) + model.coef0, model.degree)
    raise build_refusal(model, f"kernel must be rbf, linear or poly, got {model.kernel!r}")
