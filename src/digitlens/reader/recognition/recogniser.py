"""One CTC network: from a line image to its emissions."""

from typing import NamedTuple

import numpy as np

from digitlens.errors import ModelError
from digitlens.imageops.preprocessing import LINE_HEIGHT, TIME_STEP_WIDTH, normalise_line
from digitlens.reader.network import WEIGHTS_DIRECTORY, Network, read_runnable_model
from digitlens.storage import ModelFile, StrPath

FIRST_RECOGNISER_PATH = WEIGHTS_DIRECTORY / "recogniser.model"
SECOND_RECOGNISER_PATH = WEIGHTS_DIRECTORY / "recogniser-second.model"
_MAX_SIZE = 256  # of a line's height and of a time step, in pixels


class Emissions(NamedTuple):
    """The network's output for each time step of a line."""

    probabilities: np.ndarray  # (steps, classes); class 0 is the CTC blank
    edges: np.ndarray  # (steps, 4): the character's left, top, right and bottom, in crop pixels
    attribute_logits: np.ndarray  # (steps, 3): upside down, sideways, crossed out


class Recogniser:
    """A network with the alphabet and input geometry that its manifest gives.

    `numerals` are characters that fine-tuning added as digits. `classes` maps each character to its class index.
    """

    def __init__(self, model: StrPath | ModelFile = FIRST_RECOGNISER_PATH) -> None:
        file = model if isinstance(model, ModelFile) else read_runnable_model(model, "recogniser")
        self.source, self.metadata = file.source, file.metadata
        self.alphabet, self.temperature = file.metadata.get("alphabet", ""), file.metadata.get("temperature", 1.0)
        self.line_height = file.metadata.get("line_height", LINE_HEIGHT)
        self.time_step_width = file.metadata.get("time_step_width", TIME_STEP_WIDTH)
        if not (
            isinstance(self.alphabet, str)
            and " " in self.alphabet
            and isinstance(self.temperature, float)
            and all(type(size) is int and 0 < size <= _MAX_SIZE for size in (self.line_height, self.time_step_width))
        ):
            raise ModelError("the model's settings are damaged; copy or make it again", source=file.source)
        self.numerals = str(file.metadata.get("numerals", ""))
        self.classes = {character: index for index, character in enumerate(self.alphabet, 1)}
        self._network = Network(file)

    def predict_emissions(self, line: np.ndarray) -> Emissions:
        """Return the emissions for a uint8 `line` of `line_height` rows."""
        height, step_width = self.line_height, self.time_step_width
        padded = np.zeros((height, (line.shape[1] // step_width + 2) * step_width), np.float32)
        padded[:, : line.shape[1]] = normalise_line(line)
        logits, auxiliary_outputs = self._network(padded)
        exponentials = np.exp((logits - logits.max(1, keepdims=True)) / self.temperature)
        edges = auxiliary_outputs[:, :4] * (height / 2)
        edges[:, ::2] += (np.arange(len(edges))[:, None] + 0.5) * step_width
        edges[:, 1::2] += height / 2
        return Emissions(exponentials / exponentials.sum(1, keepdims=True), edges, auxiliary_outputs[:, 4:])
