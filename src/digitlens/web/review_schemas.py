"""The request and response bodies of the routes that serve the web page."""

import os
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from digitlens.corrections.grids import list_grids
from digitlens.corrections.items import Decision, ReviewedPage, ReviewItem
from digitlens.corrections.page_records import PageRecord, Totals, UploadSource
from digitlens.document.records import Box
from digitlens.review.form_store import StoredForm
from digitlens.review.grid_repair import GridOperation
from digitlens.review.training_jobs import TrainingJobState

_MAX_COORDINATE = 10**6

type Coordinate = Annotated[int, Field(ge=-_MAX_COORDINATE, le=_MAX_COORDINATE)]


@dataclass(frozen=True, slots=True)
class PageSummary:
    """The last three fields count the items of page number `page` of the file `name`.

    `failing` items were reviewed, and still fail a check.
    """

    id: int
    name: str
    page: int
    uploaded: bool
    pending: bool
    error: str | None
    doubtful: int
    reviewed: int
    failing: int

    @classmethod
    def from_record(cls, record: PageRecord) -> Self:
        return cls(
            id=record.id,
            name=_replace_surrogates(record.name),
            page=record.page_number,
            uploaded=isinstance(record.source, UploadSource),
            pending=record.pending_requests > 0,
            error=record.error and _replace_surrogates(record.error),
            doubtful=record.doubtful_count,
            reviewed=record.reviewed_count,
            failing=record.failing_count,
        )


def _replace_surrogates(text: str) -> str:
    """Return `text` as valid Unicode, which JSON requires and a file name may not be."""
    return os.fsencode(text).decode(errors="replace")


@dataclass(frozen=True, slots=True)
class GridSummary:
    """A table. `name` is set if it belongs to a form."""

    name: str | None
    caption: str | None
    header_rows: int


@dataclass(slots=True)
class PageContent:
    """`items` is None if the page has no reading. `file_name_fields` are the form fields that are not on the page."""

    width: int = 0
    height: int = 0
    rotation: float = 0
    items: list[ReviewItem] | None = None
    grids: list[GridSummary] = field(default_factory=list)
    file_name_fields: dict[str, str] = field(default_factory=dict)

    def set_page(self, reviewed_page: ReviewedPage) -> None:
        page, self.items = reviewed_page
        self.width, self.height, self.rotation = page.width, page.height, page.rotation
        self.grids = [
            GridSummary(g.name, g.table.caption if g.table else None, g.header_rows) for g in list_grids(page)
        ]
        item_names = {item.name for item in self.items}
        self.file_name_fields = {
            name: _replace_surrogates(value.text) for name, value in page.fields.items() if name not in item_names
        }


@dataclass(slots=True, kw_only=True)
class PageDetail(PageContent):
    """After an action, `focus` is the box to show next, and `description` says what was undone or redone."""

    summary: PageSummary
    has_form: bool = False
    can_undo: bool = False
    can_redo: bool = False
    focus: Box | None = None
    description: str | None = None


@dataclass(slots=True, kw_only=True)
class FormPreview(PageContent):
    image: str  # in base64


class DecisionRequest(BaseModel, extra="forbid"):
    """States that `text` is written in `box`. Empty `text` states that no number is."""

    box: tuple[int, int, int, int]
    text: str

    def to_decision(self) -> Decision:
        return Decision(Box(*self.box), self.text)


class GridRequest(BaseModel, extra="forbid"):
    kind: Literal["insert", "insert_at", "delete", "split", "merge", "move", "header"]
    cell: tuple[int, int, int, int] = Field(description="The box of a cell in the row or column.")
    axis: Literal["row", "column"] = "row"
    side: Literal["before", "after"] = Field("after", description="For `insert`, `merge` and `move`.")
    offset: Coordinate = Field(0, description="For `move`: pixels down or right on the upright page.")
    target: tuple[Coordinate, Coordinate, Coordinate, Coordinate] | None = Field(None, description="For `insert_at`.")

    def to_operation(self) -> GridOperation:
        target = self.target and Box(*self.target)
        return GridOperation(self.kind, Box(*self.cell), self.axis, self.side, self.offset, target)


class NameRequest(BaseModel, extra="forbid"):
    name: str


class ModelRequest(BaseModel, extra="forbid"):
    name: str | None = Field(description="One of the workspace's `taught_models`, or null for its base model.")


@dataclass(frozen=True, slots=True)
class WorkspaceState:
    """`unpublished` is true if the run's results file lacks some of the corrections to the run's pages."""

    directory: str
    model: str | None
    base_model: str | None
    taught_models: list[str]
    totals: Totals
    has_run: bool
    unpublished: bool
    forms: list[StoredForm]
    teaching: TrainingJobState
