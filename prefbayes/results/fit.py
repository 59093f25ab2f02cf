"""The one result type."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from prefbayes.core import diagnostics, prediction
from prefbayes.core.definition import Defined, definition_of
from prefbayes.core.implications import Implications
from prefbayes.core.inference import Inference
from prefbayes.display import text
from prefbayes.draws import describe
from prefbayes.results import batch, hypotheses, scores, sensitivity, storage
from prefbayes.results.hypotheses import Hypothesis, Rope, Setting
from prefbayes.sampling.settings import Settings


@dataclass(frozen=True, eq=False, repr=False)
class Fit[M: Defined]:
    """A model with its posterior draws. Every model and sampler returns one.

    Attributes
    ----------
    model : Model
    idata : xarray.DataTree
        ArviZ's groups ``posterior``, ``sample_stats`` and ``observed_data``.
    settings : Settings
        The arguments of the fit, the seed among them.
    versions : dict
        The libraries that made it.

    Examples
    --------
    >>> data = pb.load_data("certainty_equivalents")
    >>> model = pb.RDU("ce ~ lottery(high, p, low)", data, subject="id", formulas=["gamma ~ female"])
    >>> fit = model.fit(seed=1)
    >>> fit.draws["gamma"].shape
    (4000, 120)
    """

    model: M
    idata: xr.DataTree
    settings: Settings
    versions: Mapping[str, str]

    def __repr__(self) -> str:
        return text.fit_text(self._inference)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.model, self.idata, self.settings, self.versions)

    def _repr_html_(self) -> str:
        from prefbayes.display import html

        return html.fit_html(self._inference)

    @cached_property
    def _inference(self) -> Inference:
        return Inference(definition_of(self.model), self.idata, self.settings, self.versions)

    @property
    def posterior(self) -> xr.Dataset:
        """The posterior group of ``idata``."""
        return self._inference.posterior

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """Each quantity's draws as an array, chains run together. Fixed values are repeated."""
        return dict(self._inference.draws)

    @property
    def divergences(self) -> int:
        """How many transitions diverged."""
        return diagnostics.transitions(self._inference)[0]

    def summary(self, names: Sequence[str] | None = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate the estimates.

        Parameters
        ----------
        names : list of str, optional
            Which quantities. By default the population-level ones, or, if there are none, each
            subject's.
        prob : float
            The probability in the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        pandas.DataFrame
            Indexed by name: ``mean``, ``sd``, ``lower``, ``upper``, ``ess_bulk``, ``ess_tail``,
            ``r_hat`` and ``mcse_mean``.
        """
        return self._inference.summary(names, prob)

    def subjects(self, *, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate each subject's parameters, on the natural scale.

        Returns
        -------
        pandas.DataFrame
            Indexed by the user's ids. Posterior means stand under the parameters' own names, and are
            followed by ``_sd``, ``_lower`` and ``_upper`` columns.
        """
        return self._inference.subjects(prob)

    def diagnose(self) -> diagnostics.Diagnosis:
        """Check R-hat, ESS, divergences, tree depth, E-BFMI and what the data added to each prior."""
        return diagnostics.diagnose(self._inference)

    def predict(
        self,
        data: Any = None,
        *,
        subjects: str = "known",
        kind: str = "mean",
        prob: float = 0.95,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Predict each row of a table.

        Parameters
        ----------
        data : DataFrame, optional
            By default the model's own table. It needs no answers.
        subjects : {"known", "typical", "new"}
            Use each subject's own effects (an id that the fit hasn't seen counts as new); no effects;
            or fresh ones from the population, one set for each id. Other groups are treated alike.
        kind : {"mean", "answer", "values"}
            The expected answer, which for a choice is the probability of A; a single noisy answer;
            or the model's inner quantities, such as each option's subjective value and equivalent.
        prob : float
            The probability in each interval.
        seed : int, optional
            For new subjects and noisy answers. By default the fit's.

        Returns
        -------
        pandas.DataFrame
            On the input's index: ``mean``, ``sd``, ``lower`` and ``upper``, or for ``"values"`` those
            of each quantity. A row with gaps gets gaps.
        """
        seed = self.settings.seed if seed is None else seed
        return prediction.predict(self._inference, data, subjects, kind, prob, seed)

    def r2(self, *, prob: float = 0.95) -> pd.Series:
        """Give the Bayesian R-squared: its ``mean``, ``sd``, ``lower`` and ``upper``.

        Each draw's value is the variance of the fitted means, over that plus the residuals' variance.
        """
        return pd.Series(describe(prediction.r_squared(self._inference), prob), name="r2", dtype=float)

    def marginal_effects(self, *, discrete: bool = True, prob: float = 0.95) -> pd.DataFrame:
        """Average each predictor's effect on the expected answer; see `Regression.marginal_effects`."""
        return self._inference.model.marginal_effects(self.draws, discrete, prob)

    def log_likelihood(self) -> xr.DataArray:
        """Compute the log-likelihood of every row used under every draw. `loo` needs far less memory."""
        return prediction.log_likelihood(self._inference)

    def to_arviz(self) -> xr.DataTree:
        """Return ``idata`` with the groups ``log_likelihood`` and ``posterior_predictive`` added."""
        predictive = prediction.predictive_dataset(self._inference)
        added = {"log_likelihood": self.log_likelihood().to_dataset(), "posterior_predictive": predictive}
        return xr.DataTree.from_dict(self.idata.to_dict() | added)

    def loo(
        self, *, refit: bool = False, executor: Executor | None = None, store: batch.Store = None
    ) -> scores.Score:
        """Estimate how well the model predicts a row that it hasn't seen, by Pareto-smoothed LOO.

        Parameters
        ----------
        refit : bool
            Fit again without each row whose Pareto k is too high, in place of warning about it.
        executor, store
            As in `sweep`.

        Returns
        -------
        Score
            With ``elpd``, ``se``, ``p``, ``pointwise`` and ``pareto_k``, for the response as the
            formula writes it.
        """
        pool = batch.JobPool(executor, store, progressbar=self.settings.progressbar)
        return scores.loo(self._inference, refit, pool)

    def waic(self) -> scores.Score:
        """Compute WAIC, on the scale of `loo`."""
        return scores.waic(self._inference)

    def sensitivity(self) -> pd.DataFrame:
        """Check by power scaling, without a refit, whether the estimates lean on the priors.

        Returns
        -------
        pandas.DataFrame
            For each parameter, its sensitivity to the top-level ``prior`` and to the ``likelihood``
            (0.05 and above counts), and a ``verdict`` in words.
        """
        return sensitivity.power_scale(self._inference)

    def hypothesis(self, text: str, *, rope: Rope | None = None) -> Hypothesis:
        """Give the posterior probability of a statement.

        Parameters
        ----------
        text : str
            Such as ``"gamma_female < 0"`` or ``"exp(Intercept) > 1"``. A partially pooled parameter's name
            means its ``_typical`` value, and ``gamma[7]`` is subject 7's. A regression's terms are written
            as in the summary: ``"I(age ** 2) < 0"``. A bare quantity is tested against 0.
        rope : (float, float), optional
            A region of practical equivalence for the quantity, to get the mass below, inside and above it.
        """
        return hypotheses.of_fit(self._inference, text, rope)

    def contrast(self, name: str, a: Setting, b: Setting, *, rope: Rope | None = None) -> Hypothesis:
        """Compare two conditions on the natural scale: ``fit.contrast("lambda", {"cond": 1}, {"cond": 0})``.

        Parameters
        ----------
        name : str
            A decision model's parameter, for the median subject at the means of other covariates; or
            any model's response, averaged over the rows used.
        a, b : dict
            The value of each covariate in the two conditions. The result is ``a`` less ``b``.
        rope : (float, float), optional
        """
        return hypotheses.contrast(self._inference, name, a, b, rope)

    def difference(self, other: "Fit[Any]", quantity: str, *, rope: Rope | None = None) -> Hypothesis:
        """Subtract from a parameter, or an expression, its value in a fit to separate data."""
        return hypotheses.difference(self._inference, other._inference, quantity, rope)

    def discount_factor(
        self, delay: float, *, by: str | None = None, at: Setting | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Estimate D(delay), the delay being in the unit of the data.

        Parameters
        ----------
        delay : float
        by : {"typical", "subject"}, optional
            For the median subject, or for each. By default the former, if the model has one.
        at : dict, optional
            The typical subject's covariates. By default their means.
        prob : float

        Returns
        -------
        pandas.DataFrame
            ``mean``, ``sd``, ``lower`` and ``upper``, in one row or one for each subject.
        """
        return self._derive(lambda model, values: model.discount_factor(delay, values), by, at, prob)

    def half_life(
        self, *, by: str | None = None, at: Setting | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Estimate the delay at which the discount factor falls to a half. See `discount_factor`."""
        return self._derive(Implications.half_life, by, at, prob)

    def equivalent(
        self, option: str, *, by: str | None = None, at: Setting | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Estimate the certainty or present equivalent of ``"lottery(100, 0.1)"`` or ``"payment(9, 30)"``.

        The other arguments are those of `discount_factor`.
        """
        return self._derive(lambda model, values: model.equivalent(option, values)[0], by, at, prob)

    def risk_premium(
        self, lottery: str, *, by: str | None = None, at: Setting | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Estimate a lottery's expected value less its certainty equivalent. See `equivalent`."""
        return self._derive(lambda model, values: model.risk_premium(lottery, values), by, at, prob)

    def share(self, condition: str, *, prob: float = 0.95) -> pd.Series:
        """Estimate the share of the subjects who meet a condition: ``"beta < 1"`` for the present-biased."""
        shares = self._inference.model.implications.share(condition, self.draws)
        return pd.Series(describe(shares, prob), name=condition, dtype=float)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Draw the natural overview of the fit, or the plot that ``kind`` names."""
        from prefbayes.display import plots

        return plots.plot_fit(self._inference, kind, **options)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: methods, estimates, diagnostics, notes and plots."""
        from prefbayes.display import html

        html.write_report(self._inference, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with the columns that it used, to one netCDF file that `load` and ArviZ read."""
        storage.write(storage.fit_tree(self._inference), path)

    def _derive(self, quantity: Callable, by: str | None, at: Setting | None, prob: float) -> pd.DataFrame:
        implications = self._inference.model.implications
        values, people = implications.people(self.draws, by, at)
        return pd.DataFrame(describe(quantity(implications, values), prob), index=people)
