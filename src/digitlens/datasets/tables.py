"""CSV data sets with one image per row."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO

import numpy as np

from digitlens.datasets.arrays import open_decompressed
from digitlens.datasets.columns import Columns, find_columns, is_header, is_number
from digitlens.datasets.records import Samples, Size, check_byte_count, validate_samples
from digitlens.errors import InputError
from digitlens.notation.csv_escaping import unescape_formula
from digitlens.storage.delimited import detect_delimiter, is_code_fence, parse_rows

SUFFIXES = (".csv", ".tsv", ".txt")
MAX_LABEL_LENGTH = 255
_MAX_LINE_LENGTH = 16 << 20
_SAMPLE_ROW_COUNT = 200
_CELLS_PER_BLOCK = 1 << 20
_CELL_CONTENT = re.compile(r'[^\s,;|"]')
_MISSING_VALUE = re.compile(r"nan|-?inf|#?n/a|null|#[a-z/0]+[!?]", re.IGNORECASE)

Line = tuple[int, str]  # line number and text


def read_table(path: Path, size: Size | None = None, label_column: str | None = None) -> Samples:
    with open_decompressed(path) as file:
        try:
            return _parse_table(path, _read_lines(path, file), size, label_column)
        except UnicodeDecodeError as error:
            raise InputError("not UTF-8 text; save it as CSV with UTF-8 encoding", source=path) from error


def _read_lines(path: Path, file: IO[bytes]) -> Iterator[Line]:
    with io.TextIOWrapper(file, "utf-8-sig") as text:
        for line_number, line in enumerate(iter(lambda: text.readline(_MAX_LINE_LENGTH), ""), 1):
            if len(line) == _MAX_LINE_LENGTH:
                raise InputError(
                    f"row {line_number} is over the limit of {_MAX_LINE_LENGTH >> 20} MB; give one image a row",
                    source=path,
                )
            if _CELL_CONTENT.search(line) and not is_code_fence(line):
                yield line_number, line.strip(" \n")


def _parse_table(path: Path, lines: Iterator[Line], size: Size | None, label_column: str | None) -> Samples:
    head = list(islice(lines, _SAMPLE_ROW_COUNT))
    if not head:
        raise InputError("the file is empty; give one image a row", source=path)
    delimiter = detect_delimiter("\n".join(line for _, line in head))
    if delimiter is None or not any(delimiter in line for _, line in head[-2:]):
        delimiter = " "
    rows = [_split_line(path, line_number, line, delimiter) for line_number, line in head]
    cell_counts = Counter(sum(map(bool, row)) for row in rows)
    modal_count = max(cell_counts, key=lambda count: count * cell_counts[count])
    start = next(i for i, row in enumerate(rows) if not _is_title(row, modal_count))
    header = rows[start] if is_header([cell for cell in rows[start] if cell]) else None
    start += header is not None
    if start == len(rows):
        raise InputError("there is a header but no rows; give one image a row", source=path)
    width = len(header) if header else Counter(map(len, rows[start:])).most_common(1)[0][0]
    used_columns = [i for i in range(width) if any(row[i] for row in rows[start - bool(header) :] if i < len(row))]
    if not used_columns:
        raise _build_width_error(path, head[start][0], len(rows[start]), width)
    body = [[row[i] for i in used_columns] for row in rows[start:] if len(row) > used_columns[-1]]
    if not body:
        raise _build_width_error(path, head[start][0], len(rows[start]), width)
    inferred = find_columns(path, header and [header[i] for i in used_columns], body, size, label_column)
    columns = Columns(
        None if inferred.label is None else used_columns[inferred.label],
        [used_columns[i] for i in inferred.pixels],
        inferred.size,
    )
    return _read_body(path, chain(head[start:], lines), delimiter, width, columns)


def _is_title(row: list[str], modal_count: int) -> bool:
    cells = [cell for cell in row if cell]
    return 2 * len(cells) < modal_count and 2 * sum(map(is_number, cells)) <= len(cells)


def _split_line(path: Path, line_number: int, line: str, delimiter: str) -> list[str]:
    return next((cells for _, cells in parse_rows(line, delimiter, path, line_number)), [])


def _read_body(path: Path, lines: Iterator[Line], delimiter: str, width: int, columns: Columns) -> Samples:
    blocks: list[np.ndarray] = []
    labels: list[str] = []
    line_numbers: list[int] = []
    while block := list(islice(lines, max(1, _CELLS_PER_BLOCK // width))):
        pixels, names = (
            _parse_with_numpy(block, delimiter, width, columns, np.uint8)
            or _parse_with_numpy(block, delimiter, width, columns, np.float64)
            or _parse_by_cell(path, block, delimiter, width, columns)
        )
        blocks.append(_narrow_dtype(pixels))
        labels += names
        line_numbers += [line_number for line_number, _ in block]
        check_byte_count(path, sum(part.nbytes for part in blocks))
    _check_labels(path, labels, line_numbers)
    return validate_samples(
        path,
        np.concatenate(blocks),
        None if columns.label is None else list(map(unescape_formula, labels)),
        columns.size,
    )


def _check_labels(path: Path, labels: list[str], rows: list[int]) -> None:
    """Reject `labels` that would create a spurious class: a missing value, a totals row, or a rare case variant."""
    counts = Counter(labels)
    words = [label for label in counts if not is_number(label)]
    modal_spellings = {label.casefold(): label for label, _ in reversed(counts.most_common())}
    for label, count in counts.items():
        is_singleton = count == 1 and (label.casefold() in ("total", "sum") or (words == [label] and len(counts) > 2))
        modal_spelling = modal_spellings[label.casefold()]
        # Single letters are classes in either case, and so are words whose spellings are both common.
        is_case_variant = len(label) > 2 and 2 * count <= counts[modal_spelling] and count < 5
        if (
            _MISSING_VALUE.fullmatch(label)
            or (is_singleton and len(label) > 2)
            or is_case_variant
            or len(label) > MAX_LABEL_LENGTH
        ):
            row, expected = rows[labels.index(label)], repr(modal_spelling[:30]) if is_case_variant else "a label"
            raise InputError(
                f"row {row} has {label[:30]!r} in place of {expected}; correct or remove the row", source=path
            )


def _narrow_dtype(pixels: np.ndarray) -> np.ndarray:
    """Convert `pixels` to uint8 if that is lossless, or else to float32 if they are within the 16-bit range."""
    if pixels.dtype == np.uint8 or np.abs(pixels).max() > 65_535:
        return pixels
    is_bytes = pixels.min() >= 0 and pixels.max() <= 255 and (pixels == np.rint(pixels)).all()
    return pixels.astype(np.uint8 if is_bytes else np.float32)


def _parse_with_numpy(
    block: list[Line], delimiter: str, width: int, columns: Columns, dtype: type
) -> tuple[np.ndarray, list[str]] | None:
    """Parse `block` with NumPy's compiled reader. Return None if it needs `_parse_by_cell`."""
    is_pixel = np.isin(np.arange(width), columns.pixels)
    runs = [list(run) for _, run in groupby(range(width), lambda i: is_pixel[i] or -1 - i)]
    fields = [(str(run[0]), dtype if is_pixel[run[0]] else object, (len(run),)) for run in runs]
    has_decimal_commas = delimiter != "," and any("," in line for _, line in block)
    lines = [line.replace(",", ".") if has_decimal_commas else line for _, line in block]
    try:
        table = np.loadtxt(lines, fields, None, delimiter.strip(" ") or None, quotechar='"', ndmin=1)
    except ValueError:
        return None
    pixels = np.hstack([table[str(run[0])] for run in runs if is_pixel[run[0]]])
    if columns.pixels != (file_order := sorted(columns.pixels)):
        pixels = pixels[:, np.searchsorted(file_order, columns.pixels)]
    labels = [] if columns.label is None else [cell.strip() for cell in table[str(columns.label)][:, 0]]
    if has_decimal_commas and "." in "".join(labels):
        return None
    is_regular = len(table) == len(block) and all(labels) and np.isfinite(pixels).all()
    return (pixels, labels) if is_regular else None


