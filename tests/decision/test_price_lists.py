"""Row-by-row answers become intervals, and intervals can be simulated."""

from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pytest
from decision_cases import STRICT

import prefbayes as pb

pytestmark = STRICT

AMOUNTS = [10, 20, 30, 40]
LISTS = {  # S takes the sure amount, L the lottery, and a dot is a gap
    "LLSS": (20, 30, "single"),
    "L.SS": (10, 30, "single"),
    "SSSS": (-inf, 10, "never"),
    "LLLL": (40, inf, "never"),
    "LSLS": (nan, nan, "multiple"),
    "LSSL": (nan, nan, "multiple"),
    "SSLL": (nan, nan, "reversed"),
    "....": (nan, nan, "empty"),
}
EXPECTED = pd.DataFrame(list(LISTS.values()), list(LISTS), ["lo", "hi", "status"])
WIDE = pd.DataFrame([list(answers) for answers in LISTS], columns=AMOUNTS).add_prefix("q").replace(".", None)
WIDE = WIDE.assign(id=list(LISTS), p=0.5)
LONG = WIDE.melt(["id", "p"], var_name="sure", value_name="choice").assign(
    sure=lambda d: d.sure.str[1:].astype(int)
)
BY_ROW = {"sure": "sure", "choice": "choice", "by": "id", "took_sure": "S"}


@pytest.mark.parametrize(
    ("data", "arguments"),
    [
        (LONG.sample(frac=1, random_state=0), BY_ROW),
        (pl.from_pandas(LONG), BY_ROW),
        (WIDE, {"sure": {f"q{a}": a for a in AMOUNTS[::-1]}, "took_sure": "S"}),
        (WIDE.assign(top=40), {"sure": {"q10": 10, "q20": 20, "q30": 30, "q40": "top"}, "took_sure": "S"}),
    ],
)
def test_lists_become_intervals_and_nothing_is_guessed(data, arguments):
    with pytest.warns(pb.PrefbayesWarning, match=r"No interval for 4 lists of 8 \(2 multiple, 1 reversed"):
        lists = pb.price_list_intervals(data, **arguments).set_index("id").loc[list(LISTS)]
    pd.testing.assert_frame_equal(lists[["lo", "hi", "status"]], EXPECTED, check_names=False)
    assert lists.switches.tolist() == [1, 1, 0, 0, 3, 2, 1, 0]
    assert (lists.p == 0.5).all()


@pytest.mark.parametrize(
    ("data", "changes", "message"),
    [
        (LONG, {"by": "p"}, "repeats an amount"),
        (LONG, {"took_sure": "sure"}, "never occurs"),
        (LONG, {"by": None}, "needs choice="),
        (LONG.assign(id=LONG.id.mask(LONG.index == 3)), {}, "gaps in row 3"),
        (LONG.assign(lo=0), {}, "Rename yours"),
    ],
)
def test_bad_lists(data, changes, message):
    with pytest.raises(ValueError, match=message):
        pb.price_list_intervals(data, **BY_ROW | changes)


def test_the_bundled_lists_are_read_and_simulated_on_their_own_rungs():
    with pytest.warns(pb.PrefbayesWarning, match=r"6 lists of 360.*\[13, 3\]"):
        lists = pb.price_list_intervals(
            pb.load_data("price_lists"), sure="sure", choice="choice", took_sure="sure", by=["id", "list"]
        )
    assert lists.status.value_counts().to_dict() == {"single": 331, "never": 23, "multiple": 6}
    model = pb.DualEU("interval(lo, hi) ~ lottery(prize, p)", lists.dropna(), weighting="power")
    simulated = model.simulate({"gamma": 2, "sigma": 1e-9}, seed=1)
    assert len(simulated) == 354
    truth = 100 * simulated.p**2
    assert ((simulated.lo < truth) & (truth < simulated.hi)).all()
    assert set(np.ravel(simulated[["lo", "hi"]])) <= {-inf, *range(5, 100, 10), inf}


@pytest.mark.parametrize(
    ("lo", "hi", "message"),
    [
        (5, 5, "not below the upper"),
        (6, 5, "not below the upper"),
        (-inf, inf, "Both ends"),
        (nan, 5, "Only one end"),
    ],
)
def test_bad_intervals(lo, hi, message):
    data = pd.DataFrame({"lo": [1, lo], "hi": [2, hi]}, index=["fine", "odd"])
    with pytest.raises(ValueError, match=f"{message}.* in row 'odd'"):
        pb.EU("interval(lo, hi) ~ lottery(10, 0.5)", data)
