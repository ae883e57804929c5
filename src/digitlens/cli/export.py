"""`digitlens export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from digitlens.cli import common_options
from digitlens.cli.console import print_status
from digitlens.errors import ModelError


def export(
    model: common_options.Model,
    output: Annotated[Path, Option("--output", "-o", metavar="ONNX", help="Where to write the ONNX model.")],
) -> None:
    """Convert a saved classifier to ONNX, with its preprocessing and labels.

    The input is a stack of uint8 `images`; the outputs are `label` and `probabilities`.
    """
    from digitlens import exporting, storage
    from digitlens.classifiers import saving

    storage.check_output(output, [model])
    fitted = saving.load(model)
    try:
        exporting.export(fitted, output)
    except ModelError as error:
        raise ModelError(error.cause, source=model) from error
    print_status(f"Wrote {output}")
