"""Decodes the votes among one table's tokens into a grid.

Lengths are in text heights, sets of tokens are boolean masks, and axis 0 is that of the columns.
"""

import numpy as np

from digitlens.imageops.token_graph import EdgeOutput, NodeOutput
from digitlens.reader.tables.boundaries import Interval, complete_edges, place_separators
from digitlens.reader.tables.closed_grids import drop_unsupported_columns
from digitlens.reader.tables.partitioning import partition_intervals
from digitlens.reader.tables.predictions import Predictions
from digitlens.reader.tables.spans import SpanFinder, SpanningText
from digitlens.reader.tables.structure import Span, TableStructure
from digitlens.reader.tables.token_boxes import Bounds

MIN_CELL_COUNT = 3
_MAX_SPACE, _MIN_COLUMN_GAP = 0.6, 2.0
AXIS_OUTPUTS = (
    (EdgeOutput.SAME_COLUMN, NodeOutput.SPANS_COLUMNS),
    (EdgeOutput.SAME_ROW, NodeOutput.SPANS_ROWS),
)


def decode_grid(predictions: Predictions, tokens: np.ndarray, others: list[Bounds]) -> TableStructure | None:
    """Return the grid of `tokens`, which stops short of the tables in `others`, or None if it is too small."""
    extents = [axis.get_extent(tokens) for axis in predictions.axes]
    is_ruled = predictions.has_cell_borders(tokens)
    edges = []
    for index, axis in enumerate(predictions.axes):
        along, across = extents[index], extents[1 - index]
        beside = [other for other in others if other[1 - index] < across[1] and other[3 - index] > across[0]]
        limits = (
            max((other[index + 2] - 0.3 for other in beside if other[index + 2] < along[0] + 1), default=-np.inf),
            min((other[index] + 0.3 for other in beside if other[index] > along[1] - 1), default=np.inf),
        )
        separators = _find_separators(predictions, tokens, index, across)
        edges.append(complete_edges(axis, separators, along, across, limits, is_ruled))
    structure = TableStructure(drop_unsupported_columns(predictions.axes, tokens, *edges), edges[1])
    if structure.shape[0] * structure.shape[1] < MIN_CELL_COUNT:
        return None
    structure.header_rows = _count_header_rows(predictions, tokens, structure.rows)
    structure.spans = _find_spans(predictions, tokens, structure)
    return structure


def decode_rows(predictions: Predictions, bounds: Bounds) -> np.ndarray:
    """Return the inner row edges of a table that is known to fill `bounds`."""
    tokens = predictions.find_tokens_inside(bounds) & predictions.is_predicted[:, NodeOutput.IN_TABLE]
    along, across = (bounds.top, bounds.bottom), (bounds.left, bounds.right)
    separators = _find_separators(predictions, tokens, 1, across)
    return complete_edges(predictions.axes[1], separators, along, across, along, is_ruled=True)[1:-1]


