"""A builder of ONNX graphs from NumPy-style expressions.

The operators form the body of a loop over chunks of the input, so that a run's memory does not grow with its batch.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from digitlens.errors import ModelError

_OPSET, _IR_VERSION = 17, 8
_MAX_CONSTANT_BYTES = 2_100_000_000  # Protocol Buffers limit a message to 2 GiB
_VALUES_PER_CHUNK, _MAX_CHUNK_SIZE = 8_000_000, 256
_RESULT_DTYPES = {"ArgMax": np.int64, "Shape": np.int64} | dict.fromkeys(("Equal", "Greater", "Less"), np.bool_)


def _define_operator(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def apply_operator(tensor: Tensor, other: Any) -> Tensor:
        if isinstance(other, np.ndarray):
            other = other.astype(tensor.dtype, copy=False)
        return tensor.graph.add_node(name, *((other, tensor) if reflected else (tensor, other)))

    return apply_operator


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in `graph`. An operator converts its other operand, a number or an array, to `dtype`."""

    graph: Graph
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # makes `array * tensor` call `__rmul__`
    __add__, __radd__ = _define_operator("Add"), _define_operator("Add", reflected=True)
    __sub__, __rsub__ = _define_operator("Sub"), _define_operator("Sub", reflected=True)
    __mul__, __rmul__ = _define_operator("Mul"), _define_operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _define_operator("Div"), _define_operator("Div", reflected=True)
    __matmul__, __rmatmul__ = _define_operator("MatMul"), _define_operator("MatMul", reflected=True)
    __gt__, __lt__ = _define_operator("Greater"), _define_operator("Less")

    def __neg__(self) -> Tensor:
        return self.graph.Neg(self)

    def cast(self, dtype: Any) -> Tensor:
        if self.dtype == dtype:
            return self
        return self.graph.Cast(self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dtype=dtype)

    def reshape(self, *shape: int) -> Tensor:
        return self.graph.Reshape(self, shape)

    def transpose(self, *axes: int) -> Tensor:
        return self.graph.Transpose(self, perm=axes)

    def slice(self, axis: int, start: int, stop: int) -> Tensor:
        return self.graph.Slice(self, [start], [stop], [axis])

    def sum(self, *axes: int, keepdims: bool = True) -> Tensor:
        return self.graph.ReduceSum(self, axes, keepdims=keepdims)

    def mean(self, *axes: int, keepdims: bool = True) -> Tensor:
        return self.graph.ReduceMean(self, axes=axes, keepdims=keepdims)

    def max(self, *axes: int, keepdims: bool = True) -> Tensor:
        return self.graph.ReduceMax(self, axes=axes, keepdims=keepdims)

    def min(self, *axes: int, keepdims: bool = True) -> Tensor:
        return self.graph.ReduceMin(self, axes=axes, keepdims=keepdims)

    def square(self) -> Tensor:
        return self * self


