"""CTC decoding: from per-step class probabilities to the most probable strings."""

from collections.abc import Callable, Iterator
from itertools import permutations
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

_PRUNING_THRESHOLD = 3e-3
_BEAM_WIDTH = 6
_GAP_ODDS = 10
_NON_ADJACENT_DIGIT_PAIRS = {a + b for a, b in permutations("023456789", 2)}  # Too wide to peak in adjacent steps.


class Hypothesis(NamedTuple):
    text: str
    probability: float
    peak_steps: tuple[int, ...]  # the time step of each character


StepSymbols = list[tuple[str, float]]  # one time step's symbols and probabilities; "" is the blank


def prune_emissions(
    probabilities: np.ndarray, alphabet: str, min_probability: float = _PRUNING_THRESHOLD
) -> list[StepSymbols]:
    """Return each time step's symbols whose probability reaches `min_probability`."""
    class_count = probabilities.shape[1]
    indices = (probabilities >= min(min_probability, 1 / class_count)).ravel().nonzero()[0]
    step_symbols: list[StepSymbols] = [[] for _ in range(len(probabilities))]
    for index, value in zip(indices.tolist(), probabilities.take(indices).tolist(), strict=True):
        step, class_index = divmod(index, class_count)
        step_symbols[step].append((alphabet[class_index - 1] if class_index else "", value))
    return step_symbols


def _find_spaces(space: np.ndarray) -> list[tuple[slice, float]]:
    """Return the time steps and total probability of each possible space; one space may span several steps."""
    spaces: list[tuple[slice, float]] = []
    for step in (space > 0.02).nonzero()[0].tolist():
        steps, probability = spaces.pop() if spaces and spaces[-1][0].stop == step else (slice(step, step), 0.0)
        spaces.append((slice(steps.start, step + 1), min(1.0, probability + space.item(step))))
    return spaces


def smooth_space_probabilities(probabilities: np.ndarray, alphabet: str) -> None:
    """Shift three or more ambiguous spaces towards the same decision, modifying `probabilities` in place.

    Evenly spaced digits are either one number or all separate.
    """
    space = probabilities[:, alphabet.index(" ") + 1]
    ambiguous = [(steps, probability) for steps, probability in _find_spaces(space) if 0.05 < probability < 0.97]
    if len(ambiguous) < 3:
        return
    odds = _GAP_ODDS if sum(probability for _, probability in ambiguous) > len(ambiguous) / 2 else 1 / _GAP_ODDS
    for steps, probability in ambiguous:
        peak, removed = steps.start + space[steps].argmax(), space[steps].copy()
        probabilities[steps, 0] += removed
        space[steps] = 0
        space[peak] = min(odds * probability / (odds * probability + 1 - probability), probabilities[peak, 0])
        probabilities[peak, 0] -= space[peak]


def split_at_spaces(probabilities: np.ndarray, alphabet: str) -> Iterator[tuple[int, int, float]]:
    """Yield the first and end time step of each word, and the joint probability of the spaces that bound it."""
    space = probabilities[:, alphabet.index(" ") + 1]
    start, left_probability = 0, 1.0
    for steps, probability in _find_spaces(space):
        if probability > 0.5:
            peak = steps.start + int(space[steps].argmax())
            yield start, peak, left_probability * probability
            start, left_probability = peak + 1, probability
    yield start, len(space), left_probability


_get_path_probability = itemgetter(2)


def _accumulate_prefix(
    beams: dict[str, list], text: str, end_index: int, probability: float, steps: tuple[int, ...]
) -> None:
    if beam := beams.get(text):
        beam[end_index] += probability
        if probability > beam[2]:
            beam[2:] = probability, steps
    elif probability:
        beams[text] = [0.0, probability, probability, steps] if end_index else [probability, 0.0, probability, steps]


def beam_search(
    step_symbols: list[StepSymbols],
    first: int,
    end: int,
    width: int = _BEAM_WIDTH,
    allowed: Callable[[str], bool] | None = None,
) -> list[Hypothesis]:
    """Run prefix beam search over time steps `first` to `end`, summing all alignments of each string.

    `width` is the beam width. If `allowed` is given, only prefixes that it accepts are extended.
    """
    # Each prefix maps to [P(ends in blank), P(ends in symbol), best path's probability, best path's time steps].
    beams: dict[str, list] = {"": [1.0, 0.0, 1.0, ()]}
    all_end_in_blank = True  # If so, a blank-only step changes no prefix and is skipped.
    for step in range(first, end):
        symbols = step_symbols[step]
        is_blank = len(symbols) == 1 and not symbols[0][0]
        if is_blank and all_end_in_blank:
            continue
        all_end_in_blank = is_blank
        next_beams: dict[str, list] = {}
        # Under a constraint, an improbable prefix may be the only one that matches.
        min_probability = (
            0.0 if allowed else _PRUNING_THRESHOLD / 2 * max(map(_get_path_probability, beams.values()), default=0)
        )
        for prefix, (ends_in_blank, ends_in_symbol, _, steps) in beams.items():
            total, last = ends_in_blank + ends_in_symbol, prefix[-1:]
            for symbol, probability in symbols:
                if (joint := total * probability) <= min_probability:
                    continue
                # The two commonest cases create their beams inline, which saves a call.
                if not symbol:
                    if prefix in next_beams:
                        _accumulate_prefix(next_beams, prefix, 0, joint, steps)
                    else:
                        next_beams[prefix] = [joint, 0.0, joint, steps]
                elif symbol == last:
                    _accumulate_prefix(next_beams, prefix, 1, ends_in_symbol * probability, steps)
                    _accumulate_prefix(next_beams, prefix + symbol, 1, ends_in_blank * probability, (*steps, step))
                elif last and steps[-1] == step - 1 and symbol + last in _NON_ADJACENT_DIGIT_PAIRS:
                    # One glyph that might be either digit, not two digits.
                    _accumulate_prefix(next_beams, prefix + symbol, 1, ends_in_blank * probability, (*steps, step))
                    _accumulate_prefix(next_beams, prefix, 1, ends_in_symbol * probability / 2, steps)
                    _accumulate_prefix(
                        next_beams, prefix[:-1] + symbol, 1, ends_in_symbol * probability / 2, (*steps[:-1], step)
                    )
                elif (text := prefix + symbol) in next_beams:
                    _accumulate_prefix(next_beams, text, 1, joint, (*steps, step))
                else:
                    next_beams[text] = [0.0, joint, joint, (*steps, step)]
        if allowed:
            next_beams = {text: beam for text, beam in next_beams.items() if text in beams or allowed(text)}
        beams = (
            next_beams
            if len(next_beams) <= width
            else dict(sorted(next_beams.items(), key=lambda b: -b[1][0] - b[1][1])[:width])
        )
    hypotheses = [Hypothesis(text, beam[0] + beam[1], beam[3]) for text, beam in beams.items()]
    return sorted(hypotheses, key=attrgetter("probability"), reverse=True)
