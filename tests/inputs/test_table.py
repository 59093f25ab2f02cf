from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from prefbayes.inputs import table
from prefbayes.inputs.expressions import parse_expression
from prefbayes.messages import PrefbayesWarning


def column(values, dtype=None):
    index = [f"r{row}" for row in range(len(values))]
    return table.select(pd.DataFrame({"x": pd.Series(values, index=index, dtype=dtype)}), ["x"])


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([100, None, 3], "Int8"),
        ([100, None, 3], "Float32"),
        ([100, None, 3], "category"),
        ([100, pd.NA, 3.0], object),
        ([Decimal(100), None, Decimal(3)], object),
        ([" 100", " ", "3.0"], "string"),
        (["1e2", "", 3], object),
        (["100", "", "3"], "category"),
    ],
)
def test_every_dtype_gives_the_same_numbers(values, dtype):
    frame = column(values, dtype)
    np.testing.assert_array_equal(table.numbers(frame, "x"), [100, np.nan, 3])
    pd.testing.assert_frame_equal(table.select(frame, ["x"]), frame)


def test_polars():
    order = pl.Enum(["low", "high"])
    data = pl.DataFrame({"n": [1, None], "s": ["a", ""], "e": pl.Series(["high", "low"], dtype=order)})
    frame = table.select(data, ["n", "s", "e"])
    assert frame.isna().sum().tolist() == [1, 1, 0]
    assert table.labels(frame, "e")[1].tolist() == ["low", "high"]


def test_the_users_table_is_untouched_and_its_index_kept():
    data = pd.DataFrame({"x": [1.0, 2.0], "s": ["a", " "], "unused": [[], {}]}, index=[5, 5])
    before = data.copy()
    frame = table.select(data, ["x", "s", "x"])
    frame.iloc[0, 0] = 9
    assert frame.index.tolist() == [5, 5]
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"gain": []}), "empty"),
        (pd.DataFrame({"Gain ": [1]}), "Did you mean 'Gain '"),
        (pd.DataFrame([[1, 2]], columns=["gain", "gain"]), "2 columns named"),
        ("data.csv", "DataFrame"),
    ],
)
def test_select_refuses(data, message):
    with pytest.raises(ValueError, match=message):
        table.select(data, ["gain"])


@pytest.mark.parametrize(
    ("value", "remedy"),
    [
        ("12,50", "decimal="),
        ("1,250", "thousands="),
        ("$10", "currency"),
        ("50%", "rstrip"),
        ("n/a", "na_values"),
        ("1_2", "na_values"),
        ("x", "skiprows"),
    ],
)
def test_dirty_numbers_name_column_row_value_and_remedy(value, remedy):
    with pytest.raises(ValueError, match=f"'x'.*row 'r1'.*{remedy}") as error:
        table.numbers(column(["1", value]), "x")
    assert repr(value) in str(error.value)


def test_infinities_are_refused_unless_allowed():
    frame = column([1, np.inf])
    assert table.numbers(frame, "x", allow_infinite=True)[1] == np.inf
    with pytest.raises(ValueError, match="infinite in row 'r1'"):
        table.numbers(frame, "x")


def test_one_mask_counts_rows_and_subjects():
    frame = pd.DataFrame(
        {"id": [1, 1, 2, 3, None], "x": [1, None, None, 1, 1], "unused": None}, index=[0] * 5
    )
    with pytest.warns(PrefbayesWarning, match="4 rows of 5.*2 subjects: 2, 3"):
        keep = table.complete_rows(frame, ["x"], "id", also=np.array([1, 1, 1, 0, 1], dtype=bool))
    assert keep.tolist() == [True, False, False, False, False]
    with pytest.raises(ValueError, match=r"No complete row.*'unused'"):
        table.complete_rows(frame, ["unused"])


def test_evaluate_keeps_gaps_and_names_undefined_rows():
    frame = column([1, None, 0])
    np.testing.assert_array_equal(table.evaluate(parse_expression("x ** 0"), frame), [1, np.nan, 1])
    np.testing.assert_array_equal(table.evaluate(parse_expression("0.5"), frame), [0.5] * 3)
    with pytest.raises(ValueError, match=r"log\(x\).*row 'r2'.*x = 0"):
        table.evaluate(parse_expression("log(x)"), frame)


def test_evaluate_compares_text():
    values = table.evaluate(parse_expression("x == 'a'"), column(["a ", None, "b"]))
    np.testing.assert_array_equal(values, [1, np.nan, 0])


@pytest.mark.parametrize(
    ("values", "level"),
    [
        ([1, 0, None], None),
        ([True, False, None], None),
        ([" YES", "no ", ""], None),
        (["TRUE", "false", None], None),
        (["1.0", "0", None], None),
        ([1, 2, None], 1),
        ([1, 2, None], "1"),
        ([-1, 1, None], -1),
        (["Later ", "sooner", None], "later"),
        ([False, True, None], False),
    ],
)
def test_choices(values, level):
    np.testing.assert_array_equal(table.binary(column(values), "x", level), [1, 0, np.nan])


@pytest.mark.parametrize(
    ("values", "level", "message"),
    [
        ([1, 2], None, r"holds 1, 2.*x\[1\]"),
        ([-1, 1], None, "holds -1, 1"),
        (["A", "B"], None, "holds 'A', 'B'"),
        (["A", "B"], "C", "never occurs.*'A', 'B'"),
        ([0, 0, 1, 1, -1], None, "-1, is in row 'r4'"),
        (["A", "A", "B", "B", "NoResp"], "A", "'NoResp', is in row 'r4'"),
    ],
)
def test_unclear_choices_are_refused(values, level, message):
    with pytest.raises(ValueError, match=message):
        table.binary(column(values), "x", level)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["s10", "s2", "s1", "s2"], ["s1", "s10", "s2"]),
        ([10.0, 2.0, None], [2, 10]),
        (["10", "007", "7"], ["007", "7", "10"]),
        ([2**60 + 1, 2**60, None], [str(2**60), str(2**60 + 1)]),
    ],
)
def test_labels_are_the_users_in_any_row_order(values, levels):
    for order in (values, values[::-1]):
        codes, found = table.labels(column(order, object), "x")
        assert list(map(repr, found.tolist())) == list(map(repr, levels))
        assert [code < 0 for code in codes] == [value is None for value in order]


def test_padding_does_not_split_a_subject():
    with pytest.warns(PrefbayesWarning, match="only by spaces"):
        codes, levels = table.labels(column(["s1 ", "s2", "s1", " s3"]), "x")
    assert levels[codes].tolist() == ["s1", "s2", "s1", " s3"]


def test_positions_ignore_dtype():
    assert table.positions(column(["2", "9", None]), "x", pd.Index([1, 2])).tolist() == [1, -1, -1]
