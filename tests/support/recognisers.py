"""A recogniser whose emissions are scripted, for tests of decoding."""

import numpy as np

from digitlens.reader.recognition.recogniser import Emissions, Recogniser
from digitlens.synthesis.alphabet import ALPHABET


class ScriptedRecogniser(Recogniser):
    """Emits `symbols`: for each position, a character or a distribution over characters."""

    def __init__(self, symbols, **metadata):
        self.symbols, self.metadata, self.call_count = list(symbols), metadata, 0
        self.source, self.alphabet, self.numerals = "scripted", ALPHABET, ""
        self.line_height, self.time_step_width = 32, 4
        self.classes = {character: index for index, character in enumerate(ALPHABET, 1)}

    def predict_emissions(self, line):
        self.call_count += 1
        probabilities = np.full((3 * len(self.symbols) + 1, len(self.alphabet) + 1), 1e-9)
        probabilities[:, 0] = 1
        for index, symbol in enumerate(self.symbols):
            probabilities[3 * index + 1, 0] = 1e-9
            for character, probability in ({symbol: 1} if isinstance(symbol, str) else symbol).items():
                probabilities[3 * index + 1, self.classes.get(character, 0)] = probability
        edges = 4.0 * np.arange(len(probabilities))[:, None] * [1, 0, 1, 0] + [0, 5, 10, 27]
        return Emissions(probabilities, edges, np.full((len(edges), 3), -20.0))
