"""Grid search over a recipe's settings, by cross-validation on the training split."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from digitlens import recipes
from digitlens.classifiers._base import check_count
from digitlens.datasets import split_dataset
from digitlens.errors import InputError, UsageError
from digitlens.evaluation.experiments import DataSource, require_training_labels, resolve_dataset
from digitlens.evaluation.html import HtmlPage
from digitlens.evaluation.results import BaseReport
from digitlens.evaluation.scoring import Progress, ignore_progress, translate_errors
from digitlens.evaluation.tables import Rows

_SHORT_NAMES = {"k": "n_neighbors"}


@dataclass(frozen=True, slots=True)
class Candidate:
    """One point of the grid. `accuracy` and `deviation` are the mean and standard deviation of `fold_accuracies`."""

    settings: dict[str, Any]
    accuracy: float
    deviation: float
    fold_accuracies: list[float]


@dataclass(slots=True)
class Tuning(BaseReport):
    """`candidates` are ranked, with ties in grid order. `best_settings` includes the fixed settings."""

    recipe: str
    data: str
    best_settings: dict[str, Any]
    candidates: list[Candidate]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def build_rows(self) -> Rows:
        return [[*self.candidates[0].settings, "accuracy", "deviation"]] + [
            [*map(str, item.settings.values()), f"{item.accuracy:.2%}", f"{item.deviation:.2%}"]
            for item in self.candidates
        ]

    def build_page(self) -> HtmlPage:
        page = HtmlPage(f"Settings of {self.recipe} on {self.data}", self.notes)
        page.add_table(self.build_rows())
        return page


def tune(
    recipe: str,
    data: DataSource,
    grid: Mapping[str, Iterable[Any]],
    settings: Mapping[str, Any] | None = None,
    *,
    folds: int = 5,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Tuning:
    """Score every combination of the values in `grid` by stratified cross-validation. The test split is not used.

    `data` is as for `compare`. `settings` are fixed for all candidates. The name "k" stands for "n_neighbors".
    """
    check_count("folds", folds, minimum=2)
    settings = {_SHORT_NAMES.get(name, name): value for name, value in (settings or {}).items()}
    points = _expand_grid(grid, settings)
    models = [recipes.make(recipe, **settings, **point) for point in points]
    data = split_dataset(resolve_dataset(data), seed=seed)
    labels = require_training_labels(data)
    if (largest_class_size := np.unique(labels, return_counts=True)[1].max()) < folds:
        raise InputError(
            f"{folds} folds need as many images of a class, but the most is {largest_class_size}", source=data.name
        )
    with warnings.catch_warnings(action="ignore"):  # A rare class is absent from some folds, which is harmless.
        splits = list(StratifiedKFold(folds, shuffle=True, random_state=seed).split(labels, labels))
    scores = np.empty((len(models), folds))
    for step, (index, fold) in enumerate(np.ndindex(scores.shape)):
        progress(f"Tuning {recipe}", step, scores.size)
        train, validation = (data.train[indices] for indices in splits[fold])
        with translate_errors(data.name):
            model = clone(models[index]).fit(train.images, train.labels)
            scores[index, fold] = model.score(validation.images, validation.labels)
    candidates = [
        Candidate(point, float(accuracies.mean()), float(accuracies.std()), accuracies.tolist())
        for point, accuracies in zip(points, scores, strict=True)
    ]
    candidates.sort(key=lambda candidate: -candidate.accuracy)
    note = f"Accuracy is the mean of {folds} folds of the {len(labels):,} training images."
    return Tuning(recipe, data.name, settings | candidates[0].settings, candidates, [*data.notes, note])


def _expand_grid(grid: Mapping[str, Iterable[Any]], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return every combination of the values in `grid`, the last name varying fastest."""
    axes: dict[str, list[Any]] = {}
    for short_name, values in grid.items():
        name = _SHORT_NAMES.get(short_name, short_name)
        if name in axes or name in settings:
            raise UsageError(f"the setting {name} is given twice; give all its values in one place")
        is_collection = isinstance(values, Iterable) and not isinstance(values, str)
        axes[name] = (
            [value.item() if isinstance(value, np.generic) else value for value in values] if is_collection else []
        )
        if not axes[name]:
            raise UsageError(f"the grid needs a list of values for {name}, got {values!r}")
    if not axes:
        raise UsageError("the grid is empty; give a setting and its values")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
