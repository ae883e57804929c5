"""Error and time of the accurate recipes, and the plot of one against the other.

    python benchmarks/accuracy.py run DATA RECIPE... [--set NAME=VALUE] [--seed N] [--validate] [--log FILE]
    python benchmarks/accuracy.py ridge MNIST [--features]
    python benchmarks/accuracy.py plot FILE PNG

`run` trains and tests each recipe, and prints and logs a row. A run of `best` also times and scores each of
its members. --validate scores on the last sixth of the training set instead of the test set.
`ridge` compares KrigingClassifier and scikit-learn's KernelRidge on 20,000 images. Memory needs Linux.
"""

import argparse
import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from commands import print_row
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from sklearn.base import BaseEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import Pipeline

from digitlens import datasets, recipes
from digitlens.classifiers import KrigingClassifier

RIDGE_ROWS = 20_000


class TimedModel(BaseEstimator):
    """A model wrapper that records its timings and its last predictions."""

    def __init__(self, model):
        self.model = model

    def fit(self, images, labels):
        start = time.perf_counter()
        self.classes_ = self.model.fit(images, labels).classes_
        self.fit_seconds_ = time.perf_counter() - start
        return self

    def predict_proba(self, images):
        start = time.perf_counter()
        probabilities = self.model.predict_proba(images)
        self.predict_seconds_, self.predictions_ = (
            time.perf_counter() - start,
            self.classes_[probabilities.argmax(axis=1)],
        )
        return probabilities


def get_peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def run_recipes(options):
    data = datasets.load(options.data)
    validation_count = len(data.train) // 6
    train, test = (
        (data.train[:-validation_count], data.train[-validation_count:])
        if options.validate
        else (data.train, data.test)
    )
    print_row("Recipe", "Errors", "Training", "Testing", "Peak so far", heading=True)
    for name in options.recipes:
        seed = {"random_state": options.seed} if "random_state" in recipes.list_settings(name) else {}
        settings = seed | recipes.parse_settings(options.set)
        model = recipes.make(name, **settings)
        if name == "best":
            model[-1].members = [TimedModel(member) for member in model[-1].members]
        timed_model = TimedModel(model).fit(train.images, train.labels)
        timed_model.predict_proba(test.images)
        members = dict(zip(recipes.BEST_WEIGHTS, model[-1].members_, strict=True)) if name == "best" else {}
        for recipe, timed in (members | {name: timed_model}).items():
            errors, times = int(np.sum(timed.predictions_ != test.labels)), (timed.fit_seconds_, timed.predict_seconds_)
            error_text = f"{errors} of {len(test):,}, {errors / len(test):.2%}"
            print_row(recipe, error_text, *(f"{seconds:.1f} s" for seconds in times), f"{get_peak_gigabytes():.1f} GB")
            if options.log:
                row = {"data": data.name, "recipe": recipe, "settings": settings, "errors": errors, "count": len(test)}
                with options.log.open("a") as log:
                    print(json.dumps(row | {"fit_seconds": times[0], "predict_seconds": times[1]}), file=log)


def measure_kernel_model(source, features, sigma):
    """Return seconds, gigabytes, errors and sigma: of KrigingClassifier if `sigma` is None, else of KernelRidge."""
    data = datasets.load(source)
    train, recipe = data.train[:RIDGE_ROWS], recipes.make("kriging-gabor")
    *feature_steps, (_, recipe_kriging) = recipe[-1].estimator.steps
    steps = Pipeline([*recipe.steps[:-1], *feature_steps]).fit(train.images) if features else None
    rows, queries = (
        steps.transform(part.images) if steps else part.images.reshape(len(part), -1) for part in (train, data.test)
    )
    kriging = recipe_kriging if features else KrigingClassifier()
    start = time.perf_counter()
    if sigma is None:
        predictions, sigma = kriging.fit(rows, train.labels).predict(queries), kriging.sigma_
    else:
        reference = KernelRidge(kriging.nugget, kernel="rbf", gamma=1 / (2 * sigma**2))
        predictions = reference.fit(rows.astype(np.float64), np.eye(10)[train.labels]).predict(queries).argmax(axis=1)
    return time.perf_counter() - start, get_peak_gigabytes(), int(np.sum(predictions != data.test.labels)), sigma


def compare_with_ridge(options):
    print_row("", "Fit and predict", "Peak", "Errors", heading=True)
    sigma = None
    for name in ("KrigingClassifier", "KernelRidge"):
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            seconds, gigabytes, errors, sigma = executor.submit(
                measure_kernel_model, options.data, options.features, sigma
            ).result()
        print_row(name, f"{seconds:.1f} s", f"{gigabytes:.1f} GB", str(errors))


def plot_errors(options):
    """Plot each recipe's mean over its runs in one data set's log, with the standard error of a single run."""
    rows = [json.loads(line) for line in options.log.read_text().splitlines()]
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="seconds to train and test", ylabel="test error, %")
    points = {}
    for recipe in dict.fromkeys(row["recipe"] for row in rows):
        runs = [(row["fit_seconds"] + row["predict_seconds"], row["errors"]) for row in rows if row["recipe"] == recipe]
        points[recipe] = np.mean(runs, axis=0) * (1, 100 / rows[0]["count"])
    for index, (recipe, (seconds, percent)) in enumerate(sorted(points.items(), key=lambda item: item[1][0])):
        standard_error = np.sqrt(percent * (100 - percent) / rows[0]["count"])
        axes.errorbar(seconds, percent, standard_error, fmt="o", color="#2563a8", linewidth=0.7)
        # Labels alternate between the ends of the error bars, so that neighbours do not overlap.
        sign, alignment = (1, "bottom") if index % 2 else (-1, "top")
        position = seconds, percent + sign * standard_error
        axes.annotate(recipe, position, (0, 2 * sign), textcoords="offset points", ha="center", va=alignment, size=9)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.set_yticks([tick for tick in (0.2, 0.3, 0.5, 1, 2, 3, 5, 10, 20, 50) if tick < axes.get_ylim()[1]])
    axes.margins(0.12)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(options.png, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    run_parser, ridge_parser, plot_parser = map(commands.add_parser, ("run", "ridge", "plot"))
    run_parser.add_argument("data")
    run_parser.add_argument("recipes", nargs="+")
    run_parser.add_argument("--set", action="append", default=[])
    run_parser.add_argument("--seed", type=int, default=0)
    run_parser.add_argument("--validate", action="store_true")
    run_parser.add_argument("--log", type=Path)
    ridge_parser.add_argument("data")
    ridge_parser.add_argument(
        "--features", action="store_true", help="kriging-gabor's features and settings, not pixels"
    )
    plot_parser.add_argument("log", type=Path)
    plot_parser.add_argument("png")
    for command, job in ((run_parser, run_recipes), (ridge_parser, compare_with_ridge), (plot_parser, plot_errors)):
        command.set_defaults(job=job)
    arguments = parser.parse_args()
    arguments.job(arguments)
