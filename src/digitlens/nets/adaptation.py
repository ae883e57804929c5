"""Fine-tuning of an exported recogniser on partial labels, with distillation against forgetting."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from digitlens.nets.export import to_onnx
from digitlens.nets.optimiser import build_optimisers
from digitlens.nets.recogniser import LineBatch, RecogniserNet, compute_distillation_loss, compute_output_loss
from digitlens.nets.training import Progress, Schedule, Trainer

_LEARNING_RATE = 1e-3
_NEW_CLASS_LEARNING_RATE = 1e-2  # for the output layer, whose new rows are initially identical
_DISTILLATION_WEIGHT = 2.0
_MASKED_LOGIT = -1e4


class FineTuningBatch(NamedTuple):
    """The fields of a LineBatch, followed by two masks."""

    lines: Any
    labels: Any
    lengths: Any
    centres: Any
    edges: Any
    conditions: Any
    unlabelled_mask: Any  # (n, classes): classes that a line may contain although its label omits them; true for blank
    replay_mask: Any  # (n,): true for replay samples, to which distillation applies


def _compute_partial_label_loss(logits: Tensor, auxiliary_outputs: Tensor, batch: FineTuningBatch) -> Tensor:
    """Return the recogniser loss with each line's unlabelled classes merged into the CTC blank."""
    unlabelled_mask = batch.unlabelled_mask[:, None]
    blank = logits.masked_fill(~unlabelled_mask, _MASKED_LOGIT).logsumexp(2, keepdim=True)
    merged = torch.cat([blank, logits.masked_fill(unlabelled_mask, _MASKED_LOGIT)[..., 1:]], 2)
    return compute_output_loss(merged, auxiliary_outputs, LineBatch(*batch[:-2]))


def _add_classes(network: RecogniserNet, count: int, template_classes: Sequence[int]) -> None:
    """Append `count` output classes, initialised to the mean weights of `template_classes`."""
    old_parameters = network.classify.state_dict()
    network.classify = nn.Conv2d(network.classify.in_channels, network.classify.out_channels + count, 1)
    means = {name: values[list(template_classes)].mean(0, keepdim=True) for name, values in old_parameters.items()}
    network.classify.load_state_dict(
        {name: torch.cat([old_parameters[name], *[means[name]] * count]) for name in old_parameters}
    )


def _create_optimisers(network: nn.Module, output_learning_rate: float) -> list[torch.optim.Optimizer]:
    body, classify, hint = map(network.get_submodule, ("body", "classify", "hint"))
    heads = [
        {"params": classify.parameters(), "lr": output_learning_rate},
        {"params": hint.parameters(), "lr": _LEARNING_RATE},
    ]
    return [*build_optimisers(body, _LEARNING_RATE, weight_decay=0), torch.optim.Adam(heads, betas=(0.9, 0.99))]


class FineTuner:
    """Trains `onnx_model`, extended by `new_class_count` classes that are initialised from `template_classes`."""

    def __init__(self, onnx_model: bytes, new_class_count: int, template_classes: Sequence[int]) -> None:
        with torch.random.fork_rng(devices=[]):
            network = RecogniserNet.from_onnx(onnx_model)
            self._base_network = copy.deepcopy(network).eval().to(memory_format=torch.channels_last)
            _add_classes(network, new_class_count, template_classes)
        optimisers = partial(
            _create_optimisers, output_learning_rate=_NEW_CLASS_LEARNING_RATE if new_class_count else _LEARNING_RATE
        )
        self._trainer = Trainer(network, optimisers, average_decay=0.97, bfloat16=True)

    def train(self, batches: Iterable[FineTuningBatch], steps: int, seconds: float) -> Iterator[Progress]:
        # Batches hold few lines, often of one kind, so normalisation statistics are frozen.
        schedule = Schedule(steps, seconds, warm_up=0.06, cool_down=0.7, freeze_norms_after=0)
        return self._trainer.run(batches, self._compute_loss, schedule)

    def _compute_loss(self, network: nn.Module, batch: FineTuningBatch) -> Tensor:
        logits, auxiliary_outputs = (output.float() for output in network(batch.lines))
        loss = _compute_partial_label_loss(logits, auxiliary_outputs, batch)
        if not batch.replay_mask.any():
            return loss
        with torch.no_grad():
            base_logits = self._base_network(batch.lines[batch.replay_mask])[0].float()
        base_logits = functional.pad(base_logits, (0, logits.shape[2] - base_logits.shape[2]), value=_MASKED_LOGIT)
        # Distillation preserves the margins between classes, which hard labels ignore.
        distillation_loss = compute_distillation_loss(logits[batch.replay_mask], base_logits)
        return loss + _DISTILLATION_WEIGHT * distillation_loss / (batch.lengths.clamp(min=0).sum() + len(batch.lines))

    @torch.no_grad()
    def compute_losses(self, batch: FineTuningBatch, temperatures: Sequence[float]) -> list[float]:
        """Return the per-character loss of `batch` at each of `temperatures`."""
        tensors = FineTuningBatch(*map(torch.as_tensor, batch))
        logits, auxiliary_outputs = self._trainer.average(tensors.lines)
        return [
            _compute_partial_label_loss(logits / temperature, auxiliary_outputs, tensors).item()
            for temperature in temperatures
        ]

    def export(self, line_height: int) -> bytes:
        return to_onnx(self._trainer.average, (1, 1, line_height, 64), {0: "lines", 3: "width"})
