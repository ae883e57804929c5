"""The table structure network: message passing over a token graph, with logits for each token and each edge."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from digitlens.imageops.token_graph import (
    EDGE_FEATURE_COUNT,
    NEIGHBOUR_COUNT,
    NODE_FEATURE_COUNT,
    EdgeOutput,
    NodeOutput,
)

_WIDTH, _HIDDEN_WIDTH, _MESSAGE_WIDTH, _PAIR_WIDTH = 64, 96, 16, 32
_DIRECTIONS = [0, 1, 2, 5]  # the neighbours to the left, to the right, above and below
_HOP_EXPONENTS = (1, 2, 1, 3, 2, 1)  # Each layer also sees the token 2 ** exponent hops away in each direction.


def _gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    return values.index_select(0, indices.flatten()).reshape(-1, indices.shape[1], values.shape[1])


class _MessageLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(_WIDTH)
        self.near, self.far, self.gate = (nn.Linear(width, _MESSAGE_WIDTH) for width in (_WIDTH, _WIDTH, _PAIR_WIDTH))
        self.hidden = nn.Linear(_WIDTH + (NEIGHBOUR_COUNT + len(_DIRECTIONS)) * _MESSAGE_WIDTH, _HIDDEN_WIDTH)
        self.output = nn.Linear(_HIDDEN_WIDTH, _WIDTH)
        nn.init.ones_(self.gate.bias)

    def forward(self, states: Tensor, neighbours: Tensor, distant: Tensor, edges: Tensor) -> Tensor:
        normalised = self.norm(states)
        near = _gather_rows(self.near(normalised), neighbours) * self.gate(edges)
        far = _gather_rows(self.far(normalised), distant)
        inputs = torch.cat([normalised.to(near.dtype), near.flatten(1), far.flatten(1)], 1)
        return states + self.output(self.hidden(inputs).relu())


class TableStructureNetwork(nn.Module):
    """Maps a TokenGraph's arrays to logits of shape (tokens, NodeOutput) and (tokens, neighbours, EdgeOutput)."""

    def __init__(self) -> None:
        super().__init__()
        self.edge_input = nn.Linear(EDGE_FEATURE_COUNT, _PAIR_WIDTH)
        self.node_input = nn.Sequential(
            nn.Linear(NODE_FEATURE_COUNT + NEIGHBOUR_COUNT * _PAIR_WIDTH, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, _WIDTH),
        )
        self.layers = nn.ModuleList(_MessageLayer() for _ in _HOP_EXPONENTS)
        self.norm = nn.LayerNorm(_WIDTH)
        self.source, self.target = nn.Linear(_WIDTH, NEIGHBOUR_COUNT * _PAIR_WIDTH), nn.Linear(_WIDTH, _PAIR_WIDTH)
        self.pair = nn.Linear(_PAIR_WIDTH, _PAIR_WIDTH)
        self.node_head, self.edge_head = nn.Linear(_WIDTH, len(NodeOutput)), nn.Linear(_PAIR_WIDTH, len(EdgeOutput))

    def forward(self, nodes: Tensor, neighbours: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        edges = functional.relu(self.edge_input(edges))
        states = self.node_input(torch.cat([nodes.to(edges.dtype), edges.flatten(1)], 1)).float()
        hops = [neighbours[:, _DIRECTIONS]]
        for _ in range(max(_HOP_EXPONENTS)):
            hops.append(hops[-1].gather(0, hops[-1]))
        for layer, exponent in zip(self.layers, _HOP_EXPONENTS, strict=True):
            states = layer(states, neighbours, hops[exponent], edges)
        states = self.norm(states)
        pairs = self.source(states).reshape(-1, NEIGHBOUR_COUNT, _PAIR_WIDTH) + self.pair(edges)
        return self.node_head(states), self.edge_head((pairs + _gather_rows(self.target(states), neighbours)).relu())
