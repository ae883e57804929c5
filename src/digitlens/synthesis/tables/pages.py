"""Composes pages from tables, captions and everything that surrounds them."""

from digitlens.synthesis.dice import Dice
from digitlens.synthesis.tables import texts
from digitlens.synthesis.tables.contents import KIND_WEIGHTS, sample_table_content
from digitlens.synthesis.tables.styling import TableTypesetter, sample_style
from digitlens.synthesis.tables.typesetting import Block, Font, Label, typeset_paragraph


def _add_caption_and_notes(dice: Dice, table: Block, identity: object, font: Font, caption_rate: float) -> Block:
    block, width = Block(), max(table.width, dice.choice([15, 15, 60]))
    alignment, label = dice.choice([0, 0.5]), Label(identity, is_caption=True)
    caption = None
    if dice.bernoulli(caption_rate):
        prefix = dice.choice(["", "", "Table 3. ", "Table 6.12: ", "TABLE 4\n", "Table A-1. "])
        word_count = dice.randint(2, 20) if prefix else dice.choice([1, 1, 2, 3, 5])
        text = prefix + texts.sample_phrase(dice, word_count, dice.choice(["sentence", "title", "upper"]), 0.08)
        text += dice.choice(["", "", "", "", "\n(In ainoprsen)"])
        caption = typeset_paragraph(text, width, font.resize(dice.uniform(0.95, 1.35)), alignment, label=label)
        if not prefix or dice.bernoulli(0.92):
            block.add_block(caption, 0, 0)
            block.height += dice.log_uniform(0.15, 3)
            caption = None
    block.add_block(table, alignment * (width - table.width), block.height)
    if caption:
        block.add_block(caption, 0, block.height + dice.uniform(0.4, 2))
    elif dice.bernoulli(0.6 * caption_rate):
        block.height += dice.log_uniform(0.15, 2.5)
        note_font = font.resize(dice.uniform(0.75, 1))
        for _ in range(dice.randint(1, 3)):
            text = dice.choice(["Source: ", "NOTE: ", "* ", "1 ", "— ", "(a) ", ""]) + texts.sample_prose(
                dice, round(dice.log_uniform(2, 30))
            )
            text = text if dice.bernoulli(0.88) else "R² = 25.49, n = 11, p = 0.008"
            block.add_block(typeset_paragraph(text, width, note_font), 0, block.height)
    return block


def _sample_tables(dice: Dice, font: Font, kind: str, arrangement: str, caption_rate: float) -> Block:
    """Sample one table, or two that are `stacked` or `adjacent`."""
    max_columns = 4 if arrangement == "adjacent" else 20
    content, style = sample_table_content(dice, kind, max_columns), sample_style(dice, kind, font)
    typesetter, identity = TableTypesetter(dice, content, style), object()
    if arrangement != "single":
        caption_rate = dice.choice([0, 1])
    block = _add_caption_and_notes(dice, typesetter.typeset(identity), identity, font, caption_rate)
    if arrangement == "single":
        return block
    if dice.bernoulli(0.75 if arrangement == "adjacent" else 0.5):
        content = sample_table_content(dice, kind, max_columns, like=content)
        typesetter = TableTypesetter(dice, content, style, typesetter.widths)
    else:
        style = style if dice.bernoulli(0.6) else sample_style(dice, kind, font)
        typesetter = TableTypesetter(dice, sample_table_content(dice, kind, max_columns), style)
    identity = object()
    second = _add_caption_and_notes(dice, typesetter.typeset(identity), identity, font, caption_rate)
    if dice.bernoulli(0.6 if kind == "digits" else 0.15):
        dice.choice([block, second]).resize(dice.uniform(0.35 if kind == "digits" else 0.7, 0.95))
    if arrangement == "stacked":
        block.add_block(second, 0, block.height + style.row_gap + dice.log_uniform(1.5, 8))
    else:
        gap = dice.log_uniform(1.2, 10) if style.has_vertical_lines else style.column_gap + dice.log_uniform(3, 30)
        is_level = dice.bernoulli(0.75)
        if is_level and block.words and second.words:  # Level tables share their first line of cells.
            tops = [
                min((w.y for w in b.words if w.label and not w.label.is_caption), default=0) for b in (block, second)
            ]
            block.add_block(second, block.width + gap, tops[0] - tops[1])
        else:
            block.add_block(second, block.width + gap, dice.uniform(0, 8))
    return block


def _sample_chart(dice: Dice, width: float, font: Font) -> Block:
    """Sample a chart, whose tick labels are aligned numbers but no table."""
    tick_count, pitch = dice.randint(4, 9), dice.uniform(2, 5)
    block, has_grid = Block(width, (tick_count + 1) * pitch), dice.bernoulli(0.5)
    block.add_frame(5, 0.5 * pitch, width, (tick_count - 0.5) * pitch)
    sample_tick, sample_key = texts.create_number_sampler(dice, True), texts.create_key_sampler(dice)
    for tick in range(tick_count):
        text, y = sample_tick(), (tick + 0.5) * pitch
        block.add_text(text, 4.5 - font.measure_width(text), y, font)
        block.lines += [(5, y, width, y)] * has_grid
        block.add_text(sample_key(), 5 + (width - 5) * tick / tick_count, (tick_count - 0.5) * pitch + 1.5, font)
    for _ in range(dice.randint(0, 6)):
        text = dice.choice([sample_tick(), texts.sample_phrase(dice, 2)])
        block.add_text(text, dice.uniform(6, width), dice.uniform(0, tick_count - 1) * pitch, font)
    return block


