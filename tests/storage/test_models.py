import json
import random
import zipfile

import pytest

from digitlens import storage
from digitlens.errors import ModelError


@pytest.fixture(params=[False, True])
def model(tmp_path, request):
    path = tmp_path / "my.model"
    payloads = {"weights": b"\0\1" * 50, "notes": b""}
    storage.write_model(path, "reader", {"alphabet": "0೧"}, payloads, compress=request.param)
    return path


def test_read_model_returns_written_contents(model):
    loaded = storage.read_model(model, "reader")
    assert (loaded.kind, loaded.metadata) == ("reader", {"alphabet": "0೧"})
    assert loaded.payloads == {"weights": b"\0\1" * 50, "notes": b""}
    assert storage.read_model(model, only=["notes"]).payloads == {"notes": b""}
    with pytest.raises(ModelError, match="bias is missing"):
        loaded.get_payload("bias")


def test_read_model_unusable_file_names_cause(model, tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="is a 'reader' model"):
        storage.read_model(model, "classifier")
    with pytest.raises(ModelError, match="No such file"):
        storage.read_model(tmp_path / "absent")
    with pytest.raises(ModelError, match="not a digitlens model"):
        storage.read_model(__file__)
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": "digitlens-model", "version": 99}))
    with pytest.raises(ModelError, match="newer digitlens"):
        storage.read_model(tmp_path / "newer")
    monkeypatch.setattr(storage.models, "MAX_MODEL_BYTES", 99)
    with pytest.raises(ModelError, match="over the limit"):
        storage.read_model(model)


def test_read_model_damaged_file_never_returns_wrong_weights(model):
    original, rng = model.read_bytes(), random.Random(0)
    for _ in range(400):
        damaged = bytearray(original[: rng.choice([len(original), len(original), rng.randrange(1, len(original))])])
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        model.write_bytes(damaged)
        try:
            weights = storage.read_model(model).get_payload("weights")
        except ModelError:
            continue
        assert weights == b"\0\1" * 50
