import itertools
import random
import re

import pytest

from digitlens.document.flags import Flag
from digitlens.document.records import Box, Value
from digitlens.errors import InputError
from digitlens.forms.definition import FieldSpec, parse_form
from digitlens.forms.formats import find_format_violation, normalise_text
from digitlens.forms.row_kinds import complete_row_kinds
from digitlens.forms.table_rows import ValueRow, number_rows

COLUMNS = [{"name": name, "range": [5, 45]} for name in "xyz"]
CHECKS = [
    {"kind": "sum", "table": "t", "rows": "day", "total_row": "total"},
    {"kind": "mean", "table": "t", "rows": "day", "total_row": "average"},
]
PATTERN = "(day{3,6} total average){3}"


def create_form(row_pattern=PATTERN, checks=CHECKS, **settings):
    table = {"name": "t", "row_pattern": row_pattern, "columns": COLUMNS, **settings}
    return parse_form({"tables": [table], "checks": checks})


def generate_rows(run_lengths, seed=0):
    """Return the kinds and the texts of runs of days, each followed by its total and its average."""
    rng, kinds, rows = random.Random(seed), [], []
    for length in run_lengths:
        days = [[rng.randint(24, 27) for _ in COLUMNS] for _ in range(length)]
        totals = [sum(column) for column in zip(*days, strict=True)]
        rows += [*days, totals, [round(total / length) for total in totals]]
        kinds += ["day"] * length + ["total", "average"]
    return kinds, [list(map(str, row)) for row in rows]


def assign_rows(form, rows):
    """Return the first value of each numbered row. A row that is None leaves a gap on the page."""
    value_rows = [
        ValueRow(
            [
                Value(
                    name,
                    text.strip("v"),
                    Box(0, 40 * index, 90, 40),
                    0.99,
                    "text" if text == "v" else "read" if text else "blank",
                )
                for name, text in zip("xyz", row, strict=True)
            ]
        )
        for index, row in enumerate(rows)
        if row is not None
    ]
    return number_rows(form.tables[0], form.checks, value_rows, is_fixed=False)[::3]


@pytest.mark.parametrize("pattern", ["a+ b", "(a{2,3} b){2}", "a? (b | a a)* b{2,}", "(a b?){1,2} | b", "(a{0,2} b)+"])
def test_row_pattern_accepts_the_same_sequences_as_re(pattern):
    table = create_form(pattern, []).tables[0]
    for length in range(1, 8):
        for kinds in itertools.product("ab", repeat=length):
            for index in (0, length - 1):
                partial_kinds = [*kinds[:index], None, *kinds[index + 1 :]]
                expected = any(
                    re.fullmatch(pattern.replace(" ", ""), "".join(kind or other for kind in partial_kinds))
                    for other in "ab"
                )
                assert (None not in complete_row_kinds(table, partial_kinds)) == expected


@pytest.mark.parametrize(
    "pattern", ["day{", "(day", "day)", "day{3,2}", "day||total", "*", "(day{999}){999}", "(" * 99]
)
def test_row_pattern_malformed_is_named_in_error(pattern):
    with pytest.raises(InputError, match="table 't': row_pattern: "):
        create_form(pattern, [])


@pytest.mark.parametrize("pattern", [PATTERN, "(day+ total average)+"])
@pytest.mark.parametrize("seed", range(5))
def test_number_rows_uneven_runs_with_misread_cells_get_their_kinds(pattern, seed):
    rng = random.Random(seed)
    kinds, rows = generate_rows([rng.randint(3, 6) for _ in range(3)], seed)
    for row in rng.sample(rows, 3):
        row[rng.randrange(3)] = "91"
    assert [value.row_kind for value in assign_rows(create_form(pattern), rows)] == kinds


@pytest.mark.parametrize("index", range(21))
def test_number_rows_lost_row_is_flagged_and_later_rows_keep_their_numbers(index):
    kinds, rows = generate_rows([5, 5, 5])
    values = assign_rows(create_form(), [*rows[:index], None, *rows[index + 1 :]])
    assert [value.row_kind for value in values] == kinds
    assert values[index].doubtful
    assert all(value.text == row[0] or value.doubtful for value, row in zip(values, rows, strict=True))


def test_number_rows_extra_row_is_kept_and_flagged():
    kinds, rows = generate_rows([6, 5, 5])
    values = assign_rows(create_form(), [*rows[:8], ["700", "812", "99"], *rows[8:]])
    assert [value.row_kind for value in values] == [*kinds[:8], None, *kinds[8:]]
    assert [value.doubtful for value in values] == [index >= 8 for index in range(len(values))]


def test_number_rows_empty_row_is_kept_only_inside_a_run():
    kinds, rows = generate_rows([4, 4, 4])
    empty = [""] * 3
    values = assign_rows(create_form(), [empty, *rows[:2], empty, *rows[2:16], empty, *rows[16:], empty])
    assert [value.row_kind for value in values] == ["day", *kinds]
    assert (values[2].status, any(value.doubtful for value in values)) == ("blank", False)


@pytest.mark.parametrize("blank_index", [7, 11])
def test_number_rows_blank_row_beside_a_short_run_flags_the_later_rows(blank_index):
    _, rows = generate_rows([5, 4, 5])
    values = assign_rows(create_form(), [*rows[:blank_index], [""] * 3, *rows[blank_index:]])
    assert [value.doubtful for value in values] == [index >= blank_index for index in range(len(rows))]


def test_number_rows_ticks_read_as_a_digit_are_not_a_day():
    kinds, rows = generate_rows([5, 5, 5])
    values = assign_rows(create_form(), [*rows[:7], ["v", "7", "v"], *rows[7:]])
    assert [value.row_kind for value in values] == kinds


def test_number_rows_other_row_count_flags_every_row():
    _, rows = generate_rows([4])
    assert not any(value.doubtful for value in assign_rows(create_form(None, [], rows=6), rows))
    assert all(Flag.WRONG_ROW_COUNT in value.flags for value in assign_rows(create_form(None, [], rows=7), rows))


@pytest.mark.parametrize(
    ("settings", "written", "expected", "is_valid"),
    [
        ({"decimals": 1}, "287", "28.7", True),
        ({"decimals": 1}, "28,7", "28.7", True),
        ({"decimals": 1}, "-5", "-0.5", True),
        ({"decimals": 2, "decimal": ","}, ".39", "0,39", True),
        ({"decimals": 2}, "1,234.50", "1,234.50", True),
        ({"decimals": 1}, "2.87", "2.87", False),
        ({"decimals": 0}, "2.5", "2.5", False),
        ({"decimals": 1, "pattern": r"\d\.\d"}, "287", "28.7", False),
        ({"decimal": ","}, "210.5", "210,5", True),
        ({"required": True}, "", "", False),
        ({"kind": "bubbles", "options": ["A", "B"]}, "C", "C", False),
    ],
)
def test_normalise_text_applies_decimals_without_changing_digits(settings, written, expected, is_valid):
    spec = FieldSpec(name="x", **settings)
    assert normalise_text(spec, written) == expected
    assert (find_format_violation(spec, expected) is None) == is_valid
