"""Lays out a table's content in a random style: fonts, spacing, alignment and ruling lines."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from digitlens.synthesis.dice import Dice
from digitlens.synthesis.tables.contents import CellText, TableContent
from digitlens.synthesis.tables.typesetting import Block, Font, Label

_RULING_WEIGHTS: dict[str, dict[str, float]] = {
    "report": {"grid": 3, "columns": 1.3, "rows": 1.5, "header": 3, "none": 2},
    "ledger": {"grid": 1.5, "columns": 1.5, "rows": 1.5, "header": 2, "none": 3},
    "logbook": {"grid": 4, "columns": 4, "rows": 0.7, "header": 1.5, "none": 1},
    "digits": {"grid": 8, "none": 0.5},
    "numbers": {"grid": 3, "columns": 1, "rows": 1, "header": 1, "none": 3},
}


@dataclass(frozen=True, slots=True)
class TableStyle:
    font: Font
    value_font: Font
    ruling: str
    column_gap: float
    row_gap: float
    group_gap: float
    section_gap: float  # below a section heading
    min_column_width: float
    header_width: float  # to which headings wrap, unless their column is wider
    vertical_alignment: float  # 0 for top, 0.5 for centred, 1 for bottom
    header_vertical_alignment: float
    header_alignment: float | None  # None follows the column

    @property
    def has_vertical_lines(self) -> bool:
        return self.ruling in ("grid", "columns")


def sample_style(dice: Dice, kind: str, font: Font) -> TableStyle:
    ruling, value_font = dice.weighted_choice(_RULING_WEIGHTS[kind]), font
    column_gap = dice.log_uniform(0.5, 5) if ruling in ("grid", "columns") else dice.log_uniform(1.1, 9)
    row_gap = dice.choice([0, 0.1, 0.4, 1, 2.2]) * dice.random() + 0.15 * (ruling in ("grid", "rows"))
    if dice.bernoulli({"logbook": 0.7, "digits": 0.5, "numbers": 0.3}.get(kind, 0.06)):
        value_font = Font(
            1, dice.uniform(0.5, 1), dice.uniform(0.4, 0.9), dice.uniform(1.05, 1.7), jitter=dice.uniform(0.04, 0.2)
        )
        font = dice.choice([value_font, font.resize(dice.uniform(0.45, 0.9))])
    if kind == "logbook" and dice.bernoulli(0.9 if ruling in ("grid", "columns") else 0.6):  # Lines may have faded.
        column_gap = dice.log_uniform(0.2, 2.5)
    min_column_width = dice.choice([0, 0, 4, 9]) * dice.random()
    if kind == "digits":
        value_font, side = replace(value_font, line_pitch=1.2), dice.uniform(1.3, 2.6)
        column_gap, row_gap, min_column_width = side - 1, side - 1.2, 1
    max_group_gap = 4.5 if kind == "report" else 2.2
    group_gap = dice.log_uniform(0.4, max_group_gap) * dice.bernoulli(0.08 if ruling == "grid" else 0.45)
    return TableStyle(
        font,
        value_font,
        ruling,
        column_gap + 0.6 * (font.is_monospaced and kind != "digits"),
        row_gap,
        group_gap,
        group_gap * dice.choice([0, 0, dice.random()]),
        min_column_width,
        dice.choice([0, 0, 6, 10, 25]),
        dice.choice([0, 0, 0.5, 0.5, 1]),
        dice.choice([0, 0.5, 1, 1]),
        dice.choice([None, None, 0.5]),
    )


class TableTypesetter:
    """Computes the grid of one table, then adds its words and lines to a block."""

    def __init__(
        self, dice: Dice, table: TableContent, style: TableStyle, min_widths: list[float] | None = None
    ) -> None:
        self._dice, self._table, self._style = dice, table, style
        self._header_font = style.font.resize(dice.choice([1, 1, 1, dice.uniform(0.75, 1.2)]))
        self.widths = self._compute_widths(min_widths)
        self._xs = list(accumulate((width + style.column_gap for width in self.widths), initial=0.0))
        self._cell_lines = [self._wrap_cell(cell) for cell in table.cells]
        self._gaps = [
            style.group_gap * (row in table.group_starts) + style.section_gap * (row - 1 in table.section_rows)
            for row in range(table.row_count)
        ]
        self._ys = list(accumulate(self._compute_heights(), initial=0.0))

    def _get_font(self, cell: CellText) -> Font:
        if cell.row < self._table.header_rows:
            return self._header_font
        is_printed = self._table.kind == "logbook" and not cell.column
        return self._style.font if is_printed else self._style.value_font

    def _compute_widths(self, min_widths: list[float] | None) -> list[float]:
        table, style = self._table, self._style
        widths = list(min_widths or [max(style.min_column_width, 1)] * len(table.columns))
        for cell in table.cells:
            if cell.column_span == 1 and cell.text:
                font = self._get_font(cell)
                limit = style.header_width if cell.row < table.header_rows else table.columns[cell.column].max_width
                width = max(map(font.measure_width, font.wrap_text(cell.text, limit))) + cell.indent
                widths[cell.column] = max(widths[cell.column], width)
        if not min_widths and table.kind != "digits":
            first = next((index for index, column in enumerate(table.columns) if column.is_text), 0)
            if len(widths) > 1 and self._dice.bernoulli(0.3):
                widths[1:] = [
                    w if c.is_text else max(widths[-1], w) for w, c in zip(widths[1:], table.columns[1:], strict=True)
                ]
            if self._dice.bernoulli({"logbook": 0, "ledger": 0.55}.get(table.kind, 0.3)):
                widths[first] += self._dice.uniform(2, 45 if table.kind == "ledger" else 25)
            if table.kind != "logbook" and self._dice.bernoulli(0.25):
                widths = [width + self._dice.choice([0, 0, 2, 7]) * self._dice.random() for width in widths]
            elif table.kind == "report" and self._dice.bernoulli(0.25):  # stretched to the width of the page
                factor = max(self._dice.uniform(55, 85) / sum(widths), 1)
                widths = [width * min(factor, 4) for width in widths]
        return widths

    def _wrap_cell(self, cell: CellText) -> list[str]:
        width = self._xs[cell.column + cell.column_span] - self._xs[cell.column] - self._style.column_gap - cell.indent
        if cell.row in self._table.section_rows and self.widths[0] > 12 and self._dice.bernoulli(0.6):
            width = self.widths[0]
        elif cell.row >= self._table.header_rows and cell.column_span == 1:
            width = min(width, self._table.columns[cell.column].max_width)
        return self._get_font(cell).wrap_text(cell.text, width)

    def _compute_heights(self) -> list[float]:
        table, style = self._table, self._style
        header_gap = self._dice.choice([style.row_gap, style.row_gap, self._dice.uniform(0.2, 2.5)])
        gaps = [header_gap if row < table.header_rows else style.row_gap for row in range(table.row_count)]
        heights = [style.value_font.pitch + gap for gap in gaps]
        for cell, lines in sorted(zip(table.cells, self._cell_lines, strict=True), key=lambda pair: pair[0].row_span):
            needed = len(lines) * self._get_font(cell).pitch + gaps[cell.row]
            heights[cell.row] += max(needed - sum(heights[cell.row : cell.row + cell.row_span]), 0)
        return [height + gap for height, gap in zip(heights, self._gaps, strict=True)]

    def typeset(self, identity: object) -> Block:
        """Return the table as a block, with words labelled as belonging to the table `identity`."""
        block = Block(self._xs[-1], self._ys[-1])
        dice, table = self._dice, self._table
        group_alignment, section_alignment = dice.choice([0.5] * 9 + [0]), dice.choice([0] * 5 + [0.5])
        hanging_indent, has_currency_signs = (
            dice.choice([0, 0, 1]),
            table.kind in ("report", "ledger") and dice.bernoulli(0.14),
        )
        # Each column of a logbook is written on another day, and higher or lower in its rows.
        drifts = [dice.gauss(0, 1.3 * self._style.value_font.jitter) for _ in table.columns]
        has_dashes = table.kind == "logbook" and dice.bernoulli(0.3)
        for cell, lines in zip(table.cells, self._cell_lines, strict=True):
            if lines:
                is_header = cell.row < table.header_rows
                alignment = table.columns[cell.column].alignment if cell.alignment is None else cell.alignment
                if cell.column_span > 1:
                    alignment = group_alignment if is_header else section_alignment
                elif is_header and self._style.header_alignment is not None:
                    alignment = self._style.header_alignment
                has_sign = has_currency_signs and alignment == 1 and cell.column > 0 and not is_header
                start = len(block.words)
                self._add_cell(block, identity, cell, lines, alignment, hanging_indent * (not is_header), has_sign)
                for word in block.words[start:] if table.kind == "logbook" and not is_header else ():
                    word.y += drifts[cell.column]
            elif has_dashes:  # A handwritten dash is detected as a line.
                x, y = self._xs[cell.column] + dice.random(), self._ys[cell.row] + dice.uniform(0.4, 1.2)
                block.lines.append((x, y, x + self.widths[cell.column] * dice.uniform(0.6, 1), y))
        self._add_lines(block)
        return block

    def _add_cell(
        self,
        block: Block,
        identity: object,
        cell: CellText,
        lines: list[str],
        alignment: float,
        indent: float,
        has_sign: bool,
    ) -> None:
        dice, style, font = self._dice, self._style, self._get_font(cell)
        is_header = cell.row < self._table.header_rows
        left = self._xs[cell.column] + style.column_gap / 2 + cell.indent
        right = self._xs[cell.column + cell.column_span] - style.column_gap / 2
        vertical_alignment = style.header_vertical_alignment if is_header else style.vertical_alignment
        if cell.row_span > 1 and not is_header:
            vertical_alignment = 0.5 if vertical_alignment else 0
        top = self._ys[cell.row] + self._gaps[cell.row] + style.row_gap / 2
        bottom = self._ys[cell.row + cell.row_span] - style.row_gap / 2
        y = top + vertical_alignment * (bottom - top - len(lines) * font.pitch) + font.pitch / 2
        # A span is labelled only where the page shows it: by lines, by centring or by text that crosses a column.
        overflows = max(map(font.measure_width, lines)) > self.widths[cell.column] + style.column_gap / 2
        label = Label(
            identity,
            cell.row,
            cell.column,
            is_header=is_header,
            spans_rows=cell.row_span > 1 and (is_header or vertical_alignment > 0 or style.ruling in ("grid", "rows")),
            spans_columns=cell.column_span > 1 and (is_header or overflows or alignment > 0 or style.ruling == "grid"),
        )
        start = len(block.words)
        for index, line in enumerate(lines):
            x = left + alignment * (right - left - font.measure_width(line)) + indent * (index > 0 and not alignment)
            if has_sign and x - left > 0.2 and line[-1] in "0123456789)":
                block.add_text("$", left - min(0.4 * style.column_gap, 1.5), y, font, label)
            block.add_text(line, x, y + index * font.pitch, font, label)
        if font.jitter:
            dx, dy = dice.gauss(0, 1.7 * font.jitter), dice.gauss(0, font.jitter)
            for word in block.words[start:]:
                stretch = dice.gauss(0, 0.4 * font.jitter) * min(word.right - word.left, 4)
                word.left, word.right, word.y = word.left + dx - stretch, word.right + dx + stretch, word.y + dy
                word.height *= dice.lognormvariate(0, font.jitter)

    def _add_lines(self, block: Block) -> None:
        dice, table, ruling, xs, ys = self._dice, self._table, self._style.ruling, self._xs, self._ys
        if ruling == "none":
            return
        owners = {
            (row, column): cell
            for cell in table.cells
            if cell.row_span > 1 or (cell.column_span > 1 and (ruling == "grid" or cell.row < table.header_rows))
            for row in range(cell.row, cell.row + cell.row_span)
            for column in range(cell.column, cell.column + cell.column_span)
        }

        def is_boundary(first: tuple[int, int], second: tuple[int, int]) -> bool:
            return first not in owners or owners[first] is not owners.get(second)

        rows = {table.header_rows} if ruling in ("header", "columns") else set(range(1, table.row_count))
        rows |= (
            table.group_starts if dice.bernoulli(0.35) else {max(table.group_starts)} if dice.bernoulli(0.2) else set()
        )
        if dice.bernoulli(0.3):  # shaded section rows
            rows |= table.section_rows | {row + 1 for row in table.section_rows}
        rows |= {row for row in (0, table.row_count) if dice.bernoulli(0.8)}
        if ruling == "rows" and dice.bernoulli(0.3):  # stripes, which start below the header
            rows -= set(range(table.header_rows + dice.randint(0, 1)))
        if self._style.has_vertical_lines:
            rows |= set(range(1, table.header_rows))
        elif dice.bernoulli(0.65):  # underlined column groups
            inset = dice.choice([0, 0.3, 0.45]) * self._style.column_gap
            for cell in table.cells:
                if cell.column_span > 1 and cell.row < table.header_rows:
                    y = ys[cell.row + 1]
                    block.lines.append((xs[cell.column] + inset, y, xs[cell.column + cell.column_span] - inset, y))
        for row in rows:
            block.lines += [
                (left, ys[row], right, ys[row])
                for column, (left, right) in enumerate(pairwise(xs))
                if is_boundary((row - 1, column), (row, column))
            ]
        if self._style.has_vertical_lines:
            drop_rate = dice.choice([0, 0, 0, 0, 0.5]) if table.kind != "digits" else 0
            columns = [
                column
                for column in range(1, len(xs) - 1)
                if not dice.bernoulli(drop_rate * (self._style.column_gap > 1))
            ]
            for column in columns + [0, len(xs) - 1] * dice.bernoulli(0.8):
                block.lines += [
                    (xs[column], top, xs[column], bottom)
                    for row, (top, bottom) in enumerate(pairwise(ys))
                    if is_boundary((row, column - 1), (row, column))
                ]
            if len(xs) > 3 and table.kind != "digits" and dice.bernoulli(0.15):  # row labels outside the grid
                block.lines = [line for line in block.lines if line[0] >= xs[1]]
        elif dice.bernoulli(0.25):  # a frame, or a shaded header
            block.add_frame(0, 0, xs[-1], ys[dice.choice([-1, table.header_rows or -1])])
