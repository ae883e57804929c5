"""Positions words without rendering them. Lengths are in text heights."""

from dataclasses import dataclass, field, replace

from digitlens.synthesis.dice import Dice

Segment = tuple[float, float, float, float]  # x0, y0, x1, y1


@dataclass(frozen=True, slots=True, eq=False)
class Label:
    """The ground truth that the words of one cell or caption share. `table` is compared by identity."""

    table: object
    row: int = -1
    column: int = -1
    is_caption: bool = False
    is_header: bool = False
    spans_rows: bool = False
    spans_columns: bool = False


@dataclass(slots=True)
class Word:
    text: str
    left: float
    right: float
    y: float
    height: float
    label: Label | None = None  # None outside tables
    confidence: float = 1.0


@dataclass(frozen=True, slots=True)
class Font:
    """`character_width`, `space_width` and `line_pitch` are multiples of `size`. Handwriting has `jitter`."""

    size: float
    character_width: float
    space_width: float
    line_pitch: float
    is_monospaced: bool = False
    jitter: float = 0.0

    @classmethod
    def sample(cls, dice: Dice) -> "Font":
        if dice.bernoulli(0.13):
            width = dice.uniform(0.8, 1.05)
            return cls(1, width, width + 0.15, dice.uniform(1.45, 2.1), is_monospaced=True)
        return cls(1, dice.uniform(0.58, 0.9), dice.uniform(0.35, 0.65), dice.uniform(1.45, 2))

    def resize(self, factor: float) -> "Font":
        return replace(self, size=self.size * factor)

    @property
    def pitch(self) -> float:
        return self.size * self.line_pitch

    def measure_width(self, text: str) -> float:
        spaces = text.count(" ")
        characters: float = len(text) - spaces
        if not self.is_monospaced:
            characters -= 0.5 * (text.count(".") + text.count(",") + text.count("i"))
            characters *= 1.2 if text.isupper() else 1
        return self.size * (characters * self.character_width + spaces * self.space_width)

    def wrap_text(self, text: str, width: float) -> list[str]:
        """Break `text` at its newlines, and wherever a line would exceed `width`."""
        lines = []
        for paragraph in text.split("\n") if text else ():
            line, *words = paragraph.split(" ")
            for word in words:
                if self.measure_width(f"{line} {word}") > width + 0.01:
                    lines.append(line)
                    line = word
                else:
                    line = f"{line} {word}"
            lines.append(line)
        return lines


@dataclass(slots=True)
class Block:
    """A rectangle of a page, with its words and ruling lines relative to its top left corner."""

    width: float = 0.0
    height: float = 0.0
    words: list[Word] = field(default_factory=list)
    lines: list[Segment] = field(default_factory=list)

    def add_text(
        self, text: str, x: float, y: float, font: Font, label: Label | None = None, extra_space: float = 0.0
    ) -> None:
        """Add one line of `text` that starts at `x` and is centred on `y`."""
        for word in text.split():
            width = font.measure_width(word)
            self.words.append(Word(word, x, x + width, y, font.size, label))
            x += width + font.size * font.space_width + extra_space

    def add_block(self, other: "Block", x: float, y: float) -> None:
        """Move the contents of `other` into this block at (`x`, `y`), and grow to contain them."""
        for word in other.words:
            word.left, word.right, word.y = word.left + x, word.right + x, word.y + y
        self.words += other.words
        self.lines += [(x0 + x, y0 + y, x1 + x, y1 + y) for x0, y0, x1, y1 in other.lines]
        self.width, self.height = max(self.width, x + other.width), max(self.height, y + other.height)

    def resize(self, factor: float) -> None:
        for word in self.words:
            word.left, word.right, word.y, word.height = (
                factor * v for v in (word.left, word.right, word.y, word.height)
            )
        self.lines = [(factor * x0, factor * y0, factor * x1, factor * y1) for x0, y0, x1, y1 in self.lines]
        self.width, self.height = factor * self.width, factor * self.height

    def add_frame(self, left: float, top: float, right: float, bottom: float) -> None:
        self.lines += [(left, y, right, y) for y in (top, bottom)] + [(x, top, x, bottom) for x in (left, right)]


def typeset_paragraph(
    text: str, width: float, font: Font, alignment: float = 0.0, justify: bool = False, label: Label | None = None
) -> Block:
    """Wrap `text` to `width`. `alignment` is 0 for left, 0.5 for centred and 1 for right."""
    lines = font.wrap_text(text, width)
    block = Block(width, len(lines) * font.pitch)
    for index, line in enumerate(lines):
        slack = max(width - font.measure_width(line), 0)
        extra_space = min(slack / max(line.count(" "), 1), 1.5) if justify and index < len(lines) - 1 else 0
        block.add_text(line, alignment * slack, (index + 0.5) * font.pitch, font, label, extra_space)
    return block
