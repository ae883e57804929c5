"""Converters of kriging, the networks and the ensembles."""

from math import prod

import numpy as np

from digitlens.classifiers import (
    AugmentedClassifier,
    ConvNetClassifier,
    KrigingClassifier,
    ViewsClassifier,
    VoteClassifier,
    _convnet,
    _kriging,
)
from digitlens.classifiers._vote import BaseEnsemble
from digitlens.exporting._conversion import Batch, Prediction, convert_estimator, register_converter
from digitlens.exporting._geometry import resize_like


@register_converter(KrigingClassifier)
def _convert_kriging(model: KrigingClassifier, batch: Batch) -> Prediction:
    graph, points, dtype = batch.graph, model.points_, model.weights_.dtype
    graph.reserve_values(len(points))
    queries = ((batch.get_rows(np.float64) - model.centre_) / model.sigma_).cast(np.float32).cast(dtype)
    offsets = -np.einsum("ij,ij->i", points, points, dtype=dtype) / 2
    exponents = graph.Gemm(queries, graph.add_constant(points, dtype), offsets, transB=True)
    kernel = graph.Exp(exponents - queries.square().sum(1) / 2)
    return Prediction.from_logits(_kriging._SCORE_TO_LOGIT * (kernel @ model.weights_))


@register_converter(ConvNetClassifier)
def _convert_convnet(model: ConvNetClassifier, batch: Batch) -> Prediction:
    graph, (height, width), batch = batch.graph, model.size_, batch.reshape(*model.shape_)
    if batch.shape[:2] != (height, width):
        channels = prod(batch.shape[2:])
        batch = resize_like(batch, lambda image: model._resize_rows(image.reshape(1, -1).repeat(channels, 1))[0, 0])
    shifts = _convnet._SHIFTS if model.architecture == "thin" else _convnet._SHIFTS[:1]
    graph.reserve_values(128 * len(shifts) * height * width)
    padded = graph.Pad((batch.get_planes() - model.offset_) / model.scale_, [0, 0, 1, 1] * 2, mode="edge")
    views = graph.Concat(
        *(graph.Slice(padded, [1 + dy, 1 + dx], [1 + dy + height, 1 + dx + width], [2, 3]) for dy, dx in shifts), axis=0
    )
    logits = [graph.inline_model(network, views) for network in model.networks_]
    probabilities = [
        graph.Softmax(part.reshape(len(shifts), -1, len(model.classes_)).mean(0, keepdims=False)) for part in logits
    ]
    return Prediction(graph.Mean(*probabilities))


@register_converter(AugmentedClassifier)
def _convert_augmented(model: AugmentedClassifier, batch: Batch) -> Prediction:
    return convert_estimator(model.estimator_, batch)


@register_converter(VoteClassifier, ViewsClassifier)
def _convert_ensemble(model: BaseEnsemble, batch: Batch) -> Prediction:
    graph = batch.graph
    terms = [
        share * graph.Log(graph.Max(convert_estimator(member, batch).probabilities.cast(np.float64), 1e-300))
        for share, member in zip(model.shares_.tolist(), model.members_, strict=True)
    ]
    return Prediction.from_logits(graph.Sum(*terms))
