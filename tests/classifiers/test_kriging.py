import errno
import io
import logging
import shutil
import tempfile
import tracemalloc

import numpy as np
import pytest
from scipy import fft, ndimage
from scipy.spatial.distance import cdist, pdist
from sklearn.kernel_ridge import KernelRidge

import digitlens
from digitlens import recipes
from digitlens.classifiers import KrigingClassifier
from digitlens.errors import UsageError
from digitlens.features import FitBox, LogGabor, MomentNormaliser, PatchCodes, PrincipalAxes, Resize, Shear

SMALL_MEMORY = 0.004  # gigabytes: less than the kernel matrix of the digits


@pytest.fixture(scope="module")
def dense_scores(digits):
    rows, queries = (part.images.reshape(-1, 64).astype(float) for part in (digits.train, digits.test))
    reference = KernelRidge(1e-4, kernel="rbf", gamma=1 / (2 * pdist(rows).mean() ** 2))
    return reference.fit(rows, np.eye(10)[digits.train.labels]).predict(queries)


@pytest.mark.parametrize("memory", [None, SMALL_MEMORY])
@pytest.mark.parametrize(("solver", "tolerance"), [("cholesky", 1e-5), ("iterative", 3e-3)])
def test_kriging_in_memory_or_on_disk_matches_dense_solve(digits, dense_scores, solver, tolerance, memory, tmp_path):
    model = KrigingClassifier(solver=solver, memory=memory, scratch=str(tmp_path))
    model.fit(digits.train.images, digits.train.labels)
    np.testing.assert_allclose(model.decision_function(digits.test.images), dense_scores, atol=tolerance)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("solver", ["cholesky", "iterative"])
