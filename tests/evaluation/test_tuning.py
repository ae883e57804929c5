import json

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier

import digitlens
from digitlens.datasets import Dataset, Samples


def test_tune_matches_grid_search_and_ignores_test_split():
    rng = np.random.default_rng(0)
    images = 255 * rng.random((150, 3, 3))
    labels = (images[:, 0] > 128).sum(axis=1)
    data = Dataset("d", Samples(images, labels), Samples(np.full((1, 3, 3), np.nan), labels[:1]))
    grid = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}
    expected = GridSearchCV(KNeighborsClassifier(), grid, cv=StratifiedKFold(3, shuffle=True, random_state=7))
    expected.fit(images.reshape(150, 9), labels)
    result = digitlens.tune("knn", data, grid, {"tie_break": "first"}, folds=3, seed=7)
    assert result.best_settings == expected.best_params_ | {"tie_break": "first"}
    actual_scores = {tuple(item.settings.values()): item.accuracy for item in result.candidates}
    scores = zip(expected.cv_results_["params"], expected.cv_results_["mean_test_score"], strict=True)
    assert actual_scores == pytest.approx({tuple(settings.values()): score for settings, score in scores})


def test_tune_command_saves_model_with_best_settings(run_cli):
    status, out, err = run_cli("tune", "knn", "digits", "--grid", "k=300,3", "--json", "-o", "m.model")
    assert (status, json.loads(out)["best_settings"]) == (0, {"n_neighbors": 3})
    assert "--set n_neighbors=3" in err
    assert digitlens.load("m.model")[-1].n_neighbors_ == 3


def test_tune_command_keeps_bracketed_values_whole(run_cli):
    priors = [[0.1] * 10, [0.91] + [0.01] * 9]
    out = run_cli("tune", "gnb", "--grid", f"priors={priors[0]},{priors[1]}", "--json")[1]
    assert sorted(item["settings"]["priors"] for item in json.loads(out)["candidates"]) == priors
