import io
import sys

import pandas as pd
import pytest

from digitlens.errors import MissingExtraError
from support.records import REPORT, REPORT_SPANS, build_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_to_pandas_names_and_types_columns():
    frame = build_table(REPORT, header_rows=2, spans=REPORT_SPANS, decimal=".", caption="Table 1").to_pandas()
    expected = {
        "Region": pd.array(["North", "North", "Total"], dtype="string"),
        "Sales 2023": pd.array([45611, None, 1045611], dtype="Int64"),
        "Sales 2024": pd.array([-1.5, 2.25, None], dtype="Float64"),
        "Code": pd.array(["007", "12", ".."], dtype="string"),
        "column_5": pd.array([0.05, None, 16.5], dtype="Float64"),
    }
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected))
    assert frame.attrs["status"]["Sales 2024"] == ["read", "read", "blank"]
    assert frame.attrs["unit"]["Sales 2024"] == ["$", None, None]
    assert frame.attrs["qualifier"]["column_5"] == ["<", None, None]
    assert pd.read_parquet(io.BytesIO(pd.concat([frame, frame]).to_parquet())).attrs["caption"] == "Table 1"


def test_to_pandas_repeated_labels_become_unique():
    frame = build_table([["n", "n", "n_2", "n"], ["1", "2", "3", "4"]], header_rows=1).to_pandas()
    assert frame.iloc[0].to_dict() == {"n": 1, "n_2": 2, "n_2_2": 3, "n_3": 4}


@pytest.mark.parametrize("last_text", ["Total", "1234567890123456", "007"])
def test_to_pandas_first_column_that_numbers_would_alter_stays_text(last_text):
    texts = ["2021", "2022", "2023", "2024", last_text]
    assert build_table([[text] for text in texts]).to_pandas()["column_1"].tolist() == texts


@pytest.mark.parametrize(
    ("last_text", "options", "message"),
    [
        ("9", {"doubtful": ["2", "9"]}, "2 cells are doubtful"),
        ("trace", {}, "1 cell is NA for lack of a value"),
    ],
)
def test_to_pandas_warning_counts_unreliable_cells(last_text, options, message):
    table = build_table([["a", text] for text in ("1", "2", "3", last_text)], **options)
    with pytest.warns(UserWarning, match=message) as caught:
        assert table.to_pandas()["column_2"].dtype == "Int64"
    assert caught[0].filename == __file__


def test_to_pandas_ambiguous_numbers_stay_text_with_warning():
    with pytest.warns(UserWarning, match="2 cells are ambiguous"):
        assert build_table([["45,611"], ["(420)"]]).to_pandas()["column_1"].tolist() == ["45,611", "(420)"]


def test_to_pandas_without_pandas_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    monkeypatch.delitem(sys.modules, "digitlens.document.dataframe", raising=False)
    with pytest.raises(MissingExtraError, match="dataframe"):
        build_table([["1"]]).to_pandas()
