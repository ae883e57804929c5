"""The JSON format in which journals and review databases store pages.

The schemas below map each stored key to an attribute, so an attribute can be renamed without changing the format.
To add an attribute, add a key with a default: older records lack the key, and older releases ignore it.
Increment `PAGE_FORMAT_VERSION` only when an existing key changes its meaning, or older records need a migration.
Version 1 has no `value`, so decoding computes it from the text.
"""

import re
from functools import partial
from typing import get_args

from pydantic_core import SchemaSerializer, SchemaValidator, ValidationError
from pydantic_core import core_schema as schema
from pydantic_core.core_schema import CoreSchema, DataclassField

from digitlens.document.flags import format_reason, parse_reason
from digitlens.document.records import (
    Alternative,
    Box,
    Cell,
    CellStatus,
    Character,
    Line,
    Page,
    Table,
    Token,
    Value,
)
from digitlens.errors import InputError
from digitlens.notation import infer_decimal_separator, parse_number

PAGE_FORMAT_VERSION = 2

# The version is the first key, so it can be checked before the rest is parsed. A record without one is version 1.
_VERSION_PREFIX = re.compile(rb'\{"version":(\d+)')


class PageDecodeError(InputError):
    """A stored page that is corrupt, or has a newer format version than `PAGE_FORMAT_VERSION`."""


def _map_key(key: str, attribute: str, value_schema: CoreSchema) -> DataclassField:
    return schema.dataclass_field(attribute, value_schema, validation_alias=key, serialization_alias=key)


def _build_record_schema(record_type: type, *fields: DataclassField) -> CoreSchema:
    attributes = [field["name"] for field in fields]
    arguments = schema.dataclass_args_schema(record_type.__name__, list(fields))
    return schema.dataclass_schema(record_type, arguments, attributes, slots=True)


def _build_optional_schema(value_schema: CoreSchema) -> CoreSchema:
    """Return the schema of a value that is None if its key is missing or null."""
    return schema.with_default_schema(schema.nullable_schema(value_schema), default=None)


def _build_list_schema(item_schema: CoreSchema) -> CoreSchema:
    """Return the schema of a list that is empty if its key is missing."""
    return schema.with_default_schema(schema.list_schema(item_schema), default_factory=list)


_STRING, _INTEGER, _FLOAT = schema.str_schema(), schema.int_schema(), schema.float_schema()
_TEXT = _map_key("text", "text", _STRING)
_CONFIDENCE = _map_key("confidence", "confidence", _FLOAT)
_BOX = _map_key(
    "box",
    "box",
    schema.no_info_after_validator_function(partial(tuple.__new__, Box), schema.tuple_schema([_INTEGER] * 4)),
)
_STATUS = _map_key("status", "status", schema.literal_schema(list(get_args(CellStatus))))
_FLAGS = schema.no_info_after_validator_function(
    parse_reason,
    schema.nullable_schema(_STRING),
    serialization=schema.plain_serializer_function_ser_schema(format_reason),
)
_READING = (
    _map_key("reason", "flags", schema.with_default_schema(_FLAGS, default=())),
    *(_map_key(key, key, _build_optional_schema(_STRING)) for key in ("value", "unit", "qualifier", "footnote")),
    schema.dataclass_field("evidence", _build_optional_schema(schema.none_schema()), serialization_exclude=True),
)
_CHECKED_READING = (
    *_READING,
    _STATUS,
    *(_map_key(key, key, _build_list_schema(_STRING)) for key in ("confirmed_by", "failed_checks")),
    *(_map_key(key, key, _build_optional_schema(_STRING)) for key in ("suggestion", "repaired_from")),
)
_ALTERNATIVES = _map_key(
    "alternatives", "alternatives", _build_list_schema(_build_record_schema(Alternative, _TEXT, _CONFIDENCE))
)

