"""Applying decisions to the tokens, table cells and form values of a page.

Within a table or form the cell is authoritative, and the tokens of the page's lines are derived from it. Every output
format therefore holds the text and flags of the review items.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any

from digitlens.corrections.grids import list_grids
from digitlens.corrections.items import Decision, ItemState, ReviewedPage, ReviewItem, classify_decision
from digitlens.corrections.spatial_index import BoxLookup, are_nested, compute_fraction_inside, is_contained
from digitlens.corrections.token_lines import TokenEntry, TokenLines
from digitlens.corrections.typed_values import ValueRules, is_numeric
from digitlens.document.flags import Flag, format_reason
from digitlens.document.records import Box, Cell, Line, Page, Token, Value

_MIN_SUPERSEDED_FRACTION = 0.25

# Takes a page and the boxes of its reviewed cells. Returns it with its checks evaluated again, and each doubtful
# cell's `ReviewItem.settles`.
type CheckRunner = Callable[[Page, set[Box]], tuple[Page, dict[Box, int]]]


def apply_decisions(
    page: Page, decisions: Sequence[Decision], rules: ValueRules | None = None, run_checks: CheckRunner | None = None
) -> ReviewedPage:
    """Return `page` with `decisions` applied in order, so that later ones take precedence. `page` is not modified."""
    overlay = _Overlay(page, rules or ValueRules())
    for decision in decisions:
        overlay.apply_decision(decision)
    return overlay.build_result(run_checks)


def list_loose_lines(page: Page) -> list[Line]:
    """Return the lines of `page` without the tokens in its cells and form values, omitting any that has no number."""
    lines = map(Line, _Overlay(page, ValueRules()).iterate_loose_tokens())
    return [line for line in lines if line.numbers]


@dataclass(slots=True, eq=False)
class _Slot:
    """A table cell or form value as it was read, and the tokens that it now contains."""

    original: Cell | Value
    position: tuple[int, int, int] | None = None  # grid, row and column
    span: tuple[int, int] = (1, 1)
    entries: list[TokenEntry] = field(default_factory=list)
    is_modified: bool = False
    is_ambiguous: bool = False  # A decision overlaps it without settling it.

    @property
    def token_text(self) -> str:
        return " ".join(entry.token.text for entry in self.entries if entry.token.text)

    @property
    def is_reviewed(self) -> bool:
        return self.is_modified and not self.is_ambiguous and all(entry.has_decision for entry in self.entries)


class _Overlay:
    """A mutable copy of the structure of `page`."""

    def __init__(self, page: Page, rules: ValueRules) -> None:
        self._page, self._rules, self._lines = page, rules, TokenLines(page)
        # A field from the file name has the whole page as its box. It is not on the page, so it can't be reviewed.
        self._page_box = Box(0, 0, page.width, page.height) if page.values else None
        self._slots = [_Slot(value) for value in page.fields.values() if value.box != self._page_box]
        self._slots_by_row: dict[tuple[int, int], list[_Slot]] = {}
        for grid_index, grid in enumerate(list_grids(page)):
            for row, column, span, content in grid.cells:
                self._slots.append(slot := _Slot(content, (grid_index, row, column), span))
                self._slots_by_row.setdefault((grid_index, row), []).append(slot)
        self._lookup = BoxLookup(page.width, page.height, ((slot.original.box, slot) for slot in self._slots))
        for entry in self._lines.iterate_entries() if self._slots else ():
            if entry.box != self._page_box and (owner := self._find_slot(entry.box)):
                owner.entries.append(entry)
        self._is_in_slot = {entry for slot in self._slots for entry in slot.entries}

    def _find_slot(self, box: Box) -> _Slot | None:
        return self._lookup.get_exact(box) or self._lookup.find_at_centre(box)

    def iterate_loose_tokens(self) -> Iterator[list[Token]]:
        return ([entry.token for entry in line if self._is_loose(entry)] for line in self._lines.lines)

    # Decisions

    def apply_decision(self, decision: Decision) -> None:
        contained_slots = [] if self._lookup.get_exact(decision.box) else self._lookup.find_contained(decision.box)
        if len(contained_slots) > 1:
            self._distribute_decision(decision.text, contained_slots)
        elif slot := next(iter(contained_slots), None) or self._find_slot(decision.box):
            self._apply_to_slot(decision, slot)
        else:
            self._apply_to_tokens(decision)

    def _distribute_decision(self, text: str, slots: list[_Slot]) -> None:
        """Apply the `text` of a decision whose box has since been divided among `slots`."""
        if len(words := text.split()) == len(slots):
            for word, slot in zip(words, slots, strict=True):
                self._apply_to_slot(Decision(slot.original.box, word), slot)
        elif text:
            slot = max(slots, key=lambda slot: SequenceMatcher(None, slot.original.text, text).ratio())
            self._apply_to_slot(Decision(slot.original.box, text), slot)
            slot.is_ambiguous = text != slot.original.text
        else:
            for slot in slots:
                slot.is_ambiguous = bool(slot.original.text)

    def _apply_to_slot(self, decision: Decision, slot: _Slot) -> None:
        box, text = decision
        if not slot.is_modified and slot.token_text != slot.original.text:
            self._set_slot_token(slot, slot.entries, _build_cell_token(slot.original, slot.entries), slot.original.box)
        if is_contained(slot.original.box, box):
            covered, slot.is_ambiguous = slot.entries, False
        else:
            covered = [entry for entry in slot.entries if _is_superseded(entry, box)]
            if not (covered or text):
                return
            # A larger token with more words than `text` holds something that the reviewer did not see.
            slot.is_ambiguous |= any(
                len(entry.token.text.split()) > len(text.split()) and not is_contained(entry.token.box, box)
                for entry in covered
            )
        boxes = [entry.token.box for entry in covered if entry.token.text]
        token = self._build_token(text, covered, Box.from_boxes(boxes) if boxes else box)
        self._set_slot_token(slot, covered, token, box).has_decision = slot.is_modified = True

    def _set_slot_token(self, slot: _Slot, replaced: list[TokenEntry], token: Token, box: Box) -> TokenEntry:
        neighbours = self._slots_by_row[slot.position[:2]] if slot.position else [slot]
        line = next((entry.line for other in neighbours for entry in other.entries), None)
        new_entry = self._lines.replace_entries(replaced, token, box, line)
        remaining_entries = [entry for entry in slot.entries if not entry.is_replaced]
        slot.entries = sorted([*remaining_entries, new_entry], key=self._lines.compute_horizontal_position)
        self._is_in_slot.add(new_entry)
        return new_entry

    def _apply_to_tokens(self, decision: Decision) -> None:
        box = decision.box
        candidates = [entry for entry in self._lines.find_candidates(box) if self._is_loose(entry)]
        if not (covered := [entry for entry in candidates if entry.box == box]):
            covered = [entry for entry in candidates if is_contained(entry.box, box)]
            # A token that contains `box` may also contain another number, so it is flagged instead of replaced.
            for entry in candidates:
                if entry not in covered and not entry.has_decision and is_contained(box, entry.box):
                    entry.token = replace(entry.token, flags=(Flag.OVERLAPS_REVIEWED_VALUE,))
        covered.sort(key=self._lines.compute_horizontal_position)
        self._lines.replace_entries(covered, self._build_token(decision.text, covered, box), box).has_decision = True

    def _is_loose(self, entry: TokenEntry) -> bool:
        return entry not in self._is_in_slot and entry.box != self._page_box

    def _build_token(self, text: str, covered: list[TokenEntry], box: Box) -> Token:
        """Return the token that replaces the `covered` ones. An accepted token keeps its character boxes."""
        if len(covered) == 1 and covered[0].token.text == text:
            return replace(covered[0].token, confidence=1.0, flags=(), alternatives=[])
        was_word = bool(covered) and not any(entry.token.is_number for entry in covered)
        token = Token(text, 1.0, box, is_number=not was_word or _has_digit(text))
        if len(covered) == 1:
            token.unit, token.footnote = covered[0].token.unit, covered[0].token.footnote
        return self._set_text(token, text)

    def _set_text[Record: Token | Cell | Value](self, record: Record, text: str) -> Record:
        context = (token.text for line in self._page.lines for token in line.tokens)
        return self._rules.set_text(record, text, context)

    # The result

    def build_result(self, run_checks: CheckRunner | None) -> ReviewedPage:
        page = _replace_cells(self._page, {id(slot.original): self._build_cell(slot) for slot in self._slots})
        settled_counts: dict[Box, int] = {}
        if run_checks:
            page, settled_counts = run_checks(page, {slot.original.box for slot in self._slots if slot.is_reviewed})
        checked_cells = dict(zip(map(id, _iterate_cells(self._page)), _iterate_cells(page), strict=True))
        cells, items = {}, []
        for slot in self._slots:
            checked_cell = checked_cells[id(slot.original)]
            cells[id(checked_cell)] = cell = self._flag_violations(slot, checked_cell)
            items.append(_build_cell_item(slot, cell, settled_counts.get(cell.box, 0)))
            self._derive_tokens(slot, cell)
        for line_index, line in enumerate(self._lines.lines):
            entries = (entry for entry in line if (entry.token.text or entry.reading) and self._is_loose(entry))
            items += [self._build_token_item(entry, line_index) for entry in entries]
        lines = (Line([entry.token for entry in line if entry.token.text]) for line in self._lines.lines)
        return ReviewedPage(replace(_replace_cells(page, cells), lines=[line for line in lines if line.tokens]), items)

    def _build_cell(self, slot: _Slot) -> Cell | Value:
        if not (slot.is_modified or slot.is_ambiguous):
            return slot.original
        cell = copy(slot.original)
        if slot.is_modified and slot.token_text != cell.text:
            cell = self._set_text(cell, slot.token_text)
            cell.status, cell.repaired_from, cell.confirmed_by = "corrected", None, []
        if slot.is_reviewed:
            cell.confidence, cell.failed_checks, cell.suggestion = 1.0, [], None
            cell.remove_flags(*cell.flags)
        else:
            cell.add_flag(Flag.OVERLAPS_REVIEWED_VALUE)
        return cell

    def _flag_violations(self, slot: _Slot, cell: Cell | Value) -> Cell | Value:
        """Return `cell` with the flags that exports show for a reviewed value: those of its format and its checks."""
        if not slot.is_reviewed:
            return cell
        violation = self._rules.find_violation(slot.original, slot.original.text, cell.text)
        if not (failed_checks := [violation] if violation else cell.failed_checks):
            return cell
        flags = tuple(failed_checks)
        return replace(cell, status="doubtful", flags=flags, failed_checks=failed_checks, suggestion=None)

    def _derive_tokens(self, slot: _Slot, cell: Cell | Value) -> None:
        """Make the tokens of `slot` agree with `cell`."""
        is_label = _is_label(slot.original, cell.text)
        if is_label and cell.text == slot.original.text:  # Lines hold its words only if the page has words.
            absent = [entry for entry in slot.entries if cell.text and entry.token.text not in cell.text]
            self._lines.remove_entries(absent)
        elif is_label:
            replaced = slot.entries
            for word in cell.text.split():
                if self._page.with_words or _has_digit(word):
                    token = self._set_text(Token(word, cell.confidence, cell.box, is_number=_has_digit(word)), word)
                    self._set_slot_token(slot, [], token, cell.box)
            self._lines.remove_entries(replaced)
        elif slot.token_text != cell.text:
            self._set_slot_token(slot, slot.entries, _build_cell_token(cell, slot.entries), cell.box)
        flags = (cell.flags or (Flag.LOW_CONFIDENCE,)) if cell.doubtful else ()
        for entry in slot.entries:
            if entry.token.flags != flags:
                entry.token = replace(entry.token, flags=flags)
            if slot.is_modified and entry.token.text == cell.text:
                entry.token = replace(entry.token, value=cell.value)

    def _build_token_item(self, entry: TokenEntry, line_index: int) -> ReviewItem:
        token = entry.token
        unreviewed_state: ItemState = "text" if not token.is_number else "doubtful" if token.doubtful else "read"
        state = classify_decision(entry.reading, token.text) if entry.has_decision else unreviewed_state
        alternatives = [alternative.text for alternative in token.alternatives]
        item = ReviewItem(entry.box, token.text, entry.reading, state, token.confidence, token.reason, alternatives)
        item.line = line_index
        if entry.has_decision and (violation := self._rules.find_violation(token, entry.reading, token.text)):
            item.failed_checks, entry.token = [violation], replace(token, flags=(violation,))
        return item


def _is_superseded(entry: TokenEntry, box: Box) -> bool:
    """Return whether a decision on `box` replaces `entry`, which is in the same cell."""
    if entry.has_decision:
        return are_nested(entry.box, box)
    fractions = compute_fraction_inside(entry.token.box, box), compute_fraction_inside(box, entry.token.box)
    return max(fractions) >= _MIN_SUPERSEDED_FRACTION


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _is_label(original: Cell | Value, text: str) -> bool:
    """Return whether `text`, in the cell that was read as `original`, is words instead of a number."""
    if isinstance(original, Value):
        return original.status == "text" and not _has_digit(text)
    if original.status == "read" or not (text or original.status == "text"):
        return False
    return not (is_numeric(text) or is_numeric(original.text))


def _iterate_cells(page: Page) -> Iterator[Cell | Value]:
    yield from page.values
    for table in page.tables:
        yield from table.cells


def _replace_cells(page: Page, replacements: dict[int, Any]) -> Page:
    """Return `page` with each cell and value replaced by the one that `replacements` has for its `id`."""
    return replace(
        page,
        values=[replacements.get(id(value), value) for value in page.values],
        tables=[replace(t, cells=[replacements.get(id(cell), cell) for cell in t.cells]) for t in page.tables],
    )


def _build_cell_token(cell: Cell | Value, entries: Sequence[TokenEntry]) -> Token:
    """Return one token with the content of `cell`, at the position of `entries`."""
    token = Token(cell.text, cell.confidence, Box.from_boxes(e.token.box for e in entries) if entries else cell.box)
    token.value, token.unit, token.qualifier, token.footnote = cell.value, cell.unit, cell.qualifier, cell.footnote
    return token


def _build_cell_item(slot: _Slot, cell: Cell | Value, settled_count: int) -> ReviewItem:
    reading = slot.original.text
    state = classify_decision(reading, cell.text) if slot.is_reviewed else cell.status
    reason = format_reason([flag for flag in cell.flags if flag not in cell.failed_checks])
    item = ReviewItem(cell.box, cell.text, reading, state, cell.confidence, reason)
    item.failed_checks, item.confirmed_by, item.settles = cell.failed_checks, cell.confirmed_by, settled_count
    item.suggestion, item.repaired_from = cell.suggestion, cell.repaired_from
    item.cell, item.span = slot.position, slot.span
    if isinstance(cell, Value):
        item.name, item.row_kind = cell.name, cell.row_kind
        item.alternatives = [alternative.text for alternative in cell.alternatives]
    elif len(slot.entries) == 1:
        item.alternatives = [alternative.text for alternative in slot.entries[0].token.alternatives]
    return item
