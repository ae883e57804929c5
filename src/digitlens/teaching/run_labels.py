"""Choosing the results that are reliable enough to be labels: corrected, confirmed by checks, or very confident."""

import heapq
from collections.abc import Iterable, Iterator
from pathlib import Path

from digitlens.document.records import Cell, Page, Token, Value
from digitlens.forms.definition import Form
from digitlens.teaching.located_values import is_plain_number
from digitlens.teaching.records import LocatedPage, LocatedValue

MAX_PAGES = 500
MIN_UNCHECKED_CONFIDENCE = 0.98


def select_reliable_values(pages: Iterable[tuple[Path, Page]], form: Form | None) -> list[LocatedPage]:
    """Return the labels on `pages`, each given with the path of its file. The most informative pages come first.

    A value is informative if the recogniser was unsure of it, or wrong. At most `MAX_PAGES` pages are returned.
    """

    def rank_pages() -> Iterator[tuple[float, LocatedPage]]:
        for path, page in pages:
            if readings := [reading for reading in _list_readings(page, form) if _is_reliable(reading)]:
                # The position of a decimal mark may come from the form or the column, so it is not a label.
                values = [LocatedValue(each.box, each.text, omits_separators=True) for each in readings]
                yield sum(map(_measure_information, readings)), LocatedPage(path, page.page, values)

    return [page for _, page in heapq.nlargest(MAX_PAGES, rank_pages(), key=lambda pair: pair[0])]


def _list_readings(page: Page, form: Form | None) -> list[Token] | list[Cell] | list[Value]:
    if form:
        keys = form.list_written_keys()
        return [value for value in page.values if (value.table, value.name) in keys]
    return [cell for table in page.tables for cell in table.cells] or page.numbers


def _is_reliable(reading: Token | Cell | Value) -> bool:
    if reading.doubtful or not is_plain_number(reading.text):
        return False
    is_verified = not isinstance(reading, Token) and (reading.status == "corrected" or bool(reading.confirmed_by))
    return is_verified or reading.confidence >= MIN_UNCHECKED_CONFIDENCE


def _measure_information(reading: Token | Cell | Value) -> float:
    if isinstance(reading, Token):
        return 1.0 if reading.confidence >= 1 else 1 - reading.confidence  # Only a reviewed token has confidence 1.
    if reading.status == "corrected" or reading.repaired_from is not None:
        return 1.0
    return 0.3 if reading.confirmed_by else 1 - reading.confidence
