"""A theory and an answer law that the package has never seen get all that the core offers."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fixtures import cases
from scipy import stats

import prefbayes as pb
from prefbayes.answers.equivalent import Equivalent
from prefbayes.inputs.options import extremes
from prefbayes.preferences.base import Preference

pytestmark = pytest.mark.filterwarnings("ignore::prefbayes.PrefbayesWarning")


class MeanSpread(Preference):
    """A lottery is worth its mean, less some of its sd. It has only what a preference must have."""

    parameters = (pb.Parameter("caution", pb.REAL, centre=0, spread=0.5),)

    def read(self, option, frame):
        return option.read(frame, dated=False)

    def value(self, options, rows):
        def worth(lottery):
            mean = lottery.expected_value
            sd = np.sqrt((lottery.probabilities * (lottery.outcomes - mean[:, None]) ** 2).sum(axis=1))
            return rows.data(mean) - rows.get("caution") * rows.data(sd)

        (lowest, highest), values = extremes(options), [worth(option) for option in options]
        width = rows.data(highest - lowest)
        return SimpleNamespace(values=values, equivalents=values, money_range=width, utility_range=width)

    def equations(self, is_choice):
        return [("V = mean - caution sd", "")]


@dataclass(frozen=True, eq=False)
class Shaded(Equivalent):
    """A bid is a share of the equivalent, with Laplace errors in money."""

    @property
    def parameters(self):
        return [pb.Parameter("shading", pb.UNIT, centre=0.5), pb.Parameter("blur", centre=3)]

    def mean(self, signal, rows):
        return rows.get("shading") * signal.equivalents[0]

    def log_probability(self, signal, rows, answers):
        blur = rows.get("blur")
        return -abs(rows.data(answers) - self.mean(signal, rows)) / blur - np.log(2 * blur)

    def collapse(self, *arguments):
        return super(Equivalent, self).collapse(*arguments)

    def sample(self, response, rng):
        return rng.laplace(response.mean(), *response.arrays(response.rows.get("blur")))

    def equations(self):
        return [("bid ~ Laplace(shading x equivalent, blur)", "")]


class Cautious(pb.DecisionModel):
    def _preference(self, task, options):
        return MeanSpread()


class Bids(pb.EU):
    def _law(self, task, options):
        usual = super()._law(task, options)
        return Shaded(task, usual.preference, usual.noise)


class CautiousBids(Bids, Cautious):
    pass


def worth(data, caution):
    p, width = data["p"], data["high"] - data["low"]
    return (data["low"] + p * width - caution * width * np.sqrt(p * (1 - p))).to_numpy()


def first_draw(fit):
    return {name: values[0] for name, values in fit.draws.items()}, fit.log_likelihood().to_numpy()[0, 0]


def quick(model):
    return cases.fit(model, draws=200, tune=200, chains=2)


def test_a_new_theory_and_a_new_law_recover_their_truth_and_score_as_by_hand():
    truth, design = {"caution": 0.3, "shading": 0.8, "blur": 2}, CautiousBids(cases.CE, cases.equivalents(20))
    fit = quick(design.replace(data=(data := design.simulate(truth, seed=1))))
    table = fit.summary()
    assert (abs(table["mean"] - pd.Series(truth)) < 4 * table["sd"]).all() and (table["sd"] < 0.15).all()
    at, scored = first_draw(fit)
    expected = stats.laplace.logpdf(data["ce"], at["shading"] * worth(data, at["caution"]), at["blur"])
    np.testing.assert_allclose(scored, expected)
    assert "mean - caution sd" in repr(fit.model) and "Laplace" in repr(fit.model)


def test_a_new_theory_takes_pooling_formulas_and_choices(tmp_path):
    data = cases.equivalents().assign(offer=lambda rows: (rows["high"] + rows["low"]) / 2)
    data["played"] = data["ce"] > data["offer"]
    options = {"subject": "id", "formulas": ["caution ~ female"], "pooling": {"sigma": "complete"}}
    fit = quick(Cautious("played ~ lottery(high, p, low) - sure(offer)", data, **options))
    at, scored = first_draw(fit)
    lead = (worth(data, at["caution"][data["id"] - 1]) - data["offer"]) / (data["high"] - data["low"])
    np.testing.assert_allclose(
        scored, stats.logistic.logcdf(np.where(data["played"], lead, -lead) / at["sigma"])
    )
    assert len(fit.subjects()) == 8 and np.isfinite(fit.predict(subjects="new")).all(axis=None)
    assert np.isfinite(fit.loo().elpd)
    fit.report(tmp_path / "report.html")
    assert "caution_female" in (tmp_path / "report.html").read_text("utf-8")


def test_a_new_law_takes_a_built_in_theory():
    data = cases.equivalents()
    fit = quick(Bids(cases.CE, data, utility="linear"))
    at, scored = first_draw(fit)
    np.testing.assert_allclose(
        scored, stats.laplace.logpdf(data["ce"], at["shading"] * worth(data, 0), at["blur"])
    )
    assert len(pb.compare({"bids": fit, "rdu": cases.fitted("pooled")})) == 2
