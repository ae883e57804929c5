"""The one training loop: seeded by its caller, resumable, on CPU or CUDA."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from digitlens.storage import atomic_write


@dataclass(frozen=True)
class Schedule:
    """The length of a run in `steps` or `seconds`, whichever ends first. The other fields are fractions of it."""

    steps: int = 10**9
    seconds: float = float("inf")
    warm_up: float = 0.01
    cool_down: float = 0.5
    freeze_norms_after: float = 0.9  # From then on, batch norm uses the statistics that inference uses.

    def compute_rate_factor(self, fraction_done: float) -> float:
        return min(1, 0.05 + fraction_done / self.warm_up, (1 - fraction_done) / self.cool_down)


class Progress(NamedTuple):
    step: int
    fraction_done: float
    loss_tensor: Tensor

    @property
    def loss(self) -> float:
        """Reading it waits for the device."""
        return self.loss_tensor.item()


def configure_process(seed: int, thread_count: int) -> None:
    """Set the global state of PyTorch, in a process that does nothing but train."""
    torch.manual_seed(seed)
    torch.set_num_threads(thread_count)
    torch.set_flush_denormal(True)


def _supports_bfloat16(device_type: str) -> bool:
    """Native bfloat16 is about twice as fast as float32, and emulated bfloat16 far slower."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _get_float_state(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


class Trainer:
    """Holds a network, its optimisers and an exponential moving average of its weights, which is the one to export.

    The modules in `extra_state` are saved and resumed with the network. `bfloat16` allows autocasting, and the
    outputs then have that type. It does not suit every image size: on maps of a pixel or two its gradients are wrong.
    """

    def __init__(
        self,
        network: nn.Module,
        build_optimisers: Callable[[nn.Module], Sequence[torch.optim.Optimizer]],
        device: str = "cpu",
        average_decay: float = 0.99,
        max_grad_norm: float | None = 2.0,
        extra_state: Sequence[nn.Module] = (),
        bfloat16: bool = False,
    ) -> None:
        self.network = network.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval() if average_decay else self.network
        self.optimisers = build_optimisers(self.network)
        self.device, self.step, self.elapsed_seconds, self.fraction_done = device, 0, 0.0, 0.0
        self._average_decay, self._max_grad_norm, self._extra_state = average_decay, max_grad_norm, extra_state
        self._parameters = list(self.network.parameters())
        self._states = _get_float_state(self.average), _get_float_state(self.network)
        device_type = torch.device(device).type
        use_bfloat16 = bfloat16 and _supports_bfloat16(device_type)
        self._autocast = partial(torch.autocast, device_type, torch.bfloat16, enabled=use_bfloat16)
        self._peak_rates = [group["lr"] for group in self._get_parameter_groups()]

    def _get_parameter_groups(self) -> list[dict[str, Any]]:
        return [group for optimiser in self.optimisers for group in optimiser.param_groups]

    def run(
        self, batches: Iterable[Any], compute_loss: Callable[[nn.Module, Any], Tensor], schedule: Schedule
    ) -> Iterator[Progress]:
        """Train on `batches`, which are named tuples of arrays, and yield after every step."""
        start = time.monotonic() - self.elapsed_seconds
        norms = [module for module in self.network.train().modules() if isinstance(module, nn.BatchNorm2d)]
        for batch in batches:
            self.elapsed_seconds = time.monotonic() - start
            self.fraction_done = max(self.step / schedule.steps, self.elapsed_seconds / schedule.seconds)
            if self.fraction_done >= 1:
                return
            for group, peak_rate in zip(self._get_parameter_groups(), self._peak_rates, strict=True):
                group["lr"] = peak_rate * schedule.compute_rate_factor(self.fraction_done)
            for norm in norms:
                norm.training = self.fraction_done < schedule.freeze_norms_after
            with self._autocast():
                loss = compute_loss(self.network, type(batch)(*map(self._move_to_device, batch)))
            self._apply_gradients(loss)
            self._finish_step()
            yield Progress(self.step, self.fraction_done, loss.detach())

    def _move_to_device(self, array: Any) -> Tensor:
        tensor = torch.as_tensor(array).to(self.device, non_blocking=self.device.startswith("cuda"))
        return tensor.float() if tensor.dtype == torch.float16 else tensor

    def _apply_gradients(self, loss: Tensor) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        if self._max_grad_norm:
            nn.utils.clip_grad_norm_(self._parameters, self._max_grad_norm)
        with self._autocast():  # This affects only Muon's matrix products. Weights stay in float32.
            for optimiser in self.optimisers:
                optimiser.step()

    def _finish_step(self) -> None:
        self.step += 1
        if self._average_decay:
            torch._foreach_lerp_(*self._states, max(1 - self._average_decay, 8 / (self.step + 8)))

    def _get_stateful_parts(self) -> list[Any]:
        return [self.network, self.average, *self.optimisers, *self._extra_state]

    def save(self, checkpoint: Path) -> None:
        parts = [part.state_dict() for part in self._get_stateful_parts()]
        with atomic_write(checkpoint) as file:
            torch.save({"step": self.step, "seconds": self.elapsed_seconds, "parts": parts}, file)

    def resume(self, checkpoint: Path) -> None:
        state = torch.load(checkpoint, self.device, weights_only=True)
        self.step, self.elapsed_seconds = state["step"], state["seconds"]
        for part, saved in zip(self._get_stateful_parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
