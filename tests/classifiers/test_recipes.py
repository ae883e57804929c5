import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import digitlens
from digitlens import recipes, storage
from digitlens.errors import InputError, ModelError, UsageError
from digitlens.features import Deskew

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
FAST_SETTINGS = {"steps": 70, "width": 12, "size": 12, "batch_size": 48, "device": "cpu", "scales": 2, "n_codes": 100}


# Matuzas' network is too slow to learn here, and has its own tests.
@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in recipes.RECIPES if name != "matuzas"])
def test_recipe_predictions_are_invariant_to_pixel_scale_and_saving(name, digits, tmp_path):
    train, test = (
        np.rint(part.images * (255 / 16)).astype(np.uint8) for part in (digits.train[:300], digits.test[:60])
    )
    settings = {setting: value for setting, value in FAST_SETTINGS.items() if setting in recipes.list_settings(name)}
    if "steps" in settings:
        pytest.importorskip("torch")
    model = recipes.make(name, **settings).fit(train, digits.train.labels[:300])
    predictions = model.predict(test)
    assert np.mean(predictions == digits.test.labels[:60]) > (0.65 if name in ("tree", "gnb") else 0.88)
    digitlens.save(recipes.make(name, **settings).fit(train / 255, digits.train.labels[:300]), tmp_path / "m")
    for other in (model.predict(test / np.float32(255)), digitlens.load(tmp_path / "m").predict(test)):
        np.testing.assert_array_equal(other, predictions)


def test_knn_recipe_with_first_class_tie_break_matches_scikit_learn(digits):
    model = recipes.make("knn", tie_break="first").fit(digits.train.images, digits.train.labels)
    reference = KNeighborsClassifier(model[-1].n_neighbors_).fit(
        digits.train.images.reshape(-1, 64), digits.train.labels
    )
    expected = reference.predict(digits.test.images.reshape(-1, 64))
    for images in (digits.test.images, digits.test.images / 16, digits.test.images.reshape(-1, 64)):
        np.testing.assert_array_equal(model.predict(images), expected)


@pytest.mark.parametrize("name", ["knn", "knn-deform"])
def test_neighbour_recipe_predictions_are_invariant_to_class_names(digits, name):
    train, queries = digits.train[:200], digits.test.images
    model = recipes.make(name, n_neighbors=2, weights="uniform")
    expected = model.fit(train.images, train.labels).predict(queries)
    np.testing.assert_array_equal(9 - model.fit(train.images, 9 - train.labels).predict(queries), expected)


@pytest.mark.parametrize(
    ("scale_train", "scale_test"),
    [
        (lambda x: x / 8 - 1, lambda x: x / 16),
        (lambda x: x / 16, lambda x: x / 8 - 1),
        (lambda x: x * 6.25, lambda x: x / 16),
    ],
)
def test_recipe_incompatible_pixel_scale_raises(digits, scale_train, scale_test):
    model = recipes.make("1nn").fit(scale_train(digits.train.images), digits.train.labels)
    assert model.score(scale_train(digits.test.images), digits.test.labels) > 0.97
    with pytest.raises(InputError, match="pixel scales differ"):
        model.predict(scale_test(digits.test.images))


def test_recipe_other_image_size_raises(digits):
    with pytest.raises(InputError, match="9 x 7, but the model was trained on 8 x 8"):
        recipes.make("lda").fit(digits.train.images, digits.train.labels).predict(np.ones((2, 7, 9)))


def test_make_applies_parsed_settings():
    settings = recipes.parse_settings(["shortlist = 50", "weights=uniform", "deskew=FALSE", "warp=none"])
    assert settings == {"shortlist": 50, "weights": "uniform", "deskew": False, "warp": None}
    model = recipes.make("knn-deform", **settings)
    assert (model[-1].shortlist, model["deskew"]) == (50, "passthrough")


def test_make_unknown_name_raises():
    with pytest.raises(UsageError, match=r"no setting 'k'.*n_neighbors"):
        recipes.make("1nn", k=3)
    with pytest.raises(UsageError, match="choose from 1nn"):
        recipes.make("forest")


def test_deskew_slanted_stroke_becomes_vertical():
    slanted = np.zeros((1, 21, 21), np.float32)
    for row in range(4, 17, 2):
        slanted[0, row, 2 + row // 2] = 1
    assert Deskew().fit_transform(slanted)[0].sum(axis=0)[10] == pytest.approx(7, abs=0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_load_version_1_model_predicts(digits):
    assert digitlens.load(DATA_DIRECTORY / "classifier-v1.model").score(digits.test.images, digits.test.labels) > 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_load_version_1_kriging_model_reproduces_probabilities(digits):
    expected = [0.51968, 0.99384, 0.33645, 0.82845, 0.25321, 0.74003, 0.574, 0.96561]
    actual = digitlens.load(DATA_DIRECTORY / "kriging-v1.model").predict_proba(digits.test.images[:8])
    np.testing.assert_allclose(actual.max(axis=1), expected, atol=2e-5)


@pytest.fixture
def model_path(digits, tmp_path):
    digitlens.save(recipes.make("tree").fit(digits.train.images[:50], digits.train.labels[:50]), tmp_path / "a.model")
    return tmp_path / "a.model"


def rewrite_model(path, change, **metadata):
    file = storage.read_model(path)
    payloads = {name: change(content) for name, content in file.payloads.items()}
    storage.write_model(path, file.kind, file.metadata | metadata, payloads)


def test_load_damaged_or_newer_model_raises(model_path):
    rewrite_model(model_path, lambda content: content[:-200])
    with pytest.raises(ModelError, match=r"a\.model: the model is damaged"):
        digitlens.load(model_path)
    rewrite_model(model_path, bytes, payload_version=2)
    with pytest.raises(ModelError, match="newer"):
        digitlens.load(model_path)


def test_load_untrusted_type_raises(model_path):
    def replace_class(content):
        changed = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(changed, "w") as new:
            schema = json.loads(old.read("schema.json")) | {"__module__": "fractions", "__class__": "Fraction"}
            for name in old.namelist():
                new.writestr(name, json.dumps(schema) if name == "schema.json" else old.read(name))
        return changed.getvalue()

    rewrite_model(model_path, replace_class)
    with pytest.raises(ModelError, match=r"fractions\.Fraction"):
        digitlens.load(model_path)


def test_load_tree_with_out_of_bounds_index_raises(model_path):
    model = digitlens.load(model_path)
    model[-1].tree_.children_left[0] = 10**6
    digitlens.save(model, model_path)
    with pytest.raises(ModelError, match="damaged"):
        digitlens.load(model_path)


def test_save_untrusted_type_raises(tmp_path):
    model = make_pipeline(FunctionTransformer(os.path.basename), KNeighborsClassifier(1).fit([[0]], [0]))
    with pytest.raises(ModelError, match="basename"):
        digitlens.save(model, tmp_path / "a.model")
    assert not list(tmp_path.iterdir())


def test_load_does_not_import_pytorch(model_path):
    script = "import sys, digitlens; digitlens.load(sys.argv[1]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, model_path]).returncode == 0
