"""Counting the results of a run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from digitlens.document.records import Failure, Page

_MAX_NAMED_PAGES = 10


class PageCounts(NamedTuple):
    """Counts of the items that a review shows: form values, table cells, and the numbers outside them."""

    doubtful: int
    min_doubtful_confidence: float  # 1 if no item is doubtful
    unflagged: int
    doubtful_cells: int
    outside_tables: int


def count_items(page: Page) -> PageCounts:
    """Count the items of `page` as a review does, so that a run and its review report the same figures."""
    if not (page.tables or page.values):  # The items are the numbers, so start-up need not import the overlay.
        confidences = [number.confidence for number in page.numbers if number.doubtful]
        number_count, doubtful_count = len(page.numbers), len(confidences)
        return PageCounts(doubtful_count, min(confidences, default=1.0), number_count - doubtful_count, 0, number_count)

    from digitlens.corrections.overlay import apply_decisions

    items = apply_decisions(page, []).items
    doubtful = [item for item in items if item.state == "doubtful"]
    return PageCounts(
        doubtful=len(doubtful),
        min_doubtful_confidence=min((item.confidence for item in doubtful), default=1.0),
        unflagged=sum(item.state == "read" for item in items),
        doubtful_cells=sum(item.cell is not None and item.name is None for item in doubtful),
        outside_tables=sum(item.line is not None and item.cell is None and item.state != "text" for item in items),
    )


@dataclass(slots=True)
class PageList:
    """A count of pages, with the names of the first few."""

    count: int = 0
    names: list[str] = field(default_factory=list)

    def add_page(self, page: Page) -> None:
        self.count += 1
        if self.count <= _MAX_NAMED_PAGES:
            name = "".join(filter(str.isprintable, page.source))
            self.names.append(f"{name} page {page.page}" if page.page > 1 or name.lower().endswith(".pdf") else name)

    def __str__(self) -> str:
        remainder = self.count - len(self.names)
        return ", ".join(self.names) + (f" and {_pluralise(remainder, 'other page')}" if remainder else "")


@dataclass(slots=True)
class RunSummary:
    """The totals of a run. `doubtful` includes `doubtful_cells`."""

    pages: int = 0
    numbers: int = 0
    doubtful: int = 0
    tables: int = 0
    doubtful_cells: int = 0
    failures: int = 0
    numbers_outside_tables: int = 0
    pages_with_numbers_outside_tables: PageList = field(default_factory=PageList)
    pages_without_table: PageList = field(default_factory=PageList)

    def count_results(
        self, results: Iterable[Page | Failure], on_failure: Callable[[Failure], None] | None = None
    ) -> Iterator[Page | Failure]:
        """Yield `results` unchanged, adding each to the totals and passing each Failure to `on_failure`."""
        for result in results:
            if isinstance(result, Page):
                self._add_page(result)
            else:
                self.failures += 1
                if on_failure:
                    on_failure(result)
            yield result

    def _add_page(self, page: Page) -> None:
        counts = count_items(page)
        self.pages += 1
        self.numbers += len(page.numbers)
        self.doubtful += counts.doubtful
        self.tables += len(page.tables)
        self.doubtful_cells += counts.doubtful_cells
        self.numbers_outside_tables += counts.outside_tables
        if counts.outside_tables:
            self.pages_with_numbers_outside_tables.add_page(page)
        if not page.tables:
            self.pages_without_table.add_page(page)

    def describe_table_omissions(self, writes_only_tables: bool) -> Iterator[str]:
        """Yield messages that name the pages with no table and, if `writes_only_tables`, those with other numbers."""
        if self.pages_without_table.count:
            yield f"No table was found on {self.pages_without_table}."
        if writes_only_tables and self.numbers_outside_tables:
            yield (
                f"The output omits {_pluralise(self.numbers_outside_tables, 'number')} in no table, on "
                f"{self.pages_with_numbers_outside_tables}; --format jsonl has every number."
            )

    def __str__(self) -> str:
        parts = [
            f"{_pluralise(self.numbers, 'number')} on {_pluralise(self.pages, 'page')}, {self.doubtful:,} doubtful"
        ]
        if self.tables:
            parts.append(f"{_pluralise(self.tables, 'table')} with {_pluralise(self.doubtful_cells, 'doubtful cell')}")
        if self.failures:
            parts.append(f"{_pluralise(self.failures, 'input')} failed")
        return "; ".join(parts)


def _pluralise(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
