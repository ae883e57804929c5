"""The GPU code against the CPU's, on a simulated GPU."""

import numpy as np
import pytest

import digitlens
from digitlens import recipes
from digitlens.classifiers import ConvNetClassifier, KrigingClassifier
from digitlens.errors import UsageError
from digitlens.features import PatchCodes

torch = pytest.importorskip("torch")

from digitlens.nets import classifier_training  # noqa: E402
from support.simulated_gpu import simulate_gpu  # noqa: E402


@pytest.fixture
def graphs(monkeypatch):
    return simulate_gpu(monkeypatch)


@pytest.mark.parametrize("memory", [None, 0.002])
@pytest.mark.parametrize(("solver", "tolerance"), [("cholesky", 1e-8), ("iterative", 5e-3)])
def test_kriging_on_gpu_matches_cpu(digits, graphs, solver, tolerance, memory):
    train = digits.train[:700]
    expected, actual = (
        KrigingClassifier(nugget=0.01, solver=solver, memory=memory, device=device)
        .fit(train.images, train.labels)
        .decision_function(digits.test.images)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_kriging_on_gpu_singular_matrix_names_nugget(graphs):
    with pytest.raises(UsageError, match="increase nugget"):
        KrigingClassifier(nugget=1e-300, device="cuda").fit(np.zeros((4, 2)), [0, 1, 0, 1])


@pytest.mark.parametrize("encoding", ["triangle", "gaussian"])
def test_patch_codes_on_gpu_match_cpu(graphs, encoding):
    images = np.random.default_rng(0).integers(0, 256, (20, 8, 9, 3), np.uint8)
    images[:, :4] = 0
    expected, actual = (
        PatchCodes(7, patch_size=3, encoding=encoding, device=device).fit_transform(images)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["thin", "matuzas"])
def test_networks_trained_together_in_graphs_match_cpu(digits, graphs, architecture, monkeypatch):
    # A graph holds its learning rate in float32, and Adam amplifies the rounding. Powers of two are exact.
    monkeypatch.setattr(classifier_training, "_MATUZAS_LEARNING_RATE", 2**-10)
    monkeypatch.setattr(
        classifier_training.MatuzasSchedule, "compute_rate_factor", lambda _, done: 0.5 ** int(3 * done)
    )
    train, queries = digits.train[:40], digits.test.images[:20]
    settings = {"n_networks": 2, "width": 8, "size": 4, "steps": 8, "batch_size": 8}
    on_cpu, on_gpu = (
        ConvNetClassifier(architecture, device=device, **settings).fit(train.images, train.labels)
        for device in ("cpu", "cuda")
    )
    assert [graph.replay_count for graph in graphs] == [5, 5]
    np.testing.assert_allclose(on_gpu.predict_proba(queries), on_cpu.predict_proba(queries), atol=1e-3)


def test_model_fitted_on_gpu_predicts_without_one(digits, monkeypatch, tmp_path):
    train, queries = digits.train[:100], digits.test.images[:30]
    model = recipes.make("kriging-patches", n_codes=8, device="cuda")
    assert model[-1].estimator["features"].device == model[-1].estimator["classifier"].device == "cuda"
    with monkeypatch.context() as context:
        simulate_gpu(context)
        expected = model.fit(train.images, train.labels).predict_proba(queries)
        digitlens.save(model, tmp_path / "m")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    np.testing.assert_allclose(digitlens.load(tmp_path / "m").predict_proba(queries), expected, atol=1e-4)
    with pytest.raises(UsageError, match="no device cuda"):
        model.fit(train.images, train.labels)
