import json
import pickle
from dataclasses import MISSING, fields, is_dataclass, replace

import pytest

from digitlens.document import Alternative, Box, Cell, Character, Flag, Line, Page, Table, Token, Value
from digitlens.document.codec import PageDecodeError, decode_page, encode_page

BOX = Box(1, 2, 30, 40)
ALTERNATIVES = [Alternative("17", 0.25)]
FAILED_CHECK = "the sum is 3, but a; b is 4"
READING = {"flags": (Flag.CROSSED_OUT,), "value": "12", "unit": "$", "qualifier": "<", "footnote": "*"}
CHECKED_READING = READING | {
    "flags": (Flag.CROSSED_OUT, FAILED_CHECK, "faint"),
    "failed_checks": [FAILED_CHECK],
    "suggestion": "17",
    "confirmed_by": ["mean"],
    "repaired_from": "72",
}
TOKEN = Token("೧2", 1 / 3, BOX, [Character("೧", 0.5, BOX)], ALTERNATIVES, is_number=False, **READING)
VALUE = Value(
    "total",
    "12",
    BOX,
    0.5,
    "doubtful",
    table="scores",
    row=2,
    row_kind="day",
    alternatives=ALTERNATIVES,
    **CHECKED_READING,
)
TABLE = Table(BOX, [Cell(0, 1, "12", BOX, 0.5, "doubtful", row_span=2, column_span=3, **CHECKED_READING)], 1, "Rain")
PAGE = Page("März.png", 2, 300, 200, 90.5, [Line([TOKEN])], [TABLE], 300.0, True, [VALUE], "2026-01-02T03:04:05")


def find_records(item):
    if is_dataclass(item):
        yield item
        item = [getattr(item, field.name) for field in fields(item)]
    if isinstance(item, list):
        for member in item:
            yield from find_records(member)


def test_round_trip_keeps_every_field():
    # A field that is added to the model must be added to PAGE, and so to the codec.
    for record in find_records(PAGE):
        for field in fields(record):
            default = field.default if field.default_factory is MISSING else field.default_factory()
            assert getattr(record, field.name) != default or field.name == "evidence", field.name
    stored = encode_page(PAGE)
    assert decode_page(stored) == decode_page(stored.encode()) == PAGE
    assert decode_page(stored).tables[0].box.right == 31


def test_evidence_is_not_stored_compared_or_pickled():
    token = replace(TOKEN, evidence=lambda: None)
    page = replace(PAGE, lines=[Line([token])])
    assert page == PAGE
    assert encode_page(page) == encode_page(PAGE)
    assert pickle.loads(pickle.dumps(page)).lines[0].tokens[0].evidence is None
    assert token.evidence is not None


def test_failed_check_containing_the_separator_is_removable_after_decoding():
    value = decode_page(encode_page(PAGE)).values[0]
    value.remove_flags(*value.failed_checks)
    assert (value.reason, value.status) == ("crossed out; faint", "doubtful")
    assert value.flags[0] is Flag.CROSSED_OUT
    value.remove_flags(*value.flags)
    assert (value.reason, value.status) == (None, "read")


def test_decode_page_defaults_missing_keys_and_ignores_unknown_keys():
    token = {"text": "7", "confidence": 1, "box": BOX, "unknown": 1}
    stored = json.dumps({"source": "a", "page": 1, "width": 9, "height": 8, "lines": [{"tokens": [token]}]})
    assert decode_page(stored) == Page("a", 1, 9, 8, lines=[Line([Token("7", 1.0, BOX, value="7")])])


@pytest.mark.parametrize(
    ("texts", "expected"),
    [(["1,250", "12:45"], [None, None]), (["1,250", "3,5", "21.000"], ["1.250", "3.5", "21000"])],
)
def test_version_1_page_gets_the_values_that_its_text_settles(texts, expected):
    tokens = [{"text": text, "confidence": 1, "box": BOX, "reason": None} for text in texts]
    stored = json.dumps({"source": "a", "page": 1, "width": 9, "height": 8, "lines": [{"tokens": tokens}]})
    assert [number.value for number in decode_page(stored).numbers] == expected


def test_decode_page_refuses_newer_version():
    with pytest.raises(PageDecodeError, match="upgrade digitlens"):
        decode_page(encode_page(PAGE).replace('"version":2', '"version":3'))


@pytest.mark.parametrize("stored", [b"", b"\xff", b"[]", b"{}", encode_page(PAGE)[:-9]])
def test_decode_page_refuses_damaged_record(stored):
    with pytest.raises(PageDecodeError, match="damaged"):
        decode_page(stored)
