"""Removes false detections: dust, background noise, and parts of larger characters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from digitlens.document.records import Token
from digitlens.reader.detection.merging import MAX_DUPLICATE_HEIGHT_RATIO
from digitlens.reader.regions import TextRegion

_CONFIDENT_LOG_ODDS = 3.0  # above which a region is certainly text
_MIN_SINGLE_REGION_SCORE = 0.75  # A page's only region is kept above this detector score, however illegible.
_MIN_ILLEGIBLE_SCORE = 0.62  # The same for a line crop.
_MAX_OVERLAP_CHECKS = 500


class RecognisedRegion(NamedTuple):
    region: TextRegion
    tokens: list[Token]


def _compute_text_log_odds(result: RecognisedRegion) -> float:
    """Estimate the log odds that `result` is text, from detector score, character confidence and length."""
    characters = [character for token in result.tokens for character in token.characters if character.text.isalnum()]
    if not characters:
        return 8 * (result.region.score - 0.9) + 0.5
    mean_confidence = sum(character.confidence for character in characters) / len(characters)
    return 8 * (result.region.score - 0.8) + 4 * (mean_confidence - 0.65) + 1.2 * math.log(len(characters))


def measure_contrast(image: np.ndarray, region: TextRegion) -> float:
    box = region.box
    step = max(1, round(region.height / 60))
    area = image[max(box.top, 0) : box.bottom + 1 : step, max(box.left - 2, 0) : box.right + 2 : step]
    return float(np.ptp(area)) + 1 if area.size else 1.0


def _penalise_outliers(image: np.ndarray, results: Sequence[RecognisedRegion], log_odds: np.ndarray) -> np.ndarray:
    """Return `log_odds`, lowered for regions far smaller or lower in contrast than the most confident text."""
    heights = np.array([result.region.height for result in results])
    # At equal log odds the larger region ranks higher, since noise is small.
    ranks = log_odds + 0.5 * np.log(heights)
    reference_indices = np.flatnonzero((ranks >= ranks.max() - 1) | (log_odds >= _CONFIDENT_LOG_ODDS + 1))
    min_height = heights[reference_indices].min()
    min_contrast = min(
        measure_contrast(image, results[i].region)
        for i in reference_indices[:: -(-len(reference_indices) // 30)].tolist()
    )
    adjusted = log_odds.copy()
    for index in np.flatnonzero(log_odds < _CONFIDENT_LOG_ODDS + 1).tolist():
        height_deficit = math.log(min_height / heights[index]) - 0.4
        contrast_deficit = math.log(min_contrast / measure_contrast(image, results[index].region)) - 0.6
        adjusted[index] -= min(2 * max(height_deficit, 0), 3) + 3 * max(contrast_deficit, 0)
    return adjusted


def _resolve_overlaps(results: Sequence[RecognisedRegion], log_odds: np.ndarray) -> list[RecognisedRegion]:
    """Where tokens of different sizes overlap, keep the size with the higher `log_odds`."""
    heights = np.array([result.region.height for result in results])
    if heights.max() <= MAX_DUPLICATE_HEIGHT_RATIO * heights.min():
        return list(results)
    result_indices = np.array([index for index, result in enumerate(results) for _ in result.tokens])
    tokens = [token for result in results for token in result.tokens]
    boxes = np.array([token.box for token in tokens], float)
    centres, sizes = boxes[:, :2] + boxes[:, 2:] / 2, heights[result_indices]
    keep_mask = np.ones(len(tokens), bool)
    for large in np.argsort(-sizes)[:_MAX_OVERLAP_CHECKS]:
        half_extent = boxes[large, 2:] / 2 + 0.05 * sizes[large]
        inside = (
            keep_mask
            & (sizes * MAX_DUPLICATE_HEIGHT_RATIO < sizes[large])
            & (np.abs(centres - centres[large]) <= half_extent).all(1)
        )
        if inside.any():  # The box of sloping text also covers parts of the lines above and below it.
            region = results[result_indices[large]].region
            inside[inside] = np.abs(centres[inside, 1] - region.interpolate_y(centres[inside, 0])) <= 0.6 * sizes[large]
        if keep_mask[large] and inside.any():
            # Biased to the large token: part of a digit often resembles a digit, but the converse is rare.
            small_log_odds = log_odds[result_indices[inside]].max() + 0.3 * math.log(inside.sum())
            large_log_odds = (
                log_odds[result_indices[large]]
                if tokens[large].confidence > 0.2
                else min(log_odds[result_indices[large]], 2)
            )
            # No part of a digit resembles a whole legible number, whereas a column of numbers resembles a 1 from afar.
            has_legible_text = any(
                len(tokens[i].text) >= 3 and not tokens[i].doubtful for i in np.flatnonzero(inside).tolist()
            )
            keep_mask[inside if large_log_odds + 1.5 > small_log_odds and not has_legible_text else large] = False
    keep_flags = iter(keep_mask)
    trimmed = [
        RecognisedRegion(region, [token for token in region_tokens if next(keep_flags)])
        for region, region_tokens in results
    ]
    return [result for result in trimmed if result.tokens]


def select_illegible_fallback(results: Sequence[RecognisedRegion]) -> list[RecognisedRegion]:
    """Return the best doubtful result, if any, for a line crop that would otherwise be reported as blank."""
    candidates = [
        r for r in results if r.region.score > _MIN_ILLEGIBLE_SCORE and r.tokens and all(t.doubtful for t in r.tokens)
    ]
    return sorted(candidates, key=_compute_text_log_odds)[-1:]


def filter_false_positives(image: np.ndarray, results: Sequence[RecognisedRegion]) -> list[RecognisedRegion]:
    """Return those of `results` that are likely to be text in `image`."""
    results = [result for result in results if result.tokens]
    log_odds = np.array([_compute_text_log_odds(result) for result in results])
    if len(results) < 2:
        return [
            r
            for r, odds in zip(results, log_odds, strict=True)
            if odds > -1 or r.region.score > _MIN_SINGLE_REGION_SCORE
        ]
    log_odds = _penalise_outliers(image, results, log_odds)
    # Text that the image's top or bottom edge cuts usually belongs to an adjacent line.
    margins = np.array([min(s.ys.mean(), len(image) - s.ys.mean()) / s.height for s, _ in results])
    log_odds -= 15 * (0.5 - margins).clip(0, 0.2) * (margins < margins.max())
    likely = log_odds > -0.3
    if not likely.any():
        return []
    return _resolve_overlaps([result for result, keep in zip(results, likely, strict=True) if keep], log_odds[likely])
