"""Converters of the nearest-neighbour classifiers. The search is by brute force, in float64."""

from math import isqrt

import numpy as np

from digitlens.classifiers import DeformationKNNClassifier, KNNClassifier, KNNClassifierCV, SVMKNNClassifier
from digitlens.classifiers._deformation import _MIN_SQUARED_MAGNITUDE
from digitlens.classifiers._knn import NeighbourClassifier
from digitlens.exporting._conversion import (
    Batch,
    Prediction,
    build_refusal,
    compute_squared_distances,
    register_converter,
)
from digitlens.exporting._features import SOBEL_KERNELS
from digitlens.exporting._graph import Tensor


@register_converter(SVMKNNClassifier)
def _refuse_svm_knn(model: SVMKNNClassifier, batch: Batch) -> Prediction:
    raise build_refusal(model, "it trains an SVM for each query; train knn-deform or svm instead of svm-knn")


@register_converter(KNNClassifier, KNNClassifierCV)
def _convert_knn(model: NeighbourClassifier, batch: Batch) -> Prediction:
    graph, queries, rows, k = batch.graph, batch.get_rows(np.float64), model.index_.rows, model.n_neighbors_
    if model.index_.metric == "euclidean":
        squares, indices = graph.select_smallest(compute_squared_distances(queries, rows), k)
        return _count_votes(model, graph.Sqrt(squares), indices)
    stored_rows = graph.add_constant(rows, np.float64)
    if model.index_.metric == "manhattan":
        graph.reserve_values(rows.size)
        distances = graph.Abs(queries.reshape(-1, 1, rows.shape[1]) - stored_rows).sum(2, keepdims=False)
    else:
        graph.reserve_values(len(rows))
        # The search's own order of operations, so that the same distances tie.
        products = graph.Gemm(queries, stored_rows, transB=True)
        row_squares = np.einsum("ij,ij->i", rows, rows, dtype=np.float64).clip(1e-300)
        squared_cosines = products / row_squares * (products / graph.Max(queries.square().sum(1), 1e-300))
        distances = graph.Max(1 - graph.Sign(products) * graph.Sqrt(squared_cosines), 0)
    return _count_votes(model, *graph.select_smallest(distances, k))


def _count_votes(model: NeighbourClassifier, distances: Tensor, indices: Tensor) -> Prediction:
    """Return the prediction from the float64 `distances` and the row `indices` of the neighbours, nearest first."""
    if callable(model.weights):
        raise build_refusal(model, "its weights are a Python function; use uniform, distance or linear")
    graph, k = distances.graph, model.n_neighbors_
    codes = graph.Gather(graph.add_constant(model.codes_.astype(np.int64)), indices)
    graph.reserve_values(k * len(model.classes_))
    votes = graph.Equal(codes.reshape(-1, k, 1), np.arange(len(model.classes_))).cast(np.float64)
    if model.weights == "distance":
        # Identical neighbours, if there are any, get all the weight.
        inverses = 1 / graph.Max(distances, 1e-200)
        votes = votes * (inverses / inverses.max(1)).reshape(-1, k, 1)
    elif model.weights == "linear":
        margins = distances.max(1) - distances
        votes = votes * (margins + (margins.max(1) < 1e-300).cast(np.float64)).reshape(-1, k, 1)
    totals = votes.sum(1, keepdims=False)
    probabilities = totals / totals.sum(1)
    if model.tie_break != "nearest":
        return Prediction(probabilities)
    winning_ranks = graph.ArgMax(graph.GatherElements(totals, codes, axis=1), axis=1)
    return Prediction(probabilities, graph.GatherElements(codes, winning_ranks, axis=1).reshape(-1))


@register_converter(DeformationKNNClassifier)
def _convert_deformation_knn(model: DeformationKNNClassifier, batch: Batch) -> Prediction:
    graph, rows = batch.graph, model.index_.rows
    side = isqrt(rows.shape[1])
    height, width = (model.image_shape_ or ((side, side) if side**2 == rows.shape[1] else (1, rows.shape[1])))[:2]
    warp = max(1, round(max(height, width) / 14)) if model.warp is None else min(model.warp, max(height, width))
    shape = (height, width, rows.shape[1] // (height * width))
    count = max(model.n_neighbors_, min(model.shortlist, len(rows)))
    _, shortlist = graph.select_smallest(compute_squared_distances(batch.get_rows(np.float64), rows), count)
    images = Batch(graph.Gather(graph.add_constant(rows), shortlist).cast(np.float32), shape)
    shifts = list(np.ndindex(2 * warp + 1, 2 * warp + 1))
    graph.reserve_values(count * (height + 2 * warp) * (width + 2 * warp) * max(len(shifts), 18 * shape[2]))
    queries = _compute_contexts(batch.reshape(*shape), 1, 0, model.roots)
    candidates = _compute_contexts(images, count, warp, model.roots)
    # |q - t|^2 is the dot product of (-2 q, |q|^2, 1) and (t, 1, |t|^2), so one matrix product gives every cost.
    query_squares, candidate_squares = queries.square().sum(3), candidates.square().sum(3)
    queries = graph.Concat(-2 * queries, query_squares, 0 * query_squares + 1, axis=3).transpose(0, 1, 2, 4, 3)
    candidates = graph.Concat(candidates, 0 * candidate_squares + 1, candidate_squares, axis=3)
    shifted_queries = [
        graph.Pad(queries, [0, top, left, 0, 0, 0, 2 * warp - top, 2 * warp - left, 0, 0])
        * (1 + model.shift_penalty * ((top - warp) ** 2 + (left - warp) ** 2))
        for top, left in shifts
    ]
    costs = graph.Concat(*shifted_queries, axis=3) @ candidates
    costs_by_shift = (
        graph.Slice(costs, [top, left, index], [top + height, left + width, index + 1], [1, 2, 3])
        for index, (top, left) in enumerate(shifts)
    )
    totals = graph.Relu(graph.Min(*costs_by_shift)).reshape(-1, height * width, count).sum(1, keepdims=False)
    distances, ranks = graph.select_smallest(graph.Sqrt(totals.cast(np.float64)), model.n_neighbors_)
    return _count_votes(model, distances, graph.GatherElements(shortlist, ranks, axis=1))


def _compute_contexts(images: Batch, count: int, margin: int, roots: bool) -> Tensor:
    """Return the Sobel gradients in the 3 x 3 window of each pixel of `images`, which has `count` for each query.

    The result is (queries, height + 2 * margin, width + 2 * margin, 18 * channels, count).
    """
    graph, (height, width, channels) = images.graph, images.shape
    gradients = graph.Conv(images.get_planes().reshape(-1, 1, height, width), SOBEL_KERNELS, pads=[margin + 2] * 4)
    if roots:
        gradients = gradients / graph.Sqrt(graph.Sqrt(gradients.square().sum(1) + _MIN_SQUARED_MAGNITUDE))
    height, width = height + 2 * margin, width + 2 * margin
    gradients = gradients.reshape(-1, count, 2 * channels, height + 2, width + 2).transpose(0, 3, 4, 2, 1)
    windows = (
        graph.Slice(gradients, [top, left], [top + height, left + width], [1, 2]) for top, left in np.ndindex(3, 3)
    )
    return graph.Concat(*windows, axis=3)
