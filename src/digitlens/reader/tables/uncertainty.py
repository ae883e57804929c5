"""Finds the values whose row or column depends on a narrow vote."""

import numpy as np

from digitlens.imageops.token_graph import NodeOutput
from digitlens.reader.tables.boundaries import MIN_LINE_COVERAGE
from digitlens.reader.tables.grid_decoding import AXIS_OUTPUTS, group_tokens
from digitlens.reader.tables.predictions import Predictions
from digitlens.reader.tables.structure import CellIndex, TableStructure

_VOTE_BIAS = 0.25  # Votes range from -0.5 to 0.5.


def find_uncertain_cells(predictions: Predictions, tokens: np.ndarray, structure: TableStructure) -> set[CellIndex]:
    """Return the body cells whose number changes its row or column if all votes are biased to join or to part.

    Where two groups of numbers may or may not be one row or column, the smaller group is uncertain, unless a ruling
    line parts them.
    """
    all_edges = structure.columns, structure.rows
    slots = [np.searchsorted(edges[1:-1], predictions.centres[:, index]) for index, edges in enumerate(all_edges)]
    is_value = tokens & predictions.page.is_number & (slots[1] >= structure.header_rows)
    is_uncertain = is_value & _find_tokens_on_inner_lines(predictions, tokens, structure)
    for axis_index, (same_output, span_output) in enumerate(AXIS_OUTPUTS):
        values = is_value & ~predictions.is_predicted[:, span_output]
        first, second, weights = predictions.votes[same_output].select_among(values)
        own = slots[axis_index][values]
        if (np.where(own[first] == own[second], weights, -weights) > _VOTE_BIAS).all():
            continue
        voters, joined = group_tokens(predictions, tokens, axis_index, _VOTE_BIAS)
        parted = group_tokens(predictions, tokens, axis_index, -_VOTE_BIAS)[1]
        across = all_edges[1 - axis_index]
        lines, coverages = predictions.axes[axis_index].find_lines((across[0], across[-1]))
        bands = np.searchsorted(lines[coverages > MIN_LINE_COVERAGE], predictions.centres[values, axis_index])
        joined = joined[values[voters]] * (len(lines) + 1) + bands
        is_uncertain[values] |= _find_minorities(joined, own) | _find_minorities(own, parted[values[voters]])
    return set(zip(slots[1][is_uncertain].tolist(), slots[0][is_uncertain].tolist(), strict=True))


def _find_tokens_on_inner_lines(predictions: Predictions, tokens: np.ndarray, structure: TableStructure) -> np.ndarray:
    """Return the tokens centred on a ruling line within a row: they belong above or below it, yet made a row."""
    lines, coverages = predictions.axes[1].find_lines((structure.columns[0], structure.columns[-1]))
    is_inner = (coverages > 0.9) & (np.abs(lines[:, None] - structure.rows).min(1) > 0.5)
    is_on_line = (np.abs(predictions.centres[:, 1:] - lines[is_inner]) < 0.3).any(1)
    return is_on_line & predictions.has_cell_borders(tokens) & ~predictions.is_predicted[:, NodeOutput.SPANS_ROWS]


def _find_minorities(groups: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Return a mask of the items that are outside the largest of the `parts` that divide their group."""
    _, pairs, counts = np.unique(groups * (parts.max() + 1) + parts, return_inverse=True, return_counts=True)
    sizes, max_sizes = counts[pairs] - 1e-6 * parts, np.zeros(groups.max() + 1)  # The first part wins a tie.
    np.maximum.at(max_sizes, groups, sizes)
    return sizes < max_sizes[groups]
