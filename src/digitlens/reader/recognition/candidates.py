"""Merges and ranks the candidate strings for one word, from one or several recognition passes."""

from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import NamedTuple

from digitlens.notation import WrittenNumber, compute_lexical_prior, compute_value_key, find_numbers
from digitlens.reader.recognition.ctc import Hypothesis

_MIN_NUMBER_FRACTION = 0.35  # Above this probability a number is reported, even if a word is more probable.


class Candidate(NamedTuple):
    """The pooled hypotheses with one value, such as `1.2`, `1,2`, `$1.2` and `1.2*`."""

    result: str  # the canonical text of its numbers, or the word if it has none
    probability: float
    best: Hypothesis
    numbers: tuple[WrittenNumber, ...]  # in `best.text`


def _compute_pooling_key(candidate: Candidate) -> str | tuple[str, ...]:
    return tuple([compute_value_key(number.text) for number in candidate.numbers]) or candidate.result


def merge_candidates(candidates: Iterable[Candidate], total: float) -> list[Candidate]:
    """Merge `candidates` of equal value, divide their probabilities by `total`, and sort them in descending order."""
    # For each value: its total probability, and its most probable candidate.
    pools: dict[str | tuple[str, ...], list] = {}
    for candidate in sorted(candidates, key=attrgetter("probability"), reverse=True):
        pools.setdefault(_compute_pooling_key(candidate), [0.0, candidate])[0] += candidate.probability
    ranked = sorted(pools.values(), key=itemgetter(0), reverse=True)
    return [Candidate(best.result, weight / total, best.best, best.numbers) for weight, best in ranked]


def pool_candidates(hypotheses: list[Hypothesis], numerals: str) -> list[Candidate]:
    """Weight `hypotheses` by their lexical prior, and merge those of equal value. `numerals` are extra digits."""
    # Pruned probability stays in the denominator, and a string with a low prior never reaches probability 1.
    candidates, pruned_probability = [], 1.0
    for hypothesis in hypotheses:
        text, probability, _ = hypothesis
        numbers, prior = find_numbers(text, numerals), compute_lexical_prior(text, numerals)
        result = " ".join([number.text for number in numbers]) or text.strip()
        candidates.append(Candidate(result, probability * prior, hypothesis, numbers))
        pruned_probability -= probability * (1 - 0.01 * (1 - prior**0.5))
    return merge_candidates(
        candidates, sum(candidate.probability for candidate in candidates) + max(pruned_probability, 0.0)
    )


def select_candidate(candidates: list[Candidate]) -> Candidate:
    """Return the first of the sorted `candidates`, or the best numeric one if numbers are probable enough."""
    if candidates[0].numbers:
        return candidates[0]
    numeric = [candidate for candidate in candidates if candidate.numbers]
    # On illegible input the candidates hold little of the probability, so it is normalised over them.
    number_fraction = sum(c.probability for c in numeric) / (sum(c.probability for c in candidates) + 1e-9)
    return numeric[0] if number_fraction > _MIN_NUMBER_FRACTION else candidates[0]
