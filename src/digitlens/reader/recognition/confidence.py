"""Turns what the recognisers and the detector say of a word into the probability that its value is right.

By the chain rule, that is the probability of its digits, which a fitted calibrator gives, times the network's own
probabilities of its value given those digits, of its boundaries and of its orientation.
"""

import math
from collections.abc import Mapping

from digitlens.reader.recognition.decoding import Word
from digitlens.reader.regions import TextRegion

FEATURE_NAMES = ("bias", "digits_log_odds", "min_pass_log_odds", "detector_score", "log_digit_count")
_MIN_PROBABILITY = 2e-3  # The beam search prunes below about this, so log odds beyond it mean nothing.
_MIN_DIGIT_COUNT, _MAX_DIGIT_COUNT = 3, 8  # Outside this range, too few calibration sources have numbers.


def _compute_log_odds(probability: float) -> float:
    probability = min(max(probability, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    return math.log(probability / (1 - probability))


def _extract_digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text)) or text


def _sum_probability(word: Word, digits: str) -> float:
    return sum(candidate.probability for candidate in word.candidates if _extract_digits(candidate.result) == digits)


def extract_features(word: Word, region: TextRegion) -> dict[str, float]:
    """Return the calibrator's inputs for `word`, which was read in `region`."""
    digits = _extract_digits(word.chosen.result)
    probability = _sum_probability(word, digits)
    pass_probabilities = [_sum_probability(member, digits) for member in word.members] or [probability]
    return {
        "bias": 1.0,
        "digits_log_odds": _compute_log_odds(probability),
        "min_pass_log_odds": _compute_log_odds(min(pass_probabilities)),
        "detector_score": min(region.score, 0.98),  # A region that a caller supplies has the score 1.
        "log_digit_count": math.log(min(max(len(digits), _MIN_DIGIT_COUNT), _MAX_DIGIT_COUNT)),
    }


def compute_confidence(word: Word, features: Mapping[str, float], weights: Mapping[str, float]) -> float:
    """Return the probability that the chosen candidate of `word` is right; uncalibrated without `weights`."""
    chosen = word.chosen
    probability = chosen.probability
    if features and weights:
        log_odds = sum(features[name] * weight for name, weight in weights.items())
        probability /= max(_sum_probability(word, _extract_digits(chosen.result)), 1e-9)
        probability *= 0.5 + 0.5 * math.tanh(log_odds / 2)
    # A space is shared by two words. Rotation is squared because 0, 1 and 8 are symmetric.
    return probability * word.boundary_probability**0.5 * (1 - word.get_attribute_probabilities()[0] ** 2)
