"""Applies a pattern to the words of a text layer. Their text is certain, so the pattern only groups and flags them."""

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Character, Token
from digitlens.images.text_layer import Glyphs
from digitlens.reader.recognition.patterns import PatternConstraint
from digitlens.reader.text_layer.words import Word, measure_word_gap

_MAX_GROUP_SIZE = 24
# In font sizes: the widest word space, and the widest gap between single characters in the boxes of a form.
_MAX_WORD_GAP, _MAX_BOX_GAP = 0.9, 2.0


def apply_pattern(
    pattern: str, words: list[Word], tokens_by_word: list[list[Token]], glyphs: Glyphs, glyph_boxes: list[Box]
) -> list[Token]:
    """Return the tokens of `words`: one number for each match, and a flag on every other number."""
    constraint, tokens, start = PatternConstraint(pattern, None), [], 0
    while start < len(words):
        stop = start + 1
        while stop < min(len(words), start + _MAX_GROUP_SIZE) and _is_adjacent(words[stop - 1], words[stop], glyphs):
            stop += 1
        # A word whose number matches keeps its own tokens, which have the unit and the footnote.
        has_match = any(token.is_number and constraint.matches(token.text) for token in tokens_by_word[start])
        for end in range(stop, start + has_match, -1):
            if match := _match_words(constraint, words[start:end], glyph_boxes):
                tokens.append(match)
                break
        else:
            tokens += map(constraint.validate_token, tokens_by_word[start])
            end = start + 1
        start = end
    return tokens


def _is_adjacent(left: Word, right: Word, glyphs: Glyphs) -> bool:
    max_gap = _MAX_BOX_GAP if len(left.text) == len(right.text) == 1 else _MAX_WORD_GAP
    return measure_word_gap(left, right, glyphs) < max_gap


def _match_words(constraint: PatternConstraint, words: list[Word], glyph_boxes: list[Box]) -> Token | None:
    """Return `words` as one number if they match, with spaces between them or, if single characters, without."""
    texts = [word.text for word in words]
    for separator in (" ", "") if len(words) > 1 and max(map(len, texts)) == 1 else (" ",):
        whole = separator.join(texts)
        stripped = whole.rstrip(".,:;")
        # Brackets around digits alone may be a sign.
        stripped = stripped.strip("()") if any(map(str.isalpha, whole)) else stripped.removesuffix("%")
        if text := next(filter(constraint.matches, (whole, stripped)), ""):
            rows = [row for word in words for row in word.rows + word.rows[-1:] * len(separator)][whole.index(text) :]
            characters = [Character(symbol, 1.0, glyph_boxes[row]) for symbol, row in zip(text, rows, strict=False)]
            flags = (Flag.CUT_OFF,) if words[0].is_start_hidden or words[-1].is_end_hidden else ()
            return Token(text, 1.0, Box.from_boxes(character.box for character in characters), characters, flags=flags)
    return None
