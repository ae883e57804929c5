from copy import deepcopy
from dataclasses import replace

from digitlens.corrections.form_checks import rerun_checks
from digitlens.document.flags import Flag
from digitlens.document.records import Box, Cell, Page, Table, Value
from digitlens.forms.checks import apply_checks
from digitlens.forms.definition import parse_form
from digitlens.reader.checks.tables import check_tables
from digitlens.reader.options import PageOptions

FORM = parse_form(
    {
        "reference": "none",
        "repair": True,
        "fields": [{"name": name, "box": [0, 0, 9, 9]} for name in "abc"],
        "checks": [{"kind": "sum", "of": ["a", "b"], "total": "c"}],
    }
)


def correct_record(record, text):
    return replace(record, text=text, status="corrected", confidence=1.0, flags=(), failed_checks=[], suggestion=None)


def create_form_page():
    values = [
        Value(name, text, Box(10 * index, 0, 9, 9), 0.7, "doubtful", flags=(Flag.LOW_CONFIDENCE,))
        for index, (name, text) in enumerate([("a", "174"), ("b", "250"), ("c", "364")])
    ]
    apply_checks(FORM.model_copy(update={"repair": False}), values)
    return Page("", 1, 99, 99, values=values)


def test_rerun_checks_without_decisions_changes_nothing_and_counts_dependants():
    page = create_form_page()
    assert rerun_checks(page, FORM, []) == (page, {value.box: 2 for value in page.values})


def test_rerun_checks_correction_confirms_the_rest_of_its_sum_in_a_copy():
    page = create_form_page()
    page.values[0] = correct_record(page.values[0], "114")
    original = deepcopy(page)
    checked, counts = rerun_checks(page, FORM, [page.values[0].box])
    assert [value.status for value in checked.values] == ["corrected", "read", "read"]
    assert (page, counts) == (original, {})


def test_rerun_checks_never_changes_text():
    page = create_form_page()
    page.values[:2] = [correct_record(value, value.text) for value in page.values[:2]]
    total = rerun_checks(page, FORM, [value.box for value in page.values[:2]])[0].values[2]
    assert (total.text, total.suggestion, total.doubtful) == ("364", "424", True)


def test_rerun_checks_correction_clears_a_found_total():
    rows = [["4107", "2733"], ["1281", "9052"], ["6344", "1819"], ["11732", "13641"]]
    cells = [
        Cell(row, column, text, Box(10 * column, 10 * row, 9, 9), 0.999, "read")
        for row, texts in enumerate(rows)
        for column, text in enumerate(texts)
    ]
    page = Page("", 1, 99, 99, tables=[Table(Box(0, 0, 99, 99), cells)])
    check_tables(page, PageOptions(table=True))
    assert cells[-1].failed_checks == ["the sum is 13604, but row 4, column 2 is 13641"]
    cells[5] = correct_record(cells[5], "1856")
    assert not any(cell.doubtful for cell in rerun_checks(page, None, [cells[5].box])[0].tables[0].cells)
