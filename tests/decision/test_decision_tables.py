"""Real tables give the same model as clean ones, or an error that names the column and the rows."""

import contextlib
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from decision_cases import DELAY_CHOICES, EQUIVALENTS, STRICT, first_subjects, prior_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import core

import prefbayes as pb
from prefbayes.core.definition import LIKELIHOOD
from prefbayes.inputs.tasks import parse_task
from prefbayes.sampling.compiled.keys import fingerprint

pytestmark = STRICT

STATED = first_subjects("certainty_equivalents", 6).assign(ce=lambda d: (4 * d.ce).round() / 4)
DATED = first_subjects("delay_choices", 2)
GAMBLES = pd.DataFrame({"y": [1, 0, 1, 0], "gain": [10, 4, 8, 2], "loss": [-2, -5, -3, -6]})
GAMBLE = "y ~ lottery(gain, 0.5, loss) - sure(0)"


def hierarchy(data):
    return pb.RDU(EQUIVALENTS, data, subject="id", formulas="gamma ~ female")


def posterior_of(model):
    """Name a posterior: the same name means the same function of the same numbers."""
    return fingerprint(model.pymc[LIKELIHOOD], model.pymc.free_RVs), model.prior_table().to_string()


def with_value(data, column, value, row=7):
    return data.assign(**{column: data[column].astype(object).mask(data.index == row, value)})


@pytest.fixture(scope="module")
def clean():
    model = hierarchy(STATED.astype(float))
    return posterior_of(model), prior_fit(model)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.astype(dict.fromkeys(["id", "high", "p", "low", "ce"], "category")),
        lambda d: d.astype(str),
        lambda d: d.astype(
            {"id": "int8", "high": "uint8", "low": "int8", "female": "uint8", "ce": "float32"}
        ),
        lambda d: d.set_axis([0] * len(d)),
        lambda d: d.assign(notes=None, junk="n/a"),
        pl.from_pandas,
    ],
)
def test_any_kind_of_table_gives_the_same_posterior_and_predictions(clean, change):
    posterior, fit = clean
    assert posterior_of(hierarchy(change(STATED))) == posterior
    np.testing.assert_array_equal(fit.predict(change(STATED)), fit.predict())


