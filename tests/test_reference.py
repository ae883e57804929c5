"""Holds docs/reference.md and docs/python.md in agreement with the code."""

import ast
import re
from pathlib import Path
from typing import get_args

import pytest

import digitlens
from digitlens.document import Box, Cell, CellStatus, Failure, Flag, Line, Page, Token, Value, join_tables
from support.records import build_table, build_table_page

PACKAGE_DIRECTORY = Path(digitlens.__file__).parent
REFERENCE = "".join((Path(__file__).parents[1] / "docs" / name).read_text() for name in ("reference.md", "python.md"))
SECTIONS = dict(re.findall(r"^#+ `?(.+?)`?\n(.*?)(?=^#|\Z)", REFERENCE, re.MULTILINE | re.DOTALL))
BOX = Box(0, 0, 1, 1)


def list_documented_names(heading, row_count=None):
    """Return the code spans in the first column of the table under `heading`, without their parameters."""
    first_cells = re.findall(r"^\| (`.*?) \|", SECTIONS[heading], re.MULTILINE)[:row_count]
    return sorted(name for cell in first_cells for name in re.findall(r"`([^`(]+)[^`]*`", cell))


def find_public_names():
    """Return the `__all__` of each module that has a non-empty one, without importing its libraries."""
    names_by_module = {}
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
        match = re.search(r"^__all__[^=]*= (\[.*?\])", path.read_text(), re.MULTILINE | re.DOTALL)
        if (
            match and parts[1] != "reader" and (names := ast.literal_eval(match[1]))
        ):  # The reader's stages are internal.
            names_by_module[".".join(parts).removesuffix(".__init__")] = sorted(names)
    return names_by_module


def test_reference_lists_exactly_the_public_names():
    documented = {heading: list_documented_names(heading) for heading in SECTIONS if heading.startswith("digitlens")}
    assert documented == find_public_names()


@pytest.mark.parametrize(("heading", "expected"), [("Statuses", get_args(CellStatus)), ("Reasons", list(Flag))])
def test_reference_lists_every_status_and_reason(heading, expected):
    assert set(list_documented_names(heading)) == set(map(str, expected))


def test_reference_lists_every_json_key():
    value = Value("a", "1", BOX, 1, "read")
    (joined_page,) = join_tables([build_table_page(build_table([["1"]]))])
    token_keys, cell_keys = list_documented_names("Token", 6), list_documented_names("Cell", 5)
    for heading, record, shared_keys in (
        ("Page", Page("a", 1, 1, 1, values=[value]).to_dict(), []),
        ("Line", Line([]).to_dict(with_words=True), []),
        ("Token", Token("1", 1, BOX).to_dict(), []),
        ("Table", joined_page.tables[0].to_dict(), []),
        ("Cell", Cell(0, 0, "1", BOX, 1, "read").to_dict(), token_keys),
        ("Form value", value.to_dict(), token_keys + cell_keys),
        ("Failure", Failure("a", "damaged", 1).to_dict(), []),
    ):
        assert sorted(list_documented_names(heading) + shared_keys) == sorted(record), heading
