"""Finds characters that a detected region's ends cut through, such as a T that passed for a junction of two rules."""

from collections.abc import Sequence

import numpy as np

from digitlens.reader.recognition.decoding import Word
from digitlens.reader.regions import TextRegion

# In text heights. With the crop's margin it stays under the gap at which the detector merges regions.
_EXTENSION = 0.55
_MIN_RELATIVE_CONTRAST = 0.5
_MIN_RULE_FRACTION = 0.85  # A row or column with more foreground than this is a ruling line.
_MIN_PROBABILITY = 0.85


def extend_clipped_ends(region: TextRegion, pixels: np.ndarray) -> TextRegion | None:
    """Return `region` extended at each end where a stroke leaves its crop `pixels`, or None if there is none."""
    margin = len(pixels) // 8
    threshold, end_columns = _MIN_RELATIVE_CONTRAST * int(np.ptp(pixels)), np.s_[:, :: pixels.shape[1] - 1]
    if np.ptp(pixels[end_columns]) <= threshold:
        return None
    foreground = np.abs(pixels - np.median(pixels)) > threshold
    ends, is_text_row = foreground[end_columns], foreground.mean(1) < _MIN_RULE_FRACTION
    has_stroke = (ends & is_text_row[:, None])[margin:-margin].any(0) & (ends.mean(0) < _MIN_RULE_FRACTION)
    if not has_stroke.any():
        return None
    before, after = has_stroke * _EXTENSION * region.height
    return region.slice_x(region.xs[0] - before, region.xs[-1] + after)


def is_more_complete(words: Sequence[Word], clipped_words: Sequence[Word]) -> bool:
    """Return whether `words` are confident, and complete the first or last of `clipped_words`."""
    return (
        len(words) == len(clipped_words) > 0
        and min(words[0].probability, words[-1].probability) > _MIN_PROBABILITY
        and any(len(words[end].chosen.result) >= len(clipped_words[end].chosen.result) for end in (0, -1))
        and any(words[end].chosen.result != clipped_words[end].chosen.result for end in (0, -1))
    )
