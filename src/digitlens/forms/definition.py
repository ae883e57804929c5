"""The form file: its schema, loading and saving. Boxes are in pixels of the reference image."""

import re
import tomllib
from collections import Counter
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic import Field as ModelField

from digitlens.errors import InputError
from digitlens.forms.row_patterns import compile_row_pattern
from digitlens.storage import StrPath, read_text, write_text

MAX_FILE_BYTES = 1 << 20
MAX_CELLS = 20_000
RESERVED_NAMES = ("source", "page", "table", "row", "status", "notes")  # the fixed columns of the output sheet
_EXPECTED_VALUES = {
    "name": "a name of 1 to 100 characters",
    "table": "the name of a table",
    "total": "the name of a field or column",
    "total_row": "a row number or a row kind",
    "of": "a list of names",
    "options": "a list of up to 64 names",
    "box": "[left, top, width, height], as whole numbers of pixels",
    "range": "[minimum, maximum], as two numbers",
    "reference": "the path of an image",
}


def _validate_box(box: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
    if min(box[:2]) < 0 or min(box[2:]) < 4:
        raise ValueError(f"give [left, top, width, height] in pixels, at least 4 wide and 4 high; got {list(box)}")
    return box


def _validate_regex(pattern: str | None) -> str | None:
    try:
        re.compile(pattern or "")
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression ({error})") from error
    return pattern or None


_Lowercase = BeforeValidator(lambda keyword: str(keyword).lower())
Regex = Annotated[str | None, AfterValidator(_validate_regex)]
Name = Annotated[str, ModelField(min_length=1, max_length=100, pattern=r"\S")]
Rectangle = Annotated[tuple[int, int, int, int], AfterValidator(_validate_box)]


def _lowercase_keys(entry: Any) -> Any:
    """Return `entry` with lower-case keys. A key given in two letter cases keeps both, so that validation fails."""
    if not isinstance(entry, Mapping):
        return entry
    return {key if str(key).lower() in entry else str(key).lower(): value for key, value in entry.items()}


class _BaseEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, entry: Any) -> Any:
        return _lowercase_keys(entry)


class FieldSpec(_BaseEntry):
    """The constraints on the value of a field, or of each cell in a column.

    The text of a `checkbox` is "1" or "0". That of `bubbles` is the marked one of `options`, which divide the box
    evenly along its longer side.
    """

    name: Name
    kind: Annotated[Literal["number", "checkbox", "bubbles"], _Lowercase] = "number"
    options: tuple[Name, ...] = ModelField(default=(), max_length=64)
    pattern: Regex = None
    range: tuple[float, float] | None = None
    comb: int | None = ModelField(default=None, ge=1, le=64)
    decimal: Literal[".", ","] | None = None
    decimals: int | None = ModelField(
        default=None, ge=0, le=9
    )  # digits after the decimal mark, whether it is written or not
    required: bool = False
    luhn: bool = False

    @field_validator("name")
    @classmethod
    def validate_name(cls, name: str) -> str:
        if name in RESERVED_NAMES:
            raise ValueError(f"{name!r} is one of the sheet's own columns; choose another")
        return name

    @field_validator("range")
    @classmethod
    def _validate_range(cls, limits: tuple[float, float] | None) -> tuple[float, float] | None:
        if limits and limits[0] > limits[1]:
            raise ValueError(f"give [minimum, maximum], in that order; got [{limits[0]:g}, {limits[1]:g}]")
        return limits

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if (self.kind == "bubbles") != bool(self.options):
            raise ValueError('options and kind = "bubbles" must be given together')
        _require_unique(list(self.options))
        for key in ("pattern", "comb", "decimal", "decimals", "luhn"):
            if self.kind != "number" and getattr(self, key) is not FieldSpec.model_fields[key].default:
                raise ValueError(f'{key} does not apply to kind = "{self.kind}"')
        return self


class Field(FieldSpec):
    box: Rectangle