def test_kriging_memory_budget_is_logged_and_respected(digits, solver, caplog):
    with caplog.at_level(logging.INFO):
        tracemalloc.start()
        KrigingClassifier(solver=solver, memory=SMALL_MEMORY, tolerance=0.1).fit(
            digits.train.images, digits.train.labels
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < SMALL_MEMORY * 1e9
    assert "needs 0.004 GB of memory and 0.00" in caplog.text
    with pytest.raises(UsageError, match="needs at least"):
        KrigingClassifier(memory=1e-4).fit(digits.train.images, digits.train.labels)


@pytest.mark.parametrize("solver", ["cholesky", "iterative"])
def test_kriging_duplicate_samples_average_their_labels(digits, solver):
    images, labels = np.tile(digits.train.images[:100], (3, 1, 1)), np.tile(digits.train.labels[:100], 3)
    labels[0] = other = (labels[0] + 1) % 10
    scores = KrigingClassifier(solver=solver).fit(images, labels).decision_function(images[:1])[0]
    assert scores[[labels[100], other]] == pytest.approx([2 / 3, 1 / 3], abs=0.02)


@pytest.mark.parametrize("classes", [2, 40])
def test_iterative_solver_with_dense_points_matches_cholesky(classes):
    points = np.random.default_rng(0).random((701, 3))
    labels = (points.sum(axis=1) * 30).astype(int) % classes
    direct, iterative = (
        KrigingClassifier(0.2, nugget=0.01, solver=solver, memory=0.006).fit(points, labels).decision_function(points)
        for solver in ("cholesky", "iterative")
    )
    np.testing.assert_allclose(iterative, direct, atol=0.01)


def test_kriging_insufficient_disk_space_raises_before_solving(digits, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UsageError, match="not enough disk space"):
        KrigingClassifier(memory=SMALL_MEMORY).fit(digits.train.images, digits.train.labels)


@pytest.mark.parametrize(
    ("exception", "expected_type"),
    [(OSError(errno.ENOSPC, "full"), UsageError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_kriging_write_failure_closes_scratch_file(digits, monkeypatch, exception, expected_type):
    class FailingFile(io.BytesIO):
        def write(self, _):
            raise exception

    scratch = FailingFile()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: scratch)
    with pytest.raises(expected_type):
        KrigingClassifier(memory=SMALL_MEMORY).fit(digits.train.images, digits.train.labels)
    assert scratch.closed


def test_log_gabor_grating_peaks_at_its_scale_and_orientation():
    # The absolute gradient doubles the frequency, so a period of 12 is seen by the filters of wavelength 6.
    stripes = np.tile(np.sin(2 * np.pi * np.arange(36) / 12), (36, 1))
    images = np.stack([128 + 100 * stripes, 128 + 100 * stripes.T, 60 + 10 * stripes])
    features = LogGabor().fit_transform(images)
    energy = features.reshape(3, 2, 4, 6, 64).sum(axis=-1)
    assert [np.unravel_index(one.argmax(), one.shape) for one in energy[:2]] == [(0, 1, 0), (1, 1, 3)]
    np.testing.assert_allclose(features[2], features[0], atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("shape", [(28, 28), (27, 101)])
def test_log_gabor_signed_soft_pooling_matches_definition(shape):
    image = np.random.default_rng(0).integers(0, 256, shape).astype(float)
    gabor = LogGabor(2, 3, stride=4, signed=True, pooling="soft").fit(image[None])
    even = np.pad(image, [(0, side % 2) for side in shape], "edge")
    edges = [(sign * ndimage.sobel(even, axis)).clip(0) for sign in (1, -1) for axis in (1, 0)]
    samples = np.abs(fft.ifft2(fft.fft2(edges)[:, None] * gabor.bank_))[..., ::2, ::2]
    maxima = ndimage.maximum_filter(samples, 2, axes=(2, 3))[..., 1:, 1:]
    row_weights, column_weights = (
        np.exp(-(np.subtract.outer(2 * np.arange(side // 2) + (side % 2 + 1) / 2, np.arange(side)) ** 2) / 2.42)
        for side in maxima.shape[2:]
    )
    expected = np.sqrt(row_weights @ maxima @ column_weights.T).ravel()
    np.testing.assert_allclose(gabor.transform(image[None])[0], expected / np.linalg.norm(expected), atol=1e-5)


def test_moment_normaliser_equalises_glyph_sizes():
    squares = np.zeros((2, 40, 40), np.uint8)
    squares[0, 2:12, 5:15] = squares[1, 15:35, 18:38] = 255
    small, large = MomentNormaliser().fit_transform(squares) / 255
    assert ndimage.center_of_mass(small) == pytest.approx((19.5, 19.5), abs=0.1)
    assert small.sum() == pytest.approx(large.sum(), rel=0.1)


def test_moment_normaliser_photographs_pass_unchanged():
    photographs = np.random.default_rng(0).integers(0, 256, (5, 12, 12, 3), np.uint8)
    np.testing.assert_array_equal(MomentNormaliser().fit_transform(photographs), photographs)


def test_principal_axes_low_rank_data_preserves_distances():
    rng = np.random.default_rng(0)
    rows = 5 + rng.normal(size=(50, 3)) @ rng.normal(size=(3, 20))
    projected = PrincipalAxes(3, above=49).fit_transform(rows)
    assert projected.shape == (50, 3)
    np.testing.assert_allclose(pdist(projected), pdist(rows), rtol=1e-6)
    np.testing.assert_array_equal(PrincipalAxes(3, above=50).fit_transform(rows), rows)


@pytest.mark.parametrize(
    ("encoding", "grid", "floor", "pooling"),
    [("triangle", 2, 10, "sum"), ("gaussian", 2, 10, "sum"), ("triangle", 3, 400, "sum"), ("triangle", 3, 10, "soft")],
)
def test_patch_codes_match_definition(encoding, grid, floor, pooling):
    images = np.random.default_rng(0).integers(0, 256, (20, 6, 8, 3), np.uint8)
    images[0, :4, :3] = 0  # blank patches take a separate code path
    encoder = PatchCodes(5, patch_size=3, encoding=encoding, grid=grid, contrast_floor=floor, pooling=pooling).fit(
        images
    )
    expected = np.zeros((grid, grid, 5))
    for y, x in np.ndindex(4, 6):
        patch = images[0, y : y + 3, x : x + 3].transpose(2, 0, 1).ravel().astype(float)
        whitened = ((patch - patch.mean()) / np.sqrt(patch.var() + floor) - encoder.mean_) @ encoder.whitening_
        distances = cdist([whitened], encoder.centres_)[0]
        code = (
            (distances.mean() - distances).clip(0)
            if encoding == "triangle"
            else np.exp(-((distances / distances.mean()) ** 2) / 2)
        )
        if pooling == "sum":
            expected[y * grid // 4, x * grid // 6] += code
            continue
        for region in np.ndindex(grid, grid):
            offset = np.hypot(*((np.add((y, x), 0.5) / (4, 6)) * grid - np.add(region, 0.5)))
            expected[region] += np.exp(-((offset / 0.45) ** 2) / 2) * code
    np.testing.assert_allclose(encoder.transform(images)[0], expected.ravel(), atol=1e-4)


def test_patch_features_beyond_memory_budget_give_same_model(digits, tmp_path):
    train, queries, budget = digits.train[:1200], digits.test.images[:50], 0.006
    settings = {"n_codes": 50, "grid": 4, "patch_size": 5, "n_components": None, "hard_fraction": 0}
    expected = recipes.make("kriging-patches", **settings).fit(train.images, train.labels).predict_proba(queries)
    model = recipes.make("kriging-patches", memory=budget, scratch=str(tmp_path), **settings)
    model.fit(train.images, train.labels)
    inner = model[-1].estimator_
    for rows in (inner[:-1].transform(train.images), inner[-1].points_):
        assert rows.nbytes > budget * 1e9 / 2
        assert isinstance(rows.base, np.memmap)
    digitlens.save(model, tmp_path / "m")
    np.testing.assert_allclose(digitlens.load(tmp_path / "m").predict_proba(queries), expected, atol=1e-5)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_geometric_transformers_move_foreground_as_specified():
    bar = np.zeros((1, 28, 28), np.uint8)
    bar[0, 2:10, 20:24] = 255
    assert Resize(36 / 28).fit_transform(bar).shape == (1, 36, 36)
    assert ndimage.find_objects(FitBox(16 / 28).fit_transform(bar)[0].astype(bool).astype(int)) == [np.s_[6:22, 10:18]]
    assert ndimage.center_of_mass(Shear(0.5).fit_transform(bar)[0]) == pytest.approx((5.5, 21.5 - 4))


def test_views_classifier_ranks_by_weighted_sum_of_members(digits):
    train, test = digits.train[:150], digits.test.images[:80]
    views = recipes.make("kriging-views", views="plain, shear:0.6", weights=(1, 3), nugget=0.01)
    plain, sheared = (recipes.make("kriging-gabor", nugget=0.01, deskew=False) for _ in range(2))
    sheared.steps.insert(2, ("shear", Shear(0.6)))
    one, other = (model.fit(train.images, train.labels).decision_function(test) for model in (plain, sheared))
    np.testing.assert_array_equal(views.fit(train.images, train.labels).predict(test), (one + 3 * other).argmax(axis=1))
    with pytest.raises(UsageError, match="no view 'spin:3'"):
        recipes.make("kriging-views", views="spin:3", weights=None).fit(train.images, train.labels)
