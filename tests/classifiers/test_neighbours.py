import pickle
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist, pdist
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from digitlens.classifiers import DeformationKNNClassifier, KNNClassifier, KNNClassifierCV, SVMKNNClassifier, _search

SCIPY_NAMES = {"euclidean": "euclidean", "cosine": "cosine", "manhattan": "cityblock"}


def sample_low_rank_rows(rng, count, features=200):
    """Return rows near a low-dimensional subspace, as images are, so that the search's lower bound prunes rows."""
    basis = np.random.default_rng(1).normal(size=(12, features))
    return rng.normal(size=(count, 12)) @ basis + 0.3 * rng.normal(size=(count, features))


GENERATORS = {
    "bytes": lambda rng, n: (128 + 20 * sample_low_rank_rows(rng, n)).clip(0, 255).astype(np.uint8),
    "offset float32": lambda rng, n: (sample_low_rank_rows(rng, n) + 1e5).astype(np.float32),
    "offset float64": lambda rng, n: sample_low_rank_rows(rng, n) + 1e12,
    "tiny": lambda rng, n: sample_low_rank_rows(rng, n) * 1e-30,
    "noise": lambda rng, n: rng.integers(0, 256, (n, 201), np.uint8),
    "outliers": lambda rng, n: sample_low_rank_rows(rng, n) * rng.choice([1, 1e4], (n, 1), p=[0.995, 0.005]),
    "three features": lambda rng, n: rng.normal(size=(n, 3)),
    "signed integers": lambda rng, n: rng.integers(-30_000, 30_000, (n, 9), np.int16),
}


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_kneighbors_matches_brute_force(kind, metric):
    rng = np.random.default_rng(0)
    rows, queries = GENERATORS[kind](rng, 2100), GENERATORS[kind](rng, 61)
    distances, indices = KNNClassifier(7, metric=metric).fit(rows, np.arange(2100) % 3).kneighbors(queries)
    expected_distances = cdist(queries.astype(float), rows.astype(float), SCIPY_NAMES[metric])
    np.testing.assert_allclose(distances, np.sort(expected_distances, axis=1)[:, :7], rtol=1e-12)
    np.testing.assert_allclose(distances, np.take_along_axis(expected_distances, indices, axis=1), rtol=1e-12)


@pytest.mark.parametrize("seed", range(25))
def test_kneighbors_ties_go_to_lower_index(seed):
    rng = np.random.default_rng(seed)
    count, features = rng.integers(1, 1200), rng.integers(1, 12)
    rows, queries = (rng.integers(0, 4, (n, features), np.uint8) for n in (count, rng.integers(1, 9)))
    k = int(rng.integers(1, min(count, 40) + 1))
    indices = KNNClassifier(k).fit(rows, np.arange(count) % 2).kneighbors(queries, return_distance=False)
    np.testing.assert_array_equal(indices, cdist(queries, rows, "sqeuclidean").argsort(axis=1, kind="stable")[:, :k])


def test_kneighbors_distant_queries_match_brute_force():
    rng = np.random.default_rng(0)
    rows, queries = GENERATORS["bytes"](rng, 900), sample_low_rank_rows(rng, 20) * 1e3
    indices = KNNClassifier(3).fit(rows, np.arange(900) % 2).kneighbors(queries, return_distance=False)
    np.testing.assert_array_equal(indices, cdist(queries, rows).argsort(axis=1)[:, :3])


@pytest.mark.parametrize(
    ("metric", "query_scale", "n_jobs"), [("euclidean", 1, 1), ("euclidean", 1.37, 3), ("cosine", 1, 2)]
)
def test_kneighbors_unfamiliar_queries_match_brute_force(metric, query_scale, n_jobs, monkeypatch):
    rng = np.random.default_rng(0)
    rows = (30 * sample_low_rank_rows(rng, 4501, 151)).clip(0, 255).astype(np.uint8)
    rows[:, ::7], rows[:, 20:60], rows[3000:3300], rows[7] = 0, 0, rows[:300], 255  # background, ties, an outlier
    queries = np.concatenate([rng.integers(0, 256, (131, 151), np.uint8), rows[::450]]) * query_scale
    dense_search = Mock(wraps=_search.search_densely)
    monkeypatch.setattr(_search, "search_densely", dense_search)
    model = KNNClassifier(6, metric=metric, n_jobs=n_jobs).fit(rows, np.arange(len(rows)) % 2)
    distances, indices = model.kneighbors(queries)
    expected_distances = cdist(queries, rows, metric)
    np.testing.assert_array_equal(indices, expected_distances.argsort(axis=1, kind="stable")[:, :6])
    np.testing.assert_allclose(distances, np.sort(expected_distances, axis=1)[:, :6], atol=1e-9)
    assert dense_search.called


