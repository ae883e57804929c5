"""The sources of training samples, and their weighted mixture."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

import cv2

from digitlens.nets.detector import PageBatch
from digitlens.nets.recogniser import LineBatch
from digitlens.synthesis.alphabet import ALPHABET
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.display_lines import draw_display_line
from digitlens.synthesis.lines import LineSample, draw_line
from digitlens.synthesis.scribe import Scribe
from digitlens.training.config import RunConfig
from digitlens.training.corpus import RealLine, read_corpus
from digitlens.training.line_batches import generate_line_batches
from digitlens.training.page_batches import generate_page_batches
from digitlens.training.real_lines import LineGeometry, RealLineSource
from digitlens.training.replay import load_replay

LineSource = Callable[[Dice], LineSample]

GEOMETRY_FILE = "line-geometry.json"
_PHOTOGRAPHED_SOURCES = ("water_meters", "meter_wheels", "lcd_digits")


def build_renderer(config: RunConfig) -> Scribe:
    fonts = {"font_directories": [config.font_directory]} if config.font_directory else {}
    return Scribe(config.glyph_directory, word_list=config.word_list, **fonts)


def load_real_lines(
    config: RunConfig, run_directory: Path, validation: bool
) -> dict[str, list[tuple[RealLine, LineGeometry]]]:
    """Return, by source, the training or the `validation` lines with the geometry cached in `run_directory`."""
    lines_by_source = defaultdict(list)
    if config.data_directory:
        geometries = json.loads((run_directory / GEOMETRY_FILE).read_bytes())
        for line in read_corpus(config.data_directory / "lines"):
            if line.is_validation == validation:
                lines_by_source[line.source].append((line, LineGeometry(*geometries[line.key])))
    return lines_by_source


def build_line_sources(config: RunConfig, run_directory: Path) -> dict[str, LineSource]:
    """Return the sources that `config.mixture` gives a weight and that `config` provides data for."""
    renderer, replay = build_renderer(config), load_replay() if config.mixture.get("replay") else []
    sources: dict[str, LineSource] = {
        "generator": partial(draw_line, renderer=renderer),
        "displays": partial(draw_display_line, renderer=renderer),
        "replay": lambda rng: rng.choice(replay),
    }
    for name, lines in load_real_lines(config, run_directory, validation=False).items():
        sources[name] = RealLineSource(lines, name in _PHOTOGRAPHED_SOURCES)
    return {name: source for name, source in sources.items() if config.mixture.get(name)}


def mix_sources(rng: Dice, sources: dict[str, LineSource], weights: dict[str, float]) -> Iterator[LineSample]:
    choices, cumulative_weights = list(sources.values()), list(accumulate(weights[name] for name in sources))
    while True:
        yield rng.choices(choices, cum_weights=cumulative_weights)[0](rng)


def generate_recogniser_batches(
    config: RunConfig, run_directory: Path, seed: str, column_count: int, worker_index: int
) -> Iterator[LineBatch]:
    cv2.setNumThreads(1)
    samples = mix_sources(Dice(f"{seed}/{worker_index}"), build_line_sources(config, run_directory), config.mixture)
    return generate_line_batches(samples, ALPHABET, column_count)


def generate_detector_batches(config: RunConfig, seed: str, tile_count: int, worker_index: int) -> Iterator[PageBatch]:
    cv2.setNumThreads(1)
    rng = Dice(f"{seed}/{worker_index}")
    return generate_page_batches(rng, build_renderer(config), tile_count, config.data_directory)
