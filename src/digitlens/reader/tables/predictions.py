"""The structure network's output for one page. Lengths are in text heights, and sets of tokens are boolean masks."""

import numpy as np

from digitlens.imageops.token_graph import EdgeOutput, NodeOutput, PageGeometry
from digitlens.reader.tables.boundaries import Axis
from digitlens.reader.tables.partitioning import Votes, cluster_tokens
from digitlens.reader.tables.token_boxes import Bounds


class Predictions:
    """`probabilities` and `is_predicted` are indexed by token and NodeOutput, and `votes` by EdgeOutput."""

    def __init__(
        self, page: PageGeometry, axes: tuple[Axis, Axis], neighbours: np.ndarray, nodes: np.ndarray, edges: np.ndarray
    ) -> None:
        self.page, self.axes = page, axes
        self.centres = (page.boxes[:, :2] + page.boxes[:, 2:]) / 2
        self.probabilities, self.is_predicted = nodes, nodes > 0.5
        first, slots = np.nonzero(neighbours != np.arange(len(neighbours))[:, None])
        second = neighbours[first, slots]
        reliability = nodes[first, NodeOutput.IN_TABLE] * nodes[second, NodeOutput.IN_TABLE]
        is_relevant = reliability > 1e-3  # Most of a page's links are within prose.
        first, slots, second = first[is_relevant], slots[is_relevant], second[is_relevant]
        weights = (edges[first, slots] - 0.5) * reliability[is_relevant, None]
        self.votes = [Votes(first, second, weights[:, output]) for output in EdgeOutput]

    def find_tokens_inside(self, bounds: Bounds) -> np.ndarray:
        return ((self.centres >= bounds[:2]) & (self.centres < bounds[2:])).all(1)

    def select_body_numbers(self, tokens: np.ndarray) -> np.ndarray:
        return tokens & self.page.is_number & ~self.is_predicted[:, NodeOutput.HEADER]

    def compute_bounds(self, tokens: np.ndarray) -> Bounds:
        return Bounds(*self.page.boxes[tokens, :2].min(0), *self.page.boxes[tokens, 2:].max(0))

    def count_lines(self, tokens: np.ndarray) -> int:
        return int((np.diff(np.sort(self.centres[tokens, 1]), prepend=-np.inf) > 0.7).sum())

    def label_clusters(self, tokens: np.ndarray, output: EdgeOutput) -> np.ndarray:
        """Return a cluster label for each of `tokens`, and -1 for all others."""
        labels = np.full(len(tokens), -1)
        labels[tokens] = cluster_tokens(int(tokens.sum()), self.votes[output].select_among(tokens))
        return labels

    def has_cell_borders(self, tokens: np.ndarray) -> bool:
        return bool(self.probabilities[tokens, NodeOutput.LINES_ARE_BORDERS].mean() > 0.5)
