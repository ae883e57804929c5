import csv
import io
import random

import pytest

from digitlens.errors import InputError
from digitlens.storage.delimited import DELIMITERS, detect_delimiter, parse_rows


@pytest.mark.parametrize("delimiter", DELIMITERS)
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_parse_rows_with_detected_delimiter_inverts_csv_writer(delimiter, quoting):
    rng = random.Random(0)
    for _ in range(50):
        rows = [rng.choices(["12", "3,5", "1,234,567", 'say "7"', "a b", "1\n2"], k=3) for _ in range(4)]
        csv.writer(file := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
        text = file.getvalue()
        assert [cells for _, cells in parse_rows(text, detect_delimiter(text), "a.csv")] == rows


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sep=|\n1,5;2\n", "|"),
        ("Rain, 1890\n1,5;2,5\n3,5;4,5\n", ";"),
        ("Rain; 1890\n1,2\n3,4\n", ","),
        ('"1,5"\n"2;5"\n', None),
    ],
)
def test_detect_delimiter_ignores_titles_decimal_commas_and_quoted_cells(text, expected):
    assert detect_delimiter(text) == expected


def test_parse_rows_numbers_rows_by_their_first_line():
    text = 'sep=;\na;"b\nc"\n;\n\nd;e'
    assert list(parse_rows(text, ";", "a.csv")) == [(2, ["a", "b\nc"]), (6, ["d", "e"])]


def test_parse_rows_unpaired_quote_in_tsv_is_literal():
    rows = parse_rows('a\t"\n"\t5"\n"b\tc\n', "\t", "a.tsv")
    assert [cells for _, cells in rows] == [["a", '"'], ['"', '5"'], ['"b', "c"]]


def test_parse_rows_unclosed_quote_in_csv_raises():
    with pytest.raises(InputError, match=r"a\.csv: line 2: a quoted cell is not closed"):
        list(parse_rows('a,1\nb,"2\nc,3\n', ",", "a.csv"))
