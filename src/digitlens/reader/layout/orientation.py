"""Page orientation: estimating it, and mapping boxes back to the unrotated page."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Token
from digitlens.reader.detection.detector import DetectionResult, Detector
from digitlens.reader.regions import TextRegion

RecogniseRegions = Callable[[np.ndarray, Sequence[TextRegion]], list[Token]]

_CLOCKWISE = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}
_CLEAR_SCORE = 0.8  # The detector is sure of a region above this score.
_MIN_LEGIBLE_FRACTION = 0.7
_MIN_CHARACTER_COUNT = 3.5  # Fewer characters do not determine the orientation.
_SAMPLE_REGION_COUNT, _SAMPLE_LENGTH = 48, 6


def rotate_image(image: np.ndarray, quarter_turns: int) -> np.ndarray:
    return cv2.rotate(image, _CLOCKWISE[quarter_turns]) if quarter_turns else image


def unrotate_box(box: Box, quarter_turns: int, height: int, width: int) -> Box:
    """Return `box` as it was before its page, now `height` by `width`, was rotated clockwise by `quarter_turns`."""
    for _ in range(quarter_turns):
        box, height, width = Box(box.top, width - box.right, box.height, box.width), width, height
    return box


def measure_legibility(tokens: Sequence[Token]) -> tuple[float, float]:
    """Return the expected count of correct characters in `tokens`, and that count as a fraction of all characters."""
    # Token confidence falls with length, so its per-character geometric mean is used.
    legible_count = sum(
        len(t.text) * t.confidence ** (1 / len(t.text)) for t in tokens if Flag.NOT_UPRIGHT not in t.flags
    )
    return legible_count, legible_count / max(1, sum(len(token.text) for token in tokens))


def _estimate_legibility(
    image: np.ndarray, regions: list[TextRegion], recognise: RecogniseRegions
) -> tuple[float, float]:
    """Estimate `measure_legibility` for the whole page from the first characters of a sample of `regions`."""
    sample = [
        region.slice_x(region.xs[0], min(region.xs[-1], region.xs[0] + _SAMPLE_LENGTH * region.height))
        for region in regions[:: -(-len(regions) // _SAMPLE_REGION_COUNT)]
    ]
    legible_count, fraction = measure_legibility(recognise(image, sample))
    return legible_count * sum(s.length / s.height for s in regions) / sum(
        s.length / s.height for s in sample
    ), fraction


def estimate_orientation(
    image: np.ndarray, detection: DetectionResult, tokens: list[Token], detector: Detector, recognise: RecogniseRegions
) -> tuple[int, list[TextRegion]] | None:
    """Return the clockwise quarter turns that make `image` clearly more legible than `tokens`, with the regions.

    Return None if no rotation does.
    """
    baseline_count, _ = measure_legibility(tokens)
    rotated_count = sum(len(token.text) for token in tokens if Flag.NOT_UPRIGHT in token.flags)
    character_count = sum(len(token.text) for token in tokens)
    # Upside-down text may be recognised as nothing at all. A region holds about one character for each text height.
    expected_count = sum(region.length / region.height for region in detection.regions if region.score > _CLEAR_SCORE)
    appears_rotated = rotated_count > 0.15 * character_count or character_count < 0.5 * expected_count
    candidates = {}
    if appears_rotated:
        candidates[2] = [region.rotate_180(*image.shape) for region in detection.regions]
    if detection.sideways_fraction > 0.4 or (appears_rotated and len(tokens) > 3):
        candidates[1] = detector.detect(rotate_image(image, 1))
        candidates[3] = [region.rotate_180(*image.shape[::-1]) for region in candidates[1]]
    best, best_count = None, max(1.3 * baseline_count + 1, _MIN_CHARACTER_COUNT)
    # The more sideways text the detector found, the less legible the rotated page needs to be.
    min_fraction = _MIN_LEGIBLE_FRACTION / (4 if detection.sideways_fraction > 0.65 else 2)
    for quarter_turns, regions in candidates.items():
        if regions:
            legible_count, fraction = _estimate_legibility(rotate_image(image, quarter_turns), regions, recognise)
            # Blurred small print has low legibility in any orientation, so a far higher count also qualifies.
            if legible_count > best_count and (
                fraction >= _MIN_LEGIBLE_FRACTION
                or (fraction >= min_fraction and legible_count > 4 * baseline_count + 20)
            ):
                best, best_count = (quarter_turns, regions), legible_count
    return best
