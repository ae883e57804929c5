import json
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np
import pytest
import torch

from digitlens.imageops.preprocessing import normalise_line, normalise_page
from digitlens.nets.detector import DetectorNet, compute_detector_loss
from digitlens.nets.export import load_weights, to_onnx, transfer_weights
from digitlens.nets.optimiser import build_optimisers
from digitlens.nets.recogniser import RecogniserNet, compute_output_loss
from digitlens.nets.training import Schedule, Trainer
from digitlens.reader.network import WEIGHTS_DIRECTORY, Network
from digitlens.storage import read_model, write_model
from digitlens.storage.models import FLOAT_PAYLOAD, INT8_PAYLOAD
from digitlens.synthesis.alphabet import ALPHABET
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.lines import draw_line
from digitlens.synthesis.pages import Stock, draw_page
from digitlens.synthesis.scribe import Scribe
from digitlens.teaching.finishing import finish_model
from digitlens.training.averaging import average_models
from digitlens.training.line_batches import generate_line_batches
from digitlens.training.page_batches import generate_page_batches
from digitlens.training.replay import load_replay

TINY_CHANNELS = (8, 8, 16, 16, 32)


def compute_recogniser_loss(network, batch):
    return compute_output_loss(*network(batch.lines), batch)


def load_float_network(model):
    return Network(replace(model, payloads={FLOAT_PAYLOAD: model.get_payload(FLOAT_PAYLOAD)}))


def build_tiny_job(kind):
    torch.manual_seed(0)
    rng, renderer = Dice(0), Scribe(font_directories=[])
    if kind == "detector":
        network, compute_loss = DetectorNet((8, 8, 8, 8)), compute_detector_loss
        batch = next(generate_page_batches(rng, renderer, size=1))
    else:
        network, compute_loss = RecogniserNet(len(ALPHABET) + 1, TINY_CHANNELS), compute_recogniser_loss
        batch = next(generate_line_batches((draw_line(rng, renderer) for _ in range(200)), ALPHABET, 400))
    return Trainer(network, partial(build_optimisers, learning_rate=1e-2), bfloat16=True), repeat(batch), compute_loss


@pytest.mark.parametrize("kind", ["detector", "recogniser"])
def test_trainer_resumed_from_checkpoint_repeats_the_falling_losses(kind, tmp_path):
    trainer, batches, compute_loss = build_tiny_job(kind)
    losses = []
    for progress in trainer.run(batches, compute_loss, Schedule(steps=60)):
        losses.append(progress.loss)
        if progress.step == 45:
            trainer.save(tmp_path / "checkpoint")
    assert losses[-1] < losses[0] / 2
    resumed = build_tiny_job(kind)[0]
    resumed.resume(tmp_path / "checkpoint")
    resumed_losses = [progress.loss for progress in resumed.run(batches, compute_loss, Schedule(steps=60))]
    assert resumed_losses == pytest.approx(losses[45:], 1e-3)


@pytest.mark.parametrize(
    ("kind", "network"), [("detector", DetectorNet()), ("recogniser", RecogniserNet(len(ALPHABET) + 1))]
)
def test_load_weights_of_bundled_model_matches_onnx_runtime(kind, network):
    model = read_model(WEIGHTS_DIRECTORY / f"{kind}.model")
    load_weights(network, model.get_payload(FLOAT_PAYLOAD))
    pixels = np.random.default_rng(0).normal(size=(32, 96)).astype(np.float32)
    outputs = network.eval()(torch.from_numpy(pixels)[None, None])
    first = outputs if kind == "detector" else outputs[0]
    np.testing.assert_allclose(first[0].detach(), load_float_network(model)(pixels)[0], atol=2e-3)


def test_transfer_weights_to_larger_alphabet_preserves_existing_logits():
    source, target = RecogniserNet(12, TINY_CHANNELS).eval(), RecogniserNet(20, TINY_CHANNELS).eval()
    transfer_weights(target, to_onnx(source, (1, 1, 32, 64), {}))
    lines = torch.randn(2, 1, 32, 64)
    torch.testing.assert_close(target(lines)[0][..., :12], source(lines)[0])


def test_average_models_interpolates_shared_weights(tmp_path):
    tuned, start = RecogniserNet(20, TINY_CHANNELS), RecogniserNet(12, TINY_CHANNELS)
    for name, network in (("tuned", tuned), ("start", start)):
        write_model(tmp_path / name, "recogniser", {}, {FLOAT_PAYLOAD: to_onnx(network, (1, 1, 32, 64), {})})
    average_models(tmp_path / "tuned", tmp_path / "start", tmp_path / "average", start_weight=0.25)
    average = RecogniserNet.from_onnx(read_model(tmp_path / "average").get_payload(FLOAT_PAYLOAD))
    expected = torch.cat([0.75 * tuned.classify.bias[:12] + 0.25 * start.classify.bias, tuned.classify.bias[12:]])
    torch.testing.assert_close(average.classify.bias, expected)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "worker_count"), [("detector", 0), ("recogniser", 1)])
def test_pretrain_command_run_again_resumes_and_exports(kind, worker_count, tmp_path):
    for steps, workers in ((1, 0), (2, worker_count)):
        command = [sys.executable, "-m", "digitlens.teaching.pretrain", kind, tmp_path, "--steps", str(steps)]
        command += ["--workers", str(workers), "--batch-scale", "0.15", "--fonts", tmp_path]
        assert f"step {steps}: loss" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    model = read_model(tmp_path / f"{kind}.model", kind)
    assert model.metadata["steps"] == json.loads((tmp_path / f"{kind}.json").read_text())["steps"] == 2
    assert np.isfinite(Network(model)(np.zeros((32, 64), np.float32))[0]).all()


def test_finish_model_of_recogniser_adds_int8_copy_that_agrees(tmp_path):
    finish_model(WEIGHTS_DIRECTORY / "recogniser.model", tmp_path / "finished.model", lines=100)
    model = read_model(tmp_path / "finished.model")
    assert len(model.get_payload(INT8_PAYLOAD)) < len(model.get_payload(FLOAT_PAYLOAD)) / 3
    line = normalise_line(np.hstack([sample.pixels for sample in load_replay()[:20]]))
    quantised, exact = (network(line)[0].argmax(1) for network in (Network(model), load_float_network(model)))
    assert np.mean(quantised == exact) > 0.97
    assert np.count_nonzero(exact) > 50


def test_finish_model_of_detector_adds_int8_copy_that_agrees(tmp_path):
    finish_model(WEIGHTS_DIRECTORY / "detector.model", tmp_path / "finished.model")
    model = read_model(tmp_path / "finished.model", "detector")
    assert len(model.get_payload(INT8_PAYLOAD)) < len(model.get_payload(FLOAT_PAYLOAD)) / 3
    rng, cache = Dice(3), Stock(Scribe())
    page = normalise_page(np.vstack([draw_page(rng, cache, 160, 480, unit=22).pixels for _ in range(4)]))
    quantised, exact = (network(page)[0][0] > 0 for network in (Network(model), load_float_network(model)))
    assert np.count_nonzero(quantised & exact) > 0.9 * np.count_nonzero(quantised | exact) > 100
