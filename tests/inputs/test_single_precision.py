"""Single and half precision give the results of the decimals that they were saved from."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fixtures.cases import GIBBS

import prefbayes as pb
from prefbayes.inputs import table

DECIMALS = [0.9, 0.1, -12.3, None, 0.05, 300, 0.9]


def single(dtype):
    return pd.DataFrame({"x": pd.Series(DECIMALS, dtype=float).astype(dtype)})


TABLES = {
    "float32": single("float32"),
    "float16": single("float16"),
    "nullable": single("Float32"),
    "sparse": single("Sparse[float32]"),
    "Arrow": single("float32[pyarrow]"),
    "Arrow half": single("float16").astype("halffloat[pyarrow]"),
    "Arrow dictionary": pa.table({"x": pa.array(DECIMALS, pa.float32()).dictionary_encode()}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "categorical": single("float32").astype("category"),
    "nullable categorical": single("Float32").astype("category"),
    "Arrow categorical": single("float32[pyarrow]").astype("category"),
    "objects": pd.DataFrame({"x": pd.Series([x and np.float32(x) for x in DECIMALS], dtype=object)}),
    "polars": pl.DataFrame({"x": pl.Series(DECIMALS, dtype=pl.Float32)}),
    "polars half": pl.DataFrame({"x": pl.Series(DECIMALS, dtype=pl.Float16)}),
}


@pytest.mark.parametrize("data", TABLES.values(), ids=TABLES)
def test_numbers_and_labels_are_the_decimals(data):
    frame = table.select(data, ["x"])
    np.testing.assert_array_equal(table.numbers(frame, "x"), np.array(DECIMALS, dtype=float))
    assert sorted(table.labels(frame, "x")[1]) == [-12.3, 0.05, 0.1, 0.9, 300]
    pd.testing.assert_frame_equal(table.select(frame, ["x"]), frame)


def test_any_decimal_of_six_digits_comes_back():
    rng = np.random.default_rng(0)
    pairs = zip(rng.integers(-999_999, 999_999, 5000), rng.integers(-25, 25, 5000), strict=True)
    decimals = [*(float(f"{digits}e{power}") for digits, power in pairs), np.inf, -np.inf, 2**24]
    frame = table.select(pd.DataFrame({"x": decimals}, dtype="float32"), ["x"])
    assert frame["x"].tolist() == decimals


def test_double_precision_is_never_rounded():
    values = [float(np.float32(0.9)), 0.1 + 0.2]
    assert table.select(pd.DataFrame({"x": values}), ["x"])["x"].tolist() == values


def test_a_fit_and_its_predictions_do_not_depend_on_the_precision():
    data = pb.load_data("certainty_equivalents").query("id <= 10")
    narrow = data.astype({"p": "float32", "ce": "float32"})
    for formula in ("ce ~ I(p >= 0.9)", "ce ~ C(p, reference=0.9)"):
        a, b = (pb.Regression(formula, rows).fit(**GIBBS) for rows in (data, narrow))
        pd.testing.assert_frame_equal(a.summary(), b.summary(), check_exact=True)
        pd.testing.assert_frame_equal(a.predict(narrow), a.predict(data), check_exact=True)
    assert narrow["p"].dtype == "float32"