def test_kneighbors_long_uint8_rows_do_not_overflow():
    rows = np.array([[0], [255]], np.uint8).repeat(70_000, axis=1)
    distances, _ = KNNClassifier(2).fit(rows, [0, 1]).kneighbors(rows[:1])
    np.testing.assert_allclose(distances, [[0, 255 * 70_000**0.5]])


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_probabilities_match_scikit_learn(metric, weights):
    rng = np.random.default_rng(2)
    rows, queries, labels = (
        sample_low_rank_rows(rng, 1500),
        sample_low_rank_rows(rng, 80),
        rng.choice(list("abcd"), 1500),
    )
    actual = KNNClassifier(4, metric=metric, weights=weights).fit(rows, labels)
    expected = KNeighborsClassifier(4, metric=metric, weights=weights).fit(rows, labels)
    np.testing.assert_allclose(actual.predict_proba(queries), expected.predict_proba(queries), atol=1e-9)
    np.testing.assert_array_equal(actual.predict(queries), expected.predict(queries))


@pytest.mark.parametrize(("query", "expected"), [(0, [4 / 7, 3 / 7]), (2.5, [1, 0]), (20, [0, 1])])
def test_knn_linear_weights_fall_to_zero_at_last_neighbour(query, expected):
    model = KNNClassifier(3, weights="linear").fit([[2.5], [-3], [4.5], [19], [21], [21]], [0, 1, 0, 1, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[query]]), [expected])


@pytest.mark.parametrize("k", [2, 4, 7])
def test_knn_nearest_tie_break_matches_counter_and_ignores_class_names(k):
    rng = np.random.default_rng(k)
    rows, queries, codes = rng.normal(size=(200, 3)), rng.normal(size=(150, 3)), rng.integers(0, 4, 200)
    # `most_common` orders equal counts by first occurrence.
    expected = [Counter(codes[indices]).most_common(1)[0][0] for indices in cdist(queries, rows).argsort()[:, :k]]
    assert (KNNClassifier(k).fit(rows, codes).predict(queries) != expected).any()
    for names in (np.array(list("abcd")), np.array(list("dbac"))):
        model = KNNClassifier(k, tie_break="nearest").fit(rows, names[codes])
        np.testing.assert_array_equal(model.predict(queries), names[expected])
        np.testing.assert_array_equal(model.classes_[model.predict_proba(queries).argmax(axis=1)], names[expected])


def test_knn_cv_nearest_tie_break_scores_two_neighbours_as_one(digits):
    scores = KNNClassifierCV(2, tie_break="nearest").fit(digits.train.images, digits.train.labels).cv_scores_
    np.testing.assert_array_equal(scores[:, 1], scores[:, 0])


def test_kneighbors_zero_row_has_cosine_distance_one():
    rows = np.array([[0, 0], [3, 4], [4, 3]], np.uint8)
    distances, indices = KNNClassifier(3, metric="cosine").fit(rows, [0, 1, 2]).kneighbors(rows[:2])
    np.testing.assert_allclose(distances, [[1, 1, 1], [0, 0.04, 1]], atol=1e-12)
    assert indices.tolist() == [[0, 1, 2], [1, 2, 0]]


def test_kneighbors_without_queries_excludes_each_row():
    rows = sample_low_rank_rows(np.random.default_rng(0), 300)
    actual, expected = (
        kind(3).fit(rows, np.arange(300) % 2).kneighbors() for kind in (KNNClassifier, KNeighborsClassifier)
    )
    np.testing.assert_array_equal(actual[1], expected[1])


def test_kneighbors_is_independent_of_batching_threads_and_pickling():
    rng = np.random.default_rng(3)
    rows, queries, labels = (
        GENERATORS["offset float32"](rng, 1500),
        GENERATORS["offset float32"](rng, 90),
        np.arange(1500),
    )
    serial, threaded = (KNNClassifier(5, n_jobs=jobs).fit(rows, labels % 5) for jobs in (1, 3))
    one_by_one = [
        np.vstack(parts) for parts in zip(*(serial.kneighbors(query[None]) for query in queries), strict=True)
    ]
    for model in (serial, threaded, pickle.loads(pickle.dumps(serial))):
        np.testing.assert_array_equal(model.kneighbors(queries), one_by_one)


def test_knn_cv_matches_grid_search():
    rng = np.random.default_rng(4)
    rows = sample_low_rank_rows(rng, 300, 20)
    labels = (rows[:, 0] + rng.normal(0, 2, 300) > 0).astype(int) + (rows[:, 1] > 0)
    actual = KNNClassifierCV(8).fit(rows, labels)
    expected = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": range(1, 9)}, cv=5).fit(rows, labels)
    np.testing.assert_allclose(actual.cv_scores_.mean(axis=0), expected.cv_results_["mean_test_score"])
    assert actual.n_neighbors_ == expected.best_params_["n_neighbors"]


