"""Real line crops with their transcriptions, and their split into training and validation writers.

A corpus is a directory of zip files, one for each source. A zip holds greyscale crops and a `truth.tsv` with the
columns `file`, `text` and `group`. The part of `group` before any slash names the writer or the page.
"""

import csv
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from digitlens.errors import InputError
from digitlens.synthesis.alphabet import normalise_label

VALIDATION_FRACTION = 0.06
_MARKUP = ("_", "><", "[", "^")  # Transcribers' notes on underlining, deletions and abbreviations.


@dataclass(frozen=True, slots=True)
class RealLine:
    source: str
    file: str
    group: str
    text: str
    encoded_image: bytes
    is_validation: bool

    @property
    def key(self) -> str:
        return f"{self.source}/{self.file}"

    def decode_image(self) -> np.ndarray:
        image = cv2.imdecode(np.frombuffer(self.encoded_image, np.uint8), cv2.IMREAD_GRAYSCALE)
        if image is None:
            raise InputError("the crop cannot be decoded; replace the archive", source=self.key)
        return image


def select_validation_writers(writers: Sequence[str]) -> set[str]:
    """Return whole writers, in hash order, that hold about VALIDATION_FRACTION of the lines in `writers`."""
    counts, selected, line_count = Counter(writers), set(), 0
    target_count = VALIDATION_FRACTION * len(writers)
    for writer in sorted(counts, key=lambda writer: zlib.crc32(writer.encode())):
        if line_count < target_count and counts[writer] <= 1.5 * target_count:
            selected.add(writer)
            line_count += counts[writer]
    return selected


def read_archive(path: Path) -> Iterator[RealLine]:
    with zipfile.ZipFile(path) as archive:
        truth = io.StringIO(archive.read("truth.tsv").decode())
        rows = list(csv.DictReader(truth, delimiter="\t", quoting=csv.QUOTE_NONE))
        writers = [row["group"].partition("/")[0] for row in rows]
        validation_writers = select_validation_writers(writers)
        for row, writer in zip(rows, writers, strict=True):
            if not any(mark in row["text"] for mark in _MARKUP) and (text := normalise_label(row["text"])):
                image = archive.read(row["file"])
                yield RealLine(path.stem, row["file"], row["group"], text, image, writer in validation_writers)


def read_corpus(directory: Path) -> list[RealLine]:
    """Return the lines of every zip file in `directory` whose labels can be written in the alphabet."""
    if not (paths := sorted(directory.glob("*.zip"))):
        raise InputError("there are no zip files of line crops here; see the model card", source=directory)
    return [line for path in paths for line in read_archive(path)]
