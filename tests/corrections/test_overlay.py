from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from digitlens.corrections.items import Decision
from digitlens.corrections.overlay import apply_decisions
from digitlens.document.records import Box, Cell, Line, Page, Table, Token, Value
from support.records import build_table
from support.server import build_page


def find_box(page, text):
    return next(number.box for number in page.numbers if number.text == text)


def add_table(page):
    """Return `page` with a 2 x 3 table around its numbers."""
    cells = []
    for row in range(2):
        for column in range(3):
            box = Box(12 + 60 * column, 14 + 30 * row, 60, 30)
            numbers = [
                n for n in page.numbers if box.left < n.box.left < box.right and box.top < n.box.top < box.bottom
            ]
            status = "blank" if not numbers else "doubtful" if numbers[0].doubtful else "read"
            cells.append(Cell(row, column, " ".join(n.text for n in numbers), box, 0.9, status))
    return replace(page, tables=[Table(Box(12, 14, 180, 60), cells)])


def test_overlay_applies_each_kind_of_decision_in_reading_order():
    page = build_page([("1", 0.5), ("2", 0.6), "3"], ["4"])
    original = deepcopy(page)
    decisions = [
        Decision(find_box(page, "1"), "1"),
        Decision(find_box(page, "2"), "2.5"),
        Decision(find_box(page, "3"), ""),
        Decision(Box(1, 52, 15, 18), "left"),
        Decision(Box(150, 49, 30, 20), "5"),
        Decision(Box(30, 100, 30, 20), "6"),
    ]
    result, items = apply_decisions(page, decisions)
    assert result.text == "1 2.5\nleft 4 5\n6"
    assert [item.state for item in items] == ["accepted", "corrected", "deleted", "added", "read", "added", "added"]
    assert not any(number.doubtful for number in result.numbers)
    assert page == original


def test_added_number_on_rotated_page_joins_its_line():
    lines = [Line([Token("1", 1, Box(150, 70, 30, 20))]), Line([Token("3", 1, Box(150, 20, 30, 20))])]
    page = Page("", 1, 200, 100, rotation=180, lines=lines)
    assert apply_decisions(page, [Decision(Box(20, 71, 30, 20), "2")]).page.text == "1 2\n3"


def test_cell_decision_updates_table_and_lines():
    page = add_table(build_page([("1", 0.5), ("2", 0.5), "3"], ["4", "5"]))
    first, second, *_, blank = (cell.box for cell in page.tables[0].cells)
    result, items = apply_decisions(page, [Decision(first, "7"), Decision(second, "2"), Decision(blank, "6")])
    assert result.tables[0].rows == [["7", "2", "3"], ["4", "5", "6"]]
    assert [cell.status for cell in result.tables[0].cells] == ["corrected", *["read"] * 4, "corrected"]
    assert result.text == "7 2 3\n4 5 6"
    assert len(items) == 6


def test_decision_applies_to_reading_with_other_layout():
    lines = build_page(["1", "2", "3"], ["4"])
    table = add_table(lines)
    assert apply_decisions(table, [Decision(find_box(lines, "2"), "9")]).page.tables[0].rows[0] == ["1", "9", "3"]
    assert apply_decisions(lines, [Decision(table.tables[0].cells[1].box, "9")]).page.text == "1 9 3\n4"
    split_tokens = [Token("2", 1, Box(79, 21, 20, 17)), Token("8", 1, Box(103, 19, 23, 18))]
    assert (
        apply_decisions(replace(lines, lines=[Line(split_tokens)]), [Decision(find_box(lines, "2"), "9")]).page.text
        == "9"
    )


def test_token_that_contains_a_decision_is_kept_and_flagged():
    page = Page("", 1, 300, 60, lines=[Line([Token("1234", 0.999, Box(20, 20, 104, 18))])])
    result = apply_decisions(page, [Decision(Box(20, 20, 44, 18), "17")]).page
    assert [(number.text, number.doubtful) for number in result.numbers] == [("17", False), ("1234", True)]


boxes = st.builds(Box, st.integers(0, 200), st.integers(0, 90), st.integers(1, 80), st.integers(1, 50))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.builds(Decision, boxes, st.sampled_from(["", "8"])), max_size=6), st.integers(0, 20), st.booleans())
def test_last_decision_on_an_item_takes_precedence(earlier_decisions, item_index, in_table):
    page = build_page([("1", 0.5), "2", "3"], ["4", "5"])
    page = add_table(page) if in_table else page
    items = apply_decisions(page, earlier_decisions).items
    box = items[item_index % len(items)].box
    result, items = apply_decisions(page, [*earlier_decisions, Decision(box, "77")])
    assert [(item.text, item.is_reviewed) for item in items if item.box == box] == [("77", True)]
    assert result.text.split().count("77") == 1


def test_correction_alone_fills_a_field_whose_box_was_enlarged():
    old_box, new_box = Box(20, 20, 50, 20), Box(10, 10, 110, 40)
    values = [Value("level", "116", new_box, 0.99, "read")]
    page = Page("", 1, 200, 100, lines=[Line([Token("116", 0.99, new_box)])], values=values)
    result, (item,) = apply_decisions(page, [Decision(old_box, "146")])
    assert (result.text, result.values[0].value, item.text, item.state) == ("146", "146", "146", "corrected")


def test_correction_of_a_token_replaces_the_cell_that_read_it_differently():
    page = add_table(build_page(["1", "2", "3"], ["4"]))
    page.tables[0].cells[0].text = "7.1"
    shifted_box = find_box(page, "1")._replace(left=36, width=30, top=26)
    result = apply_decisions(page, [Decision(shifted_box, "9")]).page
    assert (result.tables[0].rows[0], result.text) == (["9", "2", "3"], "9 2 3\n4")


def test_corrected_label_stays_out_of_the_numbers():
    page = add_table(build_page(["1", "2"]))
    label = page.tables[0].cells[2]
    label.text, label.status = "Totl", "text"
    result, items = apply_decisions(page, [Decision(label.box, "Total")])
    assert (result.tables[0].rows[0], result.text, items[2].failed_checks) == (["1", "2", "Total"], "1 2", [])


@pytest.mark.parametrize("damage", [{"row": 10**9}, {"row_span": 10**12}, {"box": Box(0, 0, 10**12, 10**12)}])
def test_apply_decisions_keeps_every_cell_of_a_damaged_table(damage):
    table = build_table([["1", "2"], ["3", "4"]])
    table.cells[1] = replace(table.cells[1], **damage)
    _, items = apply_decisions(Page("a", 1, 80, 40, tables=[table]), [])
    assert [item.text for item in items] == ["1", "2", "3", "4"]
