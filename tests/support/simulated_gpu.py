"""A CPU simulation of the CUDA features that the classifiers use, with the restrictions of the real ones."""

from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from digitlens.features import _devices
from digitlens.nets import classifier_training, training

AVAILABLE_BYTES = 10**9


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph, it replays operators on the captured tensors, with the captured Python scalars."""

    def __init__(self):
        super().__init__()
        self.operations, self.replay_count = [], 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        assert function is not torch.ops.aten._local_scalar_dense.default, "capture forbids synchronisation"
        result = function(*arguments, **options or {})
        if function.namespace == "aten":
            self.operations.append((function, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        self.replay_count += 1
        if self.replay_count == 1:  # Unlike CUDA's, this capture has already executed the operators once.
            return
        for function, arguments, options, result in self.operations:
            for captured, output in zip(tree_leaves(result), tree_leaves(function(*arguments, **options)), strict=True):
                if captured is not None and captured.data_ptr() != output.data_ptr():
                    captured.copy_(output)


@contextmanager
def capture_graph(graph, stream):
    with graph:
        yield


def simulate_gpu(monkeypatch):
    """Make device="cuda" run the GPU code on CPU tensors in float32, and return the list of its captured graphs."""
    graphs, torch_device = [], _devices.TorchDevice

    def create_graph():
        graphs.append(RecordedGraph())
        return graphs[-1]

    def reject_conversion(*_, **__):
        raise TypeError("a GPU tensor cannot be converted to a NumPy array implicitly")

    monkeypatch.setattr(_devices, "TorchDevice", lambda _: torch_device("cpu:0"))
    monkeypatch.setattr(classifier_training, "_is_cuda", lambda device: device == "cpu:0")
    monkeypatch.setattr(training, "_supports_bfloat16", lambda _: False)
    monkeypatch.setattr(torch.Tensor, "__array__", reject_conversion)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    for name, replacement in {
        "device_count": lambda: 1,
        "mem_get_info": lambda _: (AVAILABLE_BYTES, AVAILABLE_BYTES),
        "Stream": Mock(),
        "current_stream": Mock(),
        "stream": nullcontext,
        "CUDAGraph": create_graph,
        "graph": capture_graph,
    }.items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    return graphs
