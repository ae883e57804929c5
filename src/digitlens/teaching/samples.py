"""Extraction of labelled line samples from transcribed images."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from digitlens.document.records import Box
from digitlens.errors import InputError
from digitlens.images import Document, convert_to_greyscale
from digitlens.synthesis.alphabet import ALPHABET
from digitlens.teaching.alignment import ForcedAligner, strip_separators
from digitlens.teaching.records import LabelledLine, Skipped, TranscribedImage

MAX_COLUMNS = 30_000_000  # pixel columns: about 1 GB, or 1.5 million characters

_MIN_CODE_FRACTION = 0.2
_MIN_VOTE_RATIO = 3


def extract_labelled_lines(
    items: Sequence[TranscribedImage],
    aligner: ForcedAligner,
    exact: bool,
    on_progress: Callable[[float], None],
    region: Box | None = None,
) -> Iterator[LabelledLine | Skipped]:
    """Yield the aligned lines of `items`, and a Skipped record for each file or line that could not be aligned.

    Unless `exact`, the labels of a directory in which no label has a point or comma are assumed to omit them.
    The transcriptions cover only `region` of each page, if it is given.
    """
    resolved_items = []
    for item in items:
        try:
            resolved_items.append(_resolve_commas(item, aligner, region) if item.alternative_pages else item)
        except InputError as error:
            yield Skipped.from_error(item.image, error)
    directories_with_separators = {
        item.image.parent for item in resolved_items if any(re.search("[.,]", "".join(page)) for page in item.pages)
    }
    column_count = 0
    for index, item in enumerate(resolved_items):
        on_progress(index / len(resolved_items))
        omits_separators = not exact and item.image.parent not in directories_with_separators
        for result in _align_document(item, aligner, omits_separators, region):
            column_count += result.width if isinstance(result, LabelledLine) else 0
            yield result
        if column_count > MAX_COLUMNS:
            raise InputError(
                "the labels exceed the limit of about 1.5 million characters; use fewer images", source=item.image
            )


def _resolve_commas(item: TranscribedImage, aligner: ForcedAligner, region: Box | None) -> TranscribedImage:
    """Decide from the recognised page whether the transcription's commas are delimiters or parts of numbers.

    Each word with a comma votes for the interpretation under which it occurs on the page. Raises InputError if neither
    has a clear majority.
    """
    with Document(item.image) as document:
        numbers = set(map(strip_separators, aligner.read_numbers(_decode_region(document, 1, region))))
    words = [word for page in item.alternative_pages for line in page for word in line.split() if "," in word]
    cells = [re.findall(r"\d+", word.replace(".", "")) for word in words]
    joined_votes = sum("".join(parts) in numbers for parts in cells if len(parts) > 1)
    split_votes = sum(numbers.issuperset(parts) for parts in cells if len(parts) > 1)
    if split_votes > _MIN_VOTE_RATIO * joined_votes:
        return TranscribedImage(item.image, item.pages)
    if joined_votes > _MIN_VOTE_RATIO * split_votes:
        return TranscribedImage(item.image, item.alternative_pages)
    raise InputError(
        f"{words[0][:40]!r} in its CSV transcription may be one number or several, and the image does not show which; "
        "add the first line 'sep=,' if commas separate cells, or 'sep=;' if they are part of the numbers"
    )


def _align_document(
    item: TranscribedImage, aligner: ForcedAligner, omits_separators: bool, region: Box | None
) -> Iterator[LabelledLine | Skipped]:
    try:
        with Document(item.image) as document:
            if document.page_count != len(item.pages):
                raise InputError(
                    f"the file has {document.page_count} pages and its transcription {len(item.pages)}; "
                    "separate the pages with form feeds"
                )
            for page_number, texts in enumerate(item.pages, 1):
                lines, problems = aligner.align(_decode_region(document, page_number, region), texts, omits_separators)
                prefix = f"page {page_number}: " if document.page_count > 1 else ""
                yield from lines
                yield from (Skipped(str(item.image), prefix + problem) for problem in problems)
    except InputError as error:
        yield Skipped.from_error(item.image, error)


def _decode_region(document: Document, page_number: int, region: Box | None) -> np.ndarray:
    image = convert_to_greyscale(document.decode_page(page_number).pixels)
    crop = image[max(region.top, 0) : region.bottom, max(region.left, 0) : region.right] if region else image
    if not crop.size:
        raise InputError(f"the region misses the {image.shape[1]} x {image.shape[0]} page")
    return np.ascontiguousarray(crop)


def find_numerals(texts: Sequence[str]) -> set[str]:
    """Return the non-digit characters that `texts` use in numbers, such as ½, 七, or the letters of codes."""
    words = [word for text in texts for word in text.split()]
    new_characters = set("".join(words)) - set(ALPHABET)
    numerals = {character for character in new_characters if character.isnumeric()}
    numerals |= {separator for word in words for separator in re.findall(r"(?<=\d)[^\w](?=\d)", word)} & new_characters
    codes = [word for word in words if any(map(str.isdecimal, word)) and any(map(str.isalpha, word))]
    if len(codes) >= _MIN_CODE_FRACTION * len(words):
        numerals |= {character for code in codes for character in code if character.isalpha()}
    return {character for character in numerals if not character.isdecimal()}
