"""Hypotheses, contrasts, summaries and predictions against NumPy on the draws."""

import numpy as np
import pandas as pd
import pytest
from fixtures import cases
from fixtures.cases import GIBBS
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import prefbayes as pb


@pytest.fixture(scope="module")
def fit():
    data = cases.line(60).assign(site=list("abc") * 20)
    return pb.Regression("y ~ x * z + I(x**2) + C(site)", data).fit(**GIBBS, draws=500)


@pytest.mark.parametrize(
    ("text", "event"),
    [
        ("x > 0.7", lambda d: d["x"] > 0.7),
        ("z", lambda d: d["z"] > 0),
        ("exp(Intercept) > 3", lambda d: np.exp(d["Intercept"]) > 3),
        ("0.5 < x < 0.8", lambda d: (d["x"] > 0.5) & (d["x"] < 0.8)),
        ("x > 0.7 & z < 0", lambda d: (d["x"] > 0.7) & (d["z"] < 0)),
        ("not x > 0.7 | z < 0", lambda d: (d["x"] <= 0.7) | (d["z"] < 0)),
        ("x > sigma", lambda d: d["x"] > d["sigma"]),
        ("x:z > 0", lambda d: d["x:z"] > 0),
        ("`x:z` > 0", lambda d: d["x:z"] > 0),
        ("I(x**2) < 0", lambda d: d["I(x ** 2)"] < 0),
        ("x**2 < 0.5", lambda d: d["x"] ** 2 < 0.5),
        ("C(site)[c] > C(site)[b]", lambda d: d["C(site)"][:, 1] > d["C(site)"][:, 0]),
    ],
)
def test_a_probability_is_the_share_of_draws(fit, text, event):
    assert 0 < fit.hypothesis(text).probability == event(fit.draws).mean() < 1


def test_a_rope_divides_the_mass(fit):
    result, z = fit.hypothesis("z", rope=(-0.1, 0.05)), fit.draws["z"]
    assert (result.below, result.above) == ((z < -0.1).mean(), (z > 0.05).mean())
    assert result.probability == result.inside == pytest.approx(1 - result.below - result.above)
    np.testing.assert_allclose(
        result.estimate, [z.mean(), z.std(ddof=1), *np.quantile(z, [0.025, 0.975, 0.5])]
    )


@pytest.mark.parametrize(
    ("text", "rope", "message"),
    [
        ("sigm > 1", None, "Did you mean 'sigma'"),
        ("x == 0", None, "probability 0"),
        ("x and z > 0", None, "whole comparisons"),
        ("log(z) > 0", None, "undefined"),
        ("C(site) > 0", None, "a value for each label"),
        ("C(site)[q] > 0", None, "Unknown entry"),
        ("1 > 0", None, "arithmetic on parameters"),
        ("fit > 0", None, "Unknown parameter"),
        ("__import__('os')", None, "Unknown function"),
        (None, None, "text"),
        ("x", (1, 0), "lower and a higher"),
        ("x", ("a", "b"), "lower and a higher"),
        ("x > 5", (0, 1), "give the quantity"),
    ],
)
def test_unclear_statements_are_refused(fit, text, rope, message):
    with pytest.raises(ValueError, match=message):
        fit.hypothesis(text, rope=rope)


PIECES = "x z x:z C(site) [b] sigma 0 1e999 .5 + - * / ** % < > == & | not ( ) [ ] , exp( min( ` ' True ~"


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(
    st.text(max_size=20) | st.lists(st.sampled_from(PIECES.split()), max_size=7).map(" ".join),
    st.sampled_from([None, (-1, 1)]),
)
def test_any_text_gives_a_probability_or_our_error(fit, text, rope):
    try:
        result = fit.hypothesis(text, rope=rope)
    except ValueError as error:
        assert pb.__path__[0] in _last_frame(error)
    else:
        assert 0 <= result.probability <= 1 and repr(result)


def _last_frame(error):
    trace = error.__traceback__
    while trace.tb_next:
        trace = trace.tb_next
    return trace.tb_frame.f_code.co_filename


