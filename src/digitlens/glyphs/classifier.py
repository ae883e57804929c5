"""Class probabilities for glyph images from any fitted classifier."""

from typing import Any

import numpy as np

from digitlens.errors import ModelError
from digitlens.glyphs.normalisation import GlyphNormaliser

DECISION_TO_LOGIT = 4


def predict_class_probabilities(model: Any, images: np.ndarray) -> np.ndarray:
    """Return (n, classes) probabilities for `images`: the model's own, or a softmax of its decision function."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(images)
    decisions = model.decision_function(images)
    if decisions.ndim == 1:
        decisions = np.c_[-decisions, decisions] / 2
    exponentials = np.exp(DECISION_TO_LOGIT * (decisions - decisions.max(axis=1, keepdims=True)))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


class GlyphClassifier:
    """A fitted recipe, with a normaliser fitted to its training images."""

    def __init__(self, model: Any) -> None:
        examples = getattr(model.steps[0][1], "examples_", None) if hasattr(model, "steps") else None
        if examples is None:
            raise ModelError("the model has no example training images; create it with digitlens.recipes.make")
        self.model, self.normaliser = model, GlyphNormaliser.fit(examples)
        self.classes = [str(label) for label in model.classes_]

    def predict_probabilities(self, images: list[np.ndarray]) -> np.ndarray:
        return predict_class_probabilities(self.model, np.stack(images))
