"""Decoding constrained by a regular expression: the most probable match is chosen, and poor matches are flagged."""

import re
from dataclasses import replace
from functools import lru_cache
from math import prod

import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Token
from digitlens.notation import WrittenNumber, compute_lexical_prior, find_numbers
from digitlens.notation.symbols import THIN_SPACE
from digitlens.reader.recognition.automaton import Automaton
from digitlens.reader.recognition.candidates import Candidate
from digitlens.reader.recognition.ctc import StepSymbols, beam_search, prune_emissions
from digitlens.reader.recognition.decoding import RecognitionPass, Word, decode_words
from digitlens.reader.recognition.tokens import CONFIDENCE_THRESHOLD

_MISMATCH_PRIOR = 0.02  # Prior probability that text violates the pattern; keeps a forced match at low confidence.
_MIN_NUMBER_MATCH = 1e-4  # A number with a lower match probability is left as written.
_MIN_WORD_MATCH = 0.05  # A word needs this match probability to count as a match.
_SEPARATORS = ".,:"
_SEPARATOR_INSERTION = 1e-3  # probability in each blank time step
_SEPARATOR_SUBSTITUTION = 0.03  # probability in place of another separator or a space
_SPACE_DELETION = 0.25
_MAX_GROUP_SIZE = 24
_BEAM_WIDTH = 24
_PUNCTUATION = " .,:;()"
_AFFIXES = re.compile(r"^[^\d.+-]+|\D+$")  # currency signs, brackets and units

_compile_automaton = lru_cache(256)(Automaton)


def _is_number(word: Word) -> bool:
    return bool(word.candidates[0].numbers or word.match_probability)


def _is_match(word: Word) -> bool:
    return word.match_probability > 0.5


def _is_isolated(words: list[Word], start: int, stop: int) -> bool:
    """Return whether `words[start:stop]` has no adjacent mismatched number, of which it could be a part."""
    neighbours = words[max(start - 1, 0) : start] + words[stop:][:1]
    return not any(_is_number(word) and not _is_match(word) for word in neighbours)


