"""Rerunning the checks of a page after a person has corrected some of its values."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace

from digitlens.document.records import Box, Page, Table, Value
from digitlens.forms.checks import build_checks, flag_uncheckable_values
from digitlens.forms.definition import Form
from digitlens.reader.checks.tables import find_table_checks
from digitlens.reader.checks.verdicts import count_dependants, update_verdicts


def rerun_checks(
    page: Page, form: Form | None, reviewed: Collection[Box], *, has_grid_edits: bool = False
) -> tuple[Page, dict[Box, int]]:
    """Return a copy of `page` checked again, with the values whose boxes are `reviewed` as certain. No text changes.

    Also return, for each doubtful value's box, the number of other doubtful values that share a check with it.
    `has_grid_edits` says that rows or columns changed, so that every check is evaluated again.
    """
    reviewed, counts = frozenset(reviewed), dict[Box, int]()
    values, tables = page.values, [replace(table, cells=list(map(copy, table.cells))) for table in page.tables]
    if form and _matches_form(form, values):
        values = list(map(copy, values))
        entries, checks = build_checks(form, values)
        update_verdicts(entries, checks, reviewed, updates_all=has_grid_edits)
        flag_uncheckable_values(entries, checks)
        counts |= count_dependants(entries, checks)
    for table in tables:
        if has_grid_edits or _has_checks(table) or any(cell.box in reviewed for cell in table.cells):
            entries, checks = find_table_checks(table)
            update_verdicts(entries, checks, reviewed, updates_all=has_grid_edits)
            counts |= count_dependants(entries, checks)
    return replace(page, values=values, tables=tables), counts


def _matches_form(form: Form, values: list[Value]) -> bool:
    """Return False if the form file was edited after the page was read."""
    keys, specs = {(value.table, value.name) for value in values}, form.index_specs()
    tables = {None, *(table for table, _ in keys)}
    return keys == {key for key in specs if key[0] in tables}


def _has_checks(table: Table) -> bool:
    return any(cell.confirmed_by or cell.failed_checks for cell in table.cells)
