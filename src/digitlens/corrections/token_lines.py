"""A mutable copy of a page's lines, in which tokens are replaced and inserted by position."""

import math
from bisect import insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from digitlens.corrections.spatial_index import SpatialIndex, compute_centre
from digitlens.document.records import Box, Page, Token

# An inserted token joins a line whose centre is within this many token heights of its own.
_MAX_LINE_OFFSET = 0.6


@dataclass(slots=True, eq=False)
class TokenEntry:
    """The current state of a token. `box` is that of its decision, if it has one; `reading` is its original text."""

    token: Token
    box: Box
    reading: str
    line: list[TokenEntry]
    has_decision: bool = False
    is_replaced: bool = False


class TokenLines:
    def __init__(self, page: Page) -> None:
        self._page = page
        self.lines: list[list[TokenEntry]] = [[] for _ in page.lines]
        for line, entries in zip(page.lines, self.lines, strict=True):
            entries += [TokenEntry(token, token.box, token.text, entries) for token in line.tokens]

    def iterate_entries(self) -> Iterator[TokenEntry]:
        return (entry for line in self.lines for entry in line)

    def find_candidates(self, box: Box) -> list[TokenEntry]:
        """Return a superset of the entries whose boxes intersect `box`."""
        return [entry for entry in self._index.find_candidates(box) if not entry.is_replaced]

    def replace_entries(
        self, replaced: Sequence[TokenEntry], token: Token, box: Box, line: list[TokenEntry] | None = None
    ) -> TokenEntry:
        """Put `token` in place of the `replaced` entries. If there are none, insert it in `line`, or by position."""
        line = replaced[0].line if replaced else line or self._find_or_insert_line(box)
        new_entry = TokenEntry(token, box, " ".join(entry.reading for entry in replaced if entry.reading), line)
        self._index.add(box, new_entry)
        if replaced:
            line.insert(line.index(replaced[0]), new_entry)
        else:
            insort(line, new_entry, key=self.compute_horizontal_position)
        self.remove_entries(replaced)
        return new_entry

    def remove_entries(self, entries: Sequence[TokenEntry]) -> None:
        for entry in entries:
            entry.is_replaced = True
            entry.line.remove(entry)

    def compute_horizontal_position(self, entry: TokenEntry) -> float:
        return self._compute_rotated_centre(entry.box)[0]

    @cached_property
    def _index(self) -> SpatialIndex[TokenEntry]:
        index = SpatialIndex[TokenEntry](self._page.width, self._page.height)
        for entry in self.iterate_entries():
            index.add(entry.box, entry)
        return index

    def _compute_rotated_centre(self, box: Box) -> tuple[float, float]:
        """Return the centre of `box` after the page's rotation, which makes text lines horizontal."""
        (x, y), angle = compute_centre(box), math.radians(self._page.rotation)
        return x * math.cos(angle) - y * math.sin(angle), x * math.sin(angle) + y * math.cos(angle)

    def _find_or_insert_line(self, box: Box) -> list[TokenEntry]:
        """Return the line at the vertical position of `box`, inserting an empty one if there is none."""
        centre_y = self._compute_rotated_centre(box)[1]
        self.lines = [line for line in self.lines if line]
        offsets = [self._compute_rotated_centre(line[len(line) // 2].box)[1] - centre_y for line in self.lines]
        text_height = box.width if round(self._page.rotation / 90) % 2 else box.height
        if offsets and abs(nearest_offset := min(offsets, key=abs)) <= _MAX_LINE_OFFSET * text_height:
            return self.lines[offsets.index(nearest_offset)]
        new_line: list[TokenEntry] = []
        self.lines.insert(sum(offset < 0 for offset in offsets), new_line)
        return new_line
