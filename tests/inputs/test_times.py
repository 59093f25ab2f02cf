"""Dates and durations are labels where the formula says so, and never numbers without a unit."""

import datetime as dt
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fixtures.cases import GIBBS

import prefbayes as pb
from prefbayes.inputs import table

pytestmark = pytest.mark.filterwarnings("error::prefbayes.PrefbayesWarning", "ignore:Dropped")

DAYS = np.array([10, 0, 2] * 4)
SPANS = pd.Series(pd.to_timedelta(DAYS, unit="D"))
DATES = pd.Timestamp("2024-01-01") + SPANS
COLUMNS = {
    "timedelta": SPANS,
    "timedelta objects": pd.Series([dt.timedelta(int(days)) for days in DAYS], dtype=object),
    "NumPy objects": pd.Series(list(SPANS.to_numpy("timedelta64[ns]")), dtype=object),
    "timedelta categorical": SPANS.astype("category"),
    "Arrow duration": SPANS.astype("duration[s][pyarrow]"),
    "datetime": DATES,
    "time zone": DATES.dt.tz_localize("Europe/Zurich"),
    "datetime objects": DATES.astype(object),
    "date objects": DATES.dt.date,
    "date categorical": DATES.astype("category"),
    "Arrow timestamp": DATES.astype("timestamp[s][pyarrow]"),
    "Arrow date": DATES.astype("date32[pyarrow]"),
    "period": DATES.dt.to_period("D"),
    "period categorical": DATES.dt.to_period("D").astype("category"),
    "dates as text": DATES.astype(str),
}
TEXT = {
    "month by name": DATES.dt.strftime("%B %d, %Y"),
    "Stata": DATES.dt.strftime("%d%b%Y").str.lower(),
    "durations as text": SPANS.astype(str),
    "clock": pd.Series([f"{24 * days}:00:00" for days in DAYS]),
}
OTHERS = {
    "years": pd.Series(pd.PeriodIndex((2000 + DAYS).astype(str), freq="Y")),
    "times of day": pd.Series([dt.time(days) for days in DAYS]),
    "a word for a gap": SPANS.astype(object).mask(DAYS == 2, "n/a"),
    "a gap": SPANS.mask(DAYS == 2),
    "day first": DATES.dt.strftime("%d/%m/%Y"),
}
REST = {"y": DAYS + np.random.default_rng(0).normal(0, 0.01, 12), "x": np.arange(12.0), "won": [0, 1] * 6}
TABLES = {name: pd.DataFrame({"t": t, **REST}) for name, t in (COLUMNS | TEXT | OTHERS).items()} | {
    f"polars {name}": pl.DataFrame({"t": pl.from_pandas(COLUMNS[name]), **REST})
    for name in ("timedelta", "datetime", "time zone", "Arrow date")
}
USES = {
    "covariate": lambda data: pb.Regression("y ~ t", data),
    "arithmetic": lambda data: pb.Regression("y ~ x + I(t > 3)", data),
    "slope": lambda data: pb.Regression("y ~ (t | won)", data),
    "response": lambda data: pb.Regression("t ~ x", data),
    "choice": lambda data: pb.Regression("t ~ x", data, family="logit"),
    "delay": lambda data: pb.Discounting("won ~ payment(20, t) - sure(x)", data),
}


@pytest.mark.parametrize("data", TABLES.values(), ids=TABLES)
def test_a_time_is_refused_wherever_a_number_is_needed(data):
    for use in USES.values():
        with pytest.raises(
            ValueError, match=r"Column 't' must hold numbers.*pd\.Timedelta\(days=1\)"
        ) as error:
            use(data)
        assert "na_values" not in str(error.value)


@pytest.mark.parametrize("name", [*COLUMNS, *TEXT])
def test_the_remedy_gives_days(name):
    with pytest.raises(ValueError) as error:
        USES["covariate"](TABLES[name])
    times, days = re.search(r"t = (.*), use (?:.* or )?(.*) for days", str(error.value)).groups()
    t = eval(times, {"pd": pd, "data": TABLES[name]})
    assert eval(days, {"pd": pd, "t": t}).tolist() == DAYS.tolist()


@pytest.mark.parametrize("name", [*COLUMNS, "years", "times of day", "polars timedelta", "polars time zone"])
def test_times_are_levels_in_their_own_order_and_survive_saving(name, tmp_path):
    data = TABLES[name]
    fit = pb.Regression("y ~ 0 + C(t)", data).fit(**GIBBS)
    np.testing.assert_allclose(fit.summary()["mean"][:3], [0, 2, 10], atol=0.05)
    fit.save(tmp_path / "fit.nc")
    loaded = pb.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    np.testing.assert_allclose(loaded.predict(data)["mean"], DAYS, atol=0.05)


@pytest.mark.parametrize("name", ["timedelta", "time zone", "period", "date objects"])
def test_times_are_subjects_and_groups(name):
    fit = pb.Regression("y ~ (1 | t)", TABLES[name]).fit(prior_only=True, seed=1, progressbar=False)
    assert fit.subjects().index.tolist() == [str(time) for time in sorted(set(COLUMNS[name]))]


def test_a_day_is_the_same_label_in_any_dtype():
    levels = table.labels(table.select(TABLES["datetime"], ["t"]), "t")[1]
    for name in ("date objects", "period", "dates as text"):
        assert table.positions(table.select(TABLES[name], ["t"]), "t", levels).tolist() == [2, 0, 1] * 4


def test_a_new_table_with_a_duration_is_refused_in_predict():
    fit = pb.Regression("y ~ t", TABLES["timedelta"].assign(t=DAYS)).fit(**GIBBS)
    with pytest.raises(ValueError, match="total_seconds"):
        fit.predict(TABLES["timedelta"])


@pytest.mark.parametrize(
    "labels", [["now", "7 days", "later"], pd.Categorical(["7 days", "30 days", "90 days"])]
)
def test_words_and_categoricals_of_text_are_still_factors(labels):
    data = TABLES["timedelta"].assign(t=pd.Series(labels).iloc[[0, 1, 2] * 4].array)
    assert len(pb.Regression("y ~ t", data).fit(**GIBBS).summary()) == 4
