"""The request and response bodies of the API."""

from typing import Annotated

from pydantic import BaseModel, Field

from digitlens.document.records import CellStatus

# The page objects of `read --format jsonl`. These classes only describe them for OpenAPI: `to_dict` serialises them.


class Alternative(BaseModel):
    text: str
    confidence: float = Field(ge=0, le=1)


class Character(Alternative):
    box: tuple[int, int, int, int] = Field(description="Left, top, width and height in pixels.")


class Reading(Character):
    reason: str | None = Field(description="Why it is doubtful.")
    value: str | None = Field(description="A decimal string, or null if `text` is ambiguous or no single quantity.")
    unit: str | None
    qualifier: str | None = Field(description="A bound's sign, such as `<`.")
    footnote: str | None


class Number(Reading):
    doubtful: bool
    characters: list[Character]
    alternatives: list[Alternative]


class Line(BaseModel):
    text: str
    numbers: list[Number]
    words: list[Number] = Field([], description="Present when `words` is true.")


class Cell(Reading):
    row: int
    column: int
    row_span: int
    column_span: int
    status: CellStatus
    confirmed_by: list[str] = Field(description="The checks that bear it out.")
    failed_checks: list[str]
    suggestion: str | None = Field(description="Another text that would pass the checks.")
    repaired_from: str | None = Field(description="The text that `repair` replaced.")


class TablePart(BaseModel):
    source: str
    page: int
    first_row: int


class Table(BaseModel):
    box: tuple[int, int, int, int]
    rows: list[list[str]]
    cells: list[Cell]
    header_rows: int
    caption: str | None
    parts: list[TablePart] = Field([], description="The pages that it is on. Present when `join_tables` is true.")


class Page(BaseModel):
    source: str
    page: int
    width: int
    height: int
    dpi: float | None
    rotation: float = Field(description="The clockwise rotation, in degrees, that made the page upright.")
    captured_at: str | None = Field(description="A photo's EXIF time, in ISO 8601 format.")
    lines: list[Line]
    tables: list[Table] = Field(description="Filled when `table` is true.")


# Drawings

Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]


class DrawingRequest(BaseModel, extra="forbid"):
    strokes: list[Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1)]] = Field(min_length=1)


class Neighbour(BaseModel):
    label: str
    distance: float
    image: str = Field(description="A PNG, as a data URL.")


class DrawingResponse(BaseModel):
    text: str
    numbers: list[Number]
    neighbours: list[Neighbour] = Field(
        description="A k-NN model's nearest training images to the last character. Empty without the token."
    )


class ErrorResponse(BaseModel):
    detail: str = Field(description="The cause, and how to correct it.")
