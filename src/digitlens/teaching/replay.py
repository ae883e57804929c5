"""The command that generates the bundled replay lines: `python -m digitlens.teaching.replay --help`."""

from pathlib import Path
from typing import Annotated

import typer

from digitlens.synthesis.dice import Dice
from digitlens.synthesis.display_lines import draw_display_line
from digitlens.synthesis.lines import draw_line
from digitlens.synthesis.scribe import Scribe
from digitlens.training.replay import REPLAY_PATH, save_replay

_DISPLAY_FRACTION = 0.08


def generate_replay(
    glyphs: Annotated[Path, typer.Argument(exists=True, help="Directory of glyph sets; see the model card.")],
    output: Annotated[Path, typer.Option("--output", "-o")] = REPLAY_PATH,
    lines: Annotated[int, typer.Option(min=1, max=50_000)] = 7500,
    seed: int = 0,
) -> None:
    """Generate the replay lines with the generator that trained the bundled recogniser."""
    rng, renderer = Dice(f"replay/{seed}"), Scribe(glyphs)
    generators = (draw_display_line if rng.bernoulli(_DISPLAY_FRACTION) else draw_line for _ in range(lines))
    save_replay([generate(rng, renderer) for generate in generators], output)


if __name__ == "__main__":
    typer.run(generate_replay)
