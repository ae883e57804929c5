"""Decides which of a page's tokens form each table. Lengths are in text heights, and sets of tokens are masks."""

import re

import numpy as np

from digitlens.imageops.token_graph import EdgeOutput, NodeOutput
from digitlens.reader.tables.closed_grids import divide_tokens_by_grid
from digitlens.reader.tables.grid_decoding import MIN_CELL_COUNT, decode_grid, group_tokens
from digitlens.reader.tables.predictions import Predictions
from digitlens.reader.tables.structure import TableStructure
from digitlens.reader.tables.token_boxes import Bounds, join_into_lines
from digitlens.reader.tables.uncertainty import find_uncertain_cells

_MAX_OVERLAP = 1.5  # of two tables
_MAX_SECTION_GAP = 9.0
_CAPTION_LABEL = re.compile(r"(?i)tab(\.|le|el|la)\w* [A-Z]?[-.]?\d")


def detect_tables(predictions: Predictions) -> list[TableStructure]:
    """Return the tables of a page in reading order."""
    structures: list[TableStructure] = []
    clusters = _attach_sections(predictions, _attach_label_columns(predictions, _find_clusters(predictions)))
    is_caption = predictions.is_predicted[:, NodeOutput.CAPTION]
    for tokens in clusters:
        others = [predictions.compute_bounds(other & ~is_caption) for other in clusters if other is not tokens]
        structure = decode_grid(predictions, tokens & ~is_caption, [*others, *(other.bounds for other in structures)])
        if structure and not any(structure.bounds.overlaps(other.bounds, _MAX_OVERLAP) for other in structures):
            caption = tokens & is_caption & ~predictions.find_tokens_inside(structure.bounds)
            structure.caption = _join_caption(predictions, caption)
            structure.uncertain_cells = find_uncertain_cells(predictions, tokens & ~is_caption, structure)
            structures.append(structure)
    return _sort_into_reading_order(structures)


def _join_caption(predictions: Predictions, tokens: np.ndarray) -> str | None:
    """Return the text of `tokens` from the last line that starts with a label such as `Table 3`, if any does."""
    texts = [predictions.page.texts[index] for index in np.flatnonzero(tokens).tolist()]
    lines = join_into_lines(texts, predictions.page.boxes[tokens])
    start = max((index for index, line in enumerate(lines) if _CAPTION_LABEL.match(line)), default=0)
    return " ".join(lines[start:]) or None


def _find_clusters(predictions: Predictions) -> list[np.ndarray]:
    """Return the tokens of each table and its caption, largest first. A table absorbs the clusters within it."""
    remaining = predictions.is_predicted[:, NodeOutput.IN_TABLE].copy()
    is_caption = predictions.is_predicted[:, NodeOutput.CAPTION]
    labels, clusters = predictions.label_clusters(remaining, EdgeOutput.SAME_TABLE), []
    while (counts := np.bincount(labels[remaining & ~is_caption], minlength=1)).max() >= MIN_CELL_COUNT:
        tokens = remaining & (labels == counts.argmax())
        inside, outside = divide_tokens_by_grid(predictions.page, predictions.axes, tokens & ~is_caption)
        if predictions.has_cell_borders(tokens):
            is_caption[inside] = False
            tokens = (tokens & ~outside) | (inside & remaining)
        tokens |= remaining & predictions.find_tokens_inside(predictions.compute_bounds(tokens & ~is_caption))
        clusters.append(tokens)
        remaining &= ~tokens
        if outside.any():
            labels = predictions.label_clusters(remaining, EdgeOutput.SAME_TABLE)
    return clusters


def _count_columns(predictions: Predictions, tokens: np.ndarray) -> int:
    return int(group_tokens(predictions, tokens, 0)[1].max(initial=0)) + 1


def _attach_label_columns(predictions: Predictions, clusters: list[np.ndarray]) -> list[np.ndarray]:
    """Join each cluster of one column to a larger one, if it is linked to that one's rows: it is their labels."""
    joined: list[np.ndarray] = []
    first, second, _ = predictions.votes[EdgeOutput.SAME_ROW]
    is_level = np.abs(predictions.centres[first, 1] - predictions.centres[second, 1]) < 0.5
    for tokens in clusters:
        cells = tokens & ~predictions.is_predicted[:, NodeOutput.CAPTION]
        for other in joined:
            level_count = len(np.unique(first[is_level & cells[first] & other[second]]))
            if level_count >= 0.6 * predictions.count_lines(cells) and _count_columns(predictions, cells) == 1:
                other |= tokens
                break
        else:
            joined.append(tokens)
    return joined


def _attach_sections(predictions: Predictions, clusters: list[np.ndarray]) -> list[np.ndarray]:
    """Join each cluster that has no header to the table above it, if it fills the columns under that one's header."""
    if len(clusters) < 2:
        return clusters
    is_caption, is_header = (
        predictions.is_predicted[:, NodeOutput.CAPTION],
        predictions.is_predicted[:, NodeOutput.HEADER],
    )
    joined: list[np.ndarray] = []
    for tokens in sorted(clusters, key=lambda tokens: predictions.compute_bounds(tokens & ~is_caption).top):
        cells, lower = tokens & ~is_caption, predictions.compute_bounds(tokens & ~is_caption)
        for other in joined if (cells & is_header).sum() < 2 else ():
            other_cells = other & ~is_caption
            upper = predictions.compute_bounds(other_cells)
            between = predictions.find_tokens_inside(Bounds(upper.left, upper.bottom, upper.right, lower.top))
            is_adjacent = 0 < lower.top - upper.bottom < _MAX_SECTION_GAP and predictions.count_lines(between) < 2
            if not is_adjacent or (other_cells & is_header).sum() < 2 or predictions.page.is_number[between].any():
                continue
            if len({_count_columns(predictions, part) for part in (cells, other_cells, cells | other_cells)}) == 1:
                other |= tokens | between
                is_caption[between] = False
                break
        else:
            joined.append(tokens)
    return [tokens for tokens in clusters if any(tokens is other for other in joined)]


def _sort_into_reading_order(structures: list[TableStructure]) -> list[TableStructure]:
    """Sort from top to bottom, and from left to right where a table starts beside the upper half of another."""
    keys, band_top, band_limit = {}, 0.0, -np.inf
    for structure in sorted(structures, key=lambda structure: structure.rows[0]):
        if structure.rows[0] > band_limit:
            band_top, band_limit = structure.rows[0], (structure.rows[0] + structure.rows[-1]) / 2
        keys[id(structure)] = band_top, structure.columns[0]
    return sorted(structures, key=lambda structure: keys[id(structure)])