@pytest.mark.parametrize(
    "names",
    [
        {"ce": "équivalent sûr", "high": "lambda", "low": "del", "id": "subject", "female": "draw"},
        {"ce": "chain", "high": "gamma", "low": "player.low", "id": "draw", "female": "subject"},
        {"ce": "draw", "high": "sure", "low": "row", "id": "who is/was it", "female": "a/b"},
    ],
)
def test_awkward_column_names(clean, names):
    formula = "`{ce}` ~ lottery(`{high}`, p, `{low}`)".format(**names)
    model = pb.RDU(
        formula, STATED.rename(columns=names), subject=names["id"], formulas=f"gamma ~ `{names['female']}`"
    )
    fit = prior_fit(model)
    np.testing.assert_allclose(fit.summary()["mean"], clean[1].summary()["mean"])
    np.testing.assert_allclose(fit.subjects(), clean[1].subjects())
    np.testing.assert_allclose(fit.predict(), clean[1].predict())


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("ce", "12,50", "'ce'.*'12,50' in row 7.*decimal="),
        ("high", "$10", r"'high'.*'\$10' in row 7.*currency"),
        ("p", "50%", "'p'.*'50%' in row 7.*percentages"),
        ("female", "n/a", "'female'.*'n/a' in row 7.*na_values"),
        ("low", "low", "'low'.* in row 7.*skiprows"),
        ("p", 50, "'p' is above 1 in row 7.*p / 100"),
        ("p", -0.1, "'p' is negative in row 7"),
        ("high", np.inf, "'high' is infinite in row 7"),
        ("ce", -np.inf, "'ce' is infinite in row 7"),
        ("high", 0, "range of zero.* in row 7"),
        ("p", 1, "range of zero.* in row 7"),
        ("low", -5, "has a loss in row 7.*ProspectTheory"),
    ],
)
def test_a_bad_value_is_named(clean, column, value, message):
    with pytest.raises(ValueError, match=message):
        hierarchy(with_value(STATED, column, value))
    if column != "ce":
        with pytest.raises(ValueError, match=message):
            clean[1].predict(with_value(STATED, column, value))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "ce ~ lottery(hihg, p, low)"}, "Did you mean 'high'"),
        ({"formula": "ce ~ lotery(high, p, low)"}, "Did you mean 'lottery'"),
        ({"formula": "ce ~ lottery(high, p, low, p)"}, "don't add to 1.* in rows 0, 1"),
        ({"formula": "ce ~ lottery(high, p, low) please"}, "trailing text"),
        ({"formula": "ce ~ lottery(high, p, low"}, "Unbalanced"),
        ({"formula": "ce ~ lottery(high, p, low) + female"}, "Covariates go in formulas="),
        ({"formula": "ce ~ lottery(high)"}, r"Write lottery\(x, p\)"),
        ({"formula": "high ~ lottery(high, p)"}, "not also on the right side"),
        ({"formula": "ce ~ payment(high, p)"}, "RDU values lotteries"),
        ({"data": STATED[:0]}, "empty"),
        ({"data": STATED.to_dict()}, "DataFrame"),
        ({"weighting": "prelec"}, "Did you mean 'prelec"),
        ({"noise": "logit"}, "Unknown equivalent noise"),
        ({"utility": "crra"}, "can pay 0 in rows.*utility='power'"),
        ({"discount": "hyperbolic"}, "for dated payments"),
        ({"lapse": True}, "for choices"),
        ({"lapse": 0.05}, "True or False"),
        ({"separate": "gamma"}, "only pb.ProspectTheory"),
        ({"stake": "10"}, "positive amount"),
        ({"subject": "ID"}, "Did you mean 'id'"),
        ({"subject": None, "pooling": "none"}, "need subject="),
        ({"pooling": "partal"}, "Did you mean 'partial'"),
        ({"pooling": {"gama": "none"}}, "Did you mean 'gamma'"),
        ({"pooling": "complete", "correlated": True}, "at least two effects"),
        ({"formulas": "gama ~ female"}, "Did you mean 'gamma'"),
        ({"formulas": ["gamma ~ female", "gamma ~ p"]}, "two formulas"),
        ({"formulas": "gamma ~ female", "pooling": "none"}, "absorbs 'female'"),
        ({"formulas": "gamma ~ sd", "data": STATED.assign(sd=STATED.p)}, "named 'gamma_sd'"),
    ],
)
def test_a_bad_model_is_refused_when_it_is_made(options, message):
    with pytest.raises(ValueError, match=message):
        pb.RDU(**{"formula": EQUIVALENTS, "data": STATED, "subject": "id"} | options)


def test_a_covariate_cannot_pass_for_a_loss_twin():
    with pytest.raises(ValueError, match="named 'gamma_loss'"):
        pb.ProspectTheory(GAMBLE, GAMBLES.assign(id=[1, 1, 2, 2]), subject="id", formulas="gamma ~ loss")


def test_a_negative_delay():
    with pytest.raises(ValueError, match="'ts' is negative in row 7"):
        pb.Discounting(DELAY_CHOICES, with_value(DATED, "ts", -1))


def test_rounded_probabilities_are_rescaled_and_empty_slots_are_unused():
    data = pd.DataFrame({"y": 5, "x": [9, None], "p": [0.33, None], "q": [0.33, 0.5]})
    shown = core(pb.EU("y ~ lottery(x, p, 6, q, 3, q)", data)).block.options[0]
    np.testing.assert_allclose(shown.expected_value, [6, 4.5])


@pytest.mark.parametrize(
    ("written", "sign", "remedy"), [("loss", -1, "write -loss"), ("-loss", 1, "write loss")]
)
def test_a_loss_that_enters_as_a_gain(written, sign, remedy):
    data = GAMBLES.assign(loss=sign * GAMBLES.loss, y=1)
    with pytest.warns(pb.PrefbayesWarning, match=remedy):
        pb.ProspectTheory(GAMBLE.replace("loss", written), data, weighting="linear")


