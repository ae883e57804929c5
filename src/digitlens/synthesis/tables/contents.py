"""Samples the logical content of a table: its columns, header, body, sections and merged cells."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from digitlens.synthesis.dice import Dice
from digitlens.synthesis.tables import texts

KIND_WEIGHTS = {"report": 0.58, "ledger": 0.1, "logbook": 0.17, "digits": 0.09, "numbers": 0.06}


@dataclass(slots=True)
class Column:
    sample_text: Callable[[], str]
    alignment: float  # 0 for left, 0.5 for centred, 1 for right
    max_width: float = 100.0
    blank_rate: float = 0.0
    is_text: bool = False


@dataclass(slots=True)
class CellText:
    text: str
    row: int
    column: int
    row_span: int = 1
    column_span: int = 1
    indent: float = 0.0
    alignment: float | None = None  # None follows the column


@dataclass(slots=True)
class TableContent:
    kind: str
    columns: list[Column]
    case: str
    cells: list[CellText] = field(default_factory=list)
    row_count: int = 0
    header_rows: int = 0
    section_rows: set[int] = field(default_factory=set)
    group_starts: set[int] = field(default_factory=set)  # rows that may have a line or a gap above them


def _create_text_column(dice: Dice, case: str, max_words: int) -> Column:
    continuation_rate = dice.choice([0, 0, 0.3, 1]) if max_words > 3 else dice.choice([0, 0, 0, 0.15])
    continuation_case = dice.choice(["lower"] * 5 + [case])
    number_rate = dice.choice([0, 0.04, 0.2])

    def sample_text() -> str:
        if not dice.bernoulli(continuation_rate):
            return texts.sample_phrase(dice, dice.randint(1, max_words), case, number_rate)
        first_line = texts.sample_phrase(dice, dice.randint(1, min(max_words, 3)), case, number_rate)
        return f"{first_line}\n{texts.sample_phrase(dice, dice.randint(1, max_words + 2), continuation_case)}"

    max_width = dice.uniform(12, 45) if max_words > 3 else dice.uniform(10, 40)
    return Column(sample_text, dice.weighted_choice({0: 12, 0.5: 1.5, 1: 0.3}), max_width, is_text=True)


def sample_columns(dice: Dice, kind: str, case: str, max_columns: int) -> list[Column]:
    if kind == "digits":
        blank_rate = dice.choice([0, 0, 0.3, 0.6, 0.7])
        return [Column(lambda: str(dice.randrange(10)), 0.5, blank_rate=blank_rate)] * dice.randint(4, 12)
    alignment, is_plain = dice.weighted_choice({1: 6, 0.5: 3, 0: 1}), kind == "logbook"
    shared = texts.create_number_sampler(dice, is_plain) if dice.bernoulli(0.5) else None
    blank_rate = dice.choice([0, 0, 0.05, 0.3, 0.6] if is_plain else [0, 0, 0, 0, 0.05, 0.2, 0.5])
    count = {"logbook": round(dice.log_uniform(2.5, 16)), "ledger": dice.randint(1, 4)}.get(
        kind, round(dice.log_uniform(1, 11))
    )
    columns = [
        Column(
            shared or texts.create_number_sampler(dice, is_plain),
            alignment if dice.bernoulli(0.88) else dice.choice([0, 0.5, 1]),
            blank_rate=dice.uniform(0.5, 0.95)
            if index and dice.bernoulli(0.08)
            else blank_rate * bool(index or is_plain),
        )
        for index in range(min(count, max_columns))
    ]

    def create_key_column() -> Column:
        return Column(texts.create_key_sampler(dice), dice.choice([0, 0, 0.5, 1]))

    if kind == "report":
        is_label = dice.bernoulli(0.75)
        columns.insert(
            0,
            _create_text_column(dice, case, dice.choice([1, 1, 1, 2, 3, 5, 8, 12]))
            if is_label
            else create_key_column(),
        )
        if dice.bernoulli(0.2):
            columns.insert(1, _create_text_column(dice, case, dice.choice([1, 2, 2, 9])))
    elif kind == "ledger":
        columns.insert(0, _create_text_column(dice, case, dice.choice([1, 3, 6, 10])))
        columns[:0] = [create_key_column() for _ in range(dice.choice([0, 1, 1, 2]))]
    elif kind == "logbook" and dice.bernoulli(0.7):
        columns = [create_key_column(), *columns] + [create_key_column()] * dice.bernoulli(0.25)
    if dice.bernoulli(0.12):
        remarks = _create_text_column(dice, dice.choice([case, "lower"]), dice.choice([1, 4, 9]))
        remarks.blank_rate = dice.choice([0, 0.5, 0.8])
        columns.append(remarks)
    if dice.bernoulli(0.08):
        grades = Column(partial(dice.choice, dice.choice(["ABCD", ["Yes", "No"], ["kg", "each"]])), 0.5)
        columns.insert(dice.randint(1, len(columns)), grades)
    return columns


def _add_header(dice: Dice, table: TableContent) -> None:
    count = len(table.columns)
    first_value = next((i for i, column in enumerate(table.columns) if i and not column.is_text), count)
    levels = dice.weighted_choice({1: 5, 2: 4.4, 3: 0.6}) if count - first_value >= 2 and table.kind != "ledger" else 1
    max_words = dice.choice([1, 1, 2] if table.kind in ("logbook", "ledger") else [1, 1, 2, 3, 5, 7])
    sample_key = texts.create_key_sampler(dice) if dice.bernoulli(0.22) else None
    has_year_groups, has_blank_stub = dice.bernoulli(0.25), dice.bernoulli(0.3)
    unit_rate = dice.choice([0, 0, 0, 0.4, 1])

    def add_level(row: int, start: int, end: int) -> None:
        size = dice.choice([2, 2, 3, 4, end - start]) if row == levels - 2 else dice.choice([4, 6, end - start])
        while start < end:
            span = min(size, end - start)
            if row < levels - 1 and span > 1 and start >= first_value and dice.bernoulli(0.85):
                text = texts.sample_phrase(dice, dice.randint(1, 4), table.case, 0.15)
                table.cells.append(CellText(texts.sample_year(dice) if has_year_groups else text, row, start, 1, span))
                add_level(row + 1, start, start + span)
                start += span
                continue
            text = texts.sample_phrase(dice, dice.randint(1, max_words), table.case, 0.08)
            if start >= first_value and sample_key and dice.bernoulli(0.93):
                text = sample_key()
            elif start >= first_value and dice.bernoulli(unit_rate):
                text += dice.choice(["\n(%)", "\n(ain)", "\n1996", " (ain)", "\n($ 000)"])
            table.cells.append(CellText("" if not start and has_blank_stub else text, row, start, levels - row))
            start += 1

    add_level(0, 0, count)
    # Levels that no group uses are removed, so that a cell spans only rows that exist.
    table.header_rows = table.row_count = max(cell.row for cell in table.cells) + 1
    for cell in table.cells:
        cell.row_span = min(cell.row_span, table.header_rows - cell.row)


def _add_body(dice: Dice, table: TableContent, row_count: int) -> None:
    columns, is_report = table.columns, table.kind == "report"
    group_size = dice.choice([3, 3, 100] if table.kind == "digits" else [2, 3, 5, 5, 10])
    has_sections = table.kind in ("report", "ledger") and row_count > 1 and dice.bernoulli(0.35)
    indent = dice.choice([0, 0.8, 1.5]) if has_sections or dice.bernoulli(0.15) else 0
    merged_column = None
    merge_rate = 0.5 if len(columns) > 2 and columns[0].is_text and columns[1].is_text else 0.15
    if not has_sections and table.kind != "digits" and len(columns) > 2 and dice.bernoulli(merge_rate):
        merged_column, group_size = dice.choice([0, 0, 0, dice.randrange(len(columns))]), dice.randint(2, 4)
    empty_row_rate = dice.choice([0, 0, 0.15]) if table.kind in ("logbook", "digits") else 0
    remaining = 0
    for index in range(row_count):
        is_first = not remaining
        if is_first:
            remaining = min(dice.randint(1, 7) if has_sections else group_size, row_count - index)
            table.group_starts.add(table.row_count)
            if has_sections and (index or dice.bernoulli(0.7)):
                text = texts.sample_phrase(dice, dice.choice([1, 1, 2, 3, 5, 8]), table.case) + dice.choice(
                    ["", "", ":"]
                )
                table.cells.append(CellText(text, table.row_count, 0, 1, len(columns)))
                table.section_rows.add(table.row_count)
                table.row_count += 1
        is_empty = dice.bernoulli(empty_row_rate)
        for position, column in enumerate(columns):
            if position != merged_column:
                text = "" if is_empty or dice.bernoulli(column.blank_rate) else column.sample_text()
                offset = indent * dice.choice([1, 1, 1, 2, 0]) if is_report and not position else 0
                table.cells.append(CellText(text, table.row_count, position, indent=offset))
            elif is_first:
                table.cells.append(CellText(column.sample_text().split("\n")[0], table.row_count, position, remaining))
        remaining -= 1
        table.row_count += 1
    if table.kind != "digits" and len(columns) > 1 and dice.bernoulli(0.3):
        table.group_starts.add(table.row_count)
        start = len(columns) - 1 if table.kind == "ledger" and dice.bernoulli(0.7) else 1
        for _ in range(dice.choice([1, 1, 1, 2, 3])):
            label = texts.sample_phrase(dice, dice.choice([1, 1, 2]), table.case)
            table.cells.append(
                CellText(label, table.row_count, dice.randrange(start), alignment=dice.choice([None, None, 1]))
            )
            table.cells += [CellText(columns[i].sample_text(), table.row_count, i) for i in range(start, len(columns))]
            table.row_count += 1


def sample_table_content(dice: Dice, kind: str, max_columns: int, like: TableContent | None = None) -> TableContent:
    """Sample a table of the given `kind`, or another with the columns of `like` and a header of its own."""
    case = like.case if like else dice.weighted_choice({"sentence": 6, "title": 2.5, "upper": 1, "lower": 0.5})
    table = TableContent(kind, like.columns if like else sample_columns(dice, kind, case, max_columns), case)
    if kind != "digits" and dice.bernoulli(1 if like else {"numbers": 0.4, "logbook": 0.65}.get(kind, 0.9)):
        _add_header(dice, table)
    if like:
        row_count = max(like.row_count - like.header_rows + dice.choice([0, 0, 0, -2, 3]), 2)
    elif kind == "digits":
        row_count = dice.randint(4, 10)
    else:
        row_count = dice.randint(6, 26) if kind == "logbook" else round(dice.log_uniform(1.3, 20))
    _add_body(dice, table, row_count)
    return table
