"""The recognition result of one cell or field."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from digitlens.document.flags import Flag, parse_reason
from digitlens.document.records import Box, Cell, CellStatus, Token
from digitlens.reader.cell_content import CellContent
from digitlens.reader.layout.numbers.joining import join_numbers
from digitlens.reader.recognition.cascade import RegionRecogniser
from digitlens.reader.recognition.tokens import CONFIDENCE_THRESHOLD

_DIGIT_LIKE = set("BDGIOSTZbloqsz")
_OLD_STYLE_DIGITS = re.compile(r"[IlOo]{1,4}")  # Old-style 1 and 0 have the shapes of these letters.
_BRACKETED = re.compile(r"\[? ?([^][ ]+) ?\]?")  # Either bracket may have been missed.
_WORD = re.compile(r"[^\W\d]{3}")
_LEADERS = re.compile(r"(?:^|(?<=\w) ?)(?:[.·…] ?){3,}")
_MIN_DIGIT_HEIGHT = 0.55  # in text heights; smaller content is a dash, ditto mark or dot
_MIN_ZERO_HEIGHT = 0.35  # Handwritten zeros are often much smaller than other digits.
_MAX_TOUCHING_GAP, _MAX_DIGIT_GAP = 0.25, 1.0  # in text heights
_DASH_CONFIDENCE = 0.99


def _are_touching(first: Token, second: Token, max_gap: float) -> bool:
    height = max(first.box.height, second.box.height)
    return -0.5 * height < second.box.left - first.box.right < max_gap * height and second.box.top < first.box.bottom


def _is_attached_symbol(first: Token, second: Token) -> bool:
    symbol, number = (second, first) if first.is_number else (first, second)
    is_candidate = first.is_number != second.is_number and len(symbol.text) == 1 and symbol.confidence < 1
    return is_candidate and symbol.text not in (number.unit, number.footnote) and _are_touching(first, second, 0.4)


def _is_stray_letter(first: Token, second: Token) -> bool:
    return not _DIGIT_LIKE.isdisjoint((first.text, second.text)) and _is_attached_symbol(first, second)


def _is_line_residue(token: Token) -> bool:
    """Return whether `token` is a part of a ruling line or a speck that was recognised as a symbol."""
    is_symbol = len(token.text) == 1 and token.text in "|↑↓"
    return is_symbol and token.confidence < (1 if token.text == "|" else CONFIDENCE_THRESHOLD)


@dataclass(slots=True)
class CellResult:
    """The `tokens` of one cell, whether it has foreground even without tokens, and the `reason` for any flag."""

    tokens: list[Token]
    has_foreground: bool = False
    reason: str | None = None

    def __post_init__(self) -> None:
        numbers = self.numbers
        if any(Flag.CROSSED_OUT in token.flags for token in self.tokens):
            self.reason = Flag.CROSSED_OUT
        elif len(numbers) > 1 and len(numbers) == len(self.tokens) and self.confidence < 1:
            self.reason = Flag.MULTIPLE_NUMBERS
        elif reasons := [number.reason for number in numbers if number.flags]:
            self.reason = reasons[0]
        elif any(_is_stray_letter(*pair) for pair in pairwise(self.tokens)):
            self.reason = Flag.STRAY_LETTER

    @classmethod
    def from_content(cls, content: CellContent, recogniser: RegionRecogniser) -> Self:
        if content.is_dash:
            return cls([Token("-", _DASH_CONFIDENCE, content.box, is_number=False)], has_foreground=True)
        tokens = join_numbers(recogniser.recognise(content.image, content.region))
        size = content.box.height / content.text_height
        is_confident = any(t.confidence > 0.97 and len(t.text) > 2 for t in tokens)
        is_zero = size > _MIN_ZERO_HEIGHT and [token.text for token in tokens] == ["0"]
        if size < _MIN_DIGIT_HEIGHT and not (is_confident or is_zero):
            return cls([token for token in tokens if not token.is_number], has_foreground=True)
        return cls(tokens, has_foreground=True, reason=None if tokens else Flag.UNREADABLE)

    @property
    def numbers(self) -> list[Token]:
        return [token for token in self.tokens if token.is_number]

    @property
    def number(self) -> str:
        return " ".join(token.text for token in self.numbers)

    @property
    def confidence(self) -> float:
        return min(
            (token.confidence for token in self.numbers or self.tokens), default=0.0 if self.has_foreground else 1.0
        )

    @property
    def is_numeric(self) -> bool:
        """Whether the cell has a number and no word but short marks and units: a value, not a label."""
        return bool(self.numbers) and not any(_WORD.search(token.text) for token in self.tokens if not token.is_number)

    @property
    def may_be_number(self) -> bool:
        """Whether the cell is numeric, or has a short word of the kind that is often a misread number."""
        if self.is_numeric:
            return True
        text = "".join(token.text for token in self.tokens)
        max_confidence = 1 if _OLD_STYLE_DIGITS.fullmatch(text) else 0.7
        return 0 < len(text) <= 5 and self.confidence < max_confidence and any(map(str.isalnum, text))

    @property
    def has_attached_symbol(self) -> bool:
        """Whether a letter or symbol that is no unit or footnote touches a number."""
        return any(_is_attached_symbol(*pair) for pair in pairwise(self.tokens))

    @property
    def has_distant_numbers(self) -> bool:
        """Whether the cell has confident numbers that are further apart than the digits of any one number."""
        pairs = list(pairwise(self.numbers))
        return self.confidence >= CONFIDENCE_THRESHOLD and not all(
            _are_touching(*pair, _MAX_DIGIT_GAP) for pair in pairs
        )

    @property
    def status(self) -> CellStatus:
        if self.reason or (self.numbers and self.confidence < CONFIDENCE_THRESHOLD):
            return "doubtful"
        return "read" if self.numbers else "text" if self.tokens or self.has_foreground else "blank"

    @property
    def text(self) -> str:
        """The tokens as written, without leader dots or the footnote mark of a lone number."""
        tokens = self.tokens
        if len(tokens) > 1 and len(numbers := self.numbers) == 1 and self.is_numeric:
            tokens = [t for t in tokens if t.is_number or unicodedata.normalize("NFKC", t.text) != numbers[0].footnote]
            tokens = tokens if self.has_attached_symbol else [t for t in tokens if not _is_line_residue(t)]
        if len(tokens) < 2:
            text = tokens[0].text if tokens else ""
        else:
            text = tokens[0].text + "".join(
                ("" if first.is_number != second.is_number and _are_touching(first, second, _MAX_TOUCHING_GAP) else " ")
                + second.text
                for first, second in pairwise(tokens)
            )
        return _LEADERS.sub(" ", text).strip() or text

    def copy_flag_to_tokens(self) -> None:
        """Flag the cell's numbers for its `reason`, so that a page's lines show the status that its tables do."""
        for number in self.numbers if self.reason else ():
            for flag in parse_reason(self.reason):
                number.add_flag(flag)

    def to_cell(self, row: int, column: int, box: Box, words: bool) -> Cell:
        status, numbers = self.status, self.numbers
        flags = parse_reason(self.reason or (Flag.LOW_CONFIDENCE if status == "doubtful" else None))
        cell = Cell(row, column, self.text if words else self.number, box, self.confidence, status, flags=flags)
        if len(numbers) == 1 and self.is_numeric:
            cell.unit, cell.footnote, cell.evidence = numbers[0].unit, numbers[0].footnote, numbers[0].evidence
            if not cell.footnote and (match := _BRACKETED.fullmatch(cell.text)) and match[1] != cell.text:
                cell.text, cell.footnote = match[1], "[]"
        return cell
