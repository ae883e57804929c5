"""Builds tokens, with boxes, alternatives and flags, from decoded words."""

from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Box, Character, Token
from digitlens.reader.number_tokens import split_word
from digitlens.reader.recognition.decoding import Word
from digitlens.reader.recognition.evidence import Evidence

CONFIDENCE_THRESHOLD = 0.9
_MAX_ALTERNATIVES = 3


def _find_flags(word: Word, confidence: float) -> tuple[Flag, ...]:
    rotation_probability, crossed_out_probability = word.get_attribute_probabilities()
    if crossed_out_probability > 0.5:
        return (Flag.CROSSED_OUT,)
    if rotation_probability > 0.5:
        return (Flag.NOT_UPRIGHT,)
    return (Flag.LOW_CONFIDENCE,) if confidence < CONFIDENCE_THRESHOLD else ()


def build_tokens(word: Word, confidence: float, evidence: Evidence | None) -> list[Token]:
    """Return the numbers and words in the chosen candidate of `word`."""
    chosen, source, flags = word.chosen, word.source, _find_flags(word, confidence)
    text, _, peak_steps = chosen.best
    others = [other for other in word.candidates if other is not chosen and other.result][:_MAX_ALTERNATIVES]
    characters = [
        Character(symbol, source.get_character_probability(symbol, step), Box._make(source.page_boxes[step]))
        for symbol, step in zip(text, peak_steps, strict=True)
    ]
    tokens = split_word(characters, confidence, chosen.numbers)
    is_single_number = len(chosen.numbers) == 1
    for token in tokens:
        token.flags, token.evidence = (*flags, *token.flags), evidence
        if token.text == chosen.result or (token.is_number and is_single_number):
            token.alternatives = [Alternative(c.result, c.probability) for c in others if c.result != token.text]
    return tokens
