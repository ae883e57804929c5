"""The text that a PDF page draws, as arrays in the pixels of the rendered page."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

MIN_INK_LEVEL = 12  # A smaller difference in grey level is not visible.


@dataclass(frozen=True, slots=True)
class Glyphs:
    """One row for each drawn character, in content order. White space has no row."""

    code_points: np.ndarray  # as the font declares them; U+FFFD if it declares none
    preceding_spaces: np.ndarray  # the code point of the white space before the character, or 0
    boxes: np.ndarray  # (n, 4): left, top, right and bottom of the outline
    origins: np.ndarray  # (n, 2): the start of the character on its baseline
    directions: np.ndarray  # (n, 2): the unit vector along the baseline
    advances: np.ndarray  # the distance from the origin to that of a following character, without kerning
    sizes: np.ndarray  # the font size
    font_indices: np.ndarray  # into `TextLayer.font_keys`
    visibility: np.ndarray  # the fraction of the outline's four sides that changes the rendered page

    def __len__(self) -> int:
        return len(self.code_points)

    def __getitem__(self, selection: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[selection] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    @property
    def is_oblique(self) -> np.ndarray:
        """Whether each baseline is neither horizontal nor vertical, so that its box is larger than its outline."""
        return np.abs(self.directions).min(1) > 0.01


@dataclass(frozen=True, slots=True, eq=False)
class TextLayer:
    """The `glyphs` of a page, and two images of the page's size that separate them from its other content."""

    glyphs: Glyphs
    font_keys: list[str]  # Equal keys identify one font throughout a document.
    background: np.ndarray  # the page rendered without its text, with the channels of its pixels
    ink: np.ndarray  # the absolute difference that the text makes, in greyscale
    verification_cache: dict[Any, Any]  # shared by all pages of the document, for the reader's checks of its fonts
    has_hidden_colour: bool = False  # Some text that is hidden is neither black nor white.
