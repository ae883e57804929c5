"""Splits a word's characters into number and word tokens, and rewrites a number's text."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from statistics import median

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Character, Token
from digitlens.notation import WrittenNumber, find_numbers

_STRAY_PUNCTUATION = ".,-—:;='\"_"
_MAX_TYPESET_DEVIATION = 0.05  # of the tops and bottoms of printed digits, in digit heights
_MAX_HYPHEN_WIDTH, _MAX_MINUS_WIDTH, _MAX_EM_DASH_WIDTH = 0.65, 0.85, 1.7  # in digit heights


def get_digit_boxes(token: Token) -> list[Box]:
    return [character.box for character in token.characters if character.text.isdecimal()] or [token.box]


def measure_height(token: Token) -> float:
    return median(box.height for box in get_digit_boxes(token))


def is_typeset(digit_boxes: Sequence[Box], max_deviation: float = _MAX_TYPESET_DEVIATION) -> bool:
    """Return whether `digit_boxes` are aligned at the top and at the bottom, as printed digits are."""
    tolerance = max_deviation * median(box.height for box in digit_boxes) + 1.2  # Boxes are rounded to pixels.
    tops, bottoms = [box.top for box in digit_boxes], [box.bottom for box in digit_boxes]
    return max(max(tops) - min(tops), max(bottoms) - min(bottoms)) <= tolerance


def split_token_spans(text: str, numbers: Sequence[WrittenNumber]) -> Iterator[WrittenNumber | slice]:
    """Yield the `numbers` in `text` and a slice for each word between them, skipping stray punctuation."""
    position = 0
    for number in (*numbers, None):
        for word in text[position : number.start if number else len(text)].split():
            position = text.index(word, position) + len(word)
            if not numbers or word.strip(_STRAY_PUNCTUATION):
                yield slice(position - len(word), position)
        if number:
            yield number
            position = number.end


def build_number_token(number: WrittenNumber, characters: Sequence[Character], confidence: float) -> Token:
    """Return the token for `number`, which was found in the text of `characters`."""
    written = characters[number.start : number.end]
    canonical = [
        source if (source := characters[index]).text == symbol else Character(symbol, source.confidence, source.box)
        for symbol, index in zip(number.text, number.source_indices, strict=True)
    ]
    box = Box.from_boxes(character.box for character in written)
    return Token(
        number.text, confidence, box, canonical, unit=number.unit, qualifier=number.qualifier, footnote=number.footnote
    )


def split_word(
    characters: Sequence[Character], confidence: float, numbers: Sequence[WrittenNumber] | None = None
) -> list[Token]:
    """Return the numbers and words in `characters`, each of which is one code point.

    `numbers` overrides the numbers that `find_numbers` would find. A unit or footnote is also a word.
    """
    text = "".join(character.text for character in characters)
    tokens = []
    for part in split_token_spans(text, find_numbers(text) if numbers is None else numbers):
        if isinstance(part, slice):
            box = Box.from_boxes(character.box for character in characters[part])
            tokens.append(Token(text[part], confidence, box, list(characters[part]), is_number=False))
        else:
            tokens.append(token := build_number_token(part, characters, confidence))
            if text[part.end - 1] == "-" == part.text[0] and part.text[1:].isdecimal():
                _remove_trailing_filler(token)
            elif part.start == 1 and text[0] == "—" and not text.endswith(("-", "—")):
                _add_em_dash_sign(token, characters[0])
    return tokens


def _remove_trailing_filler(token: Token) -> None:
    """Remove the sign of an integer with a trailing dash unless it is printed: by hand, the dash is a filler."""
    dash, *digits = token.characters
    boxes, width = get_digit_boxes(token), dash.box.width / measure_height(token)
    if width > _MAX_MINUS_WIDTH or not is_typeset(boxes, 2 * _MAX_TYPESET_DEVIATION):
        token.text, token.characters, token.box = token.text[1:], digits, Box.from_boxes(boxes)
    elif width > _MAX_HYPHEN_WIDTH or not is_typeset(boxes):
        _flag_ambiguous_sign(token)


def _add_em_dash_sign(token: Token, dash: Character) -> None:
    """Make the em `dash` before a printed number its sign, as in old tables."""
    is_short = dash.box.width <= _MAX_EM_DASH_WIDTH * measure_height(token)
    if is_short and token.text[0] not in "-+(" and not token.qualifier and is_typeset(get_digit_boxes(token)):
        if token.text.isdecimal():
            _flag_ambiguous_sign(token)
        token.text, token.box = f"-{token.text}", Box.from_boxes([dash.box, token.box])
        token.characters.insert(0, Character("-", dash.confidence, dash.box))


def _flag_ambiguous_sign(token: Token) -> None:
    """Flag a recognised `token`: neat handwriting with a filler can pass for print with a sign."""
    if token.confidence < 1:
        token.add_flag(Flag.AMBIGUOUS_SIGN)


def list_characters(token: Token) -> list[Character]:
    """Return one character for each code point of `token.text`, with the token's box if it has no better one."""
    if len(token.characters) == len(token.text):
        return token.characters
    return [Character(symbol, token.confidence, token.box) for symbol in token.text]


def replace_text(token: Token, text: str) -> None:
    """Set the text of `token` to a similar `text`. An inserted character gets a thin box beside its neighbour."""
    old, characters = list_characters(token), []
    for operation, start, end, new_start, new_end in SequenceMatcher(None, token.text, text, False).get_opcodes():
        if operation == "equal":
            characters += old[start:end]
            continue
        anchor = old[min(start, len(old) - 1)].box
        box = (
            anchor
            if start < end
            else anchor._replace(left=anchor.left if start < len(old) else anchor.right - 1, width=1)
        )
        characters += [Character(symbol, token.confidence, box) for symbol in text[new_start:new_end]]
    token.text, token.characters = text, characters
