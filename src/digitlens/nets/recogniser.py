"""The line recogniser and its loss."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from digitlens.nets.export import assign_weights, read_weights
from digitlens.nets.layers import Residual, build_convolution

EDGES = 4
CONDITIONS = 3
DISTILLATION_TEMPERATURE = 2.0
_ROBUST_LOSS_SCALE = 8.0  # the loss at which a line's gradient is halved


class RecogniserNet(nn.Module):
    """Lines (n, 1, 32, w) to class logits (n, w / 4, classes) and auxiliary outputs (n, w / 4, 7).

    A time step's auxiliary outputs are the left, top, right and bottom of its character, then a logit per condition.
    """

    def __init__(self, class_count: int, channels: Sequence[int] = (16, 32, 64, 96, 256), depth: int = 2) -> None:
        super().__init__()
        stem, fine, middle, coarse, context = channels
        self.body = nn.Sequential(
            build_convolution(1, stem, (4, 4), (2, 2), padding=(1, 1)),
            build_convolution(stem, fine),
            build_convolution(fine, middle, stride=(2, 2)),
            *(Residual(middle) for _ in range(depth)),
            build_convolution(middle, coarse, stride=(2, 1)),
            *(Residual(coarse) for _ in range(depth)),
            build_convolution(coarse, context, (4, 1), padding=(0, 0)),
            *(Residual(context, (1, 3), dilation) for dilation in (1, 2, 4, 7, 1)),
        )
        self.classify = nn.Conv2d(context, class_count, 1)
        self.hint = nn.Conv2d(context, EDGES + CONDITIONS, 1)  # Exported weights store this name.

    @classmethod
    def from_onnx(cls, exported: bytes) -> "RecogniserNet":
        """Return the network in `exported`, whose size is inferred from its weights."""
        weights = read_weights(exported)
        stages = sorted(int(match[1]) for name in weights if (match := re.fullmatch(r"body\.(\d+)\.0\.weight", name)))
        channels = [len(weights[f"body.{stage}.0.weight"]) for stage in stages]
        network = cls(len(weights["classify.weight"]), channels, depth=stages[-1] - stages[-2] - 1)
        assign_weights(network, weights)
        return network

    def forward(self, lines: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(lines)
        return self.classify(features).flatten(2).transpose(1, 2), self.hint(features).flatten(2).transpose(1, 2)


class LineBatch(NamedTuple):
    """NumPy arrays, which the trainer converts to tensors."""

    lines: Any  # (n, 1, 32, w)
    labels: Any  # (n, steps): the classes of each line's text, padded with 0
    lengths: Any  # (n,); -1 where a line is rotated, and so has no text to read
    centres: Any  # (n, steps): the class of the character centred on a time step where that is known, else 0
    edges: Any  # (n, steps, 4): the edges of the character near a time step, or NaN
    conditions: Any  # (n, steps, 3): 0 or 1, or NaN


def _average_where_known(loss: Tensor, target: Tensor) -> Tensor:
    is_known = ~target.isnan()
    return (loss * is_known).sum() / is_known.sum().clamp(min=1)


def compute_output_loss(logits: Tensor, auxiliary: Tensor, batch: LineBatch) -> Tensor:
    """Return the CTC loss for each character, plus the losses of the character edges and the conditions."""
    log_probabilities, auxiliary = logits.float().log_softmax(2), auxiliary.float()
    lengths = batch.lengths.clamp(min=0).long().cpu()
    labels, step_counts = (
        batch.labels[:, : max(int(lengths.max()), 1)].long(),
        torch.full_like(lengths, logits.shape[1]),
    )
    ctc = functional.ctc_loss(
        log_probabilities.transpose(0, 1), labels, step_counts, lengths, reduction="none", zero_infinity=True
    )
    # A logarithm bounds the influence of illegible and mislabelled lines.
    ctc = _ROBUST_LOSS_SCALE * (ctc.clamp(min=0) / _ROBUST_LOSS_SCALE).log1p() * (batch.lengths >= 0)
    # CTC alone converges slowly and may peak anywhere in a character; supervising the centres prevents both.
    centres = functional.nll_loss(
        log_probabilities.flatten(0, 1), batch.centres.flatten().long(), ignore_index=0, reduction="sum"
    )
    edges = functional.smooth_l1_loss(auxiliary[..., :EDGES], batch.edges.nan_to_num(), reduction="none", beta=0.05)
    conditions = functional.binary_cross_entropy_with_logits(
        auxiliary[..., EDGES:], batch.conditions.nan_to_num(), reduction="none"
    )
    return (
        (ctc.sum() + 0.15 * centres) / (int(lengths.sum()) + len(lengths))
        + 0.5 * _average_where_known(edges, batch.edges)
        + _average_where_known(conditions, batch.conditions)
    )


def compute_distillation_loss(student_logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """Return the KL divergence of the softened distributions, summed over lines and time steps."""
    student, teacher = (
        (logits.float() / DISTILLATION_TEMPERATURE).log_softmax(2)
        for logits in (student_logits, teacher_logits.detach())
    )
    return functional.kl_div(student, teacher, reduction="sum", log_target=True)