def _parse_by_cell(
    path: Path, block: Iterable[Line], delimiter: str, width: int, columns: Columns
) -> tuple[np.ndarray, list[str]]:
    """Parse `block` cell by cell, which accepts irregular rows and reports the position of an invalid cell."""
    rows, labels = [], []
    min_width = max(*columns.pixels, columns.label or 0) + 1
    for line_number, line in block:
        cells = _split_line(path, line_number, line, delimiter)
        if len(cells) < min_width or any(cells[width:]):
            raise _build_width_error(path, line_number, len(cells), width)
        rows.append([_parse_pixel(path, line_number, column, cells[column]) for column in columns.pixels])
        if columns.label is not None:
            if not cells[columns.label]:
                raise InputError(f"row {line_number} has no label; add it or remove the row", source=path)
            labels.append(cells[columns.label])
    return np.array(rows), labels


def _parse_pixel(path: Path, row: int, column: int, cell: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = np.nan
    if not -np.inf < value < np.inf:
        problem = f"holds {cell[:30]!r}, which is not a number" if cell else "is empty"
        raise InputError(f"row {row}, column {column + 1} {problem}; correct or remove the row", source=path)
    return value


def _build_width_error(path: Path, row: int, count: int, width: int) -> InputError:
    return InputError(
        f"row {row} has {count} values where {width} are expected; correct or remove the row", source=path
    )
