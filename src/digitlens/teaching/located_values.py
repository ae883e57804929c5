"""Extraction of labelled line samples from values whose boxes on a page are known."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from digitlens.document.records import Box, Character, Token
from digitlens.errors import InputError
from digitlens.images import Document, convert_to_greyscale
from digitlens.reader.layout.orientation import unrotate_box
from digitlens.reader.pipeline import Reader
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.regions import LineCrop, TextRegion
from digitlens.teaching.records import LabelledLine, LocatedPage, LocatedValue, Skipped, build_line_sample

_PLAIN_NUMBER = re.compile(r"[-+]?([\d.,]*\d)")


def extract_located_lines(page: LocatedPage, reader: Reader) -> Iterator[LabelledLine | Skipped]:
    """Yield a sample for each value of `page`, cropped as `reader` crops it, and one Skipped record for the rest."""
    try:
        with Document(page.image) as document:
            recognised = reader.recognise_page(convert_to_greyscale(document.decode_page(page.page_number).pixels))
    except InputError as error:
        yield Skipped.from_error(page.image, error)
        return
    # One token may run across several cells, so each character is located by itself.
    parts = [(token, part) for token in recognised.tokens for part in _list_parts(token)]
    source_boxes = [unrotate_box(part.box, recognised.quarter_turns, *recognised.image.shape) for _, part in parts]
    centres = np.reshape([_compute_centre(box) for box in source_boxes], (-1, 2))
    skipped_count = 0
    for value in page.values:
        is_inside = (centres >= value.box[:2]) & (centres < (value.box.right, value.box.bottom))
        groups = groupby((parts[index] for index in np.flatnonzero(is_inside.all(1))), key=lambda pair: id(pair[0]))
        tokens = [token for _, group in groups if (token := _crop_token(list(group)))]
        if line := _build_line(recognised, sorted(tokens, key=lambda token: token.box.left), value):
            yield line
        else:
            skipped_count += 1
    if skipped_count:
        reason = f"{skipped_count} of {len(page.values)} values have no text of their length in their box"
        yield Skipped(str(page.image), f"page {page.page_number}: {reason}")


def is_plain_number(text: str) -> bool:
    """Return whether `text` is digits with separators and a sign. Other notations are not output as written."""
    return bool(_PLAIN_NUMBER.fullmatch(text))


def _compute_centre(box: Box) -> tuple[float, float]:
    return box.left + box.width / 2, box.top + box.height / 2


def _list_parts(token: Token) -> Sequence[Character | Token]:
    return token.characters or [token]


def _crop_token(parts: Sequence[tuple[Token, Character | Token]]) -> Token | None:
    """Return the token of `parts` reduced to those characters, or None if they only stray in from a neighbour."""
    token, outside_count = parts[0][0], max(len(parts[0][0].characters) - len(parts), 0)
    if outside_count <= 1 and outside_count < len(parts):
        return token
    if len(parts) == 1:
        return None
    text, box = "".join(part.text for _, part in parts), Box.from_boxes(part.box for _, part in parts)
    return replace(token, text=text, box=box)


def _build_line(page: RecognisedPage, tokens: Sequence[Token], value: LocatedValue) -> LabelledLine | None:
    """Return the sample that shows `tokens` labelled as `value`, or None if they cannot be that value."""
    label = value.text.lstrip("+-")
    if value.omits_separators:
        label = re.sub("[.,]", "", label)
    numbers = [token for token in tokens if token.is_number] or tokens
    predicted_count = sum(character.isalnum() for token in numbers for character in token.text)
    digit_count = sum(map(str.isdecimal, label))
    # A leading zero may have been added along with an implied decimal mark.
    while value.omits_separators and label.startswith("0") and digit_count > max(predicted_count, 1):
        label, digit_count = label[1:], digit_count - 1
    if not numbers or abs(predicted_count - digit_count) > 1 or not (region := _find_region(page, numbers)):
        return None
    if (sample := build_line_sample(LineCrop(page.image, region).pixels, label)) is None:
        return None
    # A sign or unit may be written anywhere around the digits.
    has_other_characters = (
        value.text[0] in "+-" or len(numbers) < len(tokens) or any(t.unit or t.footnote for t in tokens)
    )
    return LabelledLine(sample, value.omits_separators, has_other_characters)


def _find_region(page: RecognisedPage, tokens: Sequence[Token]) -> TextRegion | None:
    """Return the part of a detected region that covers `tokens`, or None if they are not on one line."""
    box = Box.from_boxes(token.box for token in tokens)
    x, y = _compute_centre(tokens[0].box)
    regions = [region for region in page.regions if region.xs[0] <= x <= region.xs[-1]]
    region = min(regions, key=lambda each: abs(each.interpolate_y(np.array(x)) - y), default=None)
    centres = np.array([_compute_centre(token.box) for token in tokens])
    if region is None or np.abs(region.interpolate_y(centres[:, 0]) - centres[:, 1]).max() > 0.6 * region.height:
        return None
    # An end of the region is kept if it is near, since the tokens may lack a character there.
    left = region.xs[0] if 0 < box.left - region.xs[0] < 0.7 * region.height else box.left
    right = region.xs[-1] if 0 < region.xs[-1] - box.right < 0.7 * region.height else box.right
    return region.slice_x(left, right)
