"""An ensemble with one model for each geometric transformation (view) of the images."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from digitlens.classifiers._vote import BaseEnsemble
from digitlens.errors import UsageError
from digitlens.features import Deskew, FitBox, MomentNormaliser, Resize, Shear

_REFERENCE_SIDE = 28


class ViewsClassifier(BaseEnsemble):
    """Trains `estimator` on each view of an image stack, and takes the weighted mean of the log-probabilities.

    For kriging, that ranks classes exactly as the weighted sum of its interpolated labels does.

    Parameters
    ----------
    estimator : a classifier or pipeline with `predict_proba` that takes image stacks of any size.
    views : a sequence, or one comma-separated string, of "plain", "deskew", "moments", "resize:36", "box:16" or
        "shear:-0.4". Sizes are in pixels of a 28-pixel image, and in proportion for others.
    weights : one for each view. None weights them equally.
    """

    _member_parameter = "views"

    def __init__(
        self, estimator: Any, views: Sequence[str] = ("plain",), weights: Sequence[float] | None = None
    ) -> None:
        self.estimator = estimator
        self.views = views
        self.weights = weights

    def _build_members(self) -> list[Any]:
        names = self.views if isinstance(self.views, list | tuple) else str(self.views).split(",")
        return [
            Pipeline([("view", _build_view(str(name).strip())), ("model", clone(self.estimator))]) for name in names
        ]


def _build_view(name: str) -> Any:
    match name.split(":"):
        case ["plain"]:
            return "passthrough"
        case ["deskew"]:
            return Deskew()
        case ["moments"]:
            return MomentNormaliser()
        case [transform, amount] if amount.removeprefix("-").replace(".", "", 1).isdecimal():
            if transform == "shear":
                return Shear(float(amount))
            if transform in ("resize", "box"):
                return (Resize if transform == "resize" else FitBox)(float(amount) / _REFERENCE_SIDE)
    choices = "plain, deskew or moments, or resize:36, box:16 or shear:-0.4 with any amount"
    raise UsageError(f"views has no view {name!r}; use {choices}")
