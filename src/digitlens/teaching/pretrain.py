"""The command that trains the bundled networks: `python -m digitlens.teaching.pretrain --help`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from digitlens.training.config import NetworkKind, RunConfig
from digitlens.training.line_geometry import write_geometries
from digitlens.training.pretraining import run_pretraining
from digitlens.training.sources import GEOMETRY_FILE


def pretrain(
    kind: NetworkKind,
    run: Annotated[Path, typer.Argument(help="Directory for the checkpoint and the model. A run found there resumes.")],
    steps: Annotated[
        int, typer.Option(min=1, help="Length of the whole run; the learning rate falls over most of it.")
    ],
    seconds: Annotated[float | None, typer.Option(min=1, help="Length of the run, if that comes first.")] = None,
    glyphs: Annotated[Path | None, typer.Option(help="Directory of glyph sets; see the model card.")] = None,
    data: Annotated[Path | None, typer.Option(help="Directory of real lines and pages; see the model card.")] = None,
    fonts: Annotated[Path | None, typer.Option(help="Directory of fonts, instead of the system's.")] = None,
    words: Annotated[Path | None, typer.Option(help="Word list, instead of the system's.")] = None,
    start: Annotated[Path | None, typer.Option(help="Begin from this model's weights, not from random ones.")] = None,
    large: Annotated[bool, typer.Option(help="Also train the large recogniser and distil it into the small.")] = False,
    large_start: Annotated[Path | None, typer.Option(help="Like --start, for the large recogniser.")] = None,
    rate: Annotated[float, typer.Option(help="Peak learning rate.")] = 2e-3,
    batch_scale: Annotated[float, typer.Option(min=0.1, help="Batch size, relative to one that suits a CPU.")] = 1.0,
    seed: int = 0,
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    threads: Annotated[int, typer.Option(min=1, help="Threads for the network.")] = 1,
    workers: Annotated[int, typer.Option(min=0, help="Extra processes that generate samples.")] = 0,
) -> None:
    """Train the detector or the recogniser, and write RUN/KIND.model as it goes."""
    is_recogniser = kind is NetworkKind.RECOGNISER
    config = RunConfig(
        kind,
        steps,
        seconds,
        learning_rate=rate,
        batch_scale=batch_scale,
        seed=seed,
        glyph_directory=glyphs,
        data_directory=data,
        font_directory=fonts,
        word_list=words,
        start=start,
        train_large=large and is_recogniser,
        large_start=large_start,
    )
    if data and is_recogniser and not (run / GEOMETRY_FILE).exists():
        write_geometries(data / "lines", run / GEOMETRY_FILE)
    run_pretraining(config, run, partial(print, file=sys.stderr, flush=True), device, threads, workers)


if __name__ == "__main__":
    typer.run(pretrain)
