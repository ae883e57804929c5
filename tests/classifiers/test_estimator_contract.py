import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import check_estimator

from digitlens import classifiers, features

ESTIMATORS = [
    classifiers.KNNClassifier(),
    classifiers.KNNClassifierCV(),
    classifiers.DeformationKNNClassifier(shortlist=10),
    classifiers.SVMKNNClassifier(20),
    classifiers.SVMKNNClassifier(20, n_components=3),
    classifiers.KrigingClassifier(),
    classifiers.AugmentedClassifier(classifiers.KrigingClassifier(nugget=0.1)),
    classifiers.ConvNetClassifier(width=8, steps=30, size=2, distortion=0, device="cpu"),
    classifiers.VoteClassifier([GaussianNB(), LogisticRegression()]),
    classifiers.ViewsClassifier(classifiers.KrigingClassifier(), ("plain", "shear:0.2")),
    features.Pixels(),
    features.InkOnBlack(),
    features.Deskew(),
    features.MomentNormaliser(),
    features.Resize(2),
    features.FitBox(0.5),
    features.Shear(0.2),
    features.LogGabor(2, 2),
    features.PatchCodes(3),
    features.PrincipalAxes(2, above=0),
]

# The checks that each class is known to fail, with the reason. An exemption that is no longer needed fails the test.
EXEMPTIONS = {
    features.Pixels: {
        "check_methods_subset_invariance": "The pixel scale is inferred from the batch, and a single row of the "
        "check's arbitrary values fits no known scale, so it is rejected instead of being rescaled by a guess.",
    },
}


def test_estimator_list_covers_every_public_class():
    assert {type(estimator).__name__ for estimator in ESTIMATORS} == {*classifiers.__all__, *features.__all__}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_estimator_passes_scikit_learn_checks(estimator):
    if isinstance(estimator, classifiers.ConvNetClassifier):
        pytest.importorskip("torch")
    results = check_estimator(estimator, on_fail=None)
    failures = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert len(results) > 30
    assert failures.keys() == EXEMPTIONS.get(type(estimator), {}).keys(), failures
