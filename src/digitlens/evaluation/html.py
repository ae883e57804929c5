"""A self-contained HTML page of tables and figures, for a report directory or a notebook."""

import base64
import re
from collections.abc import Iterable
from html import escape
from pathlib import Path

from digitlens.evaluation.tables import Rows
from digitlens.storage import StrPath, refuse_overwrite, write_bytes

_PAGE_NAME = "report.html"
# Every rule is scoped to the report, so that it does not restyle a notebook.
_STYLE = """
.digitlens { font: 15px/1.5 system-ui, sans-serif; color: #1d2430; background: #fff; max-width: 62rem; margin: auto;
             padding: 1rem; }
.digitlens h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5d9e0; }
.digitlens table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1rem 0; }
.digitlens :is(th, td) { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #e6e9ee; }
.digitlens :is(th, td):first-child { text-align: left; }
.digitlens img { max-width: 100%; }
.digitlens .beside { display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: center; }
"""


class HtmlPage:
    """`files` holds the figures, and any other files to write beside the page, by name."""

    def __init__(self, title: str, notes: Iterable[str] = ()) -> None:
        self.title = title
        self.parts: list[str] = []
        self.files: dict[str, bytes] = {}
        self.add_element("h1", title)
        for note in notes:
            self.add_element("p", note)

    def add_element(self, tag: str, text: str) -> None:
        self.parts.append(f"<{tag}>{escape(text)}</{tag}>")

    def add_table(self, rows: Rows) -> None:
        self.parts.append("<table>")
        for index, row in enumerate(rows):
            tag = "td" if index else "th"
            self.parts.append("<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>")
        self.parts.append("</table>")

    def add_figure(self, name: str, png: bytes) -> None:
        name = re.sub(r"[^\w-]", "_", name)[-100:]  # it may come from a model file, and becomes a file name
        self.files[f"{name}.png"] = png
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        self.parts.append(f'<img alt="{name.replace("-", " ")}" src="{source}">')

    def render_fragment(self) -> str:
        return "\n".join([f"<style>{_STYLE}</style>", '<div class="digitlens">', *self.parts, "</div>"])

    def write(self, output_directory: StrPath, inputs: Iterable[StrPath] = ()) -> Path:
        """Write the page and `files`, unless one would replace one of `inputs`, and return the page's path."""
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        title = f"<title>{escape(self.title)}</title>"
        document = f'<!doctype html>\n<html lang="en">\n{head}{title}\n{self.render_fragment()}\n</html>\n'
        files, inputs = self.files | {_PAGE_NAME: document.encode()}, list(inputs)
        for name in files:
            refuse_overwrite(Path(output_directory, name), inputs)
        for name, content in files.items():
            write_bytes(Path(output_directory, name), content)
        return Path(output_directory, _PAGE_NAME)