@pytest.mark.parametrize(
    "coding", [[True, False], ["Yes ", " NO"], ["1", "0"], ["TRUE", "false"], [1.0, 0.0]]
)
def test_choices_that_just_work(coding):
    model = pb.ProspectTheory(GAMBLE, GAMBLES.assign(y=coding * 2), weighting="linear")
    assert core(model).outcome.answers.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("left", "answers", "message"),
    [
        ("y", [1, 2, 1, 2], "holds 1, 2"),
        ("y", [1, -1, 1, -1], "holds 1, -1"),
        ("y", ["A", "B", "A", "B"], "holds 'A', 'B'"),
        ("y['C']", ["A", "B", "A", "B"], "never occurs.*'A', 'B'"),
        ("y", [1, 0, 1, -1], "holds 1, 0, -1"),
        ("y['A']", ["A", "B", "A", "NoResp"], "'A', 'B', 'NoResp'"),
    ],
)
def test_choices_that_would_need_a_guess(left, answers, message):
    with pytest.raises(ValueError, match=message):
        pb.ProspectTheory(left + GAMBLE[1:], GAMBLES.assign(y=answers), weighting="linear")


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (STATED.ce.mask(STATED.index == 7, -99), "far outside.* in row 7"),
        (STATED.ce * 100, "far outside"),
        (-STATED.ce, "far outside"),
        (STATED.ce / 100, "same unit"),
    ],
)
def test_stray_equivalents(answers, message):
    with pytest.warns(pb.PrefbayesWarning) as caught:
        hierarchy(STATED.assign(ce=answers).query("low == 0"))
    assert any(re.search(message, str(warning.message)) for warning in caught)


def test_gaps_make_one_mask_and_results_stay_on_the_users_index():
    data = STATED.astype(float).set_axis([f"r{i}" for i in range(len(STATED))])
    data.loc["r1", "female"] = data.loc["r2", "highincome"] = data.loc["r3"] = data.loc["r4", "low"] = np.nan
    data.loc[data.id == 2, "ce"] = np.nan
    options = {"subject": "id", "formulas": ["gamma ~ female", "delta ~ I(highincome + p)"]}
    with pytest.warns(pb.PrefbayesWarning, match="Dropped 24 rows of 120.*drops 1 subject: 2"):
        model = pb.RDU(EQUIVALENTS, data, **options)
    assert posterior_of(model) == posterior_of(pb.RDU(EQUIVALENTS, data.dropna(), **options))
    assert prior_fit(model).predict()["mean"].isna().equals(data.isna().any(axis=1))


def test_an_answer_may_be_arithmetic_on_columns():
    model = pb.RDU("high * share ~ lottery(high, p, low)", STATED.assign(share=STATED.ce / STATED.high))
    np.testing.assert_allclose(core(model).outcome.answers, STATED.ce)
    np.testing.assert_allclose(core(model).outcome.log_jacobian, np.log(STATED.high), atol=1e-6)
    assert core(model).outcome.columns == ("share",)


def test_an_answer_that_is_not_one_to_one_is_no_density_of_its_column():
    outcome = core(pb.RDU("min(ce, high - 1) ~ lottery(high, p, low)", STATED)).outcome
    assert (outcome.columns, outcome.log_jacobian) == (("min(ce, high - 1)",), 0)


PIECES = [
    *"~-+*/()[],`'\". ",
    "lottery",
    "sure",
    "payment",
    "interval",
    "y",
    "gain",
    "loss",
    "0.5",
    "1",
    "inf",
]
ARGUMENT = st.sampled_from(
    ["gain", "loss", "y", "0", "0.5", "1", "-1", "inf", "1 / y", "'a'", "y[1]", "y > 0", "*y"]
)
OPTION = st.builds(
    "{}({})".format,
    st.sampled_from(["lottery", "sure", "payment"]),
    st.lists(ARGUMENT, max_size=5).map(", ".join),
)
LEFT = st.sampled_from(
    [
        "y",
        "y[1]",
        "y[-1]",
        "y[1, 2]",
        "y[()]",
        "y[[]]",
        "y[1 / 0]",
        "y[1][1]",
        "-y",
        "interval(y, inf)",
        "interval(y)",
    ]
)
FORMULAS = st.builds("{} ~ {}".format, LEFT, st.lists(OPTION, min_size=1, max_size=2).map(" - ".join))


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join) | FORMULAS)
def test_any_text_is_a_task_or_our_own_error(text):
    try:
        assert parse_task(text).options
    except ValueError as error:
        assert type(error) is ValueError


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(FORMULAS)
def test_any_formula_gives_finite_options_or_an_error(text):
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
        shown = core(pb.DecisionModel(text, GAMBLES, utility="linear")).block.options
        assert all(np.isfinite(option.columns).all() for option in shown)
