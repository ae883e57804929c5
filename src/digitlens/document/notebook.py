"""The HTML that a notebook displays for a page or a table. Recognised text is always escaped."""

from collections.abc import Iterable
from html import escape
from itertools import groupby

from digitlens.document.presentation import format_reading
from digitlens.document.records import Cell, Page, Table, Token, Value

# Notebooks typeset text between two dollar signs as TeX, except inside elements of these classes.
_CONTAINER = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'
_DOUBTFUL_STYLE = "background:#ffe699;color:#000"


def format_table_html(table: Table) -> str:
    return _CONTAINER.format(_format_table(table))


def format_page_html(page: Page) -> str:
    """Return the form values of `page` if it has any, else its tables if it has any, else its lines."""
    parts = [f"<p><b>{_escape_text(page.source)}</b>, page {page.page}</p>"]
    if page.values:
        parts += _format_form(page)
    elif page.tables:
        parts += map(_format_table, page.tables)
    else:
        lines = (" ".join(map(_format_reading, line.tokens)) for line in page.lines)
        parts.append(f"<p>{'<br>'.join(lines) or '<i>No number was found.</i>'}</p>")
    return _CONTAINER.format("".join(parts))


def _format_table(table: Table) -> str:
    visible_cells = table.list_visible_cells()
    rows: dict[int, list[str]] = {cell.row: [] for cell in table.cells}
    for cell in visible_cells:
        tag = "th" if cell.row < table.header_rows else "td"
        alignment = "center" if cell.column_span > 1 else "left" if cell.status == "text" else "right"
        attributes = f'rowspan="{cell.row_span}" colspan="{cell.column_span}" style="text-align:{alignment}"'
        rows[cell.row].append(f"<{tag} {attributes}>{_format_reading(cell)}</{tag}>")
    return _format_rows(rows.values(), table.caption)


def _format_form(page: Page) -> Iterable[str]:
    if fields := page.fields:
        yield _format_rows(
            [f"<th>{_escape_text(name)}</th><td>{_format_reading(value)}</td>"] for name, value in fields.items()
        )
    for table_name, values in groupby(page.values, lambda value: value.table):
        if table_name is not None:
            rows = [list(row) for _, row in groupby(values, lambda value: value.row)]
            header = [f"<th>{_escape_text(value.name)}</th>" for value in rows[0]]
            body = ([f"<td>{_format_reading(value)}</td>" for value in row] for row in rows)
            yield _format_rows([header, *body], table_name)


def _format_rows(rows: Iterable[list[str]], caption: str | None = None) -> str:
    caption_element = f"<caption>{_escape_text(caption)}</caption>" if caption else ""
    return f"<table>{caption_element}{''.join(f'<tr>{"".join(row)}</tr>' for row in rows)}</table>"


def _format_reading(reading: Token | Cell | Value) -> str:
    text = _escape_text(format_reading(reading))
    if not reading.doubtful:
        return text
    return f'<mark style="{_DOUBTFUL_STYLE}" title="{_escape_text(reading.reason or "")}">{text or "?"}</mark>'


def _escape_text(text: str) -> str:
    return escape(text.encode(errors="backslashreplace").decode())  # A file name need not be valid Unicode.
