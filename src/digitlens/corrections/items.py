"""A reviewer's edits, and the items of a page that they apply to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from digitlens.document.records import Box, Page

DecisionKind = Literal["accepted", "corrected", "added", "deleted"]
ItemState = Literal["read", "doubtful", "blank", "text"] | DecisionKind

_DECISION_KINDS = frozenset(get_args(DecisionKind))


class Decision(NamedTuple):
    """States that `text` is written in `box`. Empty `text` states that no number is.

    This one statement covers accepting, correcting, adding and deleting. It refers to a box instead of a token, so it
    stays valid when the page is read again with another model or other options.
    """

    box: Box
    text: str


class GridEdit(NamedTuple):
    """States that the table in `region` has the cells of `content`: its one table, or its values of one form table.

    Like a decision, it holds geometry instead of row numbers, so it stays valid when the page is read again. A cell
    then takes the text of a cell of the new reading at its position, unless its box is in `edited_boxes`.
    """

    region: Box
    content: Page
    edited_boxes: Sequence[Box]


class Action(NamedTuple):
    """The unit of undo and redo. `description` names a grid edit, and is None otherwise."""

    boxes: list[Box]
    description: str | None


@dataclass(slots=True)
class ReviewItem:
    """A table cell, a form value, or a token outside both. `reading` is its text before any decision.

    `reason` leaves out the `failed_checks`. `settles` counts the other doubtful items whose flags a decision on this
    one could clear.
    """

    box: Box
    text: str
    reading: str
    state: ItemState
    confidence: float
    reason: str | None = None
    alternatives: list[str] = field(default_factory=list)
    failed_checks: list[str] = field(default_factory=list)
    confirmed_by: list[str] = field(default_factory=list)
    suggestion: str | None = None
    repaired_from: str | None = None
    settles: int = 0
    # Set for a token only: the index of its line.
    line: int | None = None
    # Set for a cell of a table, or of a form's table: its grid, row and column indices, and its row and column counts.
    cell: tuple[int, int, int] | None = None
    span: tuple[int, int] = (1, 1)
    # Set for a form value only.
    name: str | None = None
    row_kind: str | None = None

    @property
    def is_reviewed(self) -> bool:
        return self.state in _DECISION_KINDS


class ReviewedPage(NamedTuple):
    """A corrected `page`, for export, and its `items`, which start with the form values and include deleted ones."""

    page: Page
    items: list[ReviewItem]


def classify_decision(reading: str, text: str) -> DecisionKind:
    """Return the kind of decision that changes `reading` to `text`."""
    if text == reading:
        return "accepted"
    if not text:
        return "deleted"
    return "corrected" if reading else "added"