class Column(FieldSpec):
    width: float = ModelField(default=1, gt=0)  # relative to the table's other columns
    position: int | None = ModelField(
        default=None, ge=1
    )  # 1-based, among the columns of a table that is found by structure


class Table(_BaseEntry):
    """`columns` divide `box` horizontally, and `rows` evenly. Without `rows`, they are detected on each page.

    A table has no `box` if the form has no reference image. It is then found by its structure.
    """

    name: Name
    box: Rectangle | None = None
    rows: int | None = ModelField(default=None, ge=1)
    row_pattern: str | None = ModelField(default=None, max_length=2000)
    columns: tuple[Column, ...] = ModelField(min_length=1)

    @property
    def row_kinds(self) -> tuple[str, ...]:
        """The kinds that `row_pattern` names. A column's `range` applies to rows of the first kind only."""
        return compile_row_pattern(self.row_pattern).kinds if self.row_pattern else ()

    @field_validator("row_pattern")
    @classmethod
    def _validate_row_pattern(cls, pattern: str | None) -> str | None:
        if pattern:
            compile_row_pattern(pattern)
        return pattern or None

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        positions = [column.position for column in self.columns if column.position]
        if positions and self.box:
            raise ValueError("a column's position applies only to a table without a box")
        if positions and len(set(positions)) < len(self.columns):
            raise ValueError("give every column a different position, or give none")
        if not (self.box and self.rows) and any(column.kind != "number" for column in self.columns):
            raise ValueError("check boxes and bubbles need a table with box and rows")
        return self


class Check(_BaseEntry):
    """A relation that values must satisfy. `of` names fields or, with `table`, columns (by default, all).

    sum, mean: the total is the field or column `total`, or the row `total_row`. If that is a row kind, each run of
        rows of the kind `rows` is checked against the next row of that kind.
    compare: `operator` holds between each name in `of` and the next, in each row.
    counter: no column in `of` decreases from one row to the next.
    """

    kind: Annotated[Literal["sum", "mean", "compare", "counter"], _Lowercase]
    table: Name | None = None
    of: tuple[Name, ...] = ()
    rows: Name | None = None  # the kind of row that the check covers; by default, every row
    total: Name | None = None
    total_row: int | Name | None = None  # a row kind, or a row number: 1 is the first, and -1 the last
    first_row: int = ModelField(default=1, ge=1)
    operator: Literal[">=", ">", "<=", "<"] | None = None
    tolerance: float = ModelField(default=0, ge=0)

    @field_validator("total_row")
    @classmethod
    def _convert_quoted_row_number(cls, total_row: int | str | None) -> int | str | None:
        return int(total_row) if isinstance(total_row, str) and re.fullmatch(r"[-+]?\d{1,9}", total_row) else total_row

    @model_validator(mode="after")
    def _validate_operands(self) -> Self:
        total_count = (self.total is not None) + (self.total_row is not None)
        if self.kind in ("sum", "mean") and total_count != 1:
            raise ValueError("give either total or total_row")
        if self.kind in ("compare", "counter") and total_count:
            raise ValueError(f'total and total_row do not apply to kind = "{self.kind}"')
        if (self.kind == "compare") != (self.operator is not None):
            raise ValueError('operator and kind = "compare" must be given together')
        if self.kind == "compare" and len(self.of) < 2:
            raise ValueError("a comparison needs at least two names in of")
        needs_table = self.kind == "counter" or self.total_row is not None or self.rows or self.first_row != 1
        if self.table is None and (needs_table or not self.of):
            raise ValueError("name a table, or give only fields in of and total")
        if isinstance(self.total_row, int) and 0 <= self.total_row <= self.first_row:
            raise ValueError("total_row must come after first_row; rows count from 1, and -1 is the last")
        if isinstance(self.total_row, str) and self.rows in (None, self.total_row):
            raise ValueError(f"give rows: the kind of the rows whose total is in a {self.total_row!r} row")
        if self.total in self.of:
            raise ValueError(f"{self.total!r} can't be part of its own total")
        return self


