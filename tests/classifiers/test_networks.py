import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

import digitlens
from digitlens import recipes
from digitlens.classifiers import ConvNetClassifier, VoteClassifier
from digitlens.errors import ModelError, UsageError

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from digitlens.nets import classifier_training, training  # noqa: E402
from digitlens.nets.classifiers import MatuzasNet  # noqa: E402
from digitlens.nets.distortion import Distortion, warp_images  # noqa: E402

SMALL_SETTINGS = {"width": 8, "size": 8, "batch_size": 32, "device": "cpu"}


def fit_convnet(digits, **settings):
    return ConvNetClassifier(**SMALL_SETTINGS | settings).fit(digits.train.images[:300], digits.train.labels[:300])


def test_matuzas_net_matches_published_layers():
    network = MatuzasNet(1, (28, 28), 10)
    block = ["Conv2d", "ReLU"] * 3 + ["BatchNorm2d", "SqueezeExcitation"]
    assert [type(layer).__name__ for layer in network.body] == [*block, *block, "AvgPool2d", *block, "AvgPool2d"]
    convolutions, gate = (9 + 1) * 128 + 8 * (9 * 128 + 1) * 128, (128 + 1) * 4 + (4 + 1) * 128
    assert sum(weights.numel() for weights in network.parameters()) == convolutions + 3 * (2 * 128 + gate) + 256 * 10
    assert network.body(torch.zeros(2, 1, 28, 28)).shape == (2, 128, 7, 7)


def test_matuzas_training_follows_published_schedule(digits, monkeypatch):
    rates, losses, unaugmented, run = [], [], [], training.Trainer.run

    def record_run(trainer, batches, loss, plan):
        batches = list(batches)
        for batch, progress in zip(batches, run(trainer, batches, loss, plan), strict=True):
            rates.append(trainer.optimisers[0].param_groups[0]["lr"])
            unaugmented.append(np.ptp(batch.meshes, axis=0).max() == 0)
            losses.append(progress.loss)
            yield progress

    monkeypatch.setattr(training.Trainer, "run", record_run)
    subset = digits.train[digits.train.labels < 3][:24]
    model = recipes.make("matuzas", n_networks=1, size=4, device="cpu").fit(subset.images, subset.labels)
    assert rates == pytest.approx([1e-3] * 13 + [1e-4] * 3 + [1e-5] * 4)
    assert unaugmented == [False] * 19 + [True]
    assert losses[-1] < losses[0] / 2
    unseen = digits.test[digits.test.labels < 3]
    assert model.score(unseen.images, unseen.labels) > 0.7


def test_convnet_ensemble_averages_successive_seeds(digits):
    state, queries = torch.get_rng_state(), digits.test.images[:50]
    first, second = (fit_convnet(digits, steps=5, random_state=seed).predict_proba(queries) for seed in (3, 4))
    both = fit_convnet(digits, steps=5, random_state=3, n_networks=2).predict_proba(queries)
    assert np.abs(first - second).max() > 0.01
    np.testing.assert_allclose(both, (first + second) / 2, atol=1e-6)
    assert torch.equal(state, torch.get_rng_state())


def test_convnet_interrupted_fit_resumes_to_identical_network(digits, tmp_path, monkeypatch):
    uninterrupted, steps, run = fit_convnet(digits, steps=60), [], training.Trainer.run

    def interrupt_second_run(trainer, *arguments):
        steps.append(trainer.step)
        if len(steps) == 2:
            raise KeyboardInterrupt
        return run(trainer, *arguments)

    monkeypatch.setattr(classifier_training, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(training.Trainer, "run", interrupt_second_run)
    with pytest.raises(KeyboardInterrupt):
        fit_convnet(digits, steps=60, checkpoint=tmp_path)
    (checkpoint,) = tmp_path.iterdir()
    assert fit_convnet(digits, steps=60, checkpoint=tmp_path).networks_ == uninterrupted.networks_
    fit_convnet(digits, steps=2, checkpoint=tmp_path)
    assert steps == [0, 50, 50, 0]
    checkpoint.write_bytes(checkpoint.read_bytes()[:999])
    with pytest.raises(ModelError, match="checkpoint is damaged"):
        fit_convnet(digits, steps=60, checkpoint=tmp_path)


@pytest.mark.parametrize("shape", [(5, 11, 3), (61, 9)])
def test_convnet_any_image_shape_learns(shape):
    rng = np.random.default_rng(0)
    labels, images = rng.choice(["first", "last"], 80), rng.integers(0, 100, (80, *shape), np.uint8)
    images[labels == "first", ..., 0] += 150
    images[labels == "last", ..., -1] += 150
    model = ConvNetClassifier(width=8, steps=25, batch_size=16, distortion=0).fit(images[:60], labels[:60])
    assert model.score(images[60:], labels[60:]) == 1


def test_distortion_respects_shift_limit_and_mirror_flag():
    dot, rng = torch.zeros(200, 1, 21, 21), np.random.default_rng(0)
    dot[:, :, 10, 4] = 1

    def compute_centroids(mirror):
        meshes = Distortion(rotation=0, shear=0, shift=0.1, stretch=0).sample_meshes(rng, len(dot), 1, mirror)
        return warp_images(dot, torch.as_tensor(meshes)).sum((1, 2)).numpy() @ np.arange(21)

    moved = compute_centroids(mirror=False)
    assert (moved.min(), moved.max()) == pytest.approx((2, 6), abs=0.1)
    assert np.mean(compute_centroids(mirror=True) > 10) == pytest.approx(0.5, abs=0.1)


def test_convnet_saved_model_predicts_without_pytorch(digits, tmp_path):
    model = fit_convnet(digits, steps=20)
    digitlens.save(model, tmp_path / "m")
    np.save(tmp_path / "x.npy", digits.test.images[:20])
    script = """
import sys, numpy, digitlens
class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "onnx"): raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
model, images = digitlens.load("m"), numpy.load("x.npy")
print(model.predict(images).tolist())
model.fit(images, [0, 1] * 10)
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout.strip() == str(model.predict(digits.test.images[:20]).tolist())
    assert "needs the 'train' extra" in process.stderr.splitlines()[-1]

    model.networks_ = [model.networks_[0][:-99]]
    digitlens.save(model, tmp_path / "m")
    with pytest.raises(ModelError, match="damaged"):
        digitlens.load(tmp_path / "m")


@pytest.mark.parametrize(
    "setting", [{"device": "cuda:99"}, {"device": "gpu"}, {"epochs": 0}, {"architecture": "wide"}, {"width": 1.5}]
)
def test_convnet_invalid_setting_is_named_in_error(digits, setting):
    with pytest.raises(UsageError, match=next(iter(setting))):
        fit_convnet(digits, **setting)


def test_vote_classifier_is_weighted_geometric_mean(digits):
    train, queries = digits.train[:200], digits.test.images[:30]
    members = [recipes.make("lda"), recipes.make("kriging-gabor", scales=1)]
    one, other = (clone(member).fit(train.images, train.labels).predict_proba(queries) for member in members)
    expected = one**0.25 * other**0.75
    vote = VoteClassifier(members, (1, 3)).fit(train.images, train.labels)
    np.testing.assert_allclose(vote.predict_proba(queries), expected / expected.sum(axis=1, keepdims=True), atol=1e-6)


def test_best_recipe_setting_reaches_every_member():
    *networks, views = recipes.make("best", steps=7, memory=2, weights=(3, 2, 1))[-1].members
    assert [network[-1].steps for network in networks] == [7, 7]
    assert (views[-1].estimator[-1].estimator[-1].memory, views[-1].weights) == (2, (5, 1, 1))
