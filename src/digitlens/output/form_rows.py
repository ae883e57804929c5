"""The rows of the `form` layout: a row for each page, or for each row of the form's tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby

from digitlens.document import Failure, Page, Value

type FormRow = Sequence[str | int | Value | None]

_RESULT_COLUMNS = ("status", "notes", "confirmed_by", "repaired_from")
_STATUS_PRECEDENCE = ("doubtful", "corrected", "read", "text", "blank")


def generate_form_rows(results: Iterable[Page | Failure]) -> Iterator[list[FormRow]]:
    """Yield the header row in a list, then the rows of each result. A failure has a row, so no page is missing."""
    results, leading_results = iter(results), []
    values: list[Value] = []
    for result in results:  # The first `Page` determines the columns.
        leading_results.append(result)
        if isinstance(result, Page):
            values = result.values
            break
    names = list(dict.fromkeys(value.name for value in values))
    table_count = len({value.table for value in values} - {None})
    is_needed = {"table": table_count > 1, "row": table_count > 0, "row_kind": any(value.row_kind for value in values)}
    position_columns = [name for name in is_needed if is_needed[name]]
    yield [["source", "page", *position_columns, *names, *_RESULT_COLUMNS]]
    for result in chain(leading_results, results):
        if isinstance(result, Failure):
            blanks = [None] * (len(position_columns) + len(names))
            yield [[result.source, result.page, *blanks, "failed", result.error, None, None]]
        else:
            yield list(_generate_page_rows(result, position_columns, names))


def _generate_page_rows(page: Page, position_columns: list[str], names: list[str]) -> Iterator[FormRow]:
    fields = page.fields
    cells = (value for value in page.values if value.table is not None)
    for row in [list(row) for _, row in groupby(cells, lambda value: (value.table, value.row))] or [[]]:
        position = [getattr(row[0], name) if row else None for name in position_columns]
        values_by_name = fields | {value.name: value for value in row}
        yield [
            page.source,
            page.page,
            *position,
            *map(values_by_name.get, names),
            *_summarise([*fields.values(), *row]),
        ]


def _summarise(values: list[Value]) -> list[str]:
    """Return the fields under `_RESULT_COLUMNS` for a row of `values`."""
    status = min((value.status for value in values), key=_STATUS_PRECEDENCE.index, default="blank")
    notes = _group_names(values, lambda value: value.flags if value.doubtful else ())
    notes += [f"{value.name} may be {value.suggestion}" for value in values if value.suggestion and value.flags]
    confirmations = _group_names(values, lambda value: value.confirmed_by)
    repairs = [
        f"{value.name}: {value.repaired_from or '(blank)'}" for value in values if value.repaired_from is not None
    ]
    return [status, *map("; ".join, (notes, confirmations, repairs))]


def _group_names(values: list[Value], get_labels: Callable[[Value], Iterable[str]]) -> list[str]:
    """List each label once, after the names of the `values` that have it."""
    names_by_label: dict[str, list[str]] = {}
    for value in values:
        for label in get_labels(value):
            names_by_label.setdefault(label, []).append(value.name)
    return [f"{', '.join(names)}: {label}" for label, names in names_by_label.items()]
