"""Separating rows whose handwriting touches, so that they were detected as one row."""

from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from digitlens.forms.fields import FieldReader
from digitlens.forms.table_rows import ValueRow
from digitlens.forms.table_selection import TableRow
from digitlens.reader.cell_content import CellContent
from digitlens.reader.regions import TextRegion

_MIN_HEIGHT_RATIO = 1.5  # of a merged row's ink to that of a usual row
_MIN_DIGIT_FRACTION = 0.8  # of a usual row's digits, in each part on average
_MAX_MERGED_ROWS = 4
_MAX_SAMPLED_ROWS = 15


def split_merged_rows(
    rows: Sequence[TableRow], value_rows: Sequence[ValueRow], readers: Sequence[FieldReader]
) -> list[ValueRow]:
    """Return `value_rows`, the readings of `rows`, with each tall and doubtful row split if its parts read better."""
    sampled_rows = rows[:: len(rows) // _MAX_SAMPLED_ROWS + 1]
    heights = [content.box.height for row in sampled_rows for content in _list_contents(row) if content]
    usual_height, result = median(heights or [0]), []
    row_pitch = np.quantile([row.cells[0].box.height for row in rows], 0.3)
    min_digit_count = _MIN_DIGIT_FRACTION * median(row.digit_count for row in value_rows)
    for row, value_row in zip(rows, value_rows, strict=True):
        is_tall = row.cells[0].box.height >= _MIN_HEIGHT_RATIO * row_pitch
        is_suspect = usual_height and is_tall and any(value.doubtful for value in value_row.values)
        parts = _read_parts(row, readers, usual_height) if is_suspect else []
        is_complete = bool(parts) and fmean(part.digit_count for part in parts) >= min_digit_count
        result += parts if is_complete and fmean(map(_score_row, parts)) > _score_row(value_row) else [value_row]
    return result


def _list_contents(row: TableRow) -> list[CellContent | None]:
    return [row.table.get_content((cell.row, cell.column)) for cell in row.cells]


def _read_parts(row: TableRow, readers: Sequence[FieldReader], usual_height: float) -> list[ValueRow]:
    """Return the rows that `row` holds, judging by its height, or [] if it is one row or a part is mostly no number."""
    contents = _list_contents(row)
    ratio = median(content.box.height if content else 0 for content in contents) / usual_height
    if not _MIN_HEIGHT_RATIO <= ratio <= _MAX_MERGED_ROWS:
        return []
    count, parts = max(round(ratio), 2), []
    for index in range(count):
        values = []
        for reader, cell, content in zip(readers, row.cells, contents, strict=True):
            box = cell.box._replace(
                top=cell.box.top + index * cell.box.height // count, height=cell.box.height // count
            )
            values.append(reader.read_line(content and _select_line(content, index / (count - 1), usual_height), box))
        parts.append(ValueRow(values, row.label))
    is_legible = all(2 * sum(value.text[1:] != "" for value in part.values) > len(readers) for part in parts)
    return parts if is_legible else []


def _select_line(content: CellContent, position: float, height: float) -> CellContent:
    """Return `content` with the region of one line: the top one at `position` 0, and the bottom one at 1."""
    centre_y = content.box.top + height / 2 + position * (content.box.height - height)
    return content._replace(region=TextRegion(content.region.xs, np.full(2, centre_y), 0.9 * height))


def _score_row(row: ValueRow) -> float:
    return fmean(value.confidence if value.text else 0.0 for value in row.values)