def group_tokens(
    predictions: Predictions, tokens: np.ndarray, axis_index: int, bias: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return those of `tokens` that lie in a single column or row, and the index of that for each of them.

    `bias` is added to every vote.
    """
    same_output, span_output = AXIS_OUTPUTS[axis_index]
    axis, voters = predictions.axes[axis_index], tokens & ~predictions.is_predicted[:, span_output]
    votes = predictions.votes[same_output].select_among(voters)
    groups = partition_intervals(axis.low[voters], axis.high[voters], votes._replace(weights=votes.weights + bias))
    if axis_index == 0:
        groups = _merge_offset_headings(groups, predictions.is_predicted[voters, NodeOutput.HEADER])
    return voters, groups


def _merge_offset_headings(groups: np.ndarray, is_header: np.ndarray) -> np.ndarray:
    """Merge each column that has only a heading with an adjacent one that has none."""
    is_merged = np.abs(np.diff(np.bincount(groups, is_header) / np.bincount(groups))) == 1
    is_merged[1:] &= ~is_merged[:-1]
    return groups - np.r_[0, np.cumsum(is_merged)][groups]


def _find_separators(predictions: Predictions, tokens: np.ndarray, axis_index: int, across: Interval) -> list[float]:
    separators = place_separators(predictions.axes[axis_index], *group_tokens(predictions, tokens, axis_index), across)
    return (_split_stacked_numbers if axis_index else _correct_columns)(predictions, tokens, separators)


def _correct_columns(predictions: Predictions, tokens: np.ndarray, separators: list[float]) -> list[float]:
    """Split each column whose rows hold two distant numbers, and merge each that is one token close to the next."""
    first, second, _ = predictions.votes[EdgeOutput.SAME_COLUMN]
    (left, right, *_), (xs, ys) = predictions.axes[0], predictions.centres.T
    is_pair = tokens[first] & tokens[second] & (np.abs(ys[first] - ys[second]) < 0.5) & (xs[first] < xs[second])
    first, second = np.unique(np.stack([first[is_pair], second[is_pair]]), axis=1)
    columns, gaps = np.searchsorted(separators, xs), left[second] - right[first]
    is_value = predictions.select_body_numbers(tokens)
    is_split = is_value[first] & is_value[second] & (columns[first] == columns[second]) & (gaps > _MIN_COLUMN_GAP)
    added = []
    for column in np.unique(columns[first[is_split]]):
        pairs = is_split & (columns[first] == column)
        start, end = right[first[pairs]].max(), left[second[pairs]].min()
        if start < end and pairs.sum() >= max(2, 0.8 * predictions.count_lines(is_value & (columns == column))):
            added.append(float(start + end) / 2)
    is_alone, removed = np.bincount(columns[tokens], minlength=len(separators) + 1) == 1, []
    for index in np.flatnonzero(is_alone[:-1] != is_alone[1:]).tolist():
        token = np.flatnonzero(tokens & (columns == (index if is_alone[index] else index + 1)))[0]
        is_close = (np.abs(ys - ys[token]) < 0.5) & (np.maximum(left - right[token], left[token] - right) < _MAX_SPACE)
        if is_close.sum() > 1 and max(separators[index] - right[token], left[token] - separators[index]) < 1:
            removed.append(index)
    return sorted(np.delete(separators, removed).tolist() + added)


def _split_stacked_numbers(predictions: Predictions, tokens: np.ndarray, separators: list[float]) -> list[float]:
    """Add a separator to each body row in which most numbers stand above or below another: lines that touch."""
    first, second, _ = predictions.votes[EdgeOutput.SAME_ROW]
    (left, right, *_), ys = predictions.axes[0], predictions.centres[:, 1]
    rows = np.searchsorted(separators, ys)
    is_value = predictions.select_body_numbers(tokens)
    overlaps = np.minimum(right[first], right[second]) - np.maximum(left[first], left[second])
    is_stacked = is_value[first] & is_value[second] & (rows[first] == rows[second])
    is_stacked &= (overlaps > 0.5) & (ys[second] - ys[first] > 0.5)
    added = []
    for row in np.unique(rows[first[is_stacked]]):
        pairs, members = is_stacked & (rows[first] == row), tokens & (rows == row)
        if len(set(first[pairs])) >= max(2, 0.3 * members.sum()):
            added.append(float(np.mean(ys[first[pairs]] + ys[second[pairs]]) / 2))
    return sorted(separators + added)


def _count_header_rows(predictions: Predictions, tokens: np.ndarray, rows: np.ndarray) -> int:
    indices = np.searchsorted(rows[1:-1], predictions.centres[tokens, 1])
    sums = np.bincount(indices, predictions.probabilities[tokens, NodeOutput.HEADER] - 0.5, len(rows) - 1)
    return int(np.r_[0, np.cumsum(sums[:-1] / np.bincount(indices, minlength=len(sums))[:-1].clip(1))].argmax())


def _find_spans(predictions: Predictions, tokens: np.ndarray, structure: TableStructure) -> list[Span]:
    outputs, page = [NodeOutput.SPANS_COLUMNS, NodeOutput.SPANS_ROWS], predictions.page
    in_header = predictions.centres[:, 1] < structure.rows[structure.header_rows]
    # Any heading may cover the empty header slots above and below it.
    is_candidate = tokens & (predictions.is_predicted[:, outputs].any(1) | (in_header & (structure.header_rows > 1)))
    if not is_candidate.any():
        return []
    labels, texts = predictions.label_clusters(tokens, EdgeOutput.SAME_CELL), []
    for label in np.unique(labels[is_candidate]):
        cell = labels == label
        spans_columns, spans_rows = (predictions.probabilities[cell][:, outputs].mean(0) > 0.5).tolist()
        if in_header[cell].any():
            spans_rows = True
        elif page.confidences[cell].mean() < 0.8:
            continue
        else:  # Digits across columns are values that ran together, which cell assignment splits.
            spans_columns &= not page.is_number[cell].all()
        if spans_columns or spans_rows:
            texts.append(SpanningText(np.flatnonzero(cell), spans_columns, spans_rows))
            tokens = tokens & ~cell
    edges = structure.columns, structure.rows
    return SpanFinder(predictions.axes, edges, tokens, structure.header_rows).find_spans(texts)
