"""Inference of the label and pixel columns of a CSV data set from its first rows."""

import re
from collections import Counter
from dataclasses import dataclass

from digitlens.datasets.records import Size, infer_image_shape
from digitlens.errors import InputError

_LABEL_NAMES = {"label", "labels", "class", "target", "digit", "y", "character", "category"}
_IDENTIFIER_NAME = re.compile(
    r"|row|unnamed: \d+|file|(?:(?:image|img|file|sample|row)[ _-]?)?(?:id|index|path)|(?:image|img|file)[ _-]?name"
)
_IMAGE_FILE_NAME = re.compile(r".+\.(?:png|jpe?g|tiff?|bmp|gif|webp|p[bgp]m)", re.IGNORECASE)
_MAX_INFERRED_CLASSES = 64
_COORDINATE_NAME = re.compile(r"(\d+)x(\d+)(?:x\d+)?")  # row x column, from 1


@dataclass(frozen=True, slots=True)
class Columns:
    label: int | None
    pixels: list[int]
    size: Size | None


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def is_header(cells: list[str]) -> bool:
    """Return whether `cells` are mostly non-numeric, or are pandas' default column names 0, 1, 2, ..."""
    numbers = [cell for cell in cells if is_number(cell)]
    return 2 * len(numbers) < len(cells) or (_is_row_index(numbers) and len(numbers) > 8)


def find_columns(
    source: object, header: list[str] | None, rows: list[list[str]], size: Size | None, label_column: str | None
) -> Columns:
    """Return the label and pixel column indices. Identifier columns are ignored unless `label_column` selects one."""
    names = [" ".join(name.casefold().split()) for name in header or []]
    requested_name = label_column and label_column.casefold()
    columns = [i for i in range(len(names or rows[0])) if not _is_identifier(i, names, rows, requested_name)]
    if not columns:
        raise _build_no_pixels_error(source)
    if requested_name:
        choices = {"first": columns[0], "last": columns[-1], "none": None} | {names[i]: i for i in columns if names}
        if requested_name not in choices:
            raise InputError(f"no column is named {label_column!r}; give a name, first, last or none", source=source)
        label = choices[requested_name]
    else:
        label = _find_label_by_name(source, names, columns)
        if label is None and not (names and _are_pixel_names([names[i] for i in columns])):
            label = _find_label_by_content(source, [row for row in rows if len(row) > columns[-1]], columns, size)
        if label is not None and not (names and names[label] in _LABEL_NAMES):
            _check_inferred_label(source, repr(names[label]) if names else str(label + 1), [row[label] for row in rows])
    pixels = [i for i in columns if i != label]
    if not pixels:
        raise _build_no_pixels_error(source)
    if names:
        # Beside numbered columns, such as pixel0 to pixel783, one without a number is metadata.
        numbered = [i for i in pixels if re.search(r"\d", names[i])]
        pixels = numbered if 2 * len(numbered) > len(pixels) else pixels
        coordinates = {i: [int(digits[:9]) for digits in re.findall(r"\d+", names[i])] for i in pixels}
        if len({re.sub(r"\d+", "#", names[i]) for i in pixels}) == 1:
            pixels.sort(key=coordinates.__getitem__)  # a tool may have sorted them by name: pixel1, pixel10, pixel2
        if size is None and (last := _COORDINATE_NAME.fullmatch(names[pixels[-1]])):
            size = int(last[2]), int(last[1])
    return Columns(label, pixels, size)


def _is_identifier(column: int, names: list[str], rows: list[list[str]], requested_name: str | None) -> bool:
    """Return whether `column` identifies rows: by its name, or because it holds file names or a long row index."""
    name = names[column] if names else None
    if name is not None and (name == requested_name or name in _LABEL_NAMES):
        return False
    if name is not None and _IDENTIFIER_NAME.fullmatch(name):
        return True
    if column == 0 and requested_name == "first":
        return False
    if all(_IMAGE_FILE_NAME.fullmatch(row[column]) for row in rows):
        return True
    return column == 0 and len(rows) > _MAX_INFERRED_CLASSES and _is_row_index([row[0] for row in rows])


def _is_row_index(cells: list[str]) -> bool:
    """Return whether `cells` are the consecutive integers from 0 or from 1."""
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _check_inferred_label(source: object, column_name: str, cells: list[str]) -> None:
    """Raise InputError if `cells`, a column that is not named as the label, may be row identifiers instead."""
    if (len(cells) > 2 and _is_row_index(cells)) or len(set(cells)) == len(cells) > 10:
        raise InputError(
            f"column {column_name} has a different value in each row, so it may be an index and not the label; "
            "select it with --label-column, or remove it",
            source=source,
        )


def _find_label_by_name(source: object, names: list[str], columns: list[int]) -> int | None:
    if not names:
        return None
    unnumbered = [i for i in columns if not re.search(r"\d", names[i])]
    candidates = [i for i in unnumbered if names[i] in _LABEL_NAMES]
    if not candidates and 2 * len(unnumbered) < len(columns):
        candidates = unnumbered
    if len(candidates) > 1:
        listed = ", ".join(repr(names[i]) for i in candidates[:5])
        raise InputError(f"any of {listed} could be the label; choose with --label-column", source=source)
    return candidates[0] if candidates else None


def _are_pixel_names(names: list[str]) -> bool:
    """Return whether all `names` follow one pixel pattern, such as pixel0, pixel1, ..., so that none is a label."""
    patterns = {re.sub(r"\d+", "#", name) for name in names}
    return len(patterns) == 1 and (
        patterns.pop().startswith(("pix", "px")) or bool(_COORDINATE_NAME.fullmatch(names[0]))
    )


def _find_label_by_content(source: object, rows: list[list[str]], columns: list[int], size: Size | None) -> int | None:
    first, last = columns[0], columns[-1]
    values = {end: Counter(row[end] for row in rows) for end in (first, last)}
    for end in (first, last):
        if 2 * sum(count for cell, count in values[end].items() if not is_number(cell)) > len(rows):
            return end
    if infer_image_shape(len(columns), size):
        return None
    if not infer_image_shape(len(columns) - 1, size):
        raise InputError(
            f"{len(columns)} columns make no {'image of that size' if size else 'square image'}, with or "
            "without a label; give --size WIDTHxHEIGHT, or --label-column first, last or none",
            source=source,
        )
    # A corner pixel is nearly constant or has many values, whereas labels have few, balanced values.
    if len(values[last]) == 1:
        return first
    candidates = [
        end
        for end, counts in values.items()
        if 1 < len(counts) <= _MAX_INFERRED_CLASSES and max(counts.values()) < 0.8 * len(rows)
    ]
    if len(candidates) != 1:
        raise InputError("the label could be the first column or the last; choose with --label-column", source=source)
    return candidates[0]


def _build_no_pixels_error(source: object) -> InputError:
    return InputError("there are no pixel columns; give one image a row, one pixel a column", source=source)
