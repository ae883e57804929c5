import random

import pytest

from digitlens.document.flags import Flag
from digitlens.document.records import Alternative, Box, Value
from digitlens.forms.checks import apply_checks
from digitlens.forms.definition import parse_form

DAY_CHECKS = [
    {"kind": "mean", "rows": "day", "of": ["max", "min"], "total": "mean"},
    {"kind": "sum", "rows": "day", "total_row": "total"},
    {"kind": "mean", "rows": "day", "total_row": "average"},
]
DAY_KINDS = ["day", "day", "day", "total", "average"] * 2
DAYS = """
    28.7 20.1 24.4 | 32.6 18.2 25.4 | 34.2 18.8 26.5 | 95.5 57.1 76.3 | 31.8 19.0 25.4 |
    30.1 19.9 25.0 | 31.8 22.6 27.2 | 32.8 20.4 26.6 | 94.7 62.9 78.8 | 31.6 21.0 26.3
"""


def create_value(name, text, index=0, **keywords):
    """Return a confident value, or from "a?b" a doubtful reading a with the alternative b."""
    text, is_doubtful, alternative = text.partition("?")
    value = Value(name, text, Box(10 * index, 0, 9, 9), 0.998, "read" if text else "blank", **keywords)
    if is_doubtful:
        value.confidence, value.alternatives = 0.6, [Alternative(alternative, 0.35)] * bool(alternative)
        value.add_flag(Flag.LOW_CONFIDENCE)
    return value


def check_fields(texts, checks=(), repair=False, **settings):
    """Apply `checks` to fields named a, b, c and so on, of which the last is the total."""
    names = "abcdefgh"[: len(texts)]
    fields = [{"name": name, "box": [0, 0, 9, 9], **settings} for name in names]
    checks = [{"of": list(names[:-1]), "total": names[-1], **check} for check in checks]
    values = list(map(create_value, names, texts, strict=True))
    apply_checks(parse_form({"reference": "none", "fields": fields, "checks": checks, "repair": repair}), values)
    return values


def check_table(text, checks, names=("max", "min", "mean"), kinds=None, repair=False, **settings):
    rows = [row.split() for row in text.split("|")]
    table = {"name": "t", "columns": [{"name": name, **settings} for name in names]}
    if kinds:
        table["row_pattern"] = "(day{3} total average)+"
    values = [
        create_value(name, cell.strip("_"), table="t", row=index + 1, row_kind=kinds and kinds[index])
        for index, row in enumerate(rows)
        for name, cell in zip(names, row, strict=True)
    ]
    checks = [{"table": "t", **check} for check in checks]
    apply_checks(parse_form({"tables": [table], "checks": checks, "repair": repair}), values)
    return values


def list_doubtful(values):
    return [value.text for value in values if value.doubtful]


@pytest.mark.parametrize(
    ("texts", "check", "settings", "expected"),
    [
        (["0.1", "0.2", "0.3"], {"kind": "sum"}, {}, []),
        (["0,125", "0,25", "0,375"], {"kind": "sum"}, {}, []),
        ([".86", "", "-2", "-1.14"], {"kind": "sum"}, {}, []),
        (["4", "5", ""], {"kind": "sum"}, {}, []),
        (["4100", "2500", "6637"], {"kind": "sum"}, {}, ["6637"]),
        (["4", "5", "10"], {"kind": "sum", "tolerance": 1}, {}, []),
        (["1", "", "2", "2", "1.7"], {"kind": "mean"}, {}, []),
        (["1", "2", "2", "1.6"], {"kind": "mean"}, {}, ["1.6"]),
        (["1,5", "1.000,25", "1001,75"], {"kind": "sum"}, {"decimal": ","}, []),
        (["1,250", "1", "1251"], {"kind": "sum"}, {"decimal": "."}, []),
        (["1,250", "1", "1251"], {"kind": "sum"}, {}, ["1,250"]),
        (["12:45", "1", "13"], {"kind": "sum"}, {}, ["12:45"]),
        (["9" * 30, "1", "1" + "0" * 30], {"kind": "sum"}, {}, []),
        (["4", "5", "99"], {"kind": "sum", "tolerance": 1e300}, {}, []),
        (["1e999", "1e-999", "3"], {"kind": "sum"}, {}, ["3"]),
    ],
)
def test_apply_checks_total_flags_only_mismatches(texts, check, settings, expected):
    assert list_doubtful(check_fields(texts, [check], **settings)) == expected


