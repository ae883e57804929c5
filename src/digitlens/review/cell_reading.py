"""Reading chosen cells of a stored page again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import median_low

import numpy as np

from digitlens.batch import ReadOptions
from digitlens.corrections.typed_values import ValueRules
from digitlens.document.records import Box, Cell, Page, Value
from digitlens.errors import InputError
from digitlens.forms import row_kinds
from digitlens.forms.reading import FormReader
from digitlens.images import PageImage, convert_to_greyscale
from digitlens.reader import tables
from digitlens.reader.layout.orientation import rotate_image, unrotate_box
from digitlens.reader.pipeline import Reader
from digitlens.reader.recognition.cascade import ConstrainedRecogniser


class CellReader:
    """Reads cells of `page` with the `options` of the page. `load_image` is called only if pixels are needed."""

    def __init__(self, page: Page, load_image: Callable[[], PageImage], reader: Reader, options: ReadOptions) -> None:
        self._page, self._load_image, self._reader, self._options = page, load_image, reader, options
        self.quarter_turns = round(page.rotation / 90) % 4

    def crop_image(self, box: Box) -> np.ndarray:
        """Return the upright greyscale pixels of `box`."""
        pixels = self._frame.pixels[max(box.top, 0) : box.bottom, max(box.left, 0) : box.right]
        return rotate_image(convert_to_greyscale(pixels), self.quarter_turns)

    def read_cells(self, boxes: Sequence[Box]) -> list[Cell]:
        """Return a cell for each of `boxes`, with no row or column."""
        if not boxes:
            return []
        area, options, recogniser = self._add_context(boxes), self._options, self._reader.recogniser
        if options.pattern:
            recogniser = ConstrainedRecogniser(recogniser, options.pattern)
        recognised = self._reader.recognise_page(self.crop_image(area), False, recogniser)
        if not recognised.tokens:
            return [Cell(0, 0, "", box, 1.0, "blank") for box in boxes]
        local_boxes = [box._replace(left=box.left - area.left, top=box.top - area.top) for box in boxes]
        upright_boxes = [unrotate_box(box, -self.quarter_turns % 4, area.height, area.width) for box in local_boxes]
        cells = tables.read_cells(recognised, upright_boxes, recogniser, options.words is not False)
        rules = ValueRules(decimal=options.decimal, parentheses=options.parentheses)
        page_texts = [number.text for number in self._page.numbers]
        return [
            replace(rules.set_text(cell, cell.text, page_texts), box=box, evidence=None)
            for cell, box in zip(cells, boxes, strict=True)
        ]

    def read_form_cells(self, table_name: str, requests: Sequence[tuple[str, Box]]) -> list[Value]:
        """Return a value of the form's table `table_name` for each column name and box in `requests`."""
        if any((table_name, name) not in self._form_reader.form.index_specs() for name, _ in requests):
            raise InputError("the form has changed since this page was read; read the page again")
        return self._form_reader.read_cells(self._frame, self.quarter_turns, table_name, requests)

    def complete_row_kinds(self, table_name: str, kinds: Sequence[str | None]) -> list[str | None]:
        """Return `kinds` with each None replaced so that they match the table's row pattern, or else unchanged."""
        table = next((table for table in self._form_reader.form.tables if table.name == table_name), None)
        return row_kinds.complete_row_kinds(table, kinds) if table else list(kinds)

    def _add_context(self, boxes: Sequence[Box]) -> Box:
        """Return the part of the page around `boxes`, with a margin that shows their ruling lines and neighbours."""
        area, margin = Box.from_boxes(boxes), 2 * median_low(min(box.width, box.height) for box in boxes)
        left, top = max(area.left - margin, 0), max(area.top - margin, 0)
        right, bottom = min(area.right + margin, self._page.width), min(area.bottom + margin, self._page.height)
        return Box(left, top, right - left, bottom - top)

    @cached_property
    def _frame(self) -> PageImage:
        return self._load_image()

    @cached_property
    def _form_reader(self) -> FormReader:
        options = self._options
        if options.form is None:
            raise InputError("the page is no longer read with a form; reload it")
        return FormReader(options.form, self._reader, decimal=options.decimal, parentheses=options.parentheses)
