"""Recovers separate handwritten digits that were recognised as rings or letters."""

from collections.abc import Sequence

from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Character, Token
from digitlens.reader.detection.false_positives import RecognisedRegion

_MIN_DIGIT_COUNT, _MIN_DIGIT_FRACTION = 4, 0.7  # of a page's tokens
_MIN_PROBABILITY = 0.02


def _prefer_digit(token: Token) -> Token:
    digits = [other for other in token.alternatives if len(other.text) == 1 and other.text.isdecimal()]
    if token.text == "○":  # A round 0 and a ring have the same shape, so only the page can tell.
        digits = [Alternative("0", 0.5 * token.confidence)]
    if token.is_number or len(token.text) > 1 or not digits or digits[0].confidence < _MIN_PROBABILITY:
        return token
    text, confidence = digits[0].text, digits[0].confidence
    characters = [Character(text, min(confidence + token.confidence, 1.0), token.box)]
    alternatives = [Alternative(token.text, token.confidence)]
    return Token(text, confidence, token.box, characters, alternatives, flags=(Flag.LOW_CONFIDENCE,))


def recover_lone_digits(results: Sequence[RecognisedRegion]) -> list[RecognisedRegion]:
    """On a page of single digits, return each single symbol that may be a digit as that digit, flagged."""
    tokens = [token for result in results for token in result.tokens]
    digit_count = sum(len(token.text) == 1 and token.text.isdecimal() for token in tokens)
    if digit_count < max(_MIN_DIGIT_COUNT, _MIN_DIGIT_FRACTION * len(tokens)):
        return list(results)
    return [result._replace(tokens=[_prefer_digit(token) for token in result.tokens]) for result in results]
