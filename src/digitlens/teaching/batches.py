"""Fine-tuning batches: the user's labelled lines, augmented and mixed with replay samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from digitlens.nets.adaptation import FineTuningBatch
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.lines import LineSample
from digitlens.teaching.records import LabelledLine
from digitlens.training.augmentation import augment_line
from digitlens.training.line_batches import bucket_by_width, collate_lines

BATCH_COLUMNS = 2560

_MAX_USER_FRACTION = 0.58  # of all pixel columns
_FULL_FRACTION_COLUMNS = 4000  # A training set with fewer columns gets a smaller fraction, to limit overfitting.


def generate_batches(
    rng: Dice, lines: Sequence[LabelledLine], replay_samples: Sequence[LineSample], alphabet: str
) -> Iterator[FineTuningBatch]:
    """Yield an endless sequence of batches of about BATCH_COLUMNS pixel columns."""
    origins: dict[int, LabelledLine | None] = {}  # by the id of each sample that is waiting in a width bucket

    def generate_samples() -> Iterator[LineSample]:
        for sample, origin in _mix_samples(rng, lines, replay_samples):
            origins[id(sample)] = origin
            yield sample

    for samples, width in bucket_by_width(generate_samples(), BATCH_COLUMNS):
        yield _collate_samples(samples, [origins.pop(id(sample)) for sample in samples], alphabet, width)


def build_validation_batch(line: LabelledLine, alphabet: str) -> FineTuningBatch:
    """Return a batch that holds only `line`, without augmentation."""
    return _collate_samples([line.sample], [line], alphabet, line.width // 32 * 32 + 32)


def _collate_samples(
    samples: Sequence[LineSample], origins: Sequence[LabelledLine | None], alphabet: str, width: int
) -> FineTuningBatch:
    """Pack `samples`. Each of `origins` is the user's line that a sample derives from, or None for a replay sample."""
    unlabelled_mask = np.zeros((len(samples), len(alphabet) + 1), bool)
    unlabelled_mask[:, 0] = True
    for row, origin in zip(unlabelled_mask, origins, strict=True):
        if origin:
            row[[alphabet.index(character) + 1 for character in _get_unlabelled_characters(origin, alphabet)]] = True
    replay_mask = np.array([origin is None for origin in origins])
    return FineTuningBatch(*collate_lines(samples, alphabet, width), unlabelled_mask, replay_mask)


def _get_unlabelled_characters(line: LabelledLine, alphabet: str) -> str:
    """Return the characters that the image of `line` may contain although its label does not."""
    characters = ".," * line.omits_separators
    if line.omits_words:
        characters += "".join(c for c in alphabet if not c.isdigit() and c not in line.sample.text)
    return characters


def _cycle_shuffled[Item](rng: Dice, items: Sequence[Item]) -> Iterator[Item]:
    while True:
        yield from rng.sample(items, len(items))


def _mix_samples(
    rng: Dice, lines: Sequence[LabelledLine], replay_samples: Sequence[LineSample]
) -> Iterator[tuple[LineSample, LabelledLine | None]]:
    """Yield new sample objects with their origins, interleaved so that `lines` make up a fixed fraction of columns."""
    column_count = sum(line.width for line in lines)
    user_fraction = _MAX_USER_FRACTION * np.sqrt(column_count / _FULL_FRACTION_COLUMNS).clip(0.3, 1)
    replay_stream, replay_deficit = _cycle_shuffled(rng, replay_samples), 0.0
    for line in _cycle_shuffled(rng, lines):
        yield _augment_sample(rng, line.sample), line
        replay_deficit += line.width * (1 - user_fraction) / user_fraction
        while replay_deficit > 0:
            sample = next(replay_stream)
            # Replay samples are augmented too, or augmentation artefacts would identify the user's lines.
            sample = _augment_sample(rng, sample) if rng.bernoulli(0.5) else replace(sample)
            yield sample, None
            replay_deficit -= sample.pixels.shape[1]


def _augment_sample(rng: Dice, sample: LineSample) -> LineSample:
    """Return an augmented copy of `sample`, without the character boxes that the warp invalidates."""
    return replace(sample, pixels=augment_line(rng, sample.pixels), boxes=sample.boxes[:0])
