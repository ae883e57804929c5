import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from digitlens.classifiers import AugmentedClassifier, KNNClassifier, KrigingClassifier
from digitlens.features import PrincipalAxes


def test_copies_of_hard_images_replace_easy_images(digits):
    train = digits.train[:400]
    images = train.images.astype(np.float32)
    model = AugmentedClassifier(KNNClassifier(3), hard_fraction=0.02).fit(images, train.labels)
    hard, removed = model.hard_indices_, model.removed_indices_
    assert (len(hard), len(set(removed) - set(hard))) == (8, 64)
    np.testing.assert_array_equal(images, train.images)

    rows, originals = model.estimator_.get_training_rows(np.arange(400)), images.reshape(400, -1)
    np.testing.assert_array_equal(np.delete(rows, removed, axis=0), np.delete(originals, removed, axis=0))
    np.testing.assert_array_equal(model.estimator_.codes_[removed], train.labels[hard].repeat(8))
    for original, copies in zip(originals[hard], rows[removed].reshape(8, 8, -1), strict=True):
        correlations = np.corrcoef(original, copies)[0, 1:]
        assert ((correlations > 0.8) & (correlations < 0.9999)).all()
        assert copies[-2].sum() > original.sum() > copies[-1].sum()


def test_mislabelled_images_are_not_copied_and_no_class_is_removed():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    points = rng.normal(size=(300, 4)) + np.array([0, 1.5, 30])[labels, None]
    labels[2] = 0
    model = AugmentedClassifier(KrigingClassifier(nugget=0.1), hard_fraction=1).fit(points, labels)
    assert len(model.hard_indices_) > 0
    assert 2 not in model.hard_indices_
    assert 0 < np.sum(labels[model.removed_indices_] == 2) < np.sum(labels == 2)
    assert model.predict([[30] * 4]) == 2


@pytest.mark.parametrize("has_easy_images", [True, False])
def test_without_copies_equals_inner_pipeline(digits, has_easy_images):
    train, queries = digits.train[:200], digits.test.images[:20].reshape(20, -1)
    rows, labels = train.images.reshape(200, -1), train.labels if has_easy_images else np.arange(200) % 7
    pipeline = make_pipeline(PrincipalAxes(9, above=0), KrigingClassifier(nugget=1))
    model = AugmentedClassifier(pipeline, hard_fraction=0 if has_easy_images else 0.1).fit(rows, labels)
    np.testing.assert_allclose(model.predict_proba(queries), pipeline.fit(rows, labels).predict_proba(queries))