def test_a_pooled_name_means_the_typical_subject_and_a_label_one_subject():
    fit = cases.fitted("hierarchical")
    result = fit.hypothesis("gamma < 0.9")
    assert result.probability == (fit.draws["gamma_typical"] < 0.9).mean() and "typical" in repr(result)
    np.testing.assert_array_equal(
        fit.hypothesis("gamma[3]").draws, fit.posterior["gamma"].sel(subject=3).data.ravel()
    )
    assert fit.subjects().loc[3, "gamma"] == pytest.approx(fit.summary(["gamma[3]"])["mean"].item())


def test_a_contrast_of_a_parameter_is_on_the_natural_scale():
    fit = cases.fitted("hierarchical")
    base, shift = fit.draws["gamma_Intercept"], fit.draws["gamma_female"]
    result = fit.contrast("gamma", {"female": 1}, {"female": 0})
    np.testing.assert_allclose(result.draws, np.exp(base + shift) - np.exp(base))


def test_a_contrast_of_the_response_averages_over_rows():
    fit = cases.fitted("probit")
    rest = fit.draws["Intercept"][:, None] + np.outer(fit.draws["a1"], fit.model.data["a1"])
    high, low = (stats.norm.cdf(rest + pa * fit.draws["pa"][:, None]).mean(axis=1) for pa in (0.9, 0.1))
    np.testing.assert_allclose(fit.contrast("chose_a", {"pa": 0.9}, {"pa": 0.1}).draws, high - low, atol=1e-6)


def test_two_fits_with_one_seed_differ_as_independent_posteriors():
    samples = [cases.line(seed=seed) for seed in (1, 2)]
    first, second = (cases.conjugate(data).fit(**GIBBS) for data in samples)
    (mean, covariance), (other, its) = map(cases.exact_posterior, samples)
    sd, estimate = np.sqrt(covariance[1, 1] + its[1, 1]), first.difference(second, "x").estimate
    assert abs(estimate["mean"] - (mean[1] - other[1])) < 4 * sd / np.sqrt(4000)
    assert abs(estimate["sd"] - sd) < 4 * sd / np.sqrt(8000)


def test_r2_and_predictions_with_repeated_rows_and_gaps():
    data = cases.line().round(0).set_axis([7, 3] * 20)
    data.iloc[4, 0] = np.nan
    with pytest.warns(pb.PrefbayesWarning, match="Dropped"):
        fit = cases.conjugate(data).fit(**GIBBS, draws=500)
    means = fit.draws["Intercept"][:, None] + np.outer(fit.draws["x"], data["x"])
    explained, residual = np.nanvar(means, axis=1), np.nanvar(data["y"].to_numpy() - means, axis=1)
    assert fit.r2()["mean"] == pytest.approx(np.mean(explained / (explained + residual)))
    expected = [means.mean(axis=0), means.std(axis=0, ddof=1), *np.quantile(means, [0.1, 0.9, 0.5], axis=0)]
    np.testing.assert_allclose(fit.predict(prob=0.8).T, expected)
    assert fit.predict().index.equals(data.index)


def test_a_new_subject_has_one_seeded_effect_in_all_rows():
    fit = cases.fitted("mixed")
    new = pd.DataFrame({"p": 0.5, "high": [50, 100, 50], "id": [900, 900, 901]})
    table, typical = fit.predict(new), fit.predict(new, subjects="typical")
    pd.testing.assert_frame_equal(table.iloc[[1]], fit.predict(new.iloc[[1]]))
    shift = table["mean"] - typical["mean"]
    assert shift[0] == pytest.approx(shift[1]) and shift[0] != pytest.approx(shift[2])
    assert (table["sd"] > typical["sd"]).all()


@pytest.mark.parametrize("term", ["I(x^2)", "I(x**2/1e1)", "I((x)**2)", "I(`pay off`**2)", "log(x^2)"])
def test_a_term_may_be_spelt_as_in_the_formula(term):
    data = cases.line(60).assign(**{"pay off": lambda d: d.x})
    fit = pb.Regression(f"y ~ {'`pay off`' if '`' in term else 'x'} + {term}", data).fit(**GIBBS, draws=500)
    coefficient = fit.draws[fit.summary().index[2]]
    result = fit.hypothesis(f"{term} < 0")
    np.testing.assert_array_equal(result.draws, coefficient)
    assert result.probability == (coefficient < 0).mean()


def test_a_term_that_the_model_lacks_is_not_read_as_arithmetic(fit):
    with pytest.raises(ValueError, match=r"Unknown parameter 'I\(z \*\* 2\)'"):
        fit.hypothesis("I(z**2) < 0")
