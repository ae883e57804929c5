"""scikit-learn classifiers that take flat rows or image stacks."""

from digitlens.classifiers._augmented import AugmentedClassifier
from digitlens.classifiers._convnet import ConvNetClassifier
from digitlens.classifiers._deformation import DeformationKNNClassifier
from digitlens.classifiers._knn import KNNClassifier, KNNClassifierCV
from digitlens.classifiers._kriging import KrigingClassifier
from digitlens.classifiers._svm_knn import SVMKNNClassifier
from digitlens.classifiers._views import ViewsClassifier
from digitlens.classifiers._vote import VoteClassifier

__all__ = [
    "AugmentedClassifier",
    "ConvNetClassifier",
    "DeformationKNNClassifier",
    "KNNClassifier",
    "KNNClassifierCV",
    "KrigingClassifier",
    "SVMKNNClassifier",
    "ViewsClassifier",
    "VoteClassifier",
]