_CHARACTER = _build_record_schema(Character, _TEXT, _CONFIDENCE, _BOX)
_TOKEN = _build_record_schema(
    Token,
    _TEXT,
    _CONFIDENCE,
    _BOX,
    _map_key("characters", "characters", _build_list_schema(_CHARACTER)),
    _ALTERNATIVES,
    *_READING,
    _map_key("is_number", "is_number", schema.with_default_schema(schema.bool_schema(), default=True)),
)
_LINE = _build_record_schema(Line, _map_key("tokens", "tokens", schema.list_schema(_TOKEN)))
_CELL = _build_record_schema(
    Cell,
    _map_key("row", "row", _INTEGER),
    _map_key("column", "column", _INTEGER),
    _TEXT,
    _BOX,
    _CONFIDENCE,
    *_CHECKED_READING,
    *(_map_key(key, key, schema.with_default_schema(_INTEGER, default=1)) for key in ("row_span", "column_span")),
)
_TABLE = _build_record_schema(
    Table,
    _BOX,
    _map_key("cells", "cells", schema.list_schema(_CELL)),
    _map_key("header_rows", "header_rows", schema.with_default_schema(_INTEGER, default=0)),
    _map_key("caption", "caption", _build_optional_schema(_STRING)),
)
_VALUE = _build_record_schema(
    Value,
    _map_key("name", "name", _STRING),
    _TEXT,
    _BOX,
    _CONFIDENCE,
    *_CHECKED_READING,
    _map_key("table", "table", _build_optional_schema(_STRING)),
    _map_key("row", "row", _build_optional_schema(_INTEGER)),
    _ALTERNATIVES,
    _map_key("row_kind", "row_kind", _build_optional_schema(_STRING)),
)
_PAGE = _build_record_schema(
    Page,
    _map_key("source", "source", _STRING),
    _map_key("page", "page", _INTEGER),
    _map_key("width", "width", _INTEGER),
    _map_key("height", "height", _INTEGER),
    _map_key("rotation", "rotation", schema.with_default_schema(_FLOAT, default=0.0)),
    _map_key("lines", "lines", _build_list_schema(_LINE)),
    _map_key("tables", "tables", _build_list_schema(_TABLE)),
    _map_key("dpi", "dpi", _build_optional_schema(_FLOAT)),
    _map_key("with_words", "with_words", schema.with_default_schema(schema.bool_schema(), default=False)),
    _map_key("values", "values", _build_list_schema(_VALUE)),
    _map_key("captured_at", "captured_at", _build_optional_schema(_STRING)),
)
_SERIALISER = SchemaSerializer(_PAGE)
_VALIDATOR = SchemaValidator(_PAGE)


def encode_page(page: Page) -> str:
    """Return `page` as compact JSON, with confidences at full precision. `page.source` must be valid Unicode."""
    return f'{{"version":{PAGE_FORMAT_VERSION},{_SERIALISER.to_json(page, by_alias=True)[1:].decode()}'


def decode_page(stored: str | bytes) -> Page:
    """Return the page that `encode_page` encoded as `stored`, or raise PageDecodeError."""
    content = stored.encode() if isinstance(stored, str) else stored
    version = int(prefix[1]) if (prefix := _VERSION_PREFIX.match(content)) else 1
    if version > PAGE_FORMAT_VERSION:
        raise PageDecodeError(
            f"a stored page has format version {version}, newer than {PAGE_FORMAT_VERSION}; upgrade digitlens"
        )
    try:
        page: Page = _VALIDATOR.validate_json(content)
    except ValidationError as error:
        raise PageDecodeError(f"a stored page is damaged ({error.errors()[0]['msg']})") from error
    checked_readings: list[Cell | Value] = [*page.values, *(cell for table in page.tables for cell in table.cells)]
    for reading in checked_readings:
        if reading.failed_checks:
            reading.flags = parse_reason(reading.reason, reading.failed_checks)
    if version == 1:
        _assign_values([*page.numbers, *(reading for reading in checked_readings if reading.status != "text")])
    return page


def _assign_values(readings: list[Token | Cell | Value]) -> None:
    """Set the quantity of each of one page's `readings` from its text."""
    decimal_separator = infer_decimal_separator(reading.text for reading in readings)
    for reading in readings:
        if number := parse_number(reading.text, decimal_separator):
            _, reading.value, reading.unit, reading.qualifier, reading.footnote = number
