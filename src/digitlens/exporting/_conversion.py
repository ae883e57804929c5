"""The registry of converters, and the values that they pass along.

A converter adds the operators of one fitted estimator. It takes a `Batch`, and returns a `Batch` for a transformer or
a `Prediction` for a classifier.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from digitlens.errors import ModelError
from digitlens.exporting._graph import Graph, Tensor

_CONVERTERS: dict[type, Callable[..., Any]] = {}


@dataclass(frozen=True, slots=True)
class Batch:
    """`values` is float32, (n, *shape).

    The other fields are tables indexed by `Graph.peak`, from which `Pixels` infers the pixel scale. `peaks` is the
    maximum of `values`, while only `Pixels` has changed them. `is_uint8` is whether Python would hold them as uint8,
    and so round the result of a warp.
    """

    values: Tensor
    shape: tuple[int, ...]
    peaks: np.ndarray | None = None
    is_uint8: np.ndarray | None = None

    @classmethod
    def from_input(cls, graph: Graph) -> Self:
        return cls(graph.chunk.cast(np.float32), graph.image_shape, np.arange(256.0), np.ones(256, bool))

    @property
    def graph(self) -> Graph:
        return self.values.graph

    def reshape(self, *shape: int) -> Self:
        return replace(self, values=self.values.reshape(-1, *shape), shape=shape)

    def get_rows(self, dtype: Any = np.float32) -> Tensor:
        """Return the values as (n, features)."""
        return self.values.reshape(-1, prod(self.shape)).cast(dtype)

    def get_planes(self) -> Tensor:
        """Return the values as (n, channels, height, width)."""
        return self.values.reshape(-1, *self.shape[:2], prod(self.shape[2:])).transpose(0, 3, 1, 2)

    @classmethod
    def from_planes(cls, planes: Tensor, shape: tuple[int, ...]) -> Self:
        return cls(planes.transpose(0, 2, 3, 1).reshape(-1, *shape), shape)


@dataclass(frozen=True, slots=True)
class Prediction:
    """`probabilities` is (n, classes). `class_indices` is set where the label is not simply their argmax."""

    probabilities: Tensor
    class_indices: Tensor | None = None

    @classmethod
    def from_logits(cls, logits: Tensor) -> Self:
        return cls(logits.graph.Softmax(logits.cast(np.float64), axis=1))

    def get_class_indices(self) -> Tensor:
        return self.class_indices or self.probabilities.graph.ArgMax(self.probabilities, axis=1, keepdims=False)


def register_converter[Converter: Callable[..., Any]](*classes: type) -> Callable[[Converter], Converter]:
    """Register a converter for exactly `classes`. A subclass may compute something else, so it inherits none."""

    def register(converter: Converter) -> Converter:
        _CONVERTERS.update(dict.fromkeys(classes, converter))
        return converter

    return register


def convert_estimator(estimator: Any, batch: Batch) -> Any:
    if type(estimator) not in _CONVERTERS:
        raise build_refusal(estimator, "it has no form in standard ONNX operators")
    return _CONVERTERS[type(estimator)](estimator, batch)


def build_refusal(estimator: Any, reason: str) -> ModelError:
    return ModelError(f"{type(estimator).__name__} can't be exported: {reason}")


def _list_steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


@register_converter(Pipeline)
def _convert_pipeline(pipeline: Pipeline, batch: Batch) -> Any:
    for step in _list_steps(pipeline):
        batch = convert_estimator(step, batch)
    return batch


def get_input_shape(estimator: Any) -> tuple[int, ...]:
    """Return the shape of one sample of the data that `estimator` was fitted on."""
    if isinstance(estimator, Pipeline):
        return get_input_shape(_list_steps(estimator)[0])
    if hasattr(estimator, "members_"):
        return get_input_shape(estimator.members_[0])
    return tuple(getattr(estimator, "image_shape_", None) or [getattr(estimator, "n_features_in_", 1)])


def compute_squared_distances(queries: Tensor, rows: np.ndarray) -> Tensor:
    """Return the (n, rows) squared distances from the float64 `queries` to `rows`, which are exact for integers."""
    graph = queries.graph
    graph.reserve_values(len(rows))
    row_squares = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
    partial_squares = graph.Gemm(queries, graph.add_constant(rows, np.float64), row_squares, alpha=-2.0, transB=True)
    return graph.Max(partial_squares + queries.square().sum(1), 0)
