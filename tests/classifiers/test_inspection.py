import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline

from digitlens import recipes
from digitlens.classifiers import KNNClassifier
from digitlens.classifiers.inspection import find_nearest_images
from digitlens.features import LogGabor

IMAGES = np.random.default_rng(0).integers(0, 256, (32, 5, 6), np.uint8)
TRAIN, QUERIES, LABELS = IMAGES[:30], IMAGES[30:], np.array(list("abc") * 10)


@pytest.mark.parametrize("name", ["1nn", "svm-knn"])
def test_find_nearest_images_matches_brute_force(name):
    matches = find_nearest_images(recipes.make(name).fit(TRAIN, LABELS), QUERIES, 4)
    distances = cdist(QUERIES.reshape(2, -1), TRAIN.reshape(30, -1))
    for match, query, indices in zip(matches, QUERIES, distances.argsort(axis=1)[:, :4], strict=True):
        np.testing.assert_array_equal(match.query, query)
        np.testing.assert_allclose(match.images, TRAIN[indices], atol=0.01)
        assert match.labels == LABELS[indices].tolist()


def test_find_nearest_images_count_is_capped_at_training_size():
    (match,) = find_nearest_images(KNNClassifier().fit(TRAIN, LABELS), TRAIN[:1], 99)
    assert (len(match.images), match.distances[0]) == (30, 0)


@pytest.mark.parametrize("model", [recipes.make("gnb"), make_pipeline(LogGabor(), KNNClassifier())])
def test_find_nearest_images_model_without_stored_images_returns_none(model):
    assert find_nearest_images(model.fit(TRAIN, LABELS), QUERIES, 4) is None