def _sample_fields(dice: Dice, width: float, font: Font) -> Block:
    """Sample the head of a form or letter: short phrases and numbers at irregular positions."""
    block = Block(width)
    for _ in range(dice.randint(1, 5)):
        x, block.height = dice.choice([0, dice.uniform(0, width / 2)]), block.height + dice.uniform(1.8, 3.5)
        while x < width - 6:
            part_font = font.resize(dice.log_uniform(0.6, 1.7))
            text = texts.sample_phrase(dice, dice.randint(1, 4), dice.choice(["sentence", "upper"]), 0.15)
            text = dice.choice([text, text + ":", f"{text} {dice.randrange(3000)}", str(dice.randrange(3000))])
            block.add_text(text, x, block.height - 1 + dice.gauss(0, 0.15), part_font)
            end = x + part_font.measure_width(text)
            block.lines += [(x, block.height, end + dice.uniform(0, 8), block.height)] * dice.bernoulli(0.25)
            x = end + dice.log_uniform(1, 70)
    return block


def _sample_surroundings(dice: Dice, width: float, font: Font) -> Block:
    kind = dice.weighted_choice({"prose": 5, "columns": 1.2, "list": 1.2, "heading": 1, "chart": 0.7, "fields": 2})
    block, justify = Block(), dice.bernoulli(0.5)
    if kind == "chart":
        return _sample_chart(dice, width, font)
    if kind == "fields":
        return _sample_fields(dice, width, font)
    if kind == "columns":
        count, gap, word_count = dice.choice([2, 2, 3]), dice.uniform(1.5, 4), dice.randint(15, 40)
        for index in range(count):
            paragraph = typeset_paragraph(texts.sample_prose(dice, word_count), width / count - gap, font, 0, justify)
            block.add_block(paragraph, index * width / count, 0)
    elif kind == "list":
        marker, indent, gap = dice.choice(["•", "-", "{}.", "({})", "{}"]), dice.uniform(2, 5), dice.choice([0, 1])
        for index in range(dice.randint(2, 5)):
            block.add_text(marker.format(index + 1), 0, block.height + gap + font.pitch / 2, font)
            paragraph = typeset_paragraph(texts.sample_prose(dice, dice.randint(4, 22)), width - indent, font)
            block.add_block(paragraph, indent, block.height + gap)
    else:
        if kind == "heading":
            block.add_text(dice.choice(["6.4", "2.", "A", ""]), 0, font.pitch / 2, font)
            block.add_text(texts.sample_phrase(dice, dice.randint(1, 5)), dice.uniform(3, 6), font.pitch / 2, font)
            block.height = font.pitch + dice.uniform(0, 2)
        text = texts.sample_prose(dice, round(dice.log_uniform(6, 70)))
        block.add_block(typeset_paragraph(text, width, font, 0, justify), 0, block.height)
        if dice.bernoulli(0.1):
            block.add_frame(-0.7, -0.3, width + 0.7, block.height + 0.3)
    return block


def sample_page(dice: Dice) -> Block:
    """Sample a page without noise: a cropped table, a document with one or two, or a page with none."""
    font, kind = Font.sample(dice), dice.weighted_choice(KIND_WEIGHTS)
    framing = dice.weighted_choice({"crop": 0.48, "document": 0.47, "no table": 0.05})
    arrangement = dice.weighted_choice({"single": 0.3 if kind == "digits" else 0.7, "stacked": 0.14, "adjacent": 0.16})
    if arrangement == "adjacent" and kind in ("ledger", "numbers"):  # Nothing would tell them from one wide table.
        kind = "report"
    tables = Block()
    if framing != "no table":
        tables = _sample_tables(dice, font, kind, arrangement, 0.15 if framing == "crop" else 0.7)
    if framing == "crop":
        return tables
    page, width = Block(), max(tables.width, dice.uniform(35, 75) * (kind != "digits"), 16)
    font = font.resize(dice.uniform(0.5, 1.2) if kind in ("logbook", "digits") else dice.uniform(0.9, 1.35))
    for part in [None] * dice.choice([0, 1, 1, 2]) + [tables] + [None] * dice.choice([0, 1, 1]):
        block = part or _sample_surroundings(dice, width, font)
        top = page.height + dice.log_uniform(0.8, 7)
        page.add_block(block, dice.choice([0, 0.5]) * max(width - block.width, 0), top)
        if part and dice.bernoulli(0.45 if kind == "digits" else 0.12):  # a column of prose beside the tables
            side_width = dice.uniform(6 if kind == "digits" else 15, 35)
            prose = texts.sample_prose(dice, min(round(side_width * (block.height + 6) / 9), 110))
            gap = dice.uniform(0.5, 3) if kind == "digits" else dice.uniform(2, 6)
            x = dice.choice([page.width + gap, -side_width - gap])
            page.add_block(
                typeset_paragraph(prose, side_width, font, 0, dice.bernoulli(0.5)), x, top - dice.uniform(0, 0.8)
            )
    if dice.bernoulli(0.4):
        y = page.height + dice.log_uniform(2, 20)
        page.add_text(str(dice.randrange(300)), dice.choice([0, 0.5, 1]) * width, y, font)
        page.add_text(texts.sample_phrase(dice, dice.choice([0, 0, 3])), dice.uniform(0.1, 0.3) * width, y, font)
        page.lines += [(0, y - 1.2, width, y - 1.2)] * dice.bernoulli(0.3)
    return page
