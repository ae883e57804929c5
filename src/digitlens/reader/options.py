"""The options for reading one page. Importing this module loads no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from digitlens.errors import UsageError


@dataclass(frozen=True, slots=True, kw_only=True)
class PageOptions:
    """The keyword arguments of `Reader.read`. Invalid or conflicting values raise UsageError.

    `words` is True to keep words everywhere, False to drop them everywhere, and None to keep them in tables only.
    `region` is (left, top, width, height). `decimal` is the decimal mark, or None to infer it from the page.
    `parentheses` is "negative" if a bracketed number is negative. `repair` applies the likeliest reading that passes
    the checks. `display` reads only the main display of a photographed instrument.
    """

    words: bool | None = None
    table: bool = False
    pattern: str | None = None
    region: Sequence[int] | None = None
    decimal: Literal[".", ","] | None = None
    parentheses: Literal["negative"] | None = None
    repair: bool = False
    display: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"decimal must be '.' or ',', got {self.decimal!r}")
        if self.parentheses not in (None, "negative"):
            raise UsageError(f"parentheses must be 'negative', got {self.parentheses!r}")
        if self.display and self.table:
            raise UsageError("display reads one number from each page, so it cannot be combined with table")

    @property
    def words_in_lines(self) -> bool:
        return bool(self.words)

    @property
    def words_in_tables(self) -> bool:
        return self.words is None or self.words
