"""Labels for the pages of a form: sheets of known values, paired with the boxes that the form finds."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from digitlens.document.records import Value
from digitlens.errors import InputError
from digitlens.forms.definition import FieldSpec, Form
from digitlens.forms.reading import FormReader
from digitlens.images import SUFFIXES, Document, find_images
from digitlens.storage import StrPath, read_text
from digitlens.storage.delimited import detect_delimiter, parse_rows
from digitlens.teaching.alignment import find_monotonic_matching, strip_separators
from digitlens.teaching.label_files import MAX_TEXT_BYTES
from digitlens.teaching.located_values import is_plain_number
from digitlens.teaching.records import LocatedPage, LocatedValue, Skipped
from digitlens.teaching.transcriptions import LabelledInputs

_SHEET_SUFFIXES = (".csv", ".tsv")
_MIN_SIMILARITY = 0.4  # between a known row or field and its reading

type _Row = dict[str, str]  # texts by case-folded column name


@dataclass
class KnownPage:
    """The rows that the sheets give for one page."""

    image: Path
    page_number: int
    rows: list[_Row] = field(default_factory=list)


def find_known_pages(sources: Sequence[StrPath], form: Form, inputs: LabelledInputs) -> list[KnownPage]:
    """Collect the known values in `sources`, and record the files that were used or skipped in `inputs`.

    A source is a sheet with a `source` column, an image with a sheet of the same name, or a directory of such images.
    """
    pages: dict[tuple[Path, int], KnownPage] = {}
    for sheet, image in _list_sheets([Path(source) for source in sources], inputs):
        inputs.files.append(sheet)
        doubtful_count = 0
        for line_number, row in _read_sheet(sheet, form):
            doubtful_count += (status := row.get("status", "").casefold()) == "doubtful"
            if status in ("doubtful", "failed"):
                continue
            if not (image or row.get("source")) or not (row.get("page") or "1").isdecimal():
                cause = f"line {line_number} needs the image's path in 'source', and any 'page' must be a number"
                raise InputError(cause, source=sheet)
            key = image or _resolve_image(sheet, row["source"]), int(row.get("page") or 1)
            pages.setdefault(key, KnownPage(*key)).rows.append(row)
        if doubtful_count:
            reason = f"{doubtful_count} rows have the status 'doubtful'; clear it in each row that you have verified"
            inputs.skipped.append(Skipped(str(sheet), reason))
    inputs.files += {image for image, _ in pages}
    return list(pages.values())


def _list_sheets(paths: list[Path], inputs: LabelledInputs) -> Iterator[tuple[Path, Path | None]]:
    """Yield each sheet with its image, or with None if its rows name their images."""
    if missing := next((path for path in paths if not path.exists()), None):
        raise InputError("no such file or directory; check the path", source=missing)
    sheet_paths = [path for path in paths if not path.is_dir() and path.suffix.lower() not in SUFFIXES]
    paired_sheets = set()
    for path, next_path in zip(paths, [*paths[1:], None], strict=True):
        for image in map(Path, find_images(path)) if path.is_dir() else [path] * (path.suffix.lower() in SUFFIXES):
            candidates = [image.with_suffix(each) for suffix in _SHEET_SUFFIXES for each in (suffix, suffix.upper())]
            if image == path and next_path and next_path.suffix.lower() in _SHEET_SUFFIXES:
                candidates.append(next_path)
            if sheet := next(filter(Path.is_file, candidates), None):
                paired_sheets.add(sheet)
                yield sheet, image
            else:
                inputs.skipped.append(Skipped(str(image), f"it has no known values; write them in {image.stem}.csv"))
    yield from ((path, None) for path in sheet_paths if path not in paired_sheets)


def _resolve_image(sheet: Path, source: str) -> Path:
    """Return the path `source`, relative to `sheet` or else to the working directory, as `read` wrote it."""
    return path if (path := sheet.parent / source).exists() else Path(source)


def _read_sheet(path: Path, form: Form) -> Iterator[tuple[int, _Row]]:
    """Yield the line number and cells of each row. Without a header, the cells are the first table's columns."""
    if path.suffix.lower() not in _SHEET_SUFFIXES:
        raise InputError("a sheet of known values must be saved as CSV or TSV", source=path)
    names = {name.casefold() for _, name in form.list_written_keys()}

    def is_header(cells: list[str]) -> bool:
        folded = {cell.casefold() for cell in cells}
        return "source" in folded or not names.isdisjoint(cell for cell in folded if not is_plain_number(cell))

    text = read_text(path, MAX_TEXT_BYTES)
    rows = list(parse_rows(text, detect_delimiter(text, is_header=is_header) or "\t", path))
    header_index = next((index for index, (_, cells) in enumerate(rows) if is_header(cells)), -1)
    columns = [spec.name for spec in (form.tables[0].columns if form.tables else form.fields)]
    header = [name.casefold() for name in (rows[header_index][1] if header_index >= 0 else columns)]
    for line_number, cells in rows[header_index + 1 :]:
        if any(cells[len(header) :]):
            cause = (
                f"line {line_number} has more cells than the columns {', '.join(header)}; add a header that names each"
            )
            raise InputError(cause, source=path)
        if not is_header(cells):
            yield line_number, dict(zip(header, cells, strict=False))


