import numpy as np
import pytest

from digitlens.imageops.token_graph import EdgeOutput, NodeOutput
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.tables.noise import observe_page
from digitlens.synthesis.tables.pages import sample_page

pytest.importorskip("torch")
from digitlens.reader.tables.structure_network import StructureNetwork
from digitlens.training.table_structure import build_sample, train_table_structure


def test_generated_pages_have_finite_features_and_consistent_targets():
    dice = Dice(0)
    samples = [build_sample(page) for _ in range(150) if (page := observe_page(dice, sample_page(dice)))]
    nodes, _, edges, node_targets, edge_targets, _ = map(np.concatenate, zip(*samples, strict=True))
    assert np.isfinite(nodes).all() and np.isfinite(edges).all()
    assert all({0, 1} <= set(node_targets[:, output]) for output in NodeOutput)
    same_cell = edge_targets[edge_targets[..., EdgeOutput.SAME_CELL] == 1]
    assert len(same_cell) > 100 and (same_cell != 0).all()


@pytest.mark.slow
def test_training_writes_a_model_that_the_reader_loads(tmp_path, monkeypatch):
    monkeypatch.setattr("digitlens.training.table_structure.configure_process", lambda *_: None)
    train_table_structure(tmp_path / "structure.model", steps=2, learning_rate=0.004, seed=0)
    assert (tmp_path / "structure.model").stat().st_size < 1_000_000
    StructureNetwork(tmp_path / "structure.model")
