"""Trains an ensemble of classification networks on an image array, with the schedule of their architecture."""

import hashlib
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, zip_longest
from math import radians
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from digitlens.errors import ModelError
from digitlens.nets.classifiers import MatuzasNet, build_classifier
from digitlens.nets.distortion import Distortion, warp_images
from digitlens.nets.export import to_onnx
from digitlens.nets.graph_training import GraphTrainer
from digitlens.nets.optimiser import build_optimisers
from digitlens.nets.training import Progress, Schedule, Trainer

_log = logging.getLogger(__name__)
_global_state_lock = Lock()  # PyTorch's global RNG and its ONNX exporter are not thread-safe

_STEPS_PER_ROUND = 50  # steps whose samples are drawn together; checkpoints are saved between rounds
_REPORT_SECONDS = 30
_MAX_CONCURRENT_NETWORKS = 8  # on a GPU; each holds its own activations

_THIN_DISTORTION = Distortion(rotation=0.14, shear=0.14, shift=0.05, stretch=0.07, zoom=0.085, elastic=0.015)
_THIN_LEARNING_RATE, _LABEL_SMOOTHING = 0.03, 0.1
_THIN_WEIGHT_DECAY = 0.1  # for 1,000 steps; longer runs use less, to avoid underfitting
_MAX_DIFFICULTY = 0.5  # so that mislabelled images do not dominate the sampling
# Each sampling weight is the difficulty plus this fraction of the mean difficulty, or plus the minimum.
_BASE_WEIGHT_FRACTION, _MIN_BASE_WEIGHT = 0.25, 0.015

_MATUZAS_DISTORTION = Distortion(rotation=radians(10), shear=radians(10), shift=0.1, stretch=0.2)
_MATUZAS_AUGMENTATION_END, _MATUZAS_LEARNING_RATE, _MATUZAS_L1_PENALTY = 19 / 20, 1e-3, 0.00025


@dataclass(frozen=True)
class TrainingConfig:
    """The configuration that, with the data, determines a network's weights. Inputs are (pixel - offset) / scale.

    Checkpoint file names hash this class's repr, so its name and fields are part of the stored format.
    """

    architecture: str
    classes: int
    width: int
    depth: int
    steps: int
    batch_size: int
    distortion: float
    mirror: bool
    offset: float
    scale: float
    seed: int


class MatuzasSchedule(Schedule):
    """Of 20 epochs, 13 at the full rate, 3 at a tenth of it, and 4 at a hundredth."""

    def compute_rate_factor(self, fraction_done: float) -> float:
        return 1 if fraction_done < 13 / 20 else 0.1 if fraction_done < 16 / 20 else 0.01


class _Batch(NamedTuple):
    indices: Any
    images: Any
    labels: Any
    meshes: Any