class Form(_BaseEntry):
    """`reference` is an image path relative to the form file. `filled` says whether that image contains values.

    Each named group of the regular expression `file_name` is a field, whose text comes from the page's file name.
    """

    reference: str | None = ModelField(default=None, min_length=1, pattern=r"^[^\x00]*$")
    filled: bool | None = None
    repair: bool = False
    file_name: Regex = None
    fields: tuple[Field, ...] = ()
    tables: tuple[Table, ...] = ()
    checks: tuple[Check, ...] = ()

    @property
    def file_name_fields(self) -> tuple[str, ...]:
        return tuple(re.compile(self.file_name or "").groupindex)

    def index_specs(self) -> dict[tuple[str | None, str], FieldSpec]:
        """Return every field and column, keyed by table name (None for a field) and its own name."""
        fields = [*(FieldSpec(name=name) for name in self.file_name_fields), *self.fields]
        specs: dict[tuple[str | None, str], FieldSpec] = {(None, field.name): field for field in fields}
        return specs | {(table.name, column.name): column for table in self.tables for column in table.columns}

    def list_written_keys(self) -> set[tuple[str | None, str]]:
        """Return the keys in `index_specs` of the numbers on the page: not marks, or fields of the file name."""
        keys = {key for key, spec in self.index_specs().items() if spec.kind == "number"}
        return keys - {(None, name) for name in self.file_name_fields}

    def apply_options(self, decimal: str | None, repair: bool) -> Self:
        """Return a copy with `decimal` in each number field that declares none, and with `repair` if it is set."""

        def set_decimal[Spec: FieldSpec](specs: tuple[Spec, ...]) -> tuple[Spec, ...]:
            return tuple(
                spec.model_copy(update={"decimal": spec.decimal or decimal}) if spec.kind == "number" else spec
                for spec in specs
            )

        tables = tuple(table.model_copy(update={"columns": set_decimal(table.columns)}) for table in self.tables)
        update = {"fields": set_decimal(self.fields), "tables": tables, "repair": self.repair or repair}
        return self.model_copy(update=update)

    def list_reference_files(self, form_path: StrPath) -> list[Path]:
        """Return the path of the reference image of the form file at `form_path`, or [] if it has none."""
        return [Path(form_path).parent / self.reference] if self.reference else []

    @field_validator("file_name")
    @classmethod
    def _validate_file_name(cls, pattern: str | None) -> str | None:
        names = re.compile(pattern or "").groupindex
        if pattern and not names:
            raise ValueError(r"name each field with a group, such as '(?P<station>\d+)'")
        for name in names:
            FieldSpec.validate_name(name)
        return pattern

    @model_validator(mode="after")
    def _validate_boxes(self) -> Self:
        if self.reference is None and (self.fields or any(table.box for table in self.tables)):
            raise ValueError("reference: a value is missing; boxes are in pixels of that image")
        for table in self.tables:
            if self.reference is not None and table.box is None:
                raise ValueError(f"table {table.name!r}: box: a value is missing")
        return self

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        if not self.fields and not self.tables:
            raise ValueError("there is nothing to read; add [[fields]] or [[tables]]")
        if len(self.fields) + sum((table.rows or 1) * len(table.columns) for table in self.tables) > MAX_CELLS:
            raise ValueError(f"a form takes at most {MAX_CELLS:,} fields and cells")
        fields = _require_unique([*self.file_name_fields, *(field.name for field in self.fields)])
        _require_unique([table.name for table in self.tables])
        if "row_kind" in {name for _, name in self.index_specs()} and any(table.row_pattern for table in self.tables):
            raise ValueError("'row_kind' is one of the sheet's own columns; choose another name")
        tables = {
            table.name: (table, _require_unique([c.name for c in table.columns], fields)) for table in self.tables
        }
        for number, check in enumerate(self.checks, 1):
            if message := _find_check_error(check, fields, tables):
                raise ValueError(f"check {number}: {message}")
        return self


