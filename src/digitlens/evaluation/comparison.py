"""Comparing several recipes on one data set."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from digitlens.datasets import Dataset, Samples, split_dataset
from digitlens.errors import InputError, MissingExtraError, UsageError
from digitlens.evaluation import scoring
from digitlens.evaluation.experiments import (
    DataSource,
    compute_accuracy,
    require_training_labels,
    resolve_dataset,
    subsample,
    train_recipe,
)
from digitlens.evaluation.results import CurvePoint, Report, Result
from digitlens.evaluation.scoring import Progress, ignore_progress
from digitlens.parallel.executors import WorkerCrashError
from digitlens.recipes import RECIPES, list_settings, make

_CURVE_SAMPLE_SIZE = 2000
_CURVE_POINT_COUNT = 8


def compare(
    data: DataSource = "digits",
    recipes: Sequence[str] | str = (),
    settings: Mapping[str, Any] | None = None,
    *,
    curves: bool = False,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Report:
    """Train and score each of `recipes`, by default all that are quick enough. One that fails is listed in `failures`.

    `data` is a `Dataset`, a name, a path or (images, labels); without a test split, one is held out. A setting named
    "recipe.name" is for that recipe; a plain name is for every recipe that has it. `curves` adds learning curves. With
    the address of a Dask `scheduler`, the recipes run in parallel on its workers.
    """
    data, names = split_dataset(resolve_dataset(data)), [recipes] if isinstance(recipes, str) else recipes
    require_training_labels(data)
    report = Report(data.name, data.train.images.shape[1:], [], list(data.notes), test_images=data.test.images)
    if not names:
        names = [name for name, recipe in RECIPES.items() if len(data.train) <= recipe.max_compare_size]
        if skipped := [name for name in RECIPES if name not in names]:
            report.notes.append(f"Skipped as slow, unless named in --recipes: {', '.join(skipped)}.")
    recipe_settings = _assign_settings(list(dict.fromkeys(names)), settings or {})
    jobs = [
        partial(_run_recipe, name, overrides, curves, ignore_progress if scheduler else progress)
        for name, overrides in recipe_settings.items()
    ]
    with _start_jobs(jobs, data, scheduler) as result_getters:
        for index, (name, get_result) in enumerate(zip(recipe_settings, result_getters, strict=True)):
            progress(f"Running {name}", index, len(jobs))
            try:
                result, notes = get_result()
            except WorkerCrashError:
                report.failures.append(f"{name}: it crashed its workers; give them more memory, or set memory lower")
                continue
            except (InputError, MissingExtraError) as error:
                report.failures.append(f"{name}: {error}")
                continue
            if not report.results:
                report.notes += notes
            report.results.append(result)
    return report


@contextmanager
def _start_jobs(
    jobs: Sequence[Callable[[Dataset], Any]], data: Dataset, scheduler: str | None
) -> Iterator[Iterable[Callable[[], Any]]]:
    """Yield, for each of `jobs`, a function that returns its result: run locally, or on the Dask `scheduler`."""
    if not scheduler:
        yield [partial(job, data) for job in jobs]
        return

    from digitlens.parallel.cluster import ClusterExecutor

    with closing(ClusterExecutor(scheduler)) as executor:
        shared_data = executor.share_value(data)  # sent with the jobs, so workers need no files
        yield [executor.submit(job, shared=shared_data).get_result for job in jobs]


def _run_recipe(
    name: str, settings: Mapping[str, Any], curves: bool, progress: Progress, data: Dataset
) -> tuple[Result, list[str]]:
    """Train and score recipe `name`, and return its result and its warnings."""
    if RECIPES[name].max_compare_size:  # for slow recipes, a warm-up costs more than it saves
        _warm_up(name, settings, data.train)
    model, training = train_recipe(name, data, settings, progress)
    result = scoring.score_model(model, data.test, name, data.name, progress)
    result.training = training
    if curves:
        result.learning_curve = compute_learning_curve(model, data, name, progress)
    return result, scoring.list_warnings(result, model)


def _assign_settings(names: list[str], settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the settings that apply to each recipe of `names`. "recipe.name" overrides a plain name."""
    known = {name: list_settings(name) for name in names}
    recipe_settings: dict[str, dict[str, Any]] = {name: {} for name in names}
    for key in sorted(settings, key=lambda key: "." in key):
        recipe, _, setting = key.rpartition(".")
        targets = [name for name in names if recipe in ("", name) and setting in known[name]]
        if not targets:
            raise UsageError(f"none of the compared recipes has the setting {key!r}; check its name")
        for name in targets:
            recipe_settings[name][setting] = settings[key]
    return recipe_settings


def _compute_stratified_order(labels: np.ndarray) -> np.ndarray:
    """Return a seeded permutation of the row indices whose every prefix is approximately stratified."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    counts = np.unique(labels, return_counts=True)[1]
    return by_class[np.argsort(np.concatenate([np.arange(count) / count for count in counts]), kind="stable")]


def _warm_up(name: str, settings: Mapping[str, Any], samples: Samples) -> None:
    """Load or compile the recipe's kernels, so that this is excluded from its timings."""
    subset = samples[_compute_stratified_order(np.asarray(samples.labels))[:100]]
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        make(name, **settings).fit(subset.images, subset.labels).predict(subset.images)


def compute_learning_curve(
    model: Any, data: Dataset, name: str = "", progress: Progress = ignore_progress
) -> list[CurvePoint]:
    """Return accuracies on a fixed test sample for growing training sizes. The fitted `model` is the last point."""
    labels = require_training_labels(data)
    order, test = _compute_stratified_order(labels), subsample(data.test, _CURVE_SAMPLE_SIZE)
    min_count = min(max(20, 3 * len(np.unique(labels))), len(labels))
    counts = np.unique(np.geomspace(min_count, len(labels), _CURVE_POINT_COUNT).round().astype(int)).tolist()
    points = []
    for index, count in enumerate(counts):
        progress(f"Learning curve of {name}", index, len(counts))
        subset = data.train[order[:count]]
        # Skip sizes that are too small for the recipe, such as fewer images than neighbours.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            fitted = model if count == len(labels) else clone(model).fit(subset.images, subset.labels)
            train_accuracy = compute_accuracy(fitted, subsample(subset, _CURVE_SAMPLE_SIZE))
            points.append(CurvePoint(count, train_accuracy.accuracy, compute_accuracy(fitted, test).accuracy))
    return points
