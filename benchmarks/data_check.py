"""Measure how well `digitlens data check` finds planted defects, with cleanlab beside it for the labels.

    pip install cleanlab
    python benchmarks/data_check.py DATA [--seed N]

2% of the training labels are changed to another class at random. Recall is the fraction of them in the top 2.5% of a
ranking: for MNIST, 1,200 and 1,500. cleanlab ranks the out-of-sample probabilities of a model that the user supplies,
so it runs with two, cross-validated over five folds, and gets the better of its margin and confidence scores.
With --images, copies and outliers are planted in a test split instead.
"""

import argparse
import time
from contextlib import contextmanager

import cv2
import numpy as np
from cleanlab.rank import get_label_quality_scores
from commands import print_row
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import digitlens
from digitlens.datasets import Dataset, Samples
from digitlens.features import Pixels

FLIPPED_FRACTION, REVIEWED_FRACTION = 0.02, 0.025
PLANTED_COUNT = 40


@contextmanager
def report_ranking(name, flipped_indices, reviewed_count):
    """Time the block, which appends rankings to the yielded list, and print the best recall among them."""
    rankings, start, cpu_start = [], time.perf_counter(), time.process_time()
    yield rankings
    recall = max(np.isin(flipped_indices, ranking[:reviewed_count]).mean() for ranking in rankings)
    print_row(name, f"{recall:.1%}", f"{time.perf_counter() - start:.0f} s", f"{time.process_time() - cpu_start:.0f} s")


def benchmark_labels(train, rng):
    classes, codes = np.unique(train.labels, return_inverse=True)
    flipped = rng.choice(len(codes), round(FLIPPED_FRACTION * len(codes)), replace=False)
    codes[flipped] = (codes[flipped] + rng.integers(1, len(classes), len(flipped))) % len(classes)
    reviewed_count = round(REVIEWED_FRACTION * len(codes))
    print_row("Method", f"Of {len(flipped):,} flips, in the top {reviewed_count:,}", "Time", "CPU time", heading=True)
    with report_ranking("digitlens, all four checks", flipped, reviewed_count) as rankings:
        findings = digitlens.check_data((train.images, codes)).get_findings("label")
        rankings.append([finding.sample.index for finding in findings])
    models = {
        "logistic regression on 100 principal components": make_pipeline(
            Pixels(flat=True), PCA(min(100, train.images[0].size)), StandardScaler(), LogisticRegression(max_iter=300)
        ),
        "our svm-knn": digitlens.recipes.make("svm-knn"),
    }
    for name, model in models.items():
        with report_ranking(f"cleanlab, with {name}", flipped, reviewed_count) as rankings:
            probabilities = cross_val_predict(model, train.images, codes, method="predict_proba")
            for method in ("self_confidence", "normalized_margin"):
                rankings.append(get_label_quality_scores(codes, probabilities, method=method).argsort(kind="stable"))


def benchmark_images(train, rng):
    def compress_image(image):
        return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], cv2.IMREAD_UNCHANGED)

    defects = {
        "exact copy": ("leak", lambda image: image),
        "JPEG copy, quality 75": ("leak", compress_image),
        "copy with noise, sigma 4": ("leak", lambda image: image + rng.normal(0, 4, image.shape)),
        "copy shifted by a pixel": ("leak", lambda image: np.roll(image, 1, axis=1)),
        "copy at 80% contrast": ("leak", lambda image: 0.8 * image),
        "uniform noise": ("outlier", lambda image: rng.integers(0, 256, image.shape)),
        "inverted": ("outlier", lambda image: 255 - image),
        "blank": ("outlier", np.zeros_like),
    }
    images = np.rint(Pixels().fit_transform(train.images)).astype(np.uint8)
    sources = images[rng.choice(len(images), (len(defects), PLANTED_COUNT), replace=False)]
    planted = [change(image) for (_, change), group in zip(defects.values(), sources, strict=True) for image in group]
    test = Samples(np.clip(planted, 0, 255).astype(np.uint8), None)
    result = digitlens.check_data(Dataset("planted", Samples(images, None), test))
    print_row("Planted", f"Found, of {PLANTED_COUNT}", heading=True)
    for position, (name, (kind, _)) in enumerate(defects.items()):
        samples = [finding.sample for finding in result.get_findings(kind) if finding.sample.split == "test"]
        print_row(name, sum(sample.index // PLANTED_COUNT == position for sample in samples))
    for kind in ("duplicate", "outlier"):
        count = sum(finding.sample.split == "train" for finding in result.get_findings(kind))
        print_row(f"(unplanted {kind}s among {len(images):,} images)", count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, help="use only this many training images")
    parser.add_argument("--images", action="store_true", help="plant copies and outliers instead of wrong labels")
    options = parser.parse_args()
    benchmark = benchmark_images if options.images else benchmark_labels
    benchmark(digitlens.datasets.read(options.data).train[: options.count], np.random.default_rng(options.seed))