def test_apply_checks_suggests_without_repair_and_applies_with_it():
    texts = ["1,234,567.80?1,284,567.80", "400,000.05?", "1,684,567.85"]
    first, second, _ = check_fields(texts, [{"kind": "sum"}])
    assert (first.text, first.suggestion, first.repaired_from) == ("1,234,567.80", "1,284,567.80", None)
    assert first.failed_checks == ["the sum is 1634567.85, but c is 1684567.85"]
    assert (second.status, second.confirmed_by) == ("read", ["sum: c"])
    first = check_fields(texts, [{"kind": "sum"}], repair=True)[0]
    assert (first.text, first.value, first.repaired_from) == ("1,284,567.80", "1284567.80", "1,234,567.80")
    assert first.status == "read"


@pytest.mark.parametrize("settings", [{"range": [12, 50]}, {"pattern": r"1[2-9]|[2-9]\d"}])
def test_apply_checks_suggests_no_value_that_its_field_forbids(settings):
    assert check_fields(["17?11", "25", "36"], [{"kind": "sum"}], **settings)[0].suggestion is None


def test_apply_checks_luhn_detects_every_single_digit_error():
    number, rng = "8944500102198304826", random.Random(0)
    assert check_fields([number], luhn=True)[0].confirmed_by == ["check digit"]
    for index, digit in enumerate(number):
        corrupted = number[:index] + rng.choice("123456789".replace(digit, "")) + number[index + 1 :]
        assert check_fields([corrupted], luhn=True)[0].failed_checks == ["the Luhn check digit is wrong"]
        assert check_fields([f"{corrupted}?{number}"], luhn=True)[0].suggestion == number


def test_apply_checks_column_total_suggests_an_omitted_point():
    check = {"kind": "sum", "first_row": 2, "total_row": -1}
    values = check_table("1905 1906 | 1.5 89? | 2 1.00 | 3.5 1.89", [check], "ab")
    assert [(value.text, value.suggestion) for value in values if value.doubtful] == [("89", "0.89")]


def test_apply_checks_row_kinds_keep_totals_out_of_means_and_ranges():
    values = check_table(DAYS.replace("32.6", "32.6?32.8"), DAY_CHECKS, kinds=DAY_KINDS, range=[5, 45])
    assert list_doubtful(values) == []
    assert values[3].confirmed_by == ["mean: mean in row 2", "sum: max in row 4"]


@pytest.mark.parametrize("total", ["95.4", "96.5", "85.5", "59.5", "98.5", "105.5"])
def test_apply_checks_wrong_written_total_is_flagged_and_never_repaired(total):
    text = DAYS.replace("95.5", total)
    values = check_table(text, DAY_CHECKS, kinds=DAY_KINDS, repair=True)
    assert [value.text for value in values] == text.replace("|", "").split()
    assert total in list_doubtful(values)
    assert len(list_doubtful(values)) <= 2


def test_apply_checks_repairs_a_lost_cell_from_its_row_and_column():
    values = check_table(DAYS.replace("22.6", "?"), DAY_CHECKS, kinds=DAY_KINDS, repair=True)
    assert (values[19].text, values[19].repaired_from) == ("22.6", "")


def test_apply_checks_confirmation_keeps_other_flags():
    values = [create_value(name, text) for name, text in zip("abc", ["14?19", "5", "19"], strict=True)]
    values[0].add_flag(Flag.OVERFLOWS)
    fields = [{"name": name, "box": [0, 0, 9, 9]} for name in "abc"]
    checks = [{"kind": "sum", "of": ["a", "b"], "total": "c"}]
    apply_checks(parse_form({"reference": "none", "fields": fields, "checks": checks}), values)
    assert values[0].flags == (Flag.OVERFLOWS,)


def test_apply_checks_comparison_blames_the_doubtful_side():
    check = {"kind": "compare", "of": ["max", "min"], "operator": ">="}
    values = check_table("18.5?28.5 20 | 21 21.0 | 11 12 | _ 9", [check], ["max", "min"])
    assert list_doubtful(values) == ["18.5", "11", "12"]
    assert values[0].suggestion == "28.5"
    assert values[4].reason == "max in row 3 (11) is not >= min in row 3 (12)"


def test_apply_checks_counter_skips_blanks_and_flags_a_fall():
    values = check_table("01412 | 01412 | _ | 01930?01430 | 01455 | 01470", [{"kind": "counter"}], ["meter"])
    assert [(value.text, value.suggestion) for value in values if value.doubtful] == [("01930", "01430")]


@pytest.mark.parametrize(("totals", "expected_count"), [("95.5 58.1 76.8", 0), ("125.0 78.0 101.5", 30)])
def test_apply_checks_sums_off_by_a_whole_row_flag_all_later_rows(totals, expected_count):
    text = DAYS.replace("95.5 57.1 76.3 | 31.8 19.0 25.4", f"{totals} | 31.2 19.5 25.3")
    values = check_table(text, DAY_CHECKS, kinds=DAY_KINDS)
    assert sum(Flag.UNCERTAIN_ROW_NUMBER in value.flags for value in values) == expected_count
