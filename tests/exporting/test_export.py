"""ONNX Runtime, on an exported file, against the estimators' own NumPy, OpenCV and Numba code."""

import json
import re
import zipfile
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

import digitlens
from digitlens import features, recipes
from digitlens.classifiers import DeformationKNNClassifier, KNNClassifier, KrigingClassifier
from digitlens.errors import ModelError
from digitlens.glyphs import predict_class_probabilities

QUICK_SETTINGS = {"steps": 6, "epochs": 0.2, "n_networks": 1, "width": 8, "device": "cpu", "n_codes": 12}
REFUSED_RECIPES = {"svm-knn"}


@pytest.fixture
def run_exported(tmp_path):
    def run_model(model, images):
        digitlens.export(model, tmp_path / "m.onnx")
        onnx.checker.check_model(tmp_path / "m.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes_.tolist()
        return session.run(["label", "probabilities"], {"images": images})

    return run_model


@pytest.fixture
def assert_export_matches(run_exported):
    def assert_matches(model, images, tolerance=1e-3):
        labels, probabilities = run_exported(model, images)
        assert labels.tolist() == model.predict(images).tolist()
        np.testing.assert_allclose(probabilities, predict_class_probabilities(model, images), atol=tolerance)

    return assert_matches


def enlarge_images(images, width, height, colour=False):
    """Return 0-16 `images` as 0-255 glyphs with a margin, optionally as dark strokes on tinted white."""
    enlarged = np.array([cv2.resize(np.pad(image * 15, 1), (width, height)) for image in images])
    return 255 - (enlarged[..., None] * [1, 0.8, 0.5]).astype(np.uint8) if colour else enlarged


@pytest.mark.parametrize("name", recipes.RECIPES)
def test_every_recipe_exports_or_is_refused_by_name(name, digits, assert_export_matches):
    settings = {key: value for key, value in QUICK_SETTINGS.items() if key in recipes.list_settings(name)}
    if "steps" in settings:
        pytest.importorskip("torch")
    # On fractional grey levels GaussianNB computes in float32, where its huge log-likelihoods can tie by rounding.
    images = digits.train.images[:92] * (15 if name == "gnb" else 1)
    model = recipes.make(name, **settings).fit(images[:80], digits.train.labels[:80])
    if name in REFUSED_RECIPES:
        with pytest.raises(ModelError, match=name):
            assert_export_matches(model, images[80:])
    else:
        assert_export_matches(model, images[80:])


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        [features.Deskew()],
        [features.MomentNormaliser()],
        [features.Resize(0.6), features.Shear(-0.4), features.Resize(1.7)],
        [features.FitBox(0.5)],
        [features.FitBox(1)],
        [features.LogGabor(2, 3, 4), features.PrincipalAxes(20, above=0)],
        [features.LogGabor(2, 3, 4, signed=True, pooling="soft")],
        [features.PatchCodes(8, grid=3, roots=True)],
        [features.PatchCodes(8, pooling="soft", encoding="gaussian", contrast=False)],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_transformer_matches_on_odd_sized_images(steps, colour, digits, assert_export_matches):
    images = enlarge_images(digits.train.images[:90], 17, 22, colour)
    images[-2:] = 255 * colour  # blank, and a dash without vertical variance
    images[-1, 5, 3:9] = 128
    model = make_pipeline(features.Pixels(), features.InkOnBlack(), *steps, KrigingClassifier(nugget=0.05))
    assert_export_matches(model.fit(images[:60], digits.train.labels[:60]), images[60:], tolerance=5e-3)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(
    ("weights", "tie_break"),
    [("uniform", "first"), ("uniform", "nearest"), ("distance", "first"), ("linear", "nearest")],
)
def test_knn_with_tied_distances_and_votes_matches(metric, weights, tie_break, assert_export_matches):
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(0, 3, (400, 5), np.uint8), rng.choice(["b", "é", "a"], 100)
    model = KNNClassifier(4, metric=metric, weights=weights, tie_break=tie_break).fit(rows[:100], labels)
    assert_export_matches(model, rows[100:], tolerance=1e-6)  # two chunks, the second partial


def test_deformation_knn_matches_on_colour_images(digits, assert_export_matches):
    images = enlarge_images(digits.train.images[:60], 9, 12, colour=True)
    model = DeformationKNNClassifier(shortlist=20, warp=2).fit(images[:50], digits.train.labels[:50])
    assert_export_matches(model, images[50:])


@pytest.mark.parametrize("class_count", [2, 10])
@pytest.mark.parametrize(
    ("name", "settings"), [("lda", {}), ("svm", {}), ("svm", {"kernel": "poly"}), ("svm", {"kernel": "linear"})]
)
def test_baseline_matches_for_two_and_ten_classes(name, settings, class_count, digits, assert_export_matches):
    model = recipes.make(name, **settings).fit(digits.train.images[:200], digits.train.labels[:200] % class_count)
    assert_export_matches(model, digits.test.images)


def test_stored_version_1_models_match(tmp_path, assert_export_matches):
    with zipfile.ZipFile(Path(__file__).parents[1] / "golden/version-1.zip") as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"classifiers/(?!svm-knn).+", name)]
        assert len(names) == 9
        queries = np.load(archive.extract("queries.npy", tmp_path))
        for name in names:
            assert_export_matches(digitlens.load(archive.extract(name, tmp_path)), queries[:20])


def test_pixel_scale_is_inferred_or_rejected_as_in_python(digits, run_exported):
    model = recipes.make("1nn").fit(digits.train.images / 16, digits.train.labels)
    images = digits.test.images[:50]
    for scaled in (images, images * 15):
        assert run_exported(model, scaled)[0].tolist() == model.predict(scaled).tolist()
    assert [output.shape for output in run_exported(model, images[:0])] == [(0,), (0, 10)]
    with pytest.raises(ValueError, match="pixel scales differ"):
        model.predict(images * 2)
    with pytest.raises(Exception, match="pixel scale differs"):
        run_exported(model, images * 2)


@pytest.mark.parametrize(
    ("model", "offset", "expected"),
    [
        (make_pipeline(features.Pixels(flat=True), RandomForestClassifier(2)), 0, "RandomForestClassifier can't"),
        (KNNClassifier(weights=np.sqrt), 0, "weights are a Python function"),
        (recipes.make("lda"), -8.0, "pixels from -8 to 8"),
    ],
)
def test_unsupported_model_is_refused_without_output(model, offset, expected, digits, tmp_path):
    with pytest.raises(ModelError, match=expected):
        digitlens.export(model.fit(digits.test.images + offset, digits.test.labels), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_export_command_writes_model_and_protects_input(run_cli, digits):
    digitlens.save(model := recipes.make("gnb").fit(digits.train.images, digits.train.labels), "m.model")
    assert run_cli("export", "m.model", "-o", "m.onnx")[0] == 0
    (labels,) = onnxruntime.InferenceSession("m.onnx").run(["label"], {"images": digits.test.images})
    np.testing.assert_array_equal(labels, model.predict(digits.test.images))
    assert run_cli("export", "m.model", "-o", "m.model")[0] == 2
