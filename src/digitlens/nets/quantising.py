"""An exported network in 8-bit integers, which CPUs run faster."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnxruntime import quantization


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, images: Iterable[np.ndarray]) -> None:
        self._feeds = ({"pixels": image[None, None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantise_network(exported: bytes, images: Iterable[np.ndarray]) -> bytes:
    """Return `exported` in 8 bits, with activation ranges set on `images`.

    The first and last layers stay in floating point, which costs no time.
    """
    with TemporaryDirectory() as directory:
        original, folded, result = (Path(directory, f"{name}.onnx") for name in ("original", "folded", "quantised"))
        original.write_bytes(exported)
        quantization.quant_pre_process(original, folded, skip_symbolic_shape=True)
        nodes = onnx.load(folded).graph.node
        hidden = {name for node in nodes if node.op_type in ("Relu", "Add") for name in node.input}
        quantization.quantize_static(
            folded,
            result,
            _CalibrationReader(images),
            quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Add", "Relu"],
            nodes_to_exclude=[
                n.name for n in nodes if "pixels" in n.input or (n.op_type == "Conv" and n.output[0] not in hidden)
            ],
            per_channel=True,
            reduce_range=True,  # Without VNNI, x86 saturates on full 8-bit weights.
            activation_type=quantization.QuantType.QUInt8,
        )
        return result.read_bytes()
