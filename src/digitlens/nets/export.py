"""Networks to ONNX and back. Batch norm stays unfolded, so an exported network can be trained further."""

import copy
import io
import warnings
from collections.abc import Mapping

import onnx
import torch
from torch import nn


def to_onnx(network: nn.Module, example_shape: tuple[int, ...], dynamic_axes: Mapping[int, str]) -> bytes:
    """Export a `network` whose only input is an image."""
    return export_graph(network, {"pixels": torch.zeros(example_shape)}, {"pixels": dynamic_axes})


def export_graph(
    network: nn.Module, inputs: Mapping[str, torch.Tensor], dynamic_axes: Mapping[str, Mapping[int, str]]
) -> bytes:
    """Export `network` by tracing it on the example `inputs`, which are keyed by name."""
    inference_copy = copy.deepcopy(network).cpu().eval()
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the newer one takes seconds and needs another package.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            inference_copy,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            dynamic_axes=dynamic_axes,
            opset_version=17,
            do_constant_folding=False,
            dynamo=False,
        )
    return file.getvalue()


def read_weights(exported: bytes) -> dict[str, torch.Tensor]:
    """Return the weights that `to_onnx` saved, by their names in PyTorch."""
    graph = onnx.load_from_string(exported).graph
    weights = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    # The exporter stores equal tensors once.
    return weights | {
        node.output[0]: weights[node.input[0]]
        for node in graph.node
        if node.op_type == "Identity" and node.input[0] in weights
    }


def assign_weights(network: nn.Module, weights: dict[str, torch.Tensor]) -> None:
    counters = {name: value for name, value in network.state_dict().items() if name.endswith("num_batches_tracked")}
    network.load_state_dict(weights | counters)


def load_weights(network: nn.Module, exported: bytes) -> None:
    """Fill `network` with the weights that `to_onnx` saved from one of the same architecture."""
    assign_weights(network, read_weights(exported))


def transfer_weights(network: nn.Module, exported: bytes) -> None:
    """Copy into `network` the weights of `exported` that fit. Additional outputs start as the last existing one."""
    state = network.state_dict()
    for name, weight in read_weights(exported).items():
        if name in state and state[name].shape[1:] == weight.shape[1:] and len(state[name]) >= len(weight):
            state[name][: len(weight)], state[name][len(weight) :] = weight, weight[-1]
