"""The mixture weights of the line generator. Weights are relative: they need not sum to any total."""

from collections.abc import Mapping
from dataclasses import dataclass, field

STYLE_WEIGHTS = {"hand": 47, "script": 3.5, "type": 34, "thermal": 12, "dot-matrix": 1.5, "segments": 8}
# "empty" and "mirrored" lines have no text, and are returned with the condition "upright".
CONDITION_WEIGHTS = {"upright": 93, "upside-down": 2.5, "sideways": 1.5, "struck": 1.5, "empty": 3.2, "mirrored": 1.2}
PRINTED_TEXT_WEIGHTS = {"phrase": 44, "notation": 30, "words": 19, "digit": 5, "comb": 2}
HANDWRITTEN_TEXT_WEIGHTS = {"phrase": 46, "register": 27, "notation": 9, "digit": 13, "comb": 5}


@dataclass(frozen=True)
class LineMixture:
    """How often each rendering style, line condition and kind of text is sampled.

    `printed_texts` applies to the style "type" and `handwritten_texts` to "hand"; other styles have one kind of text.
    """

    styles: Mapping[str, float] = field(default_factory=STYLE_WEIGHTS.copy)
    conditions: Mapping[str, float] = field(default_factory=CONDITION_WEIGHTS.copy)
    printed_texts: Mapping[str, float] = field(default_factory=PRINTED_TEXT_WEIGHTS.copy)
    handwritten_texts: Mapping[str, float] = field(default_factory=HANDWRITTEN_TEXT_WEIGHTS.copy)

    def __post_init__(self) -> None:
        for name, weights, defaults in (
            ("styles", self.styles, STYLE_WEIGHTS),
            ("conditions", self.conditions, CONDITION_WEIGHTS),
            ("printed_texts", self.printed_texts, PRINTED_TEXT_WEIGHTS),
            ("handwritten_texts", self.handwritten_texts, HANDWRITTEN_TEXT_WEIGHTS),
        ):
            if unknown := sorted(weights.keys() - defaults.keys()):
                raise ValueError(f"{name} has the unknown keys {unknown}; valid keys are {list(defaults)}")
            if not any(weights.values()) or min(weights.values()) < 0:
                raise ValueError(f"{name} must have non-negative weights with a positive sum, got {dict(weights)}")


DEFAULT_MIXTURE = LineMixture()
