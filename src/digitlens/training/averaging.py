"""Interpolates a fine-tuned network with its starting weights: `python -m digitlens.training.averaging --help`.

The result keeps much of what each is good at (Wortsman et al., WiSE-FT, 2022).
"""

from pathlib import Path
from typing import Annotated

import onnx
import typer
from onnx import numpy_helper

from digitlens.nets.export import read_weights
from digitlens.storage import read_model, write_model
from digitlens.storage.models import FLOAT_PAYLOAD


def average_models(
    model: Annotated[Path, typer.Argument(help="A model made by digitlens.teaching.pretrain.")],
    start: Annotated[Path, typer.Argument(help="The model that it was trained from.")],
    output: Annotated[Path, typer.Option("--output", "-o")],
    start_weight: Annotated[float, typer.Option(min=0, max=1)] = 0.5,
) -> None:
    """Average the weights of MODEL and START. Classes that START lacks keep the weights of MODEL."""
    file = read_model(model)
    network = onnx.load_from_string(file.get_payload(FLOAT_PAYLOAD))
    start_weights = read_weights(read_model(start, file.kind).get_payload(FLOAT_PAYLOAD))
    for tensor in network.graph.initializer:
        values, start_values = numpy_helper.to_array(tensor).copy(), start_weights[tensor.name].numpy()
        values[: len(start_values)] += start_weight * (start_values - values[: len(start_values)])
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    write_model(output, file.kind, file.metadata, {FLOAT_PAYLOAD: network.SerializeToString()}, inputs=[model, start])


if __name__ == "__main__":
    typer.run(average_models)