class PatternConstraint:
    """The regular expression `pattern` over `alphabet`. Raises UsageError if it is unsupported."""

    def __init__(self, pattern: str, alphabet: str | None) -> None:
        self._automaton = _compile_automaton(pattern, alphabet)
        self._has_letters = any(map(str.isalpha, self._automaton.characters))

    def matches(self, text: str) -> bool:
        return self._automaton.matches(text)

    def validate_token(self, token: Token, match_probability: float = 0.0) -> Token:
        """Return `token` flagged if it is a number that does not match, or one that matches only by force."""
        is_flagged_otherwise = token.flags not in ((), (Flag.LOW_CONFIDENCE,))
        if self.matches(token.text):
            if 0 < match_probability <= 0.5 and token.doubtful and not is_flagged_otherwise:
                return replace(token, is_number=True, flags=(Flag.PATTERN_MISMATCH,))
            return replace(token, is_number=True)
        if not token.is_number:
            return token
        flags = token.flags if is_flagged_otherwise else (Flag.PATTERN_MISMATCH,)
        return replace(token, confidence=token.confidence * _MISMATCH_PRIOR, flags=flags)

    def decode_words(self, source: RecognitionPass) -> list[Word]:
        """Return the words of `source`, each with its best matches first unless a match is too improbable."""
        probabilities, classes = source.emissions.probabilities.copy(), source.recogniser.classes
        if THIN_SPACE in classes:  # A pattern spells every gap as a space.
            probabilities[:, classes[" "]] += probabilities[:, classes[THIN_SPACE]]
            probabilities[:, classes[THIN_SPACE]] = 0
        words = decode_words(source, probabilities)
        if not (self._has_letters or self._automaton.has_spaces) and all(map(self._is_settled, words)):
            return words
        alphabet = source.recogniser.alphabet
        step_symbols = prune_emissions(self._relax_separators(probabilities, alphabet), alphabet, _MIN_NUMBER_MATCH / 4)
        return self._merge_words([self._constrain_word(word, step_symbols) for word in words], step_symbols)

    def _is_settled(self, word: Word) -> bool:
        """Return whether `word` is confidently a match or confidently no number, which needs no constrained search."""
        return word.probability >= CONFIDENCE_THRESHOLD and (
            not word.chosen.numbers or self.matches(word.chosen.result)
        )

    def _relax_separators(self, probabilities: np.ndarray, alphabet: str) -> np.ndarray:
        """Return `probabilities` with a floor for the pattern's separators, which writers omit or substitute."""
        relaxed, space = probabilities.copy(), probabilities[:, alphabet.index(" ") + 1]
        separators = [alphabet.index(separator) + 1 for separator in _SEPARATORS if separator in alphabet]
        expected = [index for index in separators if alphabet[index - 1] in self._automaton.characters]
        relaxed[:, 0] += space
        floor = _SEPARATOR_INSERTION * probabilities[:, 0] + _SEPARATOR_SUBSTITUTION * (
            probabilities[:, separators].sum(1) + space
        )
        relaxed[:, expected] = np.maximum(relaxed[:, expected], floor[:, None])
        if not self._automaton.has_spaces:
            relaxed[:, alphabet.index(" ") + 1] = 0
        return relaxed

    def _accepts_prefix(self, prefix: str) -> bool:
        return any(map(self._automaton.accepts_prefix, (prefix, prefix.strip(_PUNCTUATION), _AFFIXES.sub("", prefix))))

    def _find_match(self, text: str, numerals: str) -> tuple[WrittenNumber, float] | None:
        """Return the number in `text` that matches and the lexical prior of `text`, or None."""
        if self._automaton.matches(text):
            return WrittenNumber.from_span(text, 0, len(text)), 1.0
        numbers = find_numbers(text, numerals)
        if self._has_letters and (stripped := text.strip(_PUNCTUATION)) and self._automaton.matches(stripped):
            return WrittenNumber.from_span(text, start := text.index(stripped), start + len(stripped)), 1.0
        if len(numbers) != 1:
            return None
        number = numbers[0]
        if number.text.endswith("%") and not self._automaton.matches(number.text):
            number = number._replace(
                text=number.text[:-1], end=number.end - 1, source_indices=number.source_indices[:-1]
            )
        return (number, compute_lexical_prior(text, numerals)) if self._automaton.matches(number.text) else None

    def _constrain_word(self, word: Word, step_symbols: list[StepSymbols]) -> Word:
        """Return `word` with the matching candidates in its time steps, or unchanged if they are too improbable."""
        matches: dict[str, Candidate] = {}
        match_probability = 0.0
        for hypothesis in beam_search(step_symbols, word.first_step, word.end_step, _BEAM_WIDTH, self._accepts_prefix):
            if match := self._find_match(hypothesis.text, word.source.recogniser.numerals):
                number, prior = match
                result = number.text
                pooled = matches.get(result, Candidate(result, 0.0, hypothesis, (number,)))
                matches[result] = pooled._replace(probability=pooled.probability + hypothesis.probability * prior)
                match_probability += hypothesis.probability
        weight = sum(candidate.probability for candidate in matches.values())
        if weight < (_MIN_WORD_MATCH if word.candidates and not _is_number(word) else _MIN_NUMBER_MATCH):
            return word
        total = weight + _MISMATCH_PRIOR * max(0.0, 1 - match_probability)
        candidates = [candidate._replace(probability=candidate.probability / total) for candidate in matches.values()]
        if word.candidates and not self.matches(word.candidates[0].result):
            candidates.append(word.candidates[0]._replace(probability=1 - weight / total, numbers=()))
        candidates.sort(key=lambda candidate: -candidate.probability)
        return word._replace(candidates=candidates, match_probability=min(match_probability, 1.0))

    def _merge_words(self, words: list[Word], step_symbols: list[StepSymbols]) -> list[Word]:
        """Merge adjacent `words` where they match better together, as do digits written in separate boxes."""
        merged_words, start = [], 0
        while start < len(words):
            best, count = words[start], 1
            for stop in self._find_group_ends(words, start):
                parts = words[start:stop]
                group = Word([], 1.0, best.source, parts[0].first_step, parts[-1].end_step)
                group = self._constrain_word(group, step_symbols)
                separate_probability = prod(
                    max(part.match_probability, _MISMATCH_PRIOR) for part in parts if _is_number(part)
                )
                spaces_match = _is_match(group) and group.chosen.result.count(" ") == len(parts) - 1
                is_likelier = group.match_probability * _SPACE_DELETION > separate_probability
                if spaces_match or (is_likelier and _is_isolated(words, start, stop)):
                    best, count = group, len(parts)
                    break
            merged_words.append(best)
            start += count
        return merged_words

    def _find_group_ends(self, words: list[Word], start: int) -> list[int]:
        """Return the possible end indices of a group that begins at `start`, longest first."""
        spaced, ends = self._automaton.has_spaces, []
        for stop, last in enumerate(words[start : start + _MAX_GROUP_SIZE], start + 1):
            if not (_is_number(last) or self._has_letters) or (_is_match(last) and not spaced):
                break
            if stop > start + 1 and (spaced or _is_isolated(words, start, stop)):
                ends.append(stop)
        return ends[::-1]
