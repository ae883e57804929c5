"""Named classifier configurations. Each is a scikit-learn pipeline that takes image stacks on any common scale."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from digitlens.errors import UsageError

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

__all__ = ["make"]

type Steps = list[tuple[str, Any]]

_SHARED_SETTINGS = ("device", "memory", "scratch")


@dataclass(frozen=True, slots=True)
class Recipe:
    """A pipeline definition. `steps` imports lazily, so that listing the recipes does not load scikit-learn."""

    summary: str
    steps: Callable[[], Steps]
    max_compare_size: float = float("inf")  # the largest training set on which `compare` runs it by default


def _instantiate(name: str, **settings: Any) -> Any:
    module, _, class_name = name.rpartition(".")
    return getattr(import_module(module), class_name)(**settings)


def _build_transformer(class_name: str, **settings: Any) -> Any:
    return _instantiate(f"digitlens.features.{class_name}", **settings)


def _build_steps(class_name: str, *steps: tuple[str, Any], **settings: Any) -> Steps:
    return [
        ("pixels", _build_transformer("Pixels")),
        *steps,
        ("classifier", _instantiate(f"digitlens.classifiers.{class_name}", **settings)),
    ]


def _build_baseline_steps(class_name: str, **settings: Any) -> Steps:
    return [
        ("pixels", _build_transformer("Pixels", flat=True)),
        ("classifier", _instantiate(f"sklearn.{class_name}", **settings)),
    ]


def _build_glyph_steps() -> Steps:
    return [("ink", _build_transformer("InkOnBlack")), ("deskew", _build_transformer("MomentNormaliser"))]


def _build_kriging_steps(features: Any, axis_count: int) -> Steps:
    steps = [
        ("features", features),
        ("axes", _build_transformer("PrincipalAxes", n_components=axis_count)),
        # The error rate converges long before the estimator's default tolerance is reached.
        ("classifier", _instantiate("digitlens.classifiers.KrigingClassifier", nugget=0.02, tolerance=0.02)),
    ]
    kriging = _instantiate("sklearn.pipeline.Pipeline", steps=steps)
    return [("classifier", _instantiate("digitlens.classifiers.AugmentedClassifier", estimator=kriging))]


def _build_gabor_steps() -> Steps:
    return _build_kriging_steps(_build_transformer("LogGabor", signed=True, pooling="soft"), axis_count=400)


def _build_patch_steps() -> Steps:
    patch_codes = _build_transformer(
        "PatchCodes", n_codes=None, contrast_floor=None, grid=3, pooling="soft", roots=True
    )
    return _build_kriging_steps(patch_codes, axis_count=800)


def _build_views_steps() -> Steps:
    return _build_steps(
        "ViewsClassifier",
        ("ink", _build_transformer("InkOnBlack")),
        estimator=_instantiate("sklearn.pipeline.Pipeline", steps=_build_gabor_steps()),
        views=("moments", "box:16", "shear:-0.4"),
        weights=(5, 1, 1),
    )


def _build_best_steps() -> Steps:
    return _build_steps(
        "VoteClassifier", members=[_build_pipeline(name) for name in BEST_WEIGHTS], weights=tuple(BEST_WEIGHTS.values())
    )


BEST_WEIGHTS = {"cnn": 5, "cnn-fast": 1, "kriging-views": 1}  # the members of `best`, and their weights

RECIPES = {
    "1nn": Recipe(
        "the label of the nearest training image",
        lambda: _build_steps("KNNClassifier", n_neighbors=1, tie_break="nearest"),
    ),
    "knn": Recipe(
        "exact k-NN, with k from 1 to 15 chosen by cross-validation",
        lambda: _build_steps("KNNClassifierCV", tie_break="nearest"),
    ),
    "knn-deform": Recipe(
        "k-NN with a distance that tolerates shifts and slants",
        lambda: _build_steps(
            "DeformationKNNClassifier",
            *_build_glyph_steps(),
            n_neighbors=9,
            shortlist=300,
            shift_penalty=0.1,
            roots=True,
            weights="linear",
            tie_break="nearest",
        ),
    ),
    "svm-knn": Recipe(
        "an SVM on each query's 80 neighbours, in 50 principal components",
        lambda: _build_steps("SVMKNNClassifier", n_components=50),
    ),
    "kriging-gabor": Recipe(
        "kriging on log-Gabor features",
        lambda: [("pixels", _build_transformer("Pixels")), *_build_glyph_steps(), *_build_gabor_steps()],
        max_compare_size=5000,
    ),
    "kriging-patches": Recipe(
        "kriging on learned patch codes; suits colour photographs too",
        lambda: [("pixels", _build_transformer("Pixels")), *_build_glyph_steps(), *_build_patch_steps()],
        max_compare_size=0,
    ),
    "kriging-views": Recipe("kriging-gabor on three views, weighted 5:1:1", _build_views_steps, max_compare_size=0),
    "cnn-fast": Recipe(
        "a thin convolutional network; a minute",
        lambda: _build_steps("ConvNetClassifier", *_build_glyph_steps(), distortion=0.8),
        max_compare_size=0,
    ),
    "cnn": Recipe(
        "eight such networks, each trained twice as long",
        lambda: _build_steps("ConvNetClassifier", n_networks=8, steps=2400, distortion=1.3),
        max_compare_size=0,
    ),
    "matuzas": Recipe(
        "three of Matuzas' networks; needs a GPU",
        lambda: _build_steps("ConvNetClassifier", architecture="matuzas", n_networks=3, epochs=20, batch_size=32),
        max_compare_size=0,
    ),
    "best": Recipe("a weighted vote of cnn, cnn-fast and kriging-views", _build_best_steps, max_compare_size=0),
    "tree": Recipe(
        "scikit-learn's decision tree", lambda: _build_baseline_steps("tree.DecisionTreeClassifier", random_state=0)
    ),
    "lda": Recipe(
        "scikit-learn's linear discriminant analysis",
        lambda: _build_baseline_steps("discriminant_analysis.LinearDiscriminantAnalysis"),
    ),
    "gnb": Recipe("scikit-learn's Gaussian naive Bayes", lambda: _build_baseline_steps("naive_bayes.GaussianNB")),
    "svm": Recipe(
        "scikit-learn's RBF SVM; slow on large sets", lambda: _build_baseline_steps("svm.SVC"), max_compare_size=10_000
    ),
}


def make(name: str, **settings: Any) -> "Pipeline":
    """Return the unfitted pipeline of recipe `name`.

    Each of `settings` is a parameter of one of its steps, or a step's name with False to skip that step.
    """
    model = _build_pipeline(name)
    targets = _map_settings(model)
    for setting, value in settings.items():
        if setting not in targets:
            raise UsageError(f"{name} has no setting {setting!r}; its settings are {', '.join(targets)}")
        if setting not in model.named_steps:
            for estimator in targets[setting]:
                estimator.set_params(**{setting: value})
        elif not isinstance(value, bool):
            raise UsageError(f"{setting} must be true or false, got {value!r}")
        elif not value:
            model.set_params(**{setting: "passthrough"})
    return model


def list_settings(name: str) -> list[str]:
    """Return the names of the settings that `make` accepts for recipe `name`."""
    return list(_map_settings(_build_pipeline(name)))


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse "name=value" strings. A value is a Python literal, or true, false or none; anything else is a string."""
    settings = {}
    for assignment in assignments:
        name, equals, text = (member.strip() for member in assignment.partition("="))
        if not (name and equals and text):
            raise UsageError(f"--set {assignment}: give a name and a value, such as --set weights=distance")
        try:
            value = ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
        except (ValueError, SyntaxError, TypeError):
            value = text
        settings[name.replace("-", "_") if "." not in name else name] = value
    return settings


def check_recipe_name(name: str) -> None:
    if name not in RECIPES:
        raise UsageError(f"there is no recipe named {name!r}; choose from {', '.join(RECIPES)}")


def _build_pipeline(name: str) -> "Pipeline":
    check_recipe_name(name)
    return _instantiate("sklearn.pipeline.Pipeline", steps=RECIPES[name].steps())


def _map_settings(model: "Pipeline") -> dict[str, list[Any]]:
    """Map each setting to the estimators that it applies to.

    If steps share a name, the later or outer one wins, except that `_SHARED_SETTINGS` apply to all of them.
    """
    owners: dict[str, list[Any]] = {step: [] for step in ("ink", "deskew") if step in model.named_steps}
    for step, estimator in model.steps:
        if step == "pixels":
            continue
        parameters, inner = estimator.get_params(deep=False), dict[str, list[Any]]()
        for member in [parameters.pop("estimator")] if "estimator" in parameters else parameters.pop("members", ()):
            for name, estimators in _map_settings(member).items():
                if estimators:
                    inner.setdefault(name, []).extend(estimators)
        for name, estimators in (inner | {name: [estimator] for name in parameters}).items():
            owners[name] = owners.get(name, []) + estimators if name in _SHARED_SETTINGS else estimators
    return owners
