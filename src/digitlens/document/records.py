"""The result model of reading. Boxes are in pixels of the image as a viewer shows it."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from digitlens.document.flags import format_reason

if TYPE_CHECKING:
    import pandas

CellStatus = Literal["read", "doubtful", "blank", "text", "corrected"]


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @classmethod
    def from_boxes(cls, boxes: Iterable["Box"]) -> "Box":
        """Return the bounding box of `boxes`, which must not be empty."""
        lefts, tops, rights, bottoms = zip(*((box.left, box.top, box.right, box.bottom) for box in boxes), strict=True)
        return cls(min(lefts), min(tops), max(rights) - min(lefts), max(bottoms) - min(tops))


@dataclass(slots=True)
class Character:
    text: str
    confidence: float
    box: Box

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "confidence": round(self.confidence, 4), "box": list(self.box)}


@dataclass(slots=True)
class Alternative:
    text: str
    confidence: float

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "confidence": round(self.confidence, 4)}


@dataclass(slots=True, kw_only=True)
class Reading:
    """What a token, a cell and a form's value share.

    `value` is the quantity as a decimal string, or None if the text is no single quantity or is ambiguous. `unit`,
    `qualifier` (such as "<") and `footnote` are the marks written with it. `flags` are the reasons for doubt: `Flag`
    members, and strings for failed checks. `evidence` holds the recogniser's probabilities while a page is being
    read, and is never stored, compared or pickled.
    """

    flags: tuple[str, ...] = ()
    value: str | None = None
    unit: str | None = None
    qualifier: str | None = None
    footnote: str | None = None
    evidence: Any = field(default=None, compare=False, repr=False)

    @property
    def reason(self) -> str | None:
        """The flags as one string, or None if there are none."""
        return format_reason(self.flags)

    def add_flag(self, flag: str) -> None:
        """Append `flag` to `flags`, unless it is there already."""
        if flag not in self.flags:
            self.flags = (*self.flags, flag)

    def remove_flags(self, *flags: str) -> None:
        self.flags = tuple(flag for flag in self.flags if flag not in flags)

    def _quantity_to_dict(self) -> dict[str, Any]:
        return {"value": self.value, "unit": self.unit, "qualifier": self.qualifier, "footnote": self.footnote}

    def __getstate__(self) -> Any:
        state: Any = object.__getstate__(self)
        state[1]["evidence"] = None
        return state


@dataclass(slots=True)
class Token(Reading):
    """A number or a word, as written."""

    text: str
    confidence: float
    box: Box
    characters: list[Character] = field(default_factory=list)
    alternatives: list[Alternative] = field(default_factory=list)
    _: KW_ONLY
    is_number: bool = True

    @property
    def doubtful(self) -> bool:
        return bool(self.flags)

    def to_dict(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "confidence": round(self.confidence, 4),
            "doubtful": self.doubtful,
            "reason": self.reason,
            "box": list(self.box),
            "characters": [character.to_dict() for character in self.characters],
            "alternatives": [alternative.to_dict() for alternative in self.alternatives],
        } | self._quantity_to_dict()


@dataclass(slots=True)
class Line:
    """Tokens in reading order. Words are included only if reading had `words=True`."""

    tokens: list[Token]

    @property
    def numbers(self) -> list[Token]:
        return [token for token in self.tokens if token.is_number]

    @property
    def words(self) -> list[Token]:
        return [token for token in self.tokens if not token.is_number]

    @property
    def text(self) -> str:
        return " ".join(token.text for token in self.tokens)

    @property
    def box(self) -> Box:
        return Box.from_boxes(token.box for token in self.tokens)

    def to_dict(self, with_words: bool = False) -> dict[str, Any]:
        record: dict[str, Any] = {"text": self.text, "numbers": [number.to_dict() for number in self.numbers]}
        if with_words:
            record["words"] = [word.to_dict() for word in self.words]
        return record


@dataclass(slots=True, kw_only=True)
class CheckedReading(Reading):
    """A reading that has a status, and that checks can confirm, flag or repair.

    `confirmed_by` names the checks that bear it out. `failed_checks` are those of its `flags` that checks added.
    `suggestion` is another text that would pass the checks. `repaired_from` is the text that a repair replaced.
    """

    confirmed_by: list[str] = field(default_factory=list)
    failed_checks: list[str] = field(default_factory=list)
    suggestion: str | None = None
    repaired_from: str | None = None

    if TYPE_CHECKING:  # Subclasses declare these as positional fields.

        @property
        def text(self) -> str: ...
        @property
        def status(self) -> CellStatus: ...
        @status.setter
        def status(self, status: CellStatus) -> None: ...

    @property
    def doubtful(self) -> bool:
        return self.status == "doubtful"

    def add_flag(self, flag: str) -> None:
        """Append `flag` to `flags`, and set `status` to "doubtful"."""
        Reading.add_flag(self, flag)
        self.status = "doubtful"

    def remove_flags(self, *flags: str) -> None:
        """Remove `flags`. If none is left, a doubtful `status` becomes the one that `text` implies."""
        Reading.remove_flags(self, *flags)
        if self.doubtful and not self.flags:
            self.status = "read" if any(map(str.isdigit, self.text)) else "text" if self.text else "blank"

    def _checks_to_dict(self) -> dict[str, Any]:
        return {
            "failed_checks": self.failed_checks,
            "suggestion": self.suggestion,
            "confirmed_by": self.confirmed_by,
            "repaired_from": self.repaired_from,
        }


@dataclass(slots=True)
class Cell(CheckedReading):
    """A table's cell. A spanning cell stands at its first row and column, and the positions it covers are blank."""

    row: int
    column: int
    text: str
    box: Box
    confidence: float
    status: CellStatus
    _: KW_ONLY
    row_span: int = 1
    column_span: int = 1

    def to_dict(self) -> dict[str, Any]:
        return {
            "row": self.row,
            "column": self.column,
            "text": self.text,
            "box": list(self.box),
            "confidence": round(self.confidence, 4),
            "status": self.status,
            "reason": self.reason,
            "row_span": self.row_span,
            "column_span": self.column_span,
            **self._quantity_to_dict(),
            **self._checks_to_dict(),
        }


