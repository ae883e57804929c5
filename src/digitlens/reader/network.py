"""Runs a saved network on ONNX Runtime."""

from pathlib import Path

import numpy as np

from digitlens.errors import ModelError
from digitlens.storage import ModelFile, StrPath, read_model
from digitlens.storage.models import FLOAT_PAYLOAD, INT8_PAYLOAD
from digitlens.storage.onnx_sessions import open_session

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")


def read_runnable_model(path: StrPath, kind: str) -> ModelFile:
    """Return the model at `path` with only the payload that `Network` runs."""
    file = read_model(path, kind, only=[INT8_PAYLOAD])
    return file if file.payloads else read_model(path, kind)


class Network:
    def __init__(self, model: ModelFile) -> None:
        onnx_bytes = model.get_payload(INT8_PAYLOAD if INT8_PAYLOAD in model.payloads else FLOAT_PAYLOAD)
        try:
            self._session = open_session(onnx_bytes)
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            cause = "the network in this model is damaged; copy or make it again"
            raise ModelError(cause, source=model.source) from error

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Run the network on one normalised image, and return its outputs without the batch axis."""
        return [output[0] for output in self._session.run(None, {"pixels": pixels[None, None]})]
