"""The one place that decides what is recognised again.

The first recogniser reads every region. While a word that may be a number is uncertain, further stages read it from
other crops, with the second recogniser where the model has one, and the passes are averaged.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from digitlens.document.records import Token
from digitlens.errors import ModelError
from digitlens.imageops.preprocessing import equalise_contrast
from digitlens.reader.recognition import confidence
from digitlens.reader.recognition.clipping import extend_clipped_ends, is_more_complete
from digitlens.reader.recognition.decoding import RecognitionPass, Word, decode_words
from digitlens.reader.recognition.evidence import Evidence, PassEvidence
from digitlens.reader.recognition.fusion import fuse_passes, fuse_word
from digitlens.reader.recognition.patterns import PatternConstraint
from digitlens.reader.recognition.recogniser import SECOND_RECOGNISER_PATH, Recogniser
from digitlens.reader.recognition.tokens import build_tokens
from digitlens.reader.regions import LineCrop, TextRegion

# In text heights: the fixed cost of a pass over one word, and the context included on each side of it.
_PASS_OVERHEAD_LENGTH, _CONTEXT = 12, 3
_TARGET_PITCH = 0.75  # from one character to the next, in text heights
_SLANT_TOLERANCE = 0.1  # Slant up to this is not corrected.
_MAGNIFIED_HEIGHT = 0.86


class RegionRecogniser(Protocol):
    """The recognition stage: returns the numbers and words in `region`, with boxes in the pixels of `image`."""

    def recognise(self, image: np.ndarray, region: TextRegion) -> list[Token]: ...


class CropTransform(NamedTuple):
    """The parameters of one crop of a region."""

    region: TextRegion
    stretch: float = 1.0
    shear: float = 0.0
    equalise_contrast: bool = False


def _fit_to_characters(region: TextRegion, words: Sequence[Word]) -> CropTransform:
    """Return the transform that fits the crop to the digits and capitals of `words`, at a usual pitch and slant."""
    boxes = []
    for word in words:
        text, _, peak_steps = word.chosen.best
        steps = (step for c, step in zip(text, peak_steps, strict=True) if c.isdecimal() or c.isupper())
        boxes.append(np.array([word.source.page_boxes[step] for step in steps]).reshape(-1, 4))
    lefts, tops, widths, heights = np.vstack(boxes).T
    if not len(lefts):
        return CropTransform(region)
    height = min(max(heights.mean(), 0.7 * region.height), 1.3 * region.height)
    dy = np.mean(tops + heights / 2 - region.interpolate_y(lefts + widths / 2))
    pitches = np.sort(np.concatenate([np.diff(members[:, 0] + members[:, 2] / 2) for members in boxes]))
    pitch = pitches[(len(pitches) - 1) // 2] if len(pitches) else _TARGET_PITCH * height
    stretch = min(max(_TARGET_PITCH * height / max(pitch, 1), 0.6), 1.5)
    slant = min(max(words[0].source.crop.slant, -0.4), 0.7)
    shear = slant - min(max(slant, -_SLANT_TOLERANCE), _SLANT_TOLERANCE)
    return CropTransform(replace(region, ys=region.ys + dy, height=float(height)), float(stretch), shear)


def _magnify_and_equalise(region: TextRegion, words: Sequence[Word]) -> CropTransform:
    return CropTransform(replace(region, height=region.height * _MAGNIFIED_HEIGHT), equalise_contrast=True)


class Stage(NamedTuple):
    threshold: float  # The stage runs while a word's probability is below this.
    choose_transform: Callable[[TextRegion, Sequence[Word]], CropTransform]


STAGES = (Stage(0.85, _fit_to_characters), Stage(0.6, _magnify_and_equalise))


@cache
def load_second_recogniser() -> Recogniser:
    """Load the bundled second recogniser on first use, which clean print may never need."""
    return Recogniser(SECOND_RECOGNISER_PATH)


def _is_uncertain(word: Word, threshold: float) -> bool:
    return word.probability < threshold and any(c.numbers and c.probability > 0.05 for c in word.candidates)


class Cascade:
    """Recognises regions with `recogniser`, under `constraint` if there is one. It is thread-safe.

    The recogniser's metadata may give `second_weight`, the weight of a pass of the second recogniser against 1 for its
    own, and `calibration`, the weights of the confidence calibrator. Without them it reads every pass itself, and
    confidence is the uncalibrated probability.
    """

    def __init__(self, recogniser: Recogniser, constraint: PatternConstraint | None = None) -> None:
        self.recogniser, self._constraint = recogniser, constraint
        try:
            self._second_weight = float(recogniser.metadata.get("second_weight", 0))
            calibration = recogniser.metadata.get("calibration", {})
            self._calibration = {name: float(calibration[name]) for name in confidence.FEATURE_NAMES if calibration}
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(
                "the model's settings are damaged; copy or make it again", source=recogniser.source
            ) from error

    def recognise(self, image: np.ndarray, region: TextRegion) -> list[Token]:
        words = self._run_pass(image, CropTransform(region), self.recogniser, 1.0)
        if words and (extended := extend_clipped_ends(region, words[0].source.crop.pixels)):
            extended_words = self._run_pass(image, CropTransform(extended), self.recogniser, 1.0)
            if is_more_complete(extended_words, words):
                region, words = extended, extended_words
        words = self._refine_words(image, region, words)
        return [token for word in words for token in self._build_tokens(word, region)]

    def _run_pass(
        self, image: np.ndarray, transform: CropTransform, recogniser: Recogniser, weight: float
    ) -> list[Word]:
        crop = LineCrop(image, transform.region, transform.stretch, transform.shear, recogniser.line_height)
        pixels = equalise_contrast(crop.pixels) if transform.equalise_contrast else crop.pixels
        source = RecognitionPass(recogniser, crop, recogniser.predict_emissions(pixels), weight)
        return self._constraint.decode_words(source) if self._constraint else decode_words(source)

    def _run_stage(self, image: np.ndarray, transform: CropTransform) -> list[Word]:
        if self._second_weight:
            return self._run_pass(image, transform, load_second_recogniser(), self._second_weight)
        return self._run_pass(image, transform, self.recogniser, 1.0)

    def _refine_words(self, image: np.ndarray, region: TextRegion, first_pass: list[Word]) -> list[Word]:
        """Return the words of `first_pass`, averaged with further passes while they are uncertain."""
        extents = [word.extent for word in first_pass if _is_uncertain(word, STAGES[0].threshold)]
        if sum(right - left + _PASS_OVERHEAD_LENGTH * region.height for left, right in extents) < region.length:
            return [self._refine_word(image, region, word, first_pass) for word in first_pass]
        words, passes = first_pass, [first_pass]
        for stage in STAGES:
            if any(_is_uncertain(word, stage.threshold) for word in words):
                passes.append(self._run_stage(image, stage.choose_transform(region, first_pass)))
                words = fuse_passes(passes, region.height)
        return words

    def _refine_word(self, image: np.ndarray, region: TextRegion, word: Word, first_pass: list[Word]) -> Word:
        """Recognise only `word` of a long `region` again, with some context on each side."""
        fused, passes, margin = word, [first_pass], _CONTEXT * region.height
        for stage in STAGES:
            if _is_uncertain(fused, stage.threshold):
                left, right = word.extent
                surroundings = region.slice_x(max(left - margin, region.xs[0]), min(right + margin, region.xs[-1]))
                passes.append(self._run_stage(image, stage.choose_transform(surroundings, [word])))
                fused = fuse_word(word, first_pass, passes, region.height)
        return fused

    def _build_tokens(self, word: Word, region: TextRegion) -> list[Token]:
        if not word.chosen.result:
            return []
        passes = [
            PassEvidence(
                member.source.emissions.probabilities[member.first_step : member.end_step],
                member.source.recogniser.classes,
                member.source.weight,
            )
            for member in word.members or (word,)
        ]
        features = confidence.extract_features(word, region) if word.chosen.numbers else {}
        probability = confidence.compute_confidence(word, features, self._calibration)
        tokens = build_tokens(word, probability, Evidence(passes, features))
        if self._constraint:
            return [self._constraint.validate_token(token, word.match_probability) for token in tokens]
        return list(tokens)


class ConstrainedRecogniser:
    """A recogniser whose numbers either fully match the regular expression `pattern` or are flagged.

    A match counts as a number even if it has letters. Only a cascade's decoding can be constrained; the output of any
    other `recogniser` is validated. Raises UsageError for an unsupported pattern.
    """

    def __init__(self, recogniser: RegionRecogniser, pattern: str) -> None:
        alphabet = recogniser.recogniser.alphabet if isinstance(recogniser, Cascade) else None
        self._constraint = PatternConstraint(pattern, alphabet)
        self._recogniser = (
            Cascade(recogniser.recogniser, self._constraint) if isinstance(recogniser, Cascade) else recogniser
        )

    def recognise(self, image: np.ndarray, region: TextRegion) -> list[Token]:
        tokens = self._recogniser.recognise(image, region)
        return tokens if isinstance(self._recogniser, Cascade) else list(map(self._constraint.validate_token, tokens))

    def matches(self, text: str) -> bool:
        """Equivalent to `re.fullmatch`, in time linear in the length of `text`."""
        return self._constraint.matches(text)
