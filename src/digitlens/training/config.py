"""The settings of a training run, which are saved in its directory."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from digitlens.storage import write_text


class NetworkKind(StrEnum):
    DETECTOR = "detector"
    RECOGNISER = "recogniser"


# Relative numbers of lines. The names after the first three are those of zip files in the corpus.
DEFAULT_MIXTURE = {
    "generator": 72.0,
    "displays": 8.0,
    "replay": 0.0,
    "daily_rainfall": 12.0,
    "notaries": 9.0,
    "austrian_newspapers": 3.0,
    "water_meters": 2.0,
    "dhsd": 1.0,
    "meter_wheels": 1.0,
    "lectaurep_marriages": 0.7,
    "tapus": 0.6,
    "copiste": 0.5,
    "lyon_tables": 0.5,
    "lcd_digits": 0.3,
    "ehri": 0.25,
    "timeus": 0.15,
    "cremma_wikipedia": 0.08,
}


@dataclass(frozen=True)
class RunConfig:
    kind: NetworkKind
    steps: int
    seconds: float | None = None  # of training, if that ends the run before `steps`
    learning_rate: float = 2e-3
    batch_scale: float = 1.0  # 1 suits a CPU: 5,120 columns of lines, or 6 page tiles
    seed: int = 0
    glyph_directory: Path | None = None
    data_directory: Path | None = None  # holds lines/ and notary_pages/
    font_directory: Path | None = None
    word_list: Path | None = None
    start: Path | None = None  # a model whose weights initialise the network
    train_large: bool = False  # Also train the large recogniser, and distil it into the small one.
    large_start: Path | None = None
    mixture: dict[str, float] = field(default_factory=DEFAULT_MIXTURE.copy)

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), indent=1, default=str) + "\n")
