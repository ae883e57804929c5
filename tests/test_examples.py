"""Each reproduced study runs on a small data set, and its figures are checked."""

import json
import re
import runpy
from pathlib import Path

import pytest
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.slow


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """Run an example script in an empty directory, and return its stdout."""
    monkeypatch.chdir(tmp_path)

    def run_script(script, *arguments):
        monkeypatch.setattr("sys.argv", [script, *arguments])
        runpy.run_path(str(EXAMPLES / script))
        return capsys.readouterr().out

    return run_script


@pytest.fixture(scope="module")
def expected_1nn_errors(digits):
    reference = KNeighborsClassifier(1).fit(digits.train.images.reshape(-1, 64), digits.train.labels)
    return (reference.predict(digits.test.images.reshape(-1, 64)) != digits.test.labels).sum()


def get_image_format(path):
    with Image.open(path) as image:
        return image.format


def test_nearest_image_error_count_matches_scikit_learn(run_example, expected_1nn_errors):
    assert run_example("nearest_image.py", "digits").startswith(f"{expected_1nn_errors} errors in 540")
    assert get_image_format("nearest-image/nearest.png") == "PNG"


def test_choose_k_matches_scikit_learn_on_every_split(run_example):
    assert run_example("choose_k.py").count("540 equal to scikit-learn's") == 10
    assert get_image_format("choose-k/knn-accuracy-against-k.png") == "PNG"


def test_svm_knn_every_model_exceeds_97_percent(run_example):
    accuracies = [float(text) for text in re.findall(r": ([\d.]+)% in", run_example("svm_knn.py", "digits"))]
    assert len(accuracies) == 3
    assert min(accuracies) > 97


def test_record_errors_error_count_matches_scikit_learn(run_example, expected_1nn_errors):
    assert f"1nn: {expected_1nn_errors} errors in 540" in run_example("record_errors.py", "digits", "1nn")
    assert get_image_format("record-errors/1nn-errors.png") == "PNG"


def test_bad_scan_every_classifier_exceeds_90_percent(run_example):
    assert "4,290 glyphs" in run_example("bad_scan.py")
    results = json.loads(Path("bad-scan/report.json").read_text())["results"]
    assert [result["name"] for result in results] == ["tree", "knn", "lda", "gnb", "svm"]
    assert min(result["test"]["accuracy"] for result in results) > 0.9
    assert get_image_format("bad-scan/learning-curves.png") == "PNG"
