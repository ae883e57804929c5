"""The command that prepares a trained network for reading: `python -m digitlens.teaching.finishing --help`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from digitlens.nets.quantising import quantise_network
from digitlens.storage import read_model, write_model
from digitlens.storage.models import FLOAT_PAYLOAD, INT8_PAYLOAD
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.lines import draw_line
from digitlens.synthesis.scribe import Scribe
from digitlens.training.line_batches import build_calibration_inputs
from digitlens.training.page_batches import generate_page_batches

_DETECTOR_BATCH_COUNT = 5


def finish_model(
    model: Annotated[Path, typer.Argument(help="A detector or recogniser made by digitlens.teaching.pretrain.")],
    output: Annotated[Path, typer.Option("--output", "-o")],
    glyphs: Annotated[Path | None, typer.Option(help="Directory of glyph sets; see the model card.")] = None,
    lines: Annotated[int, typer.Option(min=100, help="How many lines set a recogniser's 8-bit ranges.")] = 350,
    keep_float: Annotated[bool, typer.Option(help="Keep the weights that further training starts from.")] = True,
    second_weight: Annotated[
        float, typer.Option(min=0, help="Weight of the bundled second recogniser's passes against this one's.")
    ] = 0.0,
    seed: int = 0,
) -> None:
    """Add the 8-bit copy of the network that reading runs."""
    rng, renderer, file = Dice(f"finishing/{seed}"), Scribe(glyphs), read_model(model)
    if file.kind == "detector":
        inputs = [
            tile[0]
            for batch in islice(generate_page_batches(rng, renderer), _DETECTOR_BATCH_COUNT)
            for tile in batch.pages
        ]
    else:
        inputs = build_calibration_inputs([draw_line(rng, renderer).pixels for _ in range(lines)])
    payloads = {FLOAT_PAYLOAD: file.get_payload(FLOAT_PAYLOAD)} if keep_float else {}
    payloads[INT8_PAYLOAD] = quantise_network(file.get_payload(FLOAT_PAYLOAD), inputs)
    metadata = file.metadata | ({"second_weight": second_weight} if second_weight else {})
    write_model(output, file.kind, metadata, payloads, inputs=[model])


if __name__ == "__main__":
    typer.run(finish_model)
