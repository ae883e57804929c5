"""The result model of reading. `digitlens.document.codec` holds its stored format."""

from digitlens.document.flags import Flag
from digitlens.document.joining import join_tables
from digitlens.document.records import (
    Alternative,
    Box,
    Cell,
    CellStatus,
    Character,
    Failure,
    Line,
    Page,
    Table,
    Token,
    Value,
)

__all__ = [
    "Alternative",
    "Box",
    "Cell",
    "CellStatus",
    "Character",
    "Failure",
    "Flag",
    "Line",
    "Page",
    "Table",
    "Token",
    "Value",
    "join_tables",
]
