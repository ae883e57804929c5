"""The registry of output formats. Most text formats stream: each page is written as soon as it is received."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

from digitlens.document import Failure, Page, joining
from digitlens.errors import UsageError
from digitlens.output.rows import Layout

if TYPE_CHECKING:
    from digitlens.images import Document

__all__ = ["SUFFIXES", "Format", "Layout", "infer_format", "write_results"]

Format = Literal["text", "jsonl", "csv", "xlsx", "markdown", "parquet", "tsv", "hocr", "alto", "pdf"]
type SourceOpener = Callable[[Page], Document]


class Registration(NamedTuple):
    """A writer, named so that its module is imported only when used, and its suffixes, with the default first.

    The writer takes results, a binary file and a Layout. `has_layouts` is true if the Layout selects its content.
    `needs_words` is true if it describes whole pages, so that reading should keep words by default.
    """

    module_name: str
    function_name: str
    suffixes: tuple[str, ...]
    has_layouts: bool = False
    is_binary: bool = False
    needs_words: bool = False

    def load_writer(self) -> Callable[..., None]:
        """Import the writer. Raise MissingExtraError if it needs a library that is not installed."""
        writer: Callable[..., None] = getattr(import_module(f"{__name__}.{self.module_name}"), self.function_name)
        return writer


REGISTRY: dict[Format, Registration] = {
    "text": Registration("plain", "write_text", (".txt",)),
    "jsonl": Registration("plain", "write_json_lines", (".jsonl", ".json", ".ndjson")),
    "csv": Registration("csv_files", "write_csv", (".csv",), has_layouts=True),
    "xlsx": Registration("workbook", "write_workbook", (".xlsx",), has_layouts=True, is_binary=True),
    "markdown": Registration("markdown", "write_markdown", (".md", ".markdown"), has_layouts=True),
    "parquet": Registration("parquet", "write_parquet", (".parquet",), has_layouts=True, is_binary=True),
    "tsv": Registration("tesseract", "write_tsv", (".tsv",)),
    "hocr": Registration("tesseract", "write_hocr", (".hocr", ".html")),
    "alto": Registration("alto", "write_alto", (".xml", ".alto"), needs_words=True),
    "pdf": Registration("searchable_pdf", "write_searchable_pdf", (".pdf",), is_binary=True, needs_words=True),
}
_UNSUPPORTED_SPREADSHEET_SUFFIXES = {
    ".fods", ".gnumeric", ".numbers", ".ods", ".ots", ".xls", ".xlsb", ".xlsm", ".xlt", ".xltm", ".xltx",
}  # fmt: skip

SUFFIXES: dict[Format, str] = {name: registration.suffixes[0] for name, registration in REGISTRY.items()}


def infer_format(path: str | PurePath) -> Format | None:
    """Return the format that the suffix of `path` names, or None. Raise UsageError for an unsupported spreadsheet."""
    suffix = PurePath(path).suffix.lower()
    if suffix in _UNSUPPORTED_SPREADSHEET_SUFFIXES:
        raise UsageError(f"{suffix} spreadsheets can't be written; use the suffix .xlsx or .csv", source=path)
    return next((name for name, registration in REGISTRY.items() if suffix in registration.suffixes), None)


def write_results(
    results: Iterable[Page | Failure],
    file: BinaryIO,
    format: Format = "text",
    layout: Layout = "numbers",
    *,
    join_tables: bool = False,
    open_source: SourceOpener | None = None,
) -> None:
    """Write `results` to `file`. Failures appear in jsonl, and in the layouts `form` and `display`.

    `layout` applies to csv, xlsx, markdown and parquet. `join_tables` continues tables across pages. The pdf format
    needs `open_source`, which opens a page's file: `page.source` is only a name, which an uploader may have chosen.
    """
    if format not in REGISTRY:
        raise UsageError(f"there is no format {format!r}; choose from {', '.join(REGISTRY)}")
    if format == "pdf" and open_source is None:
        raise UsageError("the pdf format copies the input files, so it needs open_source")
    writer = REGISTRY[format].load_writer()
    if format == "pdf":
        writer = partial(writer, open_source=open_source)
    if join_tables and format == "jsonl":
        results = joining.join_tables(results)
    elif join_tables and REGISTRY[format].has_layouts:
        results = joining.link_tables(results)
    writer(results, file, layout)
