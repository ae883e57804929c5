"""What the recognisers saw of a token, for stages that weigh other readings than the chosen one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class PassEvidence(NamedTuple):
    """One recognition pass over the word that holds the token, with any unit or sign attached to it."""

    probabilities: np.ndarray  # (steps, classes): CTC emissions; class 0 is the blank
    classes: Mapping[str, int]  # the class index of each character
    weight: float  # of this pass in the cascade's average


class Evidence(NamedTuple):
    passes: list[PassEvidence]
    features: dict[str, float]  # the inputs of the confidence calibrator
