from decimal import Decimal

import numpy as np
import pytest

from digitlens import Reader
from digitlens.document.flags import Flag
from digitlens.document.records import Box, Cell, Line, Page, Table, Token
from digitlens.reader.checks.tables import check_tables
from digitlens.reader.layout.numbers import assign_values
from digitlens.reader.options import PageOptions
from digitlens.reader.recognition.evidence import Evidence, PassEvidence
from support.tables import render_table

CLASSES = {character: index for index, character in enumerate("0123456789.-()", 1)}


def create_evidence(text, alternative, probability):
    """Return CTC emissions for `text`, in which the characters that differ in `alternative` have `probability`."""
    emissions = np.zeros((3 * len(text), len(CLASSES) + 1))
    emissions[:, 0] = 1
    for index, (character, other) in enumerate(zip(text, alternative, strict=True)):
        emissions[3 * index + 1, [0, CLASSES[character]]] = 0, 1 - probability
        emissions[3 * index + 1, CLASSES[other]] += probability
    return Evidence([PassEvidence(emissions, CLASSES, 1.0)], {})


def create_writer_evidence(rng, text):
    """Return emissions for `text` by a writer whose 2 is often taken for a 4, and the text that they favour."""
    logits = rng.normal(-9, 0.5, (3 * len(text), len(CLASSES) + 1))
    logits[:, 0] = 0
    for step, character in zip(range(1, len(logits), 3), text, strict=True):
        logits[step, [0, CLASSES[character]]] = -9, 0
        if character == "2":
            logits[step, CLASSES["4"]] = rng.uniform(-2.5, 2)
    emissions = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    peaks = emissions[1::3]
    reading = "".join(list(CLASSES)[index - 1] for index in peaks.argmax(1))
    return Evidence([PassEvidence(emissions, CLASSES, 1.0)], {}), reading, float(peaks.max(1).prod())


def check_rows(rows, is_exact=False, **options):
    """Return a checked page with one table. A text "a?b" is a doubtful reading a with the alternative b."""
    cells, tokens = [], []
    for (row, column), entry in np.ndenumerate(np.array(rows)):
        text, _, alternative = str(entry).partition("?")
        box, flags = Box(50 * column, 20 * row, 50, 20), (Flag.LOW_CONFIDENCE,) * bool(alternative)
        confidence = 1 if is_exact else 0.8 if alternative else 0.998
        evidence = None if is_exact else create_evidence(text, alternative or text, 0.15)
        status = "doubtful" if flags else "read"
        cells.append(Cell(row, column, text, box, confidence, status, flags=flags, evidence=evidence))
        tokens.append(Token(text, confidence, box, flags=flags, evidence=evidence))
    page = Page("", 1, 999, 999, lines=[Line(tokens)], tables=[Table(Box(0, 0, 999, 999), cells)])
    assign_values(page)
    check_tables(page, PageOptions(table=True, **options))
    return page


def list_doubtful(page):
    return [(cell.text, cell.suggestion) for cell in page.tables[0].cells if cell.doubtful]


def create_rows():
    """Return six rows of four numbers with two decimals, the first being 3.58, and their totals."""
    cents = np.random.default_rng(0).integers(110, 990, (6, 4))
    cents[0, 0] = 358
    return [[f"{cell / 100:.2f}" for cell in row] for row in [*cents, cents.sum(0)]]


def test_check_tables_total_confirms_a_doubtful_cell_and_its_token():
    rows = create_rows()
    rows[0][0] = "3.58?3.53"
    page = check_rows(rows)
    assert list_doubtful(page) == []
    assert page.tables[0].cells[0].confirmed_by == ["sum: row 7, column 1"]
    assert not page.numbers[0].doubtful


def test_check_tables_misread_cell_gets_a_suggestion_or_a_repair():
    rows = create_rows()
    rows[0][0] = "3.53?3.58"
    assert list_doubtful(check_rows(rows)) == [("3.53", "3.58")]
    page = check_rows(rows, repair=True)
    cell, token = page.tables[0].cells[0], page.numbers[0]
    assert (cell.text, cell.value, cell.repaired_from, cell.status) == ("3.58", "3.58", "3.53", "read")
    assert (token.text, token.value, token.doubtful) == ("3.58", "3.58", False)


@pytest.mark.parametrize("error", ["0.01", "1", "-0.27"])
def test_check_tables_wrong_written_total_is_flagged_and_never_repaired(error):
    rows = create_rows()
    rows[-1][2] = str(Decimal(rows[-1][2]) + Decimal(error))
    page = check_rows(rows, repair=True)
    assert page.tables[0].rows == rows
    *operands, total = list_doubtful(page)
    assert total[0] == rows[-1][2]
    assert len(operands) <= 1


