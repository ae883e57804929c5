"""Validation splits, and evaluation of a recogniser on them."""

from collections import Counter
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from digitlens.document.records import Box
from digitlens.notation import WrittenNumber, find_numbers, is_number
from digitlens.reader.number_tokens import split_token_spans
from digitlens.reader.recognition.cascade import Cascade
from digitlens.reader.recognition.recogniser import Recogniser
from digitlens.reader.regions import TextRegion
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.lines import LineSample
from digitlens.teaching.alignment import has_words
from digitlens.teaching.records import Accuracy, LabelledLine

_VALIDATION_FRACTION, _MAX_VALIDATION_COLUMNS = 0.1, 40_000
_MIN_SAMPLES_TO_SPLIT = 5
_REPLAY_VALIDATION_COUNT = 200


def split_validation(rng: Dice, lines: Sequence[LabelledLine]) -> tuple[list[LabelledLine], list[LabelledLine]]:
    """Split `lines` into a training and a validation set.

    Every character remains in the training set, and an image that occurs twice is never used for validation.
    """
    target_count = max(2, round(_VALIDATION_FRACTION * len(lines))) if len(lines) >= _MIN_SAMPLES_TO_SPLIT else 0
    character_counts = Counter(character for line in lines for character in set(line.sample.text))
    image_counts = Counter(line.sample.pixels.tobytes() for line in lines)
    training_lines: list[LabelledLine] = []
    validation_lines: list[LabelledLine] = []
    column_count = 0
    for line in rng.sample(lines, len(lines)):
        is_eligible = (
            all(character_counts[c] > 1 for c in line.sample.text) and image_counts[line.sample.pixels.tobytes()] == 1
        )
        if is_eligible and len(validation_lines) < target_count and column_count < _MAX_VALIDATION_COLUMNS:
            validation_lines.append(line)
            character_counts.subtract(set(line.sample.text))
            column_count += line.width
        else:
            training_lines.append(line)
    return training_lines, validation_lines


def split_replay_validation(replay_samples: Sequence[LineSample]) -> tuple[list[LineSample], list[LabelledLine]]:
    """Split `replay_samples` into training samples and plain numbers on which forgetting is measured."""
    training_samples: list[LineSample] = []
    validation_lines: list[LabelledLine] = []
    for sample in replay_samples:
        is_upright_number = sample.condition == "upright" and is_number(sample.text)
        if is_upright_number and len(validation_lines) < _REPLAY_VALIDATION_COUNT:
            validation_lines.append(LabelledLine(sample))
        else:
            training_samples.append(sample)
    return training_samples, validation_lines


def _normalise_text(text: str, line: LabelledLine) -> str:
    text = text.replace(",", ".")
    return text.replace(".", "") if line.omits_separators else text


def evaluate_recogniser(recogniser: Recogniser, lines: Sequence[LabelledLine]) -> Accuracy:
    """Return the accuracy of `recogniser` on `lines`.

    Commas and points are equivalent, and characters that the labels omit are not scored.
    """
    edit_distances, character_count = [], 0
    for line in lines:
        pixels = line.sample.pixels
        tokens = Cascade(recogniser).recognise(pixels, TextRegion.from_box(Box(0, 0, *pixels.shape[::-1])))
        prediction = " ".join(token.text for token in tokens if token.is_number or has_words(line.sample.text))
        # The label is tokenised like the prediction, which separates a number from its unit.
        label = " ".join(
            part.text if isinstance(part, WrittenNumber) else word[part]
            for word in line.sample.text.split()
            for part in split_token_spans(word, find_numbers(word, recogniser.numerals))
            if isinstance(part, WrittenNumber) or has_words(line.sample.text)
        )
        edit_distances.append(Levenshtein.distance(_normalise_text(prediction, line), _normalise_text(label, line)))
        character_count += len(_normalise_text(label, line))
    return Accuracy(len(lines), edit_distances.count(0), character_count, sum(edit_distances))