def locate_known_values(known: KnownPage, form_reader: FormReader) -> Iterator[LocatedPage | Skipped]:
    """Read the page of `known`, and yield its values with their boxes. Rows are paired by similarity, in order."""
    try:
        with Document(known.image) as document:
            page = form_reader.read_frame(document.decode_page(known.page_number))
    except InputError as error:
        yield Skipped.from_error(known.image, error)
        return
    form, unpaired_count = form_reader.form, 0
    keys, specs = form.list_written_keys(), form.index_specs()
    rows_by_table = defaultdict[str | None, list[list[Value]]](list)
    for (table, _), group in groupby(page.values, key=lambda value: (value.table, value.row)):
        if written := [value for value in group if (value.table, value.name) in keys]:
            rows_by_table[table].append(written)
    located = []
    for table, rows in rows_by_table.items():
        known_rows = [row for row in known.rows if table is None or row.get("table", table) == table]
        known_rows = [row for row in known_rows if any(row.get(value.name.casefold()) for value in rows[0])]
        known_rows = known_rows[:1] if table is None else known_rows  # Every row repeats the fields.
        pairs = _pair_rows(known_rows, rows)
        unpaired_count += len(known_rows) - len(pairs)
        for known_row, values in pairs:
            for value in values:
                if is_plain_number(text := known_row.get(value.name.casefold(), "")):
                    located.append(_locate_value(specs[table, value.name], value, text))
    if unpaired_count:
        yield Skipped(
            str(known.image), f"page {known.page_number}: {unpaired_count} known rows match no row of the page"
        )
    if located:
        yield LocatedPage(known.image, known.page_number, located)


def _locate_value(spec: FieldSpec, value: Value, text: str) -> LocatedValue:
    """Return the label `text` at the box of `value`, with any trailing zeros that a spreadsheet dropped."""
    if spec.decimals:
        fraction_length = len(re.sub(r"^[^.,]*[.,]?", "", text))
        padded = text + "0" * (spec.decimals - fraction_length)
        digits = strip_separators(value.text)
        text = min(text, padded, key=lambda each: abs(len(strip_separators(each)) - len(digits)))
    return LocatedValue(value.box, text, bool(spec.decimal or spec.decimals) or text.isdecimal())


def _pair_rows(known_rows: list[_Row], rows: list[list[Value]]) -> list[tuple[_Row, list[Value]]]:
    names = [value.name.casefold() for value in rows[0]]
    given = [index for index, name in enumerate(names) if any(row.get(name) for row in known_rows)]
    labels = [strip_separators("".join(row.get(names[index], "") for index in given)) for row in known_rows]
    predictions = [strip_separators("".join(row[index].text for index in given)) for row in rows]
    if not labels:
        return []
    gains = np.asarray(cdist(labels, predictions, scorer=Levenshtein.normalized_similarity)) - _MIN_SIMILARITY
    return [(known_rows[label], rows[prediction]) for label, prediction in find_monotonic_matching(gains)]
