import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import digitlens
from digitlens import datasets
from digitlens.datasets import Dataset, Samples
from digitlens.evaluation.sample_scores import predict_leave_one_out

FLIPPED_INDICES = np.arange(5, 600, 50)


@pytest.fixture(scope="module")
def corrupted_data(digits):
    """Return 600 training and 100 test images with known defects, and the original training labels."""
    rng = np.random.default_rng(0)
    train, test = (
        np.pad(part.images * 15, [(0, 0), (2, 2), (2, 2)]) for part in (digits.train[:600], digits.test[:100])
    )
    labels, test_labels = digits.train.labels[:600].copy(), digits.test.labels[:100].copy()
    labels[FLIPPED_INDICES] = (labels[FLIPPED_INDICES] + rng.integers(1, 10, len(FLIPPED_INDICES))) % 10
    train[[300, 301]], labels[[300, 301]] = train[5], labels[5]  # copies of a wrong label
    train[302], labels[302] = np.roll(train[2], 1, axis=1), labels[2]
    test[0], test[1], test_labels[:2] = train[7], (train[8] + rng.normal(0, 3, (12, 12))).clip(0, 255), labels[7:9]
    train[400], train[401], test[2] = rng.integers(0, 256, (12, 12)), 255 - train[401], 0
    return Dataset.from_splits("corrupted", Samples(train, labels), Samples(test, test_labels)), digits.train.labels


@pytest.fixture(scope="module")
def result(corrupted_data):
    return digitlens.check_data(corrupted_data[0])


def test_leave_one_out_matches_refitted_kernel_ridge():
    rng = np.random.default_rng(0)
    rows, codes = rng.normal(size=(40, 12)), np.arange(40) % 3
    model = KernelRidge(alpha=0.04, kernel="rbf", gamma=0.25 / rows.var(axis=0).sum())
    scores = cross_val_predict(model, rows, np.eye(3)[codes], cv=LeaveOneOut())
    own_scores, scores[np.arange(40), codes] = scores[np.arange(40), codes], -np.inf
    other_codes, margins = predict_leave_one_out(rows, codes)
    np.testing.assert_array_equal(other_codes, scores.argmax(axis=1))
    np.testing.assert_allclose(margins, scores.max(axis=1) - own_scores, atol=1e-3)


def test_flipped_labels_rank_first_with_true_label_suggested(result, corrupted_data):
    top = {finding.sample.index: finding.suggested_label for finding in result.get_findings("label")[:17]}
    assert {300, 301} <= top.keys()
    assert [top.get(index) for index in FLIPPED_INDICES] == list(map(str, corrupted_data[1][FLIPPED_INDICES]))


def test_duplicates_and_leaks_name_their_originals(result):
    duplicates, leaks = (
        [(str(item.sample), str(item.original), item.score == 1) for item in result.get_findings(kind)]
        for kind in ("duplicate", "leak")
    )
    assert duplicates == [
        ("train #300", "train #5", True),
        ("train #301", "train #5", True),
        ("train #302", "train #2", False),
    ]
    assert leaks == [("test #0", "train #7", True), ("test #1", "train #8", False)]


def test_noise_inverted_and_blank_images_are_outliers(result):
    outliers = [str(finding.sample) for finding in result.get_findings("outlier")]
    assert set(outliers[:3]) == {"train #400", "train #401", "test #2"}
    assert set(outliers[3:]) <= {"train #302"}  # the only image that is off centre


@pytest.mark.parametrize("shape", [(1, 8, 8), (25, 8, 8), (25, 1, 7), (25, 50, 90, 3)])
@pytest.mark.parametrize("class_count", [0, 1, 25])
def test_degenerate_data_is_checked_without_false_duplicates(shape, class_count):
    images = np.random.default_rng(0).random(shape)
    result = digitlens.check_data((images, np.arange(len(images)) % class_count if class_count else None))
    assert not result.get_findings("duplicate")
    assert bool(result.get_findings("label")) == (class_count == len(images) == 25)


def test_check_command_writes_csv_and_galleries_with_file_names(run_cli, corrupted_data):
    train = corrupted_data[0].train[np.r_[:100, 300]]
    labels = np.array(["=1+1", "<b>", *"23456789"])[train.labels]
    datasets.export(Dataset.from_splits("d", Samples(train.images, labels)), "d", "folders")
    status, out, _ = run_cli("data", "check", "d", "--report", "r", "-o", "found.csv")
    assert (status, "suspect labels" in out) == (0, True)
    with Path("found.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert Path("r/findings.csv").read_text() == Path("found.csv").read_text()
    assert len(rows) == len(json.loads(Path("r/report.json").read_text())["findings"])
    (duplicate,) = (row for row in rows if row["kind"] == "duplicate")
    assert (Path(duplicate["file"]).name, Path(duplicate["original_file"]).name) == ("100.png", "005.png")
    assert not any(value.startswith("=") for row in rows for value in row.values())
    assert Image.open("r/label-gallery.png").format == Image.open("r/duplicate-gallery.png").format == "PNG"
    assert "<b>" not in Path("r/report.html").read_text()
