import csv
import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support
from sklearn.naive_bayes import GaussianNB

import digitlens
from digitlens import datasets, recipes
from digitlens.datasets import Dataset, Samples
from digitlens.evaluation import figures


@pytest.fixture
def trained_model(run_cli):
    status, out, err = run_cli("train", "1nn", "digits", "-o", "m.model", "--seed", 3)
    assert status == 0
    assert "of 540" in out
    assert "held out" in err


def test_help_lists_every_recipe(run_cli):
    for command in ("train", "compare"):
        listed = {line.split()[0] for line in run_cli(command, "--help")[1].splitlines() if line.strip()}
        assert listed >= set(recipes.RECIPES)


def test_evaluate_held_out_metrics_match_scikit_learn(run_cli, trained_model):
    status, out, err = run_cli("evaluate", "m.model", "digits", "--json")
    assert (status, "other 540 images" in err) == (0, True)
    (result,) = json.loads(out)["results"]
    test = datasets.load("digits", seed=3).test
    predictions = digitlens.load("m.model").predict(test.images)
    assert result["confusion"] == confusion_matrix(test.labels, predictions).tolist()
    actual = [[score[key] for score in result["classes"]] for key in ("precision", "recall", "f1", "count")]
    np.testing.assert_allclose(actual, precision_recall_fscore_support(test.labels, predictions, average=None))
    interval = binomtest(int((predictions == test.labels).sum()), 540).proportion_ci(method="wilson")
    assert (result["test"]["low"], result["test"]["high"]) == pytest.approx(tuple(interval))
    assert result["overlap"]["count"] == 0
    assert result["training"]["count"] == 1257
    assert len(result["mistakes"]) == result["test"]["errors"] > 0
    assert all(mistake["second"] not in (None, mistake["first"]) for mistake in result["mistakes"])


def test_evaluate_rescaled_training_images_reports_overlap(run_cli, trained_model):
    data = datasets.load("digits", seed=3)
    mixed = Dataset.from_splits("mixed", data.train[:25], data.test[:75]).merge_splits()
    datasets.export(mixed, "mixed.csv", scale=True)
    assert "25 of 100 test images are also training images" in run_cli("evaluate", "m.model", "mixed.csv")[2]


def test_train_all_uses_every_image(run_cli):
    assert "trained on 1,797 images" in run_cli("train", "gnb", "--all", "-o", "m.model")[2]
    assert "none is unseen" in run_cli("evaluate", "m.model")[2]


def test_predict_csv_output_is_kaggle_submission(run_cli, trained_model, digits):
    datasets.export(Dataset.from_splits("test", Samples(digits.test.images[:3], None)), "test.csv")
    expected = digitlens.load("m.model").predict(digits.test.images[:3])
    assert run_cli("predict", "m.model", "test.csv")[1].split() == list(map(str, expected))
    assert run_cli("predict", "m.model", "test.csv", "-o", "sent.csv", "--explain", "why.png")[0] == 0
    assert Path("sent.csv").read_text().split() == ["ImageId,Label", *(f"{i + 1},{x}" for i, x in enumerate(expected))]
    assert Image.open("why.png").format == "PNG"


@pytest.mark.parametrize("recipe", ["lda", "svm"])
def test_predict_proba_adds_a_column_per_class(run_cli, digits, recipe):
    names, test = np.array(["=a", "b,c", "d"]), digits.test.images[:50]
    digitlens.save(model := recipes.make(recipe).fit(digits.train.images, names[digits.train.labels % 3]), "m.model")
    np.save("images.npy", test)
    header, *rows = csv.reader(run_cli("predict", "m.model", "images.npy", "--proba")[1].splitlines())
    assert header == ["ImageId", "Label", "'=a", "b,c", "d"]
    assert [row[1].lstrip("'") for row in rows] == model.predict(test).tolist()
    expected = model.predict_proba(test) if recipe == "lda" else softmax(4 * model.decision_function(test), axis=1)
    np.testing.assert_allclose(np.array(rows)[:, 2:].astype(float), expected, rtol=1e-5)


def test_predict_any_size_position_or_polarity_is_normalised(run_cli, trained_model, digits):
    Path("in").mkdir()
    for index, image in enumerate(digits.test.images[:40]):
        glyph = Image.fromarray(image * 15).resize((40 + 4 * index,) * 2, Image.Resampling.BICUBIC)
        canvas = Image.new("L", (400, 300))
        canvas.paste(glyph, (10 + 4 * index, 90 - 2 * index))
        (ImageOps.colorize(canvas, "wheat", "navy") if index % 2 else canvas).save(f"in/{index}.png")
    Image.new("L", (30, 30), 255).save("in/blank.png")
    status, out, err = run_cli("predict", "m.model", "in")
    assert (status, "blank.png: the image is blank" in err) == (1, True)
    predictions = [int(line.split("\t")[1]) for line in out.splitlines()]
    assert np.mean(predictions == digits.test.labels[:40]) >= 0.9
    assert run_cli("predict", "m.model", "in/7.png")[1] == f"{predictions[7]}\n"