@dataclass(slots=True)
class Table:
    """A full grid: `cells` holds every cell in row-major order, blanks included.

    The first `header_rows` rows are its header. `caption` is the title printed with it, if any.
    """

    box: Box
    cells: list[Cell]
    header_rows: int = 0
    caption: str | None = None

    @property
    def row_count(self) -> int:
        return self.cells[-1].row - self.cells[0].row + 1 if self.cells else 0

    @property
    def column_count(self) -> int:
        return self.cells[-1].column + 1 if self.cells else 0

    @property
    def is_continuation(self) -> bool:
        """Whether its rows continue those of a table on an earlier page, as `link_tables` arranges."""
        return bool(self.cells) and self.cells[0].row > 0

    @property
    def rows(self) -> list[list[str]]:
        rows: dict[int, list[str]] = {}
        for cell in self.cells:
            rows.setdefault(cell.row, []).append(cell.text)
        return list(rows.values())

    def list_visible_cells(self) -> list[Cell]:
        """Return the cells that no span covers. A span that would hide text or a flag is reduced to its first cell."""
        empty_positions = {(cell.row, cell.column) for cell in self.cells if not cell.text and not cell.doubtful}
        hidden_positions: set[tuple[int, int]] = set()
        visible_cells = []
        for cell in self.cells:
            if (position := (cell.row, cell.column)) in hidden_positions:
                continue
            if max(cell.row_span, cell.column_span) > len(self.cells):  # as in a damaged stored page
                cell = replace(cell, row_span=1, column_span=1)
            elif cell.row_span * cell.column_span > 1:
                rows, columns = (
                    range(cell.row, cell.row + cell.row_span),
                    range(cell.column, cell.column + cell.column_span),
                )
                covered_positions = set(product(rows, columns)) - {position}
                if covered_positions <= empty_positions and covered_positions.isdisjoint(hidden_positions):
                    hidden_positions |= covered_positions
                else:
                    cell = replace(cell, row_span=1, column_span=1)
            visible_cells.append(cell)
        return visible_cells

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the rows below the header, in columns that the header names. It needs the `dataframe` extra.

        A numeric column takes each cell's `value`, with NA for a blank or a missing mark. `attrs` holds the caption
        and, by column name, the cells' `status`, `text`, `unit`, `qualifier` and `footnote`. A UserWarning counts the
        cells that are doubtful or have no value.
        """
        from digitlens.document.dataframe import build_dataframe

        return build_dataframe(self)

    def _repr_html_(self) -> str:
        from digitlens.document.notebook import format_table_html

        return format_table_html(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "box": list(self.box),
            "rows": self.rows,
            "cells": [cell.to_dict() for cell in self.cells],
            "header_rows": self.header_rows,
            "caption": self.caption,
        }


@dataclass(slots=True)
class Value(CheckedReading):
    """A form's field, or a cell of its table, in which case `name` is its column's and `row` is 1-based.

    `row_kind` is the kind of its row, if the form's table declares kinds.
    """

    name: str
    text: str
    box: Box
    confidence: float
    status: CellStatus
    _: KW_ONLY
    table: str | None = None
    row: int | None = None
    row_kind: str | None = None
    alternatives: list[Alternative] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "table": self.table,
            "row": self.row,
            "row_kind": self.row_kind,
            "text": self.text,
            "box": list(self.box),
            "confidence": round(self.confidence, 4),
            "status": self.status,
            "reason": self.reason,
            "alternatives": [alternative.to_dict() for alternative in self.alternatives],
            **self._quantity_to_dict(),
            **self._checks_to_dict(),
        }


@dataclass(slots=True)
class Page:
    """One page. `rotation` is the clockwise angle, in degrees, that made it upright, skew included.

    `captured_at` is a photo's EXIF time in ISO 8601 format.
    """

    source: str
    page: int
    width: int
    height: int
    rotation: float = 0.0
    lines: list[Line] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    dpi: float | None = None
    with_words: bool = False
    values: list[Value] = field(default_factory=list)  # a form's fields, then its tables row by row, blanks included
    captured_at: str | None = None

    @property
    def fields(self) -> dict[str, Value]:
        return {value.name: value for value in self.values if value.table is None}

    @property
    def numbers(self) -> list[Token]:
        return [number for line in self.lines for number in line.numbers]

    @property
    def words(self) -> list[Token]:
        return [word for line in self.lines for word in line.words]

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    def to_dict(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "page": self.page,
            "width": self.width,
            "height": self.height,
            "dpi": self.dpi,
            "rotation": self.rotation,
            "captured_at": self.captured_at,
            "lines": [line.to_dict(self.with_words) for line in self.lines],
            "tables": [table.to_dict() for table in self.tables],
        } | (self._form_to_dict() if self.values else {})

    def _repr_html_(self) -> str:
        from digitlens.document.notebook import format_page_html

        return format_page_html(self)

    def _form_to_dict(self) -> dict[str, Any]:
        fields = {name: value.text for name, value in self.fields.items()}
        return {"fields": fields, "values": [value.to_dict() for value in self.values]}


@dataclass(slots=True)
class Failure:
    """The result for a file, or for one `page` of it, that could not be read."""

    source: str
    error: str
    page: int | None = None

    def __str__(self) -> str:
        return f"{self.source}: {f'page {self.page}: ' if self.page else ''}{self.error}"

    def to_dict(self) -> dict[str, Any]:
        return {"source": self.source, "error": self.error} | ({} if self.page is None else {"page": self.page})