class Graph:
    """A model whose input is a stack of uint8 images. `graph.Relu(x)` adds that operator and returns its output.

    `chunk` is the part of the input that one iteration sees, and `peak` is the maximum of the whole input.
    """

    def __init__(self, image_shape: tuple[int, ...]) -> None:
        self.image_shape = image_shape
        self._names = (f"t{number}" for number in count())
        self._initialisers: list[onnx.TensorProto] = []
        self._constant_bytes, self._max_values_per_image = 0, prod(image_shape)
        self._outer_nodes: list[onnx.NodeProto] = []
        self._nodes: list[onnx.NodeProto] = []  # the loop's body, until `close_loop`
        self._chunk_size = Tensor(self, "chunk_size", np.dtype(np.int64))
        images = Tensor(self, "images", np.dtype(np.uint8))
        with self._outside_loop():
            self.peak = self.ReduceMax(images, keepdims=False).cast(np.int64)
            self._image_count = self.Shape(images, end=1)
            self._iteration_count = self.Squeeze((self._image_count + self._chunk_size - 1) / self._chunk_size)
        start = self._chunk_size * Tensor(self, "iteration", np.dtype(np.int64))
        self.chunk = self.Slice(images, start, start + self._chunk_size, [0])

    def __getattr__(self, operator: str) -> Callable[..., Tensor]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self.add_node, operator)

    def add_node(self, operator: str, *inputs: Any, dtype: Any = None, name: str = "", **attributes: Any) -> Tensor:
        """Add `operator` and return its output, whose `dtype` is by default that of the first tensor it computes on.

        Among `inputs`, a number takes that tensor's type, a sequence is int64, and an array keeps its own type.
        """
        operands = inputs[1:] if operator == "Where" else inputs
        operand_dtype = next(value.dtype for value in operands if isinstance(value, Tensor))
        input_names = [self._convert_input(value, operand_dtype).name for value in inputs]
        output = self._create_tensor(dtype or _RESULT_DTYPES.get(operator, operand_dtype))
        self._nodes.append(helper.make_node(operator, input_names, [output.name], name, **attributes))
        return output

    def _convert_input(self, value: Any, dtype: np.dtype) -> Tensor:
        if isinstance(value, Tensor):
            return value
        if isinstance(value, np.ndarray):
            return self.add_constant(value)
        return self.add_constant(np.array(value, np.int64 if isinstance(value, Sequence) else dtype))

    def _create_tensor(self, dtype: Any) -> Tensor:
        return Tensor(self, next(self._names), np.dtype(dtype))

    def add_constant(self, array: np.ndarray, dtype: Any = None) -> Tensor:
        """Store `array` in its own type, which keeps the file small, and return it cast to `dtype` if given."""
        self._constant_bytes += array.nbytes
        if self._constant_bytes > _MAX_CONSTANT_BYTES:
            raise ModelError("the model exceeds ONNX's limit of 2 GB; train it on fewer images or features")
        array = array.astype(object) if array.dtype.kind == "U" else array
        tensor = self._create_tensor(array.dtype)
        self._initialisers.append(numpy_helper.from_array(array, tensor.name))
        with self._outside_loop():
            return tensor.cast(dtype or array.dtype)

    def select_smallest(self, values: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Return the `k` smallest `values` on the last axis, ascending, and their indices. Ties go to the lower."""
        smallest, indices = self.TopK(values, [k], largest=False), self._create_tensor(np.int64)
        self._nodes[-1].output.append(indices.name)
        return smallest, indices

    def inline_model(self, serialised_model: bytes, argument: Tensor) -> Tensor:
        """Add the operators of an ONNX model with one input, `argument`, and return its first output."""
        model = onnx.load_from_string(serialised_model)
        if model.opset_import[0].version != _OPSET:
            model = onnx.version_converter.convert_version(model, _OPSET)
        inner = onnx.compose.add_prefix_graph(model.graph, f"{next(self._names)}/")
        self._initialisers += inner.initializer
        self._constant_bytes += len(serialised_model)
        self._nodes += [helper.make_node("Identity", [argument.name], [inner.input[0].name]), *inner.node]
        return Tensor(self, inner.output[0].name, argument.dtype)

    def reserve_values(self, values_per_image: int) -> None:
        """Declare an intermediate tensor's size. The largest determines how many images a chunk has."""
        self._max_values_per_image = max(self._max_values_per_image, values_per_image)

    @contextmanager
    def _outside_loop(self) -> Iterator[None]:
        """Add operators to the main graph instead of the loop's body."""
        nodes, self._nodes = self._nodes, self._outer_nodes
        try:
            yield
        finally:
            self._nodes = nodes

    def close_loop(self, *outputs: tuple[Tensor, tuple[int, ...]]) -> list[Tensor]:
        """End the loop's body, and return each of `outputs`, a tensor and its shape for one image, for all images."""
        body_outputs = [_describe_value("next_condition", bool, [])]
        self._nodes.append(helper.make_node("Identity", ["condition"], ["next_condition"]))
        for tensor, shape in outputs:
            # Every iteration must give the same shape, so the last chunk is padded.
            padding = self._chunk_size - self.Shape(tensor, end=1)
            padded = self.Pad(tensor, self.Concat([0] * (1 + len(shape)), padding, [0] * len(shape), axis=0))
            body_outputs.append(_describe_value(padded.name, padded.dtype, ["chunk_size", *shape]))
        body_inputs = [_describe_value("iteration", np.int64, []), _describe_value("condition", bool, [])]
        body = helper.make_graph(self._nodes, "chunk", body_inputs, body_outputs)
        stacks = [self._create_tensor(tensor.dtype) for tensor, _ in outputs]
        self._nodes = self._outer_nodes
        self._nodes.append(
            helper.make_node("Loop", [self._iteration_count.name, ""], [stack.name for stack in stacks], body=body)
        )
        return [
            self.Slice(stack.reshape(-1, *shape), [0], self._image_count, [0])
            for stack, (_, shape) in zip(stacks, outputs, strict=True)
        ]

    def build_model(self, outputs: Mapping[str, tuple[Tensor, tuple[int, ...]]]) -> onnx.ModelProto:
        """Return the model, after `close_loop`. `outputs` maps each name to a tensor and its shape for one image."""
        self._nodes += [helper.make_node("Identity", [tensor.name], [name]) for name, (tensor, _) in outputs.items()]
        chunk_size = min(max(1, _VALUES_PER_CHUNK // self._max_values_per_image), _MAX_CHUNK_SIZE)
        graph = helper.make_graph(
            self._nodes,
            "classifier",
            [_describe_value("images", np.uint8, ["n", *self.image_shape])],
            [_describe_value(name, tensor.dtype, ["n", *shape]) for name, (tensor, shape) in outputs.items()],
            [*self._initialisers, numpy_helper.from_array(np.array([chunk_size], np.int64), self._chunk_size.name)],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)


def _describe_value(name: str, dtype: Any, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