def test_check_tables_omitted_points_give_values_but_a_lone_one_is_flagged():
    rows = create_rows()
    rows[0][0] = "358"
    assert list_doubtful(check_rows(rows)) == [("358", "3.58")]
    rows[1:4] = [[text.replace(".", "") for text in row] for row in rows[1:4]]
    page = check_rows(rows)
    assert list_doubtful(page) == []
    assert page.tables[0].rows == rows
    assert [cell.value for cell in page.tables[0].cells] == [text for row in create_rows() for text in row]


@pytest.mark.parametrize(("total", "expected"), [("13180.25", "-818.62"), ("14817.49", None)])
def test_check_tables_brackets_are_negative_only_if_the_total_needs_it(total, expected):
    page = check_rows([["9120.40"], ["(818.62)"], ["4878.47"], [total]], is_exact=True)
    assert page.tables[0].cells[1].value == expected


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("28.3?78.3", ("28.3", "read")),
        ("79.2?29.2", ("29.2", "read")),
        ("30.3?30.8", ("30.3", "doubtful")),
        ("92.4", ("92.4", "read")),
    ],
)
def test_check_tables_column_prior_settles_only_doubtful_cells(entry, expected):
    page = check_rows([[text] for text in ["28.7", "30.1", "29.5", entry, "31.0", "27.9", "30.6"]])
    cell = page.tables[0].cells[3]
    assert (cell.text, cell.status, cell.confirmed_by) == (*expected, [])


def test_read_table_confirms_printed_totals():
    rows = create_rows()
    (page,) = Reader(threads=1).read(render_table([["North", "South", "East", "West"], *rows], "grid"), table=True)
    assert page.tables[0].rows[1:] == rows
    assert all(cell.confirmed_by for cell in page.tables[0].cells[4:])


def test_check_tables_adapts_to_a_digit_that_is_misread_throughout_the_page():
    rng = np.random.default_rng(0)
    # The tens digit of the first column shows what the writer's 2 looks like. No prior settles the other digits.
    expected = np.column_stack([rng.integers(200, 330, 30), rng.integers(100, 999, (30, 2))]).astype(str)
    expected[7, 0], cells = "905", []
    for (row, column), text in np.ndenumerate(expected):
        evidence, reading, confidence = create_writer_evidence(rng, text)
        flags, box = (Flag.LOW_CONFIDENCE,) * (confidence < 0.9), Box(50 * column, 20 * row, 50, 20)
        status = "doubtful" if flags else "read"
        cells.append(Cell(row, column, reading, box, confidence, status, flags=flags, evidence=evidence))
    page = Page("", 1, 999, 999, tables=[Table(Box(0, 0, 999, 999), cells)])
    assert (np.array(page.tables[0].rows) != expected).sum() > 12
    check_tables(page, PageOptions(table=True))
    assert page.tables[0].rows == expected.tolist()


def test_check_tables_row_of_counts_does_not_gain_the_implied_point():
    cents = np.random.default_rng(0).integers(110, 990, (15, 8))
    rows = [[f"{cell / 100:.2f}" for cell in row] for row in [*cents, cents.sum(0)]]
    for index in range(8):
        rows[index][index] = str(cents[index, index])
    cells = check_rows([*rows, ["16", "14", "20", "17", "19", "22", "18", "21"]]).tables[0].cells
    assert cells[0].value == f"{cents[0, 0] / 100:.2f}"
    assert all(cell.value == cell.text and not cell.doubtful for cell in cells[-8:])


def test_check_tables_dash_in_place_of_the_point_gives_values():
    page = check_rows([[text.replace(".", "-") for text in row] for row in create_rows()])
    assert [cell.value for cell in page.tables[0].cells] == [text for row in create_rows() for text in row]


def test_check_tables_index_column_settles_a_cell_between_its_neighbours():
    days = [str(day) for day in range(11, 24)]
    days[3], days[7] = "14?19", "13?18"
    assert list_doubtful(check_rows([[day] for day in days])) == [("13", "18")]


def test_check_tables_index_column_is_no_operand_of_a_row_mean():
    extremes = 2 * np.random.default_rng(0).integers(50, 150, (12, 2))
    page = check_rows([[str(n) for n in (day, *row, row.sum() // 2)] for day, row in enumerate(extremes, 1)])
    assert [bool(cell.confirmed_by) for cell in page.tables[0].cells] == [False, True, True, True] * 12
