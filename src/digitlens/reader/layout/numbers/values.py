"""The last stage: gives every number and table cell its value."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from digitlens.document.records import Cell, Page, Table
from digitlens.notation import (
    DecimalSeparator,
    Parentheses,
    compute_value,
    infer_column_separators,
    parse_number,
    unify_decimal_separators,
)
from digitlens.reader.layout.numbers.geometry import group_into_columns


def assign_values(
    page: Page, decimal: DecimalSeparator | None = None, parentheses: Parentheses | None = None, skew: float = 0.0
) -> None:
    """Set `value` on the numbers and table cells of `page`, whose boxes must still be upright.

    `decimal` settles numbers such as `1,250`. Without it their column does, or else the page.
    """
    numbers = page.numbers
    texts = [number.text for number in numbers]
    # Grouping into columns is only worth its time if a value depends on it.
    is_ambiguous = not decimal and any(compute_value(text, ".") != compute_value(text, ",") for text in texts)
    columns = group_into_columns(numbers, skew) if is_ambiguous else [numbers]
    evidence = [[number.text for number in column if not number.doubtful] for column in columns]
    for column, separator in zip(columns, infer_column_separators(evidence, _list_prose(page)), strict=True):
        for number in column:
            number.value = compute_value(number.text, decimal or separator, parentheses) or number.value
    for table in page.tables:
        _assign_cell_values(table, evidence, _list_prose(page), decimal, parentheses)


def _list_prose(page: Page) -> Iterator[str]:
    yield from (word.text for word in page.words)
    for table in page.tables:
        yield table.caption or ""
        yield from (cell.text for cell in table.cells)


def _assign_cell_values(
    table: Table,
    page_texts: Sequence[Sequence[str]],
    prose: Iterable[str],
    decimal: DecimalSeparator | None,
    parentheses: Parentheses | None,
) -> None:
    columns: dict[int, list[tuple[Cell, str]]] = defaultdict(list)
    for cell in table.cells:
        if number := parse_number(cell.text):
            cell.unit, cell.footnote = number.unit or cell.unit, number.footnote or cell.footnote
            cell.qualifier = number.qualifier
            columns[cell.column].append((cell, number.text))
    for index, column in columns.items():
        unified = unify_decimal_separators([text for _, text in column])
        for position, ((cell, text), new_text) in enumerate(zip(column, unified, strict=True)):
            if new_text != text and cell.confidence < 1 and text in cell.text:
                cell.text, columns[index][position] = cell.text.replace(text, new_text), (cell, new_text)
    evidence = [[text for cell, text in column if not cell.doubtful] for column in columns.values()]
    for column, separator in zip(
        columns.values(), infer_column_separators([*evidence, *page_texts], prose), strict=False
    ):
        for cell, text in column:
            # A check may already have given a bracketed number its sign.
            cell.value = compute_value(text, decimal or separator, parentheses) or cell.value
