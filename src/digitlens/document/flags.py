"""The reasons why a token, cell or value is doubtful."""

import re
from collections.abc import Sequence
from enum import StrEnum

_SEPARATOR = "; "


class Flag(StrEnum):
    """A reason with a fixed text, which output formats and stored pages hold.

    A reason that quotes values, such as a failed check's, is a plain string beside these.
    """

    LOW_CONFIDENCE = "low confidence"
    CROSSED_OUT = "crossed out"
    NOT_UPRIGHT = "not upright"
    FADED_POINT = "a point may have faded"
    AMBIGUOUS_SIGN = "the dash may not be a minus sign"
    AMBIGUOUS_POINT = "the point may belong to a dotted line"
    MAY_BE_RINGS = "may be rings, not a number"
    MAY_BE_WORD = "may be a word, not a number"
    CUT_OFF = "may be cut off at the edge"
    PATTERN_MISMATCH = "does not fit the pattern"

    MULTIPLE_NUMBERS = "more than one number"
    UNREADABLE = "ink that could not be read"
    FORMAT_COERCED = "read to match the rest of its column"
    FORMAT_OUTLIER = "shaped unlike the rest of its column"
    STRAY_LETTER = "a letter beside it may be a digit"
    CONFLICTING_RESULTS = "read in two ways"
    OVERFLOWS = "runs into the next cell"
    UNCERTAIN_POSITION = "its row or column is uncertain"

    MISSING_REQUIRED_VALUE = "required, but has no number"
    SKIPPED_BOX = "a box was skipped"
    OUTSIDE_IMAGE = "partly outside the image"
    MAY_INCLUDE_PRINT = "may include the form's own print, so say in the form file whether its reference is filled"
    POOR_REGISTRATION = "the page fits the form poorly"
    LOCAL_MISMATCH = "the print round it differs from the form's"
    SLIPPED_GRID = "the page may be aligned a row or column off"
    REPLACED_TEXT = "the page has other printed text than the form, so it may be another form"
    FAINT_WRITING = "very faint"
    RAISED_DIGIT = "a raised digit may be part of the number"
    CROSSES_BOX = "written mostly outside its box"
    FILE_NAME_MISMATCH = "the file name does not match file_name"
    UNCERTAIN_MARK = "a mark is faint or small"
    MULTIPLE_MARKS = "more than one option is marked"
    MISSING_REQUIRED_MARK = "required, but not marked"
    AMBIGUOUS_COLUMNS = "other columns fit the form as well, so check each column's position in the form file"
    WRONG_ROW_COUNT = "the table has another number of rows than the form"
    ROW_PATTERN_MISMATCH = "the rows do not match row_pattern"
    LOST_ROW = "row_pattern needs a row here, but none was found"
    NEAR_LOST_ROW = "a row near it was not found, so its row number may be wrong"
    UNCERTAIN_ROW_NUMBER = "a row above it may be lost or extra, so its row number may be wrong"
    EXTRA_ROW = "row_pattern has no row here"
    AMBIGUOUS_ROW_KIND = "the kind of its row is uncertain"

    OVERLAPS_REVIEWED_VALUE = "overlaps a reviewed value"


_FLAGS_BY_TEXT = {flag.value: flag for flag in Flag}


def format_reason(flags: Sequence[str]) -> str | None:
    """Return `flags` as one string, or None if there are none."""
    return _SEPARATOR.join(flags) if flags else None


def parse_reason(reason: str | None, failed_checks: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the flags that `format_reason` joined into `reason`.

    `failed_checks` quote users' names, which may contain the separator, so they are matched whole.
    """
    if not reason:
        return ()
    alternatives = "|".join([*map(re.escape, sorted(failed_checks, key=len, reverse=True)), ".+?"])
    texts = re.findall(rf"({alternatives})(?:{_SEPARATOR}|\Z)", reason, re.DOTALL)
    return tuple(_FLAGS_BY_TEXT.get(text, text) for text in texts)