class _HardExampleSampler(nn.Module):
    """Samples each round's images. The result depends only on the seed, the step and the `difficulty` buffer."""

    difficulty: Tensor

    def __init__(self, count: int, config: TrainingConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("difficulty", torch.full((count,), -1.0))

    def sample_indices(self, first_step: int, end_step: int, rng: np.random.Generator) -> np.ndarray:
        """Return image indices, (steps, batch size), for the steps from `first_step` up to `end_step`.

        After one epoch, the thin architecture samples each image in proportion to its difficulty.
        """
        count, size = len(self.difficulty), self.config.batch_size
        start, end = first_step * size, end_step * size
        if self.config.architecture == "matuzas" or start < count:
            epochs = range(start // count, (end - 1) // count + 1)
            order = np.concatenate(
                [np.random.default_rng([self.config.seed, 0, epoch]).permutation(count) for epoch in epochs]
            )
            return order[start % count :][: end - start].reshape(-1, size)
        difficulty = self.difficulty.cpu().numpy().astype(np.float64)
        cumulative_weights = np.cumsum(difficulty + max(_BASE_WEIGHT_FRACTION * difficulty.mean(), _MIN_BASE_WEIGHT))
        # Systematic resampling: an image repeats no more often than its weight requires.
        positions = (np.arange(end - start) + rng.random()) / (end - start) * cumulative_weights[-1]
        return rng.permutation(np.searchsorted(cumulative_weights, positions).clip(max=count - 1)).reshape(-1, size)

    @torch.no_grad()
    def update_difficulty(self, logits: Tensor, batch: _Batch) -> None:
        """Update the difficulty of each image of `batch` with a moving average of its error in `logits`."""
        attainable = 1 - _LABEL_SMOOTHING + _LABEL_SMOOTHING / self.config.classes
        probabilities = logits.float().softmax(1).gather(1, batch.labels[:, None])[:, 0]
        errors = (1 - probabilities / attainable).clamp(0, _MAX_DIFFICULTY)
        # An image may occur twice in a batch, where plain assignment would be nondeterministic.
        latest = torch.full_like(self.difficulty, -1).scatter_reduce_(0, batch.indices, errors, "amax")[batch.indices]
        previous = self.difficulty[batch.indices]
        self.difficulty[batch.indices] = torch.where(previous < 0, latest, (previous + latest) / 2)


class _TrainingRun:
    """The training of one network, which resumes from its checkpoint if there is one."""

    def __init__(
        self, images: np.ndarray, labels: np.ndarray, config: TrainingConfig, device: str, directory: Path | None
    ) -> None:
        self.images, self.labels, self.config = images, labels, config
        self.sampler = _HardExampleSampler(len(images), config).to(device)
        self.trainer, self.schedule = _build_trainer(images.shape[1:], config, device, self.sampler)
        self.checkpoint = directory / _compute_checkpoint_name(images, labels, config) if directory else None
        if self.checkpoint:
            _resume_or_start(self.trainer, self.checkpoint)

    def train_round(self) -> Iterator[Progress]:
        batches = _generate_round(self.images, self.labels, self.sampler, self.trainer.step)
        return self.trainer.run(batches, partial(_compute_loss, self.sampler), self.schedule)

    def export_network(self) -> bytes:
        with _global_state_lock:
            return to_onnx(self.trainer.average, (1, *self.images.shape[1:]), {0: "images"})


def train_networks(
    images: np.ndarray,
    labels: np.ndarray,
    configs: Sequence[TrainingConfig],
    device: str,
    checkpoint_directory: Path | None,
) -> list[bytes]:
    """Train a network for each of `configs`, and return them as ONNX. A GPU trains several concurrently.

    `images` is (n, channels, height, width), and `labels` holds class indices.
    """
    networks: list[bytes] = []
    for group in batched(configs, _MAX_CONCURRENT_NETWORKS if _is_cuda(device) else 1):
        runs = [_TrainingRun(images, labels, config, device, checkpoint_directory) for config in group]
        _train_interleaved(runs)
        networks += [run.export_network() for run in runs]
    return networks


def _is_cuda(device: str) -> bool:
    return device.startswith("cuda")


def _train_interleaved(runs: Sequence[_TrainingRun]) -> None:
    """Complete `runs`, taking one step of each in turn."""
    last_report_time = time.monotonic()
    while runs := [run for run in runs if run.trainer.step < run.config.steps]:
        history = list(zip_longest(*(run.train_round() for run in runs)))
        is_report_due = time.monotonic() - last_report_time > _REPORT_SECONDS
        for run, steps in zip(runs, zip(*history, strict=True), strict=True):
            if run.checkpoint and (is_report_due or run.trainer.step == run.config.steps):
                run.trainer.save(run.checkpoint)
            if is_report_due:
                _log.info(
                    "Network with seed %d: %d%% done, loss %.3f.",
                    run.config.seed,
                    100 * run.trainer.step // run.config.steps,
                    np.mean([progress.loss for progress in steps if progress]),
                )
                last_report_time = time.monotonic()


def _build_trainer(
    shape: tuple[int, ...], config: TrainingConfig, device: str, sampler: _HardExampleSampler
) -> tuple[Trainer, Schedule]:
    # A short run needs a higher batch norm momentum than Keras' default for its statistics to converge.
    momentum = min(max(0.01, 20 / config.steps), 0.5)
    with _global_state_lock, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        network = build_classifier(config.architecture, shape, config.classes, config.width, config.depth, momentum)
    trainer_class = GraphTrainer if _is_cuda(device) else Trainer
    if config.architecture == "thin":
        optimisers = partial(
            build_optimisers,
            learning_rate=_THIN_LEARNING_RATE,
            weight_decay=_THIN_WEIGHT_DECAY / max(1, config.steps / 1000) ** 0.5,
        )
        trainer = trainer_class(network, optimisers, device, average_decay=0.98, extra_state=[sampler])
        return trainer, Schedule(config.steps, warm_up=0.03, cool_down=0.8, freeze_norms_after=1)
    trainer = trainer_class(network, _build_adam, device, average_decay=0, max_grad_norm=None)
    return trainer, MatuzasSchedule(config.steps, freeze_norms_after=1)


def _build_adam(network: nn.Module) -> list[torch.optim.Optimizer]:
    return [torch.optim.Adam(network.parameters(), _MATUZAS_LEARNING_RATE, eps=1e-7, fused=True)]


def _generate_round(
    images: np.ndarray, labels: np.ndarray, sampler: _HardExampleSampler, first_step: int
) -> Iterator[_Batch]:
    config, rng = sampler.config, np.random.default_rng([sampler.config.seed, 1, first_step])
    is_thin = config.architecture == "thin"
    distortion = _THIN_DISTORTION if is_thin else _MATUZAS_DISTORTION
    for step, indices in enumerate(
        sampler.sample_indices(first_step, min(first_step + _STEPS_PER_ROUND, config.steps), rng), first_step
    ):
        skip_augmentation = not is_thin and step / config.steps >= _MATUZAS_AUGMENTATION_END
        meshes = distortion.sample_meshes(
            rng, len(indices), 0 if skip_augmentation else config.distortion, config.mirror and not skip_augmentation
        )
        yield _Batch(
            indices, (images[indices].astype(np.float32) - config.offset) / config.scale, labels[indices], meshes
        )


def _compute_loss(sampler: _HardExampleSampler, network: nn.Module, batch: _Batch) -> Tensor:
    logits = network(warp_images(batch.images, batch.meshes))
    if isinstance(network, MatuzasNet):
        return (
            functional.cross_entropy(logits, batch.labels) + _MATUZAS_L1_PENALTY * network.classify.weight.abs().sum()
        )
    sampler.update_difficulty(logits, batch)
    return functional.cross_entropy(logits, batch.labels, label_smoothing=_LABEL_SMOOTHING)


def _compute_checkpoint_name(images: np.ndarray, labels: np.ndarray, config: TrainingConfig) -> str:
    """Return a file name that hashes the data and `config`, so that only an identical run resumes from it."""
    digest = hashlib.sha256(repr((config, images.shape, images.dtype)).encode())
    for array in (images, labels):
        digest.update(np.ascontiguousarray(array).data)
    return f"network-{digest.hexdigest()[:16]}.checkpoint"


def _resume_or_start(trainer: Trainer, checkpoint: Path) -> None:
    if not checkpoint.exists():
        trainer.save(checkpoint)  # fail now if the directory is not writable
        return
    try:
        trainer.resume(checkpoint)
    except Exception as error:  # a damaged file can fail in any way
        raise ModelError("the checkpoint is damaged; delete it to restart training", source=checkpoint) from error
    _log.info("Resuming from step %d of %s.", trainer.step, checkpoint)
