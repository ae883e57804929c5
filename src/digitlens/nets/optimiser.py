"""Muon for the hidden weights and AdamW for the rest, which is more sample-efficient than AdamW alone."""

from collections import defaultdict

import torch
from torch import Tensor, nn


def _orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix in a stack near 1, by Newton-Schulz steps with Jordan's coefficients."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise_matrices(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(4):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


class Muon(torch.optim.Optimizer):
    """PyTorch's own Muon takes no convolutions and works in bfloat16, which most CPUs only emulate.

    Weights of equal shape form one parameter group and are updated together, which saves kernel launches on a GPU.
    """

    def __init__(self, weights: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        weights_by_shape = defaultdict(list)
        for weight in weights:
            weights_by_shape[weight.shape].append(weight)
        groups = [{"params": group} for group in weights_by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.93})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = group["params"]
            gradients, state = torch.stack([weight.grad.flatten(1) for weight in weights]), self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - group["momentum"])
            updates = _orthogonalise_matrices(gradients.lerp_(momentum, group["momentum"]))
            # Scaled like an AdamW step, so that one learning rate serves both.
            step_size = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            # Not `alpha=`: in a CUDA graph, the learning rate is a tensor.
            torch._foreach_sub_(weights, (updates.float() * step_size).reshape(-1, *weights[0].shape).unbind())


def build_optimisers(
    network: nn.Module, learning_rate: float, weight_decay: float = 0.05, min_adam_rate: float = 0.0
) -> list[torch.optim.Optimizer]:
    """Return Muon over the hidden convolutions of `network`, and AdamW over its other parameters."""
    convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    # Input layers read pixels, and only output layers have a bias.
    hidden = [
        layer.get_parameter("weight")
        for layer in convolutions
        if layer.bias is None and layer.in_channels != convolutions[0].in_channels
    ]
    others = [parameter for parameter in network.parameters() if all(parameter is not weight for weight in hidden)]
    adam = torch.optim.AdamW(others, max(learning_rate, min_adam_rate), (0.9, 0.99), weight_decay=0, fused=True)
    return [Muon(hidden, learning_rate, weight_decay), adam]
