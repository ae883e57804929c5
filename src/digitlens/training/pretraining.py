"""Runs the training of the detector or of the recognisers, with checkpoints, validation and export."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from digitlens.imageops.preprocessing import LINE_HEIGHT, TIME_STEP_WIDTH
from digitlens.nets.detector import DetectorNet, compute_detector_loss
from digitlens.nets.export import to_onnx, transfer_weights
from digitlens.nets.optimiser import build_optimisers
from digitlens.nets.recogniser import LineBatch, RecogniserNet, compute_distillation_loss, compute_output_loss
from digitlens.nets.training import Schedule, Trainer, configure_process
from digitlens.storage import read_model, write_model
from digitlens.storage.models import FLOAT_PAYLOAD
from digitlens.synthesis.alphabet import ALPHABET
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.lines import draw_line
from digitlens.training import sources
from digitlens.training.batch_augmentation import augment_batch
from digitlens.training.config import NetworkKind, RunConfig
from digitlens.training.line_batches import BUCKET_WIDTHS, collate_lines
from digitlens.training.sample_pool import SamplePool
from digitlens.training.validation import ValidationSet, frame_real_lines

LARGE_RECOGNISER = "recogniser-large"
_LARGE_CHANNELS, _LARGE_DEPTH = (32, 64, 128, 192, 384), 4  # five times the operations of the small one
_DISTILLATION_WEIGHT = 2.0
_BATCH_COLUMNS, _BATCH_TILES = 5120, 6
_MIN_ADAM_RATE = 1.5e-3  # Output layers and norms must adapt even when the hidden weights are only fine-tuned.
_CHECKPOINT_SECONDS = 100
_GENERATED_VALIDATION_LINES, _MIN_VALIDATION_LINES = 1000, 100


def _build_networks(config: RunConfig) -> nn.ModuleDict:
    """Return the networks to train, by the names of their model files."""
    class_count = len(ALPHABET) + 1
    is_detector = config.kind is NetworkKind.DETECTOR
    networks = nn.ModuleDict({config.kind: DetectorNet() if is_detector else RecogniserNet(class_count)})
    if config.train_large:
        networks[LARGE_RECOGNISER] = RecogniserNet(class_count, _LARGE_CHANNELS, _LARGE_DEPTH)
    for network, start in zip(networks.values(), (config.start, config.large_start), strict=False):
        if start:
            transfer_weights(network, read_model(start, config.kind).get_payload(FLOAT_PAYLOAD))
    for module in networks.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 0.02  # Each batch holds lines of one width, so its own statistics are biased.
    return networks


def _compute_recognisers_loss(trainer: Trainer, networks: Any, batch: LineBatch) -> Tensor:
    lines = augment_batch(batch.lines)
    outputs = [network(lines) for network in networks.values()]
    loss = torch.stack([compute_output_loss(logits, auxiliary, batch) for logits, auxiliary in outputs]).sum()
    if len(outputs) > 1:
        # The large recogniser starts from random weights, so it teaches only once it has caught up.
        weight = _DISTILLATION_WEIGHT * min(1, max(0, 5 * (trainer.fraction_done - 0.1)))
        loss = loss + weight * compute_distillation_loss(outputs[0][0], outputs[1][0]) / batch.centres.numel()
    return loss


def _export_models(config: RunConfig, trainer: Trainer, run_directory: Path) -> None:
    for name, network in trainer.average.named_children():
        metadata: dict[str, Any] = {"steps": trainer.step}
        if config.kind is NetworkKind.DETECTOR:
            exported = to_onnx(network, (1, 1, 64, 64), {2: "height", 3: "width"})
        else:
            exported = to_onnx(network, (1, 1, LINE_HEIGHT, 64), {0: "lines", 3: "width"})
            metadata |= {"alphabet": ALPHABET, "line_height": LINE_HEIGHT, "time_step_width": TIME_STEP_WIDTH}
        write_model(run_directory / f"{name}.model", config.kind, metadata, {FLOAT_PAYLOAD: exported})


def _build_validation_sets(config: RunConfig, run_directory: Path) -> dict[str, ValidationSet]:
    if config.kind is NetworkKind.DETECTOR or not config.data_directory:
        return {}
    rng, renderer = Dice("validation"), sources.build_renderer(config)
    samples = {"generator": [draw_line(rng, renderer) for _ in range(_GENERATED_VALIDATION_LINES)]}
    for name, lines in sources.load_real_lines(config, run_directory, validation=True).items():
        samples[name] = frame_real_lines(lines)
    sets = {name: ValidationSet(lines) for name, lines in samples.items()}
    return {name: lines for name, lines in sets.items() if len(lines.expected_digits) >= _MIN_VALIDATION_LINES}


def _pin_batch(batch: Any) -> Any:
    return type(batch)(*(torch.from_numpy(array).pin_memory() for array in batch))


def _open_batches(
    config: RunConfig, run_directory: Path, step: int, worker_count: int, pin: bool, stack: ExitStack
) -> tuple[Iterator[Any], SamplePool | None]:
    """Return the stream of batches, and its pool if it has `worker_count` processes. `stack` stops them."""
    seed = f"{config.seed}/{step}"  # A resumed run draws new samples rather than the first ones again.
    generate: Callable[..., Iterator[Any]]
    if config.kind is NetworkKind.DETECTOR:
        generate, unit = partial(sources.generate_detector_batches, config, seed), _BATCH_TILES
    else:
        generate, unit = partial(sources.generate_recogniser_batches, config, run_directory, seed), _BATCH_COLUMNS
    batch_size = max(1, round(unit * config.batch_scale))
    if not worker_count:
        return generate(batch_size, 0), None
    if config.kind is NetworkKind.DETECTOR:
        templates: list[Any] = [next(generate(1, 0))]
        batch_pixels = batch_size * templates[0].pages.size
    else:
        templates = [collate_lines([], ALPHABET, width) for width in BUCKET_WIDTHS]
        batch_pixels = batch_size * LINE_HEIGHT
    pool = SamplePool(partial(generate, min(unit, batch_size)), templates, batch_pixels, worker_count)
    stack.callback(pool.close)
    return pool.sample_batches(step + config.seed, _pin_batch if pin else lambda batch: batch), pool


def run_pretraining(
    config: RunConfig,
    run_directory: Path,
    report: Callable[[str], None],
    device: str = "cpu",
    thread_count: int = 1,
    worker_count: int = 0,
) -> None:
    """Train as `config` says, resuming the checkpoint in `run_directory`, and write the models there as it goes."""
    configure_process(config.seed, thread_count)
    config.save(run_directory / f"{config.kind}.json")
    optimisers = partial(build_optimisers, learning_rate=config.learning_rate, min_adam_rate=_MIN_ADAM_RATE)
    trainer = Trainer(_build_networks(config), optimisers, device, average_decay=0.995, bfloat16=True)
    checkpoint = run_directory / f"{config.kind}.checkpoint"
    if checkpoint.exists():
        trainer.resume(checkpoint)

    def compute_loss(networks: Any, batch: Any) -> Tensor:
        if config.kind is NetworkKind.DETECTOR:
            return compute_detector_loss(networks[config.kind], batch)
        return _compute_recognisers_loss(trainer, networks, batch)

    def save_and_report() -> None:
        trainer.save(checkpoint)
        _export_models(config, trainer, run_directory)
        generated = f", {pool.sample_count} samples generated" if pool else ""
        report(
            f"step {trainer.step}: loss {torch.stack(losses).mean():.4f}, {trainer.elapsed_seconds:.0f} s{generated}"
        )
        for name, network in trainer.average.named_children() if validation_sets else ():
            scores = (f"{key} {lines.measure_accuracy(network, device):.1%}" for key, lines in validation_sets.items())
            report(f"  {name}: {', '.join(scores)}")
        losses.clear()

    with ExitStack() as stack:
        pin = device.startswith("cuda")
        batches, pool = _open_batches(config, run_directory, trainer.step, worker_count, pin, stack)
        validation_sets = _build_validation_sets(config, run_directory)
        schedule = Schedule(config.steps, config.seconds or math.inf, cool_down=0.85, freeze_norms_after=0.93)
        losses: list[Tensor] = []
        last_saved = time.monotonic()
        for progress in trainer.run(batches, compute_loss, schedule):
            losses.append(progress.loss_tensor)
            if time.monotonic() - last_saved > _CHECKPOINT_SECONDS:
                save_and_report()
                last_saved = time.monotonic()
        if losses:
            save_and_report()
