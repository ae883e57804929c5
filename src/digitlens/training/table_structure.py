"""Trains the table structure network on generated geometry: `python -m digitlens.training.table_structure -h`."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from digitlens.imageops.token_graph import EdgeOutput, NodeOutput, build_token_graph
from digitlens.nets.export import export_graph, load_weights
from digitlens.nets.optimiser import Muon
from digitlens.nets.table_structure import TableStructureNetwork
from digitlens.nets.training import Schedule, Trainer, configure_process
from digitlens.storage import read_model, write_model
from digitlens.storage.models import FLOAT_PAYLOAD
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.tables.noise import ObservedPage, observe_page
from digitlens.synthesis.tables.pages import sample_page

_BATCH_TOKENS = 768  # A fixed size lets PyTorch reuse its compiled matrix kernels.
_POOL_SIZE, _NEW_PAGE_RATE = 4000, 0.4
_REPORT_INTERVAL = 500  # steps


class GraphBatch(NamedTuple):
    """The token graphs of some pages as one graph. A target of -1 is ignored, and `weights` has one for each token."""

    nodes: np.ndarray
    neighbours: np.ndarray
    edges: np.ndarray
    node_targets: np.ndarray
    edge_targets: np.ndarray
    weights: np.ndarray


def build_sample(page: ObservedPage) -> GraphBatch:
    """Return the graph of `page` with its targets."""
    graph, table_indices = build_token_graph(page.geometry), {None: -1}
    table, row, column, *attributes = np.array(
        [
            (
                table_indices.setdefault(label.table, len(table_indices)),  # type: ignore[arg-type]
                *(label.row, label.column, label.is_caption, label.is_header, label.spans_rows, label.spans_columns),
            )
            if label
            else (0, -1, -1, 0, 0, 0, 0)
            for label in page.labels
        ]
    ).T
    is_caption, is_header, spans_rows, spans_columns = np.array(attributes, bool)
    in_cell = row >= 0
    node_targets = {
        NodeOutput.IN_TABLE: np.where(table < 0, 0, table > 0),
        NodeOutput.CAPTION: np.where(table > 0, is_caption, -1),
        NodeOutput.HEADER: np.where(in_cell, is_header, -1),
        NodeOutput.SPANS_COLUMNS: np.where(in_cell, spans_columns, -1),
        NodeOutput.SPANS_ROWS: np.where(in_cell, spans_rows, -1),
        NodeOutput.LINES_ARE_BORDERS: np.where(in_cell, int(not page.has_paper_lines), -1),
    }
    exists = graph.neighbours != np.arange(len(table))[:, None]

    def compare_neighbours(values: np.ndarray, is_known: np.ndarray, is_comparable: np.ndarray) -> np.ndarray:
        is_labelled = is_comparable & is_known[:, None] & is_known[graph.neighbours]
        return np.where(is_labelled, values[graph.neighbours] == values[:, None], -1)

    same_table = compare_neighbours(table, table > 0, exists)
    edge_targets = {
        EdgeOutput.SAME_TABLE: same_table,
        EdgeOutput.SAME_CELL: compare_neighbours(row * 1000 + column, in_cell, same_table > 0),
        EdgeOutput.SAME_ROW: compare_neighbours(row, in_cell & ~spans_rows, same_table > 0),
        EdgeOutput.SAME_COLUMN: compare_neighbours(column, in_cell & ~spans_columns, same_table > 0),
    }
    # Small tables and headers have few tokens, and would otherwise hardly count.
    weights = (150 / max(len(table), 25)) ** 0.6 * np.where(is_header | is_caption | (column == 0), 2, 1)
    return GraphBatch(
        graph.nodes.astype(np.float16),
        graph.neighbours,
        graph.edges.astype(np.float16),
        np.stack([node_targets[output] for output in NodeOutput], -1).astype(np.int8),
        np.stack([edge_targets[output] for output in EdgeOutput], -1).astype(np.int8),
        weights.astype(np.float32),
    )


def generate_batches(seed: int) -> Iterator[GraphBatch]:
    """Yield batches of new pages and recent ones, since generating a page costs as much as training on it."""
    dice = Dice(seed)
    pool: list[GraphBatch] = []
    while True:
        samples, token_count = [], 0
        while token_count < _BATCH_TOKENS:
            if len(pool) > 100 and not dice.bernoulli(_NEW_PAGE_RATE):
                sample = dice.choice(pool)
            elif page := observe_page(dice, sample_page(dice)):
                pool.append(sample := build_sample(page))
            else:
                continue
            samples.append(sample._replace(neighbours=sample.neighbours + token_count))
            token_count += len(sample.nodes)
        del pool[:-_POOL_SIZE]
        batch = GraphBatch(*(np.concatenate(arrays)[:_BATCH_TOKENS] for arrays in zip(*samples, strict=True)))
        tokens, slots = np.nonzero(batch.neighbours >= _BATCH_TOKENS)  # The last page is truncated.
        batch.neighbours[tokens, slots], batch.edges[tokens, slots], batch.edge_targets[tokens, slots] = tokens, 0, -1
        yield batch


def _compute_loss(network: nn.Module, batch: GraphBatch) -> Tensor:
    node_logits, edge_logits = network(batch.nodes, batch.neighbours, batch.edges)
    node_targets, edge_targets, weights = map(torch.as_tensor, batch[3:])
    # Edges between two tables are rare, and each of them matters.
    edge_weights = weights[:, None, None] * torch.where(edge_targets[..., :1] == 0, 1.2, 0.3)
    node_loss, edge_loss = (
        functional.binary_cross_entropy_with_logits(
            logits.float(), targets.float().clamp(min=0), scale * (targets >= 0), reduction="sum"
        )
        for logits, targets, scale in (
            (node_logits, node_targets, weights[:, None]),
            (edge_logits, edge_targets, edge_weights),
        )
    )
    return (node_loss + edge_loss) / _BATCH_TOKENS


def _build_optimisers(network: nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    parameters = dict(network.named_parameters())
    hidden = [
        parameters.pop(name) for name, value in list(parameters.items()) if value.ndim == 2 and "head" not in name
    ]
    adam = torch.optim.AdamW(parameters.values(), learning_rate, (0.9, 0.99), weight_decay=0, fused=True)
    return [Muon(hidden, learning_rate, weight_decay=0.03), adam]


def _write_network(network: nn.Module, output: Path, metadata: dict[str, object]) -> None:
    example = next(generate_batches(0))
    inputs = {name: torch.as_tensor(getattr(example, name)) for name in ("nodes", "neighbours", "edges")}
    inputs = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in inputs.items()}
    rounded = TableStructureNetwork()  # Weights rounded to 16 bits compress to little more than half.
    rounded.load_state_dict({name: weight.half().float() for name, weight in network.state_dict().items()})
    payload = export_graph(rounded, inputs, {name: {0: "tokens"} for name in inputs})
    write_model(output, "table structure", metadata, {FLOAT_PAYLOAD: payload}, compress=True)


def train_table_structure(
    output: Path, steps: int, learning_rate: float, seed: int, initial: Path | None = None
) -> None:
    """Train for `steps` on one thread, from scratch or from the model `initial`, and write the model to `output`."""
    configure_process(seed, 1)
    network, runs = TableStructureNetwork(), []
    if initial:
        model = read_model(initial, "table structure")
        load_weights(network, model.get_payload(FLOAT_PAYLOAD))
        runs = model.metadata["runs"]
    trainer = Trainer(network, partial(_build_optimisers, learning_rate=learning_rate), bfloat16=True)
    losses = []
    for progress in trainer.run(generate_batches(seed), _compute_loss, Schedule(steps, cool_down=0.7)):
        losses.append(progress.loss)
        if progress.step % _REPORT_INTERVAL == 0 or progress.step == steps:
            print(f"step {progress.step}: loss {np.mean(losses):.4f}, {trainer.elapsed_seconds:.0f} s", flush=True)
            run = {"steps": progress.step, "learning_rate": learning_rate, "seed": seed}
            _write_network(trainer.average, output, {"runs": [*runs, run]})
            losses.clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=train_table_structure.__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--learning-rate", type=float, default=0.004)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--initial", type=Path)
    train_table_structure(**vars(parser.parse_args()))