def test_knn_cv_one_sample_per_class_fits(digits):
    samples = digits.train[np.unique(digits.train.labels, return_index=True)[1]]
    assert KNNClassifierCV().fit(samples.images, samples.labels).score(samples.images, samples.labels) == 1


def test_knn_invalid_argument_is_named_in_error(digits):
    with pytest.raises(ValueError, match="metric must be one of"):
        KNNClassifier(metric="chebyshev").fit(digits.train.images, digits.train.labels)
    model = KNNClassifier(5).fit(digits.train.images[:3], [0, 1, 2])
    with pytest.raises(ValueError, match="n_neighbors = 5"):
        model.predict(digits.test.images)
    with pytest.raises(ValueError, match="shape"):
        model.predict(digits.test.images.reshape(-1, 4, 16))


def compute_distortion_distance(query, image, warp, shift_penalty=0, roots=False):
    """The image distortion model, straight from its definition."""

    def compute_gradients(pixels):
        padded = np.pad(np.atleast_3d(pixels).astype(float), ((warp + 2,) * 2, (warp + 2,) * 2, (0, 0)))
        gradients = np.dstack([ndimage.sobel(p, 1) + 1j * ndimage.sobel(p, 0) for p in padded.transpose(2, 0, 1)])
        return np.sign(gradients) * np.abs(gradients) ** (0.5 if roots else 1)

    query_gradients, image_gradients, total = compute_gradients(query), compute_gradients(image), 0
    for y, x in np.array(list(np.ndindex(query.shape[:2]))) + warp + 2:
        total += min(
            np.linalg.norm(
                query_gradients[y - 1 : y + 2, x - 1 : x + 2] - image_gradients[v - 1 : v + 2, u - 1 : u + 2]
            )
            ** 2
            * (1 + shift_penalty * ((v - y) ** 2 + (u - x) ** 2))
            for v in range(y - warp, y + warp + 1)
            for u in range(x - warp, x + warp + 1)
        )
    return total**0.5


@pytest.mark.parametrize("options", [{}, {"shift_penalty": 0.3, "roots": True}])
@pytest.mark.parametrize(("shape", "warp"), [((6, 7), 1), ((5, 4, 3), 2), ((4, 4), 0)])
def test_deformation_distance_matches_definition(shape, warp, options):
    images = np.random.default_rng(0).integers(0, 256, (5, *shape), np.uint8)
    model = DeformationKNNClassifier(4, warp=warp, **options).fit(images[1:], [0, 1, 0, 1])
    distances, indices = model.kneighbors(images[:1])
    np.testing.assert_allclose(
        distances[0],
        [compute_distortion_distance(images[0], images[1 + i], warp, **options) for i in indices[0]],
        rtol=1e-5,
    )


def test_deformation_knn_shifted_images_beats_plain_knn(digits):
    train, test = (np.pad(part.images, ((0, 0), (1, 1), (1, 1))) for part in (digits.train, digits.test[:100]))
    plain, tolerant = (
        model.fit(train, digits.train.labels).score(np.roll(test, 1, axis=2), digits.test.labels[:100])
        for model in (KNNClassifier(4), DeformationKNNClassifier(shortlist=400))
    )
    assert plain < 0.8 < 0.9 < tolerant


@pytest.mark.parametrize(("gamma", "C"), [("local", 10), (0.001, 1), (0.0002, 0.3)])
def test_svm_knn_matches_svc_on_same_neighbours(digits, gamma, C):
    rows, labels = digits.train.images.reshape(-1, 64)[:400], digits.train.labels[:400]
    queries = digits.test.images.reshape(-1, 64)[:80]
    model = SVMKNNClassifier(40, C=C, gamma=gamma).fit(rows, labels)
    binary_case_count = 0
    for query, indices, scores in zip(queries, model.kneighbors(queries)[1], model.predict_proba(queries), strict=True):
        classes = np.unique(labels[indices])
        expected = classes[0]
        if len(classes) > 1:
            local = 1 / (2 * pdist(rows[indices], "sqeuclidean").sum() / 40**2) if gamma == "local" else gamma
            svm = SVC(C=C, gamma=local, tol=1e-5).fit(rows[indices], labels[indices])
            expected = svm.predict([query])[0]
        if len(classes) == 2:
            binary_case_count += 1
            margin = np.log(scores[classes[1]] / scores[classes[0]]) / 8
            assert margin == pytest.approx(svm.decision_function([query])[0], abs=2e-3)
        assert scores.argmax() == expected
    assert binary_case_count


def test_svm_knn_two_neighbours_equals_1nn():
    rng = np.random.default_rng(5)
    rows, queries, labels = sample_low_rank_rows(rng, 200), sample_low_rank_rows(rng, 100), rng.integers(0, 4, 200)
    local, nearest = (model.fit(rows, labels).predict(queries) for model in (SVMKNNClassifier(2), KNNClassifier(1)))
    np.testing.assert_array_equal(local, nearest)
