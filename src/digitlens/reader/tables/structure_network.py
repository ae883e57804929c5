"""Recognises table structure with a small network over a page's tokens."""

from functools import cache

import numpy as np

from digitlens.imageops.token_graph import build_token_graph
from digitlens.reader.network import WEIGHTS_DIRECTORY
from digitlens.reader.tables.grid_decoding import MIN_CELL_COUNT, decode_rows
from digitlens.reader.tables.page_view import PageView
from digitlens.reader.tables.predictions import Predictions
from digitlens.reader.tables.structure import TableStructure
from digitlens.reader.tables.table_detection import detect_tables
from digitlens.reader.tables.token_boxes import Bounds
from digitlens.storage import StrPath, read_model
from digitlens.storage.models import FLOAT_PAYLOAD
from digitlens.storage.onnx_sessions import open_session

STRUCTURE_MODEL_PATH = WEIGHTS_DIRECTORY / "table_structure.model"


class StructureNetwork:
    """A StructureRecogniser. It is thread-safe."""

    def __init__(self, model: StrPath = STRUCTURE_MODEL_PATH) -> None:
        self._session = open_session(read_model(model, "table structure").get_payload(FLOAT_PAYLOAD))

    def _run_network(self, view: PageView) -> Predictions:
        graph = build_token_graph(view.geometry)
        nodes, edges = (0.5 + 0.5 * np.tanh(logits / 2) for logits in self._session.run(None, graph._asdict()))
        return Predictions(view.geometry, view.axes, graph.neighbours, nodes, edges)

    def predict_structures(self, view: PageView) -> list[TableStructure]:
        if len(view.geometry.texts) < MIN_CELL_COUNT:
            return []
        structures = detect_tables(self._run_network(view))
        for structure in structures:
            structure.columns, structure.rows = structure.columns * view.text_height, structure.rows * view.text_height
        return structures

    def predict_row_separators(self, view: PageView, bounds: Bounds) -> np.ndarray:
        """Return the inner row edges of a table that is known to fill `bounds`."""
        if not view.geometry.texts:
            return np.empty(0)
        scaled = Bounds(*(side / view.text_height for side in bounds))
        return decode_rows(self._run_network(view), scaled) * view.text_height


@cache
def load_structure_network() -> StructureNetwork:
    return StructureNetwork()
