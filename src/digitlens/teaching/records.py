"""The input and result records of fine-tuning."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from digitlens.document.records import Box
from digitlens.errors import InputError
from digitlens.imageops.preprocessing import TIME_STEP_WIDTH
from digitlens.synthesis.lines import LineSample

Stage = Literal["aligning", "training", "checking"]

_MAX_REPLAY_ACCURACY_DROP = 0.08


class TranscribedImage(NamedTuple):
    """An image file and its transcription."""

    image: Path
    pages: Sequence[list[str]]  # the lines of each page
    # For a CSV file whose commas may be parts of numbers: `pages` is split at the commas, and this is not.
    alternative_pages: Sequence[list[str]] = ()


class LocatedValue(NamedTuple):
    """A known number, and its `box` in the pixels of the source page."""

    box: Box
    text: str
    omits_separators: bool  # The points and commas on the page may differ from those in `text`.


class LocatedPage(NamedTuple):
    image: Path
    page_number: int
    values: Sequence[LocatedValue]


class Skipped(NamedTuple):
    """A file or line that was excluded from training, with the reason."""

    source: str
    reason: str
    failed: bool = False  # whether a file was missing or unusable, as opposed to an alignment failure

    @classmethod
    def from_error(cls, image: Path, error: InputError) -> Self:
        return cls(str(image), str(InputError(error.cause, page=error.page)), failed=True)

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


def build_line_sample(pixels: np.ndarray, label: str) -> LineSample | None:
    """Return a sample without character boxes, or None if `pixels` has too few CTC time steps for `label`."""
    if len(label) + sum(a == b for a, b in pairwise(label)) > pixels.shape[1] // TIME_STEP_WIDTH:
        return None
    return LineSample(pixels, label, np.empty((0, 4)), (0, 0, pixels.shape[1], pixels.shape[0]))


@dataclass(frozen=True, slots=True)
class LabelledLine:
    """A line sample from a user's image, with the kinds of character that its label may omit."""

    sample: LineSample  # without character boxes
    omits_separators: bool = False  # The image may contain points and commas that the label omits.
    omits_words: bool = False  # The recogniser found words that the label omits.

    @property
    def width(self) -> int:
        return self.sample.pixels.shape[1]


@dataclass(frozen=True, slots=True)
class Accuracy:
    """Exact-match and character-level error counts over a set of samples."""

    sample_count: int
    correct_count: int  # samples read without an error
    character_count: int
    character_error_count: int

    @property
    def share_right(self) -> float:
        """The fraction of samples that were read without an error."""
        return self.correct_count / max(self.sample_count, 1)

    @property
    def character_accuracy(self) -> float:
        return max(0.0, 1 - self.character_error_count / max(self.character_count, 1))

    def __str__(self) -> str:
        return f"{self.share_right:.1%} right ({self.character_accuracy:.1%} of characters)"


@dataclass(frozen=True, slots=True)
class FineTuningReport:
    """The result of fine-tuning. `str()` gives the report for the user."""

    model: str  # the path of the saved model
    training_sample_count: int  # the number of training samples
    before: Accuracy  # on the validation set, which may be empty
    after: Accuracy
    replay_before: Accuracy  # on generated lines that were excluded from replay
    replay_after: Accuracy
    skipped: list[Skipped]
    test_row_count: int  # rows excluded because their `split` is `test`
    new_characters: str
    has_words: bool  # whether reading needs --words to output all the trained characters
    omits_separators: bool
    step_count: int
    seconds: float
    preserved_model: str | None = None  # the existing output file, if it was not replaced because of a regression

    @property
    def warnings(self) -> list[str]:
        """One message for each validation set on which accuracy regressed."""
        warnings = []
        if (self.after.correct_count, -self.after.character_error_count) < (
            self.before.correct_count,
            -self.before.character_error_count,
        ):
            warnings.append(
                "Accuracy on the validation samples is worse after fine-tuning. Check the labels, add samples, "
                "or continue without this model."
            )
        if self.replay_after.share_right < self.replay_before.share_right - _MAX_REPLAY_ACCURACY_DROP:
            warnings.append("Accuracy on generated numbers is worse. Use this model only for documents like yours.")
        return warnings

    @property
    def worse(self) -> bool:
        return bool(self.warnings)

    def to_dict(self) -> dict[str, Any]:
        skipped = [item._asdict() for item in self.skipped]
        return asdict(self) | {"skipped": skipped, "worse": self.worse, "warnings": self.warnings}

    def __str__(self) -> str:
        samples = f"{self.training_sample_count} sample{'s' * (self.training_sample_count != 1)}"
        lines = [f"Trained on {samples} in {self.seconds:.0f} s ({self.step_count} steps)."]
        if self.skipped:
            lines.append(f"Files or lines that were skipped: {len(self.skipped)}.")
        if self.test_row_count:
            lines.append(f"Rows excluded because their split is 'test': {self.test_row_count}.")
        if self.new_characters:
            lines.append(f"New characters: {' '.join(self.new_characters)}")
        if self.omits_separators:
            lines.append("Points and commas are not in the labels, so they were neither trained on nor scored.")
        if self.before.sample_count:
            lines.append(
                f"Validation accuracy (n = {self.before.sample_count}): before {self.before}, after {self.after}."
            )
        else:
            lines.append("There were too few samples for a validation set, so accuracy on your data is unknown.")
        lines.append(f"Accuracy on generated numbers: before {self.replay_before}, after {self.replay_after}.")
        lines += self.warnings
        if self.preserved_model:
            lines.append(f"{self.preserved_model} was not replaced. The new model is saved as {self.model}.")
        return "\n".join(lines)
