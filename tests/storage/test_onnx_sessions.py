import numpy as np
import onnx
import pytest
from onnx import helper

from digitlens import Reader, storage
from digitlens.errors import ModelError
from digitlens.storage.onnx_sessions import open_session

WEIGHTS = np.arange(1000, dtype=np.float32)


def build_model(holder, location=None):
    """Return a model that adds WEIGHTS, which are external data at `location` if that is given."""
    tensor = onnx.numpy_helper.from_array(WEIGHTS, "weights")
    if location:
        onnx.external_data_helper.set_external_data(tensor, location)
        tensor.ClearField("raw_data")
    nodes = [helper.make_node("Constant", [], ["weights"], value=tensor)] if holder == "constant" else []
    nodes.append(helper.make_node("Add", ["pixels", "weights"], ["sum"]))
    pixels, total = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1000]) for name in ("pixels", "sum"))
    graph = helper.make_graph(nodes, "add", [pixels], [total], [tensor] if holder == "initializer" else [])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


@pytest.fixture(autouse=True)
def external_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.bin").write_bytes(WEIGHTS.tobytes())


@pytest.mark.parametrize("holder", ["initializer", "constant"])
def test_open_session_loads_embedded_weights(holder):
    assert open_session(build_model(holder)).run(None, {"pixels": WEIGHTS})[0].tolist() == (2 * WEIGHTS).tolist()


@pytest.mark.parametrize("holder", ["initializer", "constant"])
@pytest.mark.parametrize("location", ["private.bin", "{directory}/private.bin", "../models.py", "."])
def test_open_session_refuses_external_data(holder, location, tmp_path):
    with pytest.raises(Exception, match=r"(?i)external data|regular file"):
        open_session(build_model(holder, location.format(directory=tmp_path)))


def test_reader_refuses_model_with_external_data():
    payloads = {"network.onnx": build_model("initializer", "private.bin")}
    storage.write_model("a.model", "recogniser", {"alphabet": " 0", "temperature": 1.0}, payloads)
    with pytest.raises(ModelError) as raised:
        Reader("a.model")
    assert "external data" in str(raised.value.__cause__).lower()