def test_compare_report_is_self_contained_with_escaped_labels(run_cli, digits):
    subset = digits.train[digits.train.labels < 3][:150]
    np.savez("d.npz", images=subset.images, labels=np.array(["<script>", "$\\oops$", "b"])[subset.labels])
    status, out, _ = run_cli("compare", "d.npz", "-r", "knn,gnb", "--set", "knn.max_neighbors=4", "--report", "r")
    assert (status, [line.split()[0] for line in out.splitlines()]) == (0, ["recipe", "knn", "gnb"])
    knn, gnb = json.loads(Path("r/report.json").read_text())["results"]
    assert len(knn["k_choice"]["accuracy"]) == 4
    last = gnb["learning_curve"][-1]
    assert (last["training_count"], last["test_accuracy"]) == (105, gnb["test"]["accuracy"])
    page, figure_names = Path("r/report.html").read_text(), {path.stem for path in Path("r").glob("*.png")}
    assert figure_names >= {"accuracy", "learning-curves", "knn-accuracy-against-k", "knn-confusion", "gnb-errors"}
    assert page.count('src="data:image/png') == page.count("src=") == len(figure_names)
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_python_compare_displays_in_notebook_with_error_indices(digits, monkeypatch):
    monkeypatch.setattr(figures, "draw_gallery", draw_gallery := Mock(return_value=b""))
    report = digitlens.compare((digits.train.images, digits.train.labels), "gnb")
    data = datasets.split_dataset(Dataset.from_splits("d", digits.train))
    predictions = (
        GaussianNB().fit(data.train.images.reshape(-1, 64), data.train.labels).predict(data.test.images.reshape(-1, 64))
    )
    error_indices = np.flatnonzero(predictions != data.test.labels)
    assert f"{len(error_indices)} of {len(predictions)}" in str(report)
    fragment = report._repr_html_()
    assert ("<table>" in fragment, "<html" in fragment, fragment.count('src="data:image/png')) == (True, False, 2)
    images, captions, _ = draw_gallery.call_args.args
    assert [caption.split()[0] for caption in captions] == [f"#{index}" for index in error_indices[:60]]
    np.testing.assert_array_equal(images, data.test.images[error_indices[:60]])


def test_compare_failing_recipe_does_not_stop_others(run_cli):
    status, out, err = run_cli("compare", "-r", "1nn,gnb", "--set", "n_neighbors=5000")
    assert (status, "gnb" in out, "1nn: digits: n_neighbors = 5000" in err) == (1, True, True)


def test_data_export_round_trips_through_info_and_show(run_cli):
    assert run_cli("data", "export", "digits", "-o", "out", "--format", "npy", "--scale", "--test-size", 97)[0] == 0
    assert np.load("out/test_images.npy").shape == (97, 8, 8)
    assert "1,700 train and 97 test images, 8 x 8, float32 from 0 to 1, 10 classes" in run_cli("data", "info", "out")[1]
    assert run_cli("data", "show", "out", "-o", "a.png")[0] == 0
    assert Image.open("a.png").format == "PNG"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train forest -o m", 2, "no recipe named"),
        ("train knn missing.csv -o m", 1, "no such file"),
        ("train knn d.npz -o d.npz", 2, "one of the inputs"),
        ("train knn bare.npz -o m", 1, "no labels"),
        ("train 1nn -o m --set n_neighbors=0", 2, "n_neighbors must be"),
        ("train svm -o m --set C=high", 2, "'C' parameter"),
        ("train knn -o m --test-size -1", 2, "test size"),
        ("evaluate d.npz", 1, "not a digitlens model"),
        ("evaluate m.model d.npz", 1, "trained on 8 x 8"),
        ("predict m.model d.npz -o m.model", 2, "one of the inputs"),
        ("data export d.npz -o d.npz", 2, "one of the inputs"),
        ("data export d.npz -o d.xyz", 2, "give a format"),
        ("data info d.npz --size big", 2, "width x height"),
        ("compare --set colour=red", 2, "colour"),
        ("tune knn --grid k", 2, "give a name and its values"),
        ("tune gnb --grid k=1,3", 2, "no setting 'n_neighbors'"),
        ("tune knn --grid k=1,3 --set n_neighbors=2", 2, "given twice"),
        ("tune knn d.npz --grid k=1,3", 1, "5 folds need"),
        ("data check d.npz -o d.npz", 2, "end its name in .csv"),
    ],
)
def test_command_invalid_input_prints_one_error_line(run_cli, digits, arguments, status, message):
    np.savez("d.npz", images=np.ones((10, 5, 5)), labels=np.arange(10) % 2)
    np.savez("bare.npz", images=np.ones((10, 5, 5)))
    if "m.model" in arguments:
        digitlens.save(recipes.make("gnb").fit(digits.train.images, digits.train.labels), "m.model")
    result = run_cli(*arguments.split())
    (line,) = result[2].splitlines()
    assert (result[0], message in line) == (status, True), line
    assert not Path("m").exists()
