"""Decodes the emissions of one recognition pass into words with ranked candidates."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from digitlens.reader.recognition.candidates import Candidate, pool_candidates, select_candidate
from digitlens.reader.recognition.ctc import beam_search, prune_emissions, smooth_space_probabilities, split_at_spaces
from digitlens.reader.recognition.recogniser import Emissions, Recogniser
from digitlens.reader.regions import LineCrop


class RecognitionPass:
    """The `emissions` of `recogniser` for `crop`. `weight` is their weight in an average of passes."""

    def __init__(self, recogniser: Recogniser, crop: LineCrop, emissions: Emissions, weight: float = 1.0) -> None:
        self.recogniser, self.crop, self.emissions, self.weight = recogniser, crop, emissions, weight

    @cached_property
    def page_boxes(self) -> list[list[int]]:
        """The left, top, width and height of each time step's character on the page."""
        return self.crop.map_boxes_to_page(self.emissions.edges).tolist()

    def get_character_probability(self, character: str, step: int) -> float:
        """Return the probability that `character` peaks at `step` or beside it."""
        nearby = self.emissions.probabilities[max(step - 1, 0) : step + 2, self.recogniser.classes[character]]
        return min(sum(nearby.tolist()), 1.0)


class _WordFields(NamedTuple):
    candidates: list[Candidate]  # in descending order of probability
    boundary_probability: float  # of the spaces at its sides
    source: RecognitionPass
    first_step: int
    end_step: int
    match_probability: float = 0.0  # that it matches the pattern; 0 if none was imposed on it
    members: tuple[Word, ...] = ()  # the words of single passes, if it is their average


class Word(_WordFields):
    """The text between two spaces. Positions refer to `source`, the pass that read the chosen candidate best."""

    @cached_property
    def chosen(self) -> Candidate:
        if self.match_probability:
            return next((candidate for candidate in self.candidates if candidate.numbers), self.candidates[0])
        return select_candidate(self.candidates)

    @property
    def probability(self) -> float:
        return self.candidates[0].probability * self.boundary_probability

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The page x of the centres of the first and last characters."""
        steps, crop = self.chosen.best.peak_steps, self.source.crop
        step_width = self.source.recogniser.time_step_width
        return crop.to_page_x((steps[0] + 0.5) * step_width), crop.to_page_x((steps[-1] + 0.5) * step_width)

    def get_attribute_probabilities(self) -> tuple[float, float]:
        """Return the probabilities that the word is rotated, and that it is crossed out."""
        return self._attribute_probabilities

    @cached_property
    def _attribute_probabilities(self) -> tuple[float, float]:
        steps = self.chosen.best.peak_steps
        logits = self.source.emissions.attribute_logits.take(steps, axis=0)
        upside_down, sideways, crossed_out = (
            0.5 + 0.5 * sum(values) / len(steps) for values in np.tanh(logits.T / 2).tolist()
        )
        return min(1.0, upside_down + sideways), crossed_out


def decode_words(source: RecognitionPass, probabilities: np.ndarray | None = None) -> list[Word]:
    """Return the non-empty words of `source`, from `probabilities` if they replace its own."""
    probabilities = source.emissions.probabilities if probabilities is None else probabilities
    alphabet, words = source.recogniser.alphabet, []
    smooth_space_probabilities(probabilities, alphabet)
    step_symbols = prune_emissions(probabilities, alphabet)
    for first, end, boundary_probability in split_at_spaces(probabilities, alphabet):
        candidates = pool_candidates(beam_search(step_symbols, first, end), source.recogniser.numerals)
        if candidates and select_candidate(candidates).result:
            words.append(Word(candidates, boundary_probability, source, first, end))
    return words
