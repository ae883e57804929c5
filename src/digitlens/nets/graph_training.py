"""Training in mixed precision with a CUDA graph, for networks so small that kernel launches would dominate a step."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from digitlens.nets.training import Progress, Schedule, Trainer

_EAGER_STEP_COUNT = 3  # before capture, so that the optimisers and CUDA's libraries have allocated their state


class GraphTrainer(Trainer):
    """Captures one whole training step as a CUDA graph, and replays it on a stream of its own.

    `run` does not wait for the GPU, so trainers whose runs are interleaved execute concurrently. Batch shapes and
    `compute_loss` must not change between runs, the schedule counts only steps, and batch norm is never frozen.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["bfloat16"] = True
        super().__init__(*arguments, **options)
        self._stream = torch.cuda.Stream(self.device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._eager_step_count = 0
        # A graph reads and writes fixed addresses, so whatever changes between steps is copied into these tensors.
        self._inputs: list[Tensor] = []
        self._loss = torch.zeros((), device=self.device)
        self._peak_rate_tensor = torch.tensor(self._peak_rates, device=self.device)
        self._rates = self._peak_rate_tensor.clone()

    def run(
        self, batches: Iterable[Any], compute_loss: Callable[[nn.Module, Any], Tensor], schedule: Schedule
    ) -> Iterator[Progress]:
        """Upload all of `batches` at once, train on them, and yield after enqueueing every step."""
        batches = list(batches)
        for group, rate in zip(self._get_parameter_groups(), self._rates, strict=True):
            group.update(lr=rate, capturable=False)  # PyTorch warns of capturable optimisers that step eagerly
        self._stream.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(self._stream):
            fields = [
                torch.from_numpy(np.stack(field)).pin_memory().to(self.device, non_blocking=True)
                for field in zip(*batches, strict=True)
            ]
            self._inputs = self._inputs or [field[0].clone() for field in fields]
        static_batch = type(batches[0])(*self._inputs)
        for batch in zip(*fields, strict=True):
            self.fraction_done = self.step / schedule.steps
            with torch.cuda.stream(self._stream):
                for static_input, tensor in zip(self._inputs, batch, strict=True):
                    static_input.copy_(tensor)
                torch.mul(self._peak_rate_tensor, schedule.compute_rate_factor(self.fraction_done), out=self._rates)
                self._enqueue_step(compute_loss, static_batch)
                self._finish_step()
            yield Progress(self.step, self.fraction_done, self._loss)
        torch.cuda.current_stream(self.device).wait_stream(self._stream)

    def _enqueue_step(self, compute_loss: Callable[[nn.Module, Any], Tensor], batch: Any) -> None:
        if self._eager_step_count < _EAGER_STEP_COUNT:
            self._eager_step_count += 1
            self._execute_step(compute_loss, batch)
            return
        if self._graph is None:
            for group in self._get_parameter_groups():
                group["capturable"] = True
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._execute_step(compute_loss, batch)
        self._graph.replay()

    def _execute_step(self, compute_loss: Callable[[nn.Module, Any], Tensor], batch: Any) -> None:
        with self._autocast(cache_enabled=False):
            loss = compute_loss(self.network, batch)
        self._apply_gradients(loss)
        self._loss.copy_(loss.detach())