def _find_check_error(check: Check, fields: set[str], tables: dict[str, tuple[Table, set[str]]]) -> str | None:
    """Return a message if `check` refers to a table, row, row kind, column or field that does not exist."""
    operand_names, operand_kind = fields, "field"
    if check.table is not None:
        if check.table not in tables:
            return f"there is no table {check.table!r}"
        (table, operand_names), operand_kind = tables[check.table], "column"
        for kind in (check.rows, check.total_row):
            if isinstance(kind, str) and kind not in table.row_kinds:
                return f"table {table.name!r} has no row kind {kind!r} in its row_pattern"
        total_row = check.total_row if isinstance(check.total_row, int) else 0
        if table.rows and not check.first_row - table.rows <= total_row <= table.rows:
            return f"table {table.name!r} has only {table.rows} rows"
    if check.total is not None and check.total not in operand_names and check.total not in fields:
        return f"there is no {operand_kind} {check.total!r}"
    return next((f"there is no {operand_kind} {name!r}" for name in check.of if name not in operand_names), None)


def _require_unique(names: list[str], reserved: Container[str] = ()) -> set[str]:
    """Return `names` as a set. Raise ValueError if one is repeated or is in `reserved`."""
    for name, count in Counter(names).items():
        if count > 1 or name in reserved:
            raise ValueError(f"the name {name!r} is used twice; choose another")
    return set(names)


def parse_form(content: Mapping[str, Any], source: str = "form") -> Form:
    """Validate `content`, as parsed from TOML or JSON. An InputError names `source` and the invalid entry."""
    try:
        return Form.model_validate(content)
    except ValidationError as error:
        # A misspelt key also causes a missing-key error, which is the less useful of the two.
        first_error = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        cause = _describe_error(first_error)
        location = _describe_location(content, first_error["loc"])
        raise InputError(": ".join([*location, cause[0].lower() + cause[1:]]), source=source) from None


def _describe_error(error: Mapping[str, Any]) -> str:
    """Return the cause of a validation `error` in the terms of the form file, not those of the validator."""
    error_type, path = error["type"], error["loc"]
    if error_type == "extra_forbidden":
        return "no such setting; check its spelling"
    if error_type == "missing" and isinstance(path[-1], str):
        return "a value is missing"
    key = next((key for key in reversed(path) if key in _EXPECTED_VALUES), None)
    if error_type != "value_error" and key:
        return f"give {_EXPECTED_VALUES[key]}"
    if error_type in ("too_short", "tuple_type", "model_type"):
        return "give a list of one or more entries, each with its settings"
    return re.sub("^Input should be", "give", error["msg"].removeprefix("Value error, "))


def _describe_location(content: Any, path: tuple[int | str, ...]) -> list[str]:
    """Convert a validation `path` such as ("fields", 2, "box", 3) to ["field 'total'", "box"]."""
    if len(path) < 2 or path[0] not in ("fields", "tables", "columns", "checks"):
        return [str(key) for key in path[:1]]
    entry = _lowercase_keys(_lowercase_keys(content)[path[0]][path[1]])
    name = entry.get("name") if isinstance(entry, Mapping) else None
    return [f"{str(path[0])[:-1]} {repr(name) if name else int(path[1]) + 1}", *_describe_location(entry, path[2:])]


def load_form(path: StrPath) -> Form:
    """Load and validate the form file at `path`."""
    text = read_text(path, MAX_FILE_BYTES)
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; put patterns and Windows paths in single quotes" if "\\" in str(error) else ""
        raise InputError(f"not valid TOML: {error}{hint}", source=path) from error
    return parse_form(content, str(path))


def save_form(form: Form, path: StrPath) -> None:
    """Write `form` to `path` as TOML, omitting settings that have their default value."""
    write_text(path, tomli_w.dumps(form.model_dump(exclude_defaults=True)), inputs=form.list_reference_files(path))
