"""Reading pages of one layout into named values."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched, groupby, product
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Line, Page, Token, Value
from digitlens.errors import InputError, UsageError
from digitlens.forms.checks import apply_checks
from digitlens.forms.definition import Form, load_form
from digitlens.forms.detected_tables import DetectedTableReader
from digitlens.forms.fields import FieldReader, StrokeStatistics
from digitlens.forms.marks import MarkPatch, read_marks
from digitlens.forms.registration import MIN_MATCH_FRACTION, RELIABLE_MATCH_FRACTION, Registration
from digitlens.forms.table_rows import ValueRow, number_rows
from digitlens.forms.template import FieldPatch, Template
from digitlens.images import PageImage, convert_to_greyscale, frames
from digitlens.notation import DecimalSeparator, Parentheses, infer_column_separators, parse_number
from digitlens.parallel.blas import limit_blas_threads
from digitlens.reader.layout.numbers import flag_truncated_numbers, resolve_notation
from digitlens.reader.layout.orientation import unrotate_box
from digitlens.reader.options import PageOptions
from digitlens.reader.pipeline import Reader
from digitlens.reader.regions import unwarp_boxes
from digitlens.reader.tables.cell_results import CellResult
from digitlens.storage import StrPath

__all__ = ["FormReader"]

_MIN_VISIBLE_FRACTION = 0.85  # of the area of a box on the reference


class FormReader:
    """Reads pages with the form file at `path`. An instance can be reused, and shared among threads.

    `decimal` is the decimal mark of the fields that declare none. `repair` turns on the form file's `repair`.
    """

    def __init__(
        self,
        path: StrPath,
        reader: Reader | None = None,
        words: bool = False,
        *,
        decimal: DecimalSeparator | None = None,
        parentheses: Parentheses | None = None,
        repair: bool = False,
    ) -> None:
        self._options = PageOptions(words=words, decimal=decimal, parentheses=parentheses, repair=repair)
        self.form, self._reader = load_form(path).apply_options(decimal, repair), reader or Reader()
        self._form_name = Path(path).name
        self._field_readers: dict[tuple[str | None, str], FieldReader] = {}
        for (table, name), spec in self.form.index_specs().items():
            try:
                self._field_readers[table, name] = FieldReader(spec, self._reader.recogniser, bool(words))
            except UsageError as error:
                raise InputError(f"{'column' if table else 'field'} {name!r}: {error}", source=path) from error
        self._table_reader = DetectedTableReader(self.form, self._reader, self._field_readers)
        self._template = _load_template(self.form, path, self._reader) if self.form.reference else None

    def read(self, source: Any) -> list[Page]:
        """Read every page of `source`: a path, bytes, binary file, PIL image or array."""
        return [self.read_frame(frame) for frame in frames(source)]

    @limit_blas_threads()
    def read_frame(self, frame: PageImage) -> Page:
        """Read one decoded page. Raise InputError if it has another layout."""
        image = convert_to_greyscale(frame.pixels)
        height, width = image.shape
        if self._template:
            values, angle = self._read_by_reference(self._template, image, frame.source)
        else:
            values, angle = self._read_by_structure(image, frame.source)
        for value in values:
            box, value.box = value.box, _clip_to_page(value.box, width, height)
            if self._template and value.box.width * value.box.height < _MIN_VISIBLE_FRACTION * box.width * box.height:
                value.add_flag(Flag.OUTSIDE_IMAGE)
        file_name_values = _read_file_name(self.form, frame.source, Box(0, 0, width, height))
        apply_checks(self.form, file_name_values + values)
        self._assign_quantities(file_name_values + values)
        for value in values:
            value.evidence = None
        page = Page(frame.source, frame.page, width, height, round(angle % 360 - 360 * (angle % 360 > 315), 1))
        page.lines, page.values = _build_lines(values), file_name_values + values
        page.dpi, page.with_words, page.captured_at = frame.dpi, self._options.words_in_lines, frame.captured_at
        return page

    def read_cells(
        self, frame: PageImage, quarter_turns: int, table: str, cells: Sequence[tuple[str, Box]]
    ) -> list[Value]:
        """Read `cells` of `table`, each a column name and a box in `frame`, without registration or checks.

        `quarter_turns` clockwise rotations make the page upright.
        """
        image, values = convert_to_greyscale(frame.pixels), []
        for name, box in cells:
            crop = image[max(box.top, 0) : box.bottom, max(box.left, 0) : box.right]
            crop = np.ascontiguousarray(np.rot90(crop, -quarter_turns))
            tokens = self._reader.recognise_page(crop, detect_orientation=False).tokens if crop.size else []
            result = CellResult(sorted(tokens, key=lambda token: token.box.left))
            values.append(value := self._field_readers[table, name].build_value(result, box))
            value.table, value.evidence = table, None
        self._assign_quantities(values)
        return values

    def _read_by_structure(self, image: np.ndarray, source: str) -> tuple[list[Value], float]:
        """Return the values of the tables that are found in `image`, and its clockwise rotation in degrees."""
        page = resolve_notation(self._reader.recognise_page(image))
        flag_truncated_numbers(page, image, Box(0, 0, *image.shape[::-1]), self._reader.recogniser)
        values = self._table_reader.read_by_structure(page, source)
        for value in values:
            value.box = unrotate_box(value.box, page.quarter_turns, *page.image.shape)
        return values, 90 * page.quarter_turns - math.degrees(math.atan(page.skew))

    def _read_by_reference(self, template: Template, image: np.ndarray, source: str) -> tuple[list[Value], float]:
        """Register `image` to `template`. Return its values, and its clockwise rotation in degrees."""
        registration = template.registrar.register_page(image)
        if registration.match_fraction < MIN_MATCH_FRACTION:
            raise InputError(
                f"not the layout of {self._form_name} ({registration.match_fraction:.0%} of its print was found); "
                "read it with its own form, or scan it again",
                source=source,
            )
        fixed_values = list(self._read_fixed_regions(template, registration, image))
        values = fixed_values[: len(self.form.fields)]
        for table in self.form.tables:
            if table.rows is None:
                values += self._table_reader.read_in_box(table, image, template.scale, registration.warp)
            else:
                cells = (value for value in fixed_values if value.table == table.name)
                rows = [ValueRow(list(row)) for row in batched(cells, len(table.columns), strict=True)]
                values += number_rows(table, self.form.checks, rows, is_fixed=True)
        page_flags = {
            Flag.POOR_REGISTRATION: registration.match_fraction < RELIABLE_MATCH_FRACTION,
            Flag.SLIPPED_GRID: registration.has_slipped,
            Flag.REPLACED_TEXT: registration.has_replaced_text,
        }
        for value, flag in product(values, filter(page_flags.get, page_flags)):
            value.add_flag(flag)
        return values, registration.warp.rotation

    def _read_fixed_regions(self, template: Template, registration: Registration, image: np.ndarray) -> Iterator[Value]:
        """Yield the values of the fields, and of the tables that have a fixed row count."""
        regions, patches = template.regions, template.extract_patches(registration.warp, image)
        boxes = unwarp_boxes(registration.warp, np.array([region.bounds for region in regions]).reshape(-1, 4))
        strokes = StrokeStatistics.from_patches([patch for patch in patches if isinstance(patch, FieldPatch)])
        for region, patch, box in zip(regions, patches, boxes, strict=True):
            if isinstance(patch, MarkPatch):
                value = read_marks(region.spec, patch, box)
            else:
                field_reader = self._field_readers[region.table, region.spec.name]
                value = field_reader.build_value(field_reader.read_patch(patch, strokes), box)
                if patch.extends_reference and self.form.filled is None:
                    value.add_flag(Flag.MAY_INCLUDE_PRINT)
            if registration.has_local_mismatch(region.bounds):
                value.add_flag(Flag.LOCAL_MISMATCH)
            value.table = region.table
            yield value

    def _assign_quantities(self, values: Sequence[Value]) -> None:
        """Set each `Value.value`, with the declared decimal mark or else the one that its column or page uses."""
        specs, texts_by_column = self.form.index_specs(), defaultdict[tuple[str | None, str], list[str]](list)
        for value in values:
            texts_by_column[value.table, value.name].append(value.text)
        inferred = dict(zip(texts_by_column, infer_column_separators(list(texts_by_column.values())), strict=True))
        separators = {key: specs[key].decimal or ("." if specs[key].decimals else inferred[key]) for key in inferred}
        for value in values:
            if number := parse_number(value.text, separators[value.table, value.name], self._options.parentheses):
                value.value, value.qualifier = number.value, number.qualifier


def _load_template(form: Form, form_path: StrPath, reader: Reader) -> Template:
    template = Template(form, _load_reference(form, form_path), reader.recogniser)
    if not template.registrar.has_enough_tiles:
        raise InputError("reference: it has too little print outside the boxes to align pages by", source=form_path)
    if template.is_filled and any(spec.kind != "number" for spec in form.index_specs().values()):
        cause = "check boxes and bubbles need a blank reference; if this one is blank, add filled = false"
        raise InputError(f"reference: {cause}", source=form_path)
    return template


def _read_file_name(form: Form, source: str, page_box: Box) -> list[Value]:
    """Return a value for each named group of `form.file_name`, which is searched for in the name of `source`."""
    match = re.search(form.file_name or "", PurePath(source).name)
    if match is None:
        flags = (Flag.FILE_NAME_MISMATCH,)
        return [Value(name, "", page_box, 0.0, "doubtful", flags=flags) for name in form.file_name_fields]
    return [
        Value(name, text, page_box, 1.0, "read" if parse_number(text) else "text" if text else "blank")
        for name, text in match.groupdict("").items()
    ]


def _load_reference(form: Form, form_path: StrPath) -> np.ndarray:
    """Return the greyscale reference image of `form`. Raise InputError if it is unreadable or a box exceeds it."""
    try:
        reference = convert_to_greyscale(next(iter(frames(form.list_reference_files(form_path)[0]))).pixels)
    except InputError as error:
        raise InputError(f"reference: {error}", source=form_path) from error
    height, width = reference.shape
    for kind, entries in (("field", form.fields), ("table", form.tables)):
        for entry in entries:
            if entry.box and (Box(*entry.box).right > width or Box(*entry.box).bottom > height):
                cause = f"{kind} {entry.name!r}: box: {list(entry.box)} exceeds the {width} x {height} reference"
                raise InputError(cause, source=form_path)
    return reference


def _clip_to_page(box: Box, width: int, height: int) -> Box:
    left, top = min(max(box.left, 0), width - 1), min(max(box.top, 0), height - 1)
    return Box(left, top, max(min(box.right, width) - left, 1), max(min(box.bottom, height) - top, 1))


def _build_lines(values: list[Value]) -> list[Line]:
    """Return a line of tokens for each field and each table row, for consumers that do not use `Page.values`."""
    rows = groupby((value for value in values if value.text), lambda value: (value.table, value.row or value.name))
    return [Line(list(map(_convert_to_token, row))) for _, row in rows]


def _convert_to_token(value: Value) -> Token:
    token = Token(value.text, value.confidence, value.box, [], value.alternatives, is_number=value.status != "text")
    token.flags, token.value, token.unit = value.flags, value.value, value.unit
    token.qualifier, token.footnote = value.qualifier, value.footnote
    return token
