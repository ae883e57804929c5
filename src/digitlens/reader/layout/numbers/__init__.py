"""The notation stages: what a page's geometry, colour and other numbers say about each number."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from digitlens.reader.layout.numbers.columns import apply_column_formats
from digitlens.reader.layout.numbers.counters import insert_counter_points
from digitlens.reader.layout.numbers.ghost_segments import remove_ghost_segments
from digitlens.reader.layout.numbers.joining import join_numbers
from digitlens.reader.layout.numbers.marks import apply_leading_marks
from digitlens.reader.layout.numbers.rings import flag_ring_markers
from digitlens.reader.layout.numbers.segmentation import resegment_decimals
from digitlens.reader.layout.numbers.tails import remove_digit_tails
from digitlens.reader.layout.numbers.truncation import flag_truncated_numbers
from digitlens.reader.layout.numbers.values import assign_values
from digitlens.reader.recognised_page import RecognisedPage

__all__ = ["assign_values", "flag_truncated_numbers", "join_numbers", "resolve_notation"]


def resolve_notation(
    page: RecognisedPage, pixels: np.ndarray | None = None, matches_pattern: Callable[[str], bool] | None = None
) -> RecognisedPage:
    """Return `page` with each number as one token, in the notation that the page as a whole supports.

    `pixels` is the source of `page.image`, in colour and before rotation. With `matches_pattern`, the pattern has
    already decided the separators, so only signs, bounds and units are joined.
    """
    if matches_pattern or all(token.confidence == 1 for token in page.tokens):  # The latter is a text layer.
        return replace(page, tokens=join_numbers(page.tokens, matches_pattern))
    remove_ghost_segments(page.tokens, page.image)
    flag_ring_markers(page.tokens, page.image)
    tokens = join_numbers(apply_leading_marks(remove_digit_tails(page.tokens, page.image), page.image))
    if pixels is not None and pixels.ndim == 3:
        insert_counter_points(tokens, np.rot90(pixels, -page.quarter_turns))
    tokens = resegment_decimals(tokens, page.skew)
    apply_column_formats(tokens, page.skew)
    return replace(page, tokens=tokens)
