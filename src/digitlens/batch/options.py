"""The options of a read, and their validation."""

from dataclasses import KW_ONLY, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from digitlens import output
from digitlens.document.records import Box
from digitlens.errors import UsageError
from digitlens.notation import DecimalSeparator, Parentheses
from digitlens.reader.options import PageOptions


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The fields of `PageOptions`, and the options that concern files.

    `annotate` is the directory for annotated images. `join_tables` continues tables across pages. `password` opens
    encrypted PDFs. A journal stores the fields by name, except those two.
    """

    model: Path | None = None
    words: bool | None = None
    table: bool = False
    pattern: str | None = None
    region: Box | None = None
    annotate: Path | None = None
    form: Path | None = None
    _: KW_ONLY
    decimal: DecimalSeparator | None = None
    parentheses: Parentheses | None = None
    repair: bool = False
    display: bool = False
    join_tables: bool = False
    password: str | None = field(default=None, repr=False)

    def resolve_paths(self) -> Self:
        """Return a copy with absolute paths, for workers that have another working directory."""
        model, annotate, form = (path and Path(path).absolute() for path in (self.model, self.annotate, self.form))
        return replace(self, model=model, annotate=annotate, form=form)

    def adapt_to_format(self, format: output.Format) -> Self:
        """Return a copy that keeps words, if `words` is None and `format` describes whole pages."""
        return replace(self, words=True) if self.words is None and output.REGISTRY[format].needs_words else self

    def get_page_keywords(self) -> dict[str, Any]:
        """Return the keyword arguments of `Reader.read_page`."""
        return {option.name: getattr(self, option.name) for option in fields(PageOptions)}

    def list_auxiliary_files(self) -> list[Path]:
        """Return the files that are read besides the pages: the model, the form file and its reference image."""
        files = [self.model] if self.model else []
        if self.form:
            from digitlens.forms.definition import load_form

            files += [self.form, *load_form(self.form).list_reference_files(self.form)]
        return files


def validate_options(options: ReadOptions, jobs: int | None) -> None:
    """Raise UsageError if `options` are invalid or conflict with each other, or `jobs` is not positive."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, got {jobs}")
    conflicts = [name for name in ("table", "pattern", "region", "display", "join_tables") if getattr(options, name)]
    if options.form and conflicts:
        raise UsageError(f"form defines what to read and where, so it cannot be combined with {' or '.join(conflicts)}")
    if options.repair and not (options.table or options.form):
        raise UsageError("repair uses the totals of a table or the checks of a form, so it needs table or form")
    if options.join_tables and not options.table:
        raise UsageError("join_tables needs table")
    PageOptions(**options.get_page_keywords())
