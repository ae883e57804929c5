"""The record passed from recognition to layout analysis."""

from dataclasses import dataclass

import numpy as np

from digitlens.document.records import Token
from digitlens.reader.regions import TextRegion


@dataclass(frozen=True, slots=True)
class RecognisedPage:
    """An upright page and its tokens, before layout analysis. Boxes are in the pixels of its greyscale image."""

    image: np.ndarray
    quarter_turns: int  # clockwise
    skew: float  # residual slope of the text lines
    regions: list[TextRegion]
    tokens: list[Token]  # numbers and words
    # Set if most numbers are from a PDF's text layer: `image` without that text.
    graphics: np.ndarray | None = None
